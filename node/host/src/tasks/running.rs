//! The tasks of this host that have not ended.

use std::{collections::HashMap, sync::Arc};

use hansa_api::{Error, Result};
use hansa_protocol::{TaskId, Wait};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::context::TaskContext;

const MAX_RUNNING: usize = 4096;

#[derive(Default)]
pub(super) struct RunningTasks(Mutex<HashMap<TaskId, Running>>);

struct Running {
    cancel: CancellationToken,
    ended: CancellationToken,
    waiting: Arc<Mutex<Option<Wait>>>,
}

impl RunningTasks {
    pub(super) fn count(&self) -> usize {
        self.0.lock().len()
    }

    pub(super) fn has(&self, task: TaskId) -> bool {
        self.0.lock().contains_key(&task)
    }

    pub(super) fn require_room(&self) -> Result<()> {
        let full = || {
            Error::unavailable(format!(
                "{MAX_RUNNING} tasks are running, which is the limit; try again"
            ))
        };
        (self.count() < MAX_RUNNING).then_some(()).ok_or_else(full)
    }

    pub(super) fn add(&self, task: &TaskContext, cancel: CancellationToken) {
        let running =
            Running { cancel, ended: CancellationToken::new(), waiting: task.waiting.clone() };
        self.0.lock().insert(task.id, running);
    }

    pub(super) fn remove(&self, task: TaskId) {
        self.0.lock().remove(&task).inspect(|running| running.ended.cancel());
    }

    /// Returns whether the task was running.
    pub(super) fn cancel(&self, task: TaskId) -> bool {
        self.0.lock().get(&task).inspect(|running| running.cancel.cancel()).is_some()
    }

    pub(super) async fn until_ended(&self, task: TaskId) {
        let ended = self.0.lock().get(&task).map(|running| running.ended.clone());
        if let Some(ended) = ended {
            ended.cancelled().await;
        }
    }

    pub(super) fn waiting(&self, task: TaskId) -> Option<Wait> {
        self.0.lock().get(&task)?.waiting.lock().clone()
    }
}
