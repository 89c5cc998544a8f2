//! The owner's sessions, as a chat shows them.

use hansa_protocol::{Event, TaskId, TaskReport, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The owner's tasks that name one session, whichever agents took them.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Conversation {
    /// The session's name.
    pub name: String,
    /// What the owner has called it, or else the start of its first prompt.
    pub title: String,
    /// How many tasks it has, failed ones too.
    pub turns: u64,
    /// The last of them.
    pub last_task: TaskId,
    /// When that started.
    pub updated_at: Timestamp,
}

/// Whom a turn was meant for.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Addressees {
    /// The agent, if it named one.
    pub agent: Option<String>,
    /// The model, if it named one or its session had kept one.
    pub model: Option<String>,
    /// The peer, likewise.
    pub peer: Option<String>,
}

/// One task of a conversation.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Turn {
    /// The task, whole.
    pub task: TaskReport,
    /// Whom it was meant for.
    pub to: Addressees,
    /// The names of the files that went with it.
    pub files: Vec<String>,
    /// What it showed that its task does not hold: reasoning, notices, and the text of an answer
    /// that failed. Only a turn from `POST /api/conversation/turns` has any.
    pub asides: Vec<Event>,
    /// What its agent said and did, in order.
    pub steps: Vec<TurnStep>,
}

/// Part of an agent's answer.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum TurnStep {
    /// The agent spoke.
    Text {
        /// What it said.
        text: String,
    },
    /// It called a tool.
    Tool {
        /// Which.
        tool: String,
        /// Its arguments, as JSON.
        arguments: String,
    },
    /// A tool answered.
    Result {
        /// The text of that.
        text: String,
    },
}
