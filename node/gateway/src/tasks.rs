//! `POST /api/tasks`: one task, answered whole or as server-sent events.

use std::sync::Arc;

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, header},
    response::{IntoResponse, Response, Sse, sse},
};
use futures::stream;
use hansa_host::api::Ask;

use crate::{
    reply::{Body, Failure},
    server::Shared,
};

/// A client that hangs up drops the task, which cancels it.
pub(crate) async fn start(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
    Body(ask): Body<Ask>,
) -> Result<Response, Failure> {
    let task = shared.host.ask(ask).await?;
    let accept = headers.get(header::ACCEPT).and_then(|accept| accept.to_str().ok());
    if !accept.is_some_and(|accept| accept.contains("text/event-stream")) {
        return Ok(Json(task.finish().await?).into_response());
    }
    let events = stream::unfold(task, async |mut task| {
        Some((sse::Event::default().json_data(task.next().await?), task))
    });
    Ok(Sse::new(events).keep_alive(sse::KeepAlive::default()).into_response())
}
