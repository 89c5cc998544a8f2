//! Small models, run inside the process with candle.

mod bert;
mod cache;
mod chances;
mod config;
mod download;
mod encoder;
mod generate;
mod hub;
mod llama;
#[cfg(feature = "speech")]
mod mel;
mod pooling;
mod prompt;
mod sample;
#[cfg(feature = "speech")]
mod transcriber;
mod transfer;
mod weights;
#[cfg(feature = "speech")]
mod whisper;

use std::{
    num::NonZeroU16,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use async_trait::async_trait;
use download::{CONFIG, JINJA, TEMPLATE, TOKENIZER, WEIGHTS};
pub use encoder::Encoder;
use generate::Engine;
use hansa_protocol::Refusal;
use hansa_spotcheck::{Challenge, Reading};
use prompt::Template;
use tokio::{
    runtime::Handle,
    sync::{Mutex, Notify},
};

#[cfg(feature = "speech")]
pub use transcriber::Transcriber;

use crate::{
    Abilities, Caller, Capacity, ChatRequest, Condition, Coverage, Model, ModelCopy, Reply,
    copy::file_digest, slots::Slots,
};

const FILES: [&str; 4] = [CONFIG, TOKENIZER, TEMPLATE, WEIGHTS];

const SETTINGS: [&str; 4] = ["seed", "temperature", "top_k", "top_p"];

/// A Llama-family model. It loads on first use, and answers one call at a time on a thread of its own.
pub struct Embedded {
    source: String,
    capacity: Capacity,
    engine: Arc<Mutex<Option<Engine>>>,
    slots: Slots,
    /// What the config says of its copy.
    stated: ModelCopy,
    digest: OnceLock<String>,
    changed: Arc<Notify>,
}

impl Embedded {
    /// `source` is the absolute path of a folder, or a Hugging Face repository.
    pub fn new(source: String, capacity: Capacity) -> Self {
        Self {
            source,
            capacity,
            engine: Arc::default(),
            slots: Slots::default(),
            stated: ModelCopy::default(),
            digest: OnceLock::new(),
            changed: Arc::default(),
        }
    }

    /// `stated` stands in place of what its files say. `changed` is notified once those are known.
    pub fn described(self, stated: ModelCopy, changed: Arc<Notify>) -> Self {
        Self { stated, changed, ..self }
    }

    /// The folder that holds the model's files, downloaded if they are not yet there.
    pub async fn fetch(&self, caller: &Caller) -> Result<PathBuf, Refusal> {
        let folder = download::folder(&self.source, &FILES, caller).await?;
        if Template::is_in(&folder) || download::optional(&self.source, JINJA).await?.is_none() {
            return Ok(folder);
        }
        // The template may have come from a newer revision, and the rest must match it.
        download::folder(&self.source, &FILES, caller).await
    }

    fn fit(&self, request: &mut ChatRequest) -> Result<(), Refusal> {
        let unfit =
            |cause| Refusal::unfit(format!("the embedded model cannot take the request: {cause}"));
        request.take_logprobs();
        request.fit(self.abilities()).map_err(unfit)?;
        request.keep_only(|name| SETTINGS.contains(&name)).map_err(unfit)?;
        request.fit_roles();
        Ok(())
    }

    /// Runs `work` on a thread of its own, once the model is free and loaded. `None` if it was
    /// cancelled before that.
    async fn run<T: Send + 'static>(
        &self,
        is_for_peer: bool,
        caller: &Caller,
        work: impl FnOnce(&mut Engine, &Caller) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<Option<T>, Refusal> {
        let ready = async {
            let slot = self.slots.take(NonZeroU16::MIN, is_for_peer, caller).await;
            let engine = self.engine.clone().lock_owned().await;
            let folder = if engine.is_none() { self.fetch(caller).await? } else { PathBuf::new() };
            self.probe().await?;
            Ok((slot, engine, folder))
        };
        let Some((_slot, mut engine, folder)) =
            caller.cancel.run_until_cancelled(ready).await.transpose()?
        else {
            return Ok(None);
        };
        // If this future is dropped, the thread must stop too.
        let caller = caller.child();
        let _stop = caller.cancel.clone().drop_guard();
        let runtime = Handle::current();
        let context = self.capacity.context_window;
        let thread = tokio::task::spawn_blocking(move || {
            let engine = match &mut *engine {
                Some(engine) => engine,
                empty => {
                    runtime.block_on(caller.notice("loading the model"));
                    empty.insert(Engine::load(&folder, context)?)
                }
            };
            work(engine, &caller)
        });
        thread.await.map_err(|_| Refusal::failed("the embedded model crashed"))?.map(Some)
    }
}

#[async_trait]
impl Model for Embedded {
    fn capacity(&self) -> Capacity {
        self.capacity
    }

    fn abilities(&self) -> Abilities {
        Abilities::TEXT_ONLY
    }

    fn condition(&self) -> Condition {
        let is_loaded = self.engine.try_lock().map_or(true, |engine| engine.is_some());
        let copy = ModelCopy {
            digest: self.digest.get().cloned(),
            quantization: Some("Q8_0".into()),
            engine: Some("embedded".into()),
            traces: Some(Coverage::Whole),
        };
        Condition {
            copy: copy.under(&self.stated),
            is_loaded: Some(is_loaded),
            slots: Some(NonZeroU16::MIN),
            ..Condition::default()
        }
    }

    async fn unload(&self) -> Result<(), Refusal> {
        drop(self.engine.try_lock().map(|mut engine| engine.take()));
        Ok(())
    }

    async fn probe(&self) -> Result<(), Refusal> {
        if self.digest.get().is_none()
            && let Some(file) = download::present(&self.source, WEIGHTS).await
            && let Some(digest) = file_digest(file).await
            && self.digest.set(digest).is_ok()
        {
            self.changed.notify_one();
        }
        Ok(())
    }

    async fn complete(&self, mut request: ChatRequest, caller: &Caller) -> Result<Reply, Refusal> {
        self.fit(&mut request)?;
        let adapted = std::mem::take(&mut request.adapted);
        request.max_tokens = request.max_tokens.min(self.capacity.max_tokens);
        let runtime = Handle::current();
        let reply = self.run(request.is_for_peer, caller, move |engine, caller| {
            engine.answer(&request, &caller.cancel, |event| runtime.block_on(caller.tell(event)))
        });
        Ok(reply.await?.map_or_else(Reply::cancelled, |reply| Reply { adapted, ..reply }))
    }

    async fn read(
        &self,
        mut request: ChatRequest,
        challenge: &Challenge,
        caller: &Caller,
    ) -> Result<Vec<Reading>, Refusal> {
        let prefixes = challenge.prefixes().map_err(Refusal::unfit)?;
        let prefixes: Vec<_> = prefixes.into_iter().map(String::from).collect();
        self.fit(&mut request)?;
        request.max_tokens = 0;
        let readings = self.run(request.is_for_peer, caller, move |engine, caller| {
            engine.read_prefixes(&request, &prefixes, &caller.cancel)
        });
        Ok(readings.await?.unwrap_or_default())
    }

    async fn check(&self) -> Result<Option<String>, Refusal> {
        download::check(&self.source, &FILES).map(|()| None)
    }
}
