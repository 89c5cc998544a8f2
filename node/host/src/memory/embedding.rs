//! Gives entries and questions their vectors. Entries get theirs in the background, so adding one
//! never waits for a model.

use std::time::Duration;

use async_trait::async_trait;
use hansa_agent::memory::Vector;
use hansa_api::Result;
use hansa_config::Embedder;
use hansa_models::Caller;
use hansa_protocol::Event;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};

use super::Memory;
use crate::runtime::LoadedConfig;

const BATCH: u32 = 32;
const RETRY_AFTER: Duration = Duration::from_secs(60);
/// More than most models read.
const READ_BYTES: usize = 4000;
/// Version 0.1.0 averaged the tokens of every model that it ran itself. With this in a model's name,
/// those vectors are made anew. The default model's were right.
const OWN_POOLING: &str = ", pooled as it specifies";
const ALWAYS_AVERAGED: &str = "sentence-transformers/all-MiniLM-L6-v2";

/// Runs the model that `memory.embed` names, here or on a peer.
#[async_trait]
pub(crate) trait VectorSource: Send + Sync {
    async fn embed(
        &self,
        config: &LoadedConfig,
        texts: Vec<String>,
        caller: &Caller,
    ) -> Result<Vec<Vec<f32>>, String>;
}

#[derive(Default)]
pub(super) struct EmbeddingState {
    pub(super) wanted: Notify,
    /// Held while a batch is embedded, so that none is done twice.
    busy: tokio::sync::Mutex<()>,
    /// While this is set, only the background tries the model.
    failure: Mutex<Option<String>>,
}

/// Names the model that vectors are of. Those of any other are thrown away.
fn model_of(config: &LoadedConfig) -> Option<String> {
    match config.values.memory.embedder() {
        Embedder::None => None,
        Embedder::InProcess(id) if id == ALWAYS_AVERAGED => Some(id),
        Embedder::InProcess(_) => {
            config.models.encoder.as_ref().map(|(source, _)| format!("{source}{OWN_POOLING}"))
        }
        Embedder::Model(name) if config.models.has(&name) => {
            let group = name.split_once('/').and_then(|(group, _)| config.values.models.get(group));
            let is_embedded = group.is_some_and(|it| it.provider.as_deref() == Some("embedded"));
            let mark = if is_embedded { OWN_POOLING } else { "" };
            Some(format!("{name} ({}){mark}", config.models.fingerprint(&name)))
        }
        Embedder::Model(name) => Some(name),
    }
}

impl Memory {
    pub(super) async fn keep_embedding(&self) {
        let state = &self.embedding;
        loop {
            let config = self.runtime.config();
            let is_used = self.partitions().await.is_ok_and(|partitions| !partitions.is_empty());
            let mut done = Ok(0);
            if let Some(model) = model_of(&config).filter(|_| is_used) {
                let has_failed = state.failure.lock().is_some();
                done = self.embed_batch(&config, model).await;
                if has_failed && done == Ok(0) {
                    done = self.probe(&config).await.map(|()| 0);
                }
            }
            let before = std::mem::replace(&mut *state.failure.lock(), done.clone().err());
            if let (None, Err(why)) = (before, &done) {
                tracing::warn!("memory is searched by words only: {why}");
            }
            match done {
                Ok(0) => state.wanted.notified().await,
                Ok(_) => {}
                Err(_) => drop(tokio::time::timeout(RETRY_AFTER, state.wanted.notified()).await),
            }
        }
    }

    /// After a change of settings, the model gets a new try.
    pub(crate) fn embed_anew(&self) {
        self.embedding.failure.lock().take();
        self.embedding.wanted.notify_one();
    }

    /// The model, why it cannot be used, and how many entries wait for it.
    pub(super) async fn embedding_status(&self) -> Result<(Option<String>, Option<String>, u64)> {
        let Some(model) = model_of(&self.runtime.config()) else {
            return Ok((None, None, 0));
        };
        self.store.pending(model.clone(), 0).await?;
        let backlog = self.store.backlog().await?;
        Ok((Some(model), self.embedding.failure.lock().clone(), backlog))
    }

