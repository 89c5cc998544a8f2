//! All that a model or a server is made from. One whose recipe is unchanged survives a reload.

use std::{num::NonZeroU16, path::Path, sync::Arc, time::Duration};

use hansa_api::Problem;
use hansa_config::{Group, Home, ModelEntry};
use hansa_models::{
    Abilities, Api, Capacity, Hosted, HostedEntry, MediaApi, Model, ModelCopy, Server,
};
use hansa_protocol::Medium;
use tokio::sync::Notify;

/// On a CPU, reading more takes minutes, and its cache would pass a gigabyte.
const EMBEDDED: Capacity = Capacity { max_tokens: 512, context_window: 2048, tools: false };
/// As sentence-transformers reads MiniLM.
const ENCODER: Capacity = Capacity { max_tokens: 1, context_window: 256, tools: false };
#[cfg(not(feature = "speech"))]
const NO_SPEECH: &str = "this build lacks the feature `speech`";

/// A model, or why it cannot be used.
pub(crate) type Usable = Result<Arc<dyn Model>, String>;

#[derive(Clone, PartialEq)]
pub(super) struct Recipe {
    engine: Engine,
    pub(super) id: String,
    pub(super) embeds: bool,
    pub(super) medium: Option<Medium>,
}

#[derive(Clone, PartialEq)]
enum Engine {
    Server(GroupServer, HostedEntry),
    MediaServer {
        server: GroupServer,
        medium: Medium,
        voice: Option<String>,
        slots: Option<NonZeroU16>,
    },
    Embedded(Capacity, ModelCopy),
}

/// A group's server, with what it was made from.
#[derive(Clone)]
pub(super) struct GroupServer {
    recipe: ServerRecipe,
    pub(super) server: Arc<Server>,
}

#[derive(Clone, PartialEq)]
struct ServerRecipe {
    api: Api,
    media_api: MediaApi,
    url: Option<String>,
    keys: Vec<String>,
    timeout: Duration,
    retries: u32,
}

impl PartialEq for GroupServer {
    fn eq(&self, other: &Self) -> bool {
        self.recipe == other.recipe
    }
}

impl GroupServer {
    /// `None` for a group of embedded models.
    pub(super) fn of(group: &Group, earlier: Option<&Self>) -> Result<Option<Self>, String> {
        let provider = group.provider.as_deref().ok_or("its group has no provider")?;
        let (api, media_api) = match (provider, Api::named(provider)) {
            ("whisper-cpp", _) => (Api::OpenAiCompat, MediaApi::WhisperCpp),
            ("piper", _) => (Api::OpenAiCompat, MediaApi::Piper),
            (_, Some(api)) => (api, MediaApi::OpenAi),
            (_, None) => return Ok(None),
        };
        let url = match (&group.api_base_url, &group.region) {
            (_, Some(_)) if api != Api::Bedrock => return Err("only Bedrock takes a region".into()),
            (Some(_), Some(_)) => {
                return Err("its group takes a region or an apiBaseUrl, and not both".into());
            }
            (None, None) if api == Api::Bedrock => return Err("its group has no region".into()),
            (url, region) => region.as_deref().map(hansa_models::bedrock_url).or(url.clone()),
        };
        let needs_key =
            !matches!(api, Api::OpenAiCompat | Api::Ollama) && group.api_base_url.is_none();
        if needs_key && group.api_key.is_empty() {
            return Err("its group has no apiKey".into());
        } else if group.all_models && api == Api::Bedrock {
            return Err("Bedrock lists no models, so its group cannot have allModels".into());
        }
        let recipe = ServerRecipe {
            api,
            media_api,
            url,
            keys: group.api_key.clone(),
            timeout: group.timeout_seconds.map_or(Server::TIMEOUT, Duration::from_secs),
            retries: group.retries.unwrap_or(Server::RETRIES),
        };
        if let Some(kept) = earlier.filter(|old| old.recipe == recipe) {
            return Ok(Some(kept.clone()));
        }
        let server = Server::new(api, recipe.url.as_deref(), recipe.keys.clone())?;
        Ok(Some(Self { server: server.patience(recipe.timeout, recipe.retries).into(), recipe }))
    }
}

impl Recipe {
    pub(super) fn hosted(
        server: GroupServer,
        id: String,
        entry: &ModelEntry,
        medium: Option<Medium>,
        usual_max_tokens: u32,
    ) -> Self {
        let embeds = entry.embedding;
        let slots = entry.slots.and_then(NonZeroU16::new);
        if let Some(medium) = medium {
            let engine = Engine::MediaServer { server, medium, voice: entry.voice.clone(), slots };
            return Self { engine, id, embeds, medium: Some(medium) };
        }
        let stated = Abilities {
            context_window: entry.context_window,
            max_tokens: entry.max_tokens,
            tools: entry.tools.or(embeds.then_some(false)),
            thinking: entry.thinking,
            images: entry.images,
            documents: None,
            audio: entry.audio,
        };
        let entry = HostedEntry {
            id: id.clone(),
            stated,
            usual_max_tokens,
            slots,
            copy: stated_copy(entry),
        };
        Self { engine: Engine::Server(server, entry), id, embeds, medium }
    }

