//! A Chromium that agents drive. It starts with the first call, and ends when it has been idle.

mod chromium;
mod proxy;
mod tab;
mod tools;

use std::{collections::VecDeque, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context as _, Result};
use async_trait::async_trait;
use hansa_agent::Tool;
use hansa_api::Check;
use hansa_config::{Config, Section};
use hansa_config_schema::{Setting, section};
use hansa_host::integrations::{Integration, TurnInfo};
use hansa_models::Json;
use hansa_protocol::Principal;
use parking_lot::Mutex;
use reqwest::Url;
use serde::Deserialize;
use serde_json::json;
use tokio::{
    sync::{MappedMutexGuard, MutexGuard},
    time::{Instant, sleep},
};
pub(crate) use tools::TOOLS;

use self::{chromium::Chromium, tab::Tab};
use crate::context::Context;

const KEY: &str = "browser";
pub(crate) const SECTION: Section = Section { key: KEY, kind: Settings::kind, is_per_user: false };

const PROGRAMS: [&str; 5] = [
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
];
const MAX_TABS: usize = 4;
const IDLE: Duration = Duration::from_secs(5 * 60);

section! {
    /// The keys under `browser`.
    struct Settings {
        /// Whether agents have a browser.
        enabled: bool,
        /// The path of Chromium or Chrome, if it is not found by its usual name.
        program: Option<String>,
        /// Whether each user has one too.
        for_users: bool,
    }
}

fn settings(config: &Config) -> Option<Settings> {
    Settings::deserialize(config.values.sections.get(KEY)).ok().filter(|settings| settings.enabled)
}

pub(crate) fn is_enabled(config: &Config) -> bool {
    settings(config).is_some()
}

/// An agent and a session, which have one tab.
type Conversation = (String, String);

struct OpenTab {
    conversation: Conversation,
    tab: Tab,
    /// Where it was when it was last read.
    url: Option<Url>,
    used_at: Instant,
}

pub(crate) struct Browser {
    cx: Context,
    chromium: tokio::sync::Mutex<Option<Chromium>>,
    /// The one that was used last is last.
    tabs: Mutex<VecDeque<OpenTab>>,
}

impl Browser {
    pub(crate) fn new(cx: &Context) -> Arc<Self> {
        Arc::new(Self { cx: cx.clone(), chromium: None.into(), tabs: Mutex::default() })
    }

    fn settings(&self) -> Option<Settings> {
        settings(&self.cx.host.config())
            .filter(|it| it.for_users || !self.cx.host.home().is_users())
    }

    fn program(&self) -> Result<PathBuf> {
        match self.settings().context("the browser has been turned off")?.program {
            Some(program) => {
                which::which(&program).with_context(|| format!("browser.program is {program:?}"))
            }
            None => PROGRAMS
                .iter()
                .find_map(|name| which::which(name).ok())
                .context("Chromium is not installed, and browser.program is not set"),
        }
    }

    async fn chromium(self: &Arc<Self>) -> Result<MappedMutexGuard<'_, Chromium>> {
        let host = &self.cx.host;
        let mut slot = self.chromium.lock().await;
        if slot.as_mut().is_none_or(Chromium::has_ended) {
            self.tabs.lock().clear();
            let started =
                Chromium::start(&self.program()?, &host.home().path().join(KEY), host).await?;
            if slot.replace(started).is_none() {
                host.lifecycle().spawn(self.clone().close_when_idle());
            }
        }
        MutexGuard::try_map(slot, Option::as_mut).ok().context("the browser has ended")
    }

    async fn close_when_idle(self: Arc<Self>) {
        // The host drops this future when it stops, and the browser must end then too.
        let _stop = KillOnDrop(self.clone());
        loop {
            sleep(IDLE / 5).await;
            let mut slot = self.chromium.lock().await;
            if self.tabs.lock().iter().all(|open| open.used_at.elapsed() >= IDLE) {
                self.tabs.lock().clear();
                if let Some(chromium) = slot.take() {
                    chromium.close().await;
                }
                return;
            }
        }
    }

    /// The tab of `conversation`, if it has one.
    fn tab(&self, conversation: &Conversation) -> Option<Tab> {
        let mut tabs = self.tabs.lock();
        let place = tabs.iter().position(|open| open.conversation == *conversation)?;
        let open = tabs.remove(place)?;
        let tab = open.tab.clone();
        tabs.push_back(OpenTab { used_at: Instant::now(), ..open });
        Some(tab)
    }

    async fn new_tab(&self, chromium: &mut Chromium, conversation: &Conversation) -> Result<Tab> {
        let is_full = self.tabs.lock().len() >= MAX_TABS;
        let oldest = is_full.then(|| self.tabs.lock().pop_front()).flatten();
        if let Some(oldest) = oldest {
            oldest.tab.close(chromium).await;
        }
        let tab = Tab::new(chromium).await?;
        self.tabs.lock().push_back(OpenTab {
            conversation: conversation.clone(),
            tab: tab.clone(),
            url: None,
            used_at: Instant::now(),
        });
        Ok(tab)
    }

    fn url(&self, conversation: &Conversation) -> Option<Url> {
        self.tabs.lock().iter().find(|open| open.conversation == *conversation)?.url.clone()
    }

    fn set_url(&self, conversation: &Conversation, url: Option<Url>) {
        if let Some(open) =
            self.tabs.lock().iter_mut().find(|open| open.conversation == *conversation)
        {
            open.url = url;
        }
    }
}

struct KillOnDrop(Arc<Browser>);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        if let Ok(mut slot) = self.0.chromium.try_lock() {
            *slot = None;
        }
    }
}

#[async_trait]
impl Integration for Browser {
    fn tools(self: Arc<Self>, turn: &TurnInfo) -> Vec<Tool> {
        let config = self.cx.host.config();
        // A page makes requests of its own, so a browser cannot keep to a list of sites.
        let is_fenced = matches!(turn.principal, Principal::Automation { .. })
            && config.values.safety.unattended.sites.is_some();
        if is_fenced || self.settings().is_none() {
            return Vec::new();
        }
        tools::all(self, (turn.agent.clone(), turn.session.clone()))
    }

    async fn checks(&self, only: Option<&str>) -> Vec<Check> {
        if only.is_some_and(|key| key != KEY) || self.settings().is_none() {
            return Vec::new();
        }
        let attempt = async {
            let profile = self.cx.host.home().staging()?;
            let mut chromium =
                Chromium::start(&self.program()?, profile.path(), &self.cx.host).await?;
            let version = chromium.call(None, "Browser.getVersion", json!({})).await?;
            chromium.close().await;
            Ok(format!("{} runs", version.text("/product")))
        };
        vec![self.cx.check(KEY.into(), attempt).await]
    }
}
