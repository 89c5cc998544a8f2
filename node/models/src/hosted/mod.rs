//! Models behind an HTTP API. Each API has a file that writes its requests and reads its chunks;
//! the streaming, the limits and the retries are the same for all. What else is particular to a
//! service is in `probe.rs`, `fault.rs` and `remedies.rs`.

mod address;
mod answer;
mod anthropic;
mod completion;
mod content;
mod dialect;
mod embed;
mod fault;
mod google;
mod knowledge;
mod ollama;
mod openai;
mod openai_responses;
mod probe;
mod remedies;
mod server;
mod slots;
mod stream;
mod translate;

use std::{
    num::NonZeroU16,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

pub use address::{is_this_machine, ollama_url};
use answer::Answer;
use async_trait::async_trait;
use dialect::{Addressee, Dialect};
use hansa_protocol::{Finish, Refusal, RefusalKind};
use knowledge::Knowledge;
pub use remedies::is_lack_of_tools;
pub use server::Server;
use slots::Slots;
use tokio::sync::Notify;

use crate::{Abilities, Broken, Caller, Capacity, ChatRequest, Model, Reply, Vectors};

/// How often one call is changed and sent again after a refusal.
const MAX_REMEDIES: u32 = 6;

/// The language that a server speaks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    /// OpenAI's chat completions, as llama.cpp, vLLM and most hosted services have them.
    OpenAiCompat,
    /// The same at OpenAI, which refuses fields that it does not know.
    OpenAi,
    /// Anthropic's messages.
    Anthropic,
    /// Google's Gemini API.
    Google,
    /// Ollama's own API, which alone can set the size of its context.
    Ollama,
}

impl Api {
    /// The one that a config's `provider` names.
    pub fn named(provider: &str) -> Option<Self> {
        Some(match provider {
            "openai-compat" => Self::OpenAiCompat,
            "openai" => Self::OpenAi,
            "anthropic" => Self::Anthropic,
            "google" => Self::Google,
            "ollama" => Self::Ollama,
            _ => return None,
        })
    }

    /// The context of a model for which neither the config nor the server gives one.
    fn usual_context(self) -> u32 {
        match self {
            Self::OpenAiCompat => 32_768,
            // Ollama is told this size, and sets memory aside for all of it.
            Self::Ollama => 16_384,
            Self::OpenAi | Self::Anthropic | Self::Google => 128_000,
        }
    }

    /// What each model of this API can do, unless its server says otherwise.
    fn abilities(self) -> Abilities {
        let documents = (self != Self::OpenAiCompat).then_some(self != Self::Ollama);
        Abilities { documents, ..Abilities::default() }
    }
}

/// What the config says of a model on a server.
#[derive(Clone, PartialEq)]
pub struct HostedEntry {
    /// The server's name for it.
    pub id: String,
    /// These stand in place of what the server says.
    pub stated: Abilities,
    /// The longest answer, unless one is stated or the server's is shorter.
    pub usual_max_tokens: u32,
    /// How many calls the server runs at once, in place of what it says.
    pub slots: Option<NonZeroU16>,
}

/// One model on a [`Server`].
pub struct Hosted {
    server: Server,
    entry: HostedEntry,
    knowledge: Knowledge,
    slots: Slots,
    /// Set once OpenAI has answered a call with tools through its Responses API.
    tools_need_responses: AtomicBool,
}

impl Hosted {
    /// `changed` is notified when a probe finds something new.
    pub fn new(server: Server, entry: HostedEntry, changed: Arc<Notify>) -> Self {
        let knowledge = Knowledge::new(changed);
        Self {
            server,
            entry,
            knowledge,
            slots: Slots::default(),
            tools_need_responses: AtomicBool::new(false),
        }
    }

    fn unfit(&self, cause: String) -> Refusal {
        Refusal::unfit(format!("{} cannot take the request: {cause}", self.entry.id))
    }

    /// Fits the request to what is known of the model, and chooses its form.
    fn prepare(&self, request: &mut ChatRequest) -> Result<Dialect, String> {
        let Capacity { max_tokens, context_window, .. } = self.capacity();
        request.max_tokens = request.max_tokens.min(max_tokens);
        request.fit(self.abilities())?;
        let dialect = Dialect::choose(self.server.api, self.knowledge.profile().engine, request)?;
        // vLLM would refuse a limit that leaves the prompt no room.
        if dialect == Dialect::CompatibleChat && request.max_tokens >= context_window {
            let room = remedies::room_for_answer(request, context_window);
            request.max_tokens = room.max(context_window.div_ceil(4));
        }
        let needs_responses = self.tools_need_responses.load(Ordering::Relaxed);
        Ok(if needs_responses && request.has_tools() { Dialect::OpenAiResponses } else { dialect })
    }

