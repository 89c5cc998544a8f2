//! What every part works with: its host, its entries, and the rules on where it may connect.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use futures::{TryFutureExt, future::join_all};
use hansa_agent::{Locks, Tool, Web, one_line};
use hansa_api::{Check, Health};
use hansa_automation::Automation;
use hansa_host::Host;
use hansa_models::Content;
use rusqlite::Connection;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    entries::{self, Entry, key_of},
    text::given,
};

/// The error of rustls when a server answers in plain text.
const NO_TLS_ERROR: &str = "received corrupt message of type InvalidContentType";
const NO_TLS_ADVICE: &str = "that port has no TLS; check it, and `http://` or `security`";
const CHECK_PATIENCE: Duration = Duration::from_secs(45);

#[derive(Clone)]
pub(crate) struct Context {
    pub(crate) host: Host,
    pub(crate) automation: Automation,
    /// Held while a login is renewed, since a refresh token may work only once.
    pub(crate) renewing: Arc<Locks<String>>,
}

impl Context {
    pub(crate) fn new(host: &Host, automation: &Automation) -> Self {
        Self { host: host.clone(), automation: automation.clone(), renewing: Arc::default() }
    }

    /// The rules for the servers that the config names. The owner may name any, and a user only
    /// those that `fetch_page` could reach.
    pub(crate) fn servers(&self) -> Arc<Web> {
        if self.host.home().is_users() {
            self.host.config().web()
        } else {
            Web::unrestricted().into()
        }
    }

    pub(crate) fn names<T: Entry>(&self) -> Vec<String> {
        entries::names::<T>(&self.host.config())
    }

    pub(crate) fn entry<T: Entry>(&self, name: &str) -> Result<T> {
        entries::entry(name, &self.host.config(), self.host.home())
    }

    /// The entry that is named, or else the first.
    pub(crate) fn chosen<T: Entry>(&self, name: &Option<String>) -> Result<(String, T)> {
        let first = || self.names::<T>().into_iter().next();
        let name = given(name).map(String::from).or_else(first).unwrap_or_default();
        self.entry(&name).map(|entry| (name, entry))
    }

    pub(crate) async fn read<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        Ok(self.host.database().read(|db| Ok(job(db)?)).await?)
    }

    pub(crate) async fn write<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        Ok(self.host.database().write(|db| Ok(job(db)?)).await?)
    }

    /// An error's whole chain, on one line and with no secret.
    pub(crate) fn describe(&self, error: &anyhow::Error) -> String {
        let chain = format!("{error:#}").replace(NO_TLS_ERROR, NO_TLS_ADVICE);
        one_line(&self.host.config().redact(chain), 600)
    }

    /// Tries each entry with `attempt`, which says what it has found.
    pub(crate) async fn checks<T: Entry, F: Future<Output = Result<String>>>(
        &self,
        only: Option<&str>,
        attempt: impl Fn(String, T) -> F,
    ) -> Vec<Check> {
        let mut checks = Vec::new();
        for name in self.names::<T>() {
            let key = key_of::<T>(&name);
            if only.is_none_or(|only| only == key) {
                let trying = self.entry(&name).map(|entry| attempt(name, entry));
                checks.push(self.check(key, async { trying?.await }));
            }
        }
        join_all(checks).await
    }

    pub(crate) async fn check(
        &self,
        key: String,
        attempt: impl Future<Output = Result<String>>,
    ) -> Check {
        let late = |_| Err(anyhow!("it did not answer within {CHECK_PATIENCE:?}"));
        match timeout(CHECK_PATIENCE, attempt).await.unwrap_or_else(late) {
            Ok(finding) => Check { subject: key, health: Health::Ok, finding, next_step: None },
            Err(error) => Check {
                next_step: Some(format!(
                    "mend {key}; `hansa connection test {key}` tries it again"
                )),
                subject: key,
                health: Health::Fault,
                finding: self.describe(&error),
            },
        }
    }

    /// Runs `forget` for each name that the query `stored` gives and the config no longer has, so
    /// that an entry which comes back starts anew.
    pub(crate) fn for_each_removed<T: Entry, F: Future<Output = Result<()>> + Send>(
        &self,
        stored: &'static str,
        forget: impl Fn(Self, String) -> F + Send + Sync + 'static,
    ) {
        let cx = self.clone();
        let mut reloads = self.host.runtime().reloads();
        self.host.lifecycle().spawn(async move {
            loop {
                let pruning = async {
                    let names: Vec<String> = cx.read(|db| db.prepare(stored)?.query_map([], |row| row.get(0))?.collect()).await?;
                    for name in names.into_iter().filter(|name| !cx.names::<T>().contains(name)) {
                        forget(cx.clone(), name).await?;
                    }
                    anyhow::Ok(())
                };
                if let Err(error) = pruning.await {
                    tracing::warn!(%error, key = T::KEY, "an entry that is gone cannot be forgotten");
                }
                if reloads.changed().await.is_err() {
                    return;
                }
            }
        });
    }

    /// Runs `work` for each entry, and anew when that entry changes.
    pub(crate) fn for_each_entry<T: Entry, F: Future<Output = ()> + Send + 'static>(
        &self,
        work: impl Fn(String, T) -> F + Send + 'static,
    ) {
        let cx = self.clone();
        let mut reloads = self.host.runtime().reloads();
        self.host.lifecycle().spawn(async move {
            let mut running = BTreeMap::<String, (Value, DropGuard)>::new();
            loop {
                let config = cx.host.config();
                let written = |name: &str| config.values.sections.get(T::KEY).get(name).cloned();
                running.retain(|name, (was, _)| written(name).as_ref() == Some(was));
                for name in entries::names::<T>(&config) {
                    if !running.contains_key(&name)
                        && let Ok(entry) = entries::entry::<T>(&name, &config, cx.host.home())
                        && entry.check_work(&config, cx.host.home()).is_ok()
                    {
                        let stop = CancellationToken::new();
                        let working =
                            stop.clone().run_until_cancelled_owned(work(name.clone(), entry));
                        cx.host.lifecycle().spawn(async { _ = working.await });
                        running.insert(
                            name.clone(),
                            (written(&name).unwrap_or_default(), stop.drop_guard()),
                        );
                    }
                }
                if reloads.changed().await.is_err() {
                    return;
                }
            }
        });
    }
}

/// A tool that runs `work` with its own copy of `state`.
pub(crate) fn tool<S, A, T, F>(
    state: &S,
    name: &str,
    description: &str,
    work: fn(S, A) -> F,
) -> Tool
where
    S: Clone + Send + Sync + 'static,
    A: DeserializeOwned + JsonSchema + 'static,
    T: Into<Content> + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
{
    let state = state.clone();
    Tool::new(name, description, move |arguments, _| {
        work(state.clone(), arguments).map_err(|error| format!("{error:#}"))
    })
}

/// Keeps parsing and work on files off the threads that serve the network.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}
