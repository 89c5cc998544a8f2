//! The routes under `/api/memory`.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Path, State},
    routing::{get, patch, post},
};
use hansa_host::api::{
    MemoryAdded, MemoryChange, MemoryEntry, MemoryHits, MemorySearch, MemoryStatus, NewMemory,
};
use serde::{Deserialize, Serialize};

use crate::{
    reply::{Body, Options, Reply, default_rows, finish},
    server::{App, Shared},
};

pub(crate) fn routes() -> Router<Arc<Shared>> {
    Router::new()
        .route("/api/memory", get(list).post(add))
        .route("/api/memory/entries/{id}", patch(edit).delete(forget))
        .route("/api/memory/search", post(search))
        .route("/api/memory/import", post(import))
        .route("/api/memory/export", get(export))
        .route("/api/memory/status", get(status))
        .route("/api/memory/follow", post(follow))
        .route("/api/memory/unfollow", post(unfollow))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Listing {
    partition: Option<String>,
    limit: Option<u32>,
}

async fn list(
    State(app): App,
    Options(Listing { partition, limit }): Options<Listing>,
) -> Reply<Vec<MemoryEntry>> {
    Ok(Json(
        app.host.memories(partition.as_deref(), true, limit.unwrap_or_else(default_rows)).await?,
    ))
}

async fn export(
    State(app): App,
    Options(Listing { partition, limit }): Options<Listing>,
) -> Reply<Vec<MemoryEntry>> {
    Ok(Json(app.host.memories(partition.as_deref(), false, limit.unwrap_or(u32::MAX)).await?))
}

async fn add(State(app): App, Body(entry): Body<NewMemory>) -> Reply<MemoryAdded> {
    Ok(Json(finish(async move { app.host.remember(entry).await }).await?))
}

/// The body of `POST /api/memory/import`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Importing {
    /// What to add.
    pub entries: Vec<NewMemory>,
    /// Whether they take the place of the entries that have their sources.
    #[serde(default)]
    pub replace: bool,
}

async fn import(
    State(app): App,
    Body(Importing { entries, replace }): Body<Importing>,
) -> Reply<MemoryAdded> {
    Ok(Json(finish(async move { app.host.import_memory(entries, replace).await }).await?))
}

async fn edit(
    State(app): App,
    Path(id): Path<String>,
    Body(change): Body<MemoryChange>,
) -> Reply<MemoryEntry> {
    Ok(Json(finish(async move { app.host.edit_memory(&id, change).await }).await?))
}

async fn forget(State(app): App, Path(id): Path<String>) -> Reply<MemoryEntry> {
    Ok(Json(finish(async move { app.host.forget(&id).await }).await?))
}

async fn search(State(app): App, Body(search): Body<MemorySearch>) -> Reply<MemoryHits> {
    Ok(Json(app.host.search_memory(search).await?))
}

async fn status(State(app): App) -> Reply<MemoryStatus> {
    Ok(Json(app.host.memory_status().await?))
}

/// The body of `POST /api/memory/follow` and `unfollow`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Following {
    /// The partition's host.
    pub peer: String,
    /// Its name.
    pub partition: String,
}

async fn follow(
    State(app): App,
    Body(Following { peer, partition }): Body<Following>,
) -> Reply<MemoryStatus> {
    Ok(Json(finish(async move { app.host.follow(&peer, &partition).await }).await?))
}

async fn unfollow(
    State(app): App,
    Body(Following { peer, partition }): Body<Following>,
) -> Reply<MemoryStatus> {
    Ok(Json(app.host.unfollow(&peer, &partition).await?))
}
