//! Requests for one repository's files, to Hugging Face or a mirror of it.

use std::{io, path::PathBuf, time::Duration};

use reqwest::{
    Client, Method, Response, StatusCode, Url,
    header::{ACCEPT_ENCODING, CONTENT_LENGTH, ETAG, RANGE},
    redirect::{Attempt, Policy},
};

use super::cache::{hugging_face_home, variable};
use crate::root_cause;

const ENDPOINT: &str = "https://huggingface.co";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 10;

/// Why a file was not downloaded.
pub(super) enum Failure {
    /// The network or the server failed, and another try may work.
    Transient(String),
    Permanent(String),
    /// The cache cannot be written.
    Disk(io::Error),
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        Self::Transient(root_cause(&error))
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Disk(error)
    }
}

/// What the hub says of a file on the main branch.
pub(super) enum Listing {
    Present(Metadata),
    /// Mirrors may not name the commit.
    Absent {
        commit: Option<String>,
    },
}

pub(super) struct Metadata {
    pub(super) commit: String,
    pub(super) etag: String,
    pub(super) size: Option<u64>,
    /// In hexadecimal. The hub gives it for large files.
    pub(super) sha256: Option<String>,
}

pub(super) struct Hub {
    /// Stops at a redirect to another server, since the metadata is on the redirect itself.
    metadata_client: Client,
    /// reqwest drops the token at a redirect to another server.
    content_client: Client,
    branch: Url,
    token: Option<String>,
}

fn is_offline() -> bool {
    let is_true = |value: String| ["1", "on", "true", "yes"].contains(&&*value.to_lowercase());
    variable("HF_HUB_OFFLINE").is_some_and(is_true)
}

impl Hub {
    pub(super) async fn new(repository: &str) -> Result<Self, Failure> {
        if is_offline() {
            return Err(Failure::Permanent("HF_HUB_OFFLINE is set".into()));
        }
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| ENDPOINT.into());
        let branch = format!("{}/{repository}/resolve/main", endpoint.trim_end_matches('/'));
        let branch = Url::parse(&branch).ok().filter(|url| url.scheme().starts_with("http"));
        let wrong = || Failure::Permanent("HF_ENDPOINT is not an http or https address".into());
        let client = |redirects| {
            Client::builder()
                .user_agent(concat!("hansa/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(CONNECT_TIMEOUT)
                .read_timeout(SILENCE_TIMEOUT)
                .redirect(redirects)
                .build()
        };
        Ok(Self {
            branch: branch.ok_or_else(wrong)?,
            metadata_client: client(Policy::custom(follow_until_metadata))?,
            content_client: client(Policy::limited(MAX_REDIRECTS))?,
            token: token().await,
        })
    }

    pub(super) async fn listing(&self, file: &str) -> Result<Listing, Failure> {
        let response = self.send(Method::HEAD, file, 0).await?;
        let header = |name: &str| response.headers().get(name)?.to_str().ok();
        let commit = header("x-repo-commit").and_then(plain_name);
        let status = response.status();
        if status == StatusCode::NOT_FOUND {
            return Ok(Listing::Absent { commit });
        } else if !status.is_success() && !status.is_redirection() {
            return Err(refused(status));
        }
        let linked = header("x-linked-etag").and_then(plain_name);
        let etag = linked.clone().or_else(|| plain_name(header(ETAG.as_str())?));
        let length = header(CONTENT_LENGTH.as_str()).filter(|_| status.is_success());
        let lacks =
            |what| Failure::Permanent(format!("the server gave no valid {what} for {file}"));
        Ok(Listing::Present(Metadata {
            commit: commit.ok_or_else(|| lacks("commit"))?,
            etag: etag.ok_or_else(|| lacks("ETag"))?,
            size: header("x-linked-size").or(length).and_then(|size| size.parse().ok()),
            sha256: linked.filter(|hash| hash.len() == 64),
        }))
    }

    /// The file from byte `start`, if the status is 206, and otherwise all of it.
    pub(super) async fn content(&self, file: &str, start: u64) -> Result<Response, Failure> {
        let response = self.send(Method::GET, file, start).await?;
        if response.status().is_success() { Ok(response) } else { Err(refused(response.status())) }
    }

    async fn send(&self, method: Method, file: &str, start: u64) -> reqwest::Result<Response> {
        let mut url = self.branch.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.extend(file.split('/'));
        }
        let is_head = method == Method::HEAD;
        let client = if is_head { &self.metadata_client } else { &self.content_client };
        let mut request = client.request(method, url).header(ACCEPT_ENCODING, "identity");
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        if start > 0 {
            request = request.header(RANGE, format!("bytes={start}-"));
        }
        request.send().await
    }
}

/// A renamed repository redirects within the hub, and a large file to a storage server.
fn follow_until_metadata(attempt: Attempt<'_>) -> reqwest::redirect::Action {
    let origin = attempt.previous().first().map(Url::origin);
    if origin == Some(attempt.url().origin()) && attempt.previous().len() <= MAX_REDIRECTS {
        attempt.follow()
    } else {
        attempt.stop()
    }
}

async fn token() -> Option<String> {
    if variable("HF_HUB_DISABLE_IMPLICIT_TOKEN").is_some() {
        return None;
    } else if let Some(token) = variable("HF_TOKEN") {
        return Some(token.trim().into());
    }
    let named = variable("HF_TOKEN_PATH").map(PathBuf::from);
    for path in named.into_iter().chain([hugging_face_home().join("token")]) {
        let text = tokio::fs::read_to_string(path).await.unwrap_or_default();
        if !text.trim().is_empty() {
            return Some(text.trim().into());
        }
    }
    None
}

/// A commit or an ETag becomes a file name, so a server must not be able to put a path in it.
fn plain_name(header: &str) -> Option<String> {
    let name = header.trim_start_matches("W/").trim_matches('"');
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    (is_plain && (1..=128).contains(&name.len())).then(|| name.into())
}

fn refused(status: StatusCode) -> Failure {
    let answer = format!("the server answered {status}");
    match status.as_u16() {
        401 | 403 => {
            Failure::Permanent(format!("{answer}; a private or gated model needs HF_TOKEN"))
        }
        408 | 429 | 500.. => Failure::Transient(answer),
        _ => Failure::Permanent(answer),
    }
}
