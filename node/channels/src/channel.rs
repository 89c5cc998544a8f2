//! One running channel: its bot, kept connected, and held to the service's rate limits.

use std::time::Duration;

use hansa_host::{Host, chats::ChannelStatus};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::{
    bot::{Bot, Cause, Failure, Inbox, ReplyTarget, Result, ServiceRules},
    cooldown::{Cooldowns, LONGEST_WAIT, backoff},
};

const TRIES: u32 = 5;
/// With their waits, about five minutes: an answer that was paid for outlasts a short outage.
const TRIES_OF_REPLY: u32 = 11;
/// A message that would have to wait longer is given up.
const MAX_COOLDOWN: Duration = Duration::from_secs(2 * 60);
/// A connection that lasts this long resets the backoff.
const STABLE_AFTER: Duration = Duration::from_secs(60);
/// Services ban clients that keep offering a bad token.
const AFTER_DENIAL: Duration = Duration::from_secs(15 * 60);

pub(crate) struct Channel {
    service: &'static str,
    bot: Box<dyn Bot>,
    host: Host,
    status: ChannelStatus,
    cooldowns: Mutex<Cooldowns>,
}

impl Channel {
    pub(crate) fn new(
        host: Host,
        service: &'static str,
        bot: Box<dyn Bot>,
        status: ChannelStatus,
    ) -> Self {
        Self { service, bot, host, status, cooldowns: Mutex::default() }
    }

    pub(crate) fn service(&self) -> &'static str {
        self.service
    }

    pub(crate) fn bot(&self) -> &dyn Bot {
        &*self.bot
    }

    pub(crate) fn rules(&self) -> &'static ServiceRules {
        self.bot.rules()
    }

    /// The service has accepted the bot, which it knows as `name`.
    pub(crate) fn connected(&self, name: &str) {
        self.status.connected(name);
    }

    /// How long a rate limit still keeps messages from `chat`.
    pub(crate) fn cooldown(&self, chat: &str) -> Duration {
        self.cooldowns.lock().wait(chat, Instant::now())
    }

    /// `text` without any secret of the config.
    pub(crate) fn redact(&self, text: &str) -> String {
        self.host.config().redact(text)
    }

    /// Never returns. A reload cuts a wait short, unless the service asked for that wait.
    pub(crate) async fn keep_listening(&self, inbox: &dyn Inbox) {
        let mut reloads = self.host.runtime().reloads();
        let mut failures = 0_u32;
        loop {
            let since = Instant::now();
            let ended = self.bot.listen(inbox).await;
            failures = if since.elapsed() < STABLE_AFTER { failures } else { 0 };
            let mut wait = backoff(failures, rand::random());
            failures = failures.saturating_add(1);
            if let Err(failure) = ended {
                let why = self.describe(&failure);
                tracing::warn!(channel = %self.service, "{why}");
                self.status.failed(&why, failure.cause == Cause::Denied);
                match failure.cause {
                    Cause::RateLimited(asked) => {
                        sleep(asked.max(wait).min(LONGEST_WAIT)).await;
                        continue;
                    }
                    Cause::Denied => wait = AFTER_DENIAL,
                    Cause::Transient | Cause::Refused => {}
                }
            }
            reloads.mark_unchanged();
            drop(tokio::time::timeout(wait, reloads.changed()).await);
        }
    }

    /// Writes to a chat within its rate limit, and retries a failure that may pass. The host's own
    /// messages get fewer tries than replies, because their sender waits for the outcome.
    pub(crate) async fn send_with_retries<T, F: Future<Output = Result<T>>>(
        &self,
        target: &ReplyTarget,
        write: impl Fn() -> F,
    ) -> Result<T> {
        let chat = target.chat.as_str();
        let mut failures = 0;
        let tries = if target.message.is_some() { TRIES_OF_REPLY } else { TRIES };
        let outcome = loop {
            if let Err(failure) = self.wait_for_cooldown(chat).await {
                break Err(failure);
            }
            let outcome = write().await;
            let wait = match outcome.as_ref().err().map(|failure| failure.cause) {
                Some(Cause::RateLimited(wait)) => wait,
                Some(Cause::Transient) => backoff(failures, rand::random()),
                _ => break outcome,
            };
            self.cooldowns.lock().hold(chat, Instant::now(), wait);
            failures += 1;
            if failures == tries {
                break outcome;
            }
        };
        let problem = outcome.as_ref().err().map(|failure| self.describe(failure));
        if let Some(why) = &problem {
            tracing::warn!(channel = %self.service, chat, "a message was not sent: {why}");
        }
        self.status.sent(problem);
        outcome
    }

    async fn wait_for_cooldown(&self, chat: &str) -> Result<()> {
        loop {
            let wait = {
                let mut cooldowns = self.cooldowns.lock();
                let now = Instant::now();
                let wait = cooldowns.wait(chat, now);
                if wait.is_zero() {
                    cooldowns.hold(chat, now, self.bot.rules().gap);
                    return Ok(());
                }
                wait
            };
            if wait > MAX_COOLDOWN {
                let seconds = wait.as_secs();
                return Err(Failure::refused(format!("a rate limit lasts {seconds} s more")));
            }
            sleep(wait).await;
        }
    }

    /// A failure in words that may be shown and logged.
    pub(crate) fn describe(&self, failure: &Failure) -> String {
        self.redact(&failure.to_string())
    }
}