    /// Sends the request until it is answered, with a remedy or a wait after each refusal that
    /// has one. Nothing is sent again once the model has written anything.
    async fn answer(
        &self,
        request: &mut ChatRequest,
        answer: &mut Answer,
        caller: &Caller,
    ) -> Result<(), Refusal> {
        match self.knowledge.learn(&self.server, &self.entry.id).await {
            Err(unknown) if unknown.is_unreachable => return Err(unknown.refusal),
            _ => {}
        }
        let mut dialect = self.prepare(request).map_err(|cause| self.unfit(cause))?;
        let profile = self.knowledge.profile();
        let context = self.capacity().context_window;
        // Under another provider's name, Ollama keeps the context that its owner gave it.
        let sets_context =
            self.server.api == Api::Ollama || self.entry.stated.context_window.is_some();
        let to = Addressee {
            id: &self.entry.id,
            context: sets_context.then_some(context),
            profile: &profile,
        };
        let _slot = match self.entry.slots.or(profile.slots) {
            Some(count) => self.slots.take(count, caller).await,
            None => None,
        };
        let mut retries = 0;
        let mut remedied = 0;
        loop {
            let body = dialect.body(request, &to).map_err(|cause| self.unfit(cause))?;
            *answer = Answer::to(request);
            let call = async {
                let response =
                    self.server.post(&dialect.path(to.id), body, answer.is_sent.clone()).await?;
                stream::read(response, dialect, answer, caller).await
            };
            let Err(fault) = call.await else { break };
            if fault.is_unreachable || fault.kind == RefusalKind::ContextFull {
                // The server may have restarted with other settings.
                self.knowledge.expire();
            }
            if answer.has_output() || fault.is_after_reading {
                return Err(self.server.refusal(&fault));
            }
            *answer = Answer::default();
            let is_chat = matches!(dialect, Dialect::OpenAiChat | Dialect::CompatibleChat);
            if is_chat && remedies::wants_responses(&fault) {
                dialect = Dialect::OpenAiResponses;
            } else if remedied < MAX_REMEDIES && remedies::remedy(&fault, request, context) {
                remedied += 1;
            } else {
                self.server.wait_to_retry(&fault, &mut retries, caller).await?;
            }
        }
        if dialect == Dialect::OpenAiResponses && request.has_tools() {
            self.tools_need_responses.store(true, Ordering::Relaxed);
        }
        Ok(())
    }
}

#[async_trait]
impl Model for Hosted {
    fn capacity(&self) -> Capacity {
        let HostedEntry { stated, usual_max_tokens, .. } = &self.entry;
        let profile = self.knowledge.profile();
        let known = stated.or(profile.abilities);
        let usual =
            self.server.api.usual_context().min(profile.trained_context.unwrap_or(u32::MAX));
        let context_window = known.context_window.unwrap_or(usual);
        let longest = profile.abilities.max_tokens.unwrap_or(u32::MAX).min(*usual_max_tokens);
        Capacity {
            max_tokens: stated.max_tokens.unwrap_or(longest).min(context_window),
            context_window,
            tools: known.tools.unwrap_or(true),
        }
    }

    fn abilities(&self) -> Abilities {
        self.entry.stated.or(self.knowledge.profile().abilities).or(self.server.api.abilities())
    }

    async fn probe(&self) -> Result<(), Refusal> {
        let learned = self.knowledge.learn(&self.server, &self.entry.id).await;
        learned.map_err(|unknown| unknown.refusal)
    }

    fn expire_probe(&self) {
        self.knowledge.expire();
    }

    async fn complete(&self, request: ChatRequest, caller: &Caller) -> Result<Reply, Refusal> {
        self.complete_counting(request, caller).await.map_err(|broken| broken.refusal)
    }

    async fn complete_counting(
        &self,
        mut request: ChatRequest,
        caller: &Caller,
    ) -> Result<Reply, Broken> {
        let asked = request.max_tokens;
        let mut answer = Answer::default();
        // Dropping the response closes the connection, which is how a server learns to stop.
        let answering = self.answer(&mut request, &mut answer, caller);
        match caller.cancel.run_until_cancelled(answering).await {
            Some(Ok(())) => {}
            Some(Err(refusal)) => return Err(Broken { refusal, usage: answer.spent(&request) }),
            None => answer.cancel(),
        }
        answer.end();
        answer.tell(caller).await;
        let was_lowered = request.max_tokens < asked.min(self.capacity().max_tokens);
        if was_lowered && answer.finish == Some(Finish::Length) {
            request.adapted.add(remedies::LIMIT_LOWERED);
        }
        let mut reply = answer.into_reply(request);
        reply.cache.needs_marks =
            self.server.api == Api::Anthropic || openai::is_claude(&self.entry.id);
        Ok(reply)
    }

    async fn embed(&self, texts: &[String], caller: &Caller) -> Result<Vectors, Refusal> {
        self.embeddings(texts, caller).await
    }

    /// Only a doubt, since some servers answer to any id.
    async fn check(&self) -> Result<Option<String>, Refusal> {
        let own = &self.entry.id;
        let listed = self.server.models().await?;
        // Ollama's list adds `:latest`, and Google's `models/`.
        let bare =
            |id: &str| id.trim_start_matches("models/").trim_end_matches(":latest").to_owned();
        let is_listed = listed.iter().any(|id| bare(id) == bare(own));
        let doubt = || format!("its server lists no {own}, only: {:.300}", listed.join(", "));
        Ok((!is_listed).then(doubt))
    }
}
