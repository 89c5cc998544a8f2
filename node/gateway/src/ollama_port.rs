//! `gateway.ollama`: a loopback port for apps that can send neither a path nor a key. Each request
//! passes the gateway's usual guards, as the key that the config names.

use std::{net::Ipv4Addr, pin::pin, sync::Arc};

use axum::{
    Router,
    extract::Request,
    http::{StatusCode, Uri},
    response::IntoResponse,
};
use futures::StreamExt;
use hansa_api::Change;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tower::ServiceExt;

use crate::{guard::Keyless, listen::Listeners, shared::Shared};

/// Keeps the port as the config has it, until the host stops.
pub(crate) async fn keep_open(shared: Arc<Shared>, routes: Router, closing: CancellationToken) {
    let routes = keyless(routes);
    let mut changes = pin!(shared.owners.host.ops().changes());
    let mut open: Option<(u16, CancellationToken)> = None;
    let servers = TaskTracker::new();
    loop {
        let wanted = shared.owners.host.config().values.gateway.ollama_port().map(|(port, _)| port);
        if let Some((_, stop)) = open.take_if(|(port, _)| Some(*port) != wanted) {
            stop.cancel();
        }
        let mut problem = None;
        if let Some(port) = wanted.filter(|_| open.is_none()) {
            match Listeners::bind_loopback(port) {
                Ok(listeners) => {
                    let (_, stop) = open.insert((port, closing.child_token()));
                    servers.spawn(listeners.serve(routes.clone(), None, stop.clone()));
                }
                Err(error) => {
                    let next = "choose another gateway.ollama.port, or free it and run `hansa agent reload`";
                    problem = Some(format!(
                        "cannot listen on {}:{port}: {error}; {next}",
                        Ipv4Addr::LOCALHOST
                    ));
                }
            }
        }
        problem.iter().for_each(|problem| tracing::warn!("gateway.ollama: {problem}"));
        *shared.ollama_port_problem.lock() = problem;
        let is_reload = |change: &Change| matches!(change, Change::Reloaded | Change::Missed);
        if changes
            .as_mut()
            .filter(|change| std::future::ready(is_reload(change)))
            .next()
            .await
            .is_none()
        {
            break;
        }
    }
    servers.close();
    servers.wait().await;
}

/// Ollama has OpenAI's and Anthropic's APIs under `/v1` too. No other route of the gateway can be
/// reached from here.
fn keyless(routes: Router) -> Router {
    Router::new().fallback(async move |mut request: Request| {
        let path = request.uri().path();
        let prefix = if path.starts_with("/v1/") { "" } else { "/ollama" };
        let Ok(uri) = Uri::try_from(format!("{prefix}{path}")) else {
            return StatusCode::BAD_REQUEST.into_response();
        };
        *request.uri_mut() = uri;
        request.extensions_mut().insert(Keyless);
        let Ok(response) = routes.oneshot(request).await;
        response
    })
}
