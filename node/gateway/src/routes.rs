//! The routes. Each is one call to the host.

use std::{path::PathBuf, sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, Path, State},
    middleware,
    routing::{delete, get, post},
};
use hansa_host::{
    Credits, Error, ErrorKind, NodeId, Problem, RosterChange,
    api::{Check, Invitation, PeerReport, Share, Status},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    agents, books, guard, memory,
    reply::{Body, Failure, Options, Reply, Which, finish},
    server::{App, Shared},
    tasks,
};

const MAX_BODY_BYTES: usize = 64 << 20;

pub(crate) fn all(shared: Arc<Shared>) -> Router {
    Router::new()
        .route("/api/status", get(status))
        .route("/api/stop", post(stop))
        .route("/api/reload", post(reload))
        .route("/api/doctor", get(doctor))
        .merge(tasks::routes())
        .merge(agents::routes())
        .merge(memory::routes())
        .merge(books::routes())
        .route("/api/federation", post(create))
        .route("/api/federation/join", post(join))
        .route("/api/federation/rejoin", post(rejoin))
        .route("/api/federation/leave", post(leave))
        .route("/api/invites", get(invites).post(invite))
        .route("/api/invites/{id}", delete(cancel_invite))
        .route("/api/roster", post(change_member))
        .route("/api/peers", get(peers))
        .route("/api/peers/{peer}", get(peer))
        .route("/api/shares", get(shares).post(share))
        .route("/api/shares/{*offer}", delete(unshare))
        .fallback(async || Failure::from(Error::new(ErrorKind::NotFound, "there is no such route")))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn_with_state(shared.clone(), guard::require_token))
        .route("/health", get(async || Json(json!({ "status": "ok" }))))
        .with_state(shared)
}

/// The reply of `GET /api/status`.
#[derive(Serialize, Deserialize)]
pub struct GatewayStatus {
    /// Who the host is.
    #[serde(flatten)]
    pub host: Status,
    /// Where its gateway listens.
    pub gateway_url: String,
    /// Its process id.
    pub pid: u32,
}

async fn status(State(app): App) -> Json<GatewayStatus> {
    let (host, gateway_url) = (app.host.status(), app.url.clone());
    Json(GatewayStatus { host, gateway_url, pid: std::process::id() })
}

async fn stop(State(app): App) -> Json<Value> {
    app.stop.cancel();
    Json(json!({}))
}

/// The reply of `POST /api/reload`.
#[derive(Serialize, Deserialize)]
pub struct Reloaded {
    /// The config's warnings.
    pub warnings: Vec<Problem>,
    /// Whether `gateway.port` has changed, which takes effect at the next start.
    pub needs_restart: bool,
}

async fn reload(State(app): App) -> Reply<Reloaded> {
    let warnings = app.host.reload().await;
    // The token may have changed even if the peer ports then failed to open.
    app.write_contact()?;
    let needs_restart = app.host.gateway_port() != app.configured_port;
    Ok(Json(Reloaded { warnings: warnings?, needs_restart }))
}

async fn doctor(State(app): App) -> Json<Vec<Check>> {
    Json(app.host.doctor().await)
}

/// The body of `POST /api/federation`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Founding {
    /// The federation's name.
    pub name: String,
    /// What each member starts with.
    pub allowance_micro: Option<Credits>,
}

/// The reply of `POST /api/federation`.
#[derive(Serialize, Deserialize)]
pub struct Founded {
    /// The host, now a founder.
    #[serde(flatten)]
    pub host: Status,
    /// Where the recovery key was written.
    pub recovery_key_file: PathBuf,
}

async fn create(State(app): App, Body(founding): Body<Founding>) -> Reply<Founded> {
    let Founding { name, allowance_micro } = founding;
    let host = app.host.clone();
    let created = finish(async move { host.create_federation(&name, allowance_micro).await });
    Ok(Json(Founded { recovery_key_file: created.await?, host: app.host.status() }))
}

/// The body of `POST /api/federation/join`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Joining {
    /// The invite.
    pub code: String,
}

async fn join(State(app): App, Body(joining): Body<Joining>) -> Reply<Status> {
    Ok(Json(finish(async move { app.host.join(&joining.code).await }).await?))
}

/// The body of `POST /api/federation/rejoin`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rejoining {
    /// Any member's address.
    pub address: Option<String>,
}

async fn rejoin(State(app): App, Body(body): Body<Rejoining>) -> Reply<Status> {
    Ok(Json(finish(async move { app.host.rejoin(body.address.as_deref()).await }).await?))
}

async fn leave(State(app): App) -> Reply<Value> {
    finish(async move { app.host.leave().await }).await?;
    Ok(Json(json!({})))
}

/// The body of `POST /api/invites`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Inviting {
    /// How long it works.
    pub seconds: u64,
    /// The one node id that may use it.
    pub only_for: Option<NodeId>,
}

async fn invite(State(app): App, Body(inviting): Body<Inviting>) -> Reply<Invitation> {
    Ok(Json(app.host.invite(Duration::from_secs(inviting.seconds), inviting.only_for).await?))
}

async fn invites(State(app): App) -> Reply<Vec<Invitation>> {
    Ok(Json(app.host.invites().await?))
}

async fn cancel_invite(State(app): App, Path(id): Path<String>) -> Reply<Value> {
    app.host.cancel_invite(&id).await?;
    Ok(Json(json!({})))
}

/// The body of `POST /api/roster`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MemberChange {
    /// What to do.
    pub change: RosterChange,
    /// To whom.
    pub peer: String,
    /// The text of the recovery key's file.
    pub recovery_key: Option<String>,
}

async fn change_member(State(app): App, Body(body): Body<MemberChange>) -> Reply<Value> {
    let MemberChange { change, peer, recovery_key } = body;
    let name =
        finish(async move { app.host.change_member(change, &peer, recovery_key.as_deref()).await });
    Ok(Json(json!({ "peer": name.await?, "change": change })))
}

async fn peers(State(app): App, Options(which): Options<Which>) -> Reply<Vec<PeerReport>> {
    Ok(Json(app.host.peers(which.all)?))
}

async fn peer(State(app): App, Path(peer): Path<String>) -> Reply<PeerReport> {
    Ok(Json(app.host.peer(&peer)?))
}

async fn shares(State(app): App) -> Reply<Vec<Share>> {
    Ok(Json(app.host.shares().await?))
}

async fn share(State(app): App, Body(share): Body<Share>) -> Reply<Vec<Share>> {
    Ok(Json(finish(async move { app.host.share(share).await }).await?))
}

async fn unshare(State(app): App, Path(offer): Path<String>) -> Reply<Vec<Share>> {
    Ok(Json(finish(async move { app.host.unshare(&offer).await }).await?))
}
