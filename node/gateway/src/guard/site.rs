//! Keeps out other sites' pages. One that has rebound its own name to this machine shows it in
//! `Host`, and one that calls across sites shows it in `Origin`.

use std::{net::IpAddr, sync::Arc, time::Duration};

use axum::{
    extract::{Request, State},
    http::{HeaderValue, StatusCode, header, uri::Authority},
    middleware::Next,
    response::Response,
};
use tower::{Layer, ServiceExt};
use tower_http::cors::{AllowHeaders, AllowMethods, AllowOrigin, Any, CorsLayer};

use crate::{failure::Failure, shared::Shared};

pub(crate) async fn check_site(
    State(gateway): State<Arc<Shared>>,
    request: Request,
    next: Next,
) -> Result<Response, Failure> {
    let config = gateway.owners.host.config();
    let settings = &config.values.gateway;
    let headers = request.headers();
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    let authority = host.parse::<Authority>().ok().filter(|_| !host.contains('@'));
    let name = authority.as_ref().map_or("", Authority::host).trim_end_matches('.');
    let mut known =
        settings.hosts.iter().chain(&gateway.names).map(String::as_str).chain(["localhost"]);
    // Only a name can be rebound.
    let is_address = name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    if !is_address && !known.any(|known| known.eq_ignore_ascii_case(name)) {
        let why = format!("this gateway is not called {host:.100?}; gateway.hosts lists its names");
        return Err(Failure::new(StatusCode::FORBIDDEN, why));
    }
    let own = ["http", "https"].map(|scheme| format!("{scheme}://{host}"));
    match headers.get(header::ORIGIN).filter(|origin| !is_among(origin, &own)) {
        None => Ok(next.run(request).await),
        Some(origin) if is_among(origin, &settings.origins) => {
            Ok(across_sites(request, next).await)
        }
        Some(origin) => {
            let origin = String::from_utf8_lossy(origin.as_bytes());
            let why =
                format!("pages of {origin:.100} may not call this gateway; see gateway.origins");
            Err(Failure::new(StatusCode::FORBIDDEN, why))
        }
    }
}

fn is_among(origin: &HeaderValue, origins: &[String]) -> bool {
    let is_it = |known: &String| {
        origin.as_bytes().eq_ignore_ascii_case(known.trim_end_matches('/').as_bytes())
    };
    origins.iter().any(is_it)
}

/// Lets a page of `gateway.origins` read the reply. It must still send a key, and no cookie.
async fn across_sites(request: Request, next: Next) -> Response {
    let cors = CorsLayer::new()
        .allow_origin(AllowOrigin::mirror_request())
        .allow_methods(AllowMethods::mirror_request())
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers(Any)
        .max_age(Duration::from_secs(600));
    let Ok(response) = cors.layer(next).oneshot(request).await;
    response
}
