//! The keys that say what agents are, and what they have to work with.

use std::collections::BTreeMap;

use hansa_agent::{Limits, McpSettings, Persona, skills::Summaries};
use hansa_protocol::Credits;
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Defaults {
    pub(crate) model: Option<String>,
    pub(crate) max_tokens: u32,
    pub(crate) fallback: Vec<String>,
    pub(crate) tiers: BTreeMap<String, String>,
    pub(crate) workspace: String,
    pub(crate) limits: TaskLimits,
}

/// The bounds of a task with all its subagents.
#[derive(Deserialize)]
pub(crate) struct TaskLimits {
    #[serde(flatten)]
    pub(crate) turn: Limits,
    pub(crate) depth: u32,
    pub(crate) subtasks: u32,
    pub(crate) credits: Credits,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct AgentEntry {
    pub(crate) id: String,
    pub(crate) name: Option<String>,
    pub(crate) model: Option<String>,
    pub(crate) workspace: Option<String>,
    pub(crate) skills: Option<Vec<String>>,
    pub(crate) mesh: Mesh,
    pub(crate) tools: ToolRules,
    pub(crate) persona: Persona,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ToolRules {
    pub(crate) deny: Vec<String>,
    pub(crate) approval: Option<Vec<String>>,
}

/// An agent's place among the others.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Mesh {
    pub(crate) role: MeshRole,
    pub(crate) capabilities: Vec<String>,
    /// `None` means all.
    accepts: Option<Vec<Accepted>>,
    visibility: Visibility,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum MeshRole {
    /// Delegates, and takes work.
    #[default]
    Coordinator,
    /// Takes work.
    Worker,
    /// Takes work, and is listed only for those who ask for one of its labels or skills.
    Specialist,
    /// Only hears broadcasts.
    Observer,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Accepted {
    Task,
    /// Work that may read, and change nothing.
    Query,
    Notification,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Visibility {
    #[default]
    Public,
    Private,
}

impl Mesh {
    pub(crate) fn accepts(&self, kind: Accepted) -> bool {
        let fits_role = self.role != MeshRole::Observer || kind == Accepted::Notification;
        fits_role && self.accepts.as_ref().is_none_or(|kinds| kinds.contains(&kind))
    }

    pub(crate) fn takes_work(&self) -> bool {
        self.accepts(Accepted::Task) || self.accepts(Accepted::Query)
    }

    pub(crate) fn is_public(&self) -> bool {
        self.visibility == Visibility::Public
    }
}

#[derive(Deserialize)]
pub(crate) struct Skills {
    pub(crate) dirs: Vec<String>,
    #[serde(flatten)]
    pub(crate) summaries: Summaries,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct WebRules {
    pub(crate) allow: Vec<String>,
    pub(crate) peer_sites: Vec<String>,
    pub(crate) search: Option<SearchEntry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SearchEntry {
    pub(crate) provider: Option<String>,
    pub(crate) api_base_url: Option<String>,
    pub(crate) api_key: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Mcp {
    pub(crate) servers: BTreeMap<String, McpSettings>,
}
