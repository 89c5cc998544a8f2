//! The routes for models, and for trying a server before it is saved.

use std::sync::Arc;

use aide::axum::routing::{delete_with, get_with, post_with};
use axum::{Extension, Json};
use futures::{StreamExt, stream};
use hansa_api::{Error, ModelReport, RemovedModels};
use hansa_host::{
    Host,
    lifecycle::blocking,
    runtime::{PullTarget, remove_model},
};
use hansa_models::{Api, Caller, Server, names};
use hansa_protocol::Event;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::{
    JsonResult, Routes, about,
    document::{Media, Other},
    finish, server_sent,
};
use crate::{
    app::App,
    extract::{Body, Options},
    failure::Failure,
    guard::RouteAccess::{Owner, Read},
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .per_user(
            "/api/models",
            Read,
            get_with(models, about("The models here and on online peers")),
        )
        .add(
            "/api/models/served",
            Owner,
            post_with(served, about("The models that a server lists")),
        )
        .add("/api/models/try", Owner, post_with(try_model, about("Call a server's model once")))
        .add("/api/models/pull", Owner, post_with(pull, about("Have Ollama download a model")))
        .add("/api/models", Owner, delete_with(remove, about("Take one out of the config")))
}

async fn models(Extension(app): App) -> Json<Vec<ModelReport>> {
    app.host.runtime().probe_models().await;
    Json(app.host.peers().catalog().models_with_verdicts())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct ModelServer {
    /// As in the config, and so are the other fields.
    provider: String,
    api_base_url: Option<String>,
    api_key: Option<String>,
}

impl ModelServer {
    fn open(self) -> Result<Server, Failure> {
        let api = Api::named(&self.provider);
        let api = api.ok_or_else(|| Failure::invalid("that provider has no server"))?;
        Server::new(api, self.api_base_url.as_deref(), Vec::from_iter(self.api_key))
            .map_err(Failure::invalid)
    }
}

async fn served(Body(server): Body<ModelServer>) -> JsonResult<Vec<String>> {
    Ok(Json(server.open()?.models().await.map_err(Failure::invalid)?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Trial {
    server: ModelServer,
    /// What the server calls the model.
    id: String,
}

/// A model that has answered.
#[derive(Serialize, JsonSchema)]
struct Tried {
    /// What to call it within its group.
    name: String,
    /// Whether it turns text into vectors, in place of answering.
    embedding: bool,
    /// Whether its calls cost money.
    paid: bool,
}

async fn try_model(Body(Trial { server, id }): Body<Trial>) -> JsonResult<Tried> {
    let server = Arc::new(server.open()?);
    let paid = server.is_service();
    let embedding = server.try_model(&id, None).await.map_err(Failure::invalid)?;
    Ok(Json(Tried { name: names::from_id(&id), embedding, paid }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Named {
    /// A model, or a whole group.
    name: String,
}

async fn remove(
    Extension(app): App,
    Options(Named { name }): Options<Named>,
) -> JsonResult<RemovedModels> {
    let removing = async move {
        let home = app.host.home().clone();
        let removal = blocking(move || remove_model(&home, &name)).await?;
        app.host.reload().await.map(|_| removal)
    };
    Ok(Json(finish(removing).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Pull {
    /// Ollama's name for it.
    id: String,
    /// The group whose Ollama is to pull it. Default: the first, or else this machine's.
    group: Option<String>,
    /// Whether its registry may speak plain HTTP.
    #[serde(default)]
    insecure: bool,
}

/// How a pull stands.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
enum PullStep {
    /// So many bytes of one of its files have come.
    Download { done: u64, total: u64 },
    /// The host has it, under this name.
    Pulled { name: String },
    /// It has ended without the model.
    Failed { message: String },
}

impl Media for PullStep {
    type Item = Self;
    const TYPE: &str = "text/event-stream";
    const ABOUT: &str = "Its progress and then its end, as server-sent events. Hanging up stops it";
}

async fn pull(Extension(app): App, Body(wanted): Body<Pull>) -> Result<Other<PullStep>, Failure> {
    let home = app.host.home().clone();
    let group = wanted.group.clone();
    let target = blocking(move || PullTarget::choose(&home, group.as_deref())).await?;
    let (events, mut heard) = mpsc::channel(16);
    let progress =
        stream::poll_fn(move |cx| heard.poll_recv(cx)).filter_map(async |event| match event {
            Event::Download { done, total, .. } => Some(PullStep::Download { done, total }),
            _ => None,
        });
    let end = stream::once(async move {
        match download(&app.host, target, wanted, Caller { events, ..Caller::unheard() }).await {
            Ok(name) => PullStep::Pulled { name },
            Err(error) => PullStep::Failed { message: error.to_string() },
        }
    });
    Ok(Other::new(server_sent(stream::select(progress, end))))
}

async fn download(
    host: &Host,
    target: PullTarget,
    wanted: Pull,
    caller: Caller,
) -> Result<String, Error> {
    let id = wanted.id.trim().to_owned();
    target.server.pull(&id, wanted.insecure, &caller).await.map_err(Error::unavailable)?;
    let host = host.clone();
    finish(async move {
        let home = host.home().clone();
        let name = blocking(move || target.admit(&home, &id)).await?;
        host.reload().await.map(|_| name)
    })
    .await
}
