//! What makes an agent a household's assistant: mail, calendars, a browser, monitors, outputs and storage.
//!
//! Each part is an [`Integration`] with a key of its own in the config. It opens nothing and offers
//! no tool until that key has an entry. Each user has all of them, for their own home.

mod actions;
mod background;
mod browser;
mod calendar;
mod context;
mod entries;
pub mod forms;
mod http;
mod mail;
mod mcp;
mod monitors;
mod oauth;
mod outputs;
mod sections;
mod storage;
mod sync;
mod tables;
mod text;

use std::sync::Arc;

use hansa_automation::Automation;
use hansa_config::{Config, Extension};
use hansa_host::{Host, integrations::Integration};
pub use monitors::{MonitorReport, Monitors};
pub use oauth::Logins;
pub use outputs::{Subscription, WebPush};
pub use storage::Bucket;

use crate::{context::Context, entries::is_used};

/// What this crate keeps in a home.
pub const EXTENSION: Extension = Extension {
    schemas: &[tables::SCHEMA],
    sections: sections::ALL,
    tools: &[
        mail::TOOLS,
        calendar::TOOLS,
        browser::TOOLS,
        storage::TOOLS,
        actions::TOOLS,
        background::TOOLS,
    ],
    check_config: sections::check_config,
    needs_guard,
    outputs: outputs::names,
    mcp_token: oauth::mcp_token,
    after_restore: tables::start_from_now,
    ..Extension::EMPTY
};

fn needs_guard(config: &Config) -> bool {
    is_used::<mail::Account>(config)
        || is_used::<calendar::Account>(config)
        || is_used::<monitors::Monitor>(config)
        || browser::is_enabled(config)
}

/// The parts that the gateway calls. They stop with the host. Clones are handles to the same ones.
#[derive(Clone)]
pub struct Assistant {
    /// The OAuth logins that have begun.
    pub logins: Arc<Logins>,
    /// The pages and feeds that are watched.
    pub monitors: Arc<Monitors>,
    /// The browsers that get notifications.
    pub web_push: WebPush,
}

impl Assistant {
    /// Adds every part to `parts`, to attach to the host, whose home has [`EXTENSION`].
    pub fn start(
        host: &Host,
        automation: &Automation,
        parts: &mut Vec<Arc<dyn Integration>>,
    ) -> Self {
        let cx = Context::new(host, automation);
        let monitors = Monitors::start(&cx);
        parts.extend([
            calendar::Calendars::new(&cx) as Arc<dyn Integration>,
            mail::Mail::start(&cx),
            monitors.clone(),
            browser::Browser::new(&cx),
            outputs::Outputs::new(&cx),
            storage::Storage::new(&cx),
            sync::Syncing::start(&cx),
            actions::Actions::new(&cx),
            background::Background::new(&cx),
            Arc::new(mcp::McpServers(cx.clone())),
        ]);
        let logins = Logins::new(&cx, oauth_client);
        Self { logins, monitors, web_push: WebPush::new(&cx) }
    }
}

/// How the entry `name` of a section logs in.
fn oauth_client(cx: &Context, section: &str, name: &str) -> anyhow::Result<oauth::Client> {
    match section {
        "mail" => cx.entry::<mail::Account>(name)?.oauth_client(name),
        "calendars" => cx.entry::<calendar::Account>(name)?.oauth_client(name),
        _ => anyhow::bail!("only mail.NAME, calendars.NAME and mcp.servers.NAME have logins"),
    }
}
