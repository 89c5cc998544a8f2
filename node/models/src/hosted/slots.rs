//! Keeps calls here until the server has a slot for them. In the server's own queue they would
//! hear nothing, and that would count as the model's silence.

use std::{num::NonZeroU16, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::Caller;

#[derive(Default)]
pub(super) struct Slots(Mutex<Option<(NonZeroU16, Arc<Semaphore>)>>);

impl Slots {
    /// Waits in turn for one of `count` slots, which is held until the permit is dropped.
    pub(super) async fn take(
        &self,
        count: NonZeroU16,
        caller: &Caller,
    ) -> Option<OwnedSemaphorePermit> {
        let free = self.free(count);
        if let Ok(slot) = free.clone().try_acquire_owned() {
            return Some(slot);
        }
        caller.notice(format!("all the model's slots ({count}) are busy, so the call waits")).await;
        free.acquire_owned().await.ok()
    }

    /// Another count means that the server has restarted, which ended the calls that it had.
    fn free(&self, count: NonZeroU16) -> Arc<Semaphore> {
        let mut slots = self.0.lock();
        slots.take_if(|(known, _)| *known != count);
        slots.get_or_insert_with(|| (count, Semaphore::new(count.get().into()).into())).1.clone()
    }
}
