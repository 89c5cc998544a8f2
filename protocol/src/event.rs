//! What every front door sees of a task: a stream of events that ends in a report.

use std::{fmt, ops::Add};

use bincode::{Decode, Encode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Credits, Grant, RefusalKind, TaskId, Timestamp};

/// Tokens read and written.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode, Serialize, Deserialize, JsonSchema,
)]
#[non_exhaustive]
pub struct Usage {
    /// Tokens that the model read.
    pub input_tokens: u64,
    /// Tokens that it wrote, reasoning included.
    pub output_tokens: u64,
    /// The part of the output that was hidden reasoning.
    pub reasoning_tokens: u64,
    /// Whether the counts come from the length of the text, because the model gave none.
    pub estimated: bool,
}

impl Usage {
    /// Counts that a model reported.
    pub fn counted(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens, ..Self::default() }
    }

    /// Counts guessed at four bytes a token.
    pub fn estimated(input_bytes: usize, output_bytes: usize) -> Self {
        let tokens = |bytes: usize| (bytes as u64).div_ceil(4);
        Self { estimated: true, ..Self::counted(tokens(input_bytes), tokens(output_bytes)) }
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            reasoning_tokens: self.reasoning_tokens.saturating_add(other.reasoning_tokens),
            estimated: self.estimated || other.estimated,
        }
    }
}

/// Why a model stopped writing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Finish {
    /// The answer is whole.
    Complete,
    /// It reached the limit on output.
    Length,
    /// The caller cancelled.
    Cancelled,
}

/// How a task stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum TaskStatus {
    /// Waiting for its answer.
    Running,
    /// Answered.
    Done,
    /// Stopped by its caller.
    Cancelled,
    /// Refused or broken; the report says why.
    Failed,
    /// The host stopped while it ran.
    Interrupted,
}

/// What a running task waits for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Wait {
    /// Such as `the model lab/llama` or `the tool bash`.
    pub what: String,
    /// The name of the host where that is.
    pub host: String,
}

impl Wait {
    #[doc(hidden)]
    pub fn new(what: impl Into<String>, host: impl Into<String>) -> Self {
        Self { what: what.into(), host: host.into() }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.what, self.host)
    }
}

/// All that is known of a task.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TaskReport {
    /// The task's id. Its first order, and so its receipt, has the same id.
    pub task_id: TaskId,
    /// How it stands.
    pub status: TaskStatus,
    /// When it was made.
    pub created_at: Timestamp,
    /// The agent that took it; empty for a plain call to a model.
    pub agent: String,
    /// The session that it belongs to.
    pub session: String,
    /// What was asked.
    pub prompt: String,
    /// The answer, or as much of it as was written.
    pub text: String,
    /// Whether the answer stops at a limit: of tokens, credits, steps or time.
    pub truncated: bool,
    /// Of a plain call: the rest of the model's message, such as `tool_calls`.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub message: Map<String, Value>,
    /// Of a plain call that asked for them: its tokens' log-probabilities, as OpenAI lists them. Only
    /// its caller gets them; they are not stored.
    #[serde(skip)]
    #[doc(hidden)]
    pub logprobs: Option<Vec<Value>>,
    /// Who asked, and what it may touch. A task that release 0.1 stored has none.
    pub grant: Option<Grant>,
    /// While it runs: what it waits for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting: Option<Wait>,
    /// The name of the API key that started it.
    pub key: Option<String>,
    /// The name of the host that did the work.
    pub ran_on: Option<String>,
    /// The model that wrote the answer.
    pub model: Option<String>,
    /// The name of the peer that ordered it, if this host served it.
    pub client: Option<String>,
    /// The tokens of all its calls.
    pub usage: Usage,
    /// The input tokens that came from a prompt cache.
    #[serde(default)]
    pub cached_tokens: u64,
    /// The input tokens that a service put in its cache, where it charges for that.
    #[serde(default)]
    pub cache_write_tokens: u64,
    /// What was changed or left out so that the model could take the request.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub adapted: Vec<String>,
    /// What it has used, and will soon run out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// What its client paid.
    pub cost_micro: Credits,
    /// The most that it was allowed to cost.
    pub max_cost_micro: Option<Credits>,
    /// Where the files that came back from peers were saved.
    pub files: Vec<String>,
    /// Why it failed.
    pub error: Option<String>,
    /// What a program may do about that.
    pub error_kind: Option<RefusalKind>,
}

impl TaskReport {
    /// The report of a task that has just been made.
    pub fn new(task_id: TaskId, created_at: Timestamp) -> Self {
        Self {
            task_id,
            status: TaskStatus::Running,
            created_at,
            agent: String::new(),
            session: String::new(),
            prompt: String::new(),
            text: String::new(),
            truncated: false,
            message: Map::new(),
            logprobs: None,
            grant: None,
            waiting: None,
            key: None,
            ran_on: None,
            model: None,
            client: None,
            usage: Usage::default(),
            cached_tokens: 0,
            cache_write_tokens: 0,
            adapted: Vec::new(),
            warnings: Vec::new(),
            cost_micro: Credits::ZERO,
            max_cost_micro: None,
            files: Vec::new(),
            error: None,
            error_kind: None,
        }
    }
}

/// One step in the life of a task.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Event {
    /// The task is on disk. Always first.
    Started {
        /// Its id.
        task_id: TaskId,
    },
    /// More of the answer.
    Text {
        /// The next piece.
        text: String,
    },
    /// More of what the model thinks before it answers.
    Reasoning {
        /// The next piece.
        text: String,
    },
    /// The next call of the task's own agent, or the whole task, goes to this host.
    Routed {
        /// Its name.
        host: String,
    },
    /// Something that explains a wait or a change of plan.
    Notice {
        /// A sentence for the user.
        text: String,
    },
    /// An agent calls a tool.
    Tool {
        /// The agent, which may be a subagent.
        agent: String,
        /// The tool.
        tool: String,
        /// The start of its arguments, as JSON.
        arguments: String,
    },
    /// More lines from the command that is running. Those of a flood are left out.
    Output {
        /// The lines.
        text: String,
    },
    /// A tool call waits for the owner.
    Approval {
        /// What to approve or deny.
        id: String,
        /// The tool.
        tool: String,
        /// All of its arguments, as JSON.
        arguments: String,
    },
    /// The text of the present model call is void: it starts again elsewhere.
    Restart,
    /// A model is being downloaded.
    Download {
        /// The file's name.
        file: String,
        /// Bytes so far.
        done: u64,
        /// Bytes in all.
        total: u64,
    },
    /// The outcome. Always last.
    Finished(Box<TaskReport>),
}
