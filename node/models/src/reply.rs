//! What a call to a model returns.

use hansa_protocol::{Credits, Finish, Refusal, Usage};
use hansa_spotcheck::Trace;
use serde_json::{Map, Value};

use crate::{Adaptations, Message};

/// A whole answer.
#[derive(Clone, Debug)]
pub struct Reply {
    /// All the text that was streamed.
    pub text: String,
    /// The tokens that it took.
    pub usage: Usage,
    /// Why it ended.
    pub finish: Finish,
    /// The rest of its message: `tool_calls`, and the reasoning that must go back with them.
    pub rest: Map<String, Value>,
    /// How much of its input a cache held or took.
    pub cache: CacheUse,
    /// How the request was changed to fit the model.
    pub adapted: Adaptations,
    /// Its tokens' log-probabilities, if they were asked for and the model gave them.
    pub trace: Option<Trace>,
    /// Where it ran and what that cost, if the model passed the call on.
    pub billed: Option<(String, Credits)>,
}

/// Input tokens that went through a prompt cache.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CacheUse {
    /// Those that came from it.
    pub read: u64,
    /// Those that were put in it, where a service charges for that.
    pub written: u64,
    /// Whether the service keeps only what a request marks, and not all that it reads.
    pub needs_marks: bool,
}

impl Reply {
    /// A reply of text alone.
    pub fn new(text: String, usage: Usage, finish: Finish) -> Self {
        Self {
            text,
            usage,
            finish,
            rest: Map::new(),
            cache: CacheUse::default(),
            adapted: Adaptations::default(),
            trace: None,
            billed: None,
        }
    }

    /// The reply to a call that was cancelled before it began.
    pub fn cancelled() -> Self {
        Self::new(String::new(), Usage::default(), Finish::Cancelled)
    }

    /// The reply as the next message of its conversation.
    pub fn into_message(mut self) -> Message {
        // From a peer, these could make the message speak for someone else.
        self.rest.retain(|field, _| !["role", "content", "tool_call_id"].contains(&field.as_str()));
        Message { rest: self.rest, ..Message::new("assistant", self.text) }
    }
}

/// A call that gave no answer.
#[derive(Debug)]
pub struct Broken {
    /// Why not.
    pub refusal: Refusal,
    /// What the model had read and written by then.
    pub usage: Usage,
}

impl From<Refusal> for Broken {
    fn from(refusal: Refusal) -> Self {
        Self { refusal, usage: Usage::default() }
    }
}

/// One vector for each text, in order, and the tokens that they took.
pub type Vectors = (Vec<Vec<f32>>, Usage);
