//! An embedding model, run inside the process.

use std::{path::Path, sync::Arc};

use async_trait::async_trait;
use hansa_protocol::{Refusal, Usage};
use tokenizers::{Tokenizer, TruncationParams};
use tokio::sync::OnceCell;

use super::{
    bert::{Bert, Shape},
    config,
    download::{self, CONFIG, TOKENIZER, WEIGHTS, broken},
    pooling::Pooling,
    weights::Weights,
};
use crate::{Caller, Capacity, ChatRequest, Model, Reply, Vectors};

const FILES: [&str; 3] = [CONFIG, TOKENIZER, WEIGHTS];
/// No token is this long, so the rest of a text need not be tokenised.
const MAX_BYTES_PER_TOKEN: usize = 32;

/// A BERT model of the sentence-transformers kind. It loads on first use.
pub struct Encoder {
    source: String,
    tokens: u32,
    loaded: OnceCell<Arc<(Tokenizer, Bert)>>,
}

impl Encoder {
    /// `source` is the absolute path of a folder, or a Hugging Face repository. It reads the first
    /// `tokens` of each text.
    pub fn new(source: String, tokens: u32) -> Self {
        Self { source, tokens, loaded: OnceCell::new() }
    }
}

fn load(folder: &Path, pooling: Pooling, tokens: usize) -> Result<(Tokenizer, Bert), Refusal> {
    let shape: Shape = config::read_bert(folder)?;
    let bert = Weights::open(&folder.join(WEIGHTS))
        .and_then(|mut weights| Bert::load(&shape, pooling, &mut weights));
    let mut tokenizer =
        Tokenizer::from_file(folder.join(TOKENIZER)).map_err(|error| broken(TOKENIZER, error))?;
    // MiniLM's file says to pad and cut at 128, which sentence-transformers does not do.
    let max_length = tokens.min(shape.max_position_embeddings).max(8);
    let cut = tokenizer
        .with_padding(None)
        .with_truncation(Some(TruncationParams { max_length, ..Default::default() }));
    cut.map_err(|error| broken(TOKENIZER, error))?;
    Ok((tokenizer, bert.map_err(|error| broken(WEIGHTS, error))?))
}

async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|_| Refusal::failed("the embedding model crashed"))?
}

#[async_trait]
impl Model for Encoder {
    fn capacity(&self) -> Capacity {
        Capacity { max_tokens: 1, context_window: self.tokens, tools: false }
    }

    async fn complete(&self, _: ChatRequest, _: &Caller) -> Result<Reply, Refusal> {
        Err(Refusal::declined("an embedding model cannot answer"))
    }

    async fn embed(&self, texts: &[String], caller: &Caller) -> Result<Vectors, Refusal> {
        let tokens = self.tokens as usize;
        let loading = self.loaded.get_or_try_init(async || {
            let pooling = Pooling::of(&self.source).await?;
            let folder = download::folder(&self.source, &FILES, caller).await?;
            off_thread(move || load(&folder, pooling, tokens).map(Arc::new)).await
        });
        let loaded = loading.await?;
        let mut vectors = Vec::new();
        let mut read = 0;
        for text in texts {
            let start = text.split_at(text.floor_char_boundary(tokens * MAX_BYTES_PER_TOKEN)).0;
            let loaded = loaded.clone();
            let text = start.to_owned();
            let encode = move || {
                let (tokenizer, bert) = &*loaded;
                let tokens =
                    tokenizer.encode_fast(text, true).map_err(|error| broken(TOKENIZER, error))?;
                Ok((
                    bert.encode(tokens.get_ids()).map_err(|error| broken(WEIGHTS, error))?,
                    tokens.len(),
                ))
            };
            let (vector, count) = off_thread(encode).await?;
            vectors.push(vector);
            read += count as u64;
        }
        Ok((vectors, Usage::counted(read, 0)))
    }

    async fn check(&self) -> Result<Option<String>, Refusal> {
        download::check(&self.source, &FILES).map(|()| None)
    }
}
