//! A model's files: in a folder, or fetched into the Hugging Face cache, which other tools share.

use std::{
    fmt::Display,
    fs,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
};

use hansa_protocol::{Event, Refusal};
use hf_hub::{
    HFClient, HFError,
    progress::{DownloadEvent, ProgressEvent, ProgressHandler},
};
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;

use crate::{Caller, root_cause};

pub(super) const CONFIG: &str = "config.json";
pub(super) const TOKENIZER: &str = "tokenizer.json";
pub(super) const TEMPLATE: &str = "tokenizer_config.json";
/// Since version 5, transformers saves the chat template here, and not in [`TEMPLATE`].
pub(super) const JINJA: &str = "chat_template.jinja";
pub(super) const WEIGHTS: &str = "model.safetensors";

/// candle appends a backtrace to its errors when `RUST_BACKTRACE` is set.
pub(super) fn broken(file: &str, error: impl Display) -> Refusal {
    let cause = error.to_string();
    Refusal::failed(format!("the model's {file}: {}", cause.lines().next().unwrap_or_default()))
}

pub(super) fn read_json<T: DeserializeOwned>(folder: &Path, file: &str) -> Result<T, Refusal> {
    parse_json(&folder.join(file), file)
}

/// `file` is its name in errors.
pub(super) fn parse_json<T: DeserializeOwned>(path: &Path, file: &str) -> Result<T, Refusal> {
    let bytes = fs::read(path).map_err(|error| broken(file, error))?;
    serde_json::from_slice(&bytes).map_err(|error| broken(file, error))
}

/// Names the first of `files` that a folder lacks. A repository is not looked at.
pub(super) fn check(source: &str, files: &[&str]) -> Result<(), Refusal> {
    let mut paths = files.iter().map(|file| Path::new(source).join(file));
    let missing = paths.find(|path| path.is_absolute() && !path.is_file());
    missing.map_or(Ok(()), |path| Err(Refusal::failed(format!("{} is missing", path.display()))))
}

/// The folder that holds all of `files`. With a full cache it uses no network.
pub(super) async fn folder(
    source: &str,
    files: &[&'static str],
    caller: &Caller,
) -> Result<PathBuf, Refusal> {
    check(source, files)?;
    if Path::new(source).is_absolute() {
        Ok(source.into())
    } else {
        fetch(source, files, caller).await
    }
}

/// The path of a small file, or `None` if the model has no such file. The cache records that too.
pub(super) async fn optional(source: &str, file: &str) -> Result<Option<PathBuf>, Refusal> {
    if Path::new(source).is_absolute() {
        return Ok(Some(Path::new(source).join(file)).filter(|path| path.is_file()));
    }
    let (owner, name) = hf_hub::split_id(source);
    let client = HFClient::new().map_err(|error| not_downloaded(source, &error))?;
    let repository = client.model(owner, name);
    let mut found = repository.download_file().filename(file).local_files_only(true).send().await;
    if matches!(found, Err(HFError::LocalEntryNotFound { .. })) {
        found = repository.download_file().filename(file).send().await;
    }
    match found {
        Ok(path) => Ok(Some(path)),
        Err(HFError::EntryNotFound { .. }) => Ok(None),
        Err(error) => Err(not_downloaded(source, &error)),
    }
}

fn not_downloaded(id: &str, error: &HFError) -> Refusal {
    Refusal::failed(format!(
        "{id} cannot be downloaded from Hugging Face: {}; check the name and the network, or set \
         the model's id to a folder that holds it",
        root_cause(error)
    ))
}

async fn fetch(id: &str, files: &[&'static str], caller: &Caller) -> Result<PathBuf, Refusal> {
    let failed = |error| not_downloaded(id, &error);
    let (owner, name) = hf_hub::split_id(id);
    let repository = HFClient::new().map_err(failed)?.model(owner, name);
    let mut paths = Vec::new();
    for &file in files {
        let cached = repository.download_file().filename(file).local_files_only(true).send().await;
        paths.extend(cached);
    }
    if paths.len() < files.len() {
        caller.notice(format!("downloading {id}; this happens once")).await;
        for &file in files {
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
