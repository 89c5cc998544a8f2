//! The settings and servers that the tools of all agents share.

use std::{path::PathBuf, sync::Arc};

use jiff::tz::TimeZone;

use super::{McpServer, Web};
use crate::{Limits, Redactor, Safety, skills::Summaries};

/// What the config gives every agent of a host.
pub struct ToolEnvironment {
    /// The host's home, which the sandbox hides.
    pub home: PathBuf,
    /// Whether even a task with full trust runs its commands in the sandbox.
    pub is_confined: bool,
    /// The output folder of each agent, since agents may share a workspace.
    pub output_dirs: Vec<String>,
    /// The rules for the web tools.
    pub web: Arc<Web>,
    /// The MCP servers.
    pub mcp: Vec<Arc<McpServer>>,
    /// What must not reach a model.
    pub secrets: Redactor,
    /// The bounds of a turn.
    pub limits: Limits,
    /// The rules for untrusted text.
    pub safety: Safety,
    /// Where the agents' people live.
    pub zone: TimeZone,
    /// How skills are listed in a prompt.
    pub summaries: Summaries,
}
