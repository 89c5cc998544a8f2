//! Who asks for a task, and what it may touch on their behalf.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::NodeId;

/// Who asked for a task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Principal {
    /// The host's owner.
    Owner,
    /// Someone else of the household.
    User {
        /// The name that they log in with.
        name: String,
    },
    /// A program that showed an API key.
    Key {
        /// The key's name.
        name: String,
    },
    /// Someone in a chat.
    Chat {
        /// The chat, as `SERVICE:CHAT_ID`.
        chat: String,
        /// The name that the sender goes by, which anyone can choose.
        sender: String,
    },
    /// Another member of the federation.
    Peer {
        /// Its node id.
        node_id: NodeId,
    },
    /// Work that runs without its owner.
    Automation {
        /// Such as `schedule:NAME`, `webhook:NAME`, `workflow:NAME` or `batch`.
        name: String,
    },
}

impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Owner => f.write_str("owner"),
            Self::User { name } => write!(f, "user:{name}"),
            Self::Key { name } => write!(f, "key:{name}"),
            Self::Chat { chat, sender } => write!(f, "{chat} ({sender})"),
            Self::Peer { node_id } => write!(f, "peer:{node_id}"),
            Self::Automation { name } => f.write_str(name),
        }
    }
}

/// A principal, and what its task may touch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Grant {
    /// Who asked.
    pub principal: Principal,
    /// What its task may touch.
    pub trust: Trust,
    /// The first text from outside that the task or its session has read, such as `a page on example.org`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub untrusted: Option<String>,
}

/// For Hansa's own crates.
#[doc(hidden)]
impl Grant {
    /// Whether it is for a call that a user's task makes on the owner's host.
    pub fn is_users(&self) -> bool {
        matches!(self.principal, Principal::User { .. })
    }

    /// A principal that has been given no level has the owner's.
    pub fn new(principal: Principal, trust: Option<Trust>) -> Self {
        Self { principal, trust: trust.unwrap_or(Trust::Full), untrusted: None }
    }

    /// The same grant, with no more than `most`.
    pub fn narrowed(&self, most: Trust) -> Self {
        Self { trust: self.trust.min(most), ..self.clone() }
    }

    /// The same grant, for a task that may have read `source`. An earlier source stays.
    pub fn having_read(self, source: Option<String>) -> Self {
        Self { untrusted: self.untrusted.or(source), ..self }
    }
}

/// What a task may touch. The owner's own tasks have [`Trust::Full`].
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Trust {
    /// No tool.
    None,
    /// Read its workspace, the agent's skills and the shared folders.
    ReadOnly,
    /// Also write its workspace, fetch allowed sites, and run commands in the sandbox.
    Safe,
    /// All that the agent may use, which equals a shell as the owner.
    Full,
}

impl Trust {
    /// The word for it in the config and in commands.
    pub fn word(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::ReadOnly => "read-only",
            Self::Safe => "safe",
            Self::Full => "full",
        }
    }
}

impl std::str::FromStr for Trust {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let fold = |word: &str| word.trim().replace(['-', '_'], "").to_lowercase();
        let mut levels = [Self::None, Self::ReadOnly, Self::Safe, Self::Full].into_iter();
        let level = levels.find(|level| fold(level.word()) == fold(text));
        level.ok_or_else(|| "the levels are none, read-only, safe and full".into())
    }
}
