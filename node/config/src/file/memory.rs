//! The keys under `memory`.

use hansa_agent::memory::Rules;
use hansa_protocol::Timestamp;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MemorySettings {
    pub enabled: bool,
    max_entries: u64,
    pub recall_tokens: usize,
    pub to_peer_models: bool,
    decay: Decay,
    embed: Embed,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Decay {
    enabled: bool,
    half_life_days: f64,
}

#[derive(Deserialize)]
struct Embed {
    provider: String,
    model: String,
}

/// Where vectors come from.
pub enum Embedder {
    None,
    /// A Hugging Face repository or a folder.
    InProcess(String),
    /// `group/name`, or `group/name@PEER`.
    Model(String),
}

impl MemorySettings {
    pub fn rules(&self, now: Timestamp) -> Rules {
        let half_life = self.decay.enabled.then_some(self.decay.half_life_days);
        Rules { max_entries: self.max_entries, half_life, now }
    }

    pub fn embedder(&self) -> Embedder {
        let (provider, model) = (self.embed.provider.trim(), self.embed.model.trim());
        match provider.to_lowercase().as_str() {
            "none" => Embedder::None,
            // The same model, under the name of its ONNX copy.
            "local" => {
                Embedder::InProcess(model.replace("Xenova/all-", "sentence-transformers/all-"))
            }
            _ if model.starts_with(&format!("{provider}/")) => Embedder::Model(model.into()),
            _ => Embedder::Model(format!("{provider}/{model}")),
        }
    }
}
