//! The gateway's faces and guards.

mod access;
mod adapting;
mod api;
#[cfg(target_os = "linux")]
mod binding;
mod caching;
pub(crate) mod clients;
mod completions;
mod conformance;
mod formats;
mod guards;
mod keys;
mod ollama_port;
mod peer_fields;
mod streams;

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::support::node::Node;

pub(crate) const CHAT: &str = "/v1/chat/completions";

pub(crate) fn said(model: &str, text: &str) -> Value {
    json!({ "model": model, "messages": [{ "role": "user", "content": text }] })
}

/// The status, and the body as JSON.
pub(crate) async fn reply(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap_or_default())
}

pub(crate) async fn post(node: &Node, path: &str, body: &Value) -> (u16, Value) {
    reply(node.api(Method::POST, path).json(body)).await
}

/// Reads a stream until it has held `text`, and returns all that was read.
pub(crate) async fn read_until(stream: &mut reqwest::Response, text: &str) -> String {
    let mut read = String::new();
    while !read.contains(text) {
        let chunk = tokio::time::timeout(crate::support::PATIENCE, stream.chunk()).await;
        let chunk = chunk
            .ok()
            .and_then(Result::unwrap)
            .unwrap_or_else(|| panic!("no {text:?} in:\n{read}"));
        read += &String::from_utf8_lossy(&chunk);
    }
    read
}
