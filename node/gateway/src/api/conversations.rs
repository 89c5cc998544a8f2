//! The routes for the owner's conversations.

use aide::axum::routing::{delete_with, get_with, patch_with, post_with};
use axum::{Extension, Json};
use hansa_api::{Ask, Conversation, Cursor, Deleted, Paging, Turn, Words};
use hansa_protocol::TaskId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    JsonResult, Routes, about, default_rows, finish,
    pages::{PageResult, Paged},
};
use crate::{
    app::App,
    extract::{Body, Options},
    guard::RouteAccess::{Owner, Read},
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .per_user(
            "/api/conversations",
            Read,
            get_with(list, about("List or search your conversations")),
        )
        .per_user("/api/conversation", Read, get_with(show, about("One conversation")))
        .per_user("/api/conversation", Owner, patch_with(retitle, about("Give it a title")))
        .per_user("/api/conversation", Owner, delete_with(delete, about("Delete its tasks")))
        .per_user("/api/conversation/turns", Read, get_with(turns, about("Its newest turns")))
        .per_user(
            "/api/conversation/turns",
            Owner,
            post_with(say, about("Start a turn, and return")),
        )
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Search {
    #[serde(default)]
    find: Words,
    /// The most to list.
    #[serde(default = "default_rows")]
    limit: u32,
    before: Option<Cursor>,
}

async fn list(Extension(app): App, Options(search): Options<Search>) -> PageResult<Conversation> {
    let Search { find, limit, before } = search;
    Ok(Paged(app.host.tasks().conversations().list(find, Paging { limit, before }).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Named {
    /// The whole name of its session.
    name: String,
}

async fn show(
    Extension(app): App,
    Options(Named { name }): Options<Named>,
) -> JsonResult<Conversation> {
    Ok(Json(app.host.tasks().conversations().get(&name).await?))
}

/// The body of `PATCH /api/conversation`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Retitling {
    /// The whole name of its session.
    pub name: String,
    /// An empty one goes back to the start of its first prompt.
    pub title: String,
}

async fn retitle(Extension(app): App, Body(it): Body<Retitling>) -> JsonResult<Conversation> {
    Ok(Json(app.host.tasks().conversations().set_title(&it.name, &it.title).await?))
}

async fn delete(
    Extension(app): App,
    Options(Named { name }): Options<Named>,
) -> JsonResult<Deleted> {
    Ok(Json(finish(async move { app.host.tasks().conversations().delete(&name).await }).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Turns {
    /// The whole name of its session.
    name: String,
    /// The most to list.
    #[serde(default = "default_rows")]
    limit: u32,
    before: Option<Cursor>,
}

async fn turns(Extension(app): App, Options(which): Options<Turns>) -> PageResult<Turn> {
    let Turns { name, limit, before } = which;
    Ok(Paged(app.host.tasks().conversations().turns(name, Paging { limit, before }).await?))
}

/// A turn that has started.
#[derive(Serialize, JsonSchema)]
struct Started {
    /// For `/api/tasks/{id}/events`.
    task_id: TaskId,
}

async fn say(Extension(app): App, Body(ask): Body<Ask>) -> JsonResult<Started> {
    let task_id = finish(async move { app.host.tasks().conversations().say(ask).await }).await?;
    Ok(Json(Started { task_id }))
}
