//! Builds the messages of OpenAI's chat from the blocks and items of the other faces.

use std::collections::HashMap;

use data_encoding::BASE64;
use hansa_models::{
    Adaptations, ChatRequest, Content, Message, Part, Shape, ToolCall, settings::CACHE_MARK,
};
use serde_json::{Value, json};

/// Starts the opaque text in which a face hands a client what its model wants back with a tool's
/// result: its reasoning, and any signatures on it.
const KEEPSAKE: &str = "hansa-1:";

/// The keepsake of an answer, unless it is no more than plain tool calls.
pub(super) fn keepsake(message: &Message) -> Option<String> {
    let is_signed = message.calls().iter().any(|call| call.signature.is_some());
    let is_needed = is_signed || message.rest.keys().any(|field| field != "tool_calls");
    is_needed
        .then(|| KEEPSAKE.to_owned() + &BASE64.encode(json!(message.rest).to_string().as_bytes()))
}

#[derive(Default)]
pub(super) struct Turns {
    messages: Vec<Message>,
    /// The images and documents of tools' results, which hold only text. They follow the last one.
    attachments: Vec<Part>,
    adapted: Adaptations,
    signatures: HashMap<String, String>,
}

impl Turns {
    pub(super) fn say(&mut self, role: &str, parts: Vec<Part>) {
        if !parts.is_empty() {
            self.of(role).content.append(parts);
        }
    }

    pub(super) fn call(&mut self, id: String, name: String, arguments: Value) {
        let call = ToolCall { signature: self.signatures.remove(&id), id, name, arguments };
        self.add_to_answer("tool_calls", call.to_json());
    }

    pub(super) fn add_to_answer(&mut self, list: &str, item: Value) {
        match self.of("assistant").rest.entry(list).or_insert(Value::Null) {
            Value::Array(list) => list.push(item),
            other => *other = vec![item].into(),
        }
    }

    pub(super) fn result(&mut self, id: String, parts: Vec<Part>) {
        let (text, attachments) = Part::split_result(parts);
        self.messages.push(Message::result(&id, text));
        self.attachments.extend(attachments);
    }

    /// Puts Anthropic's cache mark on the latest call or result.
    pub(super) fn mark_last(&mut self, mark: Option<Value>) {
        if let Some((last, mark)) = self.messages.last_mut().zip(mark) {
            last.rest.insert(CACHE_MARK.into(), mark);
        }
    }

    /// Notes a record of what one of a service's own tools did.
    pub(super) fn skip(&mut self, kind: &str) {
        self.adapted.left_out([kind], "it is the record of a service's own tool");
    }

    /// Returns whether `text` was a [`keepsake`].
    pub(super) fn restore(&mut self, text: &str) -> bool {
        let json = text.strip_prefix(KEEPSAKE).and_then(|text| BASE64.decode(text.as_bytes()).ok());
        let json = json.filter(|json| Shape::REQUEST.check(json).is_ok());
        let Some(rest) = json.and_then(|json| serde_json::from_slice(&json).ok()) else {
            return false;
        };
        let mut kept = Message { rest, ..Message::new("assistant", "") };
        self.signatures
            .extend(kept.calls().into_iter().filter_map(|call| Some((call.id, call.signature?))));
        kept.rest.retain(|field, _| Message::is_reasoning(field));
        self.of("assistant").rest.extend(kept.rest);
        true
    }

    fn show_attachments(&mut self) {
        if !self.attachments.is_empty() {
            self.messages
                .push(Message::with_content("user", std::mem::take(&mut self.attachments)));
        }
    }

    /// The last message if it has this role, and otherwise a new one.
    fn of(&mut self, role: &str) -> &mut Message {
        self.show_attachments();
        let last = self.messages.pop_if(|last| last.role == role);
        self.messages.push_mut(last.unwrap_or_else(|| Message::with_content(role, Content::Null)))
    }
}

impl From<Turns> for ChatRequest {
    fn from(mut turns: Turns) -> Self {
        turns.show_attachments();
        turns.messages.iter_mut().for_each(|message| message.content.join_texts());
        Self { adapted: turns.adapted, ..Self::new(turns.messages, 0) }
    }
}
