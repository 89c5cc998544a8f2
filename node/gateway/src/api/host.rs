//! The routes for the host itself.

use aide::axum::routing::{get_with, post_with};
use axum::{Json, extract::State};
use hansa_host::{
    Problem,
    api::{Check, Status},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Done, Reply, Routes, Rows, about, finish};
use crate::{extract::Options, logs::Line, server::App};

pub(super) fn routes() -> Routes {
    Routes::new()
        .api_route("/api/status", get_with(status, about("Who the host is")))
        .api_route("/api/doctor", get_with(doctor, about("Look for problems")))
        .api_route("/api/logs", get_with(logs, about("The newest lines of the log, up to 1,000")))
        .api_route("/api/reload", post_with(reload, about("Read the config again")))
        .api_route("/api/stop", post_with(stop, about("Stop the host")))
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
    let mut host = app.host.status();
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

pub(super) async fn reload(State(app): App) -> Reply<Reloaded> {
    let reloading = async move {
        let warnings = app.host.reload().await;
        // The token may have changed even if the peer ports then failed to open.
        app.write_contact()?;
        let settings = app.host.gateway_settings();
        Ok(Reloaded {
            warnings: warnings?,
            needs_restart: (settings.bind, settings.port) != app.configured,
        })
    };
    Ok(Json(finish(reloading).await?))
}

async fn doctor(State(app): App) -> Json<Vec<Check>> {
    Json(app.host.doctor().await)
}

async fn logs(State(app): App, Options(rows): Options<Rows>) -> Json<Vec<Line>> {
    Json(app.logs.newest(rows.limit as usize))
}
