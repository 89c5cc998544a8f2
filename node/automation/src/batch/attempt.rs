//! One attempt at one row.

use std::{
    pin::pin,
    time::{Duration, Instant},
};

use hansa_api::{ErrorKind, Result};
use hansa_host::{
    Host,
    access::Asker,
    tasks::{Call, Input, TaskRequest},
};
use hansa_protocol::{Credits, NodeId, Principal, TaskId, TaskReport, TaskStatus};

use super::rows::{self, Attempt, Row};

/// A row is taken from a host that has been offline for this long.
const ABSENCE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(500);
/// How often a row may be lost before it fails.
const MAX_LOSSES: u32 = 5;

/// An open row, with what has been tried for it since the batch started.
pub(super) struct Waiting {
    pub(super) row: Row,
    pub(super) failed_on: Vec<NodeId>,
    losses: u32,
}

impl From<Row> for Waiting {
    fn from(row: Row) -> Self {
        Self { row, failed_on: Vec::new(), losses: 0 }
    }
}

pub(super) struct RowAttempt {
    pub(super) batch: TaskId,
    pub(super) waiting: Waiting,
    pub(super) attempt: Attempt,
    /// `None` for a task that an earlier run started.
    pub(super) call: Option<Call>,
    /// Whether another host is left to try.
    pub(super) has_next: bool,
}

pub(super) struct AttemptEnd {
    pub(super) waiting: Waiting,
    pub(super) attempt: Attempt,
    /// What it may have cost.
    pub(super) used: Credits,
    /// How long its host took, if it answered.
    pub(super) took: Option<Duration>,
    /// Whether the answer was cut off by the batch's limit, and so is not kept.
    pub(super) was_cut: bool,
}

enum RowOutcome {
    Done(Box<TaskReport>),
    Failed(String),
    /// Its host or this one went away, which says nothing about the row.
    Lost(String),
}

impl Row {
    pub(super) fn call(&self, model: String, max_cost: Option<Credits>) -> Call {
        let mut call = Call::new(model, Input::Chat(self.request.chat.clone()));
        call.max_tokens = self.request.max_tokens;
        call.max_cost = max_cost;
        call
    }
}

impl RowAttempt {
    pub(super) async fn run(self, host: &Host) -> Result<AttemptEnd> {
        let Self { batch, mut waiting, attempt, call, has_next } = self;
        let start = Instant::now();
        let key = waiting.row.key;
        let state = &mut waiting.row.state;
        let store = |state: rows::RowState, paid| {
            host.database().write(move |db| rows::put(db, batch, key, &state, paid))
        };
        let is_new = call.is_some();
        let collected = match call {
            Some(call) => {
                state.attempt = Some(attempt);
                store(state.clone(), Credits::ZERO).await?;
                let asker = Asker::new(Principal::Automation { name: "batch".into() }, None);
                let request =
                    TaskRequest { id: Some(attempt.task), ..TaskRequest::new(call, asker) };
                match host.tasks().start(request).await {
                    Ok(task) => watch(host, attempt, task.unattended().finish()).await.map(Some),
                    Err(error) => Err(error),
                }
            }
            None => Ok(watch(host, attempt, host.tasks().collect(attempt.task)).await?),
        };
        if host.lifecycle().stopping().is_cancelled() {
            // The row must stay as it is stored, to be collected at the next start.
            return std::future::pending().await;
        }
        let paid = collected.iter().flatten().map(|report| report.cost_micro).sum();
        let outcome = match collected {
            Ok(Some(report)) => match report.status {
                TaskStatus::Done => RowOutcome::Done(report.into()),
                TaskStatus::Failed => RowOutcome::Failed(report.error.unwrap_or_default()),
                _ => RowOutcome::Lost(report.error.unwrap_or_else(|| "its host went away".into())),
            },
            Ok(None) => RowOutcome::Lost("it never started".into()),
            Err(error)
                if error.kind() == ErrorKind::Unavailable || host.lifecycle().is_paused() =>
            {
                RowOutcome::Lost(error.to_string())
            }
            Err(error) => RowOutcome::Failed(error.to_string()),
        };
        let is_answered = matches!(outcome, RowOutcome::Done(_));
        let used = if is_answered { paid } else { host.tasks().most_spent(attempt.task).await? };
        state.attempt = None;
        state.cost = state.cost + paid;
        state.used = state.used + used;
        let mut was_cut = false;
        match outcome {
            // If an earlier run started it, the limit may have been raised since.
            RowOutcome::Done(report) if report.truncated && attempt.is_short => was_cut = is_new,
            RowOutcome::Done(mut report) => {
                report.prompt.clear();
                state.answer = Some(*report);
            }
            RowOutcome::Failed(_) if has_next => waiting.failed_on.push(attempt.host),
            RowOutcome::Lost(_) if waiting.losses < MAX_LOSSES => waiting.losses += 1,
            RowOutcome::Failed(why) | RowOutcome::Lost(why) => state.error = Some(why),
        }
        store(state.clone(), paid).await?;
        Ok(AttemptEnd {
            waiting,
            attempt,
            used,
            took: is_answered.then(|| start.elapsed()),
            was_cut,
        })
    }
}

/// Waits for `end`. By itself, a task would wait long for a provider that has gone, and after a
/// restart for ever; a row has other hosts to go to.
async fn watch<T>(host: &Host, attempt: Attempt, end: impl Future<Output = T>) -> T {
    let mut end = pin!(end);
    let mut away = Duration::ZERO;
    while away < ABSENCE {
        if let Ok(outcome) = tokio::time::timeout(POLL, &mut end).await {
            return outcome;
        }
        away = if host.peers().is_online(attempt.host) { Duration::ZERO } else { away + POLL };
    }
    tokio::join!(host.tasks().cancel(attempt.task), end).1
}
