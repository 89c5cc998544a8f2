//! A gateway, from its first socket to its last.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use axum::{body::Bytes, extract::State, routing::MethodRouter};
use hansa_api::{Error, ErrorKind, Result};
use hansa_automation::Automation;
use hansa_config::Bind;
use hansa_host::Host;
use hansa_host::lifecycle::blocking;
use tokio_util::sync::CancellationToken;

use crate::{
    Contact, Logs,
    guard::Guesses,
    listen::Listeners,
    metrics::Metrics,
    ollama_port::{self, OllamaPort},
    routes,
};

/// How long open requests get to finish once the host has stopped.
const DRAIN: Duration = Duration::from_secs(2);

pub(crate) type App = State<Arc<Shared>>;

/// What every route can reach.
pub(crate) struct Shared {
    pub(crate) host: Host,
    pub(crate) automation: Automation,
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
    pub(crate) metrics: Metrics,
    pub(crate) ollama_port: OllamaPort,
    pub(crate) stop: CancellationToken,
}

impl Shared {
    pub(crate) fn url(&self) -> &str {
        self.urls.first().map_or("", String::as_str)
    }

    pub(crate) async fn write_contact(&self) -> Result<()> {
        let home = self.host.home().clone();
        let contact =
            Contact { url: self.url().into(), token: self.host.access().logins().owner_token() };
        blocking(move || contact.write(&home)).await
    }
}

/// A gateway that is listening.
pub struct Gateway {
    listeners: Listeners,
    shared: Arc<Shared>,
}

impl Gateway {
    /// `bind` and `port` stand in place of the config's.
    pub async fn bind(
        host: Host,
        automation: Automation,
        logs: Logs,
        bind: Option<Bind>,
        port: Option<u16>,
    ) -> Result<Self> {
        let config = host.config();
        let settings = &config.values.gateway;
        let bind = bind.unwrap_or(settings.bind);
        if bind != Bind::Loopback {
            settings.require_strong_token().map_err(|why| Error::new(ErrorKind::Refused, why))?;
        }
        let (addresses, names) = bind.addresses_and_names().await?;
        let listeners = Listeners::bind(&addresses, port.unwrap_or(settings.port))?;
        let shared = Shared {
            host,
            automation,
            urls: listeners.urls(),
            names,
            configured: (settings.bind, settings.port),
            document: OnceLock::new(),
            guesses: Guesses::default(),
            logs,
            metrics: Metrics::default(),
            ollama_port: OllamaPort::default(),
            stop: CancellationToken::new(),
        };
        shared.write_contact().await?;
        Ok(Self { listeners, shared: shared.into() })
    }

    /// Its base URLs. The first is on loopback.
    pub fn urls(&self) -> &[String] {
        &self.shared.urls
    }

    /// Serves until `signal` or `POST /api/stop`, and then shuts the host down. Anyone may call
    /// `hooks`, which are paths with their handlers, so each checks a signature of its own.
    pub async fn serve(self, hooks: Vec<(String, MethodRouter)>, signal: impl Future<Output = ()>) {
        let Self { listeners, shared } = self;
        let closing = CancellationToken::new();
        let routes = routes::all(&shared, hooks);
        let main_port = listeners.serve(routes.clone(), closing.clone());
        let ollama_port = ollama_port::keep_open(shared.clone(), routes, closing.clone());
        let server = tokio::spawn(futures::future::join(main_port, ollama_port));
        shared.stop.run_until_cancelled(signal).await;
        // The host goes first: closing a task's connection would cancel it.
        shared.host.shutdown().await;
        closing.cancel();
        Contact::remove(shared.host.home());
        drop(tokio::time::timeout(DRAIN, server).await);
    }
}
