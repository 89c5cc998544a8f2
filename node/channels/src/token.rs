//! A token that a service gives out for an app's secret, and that expires.

use std::time::Duration;

use tokio::{sync::Mutex, time::Instant};

use crate::bot::Result;

/// QQ gives out a new token only within the last minute of the old one.
const EARLY: Duration = Duration::from_secs(45);
const LONGEST: Duration = Duration::from_secs(2 * 60 * 60);
/// How often a bot that has only a hook checks that its login still works.
pub(crate) const CHECK: Duration = Duration::from_secs(5 * 60);

#[derive(Default)]
pub(crate) struct Token(Mutex<Option<(String, Instant)>>);

impl Token {
    /// The token. If none is valid, `fetch` gives a new one and its lifetime in seconds.
    pub(crate) async fn get(
        &self,
        fetch: impl Future<Output = Result<(String, u64)>>,
    ) -> Result<String> {
        let mut held = self.0.lock().await;
        if let Some((token, _)) = held.as_ref().filter(|(_, until)| Instant::now() < *until) {
            return Ok(token.clone());
        }
        let (token, life) = fetch.await?;
        let life = Duration::from_secs(life).min(LONGEST).saturating_sub(EARLY);
        *held = Some((token.clone(), Instant::now() + life));
        Ok(token)
    }

    /// The service no longer takes `token`.
    pub(crate) async fn forget(&self, token: &str) {
        self.0.lock().await.take_if(|(held, _)| held == token);
    }
}
