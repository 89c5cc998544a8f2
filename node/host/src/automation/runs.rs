//! A run, from its start to the delivery of its result. Schedules, webhooks and workflows all make
//! these.

use futures::future::join_all;
use hansa_federation::now;
use hansa_protocol::{Credits, TaskId};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use super::{
    Active,
    run_log::{self, Clash},
    step::Runner,
    workflow::{Action, Flow, refusal},
};
use crate::{
    Error, ErrorKind, Host, Problem, Result,
    api::{Ask, RunReport, RunStatus, Workflow},
    books::check_limit,
    channels::check_destination,
    retry::until_stored,
    task_log::id_range,
};

/// All that a run needs to go on after a restart.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Plan {
    pub(super) work: Work,
    pub(super) output: String,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Work {
    Task(Box<Ask>),
    Workflow { source: String, inputs: Map<String, Value>, limit: Option<Credits> },
    Backup { folder: String, keep: u16 },
}

#[derive(Clone)]
pub(super) struct Trigger {
    pub(super) name: String,
    /// A trigger makes one run for one occasion.
    pub(super) occasion: Option<String>,
    /// Whether its runs must not overlap.
    pub(super) alone: bool,
}

fn new_report(name: &str, trigger: Option<&Trigger>) -> RunReport {
    RunReport {
        run_id: TaskId(rand::random()),
        name: format!("{name:.80}"),
        trigger: trigger.map(|trigger| trigger.name.clone()),
        status: RunStatus::Running,
        started_at: now(),
        ended_at: None,
        cost_micro: Credits::ZERO,
        text: String::new(),
        error: None,
        undelivered: None,
        steps: Vec::new(),
    }
}

impl Host {
    /// Checks a workflow and starts a run of it, which goes on through restarts.
    pub async fn run_workflow(&self, workflow: Workflow) -> Result<RunReport> {
        let Workflow { source, name, inputs, max_cost_micro, output } = workflow;
        output.as_deref().map(check_destination).transpose()?;
        let name = Flow::parse(&source)?.name.or(name).unwrap_or_else(|| "workflow".into());
        let work = Work::Workflow { source, inputs, limit: max_cost_micro };
        self.check_work(&work).await?;
        let output = output.unwrap_or_else(|| self.local().values.channels.defaults.output.clone());
        self.start_run(&name, None, Plan { work, output }).await
    }

    /// The newest runs, newest first: all, or those of one `schedule:NAME` or `webhook:NAME`.
    pub async fn runs(&self, trigger: Option<String>, limit: u32) -> Result<Vec<RunReport>> {
        let limit = check_limit(limit)?;
        let mut runs =
            self.0.db.read(move |db| run_log::newest(db, trigger.as_deref(), limit)).await?;
        self.add_late_payments(runs.iter_mut().collect()).await?;
        Ok(runs)
    }

    /// One run with its steps, named by its id or a unique prefix of it.
    pub async fn run(&self, id: &str) -> Result<RunReport> {
        let missing =
            || Error::not_found(format!("no run has the id {id:.40?}; see `hansa workflow list`"));
        let range = id_range(id).ok_or_else(missing)?;
        let mut found = self.0.db.read(move |db| run_log::between(db, range)).await?;
        self.add_late_payments(found.iter_mut().collect()).await?;
        match found.pop() {
            Some(run) if found.is_empty() => Ok(run),
            Some(_) => Err(Error::invalid(format!("more than one id starts with {id}"))),
            None => Err(missing()),
        }
    }

    /// Waits for a run to end.
    pub async fn wait_for_run(&self, id: &str) -> Result<RunReport> {
        let run = self.run(id).await?.run_id;
        self.until_ended(self.active_run(run)).await?;
        self.run(&run.to_string()).await
    }

    /// Cancels a run and its tasks, and waits for its end.
    pub async fn cancel_run(&self, id: &str) -> Result<RunReport> {
        let run = self.run(id).await?.run_id;
        let ended = || Error::refused(format!("run {run} has already ended"));
        self.active_run(run).ok_or_else(ended)?.cancel.cancel();
        self.wait_for_run(&run.to_string()).await
    }

    fn active_run(&self, run: TaskId) -> Option<Active> {
        self.0.automation.runs.lock().get(&run).cloned()
    }

