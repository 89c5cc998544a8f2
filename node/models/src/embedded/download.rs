//! Fetches a model into the standard Hugging Face cache, which other tools share.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use hansa_protocol::{Event, Refusal};
use hf_hub::{
    Cache,
    api::tokio::{ApiBuilder, Progress},
};
use tokio::sync::mpsc;

use crate::{Caller, root_cause};

pub(super) const CONFIG: &str = "config.json";
pub(super) const TOKENIZER: &str = "tokenizer.json";
pub(super) const TEMPLATE: &str = "tokenizer_config.json";
pub(super) const WEIGHTS: &str = "model.safetensors";
pub(super) const FILES: [&str; 4] = [CONFIG, TOKENIZER, TEMPLATE, WEIGHTS];

/// Returns the folder that holds all the files. With a full cache it uses no network.
pub(super) async fn fetch(repository: &str, caller: &Caller) -> Result<PathBuf, Refusal> {
    let cache = Cache::from_env().model(repository.into());
    let missing: Vec<_> = FILES.into_iter().filter(|file| cache.get(file).is_none()).collect();
    if !missing.is_empty() {
        caller.notice(format!("downloading {repository}; this happens once")).await;
        // hf-hub's HTTP client takes its cryptography from the process's default.
        drop(rustls::crypto::aws_lc_rs::default_provider().install_default());
    }
    for file in missing {
        let failed = |error| {
            let cause = root_cause(&error);
            Refusal::failed(format!(
                "{file} of {repository} cannot be downloaded from Hugging Face: {cause}; check \
                 the name and the network, or set the model's id to a folder that holds it"
            ))
        };
        let api = ApiBuilder::from_env().with_progress(false).build().map_err(failed)?;
        let report = Report { events: caller.events.clone(), file, total: 0, done: Arc::default() };
        api.model(repository.into()).download_with_progress(file, report).await.map_err(failed)?;
    }
    let folder = cache.get(WEIGHTS).and_then(|weights| Some(weights.parent()?.to_owned()));
    folder.ok_or_else(|| Refusal::failed(format!("{repository} is not in the cache")))
}

#[derive(Clone)]
struct Report {
    events: mpsc::Sender<Event>,
    file: &'static str,
    total: u64,
    done: Arc<AtomicU64>,
}

impl Progress for Report {
    async fn init(&mut self, size: usize, _: &str) {
        self.total = size as u64;
    }

    /// Reports once a mebibyte, and never waits: a later report says all that a lost one did.
    async fn update(&mut self, size: usize) {
        let before = self.done.fetch_add(size as u64, Ordering::Relaxed);
        let (done, total) = (before + size as u64, self.total);
        if done >> 20 != before >> 20 {
            drop(self.events.try_send(Event::Download { file: self.file.into(), done, total }));
        }
    }

    async fn finish(&mut self) {}
}
