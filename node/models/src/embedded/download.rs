//! Fetches a model into the standard Hugging Face cache, which other tools share.

use std::{
    path::PathBuf,
    sync::atomic::{AtomicU64, Ordering},
};

use hansa_protocol::{Event, Refusal};
use hf_hub::{
    HFClient,
    progress::{DownloadEvent, ProgressEvent, ProgressHandler},
};
use tokio::sync::mpsc;

use crate::{Caller, root_cause};

pub(super) const CONFIG: &str = "config.json";
pub(super) const TOKENIZER: &str = "tokenizer.json";
pub(super) const TEMPLATE: &str = "tokenizer_config.json";
pub(super) const WEIGHTS: &str = "model.safetensors";
pub(super) const FILES: [&str; 4] = [CONFIG, TOKENIZER, TEMPLATE, WEIGHTS];

/// Returns the folder that holds all the files. With a full cache it uses no network.
pub(super) async fn fetch(id: &str, caller: &Caller) -> Result<PathBuf, Refusal> {
    let failed = |error| {
        Refusal::failed(format!(
            "{id} cannot be downloaded from Hugging Face: {}; check the name and the network, or \
             set the model's id to a folder that holds it",
            root_cause(&error)
        ))
    };
    let (owner, name) = hf_hub::split_id(id);
    let repository = HFClient::new().map_err(failed)?.model(owner, name);
    let mut paths = Vec::new();
    for file in FILES {
        let cached = repository.download_file().filename(file).local_files_only(true).send().await;
        paths.extend(cached);
    }
    if paths.len() < FILES.len() {
        caller.notice(format!("downloading {id}; this happens once")).await;
        for file in FILES {
            let report = Report { events: caller.events.clone(), file, told: AtomicU64::new(0) };
            let download = repository.download_file().filename(file).progress(report);
            paths.push(download.send().await.map_err(failed)?);
        }
    }
    let folder = paths.last().and_then(|weights| weights.parent());
    Ok(folder.map(PathBuf::from).unwrap_or_default())
}

struct Report {
    events: mpsc::Sender<Event>,
    file: &'static str,
    /// The mebibytes last reported.
    told: AtomicU64,
}

impl ProgressHandler for Report {
    /// Never waits: a later report says all that a lost one did.
    fn on_progress(&self, event: &ProgressEvent) {
        let ProgressEvent::Download(event) = event else { return };
        let progress = match event {
            DownloadEvent::Progress { files } => {
                files.last().map(|file| (file.bytes_completed, file.total_bytes))
            }
            DownloadEvent::AggregateProgress { bytes_completed, total_bytes, .. } => {
                Some((*bytes_completed, *total_bytes))
            }
            _ => None,
        };
        if let Some((done, total)) = progress
            && self.told.fetch_max(done >> 20, Ordering::Relaxed) < done >> 20
        {
            drop(self.events.try_send(Event::Download { file: self.file.into(), done, total }));
        }
    }
}
