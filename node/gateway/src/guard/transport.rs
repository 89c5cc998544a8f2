//! Where a request really comes from, and whether a password in it was safe on the way.

use std::net::IpAddr;

use aide::OperationInput;
use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, StatusCode, request::Parts},
};
use hansa_config::{Bind, GatewaySettings};

use crate::{app::App, failure::Failure, listen::Connection};

const FOR: &str = "x-forwarded-for";
const PROTO: &str = "x-forwarded-proto";

/// The address of whoever sent a request. Only a named proxy is believed, and only in what it added itself.
pub(crate) fn client(
    connection: &Connection,
    headers: &HeaderMap,
    settings: &GatewaySettings,
) -> IpAddr {
    let forwarded = last(headers, FOR).filter(|_| settings.is_proxy(connection.from));
    forwarded.and_then(|address| address.parse().ok()).unwrap_or(connection.from)
}

fn last<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get_all(name).iter().next_back()?.to_str().ok()?.rsplit(',').next()?.trim())
}

/// The client's address, for a route that takes a password. It refuses a request that others could have read.
pub(crate) struct Private(pub(crate) IpAddr);

impl OperationInput for Private {}

impl<S: Send + Sync> FromRequestParts<S> for Private {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Failure> {
        let app = App::from_request_parts(parts, state).await.map_err(Failure::invalid)?;
        let connection = parts.extensions.get::<Connection>().ok_or_else(Failure::no_route)?;
        let config = app.gateway.owners.host.config();
        let settings = &config.values.gateway;
        let headers = &parts.headers;
        let from = client(connection, headers, settings);
        let is_forwarded = [FOR, PROTO, "forwarded"].iter().any(|name| headers.contains_key(*name));
        let is_private = match (is_forwarded, settings.is_proxy(connection.from)) {
            (true, true) => last(headers, PROTO).is_some_and(|it| it.eq_ignore_ascii_case("https")),
            (true, false) => {
                let why = format!(
                    "the request came through a proxy at {from}, which the owner has not named in gateway.proxies"
                );
                return Err(Failure::new(StatusCode::FORBIDDEN, why));
            }
            (false, _) => {
                connection.is_tls
                    || from.is_loopback()
                    || is_over_tailnet(connection, app.gateway.bind)
            }
        };
        let why = "a password needs HTTPS from beyond the host's machine; the owner sets gateway.tls, \
                   or gateway.proxies for a proxy that has TLS";
        is_private.then_some(Self(from)).ok_or_else(|| Failure::new(StatusCode::FORBIDDEN, why))
    }
}

/// Carriers use the same range of addresses, so it must be on Tailscale's own interface too.
fn is_over_tailnet(Connection { from, to, .. }: &Connection, bind: Bind) -> bool {
    let is_tailscales = |it: &if_addrs::Interface| {
        it.ip() == *to && ["tailscale", "utun"].iter().any(|start| it.name.starts_with(start))
    };
    let is_in_range = match from {
        IpAddr::V4(address) => matches!(address.octets(), [100, 64..128, ..]),
        IpAddr::V6(address) => address.segments().starts_with(&[0xfd7a, 0x115c, 0xa1e0]),
    };
    is_in_range
        && (bind == Bind::Tailscale
            || if_addrs::get_if_addrs().is_ok_and(|all| all.iter().any(is_tailscales)))
}
