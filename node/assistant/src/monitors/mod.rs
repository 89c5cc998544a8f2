//! Watches pages and feeds, and starts a run with what has changed.

mod changes;
mod content;
mod settings;
mod state;

use std::{sync::Arc, time::Duration};

use anyhow::{Context as _, Error, Result};
use async_trait::async_trait;
use content::Content;
use hansa_agent::Locks;
use hansa_api::Check;
use hansa_federation::now;
use hansa_host::integrations::Integration;
use hansa_protocol::{Hash, Timestamp};
use reqwest::{
    StatusCode,
    header::{self, HeaderMap},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub(crate) use settings::Monitor;
use state::State;
use tokio::{
    sync::Semaphore,
    time::{sleep, timeout},
};

use crate::{context::Context, http, text::start_of};

const MAX_CHANGE_BYTES: usize = 16 << 10;
/// Each may hold a large page.
const LOOKS_AT_ONCE: usize = 4;
/// Timers stand still while the machine sleeps, so the wall clock is read this often.
const CLOCK_POLL: Duration = Duration::from_secs(60);

/// How a monitor stands.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct MonitorReport {
    /// Its name.
    pub name: String,
    /// What it watches.
    pub url: String,
    /// When it last looked.
    pub checked_at: Option<Timestamp>,
    /// When it last saw a change.
    pub changed_at: Option<Timestamp>,
    /// Why its last look failed.
    pub problem: Option<String>,
    /// After a check: what has changed, if anything has.
    pub change: Option<String>,
}

/// The monitors of one home.
pub struct Monitors {
    cx: Context,
    /// One look at a time for each, so that no change is reported twice.
    looking: Locks<String>,
    room: Semaphore,
}

/// What a server has sent.
struct Download {
    content: Content,
    etag: Option<String>,
    modified: Option<String>,
}

impl Monitors {
    pub(crate) fn start(cx: &Context) -> Arc<Self> {
        let room = Semaphore::new(LOOKS_AT_ONCE);
        let monitors = Arc::new(Self { cx: cx.clone(), looking: Locks::default(), room });
        let own = monitors.clone();
        cx.for_each_entry(move |name, monitor| own.clone().keep_watching(name, monitor));
        cx.for_each_removed::<Monitor, _>("SELECT name FROM monitors", state::forget);
        monitors
    }

    async fn keep_watching(self: Arc<Self>, name: String, monitor: Monitor) {
        let period = Duration::from_secs(monitor.seconds);
        loop {
            let rest = self.look_if_due(&name, &monitor, period).await.unwrap_or_else(|why| {
                tracing::warn!(
                    monitor = name,
                    why = self.cx.describe(&why),
                    "a monitor cannot look"
                );
                period
            });
            sleep(rest.min(CLOCK_POLL)).await;
        }
    }

    async fn turn_to_look(&self, name: &str) -> impl Send {
        (self.looking.of(name.into()).lock_owned().await, self.room.acquire().await)
    }

    /// Returns how long it is until the next look.
    async fn look_if_due(
        &self,
        name: &str,
        monitor: &Monitor,
        period: Duration,
    ) -> Result<Duration> {
        let _turn = self.turn_to_look(name).await;
        // A look that lies in the future was made by a wrong clock.
        let last = State::load(&self.cx, name, monitor).await?.checked_at.filter(|at| *at <= now());
        let rest = last.map_or(Duration::ZERO, |at| at.plus(period).since(now()));
        if !rest.is_zero() {
            return Ok(rest);
        } else if !self.cx.host.lifecycle().is_paused() {
            self.look(name, monitor).await?;
        }
        Ok(period)
    }

    /// Every monitor, in the order of the config.
    pub async fn list(&self) -> Vec<MonitorReport> {
        let mut all = Vec::new();
        for name in self.cx.names::<Monitor>() {
            all.push(self.report(name, None).await);
        }
        all
    }

    /// Looks now. A look that fails is in the report.
    pub async fn check(&self, name: &str) -> hansa_api::Result<MonitorReport> {
        let monitor = self
            .cx
            .entry(name)
            .map_err(|why| hansa_api::Error::not_found(self.cx.describe(&why)))?;
        let _turn = self.turn_to_look(name).await;
        let change = self.look(name, &monitor).await.ok().flatten();
        Ok(self.report(name.into(), change).await)
    }

