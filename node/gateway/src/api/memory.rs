//! The routes under `/api/memory`.

use aide::axum::routing::{delete_with, get_with, patch_with, post_with};
use axum::{Extension, Json};
use hansa_api::{
    Cursor, MemoryAdded, MemoryChange, MemoryEntry, MemoryHits, MemorySearch, MemoryStatus,
    NewMemory, Paging,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    JsonResult, Routes, about, default_rows, finish,
    pages::{PageResult, Paged, whole_unless},
};
use crate::{
    app::App,
    extract::{Body, Options, Segment},
    guard::RouteAccess::{Owner, Read},
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .per_user("/api/memory", Read, get_with(list, about("The newest entries")))
        .per_user("/api/memory", Owner, post_with(add, about("Add an entry")))
        .per_user("/api/memory/entries/{id}", Owner, patch_with(edit, about("Change an entry")))
        .per_user("/api/memory/entries/{id}", Owner, delete_with(forget, about("Delete an entry")))
        .per_user(
            "/api/memory/search",
            Owner,
            post_with(search, about("Search here, or the federation")),
        )
        .per_user("/api/memory/import", Owner, post_with(import, about("Add many entries")))
        .per_user("/api/memory/export", Read, get_with(export, about("This host's own entries")))
        .per_user(
            "/api/memory/status",
            Read,
            get_with(status, about("The partitions and the embedding model")),
        )
        .add(
            "/api/memory/follow",
            Owner,
            post_with(follow, about("Keep a copy of a peer's partition")),
        )
        .add("/api/memory/unfollow", Owner, post_with(unfollow, about("Drop that copy")))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Listing {
    partition: Option<String>,
    limit: Option<u32>,
    before: Option<Cursor>,
}

async fn list(Extension(app): App, Options(listing): Options<Listing>) -> PageResult<MemoryEntry> {
    let Listing { partition, limit, before } = listing;
    let paging = Paging { limit: limit.unwrap_or_else(default_rows), before };
    Ok(Paged(app.host.memory().list(partition.as_deref(), true, paging).await?))
}

async fn export(
    Extension(app): App,
    Options(listing): Options<Listing>,
) -> PageResult<MemoryEntry> {
    let Listing { partition, limit, before } = listing;
    let paging = whole_unless(limit, before);
    Ok(Paged(app.host.memory().list(partition.as_deref(), false, paging).await?))
}

async fn add(Extension(app): App, Body(entry): Body<NewMemory>) -> JsonResult<MemoryAdded> {
    Ok(Json(finish(async move { app.host.memory().remember(entry).await }).await?))
}

/// The body of `POST /api/memory/import`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Importing {
    /// What to add.
    pub entries: Vec<NewMemory>,
    /// Whether they take the place of the entries that have their sources.
    #[serde(default)]
    pub replace: bool,
}

async fn import(
    Extension(app): App,
    Body(Importing { entries, replace }): Body<Importing>,
) -> JsonResult<MemoryAdded> {
    Ok(Json(finish(async move { app.host.memory().import(entries, replace).await }).await?))
}

async fn edit(
    Extension(app): App,
    Segment(id): Segment,
    Body(change): Body<MemoryChange>,
) -> JsonResult<MemoryEntry> {
    Ok(Json(finish(async move { app.host.memory().edit(&id, change).await }).await?))
}

async fn forget(Extension(app): App, Segment(id): Segment) -> JsonResult<MemoryEntry> {
    Ok(Json(finish(async move { app.host.memory().forget(&id).await }).await?))
}

async fn search(Extension(app): App, Body(search): Body<MemorySearch>) -> JsonResult<MemoryHits> {
    Ok(Json(app.host.memory().search(search).await?))
}

async fn status(Extension(app): App) -> JsonResult<MemoryStatus> {
    Ok(Json(app.host.memory().status().await?))
}

/// The body of `POST /api/memory/follow` and `unfollow`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Following {
    /// The partition's host.
    pub peer: String,
    /// Its name.
    pub partition: String,
}

async fn follow(
    Extension(app): App,
    Body(Following { peer, partition }): Body<Following>,
) -> JsonResult<MemoryStatus> {
    Ok(Json(finish(async move { app.host.memory().follow(&peer, &partition).await }).await?))
}

async fn unfollow(
    Extension(app): App,
    Body(Following { peer, partition }): Body<Following>,
) -> JsonResult<MemoryStatus> {
    Ok(Json(app.host.memory().unfollow(&peer, &partition).await?))
}
