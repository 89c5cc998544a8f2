//! How each channel stands, for `channels`, `status` and `doctor`.

use std::sync::Arc;

use hansa_api::{ChannelReport, ChannelState, Check, Health};
use parking_lot::Mutex;

use super::{Chat, Chats, check_destination};

/// Where a running channel writes how it stands.
#[derive(Clone, Default)]
pub struct ChannelStatus(Arc<Mutex<ChannelReport>>);

impl ChannelStatus {
    /// The service has accepted the channel as `bot`.
    pub fn connected(&self, bot: &str) {
        let mut report = self.0.lock();
        report.state = ChannelState::Connected;
        report.problem = None;
        report.bot = Some(format!("{bot:.100}"));
    }

    /// Connections drop now and then, so a channel is broken only when it cannot make a new one.
    pub fn failed(&self, why: &str, will_last: bool) {
        let mut report = self.0.lock();
        let is_blip = report.state == ChannelState::Connected && !will_last;
        report.state = if is_blip { ChannelState::Connecting } else { ChannelState::Broken };
        report.problem = Some(why.into());
    }

    /// How the last message went.
    pub fn sent(&self, problem: Option<String>) {
        self.0.lock().send_problem = problem;
    }
}

impl Chats {
    /// A fresh record for a channel that is starting. One that it replaces is no longer heard.
    pub fn new_status(&self, service: &str) -> ChannelStatus {
        let status = ChannelStatus::default();
        self.statuses.lock().insert(service.into(), status.clone());
        status
    }

    /// The channels that the config enables.
    pub fn channels(&self) -> Vec<ChannelReport> {
        let config = self.runtime.config();
        let settings = &config.values.channels;
        let statuses = self.statuses.lock();
        let report = |service: &str| {
            let access = settings.access(service).filter(|access| access.enabled)?;
            let last = statuses.get(service).map(|it| it.0.lock().clone()).unwrap_or_default();
            let allowed = access.allowed_chat_ids.clone();
            Some(ChannelReport { name: service.to_string(), allowed, ..last })
        };
        settings.services().filter_map(report).collect()
    }

    /// How each enabled channel stands. It makes no request.
    pub(crate) fn checks(&self) -> Vec<Check> {
        let config = self.runtime.config();
        let settings = &config.values.channels;
        let outputs = &settings.defaults;
        let outputs = [("output", &outputs.output), ("schedulerOutput", &outputs.scheduler_output)];
        let astray = outputs.into_iter().filter_map(|(key, to)| {
            let off =
                Chat::parse(to, &config).ok().filter(|chat| !settings.is_enabled(chat.service()));
            let off = off.map(|chat| format!("the channel {} is not enabled", chat.service()));
            Some(Check {
                subject: format!("channels.defaults.{key}"),
                health: Health::Fault,
                finding: off.or(check_destination(to, &config, self.runtime.home())
                    .err()
                    .map(|error| error.to_string()))?,
                next_step: Some(
                    "set it to logs, to one of outputs, or to a chat of an enabled channel".into(),
                ),
            })
        });
        self.channels().into_iter().map(check).chain(astray).collect()
    }
}

fn check(ChannelReport { name, state, bot, problem, send_problem, .. }: ChannelReport) -> Check {
    let (health, finding, next_step) = match (state, send_problem) {
        (ChannelState::Connected, None) => {
            (Health::Ok, format!("connected as {}", bot.unwrap_or_default()), None)
        }
        (ChannelState::Connected, Some(why)) => (
            Health::Warning,
            format!("its last message was not sent: {why}"),
            Some("check that the bot is in that chat, and may write there".into()),
        ),
        (ChannelState::Connecting, _) => (
            Health::Warning,
            problem.map_or("connecting".into(), |why| format!("connecting again: {why}")),
            Some("look again in a moment".into()),
        ),
        (ChannelState::Broken, _) => (
            Health::Fault,
            problem.unwrap_or_default(),
            Some(format!(
                "check channels.{name} and the network; `hansa agent reload` tries again now"
            )),
        ),
    };
    Check { subject: format!("channel {name}"), health, finding, next_step }
}
