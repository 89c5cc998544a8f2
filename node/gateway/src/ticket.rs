//! The cookie and the proof of a browser that has logged in.

use std::sync::Arc;

use axum::{
    Json,
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};
use hansa_api::Result;
use hansa_host::{Host, access::Login};
use hansa_household::User;
use serde_json::json;

use crate::{app::Place, shared::Shared};

/// A browser's WebSocket can send no header but its protocols, so it offers this and the proof.
pub(crate) const PROTOCOL: &str = "hansa";

/// Hosts on one machine share their cookies, so each has its own name.
fn cookie_name(gateway: &Shared) -> String {
    format!("hansa-{}", gateway.owners.host.runtime().node_id())
}

/// The reply that logs a browser in. A user's cookie starts with their name.
pub(crate) fn issue(
    gateway: &Shared,
    user: Option<&User>,
    login: Login,
    request: &HeaderMap,
) -> Response {
    let is_secure =
        request.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let cookie = format!(
        "{}={}{}; HttpOnly; SameSite=Strict; Path=/; Max-Age={}{}",
        cookie_name(gateway),
        user.map(|user| format!("{}.", user.name())).unwrap_or_default(),
        login.cookie,
        Login::LIFETIME.as_secs(),
        if is_secure { "; Secure" } else { "" }
    );
    ([(header::SET_COOKIE, cookie)], Json(json!({ "proof": login.proof }))).into_response()
}

/// What a browser has shown.
#[derive(Clone)]
pub(crate) struct Ticket {
    gateway: Arc<Shared>,
    user: Option<User>,
    /// As it was when the ticket was shown. A stream ends when that changes.
    is_for_owners_home: bool,
    cookie: String,
    proof: String,
}

impl Ticket {
    pub(crate) fn of(gateway: &Arc<Shared>, headers: &HeaderMap) -> Option<Self> {
        let jars = headers
            .get_all(header::COOKIE)
            .iter()
            .map(|jar| String::from_utf8_lossy(jar.as_bytes()));
        let value = jars.into_iter().find_map(|jar| {
            let name = cookie_name(gateway) + "=";
            jar.split(';').find_map(|pair| Some(pair.trim().strip_prefix(&name)?.to_owned()))
        })?;
        let (user, cookie) = match value.split_once('.') {
            Some((name, cookie)) => (Some(gateway.household.named(name).ok()?), cookie.into()),
            None => (None, value),
        };
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let offered = text(header::SEC_WEBSOCKET_PROTOCOL.as_str())
            .and_then(|offers| offers.rsplit(',').next());
        Some(Self {
            gateway: gateway.clone(),
            is_for_owners_home: user.as_ref().is_none_or(User::acts_as_owner),
            user,
            cookie,
            proof: text("x-hansa-proof").or(offered).unwrap_or_default().trim().into(),
        })
    }

    pub(crate) fn opens_files(&self) -> bool {
        self.is_current(None)
    }

    pub(crate) fn opens_api(&self) -> bool {
        self.is_current(Some(&self.proof))
    }

    /// The home that it opens.
    pub(crate) fn place(&self) -> Result<Arc<Place>> {
        let own = self.user.as_ref().filter(|_| !self.is_for_owners_home);
        let space = own.map_or_else(|| Ok(self.gateway.owners.clone()), User::space)?;
        Ok(Place::new(&self.gateway, space, self.user.clone()))
    }

    /// Ends this login, or every one of the same person.
    pub(crate) async fn log_out(&self, everywhere: bool) -> Result<()> {
        let keeper = self.keeper()?;
        let logins = keeper.access().logins();
        if everywhere { logins.log_out().await } else { logins.close(&self.cookie).await }
    }

    fn is_current(&self, proof: Option<&str>) -> bool {
        self.gateway.owners.host.config().values.channels.web.enabled
            && self.is_for_owners_home == self.user.as_ref().is_none_or(User::acts_as_owner)
            && self
                .keeper()
                .is_ok_and(|host| host.access().logins().is_logged_in(&self.cookie, proof))
    }

    /// The host that has its login.
    fn keeper(&self) -> Result<Host> {
        self.user
            .as_ref()
            .map_or_else(|| Ok(self.gateway.owners.host.clone()), |user| Ok(user.space()?.host))
    }
}
