//! The routes for chat channels.

use aide::axum::routing::{delete_with, get_with, post_with};
use axum::{Json, extract::State};
use hansa_api::{ChannelReport, PairedChat, PairingRequest, Pairings};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Done, JsonResult, Routes, about, finish};
use crate::{
    extract::{Body, Segment},
    failure::Failure,
    guard::RouteAccess::{Owner, Read},
    server::App,
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .add("/api/channels", Read, get_with(channels, about("How each enabled channel stands")))
        .add("/api/channels/send", Owner, post_with(send, about("Send text to a chat")))
        .add("/api/pairings", Read, get_with(pairings, about("The chats that wait or are paired")))
        .add("/api/pairings/{id}", Owner, delete_with(remove, about("Shut out a chat, by name")))
        .add("/api/pairings/{id}/approve", Owner, post_with(approve, about("Let one in, by code")))
        .add("/api/pairings/{id}/deny", Owner, post_with(deny, about("Turn one away, by code")))
}

async fn channels(State(app): App) -> Json<Vec<ChannelReport>> {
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
    State(app): App,
    Body(ChatMessage { to, text }): Body<ChatMessage>,
) -> JsonResult<Done> {
    if text.trim().is_empty() {
        return Err(Failure::invalid("there is no text to send"));
    }
    app.host.chats().deliver(&to, &text).await?;
    Ok(Json(Done {}))
}

async fn pairings(State(app): App) -> JsonResult<Pairings> {
    Ok(Json(app.host.chats().pairings().await?))
}

async fn remove(State(app): App, Segment(chat): Segment) -> JsonResult<PairedChat> {
    Ok(Json(app.host.chats().unpair(&chat).await?))
}

async fn approve(State(app): App, Segment(code): Segment) -> JsonResult<PairingRequest> {
    Ok(Json(finish(async move { app.host.chats().decide_pairing(&code, true).await }).await?))
}

async fn deny(State(app): App, Segment(code): Segment) -> JsonResult<PairingRequest> {
    Ok(Json(app.host.chats().decide_pairing(&code, false).await?))
}
