//! The models that the config describes.

use std::{collections::BTreeMap, num::NonZeroU16, path::Path, sync::Arc, time::Duration};

use hansa_api::Problem;
use hansa_config::{Config, Embedder, Group, Home, ModelEntry};
use hansa_models::{
    Abilities, Api, Capacity, Hosted, HostedEntry, Model, Server, settings::OVERRIDDEN,
};
use hansa_protocol::{Hash, codec};
use tokio::sync::Notify;

/// On a CPU, reading more takes minutes, and its cache would pass a gigabyte.
const EMBEDDED: Capacity = Capacity { max_tokens: 512, context_window: 2048, tools: false };
/// As sentence-transformers reads MiniLM.
const ENCODER: Capacity = Capacity { max_tokens: 1, context_window: 256, tools: false };

/// All that a model is made from. One whose recipe is unchanged survives a reload.
#[derive(Clone, PartialEq)]
struct Recipe {
    engine: Engine,
    id: String,
    embeds: bool,
}

#[derive(Clone, PartialEq)]
enum Engine {
    Server(ServerRecipe),
    Embedded(Capacity),
}

#[derive(Clone, PartialEq)]
struct ServerRecipe {
    api: Api,
    url: Option<String>,
    key: Option<String>,
    timeout: Duration,
    retries: u32,
    stated: Abilities,
    usual_max_tokens: u32,
    slots: Option<NonZeroU16>,
}

/// A model, or why it cannot be used.
pub(crate) type Usable = Result<Arc<dyn Model>, String>;

#[derive(Default)]
pub(crate) struct Models {
    pub(crate) by_name: BTreeMap<String, Usable>,
    recipes: BTreeMap<String, Recipe>,
    /// The embedding model that runs in the process for memory, and its source.
    pub(crate) encoder: Option<(String, Usable)>,
    /// Notified when a server says something new of a model. It outlasts a reload.
    pub(crate) changed: Arc<Notify>,
}

impl Models {
    pub(crate) fn new(
        config: &Config,
        home: &Home,
        earlier: Option<&Self>,
        warnings: &mut Vec<Problem>,
    ) -> Self {
        let changed = &earlier.map(|old| old.changed.clone()).unwrap_or_default();
        let mut made = Self { changed: changed.clone(), ..Self::default() };
        let max_tokens = config.values.defaults.max_tokens;
        for (group_name, group) in &config.values.models {
            let key = format!("models.{group_name}");
            if group.models.is_empty() {
                warnings.push(Problem::new(&key, "it lists no models"));
            }
            let is_fixed = |name: &&String| {
                OVERRIDDEN.contains(&name.as_str()) || ["model", "stream"].contains(&name.as_str())
            };
            for name in group.peer_fields.iter().filter(is_fixed) {
                let why = format!("no request may set {name}, so listing it has no effect");
                warnings.push(Problem::new(format!("{key}.peerFields"), why));
            }
            for (short, entry) in &group.models {
                let name = format!("{group_name}/{short}");
                let model = config.require_set(&key).and_then(|()| {
                    let recipe = recipe(group, short, entry, max_tokens, home)?;
                    warnings.extend(recipe.missing_folder());
                    let kept = earlier.filter(|old| old.recipes.get(&name) == Some(&recipe));
                    let kept = kept.and_then(|old| old.by_name.get(&name)?.clone().ok());
                    made.recipes.insert(name.clone(), recipe.clone());
                    // Its server may have been restarted with other settings.
                    kept.inspect(|model| model.expire_probe())
                        .map_or_else(|| recipe.make(changed), Ok)
                });
                let model = model.map_err(|cause| format!("{name} cannot be used: {cause}"));
                warnings.extend(model.as_ref().err().map(|cause| Problem::new(&key, cause)));
                made.by_name.insert(name, model);
            }
        }
        if let Embedder::InProcess(id) = config.values.memory.embedder() {
            let id = source(id, home);
            let kept = earlier.and_then(|old| old.encoder.clone()).filter(|(old, _)| *old == id);
            let recipe = Recipe { engine: Engine::Embedded(ENCODER), id: id.clone(), embeds: true };
            warnings.extend(recipe.missing_folder());
            made.encoder = kept.or_else(|| Some((id, recipe.make(changed))));
        }
        made
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.by_name.keys().cloned().collect()
    }

    pub(crate) fn embeds(&self, name: &str) -> bool {
        self.recipes.get(name).is_some_and(|recipe| recipe.embeds)
    }

