//! HTTP to a model server.

use std::{sync::OnceLock, time::Duration};

use hansa_protocol::{Refusal, RefusalKind};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, Url};
use serde_json::Value;

use super::answer::error_text;
use crate::root_cause;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A local server may load a large model, or read a long prompt, before its first byte.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(300);
const LIST_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_BODY_BYTES: usize = 4 << 20;
/// How OpenAI, Anthropic, llama.cpp and vLLM say that a request does not fit.
const CONTEXT_FULL: [&str; 5] =
    ["context length", "context_length", "context size", "context window", "prompt is too long"];

/// A server's base URL and key.
pub struct Server {
    base: Url,
    key: Option<String>,
    /// Made on first use: loading the system's certificates takes time and memory.
    client: OnceLock<reqwest::Result<Client>>,
}

impl Server {
    /// `base` is the URL that `/chat/completions` follows, such as `http://127.0.0.1:11434/v1`.
    pub fn new(base: &str, key: Option<String>) -> Result<Self, String> {
        let url =
            Url::parse(base.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = url.ok_or("apiBaseUrl must be a URL that starts with http:// or https://")?;
        let key = key.map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
        Ok(Self { base, key, client: OnceLock::new() })
    }

    /// The ids of the models that it serves.
    pub async fn models(&self) -> Result<Vec<String>, Refusal> {
        let response =
            self.send(self.request(Method::GET, "models")?.timeout(LIST_TIMEOUT)).await?;
        let list: Value = serde_json::from_slice(&body(response).await)
            .map_err(|_| self.failure("its list of models is not JSON; check apiBaseUrl"))?;
        let models = list.get("data").and_then(Value::as_array).into_iter().flatten();
        Ok(models.filter_map(|model| Some(model.get("id")?.as_str()?.to_owned())).collect())
    }

    pub(super) async fn chat(&self, body: &Value) -> Result<Response, Refusal> {
        self.send(self.request(Method::POST, "chat/completions")?.json(body)).await
    }

    /// OpenAI's reasoning models refuse the old name, and most other servers know no other.
    pub(super) fn max_tokens_field(&self) -> &'static str {
        match self.base.host_str() {
            Some("api.openai.com") => "max_completion_tokens",
            _ => "max_tokens",
        }
    }

    /// An error that may go to a peer, so it holds neither the key nor more of the URL than its
    /// origin.
    pub(super) fn failure(&self, cause: &str) -> Refusal {
        let cause = self.key.as_ref().map_or(cause.to_owned(), |key| cause.replace(key, "[key]"));
        let origin = self.base.origin().ascii_serialization();
        Refusal::failed(format!("the model server at {origin}: {cause:.500}"))
    }

    fn request(&self, method: Method, path: &str) -> Result<RequestBuilder, Refusal> {
        let client = self.client.get_or_init(|| {
            let client = Client::builder().connect_timeout(CONNECT_TIMEOUT);
            let plain = self.base.scheme() == "http";
            let client = if plain { client.tls_certs_only([]) } else { client };
            client.read_timeout(SILENCE_TIMEOUT).build()
        });
        let client = client.as_ref().map_err(|error| self.failure(&root_cause(error)))?;
        let mut url = self.base.clone();
        url.set_path(&format!("{}/{path}", self.base.path().trim_end_matches('/')));
        let request = client.request(method, url);
        Ok(self.key.iter().fold(request, RequestBuilder::bearer_auth))
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, Refusal> {
        let response = request.send().await.map_err(|error| {
            let cause = root_cause(&error);
            self.failure(&format!("it cannot be reached ({cause}); check that it is running"))
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = body(response).await;
        let text = String::from_utf8_lossy(&body);
        let json = serde_json::from_slice::<Value>(&body).ok();
        let error = json.as_ref().and_then(|json| json.get("error"));
        let said = error.map_or_else(|| text.trim().to_owned(), error_text);
        let hint = match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => " (check apiKey)",
            StatusCode::NOT_FOUND => " (check apiBaseUrl and the model's id)",
            _ => "",
        };
        let mut refusal = self.failure(&format!("it answered {status}{hint}: {said}"));
        let lower = text.to_lowercase();
        if status.is_client_error() && CONTEXT_FULL.iter().any(|sign| lower.contains(sign)) {
            refusal.kind = RefusalKind::ContextFull;
        }
        Err(refusal)
    }
}

/// As much of a body as arrives, up to a limit.
async fn body(mut response: Response) -> Vec<u8> {
    let mut body = Vec::new();
    while body.len() < MAX_BODY_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    body
}
