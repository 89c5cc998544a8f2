//! What travels within an order and its result. The exchange sees only bytes and text.

use data_encoding::BASE64;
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
    /// The limit that stopped an agent before it had finished.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) stopped: Option<String>,
}

impl Trailer {
    /// The end of a result, unless there is nothing to add to its text.
    pub(crate) fn encode(&self) -> Option<String> {
        let is_empty = self.message.is_empty() && self.files.is_empty() && self.stopped.is_none();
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

/// The request in an order for an embedding model. The result is a line of base64 for each text:
/// its vector, as little-endian 32-bit floats.
#[derive(Serialize, Deserialize)]
pub(crate) struct EmbedRequest {
    pub(crate) input: Vec<String>,
}

impl EmbedRequest {
    pub(crate) const MAX_TEXTS: usize = 64;

    pub(crate) fn result(vectors: &[Vec<f32>]) -> String {
        let bytes = |vector: &Vec<f32>| {
            vector.iter().flat_map(|part| part.to_le_bytes()).collect::<Vec<_>>()
        };
        vectors.iter().map(|vector| BASE64.encode(&bytes(vector)) + "\n").collect()
    }

    /// A line that is not base64 gives an empty vector.
    pub(crate) fn vectors(result: &str) -> Vec<Vec<f32>> {
        let lines = result.lines().map(|line| BASE64.decode(line.as_bytes()).unwrap_or_default());
        lines
            .map(|bytes| bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
            .collect()
    }
}
