//! One step of a run: a task with its retries, or a question to the owner.

use std::{pin::pin, sync::OnceLock, time::Duration};

use hansa_api::{Ask, Cause, Error, Result, RunStatus};
use hansa_federation::now;
use hansa_host::{
    Host,
    access::{Asker, Question},
    tasks::{Task, TaskRequest},
};
use hansa_models::Caller;
use hansa_protocol::{Event, TaskId, TaskReport, TaskStatus};
use hansa_store::until_stored;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::run_log::{self, StepState};

const APPROVAL_PATIENCE: Duration = Duration::from_secs(24 * 60 * 60);
/// How often a task that was interrupted before it did anything starts again, beyond its retries.
const MAX_FRESH_STARTS: u32 = 5;

/// Does the work of one run.
pub(super) struct Runner<'a> {
    pub(super) host: &'a Host,
    pub(super) run: TaskId,
    pub(super) name: &'a str,
    pub(super) asker: Asker,
    pub(super) output: &'a str,
    pub(super) cancel: &'a CancellationToken,
    /// What a step has read from outside, which the prompts of later ones may quote.
    pub(super) untrusted: OnceLock<String>,
}

#[derive(Clone, Copy)]
pub(super) struct Bounds {
    pub(super) retries: u32,
    pub(super) timeout: Option<Duration>,
    /// Whether the step must keep to its share of a limit.
    pub(super) is_limited: bool,
    /// Whether its time begins only once a peer's pause has ended.
    pub(super) outwaits_pause: bool,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { retries: 0, timeout: None, is_limited: false, outwaits_pause: true }
    }
}

/// How one attempt ended.
enum AttemptOutcome {
    Done(String),
    Failed(String),
    /// A restart broke it off before it had done anything.
    Void,
    Cancelled,
}

