//! Runs the [`Exchange`] on the database's thread, for the inputs that need storage.

use std::sync::Arc;

use hansa_ledger::Tables;
use hansa_protocol::{Charter, HostKey, Sealer, Verified};
use hansa_store::{Database, StoreError};
use tokio::sync::{Mutex, Notify};

use crate::{
    Terms,
    exchange::{Effect, Exchange, Input},
    now,
};

/// The exchange, as its driver and the database's thread share it. That thread holds it while it
/// handles inputs, and not while it waits for the disk.
pub(crate) struct SharedExchange {
    pub(crate) state: Mutex<ExchangeState>,
    /// Fires when the database's thread has left early effects.
    pub(crate) has_early: Notify,
}

pub(crate) struct ExchangeState {
    pub(crate) exchange: Exchange,
    /// The effects that wait for no commit. They are under the same lock so that a result's text
    /// keeps its order, whichever thread sent it.
    pub(crate) early: Vec<Effect>,
}

/// All that is needed to open the ledger's tables.
#[derive(Clone)]
pub(crate) struct LedgerStore {
    pub(crate) db: Database,
    pub(crate) key: HostKey,
    pub(crate) charter: Verified<Charter>,
    pub(crate) sealer: Sealer,
}

impl LedgerStore {
    pub(crate) async fn load(&self, terms: Arc<Terms>) -> Result<Arc<SharedExchange>, StoreError> {
        let Self { db, key, charter, sealer } = self.clone();
        let loading = db.write(move |db| {
            let mut tables = Tables::new(db, key.id(), &sealer);
            Exchange::load(key, &charter, terms, rand::random(), now(), &mut tables)
        });
        let state = Mutex::new(ExchangeState { exchange: loading.await?, early: Vec::new() });
        Ok(Arc::new(SharedExchange { state, has_early: Notify::new() }))
    }

    /// Handles the inputs in one transaction. The effects that are not early come only with its
    /// commit, so none can run ahead of the disk.
    pub(crate) fn commit(
        &self,
        shared: Arc<SharedExchange>,
        inputs: Vec<Input>,
    ) -> impl Future<Output = Result<Vec<Effect>, StoreError>> + use<> {
        let (db, me, sealer) = (self.db.clone(), self.key.id(), self.sealer.clone());
        // While writes fail, a model that started early would work for nothing, order after order.
        let is_failing = db.failure().is_some();
        let is_early = move |effect: &mut Effect| {
            effect.is_early() && !(is_failing && matches!(effect, Effect::Run(_)))
        };
        let handle = move |db: &_| {
            let mut tables = Tables::new(db, me, &sealer);
            let mut effects = Vec::new();
            let mut state = shared.state.blocking_lock();
            for input in inputs {
                effects.extend(state.exchange.handle(now(), input, &mut tables)?);
            }
            state.early.extend(effects.extract_if(.., is_early));
            let has_early = !state.early.is_empty();
            drop(state);
            if has_early {
                shared.has_early.notify_one();
            }
            Ok(effects)
        };
        async move { db.write(handle).await }
    }
}