    /// Finds the faults that waiting would not mend, such as a misspelt agent.
    pub(super) async fn check_work(&self, work: &Work) -> Result<()> {
        let local = self.local();
        let fault = async |ask: &Ask| {
            let error = self.plan(ask, &local).await.err();
            error.filter(|error| {
                !matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::NoModel)
            })
        };
        match work {
            Work::Task(ask) => {
                crate::task::check(ask)?;
                fault(ask).await.map_or(Ok(()), Err)
            }
            Work::Backup { folder, keep } => self.0.home.check_backup(folder, *keep).map(drop),
            Work::Workflow { source, inputs, .. } => {
                let flow = Flow::parse(source)?;
                flow.bind(inputs.clone())?;
                let mut checks = Vec::new();
                for step in &flow.steps {
                    let (Action::Ask(ask), fault) = (&step.action, &fault) else { continue };
                    checks
                        .push(async move { Some(Problem::on_line(step.line, fault(ask).await?)) });
                }
                let problems: Vec<_> = join_all(checks).await.into_iter().flatten().collect();
                if problems.is_empty() { Ok(()) } else { Err(refusal(&problems)) }
            }
        }
    }

    /// It returns once the run is on disk.
    pub(super) async fn start_run(
        &self,
        name: &str,
        trigger: Option<Trigger>,
        plan: Plan,
    ) -> Result<RunReport> {
        let (cancel, report) = (self.until_paused()?, new_report(name, trigger.as_ref()));
        let (host, (tell, told)) = (self.clone(), tokio::sync::oneshot::channel());
        let (run, active) = (report.run_id, self.list_run(report.run_id, cancel));
        // Not in the caller's future: one that hung up would leave a stored run with no runner.
        self.spawn(async move {
            let stored = (report.clone(), plan.clone());
            let insert =
                move |db: &_| run_log::insert(db, &stored.0, trigger.as_ref(), Some(&stored.1));
            let clash = host.0.db.write(insert).await;
            let is_stored = matches!(clash, Ok(None));
            drop(tell.send(clash));
            if is_stored {
                host.conduct(report, plan, active.cancel).await;
            }
            host.unlist_run(run);
        });
        match told.await.map_err(|_| hansa_store::StoreError::Closed)?? {
            None => self.run(&run.to_string()).await,
            Some(Clash::Repeat(first)) => self.run(&first.to_string()).await,
            Some(Clash::Refused(why)) => Err(Error::refused(why)),
        }
    }

    /// Records a run that could not start, and tells of it unless it was only skipped.
    pub(super) async fn note_run(
        &self,
        name: &str,
        trigger: Trigger,
        (status, why): (RunStatus, String),
        output: String,
    ) -> Result<()> {
        let mut report = new_report(name, Some(&trigger));
        (report.status, report.error, report.ended_at) = (status, Some(why), Some(now()));
        let stored = report.clone();
        let insert = move |db: &_| run_log::insert(db, &stored, Some(&trigger), None);
        if self.0.db.write(insert).await?.is_none() && status == RunStatus::Failed {
            let host = self.clone();
            self.spawn(async move { host.conclude_run(report, &output).await });
        }
        Ok(())
    }

    pub(super) async fn resume_runs(&self) -> Result<()> {
        for (report, plan) in self.0.db.write(run_log::unfinished).await? {
            let (host, run) = (self.clone(), report.run_id);
            let active = self.list_run(run, self.0.halt.lock().child_token());
            self.spawn(async move {
                host.conduct(report, plan, active.cancel).await;
                host.unlist_run(run);
            });
        }
        Ok(())
    }

    fn list_run(&self, run: TaskId, cancel: CancellationToken) -> Active {
        let active = Active { cancel, ended: CancellationToken::new() };
        self.0.automation.runs.lock().insert(run, active.clone());
        active
    }

    fn unlist_run(&self, run: TaskId) {
        self.0.automation.runs.lock().remove(&run).inspect(|active| active.ended.cancel());
    }

    async fn conduct(&self, mut report: RunReport, plan: Plan, cancel: CancellationToken) {
        let (run, name, output) = (report.run_id, report.name.as_str(), plan.output.as_str());
        let runner = Runner { host: self, run, name, output, cancel: &cancel };
        let outcome = match plan.work {
            Work::Task(ask) => runner.single(*ask).await,
            Work::Workflow { source, inputs, limit } => runner.flow(&source, inputs, limit).await,
            Work::Backup { folder, keep } => {
                let (home, name, at) = (self.0.home.clone(), name.to_owned(), report.started_at);
                let backup = move || home.rotate_backups((&name, at), &folder, keep);
                let done = tokio::task::spawn_blocking(backup).await;
                done.unwrap_or_else(|error| Err(Error::new(ErrorKind::Internal, error)))
            }
        };
        match outcome {
            Ok(text) => (report.status, report.text) = (RunStatus::Done, text),
            Err(_) if cancel.is_cancelled() => report.status = RunStatus::Cancelled,
            Err(why) => (report.status, report.error) = (RunStatus::Failed, Some(why.to_string())),
        }
        report.ended_at = Some(now());
        self.conclude_run(report, output).await;
    }

    /// It delivers first, so a crash between the two repeats a message and does not lose it.
    async fn conclude_run(&self, mut report: RunReport, output: &str) {
        let message = match (report.status, &report.error) {
            (RunStatus::Done, _) => Some(format!("{}: {}", report.name, report.text)),
            (_, why) => why.as_ref().map(|why| format!("{} failed: {why}", report.name)),
        };
        if let Some(message) = message.map(|text| self.local().kit.secrets.redact(text)) {
            let undelivered = self.deliver(output, &message).await.err();
            report.undelivered = undelivered.map(|error| format!("{output}: {error}"));
        }
        let run = report.run_id;
        if let Some(cause) = &report.undelivered {
            tracing::warn!(%run, name = report.name, ?cause, "a run's result cannot be sent");
        }
        // Until this is stored, the run's schedule starts no other.
        let store = || {
            let report = report.clone();
            self.0.db.write(move |db| run_log::finish(db, report))
        };
        until_stored(
            store,
            |error| tracing::error!(%run, %error, "a run's end cannot be stored yet"),
        )
        .await;
    }
}
