//! The routes for chat channels.

use aide::axum::routing::{delete_with, get_with, post_with};
use axum::{Extension, Json};
use hansa_api::{ChannelReport, PairedChat, PairingRequest, Pairings};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Done, JsonResult, Routes, about, finish};
use crate::{
    app::App,
    extract::{Body, Segment},
    failure::Failure,
    guard::RouteAccess::{Owner, Read},
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .per_user(
            "/api/channels",
            Read,
            get_with(channels, about("How each enabled channel stands")),
        )
        .per_user("/api/channels/send", Owner, post_with(send, about("Send text to a chat")))
        .per_user(
            "/api/pairings",
            Read,
            get_with(pairings, about("The chats that wait or are paired")),
        )
        .per_user(
            "/api/pairings/{id}",
            Owner,
            delete_with(remove, about("Shut out a chat, by name")),
        )
        .per_user(
            "/api/pairings/{id}/approve",
            Owner,
            post_with(approve, about("Let one in, by code")),
        )
        .per_user(
            "/api/pairings/{id}/deny",
            Owner,
            post_with(deny, about("Turn one away, by code")),
        )
}

async fn channels(Extension(app): App) -> Json<Vec<ChannelReport>> {
    Json(app.host.chats().channels())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ChatMessage {
    /// `SERVICE:CHAT_ID`, or `logs`.
    to: String,
    text: String,
}

async fn send(
    Extension(app): App,
    Body(ChatMessage { to, text }): Body<ChatMessage>,
) -> JsonResult<Done> {
    if text.trim().is_empty() {
        return Err(Failure::invalid("there is no text to send"));
    }
    app.host.chats().deliver(&to, &text).await?;
    Ok(Json(Done {}))
}

async fn pairings(Extension(app): App) -> JsonResult<Pairings> {
    Ok(Json(app.host.chats().pairings().await?))
}

async fn remove(Extension(app): App, Segment(chat): Segment) -> JsonResult<PairedChat> {
    Ok(Json(app.host.chats().unpair(&chat).await?))
}

async fn approve(Extension(app): App, Segment(code): Segment) -> JsonResult<PairingRequest> {
    Ok(Json(finish(async move { app.host.chats().decide_pairing(&code, true).await }).await?))
}

async fn deny(Extension(app): App, Segment(code): Segment) -> JsonResult<PairingRequest> {
    Ok(Json(app.host.chats().decide_pairing(&code, false).await?))
}
