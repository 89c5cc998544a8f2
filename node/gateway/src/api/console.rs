//! The routes that only the console has use for.

use aide::axum::routing::{delete_with, post_with};
use axum::{Extension, Json, http::StatusCode};
use hansa_host::access::Login;
use hansa_host::lifecycle::blocking;
use qrcode::{Color, EcLevel, QrCode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Done, JsonResult, Routes, about, finish};
use crate::{
    app::App,
    console::{
        markdown::{Node, tree},
        require_enabled,
    },
    extract::Body,
    failure::Failure,
    guard::RouteAccess::Owner,
};

const MAX_MARKDOWN_BYTES: usize = 1 << 20;

pub(super) fn routes() -> Routes {
    Routes::new()
        .add("/api/logins", Owner, post_with(link, about("Make a link that logs one browser in")))
        .add("/api/logins", Owner, delete_with(log_out, about("Log every browser out")))
        .per_user(
            "/api/markdown",
            Owner,
            post_with(markdown, about("Parse Markdown into elements")),
        )
        .per_user("/api/qr", Owner, post_with(qr, about("Make a QR code")))
}

/// The reply of `POST /api/logins`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct LoginLink {
    /// For a browser on the host's machine.
    pub url: String,
    /// The same link, for one elsewhere.
    pub other_urls: Vec<String>,
    /// How long it works, once.
    pub seconds: u64,
}

async fn link(Extension(app): App) -> JsonResult<LoginLink> {
    require_enabled(&app)?;
    // A fragment is sent to no server, and so reaches no log and no preview of the link.
    let code = app.host.access().logins().new_code();
    let mut bases = app.gateway.urls.clone();
    if app.gateway.tls.is_configured() {
        bases.splice(1.., app.gateway.public_urls());
    }
    let mut urls = bases.iter().map(|url| format!("{url}/login#{code}"));
    let url = urls.next().unwrap_or_default();
    Ok(Json(LoginLink { url, other_urls: urls.collect(), seconds: Login::LINK_LIFETIME.as_secs() }))
}

async fn log_out(Extension(app): App) -> JsonResult<Done> {
    finish(async move { app.host.access().logins().log_out().await }).await?;
    Ok(Json(Done {}))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Text {
    text: String,
}

async fn markdown(Body(Text { text }): Body<Text>) -> JsonResult<Vec<Node>> {
    if text.len() > MAX_MARKDOWN_BYTES {
        return Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, "the text is longer than 1 MiB"));
    }
    Ok(Json(blocking(move || Ok(tree(&text))).await?))
}

/// Each row, with `#` for a dark square and a space for a light one.
async fn qr(Body(Text { text }): Body<Text>) -> JsonResult<Vec<String>> {
    let code = QrCode::with_error_correction_level(text, EcLevel::L).map_err(Failure::invalid)?;
    let row = |row: &[Color]| row.iter().map(|color| color.select('#', ' ')).collect();
    Ok(Json(code.to_colors().chunks(code.width()).map(row).collect()))
}
