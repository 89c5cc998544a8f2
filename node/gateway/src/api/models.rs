//! The routes for models, and for trying a server before it is saved.

use std::sync::Arc;

use aide::axum::routing::{get_with, post_with};
use axum::{Json, extract::State};
use hansa_api::ModelReport;
use hansa_models::{Api, Server, names};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{JsonResult, Routes, about};
use crate::{
    extract::Body,
    failure::Failure,
    guard::RouteAccess::{Owner, Read},
    server::App,
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .add("/api/models", Read, get_with(models, about("The models here and on online peers")))
        .add(
            "/api/models/served",
            Owner,
            post_with(served, about("The models that a server lists")),
        )
        .add("/api/models/try", Owner, post_with(try_model, about("Call a server's model once")))
}

async fn models(State(app): App) -> Json<Vec<ModelReport>> {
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
