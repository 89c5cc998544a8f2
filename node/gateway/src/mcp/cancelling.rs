//! Cancellation for clients of MCP before 2026, which send a notice in place of hanging up. The
//! server keeps no sessions, so a session's id here only says whose request a notice means.

use std::{collections::HashMap, sync::Arc};

use axum::{
    body::{Body, to_bytes},
    extract::{Request, State},
    http::HeaderValue,
    middleware::Next,
    response::Response,
};
use futures::StreamExt;
use hansa_models::Json;
use hansa_protocol::Hash;
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::{failure::Failure, guard::MAX_BODY_BYTES};

const SESSION: &str = "mcp-session-id";

/// The open calls, by the digest of their session's id and their own. Each has a connection, so
/// there are no more of them than of those.
#[derive(Clone, Default)]
pub(super) struct Calls(Arc<Mutex<HashMap<Hash, CancellationToken>>>);

/// Takes a call off the list however it ends.
struct Listed(Calls, Hash);

impl Drop for Listed {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1);
    }
}

pub(super) async fn heed_notices(
    State(calls): State<Calls>,
    request: Request,
    next: Next,
) -> Result<Response, Failure> {
    let (head, body) = request.into_parts();
    let body = to_bytes(body, MAX_BODY_BYTES).await.map_err(Failure::invalid)?;
    let session = head.headers.get(SESSION).cloned();
    let message = serde_json::from_slice::<Value>(&body).unwrap_or_default();
    let name =
        |id| session.as_ref().map(|session| Hash::of(format!("{session:?} {}", message.at(id))));
    let answering = next.run(Request::from_parts(head, body.into()));
    match (message.text("/method"), name("/id"), name("/params/requestId")) {
        ("initialize", ..) => {
            let mut response = answering.await;
            let id = HeaderValue::try_from(Hash(rand::random()).to_string())
                .map_err(Failure::invalid)?;
            response.headers_mut().insert(SESSION, id);
            Ok(response)
        }
        ("tools/call", Some(call), _) => {
            let cancel = CancellationToken::new();
            calls.0.lock().insert(call, cancel.clone());
            let listed = Listed(calls, call);
            // Dropping the reply is what cancels its task.
            let response = cancel
                .run_until_cancelled(answering)
                .await
                .ok_or_else(|| Failure::invalid("cancelled"))?;
            let cancelled = async move {
                cancel.cancelled().await;
                drop(listed);
            };
            Ok(response
                .map(|body| Body::from_stream(body.into_data_stream().take_until(cancelled))))
        }
        ("notifications/cancelled", _, Some(call)) => {
            calls.0.lock().get(&call).inspect(|cancel| cancel.cancel());
            Ok(answering.await)
        }
        _ => Ok(answering.await),
    }
}
