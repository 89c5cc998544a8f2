//! The keys under `heartbeat` and `webhooks`.

use std::collections::BTreeMap;

use hansa_protocol::{Credits, Trust};
use serde::Deserialize;

use super::schema::Kind::{self, Amount, Count, Flag, Map, Object, Secret, Text};

pub(super) const HEARTBEAT: Kind = Object(&[
    ("enabled", Flag),
    ("seconds", Count(1, 24 * 60 * 60)),
    ("minFreeMegabytes", Count(0, u32::MAX as u64)),
    ("peers", Flag),
    ("output", Text),
]);

pub(super) const WEBHOOKS: Kind = Map(&Object(&[
    ("secret", Secret),
    ("prompt", Text),
    ("agent", Text),
    ("model", Text),
    ("skill", Text),
    ("peer", Text),
    ("workflow", Text),
    ("inputs", Map(&Text)),
    ("maxCredits", Amount),
    ("trust", super::schema::TRUST),
    ("output", Text),
]));

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Heartbeat {
    pub enabled: bool,
    pub seconds: u64,
    pub min_free_megabytes: u64,
    pub peers: bool,
    pub output: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Webhook {
    pub secret: String,
    pub prompt: Option<String>,
    pub agent: Option<String>,
    pub model: Option<String>,
    pub skill: Option<String>,
    pub peer: Option<String>,
    pub workflow: Option<String>,
    pub inputs: BTreeMap<String, String>,
    pub max_credits: Option<Credits>,
    pub trust: Option<Trust>,
    pub output: Option<String>,
}
