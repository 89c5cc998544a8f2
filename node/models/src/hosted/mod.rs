//! Models behind an HTTP API. Each API has a file that writes its requests and reads its chunks;
//! the streaming, the limits and the retries are the same for all. What else is particular to a
//! service is in `probe.rs`, `fault.rs` and `remedies.rs`.

mod address;
mod answer;
mod anthropic;
mod bedrock;
mod completion;
mod content;
mod dialect;
mod embed;
mod fault;
mod google;
mod keys;
mod knowledge;
mod listing;
#[cfg(feature = "speech")]
mod media;
mod ollama;
mod openai;
mod openai_responses;
mod probe;
mod pull;
mod reading;
mod remedies;
mod server;
mod sight;
mod speed;
mod stream;
mod tracer;
mod translate;
mod trial;

use std::{
    num::NonZeroU16,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

pub use address::{bedrock_url, is_this_machine, ollama_url};
use answer::Answer;
use async_trait::async_trait;
use dialect::{Addressee, Dialect};
use hansa_protocol::{Finish, Refusal, RefusalKind};
use hansa_spotcheck::{Challenge, Reading};
use knowledge::Knowledge;
pub use listing::{Listed, Listing, Program};
#[cfg(feature = "speech")]
pub use media::HostedMedia;
use parking_lot::Mutex;
use probe::Profile;
use reading::Reader;
pub use remedies::is_lack_of_tools;
pub use server::Server;
use speed::Speed;
use tokio::sync::{Notify, OwnedSemaphorePermit, RwLock};

use crate::{
    Abilities, Broken, Caller, Capacity, ChatRequest, Condition, Model, ModelCopy, Reply, Vectors,
    names, slots::Slots,
};

/// How often one call is changed and sent again after a refusal.
const MAX_REMEDIES: u32 = 6;
/// A plain answer this long with nothing to check shows that its server gives no traces.
const TOKENS_TO_EXPECT_TRACE: u64 = 16;

/// The language that a server speaks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    /// OpenAI's chat completions, as llama.cpp, vLLM and most hosted services have them.
    OpenAiCompat,
    /// The same at OpenAI, which refuses fields that it does not know.
    OpenAi,
    /// Anthropic's messages.
    Anthropic,
    /// Amazon Bedrock's Converse API.
    Bedrock,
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
            "bedrock" => Self::Bedrock,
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
            Self::OpenAi | Self::Anthropic | Self::Bedrock | Self::Google => 128_000,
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
    /// Its digest and its quantisation, in place of what the server says.
    pub copy: ModelCopy,
}

/// One model on a [`Server`].
pub struct Hosted {
    server: Arc<Server>,
    entry: HostedEntry,
    knowledge: Knowledge,
    slots: Slots,
    speed: Mutex<Speed>,
    /// Why its server says that it has no such model, until a call or a reload says otherwise.
    missing: Mutex<Option<String>>,
    /// Each call reads it, so that none is cut off by an unloading.
    in_use: RwLock<()>,
    /// Set once OpenAI has answered a call with tools through its Responses API.
    tools_need_responses: AtomicBool,
    /// Set while its server sends no log-probabilities, as an old one or one that drafts its tokens.
    lacks_traces: AtomicBool,
}

impl Hosted {
    /// `changed` is notified when anything new is learned of it.
    pub fn new(server: Arc<Server>, entry: HostedEntry, changed: Arc<Notify>) -> Self {
        let knowledge = Knowledge::new(changed);
        Self {
            server,
            entry,
            knowledge,
            slots: Slots::default(),
            speed: Mutex::default(),
            missing: Mutex::default(),
            in_use: RwLock::default(),
            tools_need_responses: AtomicBool::new(false),
            lacks_traces: AtomicBool::new(false),
        }
    }

