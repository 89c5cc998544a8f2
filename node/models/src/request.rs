//! A request to a model, in the shape of OpenAI's chat completions.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Fields that Hansa does not know are kept, so that they reach the model's server intact.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChatRequest {
    /// The conversation, oldest first.
    pub messages: Vec<Message>,
    /// The most tokens wanted. It travels in the order, which is what a provider obeys.
    #[serde(skip)]
    pub max_tokens: u32,
    /// Everything else, such as `temperature` or `tools`.
    #[serde(flatten)]
    pub settings: Map<String, Value>,
}

/// One message of a conversation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Message {
    /// `system`, `user` or `assistant`.
    pub role: String,
    /// Text, or a list of parts.
    #[serde(default)]
    pub content: Value,
    /// Everything else.
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

impl Message {
    /// A message of plain text.
    pub fn new(role: &str, text: impl Into<String>) -> Self {
        Self { role: role.into(), content: text.into().into(), rest: Map::new() }
    }
}

impl ChatRequest {
    /// A request with no further settings.
    pub fn new(messages: Vec<Message>, max_tokens: u32) -> Self {
        Self { messages, max_tokens, settings: Map::new() }
    }

    /// The length of its text, from which tokens are estimated when a server counts none.
    pub(crate) fn text_bytes(&self) -> usize {
        let length = |content: &Value| content.as_str().map_or(content.to_string().len(), str::len);
        self.messages.iter().map(|message| length(&message.content)).sum()
    }
}
