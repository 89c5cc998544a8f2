//! Small models, run inside the process with candle.

mod bert;
mod cache;
mod config;
mod download;
mod encoder;
mod generate;
mod hub;
mod llama;
mod pooling;
mod prompt;
mod sample;
mod transfer;
mod weights;

use std::{num::NonZeroU16, path::PathBuf, sync::Arc};

use async_trait::async_trait;
use download::{CONFIG, JINJA, TEMPLATE, TOKENIZER, WEIGHTS};
pub use encoder::Encoder;
use generate::Engine;
use hansa_protocol::Refusal;
use prompt::Template;
use tokio::{runtime::Handle, sync::Mutex};

use crate::{Abilities, Caller, Capacity, ChatRequest, Condition, Model, Reply, slots::Slots};

const FILES: [&str; 4] = [CONFIG, TOKENIZER, TEMPLATE, WEIGHTS];

const SETTINGS: [&str; 4] = ["seed", "temperature", "top_k", "top_p"];

/// A Llama-family model. It loads on first use, and answers one call at a time on a thread of its own.
pub struct Embedded {
    source: String,
    capacity: Capacity,
    engine: Arc<Mutex<Option<Engine>>>,
    slots: Slots,
}

impl Embedded {
    /// `source` is the absolute path of a folder, or a Hugging Face repository.
    pub fn new(source: String, capacity: Capacity) -> Self {
        Self { source, capacity, engine: Arc::default(), slots: Slots::default() }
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
        Condition {
            is_loaded: Some(is_loaded),
            slots: Some(NonZeroU16::MIN),
            ..Condition::default()
        }
    }

    async fn unload(&self) -> Result<(), Refusal> {
        drop(self.engine.try_lock().map(|mut engine| engine.take()));
        Ok(())
    }

    async fn complete(&self, mut request: ChatRequest, caller: &Caller) -> Result<Reply, Refusal> {
        let unfit =
            |cause| Refusal::unfit(format!("the embedded model cannot take the request: {cause}"));
        request.fit(self.abilities()).map_err(unfit)?;
        request.keep_only(|name| SETTINGS.contains(&name)).map_err(unfit)?;
        request.fit_roles();
        let adapted = std::mem::take(&mut request.adapted);
        let ready = async {
            let slot = self.slots.take(NonZeroU16::MIN, request.is_for_peer, caller).await;
            let engine = self.engine.clone().lock_owned().await;
            let folder = if engine.is_none() { self.fetch(caller).await? } else { PathBuf::new() };
            Ok((slot, engine, folder))
        };
        let Some((_slot, mut engine, folder)) =
            caller.cancel.run_until_cancelled(ready).await.transpose()?
        else {
            return Ok(Reply::cancelled());
        };
        request.max_tokens = request.max_tokens.min(self.capacity.max_tokens);
        // If this future is dropped, the thread must stop too.
        let caller = Caller { events: caller.events.clone(), cancel: caller.cancel.child_token() };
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
            engine.answer(&request, &caller.cancel, |event| runtime.block_on(caller.tell(event)))
        });
        let reply = thread.await.map_err(|_| Refusal::failed("the embedded model crashed"))??;
        Ok(Reply { adapted, ..reply })
    }

    async fn check(&self) -> Result<Option<String>, Refusal> {
        download::check(&self.source, &FILES).map(|()| None)
    }
}
