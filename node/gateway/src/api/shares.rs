//! The routes for what this host shares, and when.

use std::time::Duration;

use aide::axum::routing::{delete_with, get_with, post_with};
use axum::{Extension, Json};
use hansa_api::{Paused, Share, ShareAdvice};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{JsonResult, Routes, about, finish};
use crate::{
    app::App,
    extract::{Body, Segment},
    guard::RouteAccess::{Owner, Read},
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .add("/api/shares", Read, get_with(shares, about("What this host offers")))
        .add("/api/shares", Owner, post_with(share, about("Offer something")))
        .add("/api/shares/{*offer}", Owner, delete_with(unshare, about("Stop offering it")))
        .add("/api/sharing/advice", Owner, post_with(advise, about("What to know before sharing")))
        .add("/api/sharing/pause", Owner, post_with(pause, about("Stop serving peers")))
        .add("/api/sharing/resume", Owner, post_with(resume, about("Serve them again")))
}

async fn shares(Extension(app): App) -> JsonResult<Vec<Share>> {
    Ok(Json(app.host.shares().list().await?))
}

async fn share(Extension(app): App, Body(share): Body<Share>) -> JsonResult<Vec<Share>> {
    Ok(Json(finish(async move { app.host.shares().share(share).await }).await?))
}

async fn unshare(Extension(app): App, Segment(offer): Segment) -> JsonResult<Vec<Share>> {
    Ok(Json(finish(async move { app.host.shares().unshare(&offer).await }).await?))
}

async fn advise(Extension(app): App, Body(share): Body<Share>) -> JsonResult<ShareAdvice> {
    Ok(Json(app.host.shares().advise(share).await?))
}

/// The body of `POST /api/sharing/pause`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pausing {
    /// How long. Without it, the pause has no end.
    pub seconds: Option<u64>,
}

/// The reply of a pause or a resume.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Sharing {
    /// Why the host serves no peer now.
    pub paused: Option<Paused>,
}

async fn pause(Extension(app): App, Body(body): Body<Pausing>) -> JsonResult<Sharing> {
    let length = body.seconds.map(Duration::from_secs);
    Ok(Json(Sharing {
        paused: finish(async move { app.host.shares().pause(length).await }).await?,
    }))
}

async fn resume(Extension(app): App) -> JsonResult<Sharing> {
    Ok(Json(Sharing { paused: finish(async move { app.host.shares().resume().await }).await? }))
}
