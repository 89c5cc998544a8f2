//! The interface that every kind of model has.

use std::time::Duration;

use async_trait::async_trait;
use hansa_protocol::{Medium, Refusal};
use hansa_spotcheck::{Challenge, Reading};

use crate::{
    Abilities, Broken, Caller, ChatRequest, Condition, MediaReply, MediaRequest, Reply, Vectors,
};

pub(crate) const CANNOT_CHECK: &str = "this model cannot check another's answers";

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
    /// it returns what was written, with [`Finish::Cancelled`](hansa_protocol::Finish::Cancelled),
    /// and counts its input only if the model had it.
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
