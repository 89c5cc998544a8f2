//! One streaming interface over every kind of model, with token counts.

#[cfg(feature = "embedded")]
mod embedded;
mod openai;
mod request;

use async_trait::async_trait;
#[cfg(feature = "embedded")]
pub use embedded::Embedded;
use hansa_protocol::{Event, Finish, Refusal, Usage};
pub use openai::{OpenAiCompat, Server};
pub use request::{ChatRequest, Message};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

/// A language model, here or elsewhere.
#[async_trait]
pub trait Model: Send + Sync {
    /// How much it can read and write.
    fn capacity(&self) -> Capacity;

    /// Writes an answer, and streams it to `caller` as it goes. A cancelled call is not an error:
    /// it returns what was written, with [`Finish::Cancelled`].
    async fn complete(&self, request: ChatRequest, caller: &Caller) -> Result<Reply, Refusal>;

    /// Says whether a call could succeed, without making one. `Some` is a reason for doubt.
    async fn check(&self) -> Result<Option<String>, Refusal> {
        Ok(None)
    }
}

/// A model's limits, in tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Capacity {
    /// The longest answer.
    pub max_tokens: u32,
    /// The longest request and answer together.
    pub context_window: u32,
}

/// A whole answer.
#[derive(Clone, Debug)]
pub struct Reply {
    /// All the text that was streamed.
    pub text: String,
    /// The tokens that it took.
    pub usage: Usage,
    /// Why it ended.
    pub finish: Finish,
}

impl Reply {
    /// The reply to a call that was cancelled before it began.
    pub fn cancelled() -> Self {
        Self { text: String::new(), usage: Usage::default(), finish: Finish::Cancelled }
    }
}

/// Whoever waits for an answer.
#[derive(Clone)]
pub struct Caller {
    /// Where the answer streams to. A slow reader slows the model.
    pub events: mpsc::Sender<Event>,
    /// Fires when the caller wants no more.
    pub cancel: CancellationToken,
}

impl Caller {
    /// Sends an event. Once cancelled, it no longer waits for a slow reader.
    pub async fn tell(&self, event: Event) {
        tokio::select! {
            biased;
            _ = self.events.send(event) => {}
            () = self.cancel.cancelled() => {}
        }
    }

    /// Sends an [`Event::Notice`].
    pub async fn notice(&self, text: impl Into<String>) {
        self.tell(Event::Notice { text: text.into() }).await;
    }
}

/// The innermost cause of an error, which is the one that a person can act on.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| (*error).source());
    causes.last().unwrap_or(error).to_string()
}
