//! The routes for the files in agents' workspaces.

use aide::axum::routing::{delete_with, get_with, post_with};
use axum::{Extension, Json, http::header};
use hansa_api::{File, FolderEntry};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::io::ReaderStream;

use super::{
    Done, JsonResult, Routes, about,
    document::{Media, Other},
};
use crate::{
    app::App,
    extract::{Body, Options},
    failure::Failure,
    guard::RouteAccess::Owner,
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .per_user("/api/files", Owner, get_with(list, about("A folder of an agent's workspace")))
        .per_user("/api/file", Owner, get_with(download, about("Download a file from it")))
        .per_user("/api/file", Owner, post_with(upload, about("Add a file of up to 4 MiB")))
        .per_user(
            "/api/file",
            Owner,
            delete_with(delete, about("Delete a file or an empty folder")),
        )
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Place {
    /// Whose workspace.
    agent: String,
    /// From the top of that.
    #[serde(default)]
    path: String,
}

async fn list(
    Extension(app): App,
    Options(Place { agent, path }): Options<Place>,
) -> JsonResult<Vec<FolderEntry>> {
    Ok(Json(app.host.ops().in_workspace(&agent, move |it| it.list(&path)).await?))
}

struct Content;

impl Media for Content {
    type Item = String;
    const TYPE: &str = "application/octet-stream";
    const ABOUT: &str = "The file";
}

async fn download(
    Extension(app): App,
    Options(Place { agent, path }): Options<Place>,
) -> Result<Other<Content>, Failure> {
    let file = app.host.ops().in_workspace(&agent, move |it| it.read(&path)).await?;
    let bytes = axum::body::Body::from_stream(ReaderStream::new(tokio::fs::File::from(file)));
    Ok(Other::new(([(header::CONTENT_TYPE, Content::TYPE)], bytes)))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Upload {
    /// Whose workspace.
    agent: String,
    /// Its name is its path from the top of that.
    file: File,
}

async fn upload(
    Extension(app): App,
    Body(Upload { agent, file }): Body<Upload>,
) -> JsonResult<Done> {
    app.host.ops().in_workspace(&agent, move |it| it.add(&file)).await?;
    Ok(Json(Done {}))
}

async fn delete(
    Extension(app): App,
    Options(Place { agent, path }): Options<Place>,
) -> JsonResult<Done> {
    app.host.ops().in_workspace(&agent, move |it| it.delete(&path)).await?;
    Ok(Json(Done {}))
}
