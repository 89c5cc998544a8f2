//! All that a conversation needs to go on. Sessions store it as JSON, so a field may be added, with a
//! default, and none may change.

use std::collections::{BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};

use crate::{Spec, Variables};

/// Where a conversation stands.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// The current flow is last. It is empty once the conversation has ended.
    pub(crate) stack: Vec<Frame>,
    pub(crate) variables: Variables,
    /// The variables that it began with, which no model may fill.
    pub(crate) seeded: BTreeSet<String>,
    pub(crate) language: Option<String>,
    /// How often the user has spoken.
    pub(crate) heard: u32,
    pub(crate) has_replied: bool,
    /// What is left of this turn.
    pub(crate) agenda: VecDeque<Step>,
    /// The calls that have begun and not returned.
    pub(crate) calling: Vec<Invocation>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Frame {
    pub(crate) flow: String,
    /// How often the model has replied in this flow.
    pub(crate) turns: u32,
    /// Whether the user has spoken since it became the current flow.
    pub(crate) has_heard: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Step {
    /// The user's words reach the current flow.
    Hear,
    /// The current flow makes its retrievals, and then decides.
    Retrieve,
    /// A junction moves on, and any other flow asks the model.
    Decide,
    Call(Invocation),
    /// The model has called a capability that ends the conversation.
    End,
    /// The exit's assigns and actions are done.
    Move {
        exit: String,
        reason: Reason,
        is_silent: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Invocation {
    pub(crate) capability: String,
    pub(crate) flow: String,
    /// The exit whose action it is, if any.
    pub(crate) exit: Option<String>,
}

/// Why an exit or an interrupt is taken.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reason {
    Llm,
    Calculation,
    Direct,
    MaxTurns,
}

impl Reason {
    /// An event's `method`.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Llm => "llm",
            Self::Calculation => "calculation",
            Self::Direct => "direct",
            Self::MaxTurns => "max_turns",
        }
    }
}

impl Frame {
    pub(crate) fn new(flow: &str) -> Self {
        Self { flow: flow.into(), turns: 0, has_heard: false }
    }
}

impl State {
    /// Whether the conversation is over.
    pub fn has_ended(&self) -> bool {
        self.stack.is_empty()
    }

    /// The flows on the call stack. The current one is last.
    pub fn flows(&self) -> Vec<String> {
        self.stack.iter().map(|frame| frame.flow.clone()).collect()
    }

    /// Every variable, hidden ones too.
    pub fn variables(&self) -> &Variables {
        &self.variables
    }

    /// How often the user has spoken.
    pub fn user_turns(&self) -> u32 {
        self.heard
    }

    /// Whether it can go on with `spec`, which may have been edited since.
    pub fn fits(&self, spec: &Spec) -> bool {
        !self.has_ended() && self.stack.iter().all(|frame| spec.flow(&frame.flow).is_some())
    }
}
