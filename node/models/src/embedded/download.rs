//! A model's files: in a folder, or fetched into the Hugging Face cache, which other tools share.

use std::{
    fmt::Display,
    fs,
    path::{Path, PathBuf},
};

use hansa_protocol::Refusal;
use serde::de::DeserializeOwned;

use super::{
    cache::{Cache, Lookup},
    hub::{Failure, Hub, Listing, Metadata},
    transfer::{Transfer, with_retries},
};
use crate::Caller;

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
        return Ok(source.into());
    }
    let cache = Cache::of(source);
    if let Some(snapshot) = cache.snapshot_with(files).await {
        return Ok(snapshot);
    }
    let fetched = fetch_all(source, &cache, files, caller).await;
    fetched.map_err(|failure| not_downloaded(source, &cache, failure))
}

/// The path of a file that is on this machine already.
pub(super) async fn present(source: &str, file: &str) -> Option<PathBuf> {
    if Path::new(source).is_absolute() {
        return Some(Path::new(source).join(file));
    }
    Cache::of(source).snapshot_with(&[file]).await.map(|snapshot| snapshot.join(file))
}

/// The path of a small file, or `None` if the model has no such file. The cache records that too.
pub(super) async fn optional(source: &str, file: &str) -> Result<Option<PathBuf>, Refusal> {
    if Path::new(source).is_absolute() {
        return Ok(Some(Path::new(source).join(file)).filter(|path| path.is_file()));
    }
    let cache = Cache::of(source);
    match cache.look_up(file).await {
        Lookup::Found(path) => return Ok(Some(path)),
        Lookup::Absent => return Ok(None),
        Lookup::Unknown => {}
    }
    // 0.1.0 cached no optional file, and its models must still load with no network.
    let has_weights = cache.snapshot_with(&[WEIGHTS]).await.is_some();
    match fetch_optional(source, &cache, file).await {
        Err(Failure::Transient(_) | Failure::Permanent(_)) if has_weights => Ok(None),
        fetched => fetched.map_err(|failure| not_downloaded(source, &cache, failure)),
    }
}

/// The current commit changes last, so a download that breaks off leaves the old one usable.
async fn fetch_all(
    id: &str,
    cache: &Cache,
    files: &[&str],
    caller: &Caller,
) -> Result<PathBuf, Failure> {
    let hub = &Hub::new(id).await?;
    caller.notice(format!("downloading {id}; this happens once")).await;
    let mut commit = String::new();
    for file in files {
        let Listing::Present(metadata) = &with_retries(|| hub.listing(file)).await? else {
            return Err(Failure::Permanent(format!("{file} was not found")));
        };
        if !commit.is_empty() && commit != metadata.commit {
            return Err(Failure::Transient("it changed during the download".into()));
        }
        commit.clone_from(&metadata.commit);
        Transfer { hub, cache, file, metadata, caller }.run().await?;
    }
    cache.set_commit(&commit).await?;
    Ok(cache.snapshot(&commit))
}

async fn fetch_optional(id: &str, cache: &Cache, file: &str) -> Result<Option<PathBuf>, Failure> {
    let hub = &Hub::new(id).await?;
    match &with_retries(|| hub.listing(file)).await? {
        Listing::Present(metadata @ Metadata { commit, .. }) => {
            Transfer { hub, cache, file, metadata, caller: &Caller::unheard() }.run().await?;
            cache.set_commit(commit).await?;
            Ok(Some(cache.snapshot(commit).join(file)))
        }
        Listing::Absent { commit: Some(commit) } => {
            // It only spares a request, so a cache that cannot be written is no fault.
            _ = cache.mark_absent(commit, file).await;
            Ok(None)
        }
        Listing::Absent { commit: None } => Ok(None),
    }
}

fn not_downloaded(id: &str, cache: &Cache, failure: Failure) -> Refusal {
    Refusal::failed(match failure {
        Failure::Disk(error) => {
            format!("{id} cannot be saved in {}: {error}", cache.folder().display())
        }
        Failure::Transient(cause) | Failure::Permanent(cause) => format!(
            "{id} cannot be downloaded from Hugging Face: {cause}; check the name and the network, \
             or set the model's id to a folder that holds it"
        ),
    })
}
