//! Owns the background tasks of the channels, so that all of them end at shutdown.

use std::time::Duration;

use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// Clones share their tasks.
#[derive(Clone, Default)]
pub(crate) struct Spawner {
    tasks: TaskTracker,
    abort: CancellationToken,
}

impl Spawner {
    pub(crate) fn spawn(&self, task: impl Future + Send + 'static) {
        let abort = self.abort.clone();
        self.tasks.spawn(async move { drop(abort.run_until_cancelled(task).await) });
    }

    /// Waits up to `grace` for the tasks to end, and then aborts the rest.
    pub(crate) async fn shutdown(&self, grace: Duration) {
        self.tasks.close();
        drop(tokio::time::timeout(grace, self.tasks.wait()).await);
        self.abort.cancel();
        self.tasks.wait().await;
    }
}
