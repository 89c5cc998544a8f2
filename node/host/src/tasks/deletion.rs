//! Deleting prompts and answers, from every table that holds them. The ledger's entries stay.

use std::{
    collections::{BTreeSet, HashMap},
    sync::atomic::Ordering,
};

use hansa_agent::{Session, SessionKey, history};
use hansa_api::{Deleted, Error, Result};
use hansa_config::Extension;
use hansa_federation::now;
use hansa_protocol::{TaskId, TaskStatus, Timestamp};
use hansa_store::StoreError;
use rusqlite::Connection;

use super::{Tasks, log, turns};
use crate::verdicts;

/// Other writes get their turn after so many tasks.
const TASKS_AT_ONCE: usize = 200;

impl Tasks {
    /// Deletes one task.
    pub async fn delete(&self, task: TaskId) -> Result<Deleted> {
        if self.report(task).await?.status == TaskStatus::Running {
            return Err(Error::refused(format!("task {task} is still running; cancel it first")));
        }
        let deleted = self.delete_all(vec![task]).await?;
        if deleted.in_use > 0 {
            return Err(Error::refused(format!(
                "task {task} is part of a conversation, a run, a batch or an order that is under way; \
                 try again when that has ended"
            )));
        }
        let nothing =
            || Error::not_found(format!("this host holds no prompt or answer of task {task}"));
        (deleted.tasks > 0).then_some(deleted).ok_or_else(nothing)
    }

    /// Deletes every task that started before `time`, but none that is in use.
    pub async fn delete_before(&self, time: Timestamp) -> Result<Deleted> {
        let time = time.min(now());
        let old = self.db.read(move |db| {
            let mut old = BTreeSet::from_iter(log::tasks_before(db, time)?);
            old.extend(history::tasks_before(db, time)?);
            old.extend(hansa_ledger::tasks_with_results(db, time)?);
            Ok(old)
        });
        self.delete_all(old.await?.into_iter().collect()).await
    }

    pub(super) async fn delete_all(&self, tasks: Vec<TaskId>) -> Result<Deleted> {
        let mut deleted = Deleted::default();
        for some in tasks.chunks(TASKS_AT_ONCE) {
            let more = self.delete_idle(some.into()).await?;
            deleted.tasks += more.tasks;
            deleted.in_use += more.in_use;
        }
        if deleted.tasks > 0 {
            tracing::info!(tasks = deleted.tasks, "tasks are deleted");
        }
        if self.owes_space.swap(false, Ordering::Relaxed) || deleted.in_use < tasks.len() {
            let kept = |error| {
                self.owes_space.store(true, Ordering::Relaxed);
                Error::internal(format!(
                    "they are deleted, but their space is not yet free: {error}"
                ))
            };
            self.purge_index().await.map_err(kept)?;
            self.db.shrink().await.map_err(kept)?;
        }
        Ok(deleted)
    }

    /// The tasks that are not in use, and their sessions, to hold so that no turn goes on with what is deleted.
    pub(super) fn hold_idle(
        &self,
        tasks: Vec<(TaskId, Vec<SessionKey>)>,
    ) -> (Vec<TaskId>, Vec<Session>) {
        let mut held = HashMap::new();
        let mut idle = Vec::new();
        for (task, sessions) in tasks {
            let mut hold = |key: &SessionKey| {
                held.entry(key.clone())
                    .or_insert_with(|| self.services.sessions.try_enter(key.clone()))
                    .is_some()
            };
            if !self.running.has(task) && sessions.iter().all(&mut hold) {
                idle.push(task);
            }
        }
        (idle, held.into_values().flatten().collect())
    }

    async fn delete_idle(&self, tasks: Vec<TaskId>) -> Result<Deleted> {
        let count = tasks.len();
        let with_sessions = move |db: &Connection| {
            tasks.iter().map(|task| Ok((*task, history::sessions_of(db, *task)?))).collect()
        };
        let (idle, _held) = self.hold_idle(self.db.read(with_sessions).await?);
        let in_use = count - idle.len();
        self.services.peers.verdicts.forget_tasks(&idle);
        let extensions = self.services.runtime.home().extensions();
        let delete = move |db: &Connection| {
            let mut deleted = Deleted { tasks: 0, in_use };
            for task in idle {
                match delete_task(db, task, extensions)? {
                    Some(had_text) => deleted.tasks += usize::from(had_text),
                    None => deleted.in_use += 1,
                }
            }
            Ok(deleted)
        };
        let _indexing = self.indexing.lock().await;
        Ok(self.db.write(delete).await?)
    }
}

/// Returns whether the task had any text, or `None` if an order or an extension still needs it.
fn delete_task(
    db: &Connection,
    task: TaskId,
    extensions: &[Extension],
) -> Result<Option<bool>, StoreError> {
    if hansa_ledger::has_open_orders(db, task)? {
        return Ok(None);
    }
    for extension in extensions {
        if !(extension.delete_task)(db, task)? {
            return Ok(None);
        }
    }
    let had_results = hansa_ledger::drop_results(db, task, 0)?;
    let had_messages = history::delete(db, task)?;
    turns::delete(db, task)?;
    let had_evidence = verdicts::delete_task(db, task)?;
    Ok(Some(log::delete(db, task, now().day())? || had_messages || had_results || had_evidence))
}