impl Runner<'_> {
    /// A run of one task.
    pub(super) async fn single(&self, ask: Ask) -> Result<String> {
        let mut state =
            self.stored().await?.pop().unwrap_or_else(|| StepState::new("task", None, now()));
        if state.report.ended_at.is_none() {
            state = self.ask(state, ask, Bounds::default()).await?;
        }
        match state.report.status {
            RunStatus::Done => Ok(state.report.text),
            _ => Err(Error::refused(state.report.error.unwrap_or_default())),
        }
    }

    pub(super) async fn stored(&self) -> Result<Vec<StepState>> {
        let run = self.run;
        let steps = self.host.database().read(move |db| run_log::steps(db, run)).await?;
        steps.iter().for_each(|step| self.note_reading(step));
        Ok(steps)
    }

    fn note_reading(&self, step: &StepState) {
        step.untrusted.iter().for_each(|source| _ = self.untrusted.set(source.clone()));
    }

    /// It retries while the disk is full, since the step records what its run has cost.
    async fn store(&self, state: &StepState) {
        let run = self.run;
        let store = || {
            let state = state.clone();
            self.host.database().write(move |db| run_log::put_step(db, run, state))
        };
        until_stored(
            store,
            |error| tracing::error!(%run, %error, "a run's step cannot be stored yet"),
        )
        .await;
    }

    pub(super) async fn end(
        &self,
        mut state: StepState,
        status: RunStatus,
        error: Option<String>,
    ) -> Result<StepState> {
        state.report.status = status;
        state.report.error = error;
        state.report.ended_at = Some(now());
        state.share = state.used;
        self.store(&state).await;
        Ok(state)
    }

    /// What an attempt cost is stored together with what follows it, so it is counted once.
    pub(super) async fn ask(
        &self,
        mut state: StepState,
        ask: Ask,
        bounds: Bounds,
    ) -> Result<StepState> {
        let usual = self.host.config().values.defaults.limits.turn.seconds;
        let timeout = bounds.timeout.unwrap_or(Duration::from_secs(usual));
        let mut outcome = AttemptOutcome::Void;
        if let Some(task) = state.report.task_id {
            let (found, is_late) = self.watch(task, timeout, self.host.tasks().collect(task)).await;
            if let Some(report) = found? {
                outcome = self.account(&mut state, report, is_late.then_some(timeout)).await?;
            }
        }
        loop {
            match outcome {
                AttemptOutcome::Done(text) => {
                    state.report.text = text;
                    return self.end(state, RunStatus::Done, None).await;
                }
                AttemptOutcome::Failed(why) if state.failures >= bounds.retries => {
                    return self.end(state, RunStatus::Failed, Some(why)).await;
                }
                AttemptOutcome::Failed(_) => {
                    let pause = Duration::from_secs(1 << state.failures.min(6));
                    self.cancel.run_until_cancelled(tokio::time::sleep(pause)).await;
                    state.failures += 1;
                }
                AttemptOutcome::Void | AttemptOutcome::Cancelled => {}
            }
            if self.cancel.is_cancelled() || matches!(outcome, AttemptOutcome::Cancelled) {
                return self
                    .end(state, RunStatus::Cancelled, Some("it was cancelled".into()))
                    .await;
            }
            let mut ask = ask.clone();
            if bounds.is_limited {
                ask.max_cost_micro = Some(state.share.less(state.used));
            }
            outcome = match bounds.outwaits_pause && !self.outwait_pause(&ask).await {
                true => AttemptOutcome::Cancelled,
                false => self.attempt(&mut state, ask, timeout).await?,
            };
        }
    }

    /// Returns false if the run is cancelled first.
    async fn outwait_pause(&self, ask: &Ask) -> bool {
        let waiting = self.host.tasks().router().outwait_pause(ask, self.asker.grant().trust);
        self.cancel.run_until_cancelled(waiting).await.is_some()
    }

    async fn attempt(
        &self,
        state: &mut StepState,
        ask: Ask,
        timeout: Duration,
    ) -> Result<AttemptOutcome> {
        let task = TaskId(rand::random());
        state.report.task_id = Some(task);
        state.report.attempts += 1;
        self.store(state).await;
        let asker = self.asker.clone().having_read(self.untrusted.get().cloned());
        let request = TaskRequest { id: Some(task), ..TaskRequest::new(ask, asker) };
        let events = match self.host.tasks().start(request).await {
            Ok(started) => started.unattended(),
            Err(error) => {
                state.report.task_id = None;
                return Ok(AttemptOutcome::Failed(error.to_string()));
            }
        };
        match self.watch(task, timeout, self.follow(events)).await {
            (Some(report), is_late) => {
                self.account(state, report, is_late.then_some(timeout)).await
            }
            // The host is stopping. The run must stay as it is stored, to go on at the next start.
            (None, _) => std::future::pending().await,
        }
    }

    /// Waits for `end`, and cancels the task if the run is cancelled or, as it returns, if it is late.
    async fn watch<T>(
        &self,
        task: TaskId,
        timeout: Duration,
        end: impl Future<Output = T>,
    ) -> (T, bool) {
        let mut end = pin!(end);
        let is_late = tokio::select! {
            outcome = &mut end => return (outcome, false),
            () = self.cancel.cancelled() => false,
            () = tokio::time::sleep(timeout) => true,
        };
        (tokio::join!(self.host.tasks().cancel(task), end).1, is_late)
    }

    async fn follow(&self, mut task: Task) -> Option<TaskReport> {
        loop {
            match task.next().await? {
                Event::Finished(report) => return Some(*report),
                event => self.tell_of_approval(event).await,
            }
        }
    }

    /// Nobody is at a terminal, so what needs the owner goes to the run's output.
    async fn tell_of_approval(&self, event: Event) {
        let Event::Approval { id, tool, arguments } = event else { return };
        let text = self.host.config().redact(format!(
            "{} waits for your approval: {tool}: {arguments}\nRun `hansa approve {id}` or \
             `hansa deny {id}`.",
            self.name
        ));
        if let Err(error) = self.host.chats().deliver(self.output, &text).await {
            tracing::warn!(%error, id, "the owner cannot be told of an approval");
        }
    }

    async fn account(
        &self,
        state: &mut StepState,
        task: TaskReport,
        overrun: Option<Duration>,
    ) -> Result<AttemptOutcome> {
        state.untrusted = state.untrusted.take().or(task.grant.and_then(|grant| grant.untrusted));
        self.note_reading(state);
        let report = &mut state.report;
        report.ran_on = task.ran_on;
        report.model = task.model;
        report.truncated = task.truncated;
        report.cost_micro = report.cost_micro + task.cost_micro;
        let most = self.host.tasks().most_spent(task.task_id).await?;
        state.used = state.used + most;
        state.unsettled.extend((most > task.cost_micro).then_some((task.task_id, task.cost_micro)));
        let may_start_afresh = report.attempts <= state.failures + MAX_FRESH_STARTS;
        Ok(match (task.status, overrun) {
            (TaskStatus::Done, _) => AttemptOutcome::Done(task.text),
            (_, Some(timeout)) => {
                AttemptOutcome::Failed(format!("it took longer than {timeout:?}"))
            }
            (TaskStatus::Cancelled, _) => AttemptOutcome::Cancelled,
            (TaskStatus::Interrupted, _)
                if may_start_afresh && self.host.tasks().did_nothing(task.task_id).await? =>
            {
                AttemptOutcome::Void
            }
            _ => AttemptOutcome::Failed(task.error.unwrap_or_else(|| "it gave no answer".into())),
        })
    }

    /// After a restart it asks again, for the time that is left.
    pub(super) async fn approve(
        &self,
        mut state: StepState,
        question: String,
        timeout: Option<Duration>,
    ) -> Result<StepState> {
        state.report.status = RunStatus::Waiting;
        self.store(&state).await;
        let patience =
            state.report.started_at.plus(timeout.unwrap_or(APPROVAL_PATIENCE)).since(now());
        // A whole number of seconds, as a refusal names it.
        let patience = Duration::from_secs((patience + Duration::from_millis(999)).as_secs());
        let what = format!("the step {} of {}", state.report.step, self.name);
        let (events, mut heard) = mpsc::channel(1);
        let asking = async {
            let caller = Caller { events, cancel: self.cancel.clone() };
            let grant = Some(self.asker.grant().clone());
            let cause =
                Cause { task_id: self.run, agent: String::new(), peer: None, key: None, grant };
            let question = Question {
                cause,
                tool: what,
                arguments: question,
                after_reading: None,
                site: None,
                patience,
            };
            self.host.access().oversight().approvals().ask(question, &{ caller }).await
        };
        let telling = async {
            while let Some(event) = heard.recv().await {
                self.tell_of_approval(event).await;
            }
        };
        match tokio::join!(asking, telling).0 {
            Ok(()) => self.end(state, RunStatus::Done, None).await,
            Err(_) if self.cancel.is_cancelled() => {
                self.end(state, RunStatus::Cancelled, None).await
            }
            Err(why) => self.end(state, RunStatus::Failed, Some(why)).await,
        }
    }
}
