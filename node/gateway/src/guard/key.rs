//! The owner's token, an API key or the console's login. One is needed on loopback too, where any
//! process can connect.

use std::{sync::Arc, time::Instant};

use axum::{
    Extension,
    extract::{Request, State},
    http::{HeaderMap, StatusCode, header},
    middleware::Next,
    response::Response,
};
use hansa_api::Scope;
use hansa_host::access::{ApiKey, Asker};
use subtle::ConstantTimeEq;

use super::{AccessTable, RouteAccess, client};
use crate::{app::Place, failure::Failure, listen::Connection, shared::Shared, ticket::Ticket};

pub(crate) fn may_ask_agents(asker: &Asker) -> bool {
    asker.key().is_none_or(|key| key.scope() == Scope::Agents)
}

/// A key has sessions of its own, so that it cannot go on with the owner's or another's.
pub(crate) fn session_of(asker: &Asker, face: &str, name: &str) -> String {
    format!("{face}:{}:{name}", asker.key().map(ApiKey::unique_name).unwrap_or_default())
}

/// Marks a request that came in on Ollama's port.
#[derive(Clone, Copy)]
pub(crate) struct Keyless;

/// What [`require_key`] goes by.
pub(crate) struct KeyGuard {
    owners: Arc<Place>,
    access: AccessTable,
}

impl KeyGuard {
    pub(crate) fn new(gateway: &Arc<Shared>, access: AccessTable) -> Self {
        Self { owners: Place::new(gateway, gateway.owners.clone(), None), access }
    }
}

/// Finds who a request is from, and so which home it is for.
pub(crate) async fn require_key(
    State(guard): State<Arc<KeyGuard>>,
    Extension(connection): Extension<Connection>,
    mut request: Request,
    next: Next,
) -> Result<Response, Failure> {
    let KeyGuard { owners, access } = &*guard;
    if access.declared(&request) == Some(RouteAccess::Anyone) {
        request.extensions_mut().insert(owners.clone());
        return Ok(next.run(request).await);
    }
    let is_keyless = request.extensions().get::<Keyless>().is_some();
    // A browser sends the console's cookie to every port of this machine.
    let ticket = Ticket::of(&owners.gateway, request.headers()).filter(|_| !is_keyless);
    let ticket = ticket.filter(Ticket::opens_api);
    let (place, asker) = match &ticket {
        _ if is_keyless => (owners.clone(), key_of_ollama_port(owners)?.into()),
        Some(ticket) => (ticket.place()?, Asker::owner()),
        None => identify(owners, request.headers(), &connection)?,
    };
    if !place.is_owners() {
        access.require_per_user(&request)?;
    }
    if let Some(key) = asker.key() {
        let name = key.name();
        key.admit(Instant::now()).map_err(|(rate, wait)| {
            Failure::too_many(format!("the key {name} may make {rate} requests a minute"), wait)
        })?;
        access.require_scope(key, &request)?;
    }
    let extensions = request.extensions_mut();
    extensions.insert(ticket);
    extensions.insert(place);
    extensions.insert(asker);
    Ok(next.run(request).await)
}

fn key_of_ollama_port(app: &Place) -> Result<ApiKey, Failure> {
    let config = app.host.config();
    let settings = &config.values.gateway;
    let refused = |why| Failure::new(StatusCode::FORBIDDEN, why);
    let (_, name) =
        settings.ollama_port().ok_or_else(|| refused("this port has been closed".into()))?;
    app.host.access().keys().named(name).ok_or_else(|| {
        refused(format!("this port acts as the key {name:.40}, and there is none; `hansa key create {name:.40}` makes it"))
    })
}

fn identify(
    app: &Arc<Place>,
    headers: &HeaderMap,
    connection: &Connection,
) -> Result<(Arc<Place>, Asker), Failure> {
    let text = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
    let bearer = text(header::AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
    let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let given: Vec<_> =
        bearer.map(|(_, key)| key).into_iter().chain(text("x-api-key")).map(str::trim).collect();
    if let Some(key) = given.iter().find_map(|given| app.host.access().keys().find(given)) {
        return Ok((app.clone(), key.into()));
    }
    let from = client(connection, headers, &app.host.config().values.gateway);
    // A reload can weaken the token after `--bind` has opened the gateway.
    let is_allowed =
        from.is_loopback() || app.host.config().values.gateway.require_strong_token().is_ok();
    let token = app.host.access().logins().owner_token();
    if is_allowed && given.iter().any(|given| given.as_bytes().ct_eq(token.as_bytes()).into()) {
        return Ok((app.clone(), Asker::owner()));
    }
    if let Some((user, key)) = given.iter().find_map(|given| app.gateway.household.find_key(given))
    {
        return Ok((Place::new(&app.gateway, user.space()?, Some(user)), key.into()));
    }
    let next = "`hansa key create NAME` makes a key, and `hansa token` prints the owner's";
    let why = if given.is_empty() {
        "send the header `Authorization: Bearer KEY`"
    } else {
        app.gateway.guesses.count(from)?;
        "the key is wrong, or was revoked"
    };
    Err(Failure::new(StatusCode::UNAUTHORIZED, format!("{why}; {next}")))
}
