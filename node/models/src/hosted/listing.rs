//! Which models a server has, and which of them it has loaded. Each program says it in its own way.

use hansa_protocol::Refusal;
use serde_json::{Value, json};

use super::{Api, Server, fault::Fault};
use crate::{Json, names};

/// The program behind an address.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Program {
    /// Ollama, by either of its APIs.
    Ollama,
    /// llama.cpp with one model, which answers to any id.
    LlamaCpp,
    /// llama.cpp with several, which it loads on demand.
    LlamaCppRouter,
    /// LM Studio.
    LmStudio,
    /// vLLM.
    Vllm,
    /// A service, a proxy or an unknown server.
    Other,
}

/// What a server has.
#[derive(Clone, Debug, PartialEq)]
pub struct Listing {
    /// What it is.
    pub program: Program,
    /// In its own order.
    pub models: Vec<Listed>,
}

/// One model of a server.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Listed {
    /// The server's name for it.
    pub id: String,
    /// Whether the server says that it turns text into vectors.
    pub embeds: Option<bool>,
    /// Whether it is in memory.
    pub is_loaded: Option<bool>,
    pub(super) digest: Option<String>,
    pub(super) parameters: Option<u64>,
    /// Whether the server only passes its calls on to a service.
    pub is_remote: bool,
}

impl Listing {
    pub(super) fn find(&self, id: &str) -> Option<&Listed> {
        let id = names::plain(
            id.trim_start_matches("registry.ollama.ai/").trim_start_matches("library/"),
        );
        self.models
            .iter()
            .find(|it| self.program == Program::LlamaCpp || names::plain(&it.id) == id)
    }

    /// Whether the server refuses every id that it does not list.
    pub(super) fn is_complete(&self) -> bool {
        matches!(self.program, Program::Ollama | Program::Vllm)
    }
}

impl Server {
    /// What it has now.
    pub async fn listing(&self) -> Result<Listing, Refusal> {
        self.list(None).await.map_err(|fault| self.refusal(&fault))
    }

    /// What an `earlier` listing knows of a model is not asked again.
    pub(super) async fn list(&self, earlier: Option<&Listing>) -> Result<Listing, Fault> {
        let (path, list, id) = match self.api {
            Api::OpenAiCompat | Api::OpenAi => ("models", "/data", "/id"),
            Api::Anthropic => ("models?limit=1000", "/data", "/id"),
            Api::Google => ("models?pageSize=1000", "/models", "/name"),
            Api::Ollama => return self.list_ollama(earlier).await,
            Api::Bedrock => return Err(Fault::failed("it does not list its models")),
        };
        let reply = self.ask_briefly(path).await?;
        let entries = reply.items(list);
        let program = match entries.first().map(|it| (it.text("/owned_by"), it.get("status"))) {
            Some(("llamacpp", None)) => Program::LlamaCpp,
            Some(("llamacpp", Some(_))) => Program::LlamaCppRouter,
            Some(("organization_owner", _)) => Program::LmStudio,
            Some(("vllm", _)) => Program::Vllm,
            _ => Program::Other,
        };
        if entries.iter().any(|entry| entry.text("/owned_by") == "library")
            && let Ok(listing) = self.list_ollama(earlier).await
        {
            return Ok(listing);
        }
        let listed = |entry: &Value| Listed {
            id: entry.text(id).into(),
            parameters: entry.at("/meta/n_params").as_u64(),
            is_loaded: match program {
                Program::LlamaCpp | Program::Vllm => Some(true),
                Program::LlamaCppRouter => Some(entry.text("/status/value") == "loaded"),
                _ => None,
            },
            ..Listed::default()
        };
        let mut models: Vec<_> = entries.iter().map(listed).collect();
        if program == Program::LmStudio {
            let details = self.ask_briefly("../api/v1/models").await.unwrap_or_default();
            models.iter_mut().for_each(|model| describe_lm_studio(model, &details));
        }
        Ok(Listing { program, models })
    }

    async fn list_ollama(&self, earlier: Option<&Listing>) -> Result<Listing, Fault> {
        let tags = self.ask_briefly("../api/tags").await?;
        if !tags.at("/models").is_array() {
            return Err(Fault::failed(
                "its reply is not Ollama's list of models; check apiBaseUrl",
            ));
        }
        let loaded = self.ask_briefly("../api/ps").await.ok();
        let mut models = Vec::new();
        for entry in tags.items("/models") {
            let id = entry.text("/name");
            let digest = entry.at("/digest").as_str().map(String::from);
            let known = earlier.and_then(|all| all.find(id)).filter(|it| it.digest == digest);
            let embeds = match known.and_then(|it| it.embeds) {
                None if digest.is_some() => self.ollama_embeds(id).await,
                known => known,
            };
            // It lists what is loaded under the name that it was loaded by.
            let is_it = |other: &Value| other.at("/digest") == entry.at("/digest");
            models.push(Listed {
                id: id.into(),
                embeds,
                is_loaded: loaded.as_ref().map(|all| all.items("/models").iter().any(is_it)),
                digest,
                parameters: count(entry.text("/details/parameter_size")),
                is_remote: entry.get("remote_host").is_some(),
            });
        }
        Ok(Listing { program: Program::Ollama, models })
    }

    async fn ollama_embeds(&self, id: &str) -> Option<bool> {
        let shown = self.ask("../api/show", Some(json!({ "model": id }))).await.ok()?;
        Some(shown.items("/capabilities").iter().any(|it| it == "embedding"))
    }

    /// Has the server free a model's memory, if it is of a kind that can.
    pub async fn unload(&self, program: Program, id: &str) -> Result<(), Refusal> {
        let (path, body) = match program {
            Program::Ollama => ("../api/generate", json!({ "model": id, "keep_alive": 0 })),
            Program::LlamaCppRouter => ("../models/unload", json!({ "model": id })),
            Program::LmStudio => ("../api/v1/models/unload", json!({ "instance_id": id })),
            Program::LlamaCpp | Program::Vllm | Program::Other => return Ok(()),
        };
        self.ask(path, Some(body)).await.map(drop).map_err(|fault| self.refusal(&fault))
    }
}

fn describe_lm_studio(model: &mut Listed, details: &Value) {
    if let Some(entry) = details.items("/models").iter().find(|it| it.text("/key") == model.id) {
        model.embeds = Some(entry.text("/type") == "embedding");
        model.is_loaded = Some(!entry.items("/loaded_instances").is_empty());
        model.parameters = count(entry.text("/params_string"));
    }
}

/// A count such as `3.2B` or `134.52M`.
#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it saturates")]
fn count(text: &str) -> Option<u64> {
    let mut units = [('M', 1e6), ('B', 1e9), ('T', 1e12)].into_iter();
    units.find_map(|(unit, size)| {
        Some((text.strip_suffix(unit)?.parse::<f64>().ok()? * size) as u64)
    })
}
