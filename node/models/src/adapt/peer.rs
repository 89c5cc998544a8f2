//! What of a peer's request may reach this host's model servers. A server has fields that load
//! files, fetch addresses, pick other models or cost extra, and each release adds more. So only
//! what is listed here passes.

use serde_json::{Map, Value};

use crate::{
    ChatRequest, Json, Message,
    settings::{BINDING, CACHE_HINTS, CACHE_MARK, PREFERENCES},
};

/// The settings beyond [`PREFERENCES`], [`BINDING`] and [`CACHE_HINTS`].
const SETTINGS: [&str; 10] = [
    "add_generation_prompt",
    "chat_template_kwargs",
    "continue_final_message",
    "enable_thinking",
    "include_reasoning",
    "parallel_tool_calls",
    "reasoning",
    "reasoning_format",
    "thinking",
    "thinking_budget_tokens",
];
/// Given as a template's arguments, these replace the template or change how it is run.
const NOT_TEMPLATE_ARGUMENTS: [&str; 2] = ["chat_template", "tokenize"];
const IN_MESSAGE: [&str; 6] =
    [CACHE_MARK, "cache_control", "name", "prefix", "tool_call_id", "tool_calls"];
const IN_TOOL: [&str; 4] = [CACHE_MARK, "cache_control", "function", "type"];
const IN_FUNCTION: [&str; 4] = ["description", "name", "parameters", "strict"];

impl ChatRequest {
    /// Leaves out all that does more than shape the answer, except the settings in `extra`. Fails
    /// on content that the server would have to fetch.
    pub fn restrict_to_peer(&mut self, extra: &[String]) -> Result<(), String> {
        let mut removed = Vec::new();
        let listed = [&SETTINGS[..], &PREFERENCES, &BINDING, &CACHE_HINTS];
        retain(&mut self.settings, &mut removed, |name| {
            listed.iter().any(|list| list.contains(&name)) || extra.iter().any(|it| it == name)
        });
        if let Some(Value::Object(arguments)) = self.settings.get_mut("chat_template_kwargs") {
            retain(arguments, &mut removed, |name| !NOT_TEMPLATE_ARGUMENTS.contains(&name));
        }
        self.tool_choice()?;
        if let Some(tools) = self.settings.get_mut("tools") {
            restrict_tools(tools.as_array_mut().ok_or("its tools are a list")?, &mut removed);
        }
        self.settings.retain(|name, tools| name != "tools" || !tools.items("").is_empty());
        for message in &mut self.messages {
            restrict_message(message, &mut removed)?;
        }
        removed.sort();
        removed.dedup();
        self.adapted.left_out(removed, "the provider does not take that from peers");
        Ok(())
    }
}

fn restrict_tools(tools: &mut Vec<Value>, removed: &mut Vec<String>) {
    let hosted = tools.extract_if(.., |tool| tool.text("/type") != "function");
    removed.extend(hosted.map(|tool| format!("the tool {:.30}", tool.text("/type"))));
    for tool in tools.iter_mut().filter_map(Value::as_object_mut) {
        retain(tool, removed, |name| IN_TOOL.contains(&name));
        if let Some(Value::Object(function)) = tool.get_mut("function") {
            retain(function, removed, |name| IN_FUNCTION.contains(&name));
        }
    }
}

fn restrict_message(message: &mut Message, removed: &mut Vec<String>) -> Result<(), String> {
    if !matches!(message.content, Value::Null | Value::String(_) | Value::Array(_)) {
        return Err("a message's content is text, or a list of parts".into());
    }
    message.parts()?;
    retain(&mut message.rest, removed, |name| {
        IN_MESSAGE.contains(&name) || Message::is_reasoning(name)
    });
    for part in message.content.as_array_mut().into_iter().flatten() {
        // A part keeps its data under the name of its type.
        let kind = part.text("/type").to_owned();
        let known = ["type", CACHE_MARK, "cache_control", &kind];
        let Value::Object(part) = part else { continue };
        retain(part, removed, |name| known.contains(&name));
        if let Some(Value::Object(source)) = part.get_mut(&kind) {
            let known = ["url", "detail", "file_data", "filename"];
            retain(source, removed, |name| known.contains(&name));
        }
    }
    Ok(())
}

fn retain(
    fields: &mut Map<String, Value>,
    removed: &mut Vec<String>,
    is_allowed: impl Fn(&str) -> bool,
) {
    fields.retain(|name, _| {
        removed.extend((!is_allowed(name)).then(|| name.clone()));
        is_allowed(name)
    });
}
