//! The routes under `/api/tasks`.

use aide::axum::routing::{delete_with, get_with, post_with};
use axum::{
    Extension, Json,
    http::{HeaderMap, header},
};
use futures::stream;
use hansa_api::{Ask, Cursor, Deleted, Paging, Words};
use hansa_host::{
    access::Asker,
    tasks::{TaskFilter, TaskRequest},
};
use hansa_protocol::{TaskReport, TaskStatus, Timestamp};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    JsonResult, Routes, about, default_rows,
    document::{Media, Other},
    finish,
    pages::{PageResult, Paged},
    streams,
};
use crate::{
    app::App,
    extract::{Body, Options, Segment},
    failure::Failure,
    guard::RouteAccess::{Owner, Read},
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .per_user("/api/tasks", Read, get_with(list, about("List or search the tasks")))
        .per_user("/api/tasks", Owner, post_with(start, about("Run a task; hanging up cancels it")))
        .per_user("/api/tasks/detach", Owner, post_with(detach, about("Start a task, and return")))
        .per_user("/api/tasks/{id}", Read, get_with(show, about("One task")))
        .per_user(
            "/api/tasks",
            Owner,
            delete_with(delete_old, about("Delete the tasks before a time")),
        )
        .per_user(
            "/api/tasks/{id}",
            Owner,
            delete_with(delete, about("Delete its prompt and answer")),
        )
        .per_user("/api/tasks/{id}/wait", Read, get_with(wait, about("Wait for its end")))
        .per_user("/api/tasks/{id}/cancel", Owner, post_with(cancel, about("Stop it")))
}

struct Outcome;

impl Media for Outcome {
    type Item = TaskReport;
    const TYPE: &str = "application/json";
    const ABOUT: &str = "Its report; or with `Accept: text/event-stream`, each Event of /api/chat";
}

async fn start(
    Extension(app): App,
    Extension(asker): Extension<Asker>,
    headers: HeaderMap,
    Body(ask): Body<Ask>,
) -> Result<Other<Outcome>, Failure> {
    let task = app.host.tasks().start(TaskRequest::new(ask, asker)).await?;
    let accept = headers.get(header::ACCEPT).and_then(|accept| accept.to_str().ok());
    if !accept.is_some_and(|accept| accept.contains("text/event-stream")) {
        return Ok(Other::new(Json(task.finish().await?)));
    }
    let events = stream::unfold(task, async |mut task| Some((task.next().await?, task)));
    Ok(Other::new(streams::server_sent(events)))
}

async fn detach(
    Extension(app): App,
    Extension(asker): Extension<Asker>,
    Body(ask): Body<Ask>,
) -> JsonResult<TaskReport> {
    Ok(Json(app.host.tasks().detach(TaskRequest::new(ask, asker)).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Search {
    #[serde(default)]
    find: Words,
    status: Option<TaskStatus>,
    /// The most to list.
    #[serde(default = "default_rows")]
    limit: u32,
    before: Option<Cursor>,
}

async fn list(Extension(app): App, Options(search): Options<Search>) -> PageResult<TaskReport> {
    let Search { find, status, limit, before } = search;
    Ok(Paged(app.host.tasks().list(&TaskFilter { find, status }, Paging { limit, before }).await?))
}

async fn show(Extension(app): App, Segment(id): Segment) -> JsonResult<TaskReport> {
    let tasks = app.host.tasks();
    Ok(Json(tasks.report(tasks.find(&id).await?).await?))
}

async fn wait(Extension(app): App, Segment(id): Segment) -> JsonResult<TaskReport> {
    let tasks = app.host.tasks();
    Ok(Json(tasks.wait(tasks.find(&id).await?).await?))
}

async fn cancel(Extension(app): App, Segment(id): Segment) -> JsonResult<TaskReport> {
    let tasks = app.host.tasks();
    let task = tasks.find(&id).await?;
    tasks.cancel(task).await?;
    Ok(Json(tasks.wait(task).await?))
}

async fn delete(Extension(app): App, Segment(id): Segment) -> JsonResult<Deleted> {
    let task = app.host.tasks().find(&id).await?;
    Ok(Json(finish(async move { app.host.tasks().delete(task).await }).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Old {
    /// The tasks that started before this time are deleted.
    before: Timestamp,
}

async fn delete_old(Extension(app): App, Options(old): Options<Old>) -> JsonResult<Deleted> {
    Ok(Json(finish(async move { app.host.tasks().delete_before(old.before).await }).await?))
}
