//! When model servers are asked what their models can do: before a model is used or listed, and
//! for a shared one as soon as its server answers, since the card must say it.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use hansa_models::Model;
use tokio::time::timeout;

use crate::Host;

/// How long a list of models waits for a slow server.
const PATIENCE: Duration = Duration::from_secs(2);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LAST_RETRY: Duration = Duration::from_secs(60);

impl Host {
    /// Waits a little for each server that has not yet said what its models can do.
    pub async fn probe_models(&self) {
        self.probe_briefly(self.local().models.by_name.values().flatten().cloned().collect()).await;
    }

    /// The probes go on after the wait, so that the next caller finds them done.
    pub(crate) async fn probe_briefly(&self, models: Vec<Arc<dyn Model>>) {
        let (done, waiting) = tokio::sync::oneshot::channel();
        self.spawn(async move { _ = done.send(are_all_known(&models).await) });
        drop(timeout(PATIENCE, waiting).await);
    }

    /// Probes the shared models after each change, and again while a server is away.
    pub(crate) async fn keep_probing(&self) {
        let mut changes = self.0.grants.subscribe();
        let mut retry = FIRST_RETRY;
        loop {
            if are_all_known(&self.shared_models().await.unwrap_or_default()).await {
                retry = FIRST_RETRY;
                drop(changes.changed().await);
            } else {
                drop(timeout(retry, changes.changed()).await);
                retry = LAST_RETRY.min(retry * 2);
            }
        }
    }
}

async fn are_all_known(models: &[Arc<dyn Model>]) -> bool {
    join_all(models.iter().map(|model| model.probe())).await.iter().all(Result::is_ok)
}
