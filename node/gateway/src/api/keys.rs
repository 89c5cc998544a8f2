//! The routes under `/api/keys`.

use aide::axum::routing::{delete_with, get_with, post_with};
use axum::{Extension, Json};
use hansa_api::{KeyReport, NewKey};

use super::{JsonResult, Routes, about, finish};
use crate::{
    app::App,
    extract::{Body, Segment},
    guard::RouteAccess::{Owner, Read},
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .per_user("/api/keys", Read, get_with(list, about("The API keys")))
        .per_user("/api/keys", Owner, post_with(create, about("Make a key, and show it once")))
        .per_user("/api/keys/{name}", Owner, delete_with(revoke, about("Void a key")))
}

async fn list(Extension(app): App) -> Json<Vec<KeyReport>> {
    Json(app.host.access().keys().list())
}

async fn create(Extension(app): App, Body(key): Body<NewKey>) -> JsonResult<KeyReport> {
    if key.budget_micro.is_some() {
        app.host.home().require_owners("give a key a budget; a user's keys share the user's")?;
    }
    Ok(Json(finish(async move { app.host.access().keys().create(key).await }).await?))
}

async fn revoke(Extension(app): App, Segment(name): Segment) -> JsonResult<KeyReport> {
    Ok(Json(finish(async move { app.host.access().keys().revoke(&name).await }).await?))
}
