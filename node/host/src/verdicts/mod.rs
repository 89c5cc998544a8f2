//! What spot checks have found of peers' offers, and the tasks that wait for a check. The rules are in
//! the crate `spotcheck`, and the checking is in `tasks/spot_checks`.

mod due;
mod tables;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

pub(crate) use due::{DueTasks, PaidTask};
use hansa_api::Result;
use hansa_protocol::{Alarm, NodeId, TaskId, Verdict};
use hansa_spotcheck::{Evidence, Record};
use hansa_store::{Database, Schema};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
pub(crate) use tables::{StoredMiss, delete_task};
use tokio::sync::Notify;

pub(crate) const SCHEMAS: &[Schema] = &[tables::SCHEMA];

/// One provider's model.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct OfferKey {
    pub(crate) peer: NodeId,
    pub(crate) model: String,
}

/// All that is kept of one offer.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct OfferHistory {
    pub(crate) record: Record,
    /// How many of its checks were of prompts that this host made.
    pub(crate) probes: u64,
    pub(crate) checked_by: Vec<String>,
    /// Why the last check could not be made.
    pub(crate) problem: Option<String>,
    /// What the offer stated at its last task.
    pub(crate) digest: Option<String>,
    /// Whether the owner has heard that it failed.
    is_told: bool,
}

impl OfferHistory {
    /// Another file does not inherit the passes of the last. Doubts stay.
    pub(crate) fn follow_digest(&mut self, digest: Option<String>) {
        if self.digest != digest && self.record.ground().verdict() == Verdict::Passing {
            *self = Self::default();
        }
        self.digest = digest;
    }
}

/// The offers that are doubtful or have failed.
#[derive(Default)]
pub(crate) struct Distrusted(Vec<(OfferKey, Verdict)>);

impl Distrusted {
    pub(crate) fn verdict(&self, peer: NodeId, model: &str) -> Option<Verdict> {
        self.0.iter().find(|(key, _)| key.peer == peer && key.model == model).map(|(_, it)| *it)
    }
}

#[derive(Default)]
struct State {
    offers: BTreeMap<OfferKey, OfferHistory>,
    distrusted: Arc<Distrusted>,
    /// A UTC day, and the tokens checked in it.
    spent: (u64, u64),
    unwritten_offers: BTreeSet<OfferKey>,
    unwritten_misses: Vec<Arc<PaidTask>>,
}

impl State {
    fn list_distrusted(&mut self) {
        let verdicts = self.offers.iter().map(|(key, it)| (key, it.record.ground().verdict()));
        let bad = verdicts.filter(|(_, it)| matches!(it, Verdict::Doubtful | Verdict::Failed));
        self.distrusted = Distrusted(bad.map(|(key, it)| (key.clone(), it)).collect()).into();
    }
}

/// Changes are written a moment late, so that they add no commit to a call.
pub(crate) struct Verdicts {
    db: Database,
    state: Arc<Mutex<State>>,
    pub(crate) due: DueTasks,
    /// Notified when there is something to write. It has one listener.
    pub(crate) changed: Notify,
}

impl Verdicts {
    pub(crate) fn new(db: Database) -> Self {
        Self { db, state: Arc::default(), due: DueTasks::default(), changed: Notify::new() }
    }

    pub(crate) async fn load(&self) -> Result<()> {
        let (offers, spent) = self.db.write(tables::load).await?;
        let mut state = self.state.lock();
        *state = State { offers, spent, ..State::default() };
        state.list_distrusted();
        Ok(())
    }

    pub(crate) fn history(&self, key: &OfferKey) -> OfferHistory {
        self.state.lock().offers.get(key).cloned().unwrap_or_default()
    }

    /// The models of `peer` of which anything is known.
    pub(crate) fn models_of(&self, peer: NodeId) -> Vec<String> {
        let offers = &self.state.lock().offers;
        offers.keys().filter(|key| key.peer == peer).map(|key| key.model.clone()).collect()
    }

    pub(crate) fn distrusted(&self) -> Arc<Distrusted> {
        self.state.lock().distrusted.clone()
    }

