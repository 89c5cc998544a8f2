//! Whether the host takes work, and the background tasks that end with it.

use futures::FutureExt;
use hansa_api::{Error, NextStep, Result};
use parking_lot::Mutex;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub(crate) const STOPPING: &str = "this host is stopping; try again when it is back";

/// Running, paused, draining or stopping.
#[derive(Default)]
pub struct Lifecycle {
    spawned: TaskTracker,
    /// The parent of every task's token. It is cancelled for as long as the host is paused.
    pause: Mutex<CancellationToken>,
    /// Held while a pause begins or ends, so that the disk says what the last of them did.
    switching: tokio::sync::Mutex<()>,
    draining: CancellationToken,
    stopping: CancellationToken,
}

impl Lifecycle {
    /// Runs `work` until the host stops. It is then dropped and not cancelled, so an order that it
    /// was waiting for is collected at the next start.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.spawned.spawn(self.stopping.clone().run_until_cancelled_owned(work).map(drop));
    }

    /// Is cancelled when the host stops.
    pub fn stopping(&self) -> &CancellationToken {
        &self.stopping
    }

    /// Whether the owner has paused the host.
    pub fn is_paused(&self) -> bool {
        self.pause.lock().is_cancelled()
    }

    /// A token that the next pause cancels, or that the present one has.
    pub fn pause_token(&self) -> CancellationToken {
        self.pause.lock().child_token()
    }

    /// The same for new work, which a paused host refuses.
    pub fn until_paused(&self) -> Result<CancellationToken> {
        let paused = || Error::refused("this host is paused").with_next_step(NextStep::Resume);
        Some(self.pause_token()).filter(|token| !token.is_cancelled()).ok_or_else(paused)
    }

    pub(crate) async fn switching(&self) -> tokio::sync::MutexGuard<'_, ()> {
        self.switching.lock().await
    }

    pub(crate) fn pause(&self) {
        self.pause.lock().cancel();
    }

    pub(crate) fn resume(&self) {
        let mut pause = self.pause.lock();
        if pause.is_cancelled() {
            *pause = CancellationToken::new();
        }
    }

    pub(crate) fn start_draining(&self) {
        self.draining.cancel();
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.draining.is_cancelled()
    }

    /// Returns once all that was spawned has been dropped.
    pub(crate) async fn stop(&self) {
        self.stopping.cancel();
        self.spawned.close();
        self.spawned.wait().await;
    }
}

/// Runs work on files where it holds up no other task.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)?
}
