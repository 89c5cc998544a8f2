//! The routes under `/api/tasks`.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Path, State},
    http::{HeaderMap, header},
    response::{IntoResponse, Response, Sse, sse},
    routing::{get, post},
};
use futures::stream;
use hansa_host::{TaskReport, api::Ask};

use crate::{
    reply::{Body, Failure, Options, Reply, Rows},
    server::{App, Shared},
};

pub(crate) fn routes() -> Router<Arc<Shared>> {
    Router::new()
        .route("/api/tasks", get(list).post(start))
        .route("/api/tasks/detach", post(detach))
        .route("/api/tasks/{id}", get(show))
        .route("/api/tasks/{id}/wait", get(wait))
        .route("/api/tasks/{id}/cancel", post(cancel))
}

/// Answers whole, or as server-sent events. A client that hangs up drops the task, which cancels it.
async fn start(
    State(app): App,
    headers: HeaderMap,
    Body(ask): Body<Ask>,
) -> Result<Response, Failure> {
    let task = app.host.ask(ask).await?;
    let accept = headers.get(header::ACCEPT).and_then(|accept| accept.to_str().ok());
    if !accept.is_some_and(|accept| accept.contains("text/event-stream")) {
        return Ok(Json(task.finish().await?).into_response());
    }
    let events = stream::unfold(task, async |mut task| {
        Some((sse::Event::default().json_data(task.next().await?), task))
    });
    Ok(Sse::new(events).keep_alive(sse::KeepAlive::default()).into_response())
}

async fn detach(State(app): App, Body(ask): Body<Ask>) -> Reply<TaskReport> {
    Ok(Json(app.host.detach(ask).await?))
}

async fn list(State(app): App, Options(rows): Options<Rows>) -> Reply<Vec<TaskReport>> {
    Ok(Json(app.host.tasks(rows.limit).await?))
}

async fn show(State(app): App, Path(id): Path<String>) -> Reply<TaskReport> {
    Ok(Json(app.host.task(&id).await?))
}

async fn wait(State(app): App, Path(id): Path<String>) -> Reply<TaskReport> {
    Ok(Json(app.host.wait(&id).await?))
}

async fn cancel(State(app): App, Path(id): Path<String>) -> Reply<TaskReport> {
    app.host.cancel(&id).await?;
    Ok(Json(app.host.wait(&id).await?))
}
