//! The routes for the host itself.

use std::future::ready;

use aide::axum::routing::{get_with, post_with};
use axum::{Extension, Json, extract::State};
use futures::StreamExt;
use hansa_api::{Check, Cursor, Paging, Problem, Status, Words};
use hansa_host::access::Asker;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Done, JsonResult, Routes, about, default_rows,
    document::{Media, Other},
    finish,
    pages::Paged,
    server_sent,
};
use crate::{
    console::Ticket,
    extract::Options,
    guard::RouteAccess::{Owner, Read},
    logs::LogLine,
    server::App,
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .add("/api/status", Read, get_with(status, about("Who the host is")))
        .add("/api/doctor", Read, get_with(doctor, about("Look for problems")))
        .add("/api/logs", Read, get_with(logs, about("The newest lines of the log, up to 1,000")))
        .add("/api/logs/follow", Read, get_with(follow_logs, about("Follow the log")))
        .add("/api/reload", Owner, post_with(reload, about("Read the config again")))
        .add("/api/stop", Owner, post_with(stop, about("Stop the host")))
}

/// The reply of `GET /api/status`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct GatewayStatus {
    /// Who the host is.
    #[serde(flatten)]
    pub host: Status,
    /// Where its gateway listens on this machine.
    pub gateway_url: String,
    /// Where other machines can reach it.
    pub other_urls: Vec<String>,
    /// Its process id.
    pub pid: u32,
}

async fn status(State(app): App) -> Json<GatewayStatus> {
    app.host.outlook().refresh().await;
    let mut host = app.host.ops().status();
    host.problems.extend(app.ollama_port.problem().map(|why| format!("gateway.ollama: {why}")));
    let gateway_url = app.url().into();
    let other_urls = app.urls.iter().skip(1).cloned().collect();
    Json(GatewayStatus { host, gateway_url, other_urls, pid: std::process::id() })
}

async fn stop(State(app): App) -> Json<Done> {
    app.stop.cancel();
    Json(Done {})
}

/// The reply of `POST /api/reload`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Reloaded {
    /// The config's warnings.
    pub warnings: Vec<Problem>,
    /// Whether `gateway.port` or `gateway.bind` has changed, which takes effect at the next start.
    pub needs_restart: bool,
}

pub(super) async fn reload(State(app): App) -> JsonResult<Reloaded> {
    let reloading = async move {
        let warnings = app.host.reload().await;
        // The token may have changed even if the peer ports then failed to open.
        app.write_contact().await?;
        let settings = app.host.config().values.gateway.clone();
        Ok(Reloaded {
            warnings: warnings?,
            needs_restart: (settings.bind, settings.port) != app.configured,
        })
    };
    Ok(Json(finish(reloading).await?))
}

async fn doctor(State(app): App) -> Json<Vec<Check>> {
    Json(app.host.ops().doctor().await)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Lines {
    #[serde(default)]
    find: Words,
    /// Only warnings and errors.
    #[serde(default)]
    trouble: bool,
    /// The most to list.
    #[serde(default = "default_rows")]
    limit: u32,
    before: Option<Cursor>,
}

async fn logs(State(app): App, Options(lines): Options<Lines>) -> Paged<LogLine> {
    let Lines { find, trouble, limit, before } = lines;
    let is_wanted = |line: &LogLine| (!trouble || line.is_trouble()) && find.are_in(&[&line.text]);
    Paged(app.logs.newest(is_wanted, Paging { limit, before }))
}

struct LogLines;

impl Media for LogLines {
    type Item = LogLine;
    const TYPE: &str = "text/event-stream";
    const ABOUT: &str =
        "The lines that are kept, oldest first, and then each new one, as server-sent events";
}

/// The stream ends with the host, and with the key or the login that opened it.
async fn follow_logs(
    State(app): App,
    Extension(asker): Extension<Asker>,
    Extension(ticket): Extension<Option<Ticket>>,
) -> Other<LogLines> {
    let revoked = asker.key().map(|key| key.revoked().clone()).unwrap_or_default();
    // The host's feed ends when the host stops.
    let stopping = app.host.ops().changes().for_each(|_| ready(()));
    let lines = app.logs.follow().take_until(revoked.cancelled_owned()).take_until(stopping);
    let is_logged_in = move || ticket.as_ref().is_none_or(|ticket| ticket.opens_api(&app.host));
    Other::new(server_sent(lines.take_while(move |_| ready(is_logged_in()))))
}