    pub(crate) fn update<T>(
        &self,
        key: &OfferKey,
        change: impl FnOnce(&mut OfferHistory) -> T,
    ) -> T {
        let mut state = self.state.lock();
        let history = state.offers.entry(key.clone()).or_default();
        let before = history.record.ground().verdict();
        let outcome = change(history);
        let verdict = history.record.ground().verdict();
        if verdict != before {
            state.list_distrusted();
            if verdict == Verdict::Failed {
                tracing::warn!(peer = %key.peer, model = ?key.model, "an offer has failed its spot checks");
                self.due.retain(|task| task.offer != *key);
            }
        }
        state.unwritten_offers.insert(key.clone());
        self.changed.notify_one();
        outcome
    }

    /// Counts a task that came with no promise of a trace, if its offer has made one before.
    pub(crate) fn add_unpromised(&self, key: &OfferKey) {
        if self.state.lock().offers.contains_key(key) {
            self.update(key, |history| history.record.add_unpromised());
        }
    }

    /// Keeps a task as evidence.
    pub(crate) fn keep_miss(&self, task: Arc<PaidTask>) {
        let misses = &mut self.state.lock().unwritten_misses;
        if misses.iter().filter(|it| it.offer == task.offer).count() < Evidence::EXHIBITS {
            misses.push(task);
            self.changed.notify_one();
        }
    }

    /// An offer's last misses.
    pub(crate) async fn misses(&self, key: OfferKey) -> Result<Vec<StoredMiss>> {
        self.write().await?;
        Ok(self.db.read(move |db| tables::misses(db, &key)).await?)
    }

    /// Forgets all about an offer.
    pub(crate) fn clear(&self, key: &OfferKey) {
        self.due.retain(|task| task.offer != *key);
        let mut state = self.state.lock();
        state.offers.remove(key);
        state.unwritten_misses.retain(|task| task.offer != *key);
        state.unwritten_offers.insert(key.clone());
        state.list_distrusted();
        self.changed.notify_one();
    }

    /// Drops what memory holds of tasks that are being deleted.
    pub(crate) fn forget_tasks(&self, tasks: &[TaskId]) {
        self.due.retain(|it| !tasks.contains(&it.task));
        self.state.lock().unwritten_misses.retain(|it| !tasks.contains(&it.task));
    }

    /// How many tokens have been checked on `day`.
    pub(crate) fn spent(&self, day: u64) -> u64 {
        let (counted, tokens) = self.state.lock().spent;
        if counted == day { tokens } else { 0 }
    }

    pub(crate) fn spend(&self, day: u64, tokens: u64) {
        let total = self.spent(day).saturating_add(tokens);
        self.state.lock().spent = (day, total);
        self.changed.notify_one();
    }

    /// The offers that have failed since this was last asked.
    pub(crate) fn take_untold(&self) -> Vec<OfferKey> {
        let distrusted = self.distrusted();
        let failed = distrusted.0.iter().filter(|(_, verdict)| *verdict == Verdict::Failed);
        let untold = failed.map(|(key, _)| key).filter(|key| {
            !self.history(key).is_told
                && self.update(key, |it| !std::mem::replace(&mut it.is_told, true))
        });
        untold.cloned().collect()
    }

    pub(crate) fn alarms(&self) -> Vec<Alarm> {
        let offers = &self.state.lock().offers;
        let raised = offers.iter().filter(|(_, history)| history.record.ground().is_alarm());
        let alarms = raised.map(|(key, OfferHistory { record, .. })| Alarm {
            provider: key.peer,
            model: key.model.clone(),
            has_failed: record.ground().verdict() == Verdict::Failed,
            checked: record.checked(),
            misses: record.misses(),
        });
        alarms.collect()
    }

    pub(crate) async fn write(&self) -> Result<()> {
        let state = self.state.clone();
        // Taken on the database's thread, so that no deletion comes between the taking and the write.
        let written = self.db.write(move |db| {
            let mut state = state.lock();
            let keys = std::mem::take(&mut state.unwritten_offers).into_iter();
            let offers: Vec<_> = keys.map(|key| (state.offers.get(&key).cloned(), key)).collect();
            let misses = std::mem::take(&mut state.unwritten_misses);
            let spent = state.spent;
            drop(state);
            offers.iter().try_for_each(|(history, key)| tables::put(db, key, history.as_ref()))?;
            misses.iter().try_for_each(|task| tables::put_miss(db, task))?;
            tables::put_spent(db, spent)
        });
        let unstored = |_: &_| {
            let state = &mut *self.state.lock();
            state.unwritten_offers.extend(state.offers.keys().cloned());
        };
        Ok(written.await.inspect_err(unstored)?)
    }
}
