//! A model server that gives set replies, for the exact bytes of each provider's format.

use std::{collections::VecDeque, sync::Arc};

use axum::{
    Json, Router,
    body::Bytes,
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{merged, node::Node};

/// Gives its replies in turn, and after the last says nothing at all.
pub(crate) struct Canned {
    pub(crate) url: String,
    /// Each call's body, with `path` and `headers` added.
    pub(crate) requests: Arc<Mutex<Vec<Value>>>,
    /// What it says of its models, by path. A probe of any other path gets a 404.
    pub(crate) facts: Arc<Mutex<Value>>,
}

impl Canned {
    pub(crate) async fn start(replies: impl IntoIterator<Item = Response>) -> Self {
        Self::start_on(0, replies).await
    }

    pub(crate) async fn start_on(port: u16, replies: impl IntoIterator<Item = Response>) -> Self {
        let replies = Arc::new(Mutex::new(VecDeque::from_iter(replies)));
        let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await.unwrap();
        let server = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            requests: Arc::default(),
            facts: Arc::default(),
        };
        let requests = server.requests.clone();
        let facts = server.facts.clone();
        let answer = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            if method == Method::GET || uri.path() == "/api/show" {
                let fact = facts.lock().get(uri.path()).cloned();
                return fact.map(Json).ok_or(StatusCode::NOT_FOUND).into_response();
            }
            let mut body: Value = serde_json::from_slice(&body).unwrap();
            let headers =
                headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap()));
            body["path"] = json!(uri.to_string());
            body["headers"] = headers.collect();
            requests.lock().push(body);
            let Some(reply) = replies.lock().pop_front() else {
                return std::future::pending().await;
            };
            reply
        };
        let routes =
            Router::new().fallback(answer).layer(axum::extract::DefaultBodyLimit::disable());
        tokio::spawn(axum::serve(listener, routes).into_future());
        server
    }

    pub(crate) fn stating(self, facts: Value) -> Self {
        *self.facts.lock() = facts;
        self
    }

    /// A client, and its peer `gpu`, which shares this server's model as `api/m` and never retries.
    pub(crate) async fn behind_a_peer(&self, provider: &str) -> (Node, Node) {
        let patience = json!({ "models": { "api": { "retries": 0 } } });
        let host = Node::start("gpu", merged(self.config(provider), patience)).await;
        host.ok(&["federation", "create", "friends"]).await;
        host.ok(&["share", "model", "api/m"]).await;
        let client = Node::start("laptop", json!({})).await;
        client.join(&host).await;
        client.sees("gpu", "model:api/m").await;
        (client, host)
    }

    pub(crate) fn config(&self, provider: &str) -> Value {
        let group = json!({ "provider": provider, "apiBaseUrl": self.url, "apiKey": "sk-hush-hush", "models": { "m": {} } });
        json!({ "models": { "api": group }, "defaults": { "model": "api/m" } })
    }

    pub(crate) fn request(&self, number: usize) -> Value {
        self.requests.lock()[number].clone()
    }
}

pub(crate) fn events(chunks: Value) -> Response {
    chunks
        .as_array()
        .unwrap()
        .iter()
        .map(|chunk| format!("data: {chunk}\n\n"))
        .collect::<String>()
        .into_response()
}

pub(crate) fn deltas(deltas: Value) -> Response {
    let chunks =
        deltas.as_array().unwrap().iter().map(|delta| json!({ "choices": [{ "delta": delta }] }));
    let usage = json!({ "prompt_tokens": 10, "completion_tokens": 5 });
    events(
        chunks
            .chain([json!({ "choices": [{ "finish_reason": "stop" }], "usage": usage })])
            .collect(),
    )
}

pub(crate) fn says(text: &str) -> Response {
    deltas(json!([{ "content": text }]))
}

/// A plain answer in Anthropic's format, with these counts of its input.
pub(crate) fn claude_says(text: &str, usage: Value) -> Response {
    events(json!([
        { "message": { "usage": usage } },
        { "delta": { "type": "text_delta", "text": text } },
        { "delta": { "stop_reason": "end_turn" }, "usage": { "output_tokens": 1 } },
    ]))
}

pub(crate) fn refuses(status: u16, message: &str) -> Response {
    let error = Json(json!({ "error": { "message": message } }));
    (StatusCode::from_u16(status).unwrap(), error).into_response()
}
