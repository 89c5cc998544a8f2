//! A gateway, from its first socket to its last.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use axum::routing::MethodRouter;
use hansa_api::{Error, ErrorKind, Result};
use hansa_config::Bind;
use hansa_household::{Household, Space};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::{
    Contact, Logs, guesses::Guesses, listen::Listeners, ollama_port,
    request_metrics::RequestMetrics, routes, shared::Shared, tls::Tls,
};

/// How long open requests get to finish once the host has stopped.
const DRAIN: Duration = Duration::from_secs(2);

/// A gateway that is listening.
pub struct Gateway {
    listeners: Listeners,
    shared: Arc<Shared>,
}

impl Gateway {
    /// `bind` and `port` stand in place of the config's.
    pub async fn bind(
        owners: Space,
        household: Household,
        logs: Logs,
        bind: Option<Bind>,
        port: Option<u16>,
    ) -> Result<Self> {
        let config = owners.host.config();
        let settings = &config.values.gateway;
        let bind = bind.unwrap_or(settings.bind);
        if bind != Bind::Loopback {
            settings.require_strong_token().map_err(|why| Error::new(ErrorKind::Refused, why))?;
        }
        let (addresses, names) = bind.addresses_and_names().await?;
        let listeners = Listeners::bind(&addresses, port.unwrap_or(settings.port))?;
        let shared = Shared {
            tls: Tls::new(owners.host.clone()).into(),
            owners,
            household,
            bind,
            urls: listeners.urls(),
            names,
            configured: (settings.bind, settings.port),
            document: OnceLock::new(),
            guesses: Guesses::default(),
            logs,
            metrics: RequestMetrics::default(),
            ollama_port_problem: Mutex::default(),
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
        let main_port = listeners.serve(routes.clone(), Some(shared.tls.clone()), closing.clone());
        let ollama_port = ollama_port::keep_open(shared.clone(), routes, closing.clone());
        let server = tokio::spawn(futures::future::join(main_port, ollama_port));
        shared.stop.run_until_cancelled(signal).await;
        // The hosts go first: closing a task's connection would cancel it.
        shared.household.shutdown().await;
        shared.owners.host.shutdown().await;
        closing.cancel();
        Contact::remove(shared.owners.host.home());
        drop(tokio::time::timeout(DRAIN, server).await);
    }
}
