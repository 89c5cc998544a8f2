//! The routes for conversation flows: where an agent's stands, and those of flowstore's own runner.

use aide::axum::routing::{get_with, post_with};
use axum::{Extension, Json};
use hansa_flow_agents::{FlowSessionReport, NewSession, SentReply};
use hansa_host::access::Asker;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{JsonResult, Routes, about, finish};
use crate::{
    app::App,
    extract::{Body, Options},
    guard::RouteAccess::{Agents, Read},
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .add("/api/flow", Read, get_with(show, about("Where a conversation with a flow stands")))
        .add("/api/chat/session", Agents, post_with(start, about("Start a conversation on a spec")))
        .add("/api/chat/turn", Agents, post_with(take_turn, about("Take its next turn")))
        .add("/api/chat/end", Agents, post_with(end, about("Close it")))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Which {
    /// The id of an agent that is a flow.
    agent: String,
    /// The whole name of a session.
    session: String,
}

async fn show(
    Extension(app): App,
    Options(which): Options<Which>,
) -> JsonResult<FlowSessionReport> {
    Ok(Json(app.flows.agents.report(which.agent, which.session).await?))
}

async fn start(
    Extension(app): App,
    Extension(asker): Extension<Asker>,
    Body(new): Body<NewSession>,
) -> JsonResult<SentReply> {
    Ok(Json(finish(async move { app.flows.sent.start(new, asker).await }).await?))
}

#[derive(Deserialize, JsonSchema)]
struct UserTurn {
    /// From `/api/chat/session`.
    session_id: String,
    /// What the user says.
    user_text: String,
}

async fn take_turn(
    Extension(app): App,
    Extension(asker): Extension<Asker>,
    Body(turn): Body<UserTurn>,
) -> JsonResult<SentReply> {
    let taking =
        async move { app.flows.sent.take_turn(&turn.session_id, &turn.user_text, &asker).await };
    Ok(Json(finish(taking).await?))
}

#[derive(Deserialize, JsonSchema)]
struct Ending {
    /// From `/api/chat/session`.
    session_id: String,
}

#[derive(Serialize, JsonSchema)]
struct Ended {
    /// Always true.
    ok: bool,
}

async fn end(
    Extension(app): App,
    Extension(asker): Extension<Asker>,
    Body(ending): Body<Ending>,
) -> Json<Ended> {
    app.flows.sent.end(&ending.session_id, &asker);
    Json(Ended { ok: true })
}
