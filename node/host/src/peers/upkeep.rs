//! The background work that keeps the card true to the models, their servers and the serving.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use hansa_federation::now;
use hansa_models::{Model, Server};
use tokio::time::{sleep, timeout};

use super::Shares;
use crate::runtime::{group_of, probe_all};

/// Copying a skill or importing notes is many changes, and peers need only the last.
const SETTLE: Duration = Duration::from_millis(200);
const FIRST_PROBE_RETRY: Duration = Duration::from_secs(1);
const LAST_PROBE_RETRY: Duration = Duration::from_secs(60);
/// How often a server that has a shared model is asked what it has.
const LOOK_EVERY: Duration = Duration::from_secs(3);
/// In how many of those rounds a server that is only followed is asked once, and a hosted service.
const ROUNDS_IF_UNSHARED: u64 = 3;
const ROUNDS_FOR_SERVICE: u64 = 200;
/// How often the clock is read while an offer is withdrawn until some time.
const CLOCK_EVERY: Duration = Duration::from_secs(60);

impl Shares {
    pub(crate) async fn keep_up(&self) {
        tokio::join!(
            self.keep_publishing(),
            self.keep_probing(),
            self.keep_looking(),
            self.unload_when_paused()
        );
    }

    async fn keep_publishing(&self) {
        let mut pauses = self.serving.pauses();
        let mut published = self.changes();
        loop {
            let reopens = self.peers.next_reopening().await;
            let wait = reopens.map_or(Duration::MAX, |at| at.since(now()).min(CLOCK_EVERY));
            tokio::select! {
                () = self.runtime.abilities_changed() => {}
                () = self.memory_changed.notified() => {}
                () = self.budgets.ran_out() => {}
                _ = pauses.changed() => {}
                () = sleep(wait) => {}
                _ = published.changed() => continue,
            }
            sleep(SETTLE).await;
            self.publish().await;
        }
    }

    /// The card says what each model can do, so their servers are asked after each change, and
    /// again while one is away.
    async fn keep_probing(&self) {
        let mut changes = self.changes();
        let mut retry = FIRST_PROBE_RETRY;
        loop {
            if probe_all(&self.models()).await {
                retry = FIRST_PROBE_RETRY;
                drop(changes.changed().await);
            } else {
                drop(timeout(retry, changes.changed()).await);
                retry = LAST_PROBE_RETRY.min(retry * 2);
            }
        }
    }

    /// With no server that is shared or followed, it only waits for a change.
    async fn keep_looking(&self) {
        let mut changes = self.changes();
        for round in 0_u64.. {
            let config = self.runtime.config();
            let followed = config.followed_groups();
            let shared: BTreeSet<_> =
                self.model_names().iter().map(|it| group_of(it).to_owned()).collect();
            let rounds = |group: &str, server: &Server| match (
                server.is_service(),
                followed.iter().any(|it| it == group),
            ) {
                (false, _) if shared.contains(group) => Some(1),
                (false, true) => Some(ROUNDS_IF_UNSHARED),
                (true, true) => Some(ROUNDS_FOR_SERVICE),
                (_, false) => None,
            };
            if config.models.servers().all(|(group, server)| rounds(group, server).is_none()) {
                drop(changes.changed().await);
                continue;
            }
            let is_due = |group: &str, server: &Server| {
                rounds(group, server).is_some_and(|it| round.is_multiple_of(it))
            };
            tokio::join!(self.runtime.look_at_servers(is_due), sleep(LOOK_EVERY));
        }
    }

    /// Once the last answer has been written, the owner gets the machine's memory back.
    async fn unload_when_paused(&self) {
        let mut pauses = self.serving.pauses();
        while pauses.wait_for(Option::is_none).await.is_ok()
            && pauses.wait_for(Option::is_some).await.is_ok()
        {
            // No job starts once the exchange has the new terms.
            self.publish().await;
            sleep(SETTLE).await;
            self.serving.until_idle().await;
            let config = self.runtime.config();
            for name in
                self.model_names().iter().filter(|name| !config.models.condition(name).is_service)
            {
                if let Ok(model) = config.models.get(name)
                    && self.serving.pause().is_some()
                    && let Err(cause) = model.unload().await
                {
                    tracing::info!(model = name, cause = ?cause.reason, "the model cannot be unloaded");
                }
            }
        }
    }

    fn models(&self) -> Vec<Arc<dyn Model>> {
        let config = self.runtime.config();
        self.model_names().iter().flat_map(|name| config.models.get(name)).collect()
    }
}
