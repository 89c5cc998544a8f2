//! Batches: many calls to a model, spread over the hosts that offer it.

use std::collections::BTreeMap;

use hansa_protocol::{Credits, TaskId, Usage};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::RunStatus;

/// A batch to open.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Batch {
    /// A row that was answered under this name before is not asked again.
    pub name: String,
    /// Whether to forget those answers.
    #[serde(default)]
    pub fresh: bool,
    /// The members that may do the work; empty means all, this host included.
    #[serde(default)]
    pub peers: Vec<String>,
    /// The most that its rows may cost together, with what they have cost before.
    pub max_cost_micro: Option<Credits>,
}

impl Batch {
    /// A batch for every host, with no limit of its own.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), fresh: false, peers: Vec::new(), max_cost_micro: None }
    }
}

/// One call of a batch.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BatchRow {
    /// Its line in the caller's file.
    pub line: u32,
    /// The caller's name for it.
    pub custom_id: Option<String>,
    /// A request as for `/v1/chat/completions`. Without a `model`, it gets the usual one.
    pub request: Map<String, Value>,
}

impl BatchRow {
    /// The most that a row may hold.
    pub const MAX_BYTES: usize = 1 << 20;

    /// A row.
    pub fn new(line: u32, custom_id: Option<String>, request: Map<String, Value>) -> Self {
        Self { line, custom_id, request }
    }
}

/// How a batch stands.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct BatchReport {
    /// Names it until it is opened again.
    pub batch_id: TaskId,
    /// Whether the host is at work on it.
    pub running: bool,
    /// How many rows it has.
    pub rows: u64,
    /// How many have their answer.
    pub done: u64,
    /// How many have failed on every host that they were put to.
    pub failed: u64,
    /// What its rows have cost.
    pub cost_micro: Credits,
    /// How many rows each host has answered.
    pub hosts: BTreeMap<String, u64>,
    /// How long the rest will take, at the pace so far.
    pub seconds_left: Option<u64>,
    /// What it waits for, or why it stopped early.
    pub problem: Option<String>,
    /// If it stopped at its limit of credits: what that leaves.
    pub left_micro: Option<Credits>,
}

/// The result of one row.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RowReport {
    /// Its place in the batch, from 1.
    pub row: u64,
    /// Its line in the caller's file.
    pub line: u32,
    /// The caller's name for it.
    pub custom_id: Option<String>,
    /// `done`, `failed`, or else `waiting`.
    pub status: RunStatus,
    /// The text of its last message.
    pub prompt: String,
    /// The answer.
    pub text: String,
    /// Whether the answer stops at its limit of tokens.
    pub truncated: bool,
    /// The rest of the model's message, such as `tool_calls`.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub message: Map<String, Value>,
    /// The host that answered.
    pub ran_on: Option<String>,
    /// The model that wrote the answer.
    pub model: Option<String>,
    /// The tokens of the answer's call.
    pub usage: Usage,
    /// What all its attempts cost.
    pub cost_micro: Credits,
    /// The task that gave the answer.
    pub task_id: Option<TaskId>,
    /// Why it failed.
    pub error: Option<String>,
}
