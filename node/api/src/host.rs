//! The host itself: how it stands, what happens on it, and what is wrong with it.

use std::fmt;

use hansa_protocol::{Hash, NodeId, TaskId, TaskReport};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Approval, Membership, Paused};

/// Something that has happened on a host.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Change {
    /// A task of this host has started or ended. It holds only the start of its prompt and answer.
    Task(Box<TaskReport>),
    /// This host has done a peer's task.
    Served {
        /// Its id.
        task_id: TaskId,
        /// The peer.
        client: String,
    },
    /// A tool call has started or stopped waiting for the owner.
    Approvals {
        /// All that wait now.
        waiting: Vec<Approval>,
    },
    /// A member has come, gone, or changed its role or its offers.
    Peers,
    /// The config has been read again.
    Reloaded,
    /// A browser has logged in to the console, or out.
    Logins,
    /// The reader was too slow, and some changes were dropped.
    Missed,
}

/// A kind of thing that a page shows, and reads again when it has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Topic {
    /// The tool calls that wait.
    Approvals,
    /// The record of tool calls.
    Audit,
    /// The config in force, with its models and agents.
    Config,
    /// API keys.
    Keys,
    /// Entries and accounts.
    Ledger,
    /// The console's logins.
    Logins,
    /// The lines of the log.
    Logs,
    /// Memory's entries and partitions.
    Memory,
    /// Members, their offers and trust, invites, and what this host shares.
    Peers,
    /// Schedules and runs.
    Runs,
    /// Sessions and conversations.
    Sessions,
    /// Verdicts and their evidence.
    SpotChecks,
    /// This host's tasks, and its peers' that it serves.
    Tasks,
    /// The household's users.
    Users,
}

/// Who a host is.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    /// Its name.
    pub name: String,
    /// Its node id.
    pub node_id: NodeId,
    /// The release that it runs.
    pub version: String,
    /// The models in its config.
    pub models: Vec<String>,
    /// The model for a program that names none, which may be a peer's.
    pub default_model: Option<String>,
    /// The federation that it belongs to.
    pub federation: Option<Membership>,
    /// What keeps it from working now, such as a full disk.
    pub problems: Vec<String>,
    /// The agents whose model nobody has, an alarm of the last day, and the balances and limits that will soon run out.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// While it serves no peer.
    pub sharing_paused: Option<Paused>,
    #[doc(hidden)]
    #[serde(skip)]
    pub _non_exhaustive: (),
}

/// All of `hansa.json5`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ConfigFile {
    /// Its text. `(hidden N)` stands for a secret of the file as it is stored.
    pub text: String,
    /// Changes with the stored file. Without it, a new text replaces whatever is there.
    pub version: Option<Hash>,
}

/// A change to one key of the config.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SettingChange {
    /// A dotted key, such as `defaults.model`.
    pub key: String,
    /// What `GET /api/config` gave for it; `null` if that was nothing.
    pub was: serde_json::Value,
    /// Its new value; `null` returns it to its default.
    pub value: serde_json::Value,
}

/// One finding of `doctor`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    /// What was checked.
    pub subject: String,
    /// How it stands.
    pub health: Health,
    /// What was found.
    pub finding: String,
    /// What to do about it.
    pub next_step: Option<String>,
}

/// How a [`Check`] came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    /// Nothing to do.
    Ok,
    /// Hansa works, but not all of it.
    Warning,
    /// Something that is set up does not work.
    Fault,
}

/// Something wrong with, or worth knowing about, one key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    /// The dotted path; empty for the file as a whole.
    pub key: String,
    /// Its line, when it has one.
    pub line: Option<usize>,
    /// What is wrong.
    pub message: String,
}

impl Problem {
    /// A problem with a dotted key.
    pub fn new(key: impl Into<String>, message: impl ToString) -> Self {
        Self { key: key.into(), line: None, message: message.to_string() }
    }

    /// A problem with a line of a file.
    pub fn on_line(line: usize, message: impl ToString) -> Self {
        Self { line: Some(line), ..Self::new("", message) }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        let separator = if self.key.is_empty() { "" } else { ": " };
        write!(f, "{}{separator}{}", self.key, self.message)
    }
}
