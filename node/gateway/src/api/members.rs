//! The routes for the federation: its members and invites.

use std::{path::PathBuf, time::Duration};

use aide::axum::routing::{delete_with, get_with, post_with};
use axum::{Extension, Json};
use hansa_api::{Invitation, PeerReport, RosterChange, Status};
use hansa_protocol::{Credits, NodeId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Done, JsonResult, Routes, Which, about, finish};
use crate::{
    app::App,
    extract::{Body, Options, Segment},
    guard::RouteAccess::{Owner, Read},
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .add("/api/federation", Owner, post_with(create, about("Found a federation")))
        .add("/api/federation/join", Owner, post_with(join, about("Join one")))
        .add(
            "/api/federation/rejoin",
            Owner,
            post_with(rejoin, about("Get the roster and books back")),
        )
        .add("/api/federation/leave", Owner, post_with(leave, about("Leave for good")))
        .add("/api/invites", Read, get_with(invites, about("The open invites")))
        .add("/api/invites", Owner, post_with(invite, about("Make an invite")))
        .add("/api/invites/{id}", Owner, delete_with(cancel_invite, about("Void an invite")))
        .add("/api/roster", Owner, post_with(change_member, about("Revoke, promote or demote")))
        .add("/api/peers", Read, get_with(peers, about("The other members")))
        .add("/api/peers/{peer}", Read, get_with(peer, about("One member")))
}

/// The body of `POST /api/federation`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Founding {
    /// The federation's name.
    pub name: String,
    /// What each member starts with.
    pub allowance_micro: Option<Credits>,
}

/// The reply of `POST /api/federation`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Founded {
    /// The host, now a founder.
    #[serde(flatten)]
    pub host: Status,
    /// Where the recovery key was written.
    pub recovery_key_file: PathBuf,
}

async fn create(Extension(app): App, Body(founding): Body<Founding>) -> JsonResult<Founded> {
    let Founding { name, allowance_micro } = founding;
    let host = app.host.clone();
    let created = finish(async move { host.peers().found(&name, allowance_micro).await });
    Ok(Json(Founded { recovery_key_file: created.await?, host: app.host.ops().status() }))
}

/// The body of `POST /api/federation/join`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Joining {
    /// The invite.
    pub code: String,
}

async fn join(Extension(app): App, Body(joining): Body<Joining>) -> JsonResult<Status> {
    Ok(Json(
        finish(async move {
            app.host.peers().join(&joining.code).await.map(|()| app.host.ops().status())
        })
        .await?,
    ))
}

/// The body of `POST /api/federation/rejoin`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rejoining {
    /// Any member's address.
    pub address: Option<String>,
}

async fn rejoin(Extension(app): App, Body(body): Body<Rejoining>) -> JsonResult<Status> {
    Ok(Json(
        finish(async move {
            app.host.peers().rejoin(body.address.as_deref()).await.map(|()| app.host.ops().status())
        })
        .await?,
    ))
}

async fn leave(Extension(app): App) -> JsonResult<Done> {
    finish(async move { app.host.peers().leave().await }).await?;
    Ok(Json(Done {}))
}

/// The body of `POST /api/invites`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Inviting {
    /// How long it works.
    pub seconds: u64,
    /// The one node id that may use it.
    pub only_for: Option<NodeId>,
}

async fn invite(Extension(app): App, Body(inviting): Body<Inviting>) -> JsonResult<Invitation> {
    Ok(Json(
        app.host.peers().invite(Duration::from_secs(inviting.seconds), inviting.only_for).await?,
    ))
}

async fn invites(Extension(app): App) -> JsonResult<Vec<Invitation>> {
    Ok(Json(app.host.peers().invites().await?))
}

async fn cancel_invite(Extension(app): App, Segment(id): Segment) -> JsonResult<Done> {
    app.host.peers().cancel_invite(&id).await?;
    Ok(Json(Done {}))
}

/// The body of `POST /api/roster`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MemberChange {
    /// What to do.
    pub change: RosterChange,
    /// To whom.
    pub peer: String,
    /// The text of the recovery key's file.
    pub recovery_key: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct MemberChanged {
    /// The member's name.
    peer: String,
    change: RosterChange,
}

async fn change_member(
    Extension(app): App,
    Body(body): Body<MemberChange>,
) -> JsonResult<MemberChanged> {
    let MemberChange { change, peer, recovery_key } = body;
    let name = finish(async move {
        app.host.peers().change_member(change, &peer, recovery_key.as_deref()).await
    });
    Ok(Json(MemberChanged { peer: name.await?, change }))
}

async fn peers(Extension(app): App, Options(which): Options<Which>) -> JsonResult<Vec<PeerReport>> {
    Ok(Json(app.host.peers().list(which.all)?))
}

async fn peer(Extension(app): App, Segment(peer): Segment) -> JsonResult<PeerReport> {
    Ok(Json(app.host.peers().report(&peer)?))
}