    fn set_missing(&self, why: Option<String>) {
        if std::mem::replace(&mut *self.missing.lock(), why.clone()) != why {
            self.knowledge.announce();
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

    async fn learn(&self) -> Result<(), Refusal> {
        match self.knowledge.learn(&self.server, &self.entry.id).await {
            Err(unknown) if unknown.is_unreachable => Err(unknown.refusal),
            _ => Ok(()),
        }
    }

    fn addressee<'a>(&'a self, profile: &'a Profile) -> Addressee<'a> {
        // Under another provider's name, Ollama keeps the context that its owner gave it.
        let sets_context =
            self.server.api == Api::Ollama || self.entry.stated.context_window.is_some();
        let context = sets_context.then_some(self.capacity().context_window);
        Addressee { id: &self.entry.id, context, profile }
    }

    async fn take_slot(
        &self,
        request: &ChatRequest,
        caller: &Caller,
    ) -> Option<OwnedSemaphorePermit> {
        let count = self.entry.slots.or(self.knowledge.profile().slots)?;
        self.slots.take(count, request.is_for_peer, caller).await
    }

    /// So that its offer promises no trace that it cannot give.
    fn note_trace(&self, reply: &Reply) {
        let has_numbers =
            reply.trace.iter().flat_map(|it| &it.steps).any(|step| !step.top.is_empty());
        let is_telling = reply.usage.output_tokens >= TOKENS_TO_EXPECT_TRACE
            && reply.usage.reasoning_tokens == 0
            && reply.rest.is_empty()
            && reply.text.is_ascii();
        if (has_numbers || is_telling)
            && self.lacks_traces.swap(!has_numbers, Ordering::Relaxed) == has_numbers
        {
            self.knowledge.announce();
        }
    }

    /// Sends the request until it is answered, with a remedy or a wait after each refusal that
    /// has one. Nothing is sent again once the model has written anything.
    async fn answer(
        &self,
        request: &mut ChatRequest,
        answer: &mut Answer,
        caller: &Caller,
    ) -> Result<(), Refusal> {
        let needs_trace = request.asked_logprobs().is_some();
        request.take_logprobs();
        self.learn().await?;
        let mut dialect = self.prepare(request).map_err(|cause| self.unfit(cause))?;
        let profile = self.knowledge.profile();
        let context = self.capacity().context_window;
        let to = self.addressee(&profile);
        let _slot = self.take_slot(request, caller).await;
        let _in_use = self.in_use.read().await;
        let mut retries = 0;
        let mut remedied = 0;
        let mut may_be_billed = false;
        loop {
            let mut body = dialect.body(request, &to).map_err(|cause| self.unfit(cause))?;
            if let Some(depth) = request.trace_depth {
                let lacking = || self.unfit("it gives no log-probabilities".into());
                tracer::ask(&mut body, dialect, profile.engine, depth).ok_or_else(lacking)?;
            }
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
            if fault.status == Some(404)
                && request.completion().is_none()
                && fault.cause.contains(to.id)
            {
                self.set_missing(Some(self.server.refusal(&fault).reason));
            }
            if answer.has_output() || fault.is_after_reading || fault.is_timeout {
                return Err(self.server.refusal(&fault));
            }
            // With no word from the server, there is no telling that it did not do the work.
            may_be_billed |= fault.status.is_none() && answer.is_sent.load(Ordering::Relaxed);
            *answer = Answer::default();
            answer.is_sent.store(may_be_billed, Ordering::Relaxed);
            let is_chat = matches!(dialect, Dialect::OpenAiChat | Dialect::CompatibleChat);
            if is_chat && remedies::wants_responses(&fault) {
                dialect = Dialect::OpenAiResponses;
            } else if !needs_trace
                && request.trace_depth.is_some()
                && remedies::refuses_logprobs(&fault)
            {
                request.trace_depth = None;
            } else if remedied < MAX_REMEDIES && remedies::remedy(&fault, request, context) {
                remedied += 1;
            } else {
                self.server.wait_to_retry(&fault, &mut retries, caller).await?;
            }
        }
        self.set_missing(None);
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

    fn condition(&self) -> Condition {
        let id = &self.entry.id;
        let sight = self.server.sight.lock().clone();
        let listing = sight.listing.as_deref();
        let listed = listing.and_then(|listing| listing.find(id));
        let missing = match listed {
            Some(_) => None,
            None if listing.is_some_and(Listing::is_complete) => {
                Some(format!("its server has no model {id}"))
            }
            None => self.missing.lock().clone(),
        };
        let Listed { digest, is_loaded, parameters, is_remote, .. } =
            listed.cloned().unwrap_or_default();
        let is_service = is_remote || self.server.is_service();
        let mut copy = self.knowledge.profile().copy();
        copy.digest = copy.digest.or(digest.clone());
        copy.engine.take_if(|_| is_remote);
        copy.traces.take_if(|_| is_remote || self.lacks_traces.load(Ordering::Relaxed));
        Condition {
            fault: sight.fault.or(missing),
            copy: copy.under(&self.entry.copy),
            digest,
            is_loaded: is_loaded.filter(|_| !is_remote),
            parameters,
            tokens_per_second: self.speed.lock().stated,
            slots: self.entry.slots.or(self.knowledge.profile().slots),
            is_service,
        }
    }

    async fn unload(&self) -> Result<(), Refusal> {
        let listing = self.server.listing().await?;
        let is_loaded = listing.find(&self.entry.id).is_some_and(|it| it.is_loaded == Some(true));
        match self.in_use.try_write() {
            Ok(_idle) if is_loaded => self.server.unload(listing.program, &self.entry.id).await,
            _ => Ok(()),
        }
    }

    async fn probe(&self) -> Result<(), Refusal> {
        let learned = self.knowledge.learn(&self.server, &self.entry.id).await;
        learned.map_err(|unknown| unknown.refusal)
    }

    fn expire_probe(&self) {
        self.set_missing(None);
        self.lacks_traces.store(false, Ordering::Relaxed);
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
        let is_traced = request.trace_depth.is_some();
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
        let took = answer.writing_time();
        let mut reply = answer.into_reply(request, self.abilities().thinking == Some(true));
        let written = reply.usage.output_tokens.saturating_sub(reply.usage.reasoning_tokens);
        if took.is_some_and(|took| self.speed.lock().record(written, took)) {
            self.knowledge.announce();
        }
        if is_traced && reply.finish != Finish::Cancelled {
            self.note_trace(&reply);
        }
        reply.cache.needs_marks =
            self.server.api == Api::Anthropic || openai::is_claude(&self.entry.id);
        Ok(reply)
    }

    async fn embed(&self, texts: &[String], caller: &Caller) -> Result<Vectors, Refusal> {
        self.embeddings(texts, caller).await
    }

    async fn read(
        &self,
        mut request: ChatRequest,
        challenge: &Challenge,
        caller: &Caller,
    ) -> Result<Vec<Reading>, Refusal> {
        let prefixes = challenge.prefixes().map_err(Refusal::unfit)?;
        self.learn().await?;
        request.take_logprobs();
        let dialect = self.prepare(&mut request).map_err(|cause| self.unfit(cause))?;
        let profile = self.knowledge.profile();
        let _slot = self.take_slot(&request, caller).await;
        let _in_use = self.in_use.read().await;
        let reader = Reader { server: &self.server, to: &self.addressee(&profile), caller };
        reader.read(dialect, &mut request, &prefixes).await
    }

    /// Only a doubt, since some servers answer to any id.
    async fn check(&self) -> Result<Option<String>, Refusal> {
        let own = &self.entry.id;
        if self.server.api == Api::Bedrock {
            return Ok(Some("Bedrock lists no models, so only a call can tell".into()));
        }
        let listed = self.server.models().await?;
        let is_listed = listed.iter().any(|id| names::plain(id) == names::plain(own));
        let doubt = || format!("its server lists no {own}, only: {:.300}", listed.join(", "));
        Ok((!is_listed).then(doubt))
    }
}
