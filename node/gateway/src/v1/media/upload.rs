//! A form with one large file, which goes to the disk as it comes.

use std::{
    fs::File,
    io::{self, Seek},
    path::Path,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use axum::{
    extract::Request,
    http::{StatusCode, header},
};
use futures::{Stream, StreamExt, stream};
use multer::{Field, Multipart};
use serde_json::Map;
use tokio::{
    io::AsyncWriteExt,
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

use crate::{failure::Failure, v1::fields::Fields};

/// An hour and a half of stereo WAV.
const MAX_BYTES: usize = 1 << 30;
const MAX_FIELDS: usize = 32;
const MAX_FIELD_BYTES: usize = 16 << 10;
/// The parser keeps all that it has not handed on, which in a form with no boundary is everything.
const MAX_UNPARSED_BYTES: usize = 16 << 20;
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
/// Bounds the disk that uploads take.
static UPLOADS: Semaphore = Semaphore::const_new(16);

pub(super) struct Upload {
    /// It has no name, so it is gone once it is closed, even after a crash.
    pub(super) file: File,
    pub(super) fields: Fields,
    /// To hold for as long as the file.
    pub(super) room: SemaphorePermit<'static>,
}

fn unreadable(why: impl std::fmt::Display) -> Failure {
    Failure::invalid(format!("the body is not a form that can be read: {why}"))
}

fn unwritable(error: io::Error) -> Failure {
    Failure::new(StatusCode::INSUFFICIENT_STORAGE, format!("the upload cannot be stored: {error}"))
}

async fn soon<T>(next: impl Future<Output = multer::Result<T>>) -> Result<T, Failure> {
    let stalled = |_| Failure::new(StatusCode::REQUEST_TIMEOUT, "the upload has stalled");
    timeout(LONGEST_SILENCE, next).await.map_err(stalled)?.map_err(unreadable)
}

/// The parser reads all that is ready before it parses any, which from a fast client is too much.
fn one_at_a_time<S: Stream + Unpin>(chunks: S) -> impl Stream<Item = S::Item> {
    stream::unfold(chunks, async |mut chunks| {
        tokio::task::yield_now().await;
        Some((chunks.next().await?, chunks))
    })
}

impl Upload {
    /// `folder` is on a disk, as the system's temporary one may not be.
    pub(super) async fn read(request: Request, folder: &Path) -> Result<Self, Failure> {
        let busy = |_| {
            Failure::new(StatusCode::SERVICE_UNAVAILABLE, "too many recordings are open; try again")
        };
        let room = UPLOADS.try_acquire().map_err(busy)?;
        let kind = request.headers().get(header::CONTENT_TYPE).and_then(|it| it.to_str().ok());
        let boundary = multer::parse_boundary(kind.unwrap_or_default()).map_err(unreadable)?;
        let unparsed = AtomicUsize::new(0);
        let body = one_at_a_time(request.into_body().into_data_stream()).map(|chunk| {
            let chunk = chunk.map_err(io::Error::other)?;
            match unparsed.fetch_add(chunk.len(), Ordering::Relaxed) {
                ..MAX_UNPARSED_BYTES => Ok(chunk),
                _ => Err(io::Error::other("it has no boundary")),
            }
        });
        let mut form = Multipart::new(body, boundary);
        let mut file = None;
        let mut fields = Map::new();
        for _ in 0..MAX_FIELDS {
            let Some(field) = soon(form.next_field()).await? else {
                let file = file.ok_or_else(|| Failure::setting("file", "it is required"))?;
                return Ok(Self { file, fields: Fields::new(String::new(), fields), room });
            };
            let name = format!("{:.60}", field.name().unwrap_or_default());
            if name == "file" {
                file = Some(store(field, folder, &unparsed).await?);
            } else {
                let text = soon(field.text()).await?;
                if text.len() > MAX_FIELD_BYTES {
                    return Err(Failure::setting(&name, "it is too long"));
                }
                fields.extend((!text.is_empty()).then(|| (name, text.into())));
            }
        }
        Err(unreadable(format!("it has more than {MAX_FIELDS} fields")))
    }
}

async fn store(
    mut field: Field<'_>,
    folder: &Path,
    unparsed: &AtomicUsize,
) -> Result<File, Failure> {
    let mut file = tokio::fs::File::from(tempfile::tempfile_in(folder).map_err(unwritable)?);
    let mut size = 0;
    while let Some(chunk) = soon(field.chunk()).await? {
        unparsed.store(0, Ordering::Relaxed);
        size += chunk.len();
        if size > MAX_BYTES {
            return Err(Failure::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                "the file is larger than the limit of 1 GiB",
            ));
        }
        file.write_all(&chunk).await.map_err(unwritable)?;
    }
    file.flush().await.map_err(unwritable)?;
    let mut file = file.into_std().await;
    file.rewind().map_err(unwritable)?;
    Ok(file)
}
