//! One streaming interface over every kind of model, with token counts.

mod abilities;
mod adapt;
mod condition;
mod content;
mod copy;
#[cfg(feature = "embedded")]
mod embedded;
mod events;
mod hosted;
mod json;
mod logprobs;
mod media;
pub mod names;
mod request;
pub mod settings;
mod slots;

use std::time::Duration;

pub use abilities::Abilities;
pub use adapt::Adaptations;
use async_trait::async_trait;
pub use condition::Condition;
pub use content::{Body, Content, Inline, Part};
pub use copy::{Coverage, ModelCopy};
#[cfg(all(feature = "embedded", feature = "speech"))]
pub use embedded::Transcriber;
#[cfg(feature = "embedded")]
pub use embedded::{Embedded, Encoder};
pub use events::event_data;
use hansa_protocol::{Credits, Event, Finish, Medium, Refusal, Usage};
use hansa_spotcheck::{Challenge, Reading, Trace};
#[cfg(feature = "speech")]
pub use hosted::HostedMedia;
pub use hosted::{
    Api, Hosted, HostedEntry, Listed, Listing, Program, Server, bedrock_url, is_lack_of_tools,
    is_this_machine, ollama_url,
};
pub use json::{Json, Shape};
pub use logprobs::listed_logprobs;
pub use media::{MediaApi, MediaReply, MediaRequest};
pub use request::{ChatRequest, Message, ToolCall};
use serde_json::{Map, Value};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

const CANNOT_CHECK: &str = "this model cannot check another's answers";

/// A language model, here or elsewhere.
#[async_trait]
pub trait Model: Send + Sync {
    /// How much it can read and write.
    fn capacity(&self) -> Capacity;

    /// What is known of its abilities.
    fn abilities(&self) -> Abilities {
        Abilities::default()
    }

    /// How it stands now.
    fn condition(&self) -> Condition {
        Condition::default()
    }

    /// Frees the memory that it takes, if its server allows that and no call is running.
    async fn unload(&self) -> Result<(), Refusal> {
        Ok(())
    }

    /// How long its calls have waited for a paused host, which no limit on a task's time counts.
    fn time_paused(&self) -> Duration {
        Duration::ZERO
    }

    /// Asks its server what it can do, unless that is known. Fails if the server cannot say yet.
    async fn probe(&self) -> Result<(), Refusal> {
        Ok(())
    }

    /// Makes the next [`probe`](Self::probe) ask again.
    fn expire_probe(&self) {}

    /// Writes an answer, and streams it to `caller` as it goes. A cancelled call is not an error:
    /// it returns what was written, with [`Finish::Cancelled`], and counts its input only if the
    /// model had it.
    async fn complete(&self, request: ChatRequest, caller: &Caller) -> Result<Reply, Refusal>;

    /// The same, and a call that breaks says how much work was done before it did.
    async fn complete_counting(
        &self,
        request: ChatRequest,
        caller: &Caller,
    ) -> Result<Reply, Broken> {
        Ok(self.complete(request, caller).await?)
    }

    /// Turns each text into a vector, if it is that kind of model.
    async fn embed(&self, _texts: &[String], _caller: &Caller) -> Result<Vectors, Refusal> {
        Err(Refusal::unfit("this model does not turn text into vectors"))
    }

    /// Transcribes, speaks or draws, if it is that kind of model.
    async fn convert(
        &self,
        request: MediaRequest,
        _caller: &Caller,
    ) -> Result<MediaReply, Refusal> {
        Err(Refusal::unfit(format!("this is no {} model", request.medium())))
    }

    /// Says what it would write next at each position of an answer to `request`.
    async fn read(
        &self,
        _request: ChatRequest,
        _challenge: &Challenge,
        _caller: &Caller,
    ) -> Result<Vec<Reading>, Refusal> {
        Err(Refusal::unfit(CANNOT_CHECK))
    }

    /// Says whether a call could succeed, without making one. `Some` is a reason for doubt.
    async fn check(&self) -> Result<Option<String>, Refusal> {
        Ok(None)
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

/// What a model can do. Lengths are in tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Capacity {
    /// The longest answer.
    pub max_tokens: u32,
    /// The longest request and answer together.
    pub context_window: u32,
    /// Whether it can call tools.
    pub tools: bool,
}

impl Capacity {
    /// That of a model which does not answer, in the units of its medium.
    pub fn of(medium: Medium) -> Self {
        Self { max_tokens: medium.most_units(), context_window: medium.most_units(), tools: false }
    }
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

/// Whoever waits for an answer.
#[derive(Clone)]
pub struct Caller {
    /// Where the answer streams to. A slow reader slows the model.
    pub events: mpsc::Sender<Event>,
    /// Fires when the caller wants no more.
    pub cancel: CancellationToken,
}

impl Caller {
    /// A caller that hears nothing, and never cancels.
    pub fn unheard() -> Self {
        Self { events: mpsc::channel(1).0, cancel: CancellationToken::new() }
    }

    /// Sends an event. Once cancelled, it no longer waits for a slow reader.
    pub async fn tell(&self, event: Event) {
        tokio::select! {
            biased;
            _ = self.events.send(event) => {}
            () = self.cancel.cancelled() => {}
        }
    }

    /// The same caller, for work that can be cancelled by itself.
    pub fn child(&self) -> Self {
        Self { events: self.events.clone(), cancel: self.cancel.child_token() }
    }

    /// Runs `work` with a caller whose events pass through `filter`.
    pub async fn filtered<F: Future>(
        &self,
        mut filter: impl FnMut(Event) -> Option<Event>,
        work: impl FnOnce(Self) -> F,
    ) -> F::Output {
        let (events, mut heard) = mpsc::channel(16);
        let pass_on = async {
            while let Some(event) = heard.recv().await {
                if let Some(event) = filter(event) {
                    self.tell(event).await;
                }
            }
        };
        tokio::join!(work(Self { events, cancel: self.cancel.clone() }), pass_on).0
    }

    /// Runs `work` with a caller whose text is not passed on, nor word of its restarting.
    pub async fn muted<F: Future>(&self, work: impl FnOnce(Self) -> F) -> F::Output {
        let is_text = |event: &Event| {
            matches!(event, Event::Text { .. } | Event::Reasoning { .. } | Event::Restart)
        };
        self.filtered(|event| (!is_text(&event)).then_some(event), work).await
    }

    /// Sends an [`Event::Notice`].
    pub async fn notice(&self, text: impl Into<String>) {
        self.tell(Event::Notice { text: text.into() }).await;
    }
}

/// The innermost cause of an error, which is the one that a person can act on.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| (*error).source());
    causes.last().unwrap_or(error).to_string()
}
