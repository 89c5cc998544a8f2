//! Pulling and removing models. Both edit the config file, block, and need no running host.

use std::collections::BTreeMap;

use hansa_api::{Error, RemovedModels, Result};
use hansa_config::{Group, Home};
use hansa_models::{
    Api, Server,
    names::{self, Known},
};
use serde_json::{Value, json};

use super::own_model_names;

/// The Ollama that is to download a model.
pub struct PullTarget {
    /// Its server.
    pub server: Server,
    /// The config may not have it yet.
    group_name: String,
}

impl PullTarget {
    /// That of the group `wanted`; or else of the first group that has one, or this machine's.
    pub fn choose(home: &Home, wanted: Option<&str>) -> Result<Self> {
        let groups = home.config()?.values.models;
        let mut ollamas = groups.iter().filter(|(_, group)| group.is_ollama());
        let found = ollamas.find(|(name, _)| wanted.is_none_or(|wanted| *name == wanted));
        if let (Some(wanted), None) = (wanted, found) {
            return Err(Error::not_found(format!(
                "there is no group {wanted} with the provider ollama"
            )));
        }
        let group = found.map(|(_, group)| group);
        let url = group.and_then(|group| group.api_base_url.as_deref());
        let keys = group.map(|group| group.api_key.clone()).unwrap_or_default();
        Ok(Self {
            server: Server::new(Api::Ollama, url, keys).map_err(Error::invalid)?,
            group_name: found.map_or_else(|| free_group_name("ollama", &groups), |it| it.0.clone()),
        })
    }

    /// Makes sure that the group has the model that its server now has, and returns its whole name.
    pub fn admit(&self, home: &Home, id: &str) -> Result<String> {
        let name = &self.group_name;
        let short = names::from_id(id.trim_start_matches("http://").trim_start_matches("https://"));
        let is_it = |other: &String| names::plain(other) == names::plain(&short);
        match home.config()?.values.models.get(name) {
            None => {
                let url = hansa_models::ollama_url();
                set(
                    home,
                    &[name],
                    json!({ "provider": "ollama", "apiBaseUrl": url, "allModels": true }),
                )?;
            }
            Some(group) if group.all_models && group.except.iter().any(is_it) => {
                set(
                    home,
                    &[name, "except"],
                    group.except.iter().filter(|it| !is_it(it)).cloned().collect(),
                )?;
            }
            Some(group) if group.all_models => {}
            Some(group)
                if group.models.iter().any(|(key, it)| is_it(it.id.as_ref().unwrap_or(key))) => {}
            Some(_) => set(home, &[name, "models", &short], json!({}))?,
        }
        Ok(format!("{name}/{short}"))
    }
}

/// Takes a model or a whole group out of the config.
pub fn remove_model(home: &Home, typed: &str) -> Result<RemovedModels> {
    let values = home.config()?.values;
    let mut removed = own_model_names(home)?;
    let whole = typed.trim_end_matches("/*");
    if values.models.contains_key(whole) {
        home.unset_config(&["models", whole])?;
        removed.retain(|name| name.split('/').next() == Some(whole));
    } else {
        let known = removed.iter().map(|name| Known { name, weights: None });
        let meant = names::meant(typed, known).map_err(Error::invalid)?;
        let missing = || {
            Error::not_found(format!("this host has no model or group {typed}; see `hansa models`"))
        };
        let name = meant.first().ok_or_else(missing)?.name.to_owned();
        let (group_name, short) = name.split_once('/').unwrap_or_default();
        if let Some(group) = values.models.get(group_name).filter(|group| group.all_models) {
            let id = group.models.get(short).and_then(|entry| entry.id.as_deref()).unwrap_or(short);
            let except = [group.except.as_slice(), &[names::from_id(id)]].concat();
            set(home, &[group_name, "except"], json!(except))?;
        }
        home.unset_config(&["models", group_name, "models", short])?;
        removed = vec![name];
    }
    let was_default = values.defaults.model.is_some_and(|name| removed.contains(&name));
    if was_default {
        home.unset_config(&["defaults", "model"])?;
    }
    Ok(RemovedModels { removed, was_default })
}

/// `name`, or else that with the first number that no group has.
pub fn free_group_name(name: &str, groups: &BTreeMap<String, Group>) -> String {
    let mut names =
        [name.to_owned()].into_iter().chain((2..).map(|number| format!("{name}-{number}")));
    names.find(|it| !groups.contains_key(it)).unwrap_or_default()
}

/// Sets a key under `models`. Its parts may hold dots.
fn set(home: &Home, path: &[&str], value: Value) -> Result<()> {
    let key: String = path.iter().map(|part| format!("[\"{part}\"]")).collect();
    home.set_config(&format!("[\"models\"]{key}"), &value.to_string())
}
