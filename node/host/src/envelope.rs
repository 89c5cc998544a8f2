//! What travels within an order and its result. The exchange sees only bytes and text.

use hansa_agent::Attachment;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Ends the text of a result that has a [`Trailer`]. A provider takes it out of the text.
pub(crate) const MARK: char = '\u{1e}';
pub(crate) const MAX_SESSION_BYTES: usize = 200;

/// The request in an order for an agent.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct AgentRequest {
    pub(crate) text: String,
    pub(crate) session: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) skill: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) files: Vec<Attachment>,
}

/// The part of a result that is not text for a person. The receipt's hash covers it too.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Trailer {
    /// The rest of a model's message: its tool calls, and the reasoning that goes with them.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub(crate) message: Map<String, Value>,
    /// What an agent wrote to its output folder.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) files: Vec<Attachment>,
}

impl Trailer {
    /// The end of a result, unless there is nothing to add to its text.
    pub(crate) fn encode(&self) -> Option<String> {
        let is_empty = self.message.is_empty() && self.files.is_empty();
        (!is_empty).then(|| format!("{MARK}{}", serde_json::json!(self)))
    }

    /// Takes the trailer off a result. One that cannot be read adds nothing.
    pub(crate) fn take(result: &mut String) -> Self {
        let Some((text, json)) = result.split_once(MARK) else { return Self::default() };
        let trailer = serde_json::from_str(json).unwrap_or_default();
        result.truncate(text.len());
        trailer
    }
}
