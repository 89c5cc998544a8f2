//! When the next request may go: to one chat, and to a service that has failed.

use std::{collections::HashMap, time::Duration};

use tokio::time::Instant;

/// No wait that a service asks for is taken to be longer.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(24 * 60 * 60);

/// The earliest time for each chat. Those that have passed are dropped.
#[derive(Default)]
pub(crate) struct Cooldowns(HashMap<String, Instant>);

impl Cooldowns {
    /// How long a message to `chat` must wait.
    pub(crate) fn wait(&self, chat: &str, now: Instant) -> Duration {
        self.0.get(chat).map_or(Duration::ZERO, |until| until.saturating_duration_since(now))
    }

    pub(crate) fn hold(&mut self, chat: &str, now: Instant, wait: Duration) {
        self.0.retain(|_, until| now < *until);
        let until = self.0.entry(chat.into()).or_insert(now);
        *until = (*until).max(now + wait.min(LONGEST_WAIT));
    }
}

/// Doubles from about a second to about a minute. `jitter` is between 0 and 1.
pub(crate) fn backoff(failures: u32, jitter: f64) -> Duration {
    Duration::from_secs(1 << failures.min(6)).mul_f64(0.75 + jitter / 4.0)
}
