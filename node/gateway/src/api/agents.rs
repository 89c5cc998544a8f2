//! The routes for agents, their sessions, and the owner's controls over them.

use aide::axum::routing::{delete_with, get_with, post_with};
use axum::{Extension, Json, http::StatusCode};
use hansa_api::{
    AgentReport, Ask, AuditEntry, Cursor, Paging, SessionName, SessionReport, Status, TrustReport,
    UsageReport, UsageTotals, Words,
};
use hansa_host::ops::AuditFilter;
use hansa_protocol::Trust;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Done, JsonResult, Routes, about, default_rows, finish,
    pages::{PageResult, Paged, whole_unless},
};
use crate::{
    app::App,
    extract::{Body, Options},
    failure::Failure,
    guard::RouteAccess::{Owner, Read},
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .per_user("/api/agents", Read, get_with(agents, about("This host's agents")))
        .per_user("/api/usage", Read, get_with(usage, about("Calls, tokens and cost")))
        .per_user(
            "/api/usage/totals",
            Read,
            get_with(totals, about("Money, earnings and what is left")),
        )
        .per_user("/api/sessions", Read, get_with(sessions, about("The newest sessions")))
        .per_user("/api/session", Read, get_with(session, about("One session's messages")))
        .per_user("/api/session", Owner, delete_with(clear, about("Delete a session")))
        .per_user(
            "/api/session/compact",
            Owner,
            post_with(compact, about("Summarise a task's session")),
        )
        .per_user("/api/audit", Read, get_with(audit, about("The newest tool calls")))
        .add("/api/pause", Owner, post_with(pause, about("Cancel every task, and take no more")))
        .add("/api/resume", Owner, post_with(resume, about("End a pause")))
        .add("/api/trust", Read, get_with(trust, about("What each peer's tasks may touch")))
        .add("/api/trust", Owner, post_with(set_trust, about("Set that for one peer")))
}

async fn agents(Extension(app): App) -> Json<Vec<AgentReport>> {
    Json(app.host.peers().catalog().agents().await)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Days {
    /// How many UTC days, today included. Default: 30.
    days: Option<u32>,
}

async fn totals(
    Extension(app): App,
    Options(Days { days }): Options<Days>,
) -> JsonResult<UsageTotals> {
    Ok(Json(app.host.books().totals(days.unwrap_or(30)).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Period {
    /// Any of `day`, `agent`, `model`, `peer` and `key`, with commas between them.
    by: Option<String>,
    days: Option<u32>,
    /// The most to list. Default: all.
    limit: Option<u32>,
    before: Option<Cursor>,
}

async fn usage(
    Extension(app): App,
    Options(Period { by, days, limit, before }): Options<Period>,
) -> PageResult<UsageReport> {
    let by = by.as_deref().unwrap_or("day,agent,model,peer,key").split_terminator(',');
    let by: Vec<_> = serde_json::from_value(by.collect()).map_err(Failure::invalid)?;
    let paging = whole_unless(limit, before);
    Ok(Paged(app.host.meter().report(&by, days.unwrap_or(30), paging).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Sessions {
    /// Only those that have this in their names.
    #[serde(default)]
    name: String,
    /// The most to list.
    #[serde(default = "default_rows")]
    limit: u32,
    before: Option<Cursor>,
}

async fn sessions(
    Extension(app): App,
    Options(which): Options<Sessions>,
) -> PageResult<SessionReport> {
    let Sessions { name, limit, before } = which;
    Ok(Paged(app.host.tasks().sessions().list(name, Paging { limit, before }).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Messages {
    /// The session's name, or a unique prefix.
    name: String,
    /// Its agent, if several have a session of that name.
    agent: Option<String>,
    /// The peer whose session it is.
    peer: Option<String>,
    /// Only so many of the newest. Default: all.
    limit: Option<u32>,
    before: Option<Cursor>,
}

async fn session(Extension(app): App, Options(messages): Options<Messages>) -> PageResult<Value> {
    let Messages { name, agent, peer, limit, before } = messages;
    let which = SessionName { name, agent, peer };
    Ok(Paged(app.host.tasks().sessions().messages(&which, whole_unless(limit, before)).await?))
}

async fn clear(Extension(app): App, Options(which): Options<SessionName>) -> JsonResult<Done> {
    app.host.tasks().sessions().clear(&which).await?;
    Ok(Json(Done {}))
}

#[derive(Serialize, JsonSchema)]
struct Compacted {
    /// Whether there was anything to summarise.
    compacted: bool,
}

async fn compact(Extension(app): App, Body(ask): Body<Ask>) -> JsonResult<Compacted> {
    Ok(Json(Compacted { compacted: app.host.tasks().sessions().compact(&ask).await? }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Calls {
    /// Those of this user, in place of your own. Only an owner can ask for it.
    user: Option<String>,
    peer: Option<String>,
    #[serde(default)]
    find: Words,
    /// Only those that failed or were denied.
    #[serde(default)]
    trouble: bool,
    #[serde(default = "default_rows")]
    limit: u32,
    before: Option<Cursor>,
}

async fn audit(Extension(app): App, Options(calls): Options<Calls>) -> PageResult<AuditEntry> {
    let Calls { user, peer, find, trouble, limit, before } = calls;
    let host = match user {
        Some(_) if !app.is_owners() => {
            return Err(Failure::new(
                StatusCode::FORBIDDEN,
                "only an owner sees others' tool calls",
            ));
        }
        Some(name) => app.gateway.household.named(&name)?.space()?.host,
        None => app.host.clone(),
    };
    Ok(Paged(
        host.ops().audit(AuditFilter { peer, find, trouble }, Paging { limit, before }).await?,
    ))
}

async fn pause(Extension(app): App) -> JsonResult<Status> {
    let pausing = async move {
        let paused = app.host.ops().pause().await;
        app.gateway.household.follow_pause().await.and(paused).map(|()| app.host.ops().status())
    };
    Ok(Json(finish(pausing).await?))
}

async fn resume(Extension(app): App) -> JsonResult<Status> {
    let resuming = async move {
        app.host.ops().resume().await?;
        app.gateway.household.follow_pause().await.map(|()| app.host.ops().status())
    };
    Ok(Json(finish(resuming).await?))
}

async fn trust(Extension(app): App) -> JsonResult<Vec<TrustReport>> {
    Ok(Json(app.host.ops().trust().await?))
}

/// The body of `POST /api/trust`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Trusting {
    /// The peer.
    pub peer: String,
    /// Its level; none returns it to the config's.
    pub level: Option<Trust>,
}

async fn set_trust(
    Extension(app): App,
    Body(Trusting { peer, level }): Body<Trusting>,
) -> JsonResult<TrustReport> {
    Ok(Json(finish(async move { app.host.ops().set_trust(&peer, level).await }).await?))
}
