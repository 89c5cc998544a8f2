//! Gives entries and questions their vectors. Entries get theirs in the background, so adding one
//! never waits for a model.

use std::time::Duration;

use hansa_agent::memory::Vector;
use hansa_models::Caller;
use hansa_protocol::{Event, Target, TaskId};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};

use crate::{
    Host, Result, config::Embedder, envelope::EmbedRequest, local::Local, rank::Want,
    route::split_peer, usage::Spent,
};

const BATCH: u32 = 32;
const RETRY_AFTER: Duration = Duration::from_secs(60);
/// More than most models read.
const READ_BYTES: usize = 4000;
/// Version 0.1.0 averaged the tokens of every model that it ran itself. With this in a model's name,
/// those vectors are made anew. The default model's were right.
const OWN_POOLING: &str = ", pooled as it specifies";
const ALWAYS_AVERAGED: &str = "sentence-transformers/all-MiniLM-L6-v2";

#[derive(Default)]
pub(super) struct State {
    pub(super) wanted: Notify,
    /// Held while a batch is embedded, so that none is done twice.
    busy: tokio::sync::Mutex<()>,
    /// While this is set, only the background tries the model.
    failure: Mutex<Option<String>>,
}

/// Names the model that vectors are of. Those of any other are thrown away.
fn model_of(local: &Local) -> Option<String> {
    match local.values.memory.embedder() {
        Embedder::None => None,
        Embedder::InProcess(id) if id == ALWAYS_AVERAGED => Some(id),
        Embedder::InProcess(_) => {
            local.models.encoder.as_ref().map(|(source, _)| format!("{source}{OWN_POOLING}"))
        }
        Embedder::Model(name) if local.models.has(&name) => {
            let group = name.split_once('/').and_then(|(group, _)| local.values.models.get(group));
            let is_embedded = group.is_some_and(|it| it.provider.as_deref() == Some("embedded"));
            let mark = if is_embedded { OWN_POOLING } else { "" };
            Some(format!("{name} ({}){mark}", local.models.fingerprint(&name)))
        }
        Embedder::Model(name) => Some(name),
    }
}

