//! What spot checks have found.

use hansa_protocol::Verdict;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What is known of whether one offer runs the model that it bills for.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SpotCheck {
    /// The host that offers it.
    pub peer: String,
    /// `GROUP/NAME`, or `agent:ID`.
    pub model: String,
    /// How it stands.
    pub verdict: Verdict,
    /// Why, for a person.
    pub reason: String,
    /// How many tasks the verdict rests on.
    pub checked: u64,
    /// How many of those missed.
    pub misses: u64,
    /// How many of those were prompts of Hansa's own making, which prove less.
    pub probes: u64,
    /// How many of its tasks this host has paid for while it promised traces.
    pub tasks: u64,
    /// How many of those came with no trace that could be checked.
    pub untraced: u64,
    /// How many wait for their check.
    pub due: u64,
    /// Who made the last check, as `GROUP/NAME@HOST`.
    pub checked_by: Vec<String>,
    /// For an offer of this host's own: the member whose verdict this is.
    pub said_by: Option<String>,
    /// What the offer states of its copy.
    pub digest: Option<String>,
    /// The same.
    pub quantization: Option<String>,
    /// The program that the offer says it runs on.
    pub engine: Option<String>,
    /// How much of an answer its traces cover: `whole`, or `text` up to a tool call.
    pub traces: Option<String>,
}

impl SpotCheck {
    /// One of which nothing is known.
    pub fn new(peer: String, model: String) -> Self {
        Self { peer, model, ..Self::default() }
    }
}

/// The outcome of checking some tasks once, which changes no verdict.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Recheck {
    /// The host that wrote the answers.
    pub peer: String,
    /// `GROUP/NAME`.
    pub model: String,
    /// For evidence: the member that signed it.
    pub said_by: Option<String>,
    /// Who checked, as `GROUP/NAME@HOST`.
    pub checked_by: Vec<String>,
    /// Whether each of those is the copy that the offer states.
    pub same_copy: bool,
    /// How many tasks were checked.
    pub checked: u64,
    /// How many of them missed.
    pub misses: u64,
    /// Why they missed, and why any task could not be checked.
    pub reasons: Vec<String>,
}