    pub(super) fn embedded(
        group: &Group,
        id: String,
        entry: &ModelEntry,
        home: &Home,
    ) -> Result<Self, String> {
        let engine = Engine::Embedded(embedded_capacity(group, entry)?, stated_copy(entry));
        Ok(Self {
            engine,
            id: source(id, home),
            embeds: entry.embedding,
            medium: group.medium_of(entry),
        })
    }

    /// The embedding model that runs in the process for memory.
    pub(super) fn encoder(id: String, home: &Home) -> Self {
        Self {
            engine: Engine::Embedded(ENCODER, ModelCopy::default()),
            id: source(id, home),
            embeds: true,
            medium: None,
        }
    }

    /// Its server's address, if it has a server.
    pub(super) fn url(&self) -> Option<&Option<String>> {
        match &self.engine {
            Engine::Server(server, _) | Engine::MediaServer { server, .. } => {
                Some(&server.recipe.url)
            }
            Engine::Embedded(..) => None,
        }
    }

    pub(super) fn make(self, changed: &Arc<Notify>) -> Usable {
        match self.engine {
            Engine::Server(GroupServer { server, .. }, entry) => {
                Ok(Arc::new(Hosted::new(server, entry, changed.clone())))
            }
            #[cfg(not(feature = "speech"))]
            Engine::MediaServer { .. } => Err(NO_SPEECH.into()),
            #[cfg(not(feature = "speech"))]
            Engine::Embedded(..) if self.medium.is_some() => Err(NO_SPEECH.into()),
            #[cfg(feature = "speech")]
            Engine::MediaServer {
                server: GroupServer { recipe, server },
                medium,
                voice,
                slots,
            } => Ok(Arc::new(
                hansa_models::HostedMedia::new(server, recipe.media_api, medium, self.id)
                    .with(voice, slots),
            )),
            #[cfg(all(feature = "embedded", feature = "speech"))]
            Engine::Embedded(..) if self.medium.is_some() => {
                Ok(Arc::new(hansa_models::Transcriber::new(self.id)))
            }
            #[cfg(feature = "embedded")]
            Engine::Embedded(capacity, _) if self.embeds => {
                Ok(Arc::new(hansa_models::Encoder::new(self.id, capacity.context_window)))
            }
            #[cfg(feature = "embedded")]
            Engine::Embedded(capacity, copy) => {
                let model = hansa_models::Embedded::new(self.id, capacity);
                Ok(Arc::new(model.described(copy, changed.clone())))
            }
            #[cfg(not(feature = "embedded"))]
            Engine::Embedded(..) => Err("this build has no embedded models".into()),
        }
    }

    pub(super) fn missing_folder(&self) -> Option<Problem> {
        let path = Path::new(&self.id);
        let missing = self.url().is_none() && path.is_absolute() && !path.is_dir();
        missing.then(|| Problem::new("models", format!("the folder {} does not exist", self.id)))
    }
}

fn stated_copy(entry: &ModelEntry) -> ModelCopy {
    let ModelEntry { digest, quantization, .. } = entry.clone();
    ModelCopy { digest, quantization, ..ModelCopy::default() }
}

fn embedded_capacity(group: &Group, entry: &ModelEntry) -> Result<Capacity, &'static str> {
    let Group { api_base_url: url, api_key: key, timeout_seconds, retries, .. } = group;
    if url.is_some() || !key.is_empty() || timeout_seconds.is_some() || retries.is_some() {
        return Err("an embedded model takes no apiBaseUrl, apiKey, timeoutSeconds or retries");
    } else if group.all_models || group.region.is_some() {
        return Err("an embedded model has no server, and takes no allModels or region");
    } else if entry.slots.is_some() {
        return Err("an embedded model runs one call at a time, and takes no slots");
    } else if !group.peer_fields.is_empty() {
        return Err("an embedded model has no further fields for peerFields to open");
    } else if [entry.tools, entry.thinking, entry.images, entry.audio].contains(&Some(true)) {
        return Err("an embedded model cannot call tools, think or see images, nor hear");
    }
    let usual = if entry.embedding { ENCODER } else { EMBEDDED };
    Ok(Capacity {
        max_tokens: entry.max_tokens.unwrap_or(usual.max_tokens),
        context_window: entry.context_window.unwrap_or(usual.context_window),
        tools: false,
    })
}

/// The absolute path of a folder, or else the name of a repository.
fn source(id: String, home: &Home) -> String {
    let path = home.resolve(&id);
    if id.starts_with(['/', '~', '.']) || path.is_dir() { path.display().to_string() } else { id }
}
