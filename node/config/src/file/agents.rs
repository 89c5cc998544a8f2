//! The keys that say what agents are, and what they have to work with.

use std::collections::BTreeMap;

use hansa_agent::{Limits, McpSettings, Persona, skills::Summaries};
use hansa_protocol::Credits;
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Defaults {
    pub model: Option<String>,
    pub max_tokens: u32,
    pub fallback: Vec<String>,
    pub tiers: BTreeMap<String, String>,
    pub workspace: String,
    pub limits: TaskLimits,
}

/// The bounds of a task with all its subagents.
#[derive(Deserialize)]
pub struct TaskLimits {
    #[serde(flatten)]
    pub turn: Limits,
    pub depth: u32,
    pub subtasks: u32,
    pub credits: Credits,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct AgentEntry {
    pub id: String,
    pub name: Option<String>,
    pub model: Option<String>,
    pub workspace: Option<String>,
    pub skills: Option<Vec<String>>,
    pub mesh: Mesh,
    pub tools: ToolRules,
    pub persona: Persona,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ToolRules {
    pub deny: Vec<String>,
    pub approval: Option<Vec<String>>,
}

/// An agent's place among the others.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Mesh {
    pub role: MeshRole,
    pub capabilities: Vec<String>,
    /// `None` means all.
    accepts: Option<Vec<Accepted>>,
    visibility: Visibility,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MeshRole {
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
pub enum Accepted {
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
    pub fn accepts(&self, kind: Accepted) -> bool {
        let fits_role = self.role != MeshRole::Observer || kind == Accepted::Notification;
        fits_role && self.accepts.as_ref().is_none_or(|kinds| kinds.contains(&kind))
    }

    pub fn takes_work(&self) -> bool {
        self.accepts(Accepted::Task) || self.accepts(Accepted::Query)
    }

    pub fn is_public(&self) -> bool {
        self.visibility == Visibility::Public
    }
}

#[derive(Deserialize)]
pub struct Skills {
    pub dirs: Vec<String>,
    #[serde(flatten)]
    pub summaries: Summaries,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WebRules {
    pub allow: Vec<String>,
    pub peer_sites: Vec<String>,
    pub search: Option<SearchEntry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SearchEntry {
    pub provider: Option<String>,
    pub api_base_url: Option<String>,
    pub api_key: Option<String>,
}

#[derive(Deserialize)]
pub struct Mcp {
    pub servers: BTreeMap<String, McpSettings>,
}
