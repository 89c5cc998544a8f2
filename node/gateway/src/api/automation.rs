//! The routes for schedules, workflows and batches, and the one for webhooks.

use std::sync::Arc;

use aide::axum::routing::{delete_with, get_with, post_with, put_with};
use axum::{
    Json, Router,
    body::Bytes,
    extract::State,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use hansa_api::{
    Batch, BatchReport, BatchRow, CronTimes, ErrorKind, Outline, RowReport, RunReport, Schedule,
    ScheduleReport, Workflow,
};
use hansa_automation::{
    cron_times,
    workflow::{self, folder},
};
use hansa_host::lifecycle::blocking;
use hansa_protocol::{TaskId, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Done, JsonResult, Routes, about, default_rows, finish};
use crate::{
    extract::{Body, Options, Segment},
    failure::Failure,
    server::{App, Shared},
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .api_route("/api/schedules", get_with(schedules, about("The schedules")))
        .api_route("/api/schedules", post_with(add_schedule, about("Add a schedule")))
        .api_route("/api/schedules", put_with(change_schedule, about("Replace one, by its name")))
        .api_route("/api/schedules/{name}", delete_with(remove_schedule, about("Remove it")))
        .api_route("/api/schedules/{name}/run", post_with(run_schedule, about("Run it now")))
        .api_route("/api/cron", get_with(times, about("The times that a cron pattern gives")))
        .api_route("/api/workflows/check", post_with(check, about("Check a workflow's file")))
        .api_route("/api/workflows/files", get_with(files, about("The home's workflows")))
        .api_route("/api/workflows/files/{name}", get_with(file, about("Read one")))
        .api_route("/api/workflows/files/{name}", put_with(save_file, about("Check and save it")))
        .api_route("/api/workflows/files/{name}", delete_with(remove_file, about("Delete it")))
        .api_route("/api/runs", get_with(runs, about("The newest runs")))
        .api_route("/api/runs", post_with(run_workflow, about("Start a workflow, and return")))
        .api_route("/api/runs/{id}", get_with(run, about("One run, with its steps")))
        .api_route("/api/runs/{id}/wait", get_with(wait, about("Wait for its end")))
        .api_route("/api/runs/{id}/cancel", post_with(cancel, about("Stop it")))
        .api_route("/api/batches", post_with(open_batch, about("Open a batch with no rows")))
        .api_route("/api/batches/{id}", get_with(batch, about("How it stands")))
        .api_route("/api/batches/{id}/rows", post_with(add_rows, about("Add rows to its end")))
        .api_route("/api/batches/{id}/rows", get_with(rows, about("A page of its results")))
        .api_route("/api/batches/{id}/start", post_with(start, about("Start it, and return")))
        .api_route("/api/batches/{id}/stop", post_with(stop, about("Start no more of its rows")))
}

pub(super) fn hooks() -> Router<Arc<Shared>> {
    Router::new().route("/webhooks/{name}", post(receive))
}

/// The sender is told only the run's id: a repeat must not read its result.
async fn receive(
    State(app): App,
    Segment(name): Segment,
    headers: HeaderMap,
    body: Bytes,
) -> Result<(StatusCode, Json<Value>), Failure> {
    let header = |name: &str| Some(headers.get(name)?.to_str().ok()?.to_owned());
    match app.automation.webhooks.receive(&name, header, &body).await {
        Ok(run) => Ok((StatusCode::ACCEPTED, Json(json!({ "run_id": run.run_id })))),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            Err(Failure::new(StatusCode::FORBIDDEN, error))
        }
        Err(error) => Err(error.into()),
    }
}

async fn schedules(State(app): App) -> JsonResult<Vec<ScheduleReport>> {
    Ok(Json(app.automation.schedules.list().await?))
}

async fn add_schedule(
    State(app): App,
    Body(schedule): Body<Schedule>,
) -> JsonResult<ScheduleReport> {
    Ok(Json(app.automation.schedules.add(schedule).await?))
}

async fn change_schedule(
    State(app): App,
    Body(schedule): Body<Schedule>,
) -> JsonResult<ScheduleReport> {
    Ok(Json(app.automation.schedules.change(schedule).await?))
}

async fn remove_schedule(State(app): App, Segment(name): Segment) -> JsonResult<Schedule> {
    Ok(Json(app.automation.schedules.remove(&name).await?))
}

