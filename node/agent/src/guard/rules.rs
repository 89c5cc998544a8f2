//! The owner's rules for untrusted text.

use std::collections::BTreeMap;

use hansa_config_schema::{choice, section};
use reqwest::Url;
use serde::Deserialize;

use crate::{Risk, Tool, addresses::is_site};

section! {
    /// The keys under `safety`.
    #[derive(Clone)]
    pub struct Safety {
        /// Whether a risky call waits for the owner once its task has read text from outside.
        pub guard: bool,
        /// What does not wait, even then.
        pub allow: Allowed,
        /// The bounds of schedules, workflows and webhooks.
        pub unattended: Unattended,
        /// The model that reads text from outside first.
        pub screen: ScreenSettings,
        /// Lists of tools, which an agent can name as its profile.
        pub profiles: BTreeMap<String, Vec<String>>,
    }
}

section! {
    /// The targets that need no approval.
    #[derive(Clone)]
    pub struct Allowed {
        /// Sites, with all under them.
        pub sites: Vec<String>,
        /// How many addresses a task may fetch that it was given, and did not make up.
        pub links: u32 = 10,
        /// Commands, each whole.
        pub commands: Vec<String>,
        /// The members whose agents may be handed a task.
        pub peers: Vec<String>,
        /// Tools, whatever they are asked.
        pub tools: Vec<String>,
    }
}

section! {
    /// The bounds of work that runs without its owner.
    #[derive(Clone)]
    pub struct Unattended {
        /// The only sites that it may fetch.
        pub sites: Option<Vec<String>>,
        /// How many runs each schedule or webhook may start within an hour.
        pub runs_per_hour: Option<u32> as POSITIVE,
    }
}

section! {
    /// The model that reads text from outside first.
    #[derive(Clone)]
    pub struct ScreenSettings {
        /// Without one, nothing is screened.
        pub model: Option<String>,
        /// What happens to a text that it suspects.
        pub action: ScreenAction = "flag",
    }
}

/// What happens to a text that the screen suspects, or cannot judge.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ScreenAction {
    /// The agent gets it with a warning.
    Flag,
    /// The agent does not get it.
    Block,
}

choice!(ScreenAction);

impl Allowed {
    pub(crate) fn has_site_of(&self, url: &Url) -> bool {
        url.host_str().is_some_and(|host| self.sites.iter().any(|site| is_site(site, host)))
    }

    /// Whether the owner has listed `tool`, or the target of its call.
    pub(crate) fn covers(&self, tool: &Tool, risk: &Risk) -> bool {
        tool.is_in(&self.tools)
            || match risk {
                Risk::None => true,
                Risk::Fetch(url) | Risk::Page(url) => self.has_site_of(url),
                Risk::Command(command) => {
                    self.commands.iter().any(|it| it.trim() == command.trim())
                }
                Risk::Peer(name) => {
                    self.peers.iter().any(|it| it.trim().to_lowercase() == name.to_lowercase())
                }
                Risk::Visit(_) | Risk::Other => false,
            }
    }
}
