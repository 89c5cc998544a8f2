//! How an embedding model makes one vector of its tokens, as sentence-transformers records it.

use std::path::{Component, Path};

use hansa_protocol::Refusal;
use serde::Deserialize;
use serde_json::Value;

use super::download::{self, CONFIG, broken, parse_json};
use crate::Json;

const MODULES: &str = "modules.json";
/// Memory's default model. Older versions cached it without these files, and it must load offline.
const KNOWN_MEAN: &str = "sentence-transformers/all-MiniLM-L6-v2";

#[derive(Clone, Copy)]
pub(super) enum Pooling {
    Mean,
    FirstToken,
}

#[derive(Deserialize)]
struct Module {
    #[serde(rename = "type")]
    class: String,
    path: String,
}

impl Pooling {
    /// A model that does not say is averaged, as in sentence-transformers.
    pub(super) async fn of(source: &str) -> Result<Self, Refusal> {
        if source == KNOWN_MEAN {
            return Ok(Self::Mean);
        }
        let Some(list) = download::optional(source, MODULES).await? else { return Ok(Self::Mean) };
        let mut pooling = Self::Mean;
        for Module { class, path } in parse_json::<Vec<_>>(&list, MODULES)? {
            match class.rsplit('.').next() {
                // Every vector is normalised.
                Some("Transformer" | "Normalize") => {}
                Some("Pooling") => pooling = Self::read(source, &path).await?,
                _ => return Err(broken(MODULES, format!("{class:.120} is not supported"))),
            }
        }
        Ok(pooling)
    }

    async fn read(source: &str, folder: &str) -> Result<Self, Refusal> {
        let file = format!("{folder}/{CONFIG}");
        if !Path::new(&file).components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(broken(MODULES, format!("{folder:.120?} is not a folder of the model")));
        }
        let path = download::optional(source, &file).await?;
        let config = parse_json(&path.ok_or_else(|| broken(&file, "it is missing"))?, &file)?;
        match modes(&config).as_slice() {
            [] | ["mean" | "mean_tokens"] => Ok(Self::Mean),
            ["cls" | "cls_token"] => Ok(Self::FirstToken),
            other => {
                let other = other.join(" and ");
                let why = format!("it pools by {other:.120}; only mean and cls are supported");
                Err(broken(&file, why))
            }
        }
    }
}

/// Newer files name one mode or a list, and older ones have a flag for each.
fn modes(config: &Value) -> Vec<&str> {
    match config.at("/pooling_mode") {
        Value::String(mode) => vec![mode],
        Value::Array(modes) => modes.iter().map(|mode| mode.text("")).collect(),
        _ => {
            let flags = config.as_object().into_iter().flatten().filter(|(_, on)| **on == true);
            flags.filter_map(|(flag, _)| flag.strip_prefix("pooling_mode_")).collect()
        }
    }
}
