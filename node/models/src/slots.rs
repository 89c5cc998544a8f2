//! Keeps calls here until the model has a slot for them, and lets its owner's go first. In a server's
//! own queue they would hear nothing, and that would count as the model's silence.

use std::{num::NonZeroU16, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::Caller;

#[derive(Default)]
pub(crate) struct Slots(Mutex<Option<Arc<Queue>>>);

struct Queue {
    count: NonZeroU16,
    free: Arc<Semaphore>,
    /// Peers' calls wait here, so that only the first of them is in the queue for a slot.
    peers: tokio::sync::Mutex<()>,
    /// Each of the owner's calls holds a clone while it waits.
    owners: Arc<()>,
}

impl Slots {
    /// Waits in turn for one of `count` slots, which is held until the permit is dropped.
    pub(crate) async fn take(
        &self,
        count: NonZeroU16,
        is_for_peer: bool,
        caller: &Caller,
    ) -> Option<OwnedSemaphorePermit> {
        let Queue { free, peers, owners, .. } = &*self.queue(count);
        if let Ok(slot) = free.clone().try_acquire_owned() {
            return Some(slot);
        }
        caller.notice(format!("all the model's slots ({count}) are busy, so the call waits")).await;
        if !is_for_peer {
            let _waiting = owners.clone();
            return free.clone().acquire_owned().await.ok();
        }
        let _first = peers.lock().await;
        loop {
            // Dropping the slot passes it to the owner's call that came later.
            let slot = free.clone().acquire_owned().await.ok()?;
            if Arc::strong_count(owners) == 1 || free.available_permits() > 0 {
                return Some(slot);
            }
            drop(slot);
            tokio::task::yield_now().await;
        }
    }

    /// Another count means that the server has restarted, which ended the calls that it had.
    fn queue(&self, count: NonZeroU16) -> Arc<Queue> {
        let mut queue = self.0.lock();
        queue.take_if(|old| old.count != count);
        let new = || {
            let free = Semaphore::new(count.get().into()).into();
            Queue { count, free, peers: tokio::sync::Mutex::default(), owners: Arc::default() }
                .into()
        };
        queue.get_or_insert_with(new).clone()
    }
}