    /// A question's vector and its model; `None` if the owner has set none. A few entries that
    /// wait are embedded first, so that what was just added is found.
    pub(super) async fn vector_of(
        &self,
        question: &str,
        patience: Duration,
        is_own: bool,
    ) -> Result<Option<(String, Vector)>, String> {
        let config = self.runtime.config();
        let Some(model) = model_of(&config) else { return Ok(None) };
        if matches!(config.values.memory.embedder(), Embedder::Model(name) if !is_own && !config.models.has(&name))
        {
            return Err("a peer's question is not passed on to another peer".into());
        }
        self.embedding.failure.lock().clone().map_or(Ok(()), Err)?;
        let deadline = Instant::now() + patience;
        let embedded = timeout_at(deadline, self.embed(&config, vec![question.into()])).await;
        let mut vectors = embedded
            .unwrap_or_else(|_| Err("the embedding model is not ready yet".into()))
            .inspect_err(|why| {
                *self.embedding.failure.lock() = Some(why.clone());
                self.embedding.wanted.notify_one();
            })?;
        let backlog = self.embedding_status().await.map_or(0, |(.., backlog)| backlog);
        if (1..=BATCH.into()).contains(&backlog) {
            // What is not done in time is left to the background, and the search says so.
            drop(timeout_at(deadline, self.embed_batch(&config, model.clone())).await);
        }
        if backlog > 0 {
            self.embedding.wanted.notify_one();
        }
        Ok(vectors.pop().map(|vector| (model, vector)))
    }

    /// Returns how many entries it did.
    async fn embed_batch(&self, config: &LoadedConfig, model: String) -> Result<usize, String> {
        let store = &self.store;
        let _busy = self.embedding.busy.lock().await;
        // Work that began under older settings must not switch the vectors back.
        if model_of(&self.runtime.config()).as_ref() != Some(&model) {
            return Ok(0);
        }
        let pending =
            store.pending(model.clone(), BATCH).await.map_err(|error| error.to_string())?;
        let texts: Vec<_> = pending.iter().map(|entry| entry.content.clone()).collect();
        let count = texts.len();
        if count == 0 {
            return Ok(0);
        }
        let vectors = match self.embed(config, texts.clone()).await {
            Ok(vectors) => vectors.into_iter().map(Some).collect(),
            Err(_) => self.embed_each(config, texts).await?,
        };
        let stored = store.embedded(model, pending.into_iter().zip(vectors).collect()).await;
        stored.map(|()| count).map_err(|error| error.to_string())
    }

    /// One text that a model refuses must not hold up the rest. It is cut shorter, and at last
    /// goes without a vector.
    async fn embed_each(
        &self,
        config: &LoadedConfig,
        texts: Vec<String>,
    ) -> Result<Vec<Option<Vector>>, String> {
        self.probe(config).await?;
        let mut vectors = Vec::new();
        for mut text in texts {
            let mut vector = None;
            for bytes in [READ_BYTES, READ_BYTES / 4, READ_BYTES / 16] {
                text.truncate(text.floor_char_boundary(bytes));
                match self.embed(config, vec![text.clone()]).await {
                    Ok(mut one) => vector = one.pop(),
                    Err(_) => self.probe(config).await?,
                }
                if vector.is_some() {
                    break;
                }
            }
            vectors.push(vector);
        }
        Ok(vectors)
    }

    async fn probe(&self, config: &LoadedConfig) -> Result<(), String> {
        self.embed(config, vec!["Ready?".into()]).await.map(drop)
    }

    async fn embed(
        &self,
        config: &LoadedConfig,
        mut texts: Vec<String>,
    ) -> Result<Vec<Vector>, String> {
        for text in &mut texts {
            *text = config.redact(&*text);
            text.truncate(text.floor_char_boundary(READ_BYTES));
        }
        let count = texts.len();
        let unheard = Caller::unheard();
        let log = |event| {
            if let Event::Notice { text } = event {
                tracing::info!("memory: {text}");
            }
            None
        };
        let vectors =
            unheard.filtered(log, async |caller| self.vectors.embed(config, texts, &caller).await);
        let vectors = vectors.await.map_err(|why| config.redact(why))?;
        let vectors: Option<Vec<_>> = vectors.iter().map(|vector| Vector::new(vector)).collect();
        let vectors = vectors
            .filter(|all| all.len() == count)
            .ok_or("the model did not give a vector for each text")?;
        if let Some(vector) = vectors.first() {
            self.store.expect_like(vector).await.map_err(|error| error.to_string())?;
        }
        Ok(vectors)
    }
}
