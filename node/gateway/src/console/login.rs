//! Trades the code of a one-use link for a cookie and its proof, and reads them back.

use axum::{
    Extension, Json,
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use hansa_host::{Host, access::Login};
use serde::Deserialize;
use serde_json::json;

use crate::{extract::Body, failure::Failure, listen::Connection, server::App};

/// A browser's WebSocket can send no header but its protocols, so it offers this and the proof.
pub(crate) const PROTOCOL: &str = "hansa";

/// Hosts on one machine share their cookies, so each has its own name.
fn cookie_name(host: &Host) -> String {
    format!("hansa-{}", host.runtime().node_id())
}

/// What a browser has shown.
#[derive(Clone)]
pub(crate) struct Ticket {
    cookie: String,
    proof: String,
}

impl Ticket {
    pub(crate) fn of(host: &Host, headers: &HeaderMap) -> Option<Self> {
        let name = cookie_name(host) + "=";
        let jars = headers
            .get_all(header::COOKIE)
            .iter()
            .map(|jar| String::from_utf8_lossy(jar.as_bytes()));
        let cookie = jars.into_iter().find_map(|jar| {
            jar.split(';').find_map(|pair| Some(pair.trim().strip_prefix(&name)?.to_owned()))
        })?;
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let offered = text(header::SEC_WEBSOCKET_PROTOCOL.as_str())
            .and_then(|offers| offers.rsplit(',').next());
        Some(Self {
            cookie,
            proof: text("x-hansa-proof").or(offered).unwrap_or_default().trim().into(),
        })
    }

    pub(crate) fn opens_files(&self, host: &Host) -> bool {
        host.config().values.channels.web.enabled
            && host.access().logins().is_logged_in(&self.cookie, None)
    }

    pub(crate) fn opens_api(&self, host: &Host) -> bool {
        host.config().values.channels.web.enabled
            && host.access().logins().is_logged_in(&self.cookie, Some(&self.proof))
    }
}

#[derive(Deserialize)]
pub(super) struct Link {
    code: String,
}

pub(super) async fn log_in(
    State(app): App,
    Extension(connection): Extension<Connection>,
    headers: HeaderMap,
    Body(Link { code }): Body<Link>,
) -> Result<Response, Failure> {
    super::require_enabled(&app)?;
    let Some(Login { cookie, proof }) = app.host.access().logins().log_in(&code).await? else {
        app.guesses.count(connection.from)?;
        return Err(Failure::new(
            StatusCode::UNAUTHORIZED,
            "this link has been used, or is too old",
        ));
    };
    let is_secure =
        headers.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let cookie = format!(
        "{}={cookie}; HttpOnly; SameSite=Strict; Path=/; Max-Age={}{}",
        cookie_name(&app.host),
        Login::LIFETIME.as_secs(),
        if is_secure { "; Secure" } else { "" }
    );
    Ok(([(header::SET_COOKIE, cookie)], Json(json!({ "proof": proof }))).into_response())
}
