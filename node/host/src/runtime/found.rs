//! The models that servers have listed, for the groups that have `allModels`. They are kept in the
//! home, so that a server that is away at a start does not leave its models unknown.

use std::{collections::BTreeMap, fs};

use hansa_config::Home;
use hansa_models::{Listing, names};
use serde::{Deserialize, Serialize};

const FILE: &str = "found-models.json";
const MAX_PER_GROUP: usize = 1024;

/// By group.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Found(pub(super) BTreeMap<String, Vec<FoundModel>>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct FoundModel {
    pub(super) id: String,
    pub(super) embeds: bool,
    /// Whether its server passes its calls on to a service.
    pub(super) is_remote: bool,
}

impl Found {
    /// The servers will say it all again, so a file that cannot be read loses nothing. It blocks.
    pub(crate) fn read(home: &Home) -> Self {
        let text = fs::read(home.path().join(FILE)).unwrap_or_default();
        serde_json::from_slice(&text).unwrap_or_default()
    }

    /// It blocks.
    pub(super) fn write(&self, home: &Home) {
        if let Err(error) = home.write(FILE, &serde_json::json!(self).to_string()) {
            tracing::warn!(%error, "the servers' lists of models cannot be stored");
        }
    }

    pub(super) fn update(&mut self, group: &str, listing: &Listing) {
        let is_fit = |id: &str| {
            (1..=128).contains(&names::from_id(id).len())
                && !id.contains(|c: char| c.is_control() || c == '*')
        };
        let fit = listing.models.iter().filter(|model| is_fit(&model.id)).take(MAX_PER_GROUP);
        let mut models: Vec<_> = fit
            .map(|it| FoundModel {
                id: it.id.clone(),
                embeds: it.embeds == Some(true),
                is_remote: it.is_remote,
            })
            .collect();
        models.sort_by(|a, b| a.id.cmp(&b.id));
        self.0.insert(group.into(), models);
    }
}
