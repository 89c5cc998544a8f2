//! What a run is to do, and what started it.

use hansa_api::Ask;
use hansa_protocol::{Credits, Trust};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::sitting::CouncilPlan;

/// All that a run needs to go on after a restart.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) work: RunWork,
    pub(crate) output: String,
    /// What its tasks may touch, if that is limited.
    pub(crate) trust: Option<Trust>,
    /// The text from outside that its prompt holds.
    pub(crate) untrusted: Option<String>,
    /// An output that gets the answer too, and nothing else.
    pub(crate) reply_to: Option<String>,
}

impl Plan {
    pub(crate) fn new(work: RunWork, output: String, trust: Option<Trust>) -> Self {
        Self { work, output, trust, untrusted: None, reply_to: None }
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum RunWork {
    Task(Box<Ask>),
    Workflow { source: String, inputs: Map<String, Value>, limit: Option<Credits> },
    Backup { folder: String, keep: u16 },
    Reminder(String),
    Briefing(Box<Ask>),
    Council(Box<CouncilPlan>),
}

#[derive(Clone)]
pub(crate) struct Trigger {
    pub(crate) name: String,
    /// A trigger makes one run for one occasion.
    pub(crate) occasion: Option<String>,
    /// Whether its runs must not overlap.
    pub(crate) alone: bool,
}
