//! A request to a model, in the shape of OpenAI's chat completions.

#[cfg(test)]
mod content_tests;
mod read_settings;

use hansa_protocol::Credits;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{
    Adaptations, Content, Json, Part, Shape,
    json::edit_strings,
    settings::{CACHE_HINTS, LOGPROBS, PREFERENCES},
};

/// Fields that Hansa does not know are kept, so that they reach the model's server intact.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChatRequest {
    /// The conversation, oldest first.
    pub messages: Vec<Message>,
    /// The most tokens wanted. It travels in the order, which is what a provider obeys.
    #[serde(skip)]
    pub max_tokens: u32,
    /// How it has been changed on this host.
    #[serde(skip)]
    pub adapted: Adaptations,
    /// Whether a peer asks. Its call then waits behind the owner's.
    #[serde(skip)]
    pub is_for_peer: bool,
    /// The most that it may cost, for a model that bills in credits.
    #[serde(skip)]
    pub max_cost: Option<Credits>,
    /// How many of the likeliest tokens the reply's trace must give at each step, if it must have one.
    #[serde(skip)]
    pub trace_depth: Option<u8>,
    /// Everything else, such as `temperature` or `tools`.
    #[serde(flatten)]
    pub settings: Map<String, Value>,
}

/// One message of a conversation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Message {
    /// `system`, `user`, `assistant` or `tool`.
    pub role: String,
    /// Text, or a list of parts.
    #[serde(default)]
    pub content: Content,
    /// Everything else.
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

/// A model's wish to run a tool.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolCall {
    /// What its result must quote.
    pub id: String,
    /// The tool.
    pub name: String,
    /// An object.
    pub arguments: Value,
    /// What Google's models want back with the call.
    pub signature: Option<String>,
}

impl ToolCall {
    /// The most in one answer.
    pub const MOST: usize = 128;
    /// The one key of arguments that were not a JSON object. Servers refuse to be sent those back.
    pub const UNREADABLE: &str = "unreadable_arguments";

    /// The call as an item of `tool_calls`.
    pub fn to_json(&self) -> Value {
        let Self { id, name, arguments, signature } = self;
        let function = json!({ "name": name, "arguments": arguments.to_string() });
        let Some(signature) = signature else {
            return json!({ "id": id, "type": "function", "function": function });
        };
        let extra = json!({ "google": { "thought_signature": signature } });
        json!({ "id": id, "type": "function", "function": function, "extra_content": extra })
    }

    /// Whether the model wrote a name, and its arguments as a JSON object.
    pub fn is_readable(&self) -> bool {
        !self.name.is_empty() && self.arguments.get(Self::UNREADABLE).is_none()
    }

    /// Reads what a model wrote as arguments. Some servers send them twice, or after an empty
    /// object, or encoded a second time.
    pub fn arguments_from(text: &str) -> Value {
        let read = || {
            Shape::REQUEST.check(text.as_bytes()).ok()?;
            let values = serde_json::Deserializer::from_str(text).into_iter::<Value>().take(3);
            let mut values =
                values.collect::<Result<Vec<_>, _>>().ok().filter(|all| all.len() < 3)?;
            values.retain(|value| !value.is_null() && *value != json!({}));
            values.dedup();
            match (values.pop(), values.is_empty()) {
                (None, _) => Some(json!({})),
                (Some(Value::String(inner)), true) => {
                    Shape::REQUEST.check(inner.as_bytes()).ok()?;
                    serde_json::from_str(&inner).ok()
                }
                (last, is_only) => last.filter(|_| is_only),
            }
        };
        read().filter(Value::is_object).unwrap_or_else(|| json!({ Self::UNREADABLE: text }))
    }
}

impl Message {
    /// The field that keeps Anthropic's signed thinking or OpenAI's encrypted reasoning, which
    /// must go back unchanged.
    pub const THINKING: &str = "thinking_blocks";
    /// The same from OpenRouter.
    pub const DETAILS: &str = "reasoning_details";
    /// The fields in which servers send plain reasoning, and want it back.
    pub const REASONING: [&str; 2] = ["reasoning_content", "reasoning"];

    /// Whether a field holds reasoning in any form.
    pub fn is_reasoning(field: &str) -> bool {
        [Self::THINKING, Self::DETAILS].contains(&field) || Self::REASONING.contains(&field)
    }

