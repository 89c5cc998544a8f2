//! The routes under `/api/approvals`.

use std::time::Duration;

use aide::axum::routing::{delete_with, get_with, post_with};
use axum::{Extension, Json};
use hansa_api::{Approval, StandingApproval};
use hansa_host::access::Decision;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{JsonResult, Routes, about};
use crate::{
    app::App,
    extract::{Options, Segment},
    guard::RouteAccess::{Owner, Read},
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .per_user("/api/approvals", Read, get_with(waiting, about("The tool calls that wait")))
        .per_user("/api/approvals/{id}/approve", Owner, post_with(approve, about("Let a call run")))
        .per_user("/api/approvals/{id}/deny", Owner, post_with(deny, about("Refuse a call")))
        .per_user(
            "/api/standing-approvals",
            Read,
            get_with(standing, about("Those that last a while")),
        )
        .per_user("/api/standing-approvals/{id}", Owner, delete_with(withdraw, about("End one")))
}

async fn waiting(Extension(app): App) -> Json<Vec<Approval>> {
    Json(app.host.access().oversight().approvals().waiting())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Lasting {
    /// For how long calls like it run too, up to a day.
    seconds: Option<u64>,
}

async fn approve(
    Extension(app): App,
    Segment(id): Segment,
    Options(Lasting { seconds }): Options<Lasting>,
) -> JsonResult<Approval> {
    Ok(Json(
        app.host
            .access()
            .decide(&id, Decision::Approve { lasting: seconds.map(Duration::from_secs) })?,
    ))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Denial {
    /// What the model is told: its first 500 characters.
    reason: Option<String>,
}

async fn deny(
    Extension(app): App,
    Segment(id): Segment,
    Options(Denial { reason }): Options<Denial>,
) -> JsonResult<Approval> {
    Ok(Json(app.host.access().decide(&id, Decision::Deny { reason })?))
}

async fn standing(Extension(app): App) -> Json<Vec<StandingApproval>> {
    Json(app.host.access().standing_approvals())
}

async fn withdraw(Extension(app): App, Segment(id): Segment) -> JsonResult<StandingApproval> {
    Ok(Json(app.host.access().withdraw_approval(&id)?))
}
