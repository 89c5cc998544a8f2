//! API keys.

use hansa_protocol::{Credits, Timestamp, Trust};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What an API key opens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// The models, under `/v1`.
    #[default]
    Models,
    /// The agents too, and `/mcp` and `/a2a`.
    Agents,
    /// `/metrics`, and each `GET` under `/api`.
    Read,
    /// Only `/metrics`.
    Metrics,
}

/// An API key to make.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewKey {
    /// What reports call it.
    pub name: String,
    /// Default: `models`.
    #[serde(default)]
    pub scope: Scope,
    /// What its agents may touch. Default: all that the owner's may.
    pub trust: Option<Trust>,
    /// The most requests in a minute. Default: 600.
    pub rate: Option<u32>,
    /// The most that it may pay peers in a UTC day. Default: only the host's own limits.
    pub budget_micro: Option<Credits>,
}

/// An API key.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct KeyReport {
    /// What reports call it.
    pub name: String,
    /// The text to send. It is shown once, and not stored.
    pub key: Option<String>,
    /// What it opens.
    pub scope: Scope,
    /// What its agents may touch, if that is limited.
    pub trust: Option<Trust>,
    /// The most requests in a minute.
    pub rate: u32,
    /// The most that it may pay peers in a UTC day.
    pub budget_micro: Option<Credits>,
    /// What it has paid today.
    pub spent_micro: Credits,
    /// What its open orders may add to that.
    pub held_micro: Credits,
    /// When it was made.
    pub created_at: Timestamp,
}
