//! The routes under `/api/keys`.

use aide::axum::routing::{delete_with, get_with, post_with};
use axum::{Json, extract::State};
use hansa_api::{KeyReport, NewKey};

use super::{JsonResult, Routes, about, finish};
use crate::{
    extract::{Body, Segment},
    guard::RouteAccess::{Owner, Read},
    server::App,
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .add("/api/keys", Read, get_with(list, about("The API keys")))
        .add("/api/keys", Owner, post_with(create, about("Make a key, and show it once")))
        .add("/api/keys/{name}", Owner, delete_with(revoke, about("Void a key")))
}

async fn list(State(app): App) -> Json<Vec<KeyReport>> {
    Json(app.host.access().keys().list())
}

async fn create(State(app): App, Body(key): Body<NewKey>) -> JsonResult<KeyReport> {
    Ok(Json(finish(async move { app.host.access().keys().create(key).await }).await?))
}

async fn revoke(State(app): App, Segment(name): Segment) -> JsonResult<KeyReport> {
    Ok(Json(finish(async move { app.host.access().keys().revoke(&name).await }).await?))
}
