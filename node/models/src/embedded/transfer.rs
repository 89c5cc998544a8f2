//! Moves one file from the hub into the cache. A file gets its name only once it is whole.

use std::{
    io::{self, Read, SeekFrom},
    path::{Path, PathBuf},
    time::Duration,
};

use data_encoding::HEXLOWER;
use hansa_protocol::Event;
use reqwest::StatusCode;
use sha2::{Digest, Sha256};
use tokio::{
    fs::{self, File},
    io::{AsyncSeekExt, AsyncWriteExt},
};

use super::{
    cache::{Cache, exists},
    hub::{Failure, Hub, Metadata},
};
use crate::Caller;

/// The wait before each further try.
const PAUSES: [Duration; 3] =
    [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(3)];

/// Tries again while the failure is transient.
pub(super) async fn with_retries<T, F: Future<Output = Result<T, Failure>>>(
    attempt: impl Fn() -> F,
) -> Result<T, Failure> {
    for pause in PAUSES {
        match attempt().await {
            Err(Failure::Transient(_)) => tokio::time::sleep(pause).await,
            outcome => return outcome,
        }
    }
    attempt().await
}

pub(super) struct Transfer<'a> {
    pub(super) hub: &'a Hub,
    pub(super) cache: &'a Cache,
    pub(super) file: &'a str,
    pub(super) metadata: &'a Metadata,
    pub(super) caller: &'a Caller,
}

impl Transfer<'_> {
    pub(super) async fn run(&self) -> Result<(), Failure> {
        let Metadata { commit, etag, .. } = self.metadata;
        let blob = self.cache.blob(etag);
        let _lock = self.cache.lock(etag).await?;
        if !exists(&blob).await {
            let partial = self.cache.blob(&format!("{etag}.incomplete"));
            with_retries(|| self.complete(&partial)).await?;
            fs::rename(partial, blob).await?;
        }
        Ok(self.cache.link(commit, self.file, etag).await?)
    }

    /// Adds what `partial` lacks, and checks the whole.
    async fn complete(&self, partial: &Path) -> Result<(), Failure> {
        let size = self.metadata.size;
        let mut output =
            File::options().write(true).create(true).truncate(false).open(partial).await?;
        let had = output.metadata().await?.len();
        let start = if size.is_some_and(|size| had < size) { had } else { 0 };
        let received = self.receive(&mut output, start).await;
        // Also after a failure, so that the next try finds all that arrived.
        output.flush().await?;
        let length = received?;
        if size.is_some_and(|size| length < size) {
            return Err(Failure::Transient(format!("{} ended after {length} bytes", self.file)));
        }
        if size.is_some_and(|size| length > size) || !self.has_checksum(partial).await? {
            fs::remove_file(partial).await?;
            return Err(Failure::Transient(format!("{} arrived damaged", self.file)));
        }
        Ok(output.sync_all().await?)
    }

    /// Returns the file's new length. It stops once that is more than the hub announced.
    async fn receive(&self, output: &mut File, start: u64) -> Result<u64, Failure> {
        let mut response = self.hub.content(self.file, start).await?;
        let mut done = if response.status() == StatusCode::PARTIAL_CONTENT { start } else { 0 };
        let total = self.metadata.size.or(response.content_length());
        output.set_len(done).await?;
        output.seek(SeekFrom::Start(done)).await?;
        while total.is_none_or(|total| done <= total)
            && let Some(chunk) = response.chunk().await?
        {
            output.write_all(&chunk).await?;
            let mebibytes = done >> 20;
            done += chunk.len() as u64;
            if done >> 20 > mebibytes || (mebibytes > 0 && Some(done) == total) {
                let total = total.unwrap_or(done);
                // Never waits: a later report says all that a lost one did.
                _ = self.caller.events.try_send(Event::Download {
                    file: self.file.into(),
                    done,
                    total,
                });
            }
        }
        Ok(done)
    }

    async fn has_checksum(&self, path: &Path) -> io::Result<bool> {
        let Some(expected) = &self.metadata.sha256 else { return Ok(true) };
        let path = path.to_owned();
        let found = tokio::task::spawn_blocking(|| sha256(path)).await??;
        Ok(found.eq_ignore_ascii_case(expected))
    }
}

fn sha256(path: PathBuf) -> io::Result<String> {
    let mut file = std::fs::File::open(path)?;
    let mut hash = Sha256::new();
    let mut piece = Vec::new();
    while file.by_ref().take(1 << 20).read_to_end(&mut piece)? > 0 {
        hash.update(&piece);
        piece.clear();
    }
    Ok(HEXLOWER.encode(&hash.finalize()))
}
