//! Reads `config.json`, and refuses by name each setting that the forward pass would get wrong.

use std::path::Path;

use hansa_protocol::Refusal;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::download::{CONFIG, broken, read_json};
use crate::Json;

pub(super) fn read_llama<T: DeserializeOwned>(folder: &Path) -> Result<T, Refusal> {
    let mut config: Value = read_json(folder, CONFIG)?;
    if config.text("/model_type") == "whisper" {
        return Err(broken(CONFIG, "it is a Whisper, so its entry needs kind: \"transcription\""));
    }
    let head_size = config.count("/hidden_size").checked_div(config.count("/num_attention_heads"));
    require(
        &config,
        &[
            ("model_type", json!("llama")),
            ("hidden_act", json!("silu")),
            ("attention_bias", json!(false)),
            ("mlp_bias", json!(false)),
            ("head_dim", json!(head_size)),
            ("rope_parameters.rope_type", json!("default")),
            ("rope_parameters.type", json!("default")),
            ("rope_scaling.rope_type", json!("default")),
            ("rope_scaling.type", json!("default")),
        ],
    )?;
    // transformers 5 moved it.
    let theta = config.pointer("/rope_parameters/rope_theta").cloned();
    if let Some((fields, theta)) = config.as_object_mut().zip(theta) {
        fields.insert("rope_theta".into(), theta);
    }
    serde_json::from_value(config).map_err(|error| broken(CONFIG, error))
}

pub(super) fn read_bert<T: DeserializeOwned>(folder: &Path) -> Result<T, Refusal> {
    let config: Value = read_json(folder, CONFIG)?;
    require(
        &config,
        &[
            // RoBERTa's tensors have the same names, but its positions start at 2.
            ("model_type", json!("bert")),
            ("hidden_act", json!("gelu")),
            ("position_embedding_type", json!("absolute")),
        ],
    )?;
    serde_json::from_value(config).map_err(|error| broken(CONFIG, error))
}

#[cfg(feature = "speech")]
pub(super) fn read_whisper<T: DeserializeOwned>(folder: &Path) -> Result<T, Refusal> {
    let config: Value = read_json(folder, CONFIG)?;
    require(
        &config,
        &[
            ("model_type", json!("whisper")),
            ("activation_function", json!("gelu")),
            ("scale_embedding", json!(false)),
            ("max_source_positions", json!(1500)),
        ],
    )?;
    serde_json::from_value(config).map_err(|error| broken(CONFIG, error))
}

/// Each key must have its one supported value, or be absent.
fn require(config: &Value, supported: &[(&str, Value)]) -> Result<(), Refusal> {
    for (key, wanted) in supported {
        let found = config.at(&format!("/{}", key.replace('.', "/")));
        if !found.is_null() && found != wanted {
            let found = found.to_string();
            return Err(broken(
                CONFIG,
                format!("{key} is {found:.80}; only {wanted} is supported"),
            ));
        }
    }
    Ok(())
}
