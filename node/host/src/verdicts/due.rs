//! The tasks that wait for their check. They are in memory only, so that no prompt is stored for it.

use std::{
    collections::VecDeque,
    sync::{Arc, atomic::AtomicBool},
};

use hansa_models::ModelCopy;
use hansa_protocol::{Blob, TaskId, Usage};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::OfferKey;

const MAX_TASKS: usize = 64;
const MAX_BYTES: usize = 16 << 20;

/// A peer's answer, with all that a check of it needs.
pub(crate) struct PaidTask {
    pub(crate) offer: OfferKey,
    /// What the offer stated when the order was placed.
    pub(crate) copy: ModelCopy,
    pub(crate) weights: Option<String>,
    pub(crate) task: TaskId,
    pub(crate) order: TaskId,
    pub(crate) request: Blob,
    pub(crate) result: String,
    /// As the receipt has it.
    pub(crate) usage: Usage,
    /// Whether this host made the prompt up, so that any member may see it.
    pub(crate) is_probe: bool,
    /// Whether the day's budget has paid for it. A check that gives way starts again for free.
    pub(crate) is_charged: AtomicBool,
}

impl PaidTask {
    /// So that the evidence of an alarm fits in the 8 MiB that a command reads.
    pub(crate) const MAX_BYTES: usize = 900 << 10;

    pub(crate) fn bytes(&self) -> usize {
        self.request.len() + self.result.len()
    }

    /// What its check takes of the day's budget. The provider's count alone could be too low.
    pub(crate) fn tokens(&self) -> u64 {
        self.usage.input_tokens.max(self.request.len() as u64 / 4) + self.usage.output_tokens
    }
}

#[derive(Default)]
pub(crate) struct DueTasks {
    tasks: Mutex<VecDeque<Arc<PaidTask>>>,
    added: Notify,
}

impl DueTasks {
    /// When there is no room, the offer with the most that wait loses its oldest.
    pub(crate) fn add(&self, task: Arc<PaidTask>) {
        let mut tasks = self.tasks.lock();
        tasks.push_back(task);
        while tasks.len() > MAX_TASKS
            || tasks.iter().map(|it| it.bytes()).sum::<usize>() > MAX_BYTES
        {
            let waiting =
                |task: &PaidTask| tasks.iter().filter(|it| it.offer == task.offer).count();
            let most = tasks.iter().enumerate().rev().max_by_key(|(_, task)| waiting(task));
            let position = most.map_or(0, |(position, _)| position);
            tasks.remove(position);
        }
        self.added.notify_one();
    }

    /// Oldest first.
    pub(crate) fn all(&self) -> Vec<Arc<PaidTask>> {
        self.tasks.lock().iter().cloned().collect()
    }

    pub(crate) fn has(&self, order: TaskId) -> bool {
        self.tasks.lock().iter().any(|it| it.order == order)
    }

    pub(crate) fn retain(&self, keeps: impl Fn(&PaidTask) -> bool) {
        self.tasks.lock().retain(|task| keeps(task));
    }

    /// Returns once a task has been added since it last did.
    pub(crate) async fn until_added(&self) {
        self.added.notified().await;
    }
}