    /// Changes with its server and its id there. It is a hash, since an address may hold a key.
    pub(crate) fn fingerprint(&self, name: &str) -> String {
        let place = self
            .recipes
            .get(name)
            .map(|recipe| (&recipe.id, recipe.server().map(|server| &server.url)));
        format!("{:.8}", Hash::of(codec::encode(&place)).to_string())
    }

    /// Of those that answer: the first that can be used, or else the first.
    pub(crate) fn first(&self) -> Option<&String> {
        let mut answering = self.by_name.iter().filter(|(name, _)| !self.embeds(name));
        answering
            .clone()
            .find(|(_, model)| model.is_ok())
            .or(answering.next())
            .map(|(name, _)| name)
    }

    pub(crate) fn get(&self, name: &str) -> Usable {
        self.by_name.get(name).cloned().unwrap_or_else(|| {
            Err(match self.names().as_slice() {
                [] => format!("this host has no model {name}, nor any other"),
                known => format!("this host has no model {name}; it has {}", known.join(", ")),
            })
        })
    }
}

fn recipe(
    group: &Group,
    name: &str,
    entry: &ModelEntry,
    max_tokens: u32,
    home: &Home,
) -> Result<Recipe, String> {
    let Group { api_base_url: url, api_key: key, timeout_seconds, retries, .. } = group;
    let id = entry.id.clone().unwrap_or_else(|| name.to_owned());
    let embeds = entry.embedding;
    let provider = group.provider.as_deref().ok_or("its group has no provider")?;
    let Some(api) = Api::named(provider) else {
        let engine = Engine::Embedded(embedded_capacity(group, entry)?);
        return Ok(Recipe { engine, id: source(id, home), embeds });
    };
    if matches!(api, Api::OpenAi | Api::Anthropic | Api::Google) && url.is_none() && key.is_none() {
        return Err("its group has no apiKey".into());
    }
    let stated = Abilities {
        context_window: entry.context_window,
        max_tokens: entry.max_tokens,
        tools: entry.tools.or(embeds.then_some(false)),
        thinking: entry.thinking,
        images: entry.images,
        documents: None,
    };
    let server = ServerRecipe {
        api,
        url: url.clone(),
        key: key.clone(),
        timeout: timeout_seconds.map_or(Server::TIMEOUT, Duration::from_secs),
        retries: retries.unwrap_or(Server::RETRIES),
        stated,
        usual_max_tokens: max_tokens,
        slots: entry.slots.and_then(NonZeroU16::new),
    };
    Ok(Recipe { engine: Engine::Server(server), id, embeds })
}

fn embedded_capacity(group: &Group, entry: &ModelEntry) -> Result<Capacity, &'static str> {
    let Group { api_base_url: url, api_key: key, timeout_seconds, retries, .. } = group;
    if url.is_some() || key.is_some() || timeout_seconds.is_some() || retries.is_some() {
        return Err("an embedded model takes no apiBaseUrl, apiKey, timeoutSeconds or retries");
    } else if entry.slots.is_some() {
        return Err("an embedded model runs one call at a time, and takes no slots");
    } else if !group.peer_fields.is_empty() {
        return Err("an embedded model has no further fields for peerFields to open");
    } else if [entry.tools, entry.thinking, entry.images].contains(&Some(true)) {
        return Err("an embedded model cannot call tools, think or see images");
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

impl Recipe {
    fn server(&self) -> Option<&ServerRecipe> {
        if let Engine::Server(server) = &self.engine { Some(server) } else { None }
    }

    fn make(self, changed: &Arc<Notify>) -> Usable {
        match self.engine {
            Engine::Server(ServerRecipe {
                api,
                url,
                key,
                timeout,
                retries,
                stated,
                usual_max_tokens,
                slots,
            }) => {
                let server = Server::new(api, url.as_deref(), key)?.patience(timeout, retries);
                let entry = HostedEntry { id: self.id, stated, usual_max_tokens, slots };
                Ok(Arc::new(Hosted::new(server, entry, changed.clone())))
            }
            #[cfg(feature = "embedded")]
            Engine::Embedded(capacity) if self.embeds => {
                Ok(Arc::new(hansa_models::Encoder::new(self.id, capacity.context_window)))
            }
            #[cfg(feature = "embedded")]
            Engine::Embedded(capacity) => {
                Ok(Arc::new(hansa_models::Embedded::new(self.id, capacity)))
            }
            #[cfg(not(feature = "embedded"))]
            Engine::Embedded(_) => Err("this build has no embedded models".into()),
        }
    }

    fn missing_folder(&self) -> Option<Problem> {
        let path = Path::new(&self.id);
        let missing = self.server().is_none() && path.is_absolute() && !path.is_dir();
        missing.then(|| Problem::new("models", format!("the folder {} does not exist", self.id)))
    }
}
