//! The models and agents that the config describes.

use std::{collections::BTreeMap, sync::Arc};

use hansa_agent::Agent;
use hansa_models::{Capacity, Model, OpenAiCompat, Server};

use crate::{
    Home, Problem,
    config::{Config, Group, ModelEntry, Values},
};

const SERVER_CONTEXT: u32 = 32_768;
/// On a CPU, reading more takes minutes, and its cache would pass a gigabyte.
const EMBEDDED: Capacity = Capacity { max_tokens: 512, context_window: 2048 };

/// All that a model is made from. One whose recipe is unchanged survives a reload.
#[derive(Clone, PartialEq)]
enum Recipe {
    Server { url: String, key: Option<String>, id: String, capacity: Capacity },
    Embedded { source: String, capacity: Capacity },
}

/// A model, or why it cannot be used.
pub(crate) type Usable = Result<Arc<dyn Model>, String>;

pub(crate) struct LocalAgent {
    pub(crate) agent: Agent,
    /// It may name a model that only a peer has.
    pub(crate) model: Option<String>,
}

pub(crate) struct Local {
    pub(crate) values: Values,
    pub(crate) warnings: Vec<Problem>,
    pub(crate) models: BTreeMap<String, Usable>,
    pub(crate) agents: Vec<LocalAgent>,
    recipes: BTreeMap<String, Recipe>,
}

impl Local {
    pub(crate) fn new(config: Config, home: &Home, earlier: Option<&Self>) -> Self {
        let Config { values, mut warnings, unset } = config;
        let (mut models, mut recipes) = (BTreeMap::new(), BTreeMap::new());
        for (group_name, group) in &values.models {
            let key = format!("models.{group_name}");
            let unset = unset.iter().find(|problem| problem.key.starts_with(&format!("{key}.")));
            if group.models.is_empty() {
                warnings.push(Problem::new(&key, "it lists no models"));
            }
            for (short, entry) in &group.models {
                let name = format!("{group_name}/{short}");
                let recipe = match unset {
                    Some(problem) => Err(problem.message.clone()),
                    None => recipe(group, short, entry, values.defaults.max_tokens, home),
                };
                let model = recipe.and_then(|recipe| {
                    let kept = earlier.filter(|old| old.recipes.get(&name) == Some(&recipe));
                    let kept = kept.and_then(|old| old.models.get(&name).cloned());
                    recipes.insert(name.clone(), recipe.clone());
                    kept.unwrap_or_else(|| make(recipe))
                });
                let model = model.map_err(|cause| format!("{name} cannot be used: {cause}"));
                warnings.extend(model.as_ref().err().map(|cause| Problem::new(&key, cause)));
                models.insert(name, model);
            }
        }
        warnings.extend(recipes.values().filter_map(missing_folder));
        let usable = models.iter().find(|(_, model)| model.is_ok()).or(models.iter().next());
        let default = values.defaults.model.as_ref().or(usable.map(|(name, _)| name));
        let agents = values.agents.iter().map(|entry| LocalAgent {
            agent: Agent {
                id: entry.id.clone(),
                name: entry.name.clone().unwrap_or_else(|| "Hansa".into()),
            },
            model: entry.model.as_ref().or(default).cloned(),
        });
        Self { agents: agents.collect(), values, warnings, models, recipes }
    }

    pub(crate) fn agent(&self, id: &str) -> Option<&LocalAgent> {
        self.agents.iter().find(|local| local.agent.id == id)
    }

    /// A model of this host.
    pub(crate) fn model(&self, name: &str) -> Usable {
        self.models.get(name).cloned().unwrap_or_else(|| {
            let known: Vec<_> = self.models.keys().map(String::as_str).collect();
            Err(match known.as_slice() {
                [] => format!("this host has no model {name}, nor any other"),
                known => format!("this host has no model {name}; it has {}", known.join(", ")),
            })
        })
    }

    /// An agent with its model, which must be this host's: a peer's task is never passed on.
    pub(crate) fn serving_agent(&self, id: &str) -> Result<(&Agent, &str, Arc<dyn Model>), String> {
        let LocalAgent { agent, model } = self.agent(id).ok_or_else(|| {
            let known: Vec<_> = self.agents.iter().map(|local| local.agent.id.as_str()).collect();
            format!("this host has no agent {id}; it has {}", known.join(", "))
        })?;
        let name = model.as_ref().ok_or(format!("the agent {id} has no model on this host"))?;
        Ok((agent, name, self.model(name)?))
    }
}

fn recipe(
    group: &Group,
    name: &str,
    entry: &ModelEntry,
    max_tokens: u32,
    home: &Home,
) -> Result<Recipe, String> {
    let id = entry.id.clone().unwrap_or_else(|| name.to_owned());
    let capacity = |default: Capacity| Capacity {
        max_tokens: entry.max_tokens.unwrap_or(default.max_tokens),
        context_window: entry.context_window.unwrap_or(default.context_window),
    };
    match group.provider.as_deref() {
        Some("openai-compat") => Ok(Recipe::Server {
            url: group.api_base_url.clone().ok_or("its group has no apiBaseUrl")?,
            key: group.api_key.clone(),
            id,
            capacity: capacity(Capacity { max_tokens, context_window: SERVER_CONTEXT }),
        }),
        Some("embedded") if group.api_base_url.is_some() || group.api_key.is_some() => {
            Err("an embedded model takes no apiBaseUrl or apiKey".into())
        }
        Some("embedded") => {
            let path = home.path().join(&*shellexpand::tilde(&id));
            let is_folder = id.starts_with(['/', '~', '.']) || path.is_dir();
            let source = if is_folder { path.display().to_string() } else { id };
            Ok(Recipe::Embedded { source, capacity: capacity(EMBEDDED) })
        }
        Some(other) => Err(format!(
            "the provider {other} is not available yet; openai-compat with its apiBaseUrl is"
        )),
        None => Err("its group has no provider".into()),
    }
}

fn make(recipe: Recipe) -> Usable {
    match recipe {
        Recipe::Server { url, key, id, capacity } => {
            Ok(Arc::new(OpenAiCompat::new(Server::new(&url, key)?, id, capacity)))
        }
        #[cfg(feature = "embedded")]
        Recipe::Embedded { source, capacity } => {
            Ok(Arc::new(hansa_models::Embedded::new(source, capacity)))
        }
        #[cfg(not(feature = "embedded"))]
        Recipe::Embedded { .. } => Err("this build has no embedded models".into()),
    }
}

fn missing_folder(recipe: &Recipe) -> Option<Problem> {
    let Recipe::Embedded { source, .. } = recipe else { return None };
    let path = std::path::Path::new(source);
    let missing = path.is_absolute() && !path.is_dir();
    missing.then(|| Problem::new("models", format!("the folder {source} does not exist")))
}