impl Host {
    pub(crate) async fn keep_embedding(&self) {
        let state = &self.0.memory.embedding;
        loop {
            let local = self.local();
            let is_used = self.partitions().await.is_ok_and(|partitions| !partitions.is_empty());
            let mut done = Ok(0);
            if let Some(model) = model_of(&local).filter(|_| is_used) {
                let has_failed = state.failure.lock().is_some();
                done = self.embed_batch(&local, model).await;
                if has_failed && done == Ok(0) {
                    done = self.probe(&local).await.map(|()| 0);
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
        self.0.memory.embedding.failure.lock().take();
        self.0.memory.embedding.wanted.notify_one();
    }

    /// The model, why it cannot be used, and how many entries wait for it.
    pub(super) async fn embedding_status(&self) -> Result<(Option<String>, Option<String>, u64)> {
        let (memory, Some(model)) = (&self.0.memory, model_of(&self.local())) else {
            return Ok((None, None, 0));
        };
        memory.store.pending(model.clone(), 0).await?;
        let backlog = memory.store.backlog().await?;
        Ok((Some(model), memory.embedding.failure.lock().clone(), backlog))
    }

    /// A question's vector and its model; `None` if the owner has set none. A few entries that
    /// wait are embedded first, so that what was just added is found.
    pub(super) async fn vector_of(
        &self,
        question: &str,
        patience: Duration,
        is_own: bool,
    ) -> Result<Option<(String, Vector)>, String> {
        let (local, memory) = (self.local(), &self.0.memory);
        let Some(model) = model_of(&local) else { return Ok(None) };
        if matches!(local.values.memory.embedder(), Embedder::Model(name) if !is_own && !local.models.has(&name))
        {
            return Err("a peer's question is not passed on to another peer".into());
        }
        memory.embedding.failure.lock().clone().map_or(Ok(()), Err)?;
        let deadline = Instant::now() + patience;
        let embedded = timeout_at(deadline, self.embed(&local, vec![question.into()])).await;
        let mut vectors = embedded
            .unwrap_or_else(|_| Err("the embedding model is not ready yet".into()))
            .inspect_err(|why| {
                *memory.embedding.failure.lock() = Some(why.clone());
                memory.embedding.wanted.notify_one();
            })?;
        let backlog = self.embedding_status().await.map_or(0, |(.., backlog)| backlog);
        if (1..=BATCH.into()).contains(&backlog) {
            // What is not done in time is left to the background, and the search says so.
            drop(timeout_at(deadline, self.embed_batch(&local, model.clone())).await);
        }
        if backlog > 0 {
            memory.embedding.wanted.notify_one();
        }
        Ok(vectors.pop().map(|vector| (model, vector)))
    }

    /// Returns how many entries it did.
    async fn embed_batch(&self, local: &Local, model: String) -> Result<usize, String> {
        let (store, _busy) = (&self.0.memory.store, self.0.memory.embedding.busy.lock().await);
        // Work that began under older settings must not switch the vectors back.
        if model_of(&self.local()).as_ref() != Some(&model) {
            return Ok(0);
        }
        let pending =
            store.pending(model.clone(), BATCH).await.map_err(|error| error.to_string())?;
        let texts: Vec<_> = pending.iter().map(|entry| entry.content.clone()).collect();
        let count = texts.len();
        if count == 0 {
            return Ok(0);
        }
        let vectors = match self.embed(local, texts.clone()).await {
            Ok(vectors) => vectors.into_iter().map(Some).collect(),
            Err(_) => self.embed_each(local, texts).await?,
        };
        let stored = store.embedded(model, pending.into_iter().zip(vectors).collect()).await;
        stored.map(|()| count).map_err(|error| error.to_string())
    }

    /// One text that a model refuses must not hold up the rest. It is cut shorter, and at last
    /// goes without a vector.
    async fn embed_each(
        &self,
        local: &Local,
        texts: Vec<String>,
    ) -> Result<Vec<Option<Vector>>, String> {
        self.probe(local).await?;
        let mut vectors = Vec::new();
        for mut text in texts {
            let mut vector = None;
            for bytes in [READ_BYTES, READ_BYTES / 4, READ_BYTES / 16] {
                text.truncate(text.floor_char_boundary(bytes));
                match self.embed(local, vec![text.clone()]).await {
                    Ok(mut one) => vector = one.pop(),
                    Err(_) => self.probe(local).await?,
                }
                if vector.is_some() {
                    break;
                }
            }
            vectors.push(vector);
        }
        Ok(vectors)
    }

    async fn probe(&self, local: &Local) -> Result<(), String> {
        self.embed(local, vec!["Ready?".into()]).await.map(drop)
    }

    async fn embed(&self, local: &Local, mut texts: Vec<String>) -> Result<Vec<Vector>, String> {
        for text in &mut texts {
            *text = local.kit.secrets.redact(&*text);
            text.truncate(text.floor_char_boundary(READ_BYTES));
        }
        let (count, unheard) = (texts.len(), Caller::unheard());
        let log = |event| {
            if let Event::Notice { text } = event {
                tracing::info!("memory: {text}");
            }
            None
        };
        let vectors =
            unheard.filtered(log, async |caller| self.call_embedder(local, texts, &caller).await);
        let vectors = vectors.await.map_err(|why| local.kit.secrets.redact(why))?;
        let vectors: Option<Vec<_>> = vectors.iter().map(|vector| Vector::new(vector)).collect();
        let vectors = vectors
            .filter(|all| all.len() == count)
            .ok_or("the model did not give a vector for each text")?;
        if let Some(vector) = vectors.first() {
            self.0.memory.store.expect_like(vector).await.map_err(|error| error.to_string())?;
        }
        Ok(vectors)
    }

    async fn call_embedder(
        &self,
        local: &Local,
        texts: Vec<String>,
        caller: &Caller,
    ) -> Result<Vec<Vec<f32>>, String> {
        let (name, model) = match (local.values.memory.embedder(), &local.models.encoder) {
            (Embedder::Model(name), _) => match split_peer(Some(&name)) {
                (Some(model), Some(peer)) => {
                    return self.order_vectors((model, peer), texts, caller).await;
                }
                _ => (
                    name.clone(),
                    local.models.get(&name).map_err(|why| why + "; for a peer's, add @PEER"),
                ),
            },
            (_, encoder) => encoder.clone().ok_or("no embedding model is set")?,
        };
        let (vectors, usage) =
            model?.embed(&texts, caller).await.map_err(|refusal| refusal.reason)?;
        self.0.meter.add(("", &name, None), Spent::Here, usage);
        Ok(vectors)
    }

    async fn order_vectors(
        &self,
        (model, peer): (&str, &str),
        input: Vec<String>,
        caller: &Caller,
    ) -> Result<Vec<Vec<f32>>, String> {
        let run = self.new_run(self.local(), TaskId(rand::random()), None);
        let (wants, peer) = ([Want::Exactly(Target::Model(model.into()))], self.find_other(peer));
        let found = async { self.candidates(&run.local, &wants, Some(peer?), None).await };
        let candidates = found.await.map_err(|error| error.to_string())?;
        let request = serde_json::json!(EmbedRequest { input }).to_string().into_bytes();
        let ordered =
            async { run.remote("", false)?.order(candidates, (request, 1), caller).await };
        Ok(EmbedRequest::vectors(&ordered.await.map_err(|refusal| refusal.reason)?.0.text))
    }
}
