//! Tool calls: those that wait for the owner, and those that were made.

use hansa_protocol::{Grant, Principal, TaskId, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Who is behind a tool call.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Cause {
    /// The task.
    pub task_id: TaskId,
    /// The agent that made the call.
    pub agent: String,
    /// The peer whose task it is; `None` for the owner's own.
    pub peer: Option<String>,
    /// The API key that started the task.
    pub key: Option<String>,
    /// Who asked for the task, and what this agent may touch in it. A call that release 0.1
    /// stored has none.
    pub grant: Option<Grant>,
}

/// A tool call that waits for the owner.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    /// What to approve or deny.
    pub id: String,
    /// Who is behind it.
    #[serde(flatten)]
    pub cause: Cause,
    /// The tool.
    pub tool: String,
    /// All of its arguments, as JSON.
    pub arguments: String,
    /// The text from outside that it waits because of.
    pub after_reading: Option<String>,
    /// The site that it would fetch from.
    pub site: Option<String>,
    /// When silence becomes a denial.
    pub expires_at: Timestamp,
}

/// A yes that covers later calls like the one that it was given for.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct StandingApproval {
    /// The id of that call.
    pub id: String,
    /// Whose tasks it covers.
    pub principal: Principal,
    /// Which agent's calls.
    pub agent: String,
    /// To which tool.
    pub tool: String,
    /// For a fetch: the only site.
    pub site: Option<String>,
    /// Whether it also holds once a task has read text from outside.
    pub after_reading: bool,
    /// When it ends.
    pub until: Timestamp,
}

/// A tool call that a model made.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AuditEntry {
    /// When.
    pub at: Timestamp,
    /// Who was behind it.
    #[serde(flatten)]
    pub cause: Cause,
    /// The tool.
    pub tool: String,
    /// Its arguments, without the middle of long ones.
    pub arguments: String,
    /// `done`, `failed` or `denied`; or `started`, if it is running or the host stopped.
    pub outcome: String,
}
