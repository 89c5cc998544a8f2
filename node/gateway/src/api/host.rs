//! The routes for the host itself.

use std::future::ready;

use aide::axum::routing::{get_with, post_with};
use axum::{Extension, Json};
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
    streams::while_admitted,
};
use crate::{
    app::App,
    extract::Options,
    guard::RouteAccess::{Owner, Read},
    logs::LogLine,
    ticket::Ticket,
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .per_user("/api/status", Read, get_with(status, about("Who the host is")))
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

async fn status(Extension(app): App) -> Json<GatewayStatus> {
    app.host.outlook().refresh().await;
    let mut host = app.host.ops().status();
    let gateway = &app.gateway;
    if app.is_owners() {
        let port_problem = gateway.ollama_port_problem.lock().clone();
        host.problems.extend(port_problem.map(|why| format!("gateway.ollama: {why}")));
        host.problems.extend(gateway.tls.current().await.1);
        for user in gateway.household.users() {
            match user.space().map(|space| space.host.ops().recent_alarm()) {
                Ok(alarm) => {
                    host.warnings.extend(alarm.map(|it| format!("for {}, {it}", user.name())))
                }
                Err(closed) => host.problems.push(closed.to_string()),
            }
        }
    }
    let gateway_url = gateway.url().into();
    let other_urls = gateway.urls.iter().skip(1).cloned().collect();
    Json(GatewayStatus { host, gateway_url, other_urls, pid: std::process::id() })
}

async fn stop(Extension(app): App) -> Json<Done> {
    app.gateway.stop.cancel();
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

pub(super) async fn reload(Extension(app): App) -> JsonResult<Reloaded> {
    let reloading = async move {
        let warnings = app.host.reload().await;
        if !app.is_owners() {
            return Ok(Reloaded { warnings: warnings?, needs_restart: false });
        }
        // The token may have changed even if the peer ports then failed to open.
        app.gateway.write_contact().await?;
        app.gateway.household.refresh().await;
        let settings = app.host.config().values.gateway.clone();
        Ok(Reloaded {
            warnings: warnings?,
            needs_restart: (settings.bind, settings.port) != app.gateway.configured,
        })
    };
    Ok(Json(finish(reloading).await?))
}

async fn doctor(Extension(app): App) -> Json<Vec<Check>> {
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

async fn logs(Extension(app): App, Options(lines): Options<Lines>) -> Paged<LogLine> {
    let Lines { find, trouble, limit, before } = lines;
    let is_wanted = |line: &LogLine| (!trouble || line.is_trouble()) && find.are_in(&[&line.text]);
    Paged(app.gateway.logs.newest(is_wanted, Paging { limit, before }))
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
    Extension(app): App,
    Extension(asker): Extension<Asker>,
    Extension(ticket): Extension<Option<Ticket>>,
) -> Other<LogLines> {
    // The host's feed ends when the host stops.
    let stopping = app.host.ops().changes().for_each(|_| ready(()));
    let lines = app.gateway.logs.follow().take_until(stopping);
    Other::new(server_sent(while_admitted(lines, &asker, ticket)))
}
