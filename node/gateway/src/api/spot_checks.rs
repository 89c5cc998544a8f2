//! The routes for spot checks.

use aide::axum::routing::{get_with, post_with};
use axum::{Extension, Json};
use hansa_api::{Recheck, SpotCheck};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{JsonResult, Routes, about, finish};
use crate::{
    app::App,
    extract::{Body, Options},
    guard::RouteAccess::{Owner, Read},
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .add("/api/spot-checks", Read, get_with(list, about("Each offer's verdict")))
        .add("/api/spot-checks/run", Owner, post_with(run, about("Run the checks that are due")))
        .add("/api/spot-checks/probe", Owner, post_with(probe, about("Check made-up prompts")))
        .add("/api/spot-checks/clear", Owner, post_with(clear, about("Forget a verdict")))
        .add("/api/spot-checks/evidence", Owner, post_with(evidence, about("Sign the evidence")))
        .add("/api/spot-checks/verify", Owner, post_with(verify, about("Check evidence again")))
        .add(
            "/api/spot-checks/self",
            Owner,
            post_with(check_own, about("Check this host's models")),
        )
}

/// One member, or all.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WhichPeer {
    /// Its name or node id.
    pub peer: Option<String>,
}

/// One model of a member, or all of them.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WhichOffer {
    /// The member's name or node id.
    pub peer: String,
    /// With or without its group.
    pub model: Option<String>,
}

/// One of this host's shared models, or all.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WhichModel {
    /// With or without its group.
    pub model: Option<String>,
}

/// A file of evidence.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EvidenceFile {
    /// All that it holds.
    pub text: String,
}

async fn list(
    Extension(app): App,
    Options(which): Options<WhichPeer>,
) -> JsonResult<Vec<SpotCheck>> {
    Ok(Json(app.host.peers().spot_checks(which.peer.as_deref())?))
}

async fn run(Extension(app): App, Body(which): Body<WhichPeer>) -> JsonResult<Vec<SpotCheck>> {
    Ok(Json(app.host.tasks().spot_checks().run_due(which.peer.as_deref()).await?))
}

async fn probe(Extension(app): App, Body(which): Body<WhichOffer>) -> JsonResult<Vec<SpotCheck>> {
    Ok(Json(app.host.tasks().spot_checks().probe(&which.peer, which.model.as_deref()).await?))
}

async fn clear(Extension(app): App, Body(which): Body<WhichOffer>) -> JsonResult<Vec<SpotCheck>> {
    let clearing = async move {
        app.host.tasks().spot_checks().clear(&which.peer, which.model.as_deref()).await
    };
    Ok(Json(finish(clearing).await?))
}

async fn evidence(Extension(app): App, Body(which): Body<WhichOffer>) -> JsonResult<EvidenceFile> {
    let text = app.host.tasks().spot_checks().evidence(&which.peer, which.model.as_deref()).await?;
    Ok(Json(EvidenceFile { text }))
}

async fn verify(Extension(app): App, Body(file): Body<EvidenceFile>) -> JsonResult<Recheck> {
    Ok(Json(app.host.tasks().spot_checks().verify(&file.text).await?))
}

async fn check_own(Extension(app): App, Body(which): Body<WhichModel>) -> JsonResult<Vec<Recheck>> {
    Ok(Json(app.host.tasks().spot_checks().check_own(which.model.as_deref()).await?))
}
