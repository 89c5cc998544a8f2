//! The models that the config describes.

use std::{collections::BTreeMap, path::Path, sync::Arc, time::Duration};

use hansa_models::{Api, Capacity, Hosted, Model, Server};

use crate::{
    Home, Problem,
    config::{Config, Group, ModelEntry},
};

/// On a CPU, reading more takes minutes, and its cache would pass a gigabyte.
const EMBEDDED: Capacity = Capacity { max_tokens: 512, context_window: 2048, tools: false };

/// All that a model is made from. One whose recipe is unchanged survives a reload.
#[derive(Clone, PartialEq)]
struct Recipe {
    /// `None` for an embedded model.
    server: Option<ServerRecipe>,
    id: String,
    capacity: Capacity,
}

#[derive(Clone, PartialEq)]
struct ServerRecipe {
    api: Api,
    url: Option<String>,
    key: Option<String>,
    timeout: Duration,
    retries: u32,
}

/// A model, or why it cannot be used.
pub(crate) type Usable = Result<Arc<dyn Model>, String>;

#[derive(Default)]
pub(crate) struct Models {
    pub(crate) by_name: BTreeMap<String, Usable>,
    recipes: BTreeMap<String, Recipe>,
}

impl Models {
    pub(crate) fn new(
        config: &Config,
        home: &Home,
        earlier: Option<&Self>,
        warnings: &mut Vec<Problem>,
    ) -> Self {
        let (mut made, max_tokens) = (Self::default(), config.values.defaults.max_tokens);
        for (group_name, group) in &config.values.models {
            let key = format!("models.{group_name}");
            if group.models.is_empty() {
                warnings.push(Problem::new(&key, "it lists no models"));
            }
            for (short, entry) in &group.models {
                let name = format!("{group_name}/{short}");
                let model = config.require_set(&key).and_then(|()| {
                    let recipe = recipe(group, short, entry, max_tokens, home)?;
                    warnings.extend(recipe.missing_folder());
                    let kept = earlier.filter(|old| old.recipes.get(&name) == Some(&recipe));
                    let kept = kept.and_then(|old| old.by_name.get(&name)?.clone().ok());
                    made.recipes.insert(name.clone(), recipe.clone());
                    kept.map_or_else(|| recipe.make(), Ok)
                });
                let model = model.map_err(|cause| format!("{name} cannot be used: {cause}"));
                warnings.extend(model.as_ref().err().map(|cause| Problem::new(&key, cause)));
                made.by_name.insert(name, model);
            }
        }
        made
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.by_name.keys().cloned().collect()
    }

    /// The first that can be used, or else the first.
    pub(crate) fn first(&self) -> Option<&String> {
        let usable = self.by_name.iter().find(|(_, model)| model.is_ok());
        usable.map(|(name, _)| name).or(self.by_name.keys().next())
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
    let capacity = |default: Capacity| Capacity {
        max_tokens: entry.max_tokens.unwrap_or(default.max_tokens),
        context_window: entry.context_window.unwrap_or(default.context_window),
        tools: entry.tools.unwrap_or(default.tools),
    };
    let (api, context_window) = match group
        .provider
        .as_deref()
        .ok_or("its group has no provider")?
    {
        "openai-compat" => (Api::OpenAiCompat, 32_768),
        "openai" => (Api::OpenAi, 128_000),
        "anthropic" => (Api::Anthropic, 128_000),
        "google" => (Api::Google, 128_000),
        // Ollama is told this size, and sets memory aside for all of it.
        "ollama" => (Api::Ollama, 16_384),
        _ if url.is_some() || key.is_some() || timeout_seconds.is_some() || retries.is_some() => {
            return Err(
                "an embedded model takes no apiBaseUrl, apiKey, timeoutSeconds or retries".into()
            );
        }
        _ if entry.tools == Some(true) => return Err("an embedded model cannot call tools".into()),
        _ => {
            let path = home.resolve(&id);
            let is_folder = id.starts_with(['/', '~', '.']) || path.is_dir();
            let id = if is_folder { path.display().to_string() } else { id };
            return Ok(Recipe { server: None, id, capacity: capacity(EMBEDDED) });
        }
    };
    if matches!(api, Api::OpenAi | Api::Anthropic | Api::Google) && url.is_none() && key.is_none() {
        return Err("its group has no apiKey".into());
    }
    let server = ServerRecipe {
        api,
        url: url.clone(),
        key: key.clone(),
        timeout: timeout_seconds.map_or(Server::TIMEOUT, Duration::from_secs),
        retries: retries.unwrap_or(Server::RETRIES),
    };
    let capacity = capacity(Capacity { max_tokens, context_window, tools: true });
    Ok(Recipe { server: Some(server), id, capacity })
}

impl Recipe {
    fn make(self) -> Usable {
        match self.server {
            Some(ServerRecipe { api, url, key, timeout, retries }) => {
                let server = Server::new(api, url.as_deref(), key)?.patience(timeout, retries);
                Ok(Arc::new(Hosted::new(server, self.id, self.capacity)))
            }
            #[cfg(feature = "embedded")]
            None => Ok(Arc::new(hansa_models::Embedded::new(self.id, self.capacity))),
            #[cfg(not(feature = "embedded"))]
            None => Err("this build has no embedded models".into()),
        }
    }

    fn missing_folder(&self) -> Option<Problem> {
        let path = Path::new(&self.id);
        let missing = self.server.is_none() && path.is_absolute() && !path.is_dir();
        missing.then(|| Problem::new("models", format!("the folder {} does not exist", self.id)))
    }
}