    async fn report(&self, name: String, change: Option<String>) -> MonitorReport {
        let standing = async {
            let monitor: Monitor = self.cx.entry(&name)?;
            anyhow::Ok((State::load(&self.cx, &name, &monitor).await?, monitor.url))
        };
        let unusable = |why| {
            (State { problem: Some(self.cx.describe(&why)), ..State::default() }, String::new())
        };
        let (State { checked_at, changed_at, problem, .. }, url) =
            standing.await.unwrap_or_else(unusable);
        MonitorReport {
            name,
            url: self.cx.host.config().redact(url),
            checked_at,
            changed_at,
            problem,
            change,
        }
    }

    /// After a failure the earlier content stays, so the next look still finds the change.
    async fn look(&self, name: &str, monitor: &Monitor) -> Result<Option<String>> {
        let mut state = State::load(&self.cx, name, monitor).await?;
        state.checked_at = Some(now());
        let outcome = self.compare(name, monitor, state.clone()).await;
        if let Err(why) = &outcome {
            state.problem = Some(self.cx.describe(why));
            state.store(&self.cx, name, None, None).await?;
        }
        outcome
    }

    async fn compare(
        &self,
        name: &str,
        monitor: &Monitor,
        mut state: State,
    ) -> Result<Option<String>> {
        state.problem = None;
        let fetching = timeout(http::PATIENCE, self.fetch(monitor, &state));
        let Some(Download { content, etag, modified }) =
            fetching.await.context("the server took too long")??
        else {
            return state.store(&self.cx, name, None, None).await.map(|()| None);
        };
        let earlier = state.earlier(&self.cx, name).await?;
        let (kept, change) = changes::since(earlier, content)?;
        let change = change.map(|text| start_of(&text, MAX_CHANGE_BYTES));
        if let Some(change) = &change {
            // The run is stored first. After a crash, the same change finds that run again.
            if !monitor.quiet {
                let occasion =
                    Hash::of(format!("{:?} {change}", state.changed_at.or(state.first_at)));
                let occurrence = monitor.occurrence(name, change, occasion)?;
                self.cx.automation.runs.react_or_tell(&monitor.action(), occurrence).await?;
            }
            state.changed_at = Some(now());
        }
        let state =
            State { etag, modified, first_at: state.first_at.or(state.checked_at), ..state };
        state.store(&self.cx, name, Some(kept), change.clone()).await.map(|()| change)
    }

    /// `None` if the server says that nothing has changed.
    async fn fetch(&self, monitor: &Monitor, state: &State) -> Result<Option<Download>> {
        let mut conditions = HeaderMap::new();
        for (name, value) in
            [(header::IF_NONE_MATCH, &state.etag), (header::IF_MODIFIED_SINCE, &state.modified)]
        {
            conditions.extend(value.as_ref().and_then(|value| Some((name, value.parse().ok()?))));
        }
        let web = self.cx.host.config().web();
        let response = web.get(monitor.address()?, conditions).await.map_err(Error::msg)?;
        if response.status() == StatusCode::NOT_MODIFIED {
            return Ok(None);
        }
        let value = |name| response.headers().get(name)?.to_str().ok().map(String::from);
        let etag = value(header::ETAG);
        let modified = value(header::LAST_MODIFIED);
        let content =
            content::read(http::accepted(response).await?, monitor.selector.clone()).await?;
        Ok(Some(Download { content, etag, modified }))
    }
}

#[async_trait]
impl Integration for Monitors {
    /// It stores nothing, so it starts no run.
    async fn checks(&self, only: Option<&str>) -> Vec<Check> {
        let attempt = |_, monitor: Monitor| async move {
            let download = self.fetch(&monitor, &State::default()).await?;
            Ok(download.context("the server answered 304 unasked")?.content.describe())
        };
        self.cx.checks(only, attempt).await
    }

    async fn briefing(&self) -> Option<String> {
        let all = Some(self.list().await).filter(|all| !all.is_empty())?;
        let news =
            state::news_of_the_day(&self.cx).await.unwrap_or_else(|why| self.cx.describe(&why));
        let failing = all.iter().filter_map(|it| {
            Some(format!("\n{} cannot be read: {}", it.name, it.problem.as_ref()?))
        });
        Some(format!(
            "# Pages and feeds, in the last 24 hours\n{news}{}",
            failing.collect::<String>()
        ))
    }
}