async fn run_schedule(State(app): App, Segment(name): Segment) -> JsonResult<RunReport> {
    Ok(Json(app.automation.schedules.run(&name).await?))
}

async fn times(Options(times): Options<CronTimes>) -> JsonResult<Vec<Timestamp>> {
    Ok(Json(blocking(move || cron_times(&times)).await?))
}

async fn check(Body(workflow): Body<Workflow>) -> JsonResult<Outline> {
    Ok(Json(blocking(move || workflow::outline(&workflow)).await?))
}

/// A file in the home's `workflows` folder.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WorkflowFile {
    source: String,
}

async fn files(State(app): App) -> JsonResult<Vec<String>> {
    Ok(Json(blocking(move || folder::list(app.host.home())).await?))
}

async fn file(State(app): App, Segment(name): Segment) -> JsonResult<WorkflowFile> {
    Ok(Json(WorkflowFile { source: blocking(move || folder::read(app.host.home(), &name)).await? }))
}

async fn save_file(
    State(app): App,
    Segment(name): Segment,
    Body(file): Body<WorkflowFile>,
) -> JsonResult<Done> {
    blocking(move || folder::save(app.host.home(), &name, &file.source)).await?;
    Ok(Json(Done {}))
}

async fn remove_file(State(app): App, Segment(name): Segment) -> JsonResult<Done> {
    blocking(move || folder::remove(app.host.home(), &name)).await?;
    Ok(Json(Done {}))
}

/// Which runs to list.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Runs {
    /// Only those of `schedule:NAME` or `webhook:NAME`.
    trigger: Option<String>,
    /// The most to list.
    #[serde(default = "default_rows")]
    limit: u32,
}

async fn runs(State(app): App, Options(which): Options<Runs>) -> JsonResult<Vec<RunReport>> {
    Ok(Json(app.automation.runs.list(which.trigger, which.limit).await?))
}

async fn run_workflow(State(app): App, Body(workflow): Body<Workflow>) -> JsonResult<RunReport> {
    Ok(Json(app.automation.runs.run_workflow(workflow).await?))
}

async fn run(State(app): App, Segment(id): Segment) -> JsonResult<RunReport> {
    Ok(Json(app.automation.runs.report(&id).await?))
}

async fn wait(State(app): App, Segment(id): Segment) -> JsonResult<RunReport> {
    Ok(Json(app.automation.runs.wait(&id).await?))
}

async fn cancel(State(app): App, Segment(id): Segment) -> JsonResult<RunReport> {
    Ok(Json(app.automation.runs.cancel(&id).await?))
}

fn batch_id(id: &str) -> Result<TaskId, Failure> {
    let missing = || format!("no batch has the id {id:.40?}");
    id.parse().map_err(|_| Failure::new(StatusCode::NOT_FOUND, missing()))
}

async fn open_batch(State(app): App, Body(batch): Body<Batch>) -> JsonResult<BatchReport> {
    Ok(Json(finish(async move { app.automation.batches.open(batch).await }).await?))
}

async fn batch(State(app): App, Segment(id): Segment) -> JsonResult<BatchReport> {
    Ok(Json(app.automation.batches.report(batch_id(&id)?).await?))
}

async fn add_rows(
    State(app): App,
    Segment(id): Segment,
    Body(rows): Body<Vec<BatchRow>>,
) -> JsonResult<BatchReport> {
    let id = batch_id(&id)?;
    Ok(Json(finish(async move { app.automation.batches.add_rows(id, rows).await }).await?))
}

/// Where a page starts.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Page {
    /// The last `row` of the page before. After the last row, the page is empty.
    #[serde(default)]
    after: u64,
}

async fn rows(
    State(app): App,
    Segment(id): Segment,
    Options(page): Options<Page>,
) -> JsonResult<Vec<RowReport>> {
    Ok(Json(app.automation.batches.rows(batch_id(&id)?, page.after).await?))
}

async fn start(State(app): App, Segment(id): Segment) -> JsonResult<BatchReport> {
    Ok(Json(app.automation.batches.run(batch_id(&id)?).await?))
}

async fn stop(State(app): App, Segment(id): Segment) -> JsonResult<BatchReport> {
    Ok(Json(app.automation.batches.stop(batch_id(&id)?).await?))
}
