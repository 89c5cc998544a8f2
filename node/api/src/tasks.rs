//! What is asked of an agent, and the deleting of tasks.

use std::path::PathBuf;

use hansa_protocol::{Credits, Hash, TaskId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::File;

/// A task.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Ask {
    /// The question or instruction.
    pub text: String,
    /// The agent, here or on a peer; `ID@PEER` also names the peer.
    pub agent: Option<String>,
    /// The model, as `group/name`, `group/name@PEER` or a tier.
    pub model: Option<String>,
    /// The skill to follow, here or on a peer.
    pub skill: Option<String>,
    /// Files for the agent to look at.
    #[serde(default)]
    pub files: Vec<File>,
    /// The member that must do the work.
    pub peer: Option<String>,
    /// The session to continue. Without one, the task starts its own.
    pub session: Option<String>,
    /// A turn of that session to take the place of, with all later ones. Its files go with this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaces: Option<TaskId>,
    /// A folder of the host, by its whole path, that this host's agents work in, in place of their
    /// workspaces. Only the owner can name one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<PathBuf>,
    /// The most that it may cost, with all its subagents.
    pub max_cost_micro: Option<Credits>,
    /// When `federation.routing` is `ask`: the [`consent`](crate::Error::consent) of the error that
    /// the same task got. It covers that peer, offer and price alone.
    pub consent: Option<Hash>,
    /// The longest answer of each call, in place of `defaults.maxTokens`.
    pub max_tokens: Option<u32>,
    /// Any of `temperature`, `top_p`, `top_k`, `seed`, `frequency_penalty`, `presence_penalty` and
    /// `reasoning_effort`, for the agent's own calls.
    #[serde(default)]
    pub sampling: Map<String, Value>,
}

impl Ask {
    /// A task for the default agent, wherever it can be served.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

/// What a deletion of tasks did.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Deleted {
    /// How many tasks lost their prompts and answers.
    pub tasks: usize,
    /// How many were left, since they run, or are part of something that does.
    pub in_use: usize,
}
