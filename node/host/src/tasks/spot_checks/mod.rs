//! Tests peers' answers against a copy of their model: when this host is idle, or when its owner asks.

mod case;
mod checking;
mod evidence;
mod probes;

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use case::Case;
pub(super) use case::observe;
use checking::Outcome;
use hansa_api::{Error, Result, SpotCheck};
use hansa_federation::now;
use hansa_protocol::NodeId;
use tokio::{
    sync::Mutex,
    time::{sleep, timeout},
};

use super::{Services, running::RunningTasks};
use crate::verdicts::{OfferKey, PaidTask};

/// A conversation's next turn usually comes sooner.
const IDLE_FOR: Duration = Duration::from_secs(2);
/// How soon a check gives way to a task.
const YIELD_WITHIN: Duration = Duration::from_millis(100);
/// For tasks that wait for a checker, or for the next day's budget.
const RETRY_AFTER: Duration = Duration::from_secs(30);

/// What tests peers' answers. The verdicts themselves are in [`Peers`](crate::peers::Peers).
pub struct SpotChecks<'a> {
    services: &'a Services,
    running: &'a RunningTasks,
    checking: &'a Mutex<()>,
}

impl<'a> SpotChecks<'a> {
    pub(super) fn new(
        services: &'a Services,
        running: &'a RunningTasks,
        checking: &'a Mutex<()>,
    ) -> Self {
        Self { services, running, checking }
    }

    /// Runs the checks that are due for one member or for all, and returns the verdicts.
    pub async fn run_due(&self, peer: Option<&str>) -> Result<Vec<SpotCheck>> {
        let peers = &self.services.peers;
        self.services.lifecycle.until_paused()?;
        let only = peer.map(|typed| peers.find(typed)).transpose()?;
        let due = peers.verdicts.due.all().into_iter();
        for task in due.filter(|task| only.is_none_or(|only| only == task.offer.peer)) {
            self.check(task, false).await;
        }
        peers.verdicts.write().await?;
        peers.spot_checks(peer)
    }

    /// Forgets all that was found of a member's models, or of one. They are checked as new ones.
    pub async fn clear(&self, peer: &str, model: Option<&str>) -> Result<Vec<SpotCheck>> {
        let peers = &self.services.peers;
        self.known_offers(peers.find_other(peer)?, model)?
            .iter()
            .for_each(|key| peers.verdicts.clear(key));
        peers.verdicts.write().await?;
        peers.spot_checks(Some(peer))
    }

    fn known_offers(&self, peer: NodeId, model: Option<&str>) -> Result<Vec<OfferKey>> {
        let peers = &self.services.peers;
        let mut models = peers.verdicts.models_of(peer);
        models.retain(|it| is_meant(model, it));
        if models.is_empty() {
            let what = model.map_or("any model".into(), |model| format!("{model:.200}"));
            return Err(Error::not_found(format!(
                "nothing has been found of {what} on {}",
                peers.name_of(peer)
            )));
        }
        Ok(models.into_iter().map(|model| OfferKey { peer, model }).collect())
    }

    /// With no task due, it only waits for one.
    pub(crate) async fn keep_checking(&self) {
        let due = &self.services.peers.verdicts.due;
        loop {
            let wait = if due.all().is_empty() { Duration::MAX } else { RETRY_AFTER };
            drop(timeout(wait, due.until_added()).await);
            sleep(IDLE_FOR).await;
            for task in due.all() {
                while due.has(task.order) && !self.is_idle() {
                    sleep(IDLE_FOR).await;
                }
                self.check(task, true).await;
            }
        }
    }

    fn is_idle(&self) -> bool {
        let Services { lifecycle, serving, .. } = self.services;
        self.running.count() == 0 && serving.is_free() && !lifecycle.is_paused()
    }

    /// Checks a task, unless it must wait for a checker or for the budget.
    async fn check(&self, task: Arc<PaidTask>, gives_way: bool) {
        let _checking = self.checking.lock().await;
        let config = self.services.runtime.config();
        let verdicts = &self.services.peers.verdicts;
        let settings = &config.values.federation.spot_checks;
        if settings.rate == 0.0 {
            verdicts.due.retain(|_| false);
        }
        let left = settings.daily_tokens.saturating_sub(verdicts.spent(now().day()));
        let is_charged = task.is_charged.load(Ordering::Relaxed);
        if !verdicts.due.has(task.order) || (!is_charged && task.tokens() > left) {
            return;
        }
        let sought = case::sought(&task);
        let checkers = self.checkers(&sought, task.is_probe, &config).await;
        let Some(first) = checkers.first() else { return };
        // A member's work is paid for, and takes nothing of this machine.
        let gives_way = gives_way && first.host == self.services.peers.me();
        let examining = async {
            let case = Case::of(&task.request, &task.result, task.usage)?;
            if !task.is_charged.swap(true, Ordering::Relaxed) {
                verdicts.spend(now().day(), task.tokens());
            }
            self.examine(&case, &sought, &checkers, &config).await
        };
        let busy = async {
            while self.is_idle() {
                sleep(YIELD_WITHIN).await;
            }
        };
        tokio::select! {
            outcome = examining => self.record(task.clone(), outcome),
            () = busy, if gives_way => {}
        }
    }

    fn record(&self, task: Arc<PaidTask>, outcome: Result<Outcome, String>) {
        let verdicts = &self.services.peers.verdicts;
        // It may have been deleted or cleared meanwhile.
        if !verdicts.due.has(task.order) {
            return;
        }
        verdicts.due.retain(|other| other.order != task.order);
        let is_miss = outcome.as_ref().is_ok_and(|it| it.miss().is_some());
        verdicts.update(&task.offer, |history| match outcome {
            Ok(Outcome { findings, checked_by }) => {
                history.record.add_check(&findings);
                history.probes += u64::from(task.is_probe);
                history.checked_by = checked_by;
                history.problem = None;
            }
            Err(why) => history.problem = Some(format!("{why:.300}")),
        });
        if is_miss {
            verdicts.keep_miss(task);
        }
    }
}

/// Whether a name that may lack its group or end in `@PEER`, or no name, means this model.
fn is_meant(typed: Option<&str>, model: &str) -> bool {
    let typed = typed.and_then(|typed| typed.split('@').next());
    typed.is_none_or(|typed| hansa_models::names::distance(typed, model).is_some())
}
