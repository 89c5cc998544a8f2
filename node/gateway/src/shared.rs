//! The state that all of a gateway's guards and routes share.

use std::sync::{Arc, OnceLock};

use axum::body::Bytes;
use hansa_api::Result;
use hansa_config::Bind;
use hansa_host::lifecycle::blocking;
use hansa_household::{Household, Space};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::{Contact, Logs, guesses::Guesses, request_metrics::RequestMetrics, tls::Tls};

/// What the gateway has once, whoever calls it.
pub(crate) struct Shared {
    pub(crate) owners: Space,
    pub(crate) household: Household,
    /// Where it listens now.
    pub(crate) bind: Bind,
    pub(crate) tls: Arc<Tls>,
    /// Its base URLs. The first is on loopback.
    pub(crate) urls: Vec<String>,
    /// What this machine is called where the gateway listens.
    pub(crate) names: Vec<String>,
    /// The config's `bind` and `port` when the gateway started.
    pub(crate) configured: (Bind, u16),
    /// `/api/openapi.json`, once the routes are known.
    pub(crate) document: OnceLock<Bytes>,
    pub(crate) guesses: Guesses,
    pub(crate) logs: Logs,
    pub(crate) metrics: RequestMetrics,
    /// Why Ollama's port is not open, though the config asks for it.
    pub(crate) ollama_port_problem: Mutex<Option<String>>,
    pub(crate) stop: CancellationToken,
}

impl Shared {
    /// The owner's and each user's, for a request that has no key, but a secret that one of them knows.
    pub(crate) fn spaces(&self) -> Vec<Space> {
        let users = self.household.users().into_iter().filter_map(|user| user.space().ok());
        [self.owners.clone()].into_iter().chain(users).collect()
    }

    pub(crate) fn url(&self) -> &str {
        self.urls.first().map_or("", String::as_str)
    }

    /// The base URLs for other people's browsers, best first.
    pub(crate) fn public_urls(&self) -> Vec<String> {
        let config = self.owners.host.config();
        let settings = &config.values.gateway;
        let port = self.url().rsplit(':').next().unwrap_or_default();
        let has_tls = self.tls.is_configured();
        let by_name = |name| match (settings.proxies.is_empty(), has_tls) {
            (false, _) => Some(format!("https://{name}")),
            (true, true) => Some(format!("https://{name}:{port}")),
            (true, false) => None,
        };
        // Only a tailnet takes a password without TLS.
        let others = self.urls.iter().skip(1).filter(|_| has_tls || self.bind == Bind::Tailscale);
        let scheme = if has_tls { "https:" } else { "http:" };
        let by_address =
            others.chain(self.urls.first()).map(|url| url.replacen("http:", scheme, 1));
        settings.hosts.iter().filter_map(by_name).chain(by_address).collect()
    }

    pub(crate) async fn write_contact(&self) -> Result<()> {
        let host = &self.owners.host;
        let home = host.home().clone();
        let contact =
            Contact { url: self.url().into(), token: host.access().logins().owner_token() };
        blocking(move || contact.write(&home)).await
    }
}
