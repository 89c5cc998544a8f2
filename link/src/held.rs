//! The latest requests that crossed one link in one direction, which later ones may differ from.
//!
//! Both ends keep them by the same rule, so they nearly always agree. They are in memory only and
//! go with their link, so no peer can name another's.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use hansa_protocol::{Blob, TaskId};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const MAX_REQUESTS: usize = 64;
const MAX_BYTES: usize = 16 << 20;
const MAX_BYTES_ON_ALL_LINKS: usize = 64 << 20;
/// Only a link's latest few requests may take the last of that, so that busy links leave some.
const RESERVE_BYTES: usize = 16 << 20;
const LATEST_REQUESTS: usize = 4;
const LIFETIME: Duration = Duration::from_secs(10 * 60);
/// A sender stops using a request sooner, so that it does not lapse while the next is on its way.
const USEFUL_FOR: Duration = Duration::from_secs(9 * 60);
/// Reading a base takes time, which a request much shorter than it does not repay.
const LONGEST_BASE_RATIO: usize = 4;

/// The memory that all of a host's links share for their held requests.
#[derive(Clone)]
pub struct HeldMemory(Arc<Semaphore>);

impl Default for HeldMemory {
    fn default() -> Self {
        Self(Semaphore::new(MAX_BYTES_ON_ALL_LINKS).into())
    }
}

struct Request {
    task: TaskId,
    bytes: Blob,
    since: Instant,
    _room: OwnedSemaphorePermit,
}

pub(crate) struct Held {
    oldest_first: VecDeque<Request>,
    room: HeldMemory,
}

impl Held {
    pub(crate) fn new(room: HeldMemory) -> Self {
        Self { oldest_first: VecDeque::new(), room }
    }

    /// Drops this link's oldest requests until the new one fits.
    pub(crate) fn hold(&mut self, task: TaskId, bytes: Blob, now: Instant) {
        self.forget(task);
        let size = u32::try_from(bytes.len()).unwrap_or(u32::MAX);
        loop {
            let used: usize = self.oldest_first.iter().map(|request| request.bytes.len()).sum();
            let is_tight = self.room.0.available_permits() < RESERVE_BYTES + bytes.len();
            let most = if is_tight { LATEST_REQUESTS } else { MAX_REQUESTS };
            if self.oldest_first.len() < most
                && used + bytes.len() <= MAX_BYTES
                && let Ok(room) = self.room.0.clone().try_acquire_many_owned(size)
            {
                return self.oldest_first.push_back(Request {
                    task,
                    bytes,
                    since: now,
                    _room: room,
                });
            }
            if self.oldest_first.pop_front().is_none() {
                return;
            }
        }
    }

    pub(crate) fn get(&self, task: TaskId) -> Option<Blob> {
        let held = self.oldest_first.iter().find(|request| request.task == task);
        held.map(|request| request.bytes.clone())
    }

    /// Those that `request` may be sent as a difference from, oldest first.
    pub(crate) fn bases_for(&self, request: &[u8], now: Instant) -> Vec<(TaskId, Blob)> {
        let is_useful = |base: &&Request| {
            now.duration_since(base.since) < USEFUL_FOR
                && base.bytes.len() <= request.len() * LONGEST_BASE_RATIO
        };
        let useful = self.oldest_first.iter().filter(is_useful);
        useful.map(|base| (base.task, base.bytes.clone())).collect()
    }

    pub(crate) fn forget(&mut self, task: TaskId) {
        self.oldest_first.retain(|request| request.task != task);
    }

    pub(crate) fn expire(&mut self, now: Instant) {
        let has_lapsed = |request: &mut Request| now.duration_since(request.since) >= LIFETIME;
        while self.oldest_first.pop_front_if(has_lapsed).is_some() {}
    }
}