    /// A message of plain text.
    pub fn new(role: &str, text: impl Into<String>) -> Self {
        Self::with_content(role, Content::Text(text.into()))
    }

    /// A message of any content.
    pub fn with_content(role: &str, content: impl Into<Content>) -> Self {
        Self { role: role.into(), content: content.into(), rest: Map::new() }
    }

    /// The text of the result of the tool call with this id. See [`Part::split_result`].
    pub fn result(id: &str, text: String) -> Self {
        let rest = Map::from_iter([("tool_call_id".into(), id.into())]);
        Self { rest, ..Self::new("tool", text) }
    }

    /// Its text, with each part as a paragraph.
    pub fn text(&self) -> String {
        Vec::from_iter(self.content.texts()).join("\n\n")
    }

    pub(crate) fn is_system(&self) -> bool {
        matches!(&*self.role, "system" | "developer")
    }

    /// The tools that it calls.
    pub fn calls(&self) -> Vec<ToolCall> {
        let call = |call: &Value| ToolCall {
            id: call.text("/id").into(),
            name: call.text("/function/name").into(),
            arguments: ToolCall::arguments_from(call.text("/function/arguments")),
            signature: call.at("/extra_content/google/thought_signature").as_str().map(Into::into),
        };
        self.field("tool_calls").items("").iter().take(ToolCall::MOST).map(call).collect()
    }

    /// How many bytes of text would take as many tokens.
    pub fn weight(&self) -> usize {
        let parts: usize = self.content.parts().iter().map(Part::weight).sum();
        let rest: usize = self.rest.values().map(|value| value.to_string().len()).sum();
        self.content.plain().map_or(0, str::len) + parts + rest
    }

    pub(crate) fn field(&self, name: &str) -> &Value {
        self.rest.get(name).unwrap_or(&Value::Null)
    }
}

impl ChatRequest {
    /// A request with no further settings.
    pub fn new(messages: Vec<Message>, max_tokens: u32) -> Self {
        Self {
            messages,
            max_tokens,
            adapted: Adaptations::default(),
            is_for_peer: false,
            max_cost: None,
            trace_depth: None,
            settings: Map::new(),
        }
    }

    /// The [weight](Message::weight) of all that the model reads, from which tokens are estimated.
    pub fn weight(&self) -> usize {
        self.messages.iter().map(Message::weight).sum::<usize>() + self.settings_weight(|_| true)
    }

    /// The weight of the `chosen` settings that a server may put in the prompt, such as tools, a
    /// schema or a template's arguments.
    pub fn settings_weight(&self, chosen: impl Fn(&str) -> bool) -> usize {
        let may_be_read = |name: &str| {
            !PREFERENCES.contains(&name) && !CACHE_HINTS.contains(&name) && name != LOGPROBS
        };
        let read = self.settings.iter().filter(|(name, _)| may_be_read(name) && chosen(name));
        read.map(|(_, value)| value.as_str().map_or_else(|| value.to_string().len(), str::len))
            .sum()
    }

    /// Calls `edit` on each string of its messages and settings, such as to mask secrets.
    pub fn edit_strings(&mut self, edit: impl Fn(&mut String)) {
        for message in &mut self.messages {
            message.content.edit_strings(&edit);
            message.rest.values_mut().for_each(|field| edit_strings(field, &edit));
        }
        self.settings.values_mut().for_each(|setting| edit_strings(setting, &edit));
    }

    /// Its first message if that is the system's, and the others.
    pub(crate) fn split_system(&self) -> (Option<&Message>, &[Message]) {
        match self.messages.split_first() {
            Some((first, others)) if first.is_system() => (Some(first), others),
            _ => (None, &self.messages),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_read_in_each_dialect_and_never_guessed() {
        for text in [r#"{"a":1}"#, r#"{}{"a":1}"#, r#"{"a":1}{"a":1}"#, r#""{\"a\":1}""#] {
            assert_eq!(ToolCall::arguments_from(text), json!({ "a": 1 }), "{text}");
        }
        for text in ["", " ", "null", "{}"] {
            assert_eq!(ToolCall::arguments_from(text), json!({}), "{text}");
        }
        for text in [r#"{"a":"#, r#"{"a":1}{"a":2}"#, r#"{"a":1} x"#, "[1]", r#""a""#] {
            assert_eq!(ToolCall::arguments_from(text), json!({ ToolCall::UNREADABLE: text }));
        }
    }
}
