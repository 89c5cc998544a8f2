//! A run, from its start to the delivery of its result. Schedules, webhooks and workflows all make
//! these.

use std::{collections::HashMap, sync::Arc};

use futures::{TryFutureExt, future::join_all};
use hansa_api::{
    Ask, Error, ErrorKind, Listing, Page, Paging, Problem, Result, RunReport, RunStatus, Workflow,
    id_range,
};
use hansa_federation::now;
use hansa_host::{Host, access::Asker, chats::check_destination, tasks};
use hansa_protocol::{Credits, Principal, TaskId, Trust};
use hansa_store::until_stored;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::{
    RunFilter,
    active::{Active, until_ended},
    backups, briefing,
    late_payments::add_late_payments,
    plan::{Plan, RunWork, Trigger},
    run_log::{self, NotInserted},
    step::Runner,
    workflow::{CheckedWorkflow, StepAction, refusal},
};

/// The runs of one host.
#[derive(Clone)]
pub struct Runs {
    host: Host,
    active: Arc<Mutex<HashMap<TaskId, Active>>>,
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

impl Runs {
    /// Goes on with the runs that were under way when the host last stopped.
    pub(crate) async fn start(host: Host) -> Result<Self> {
        let all = Self { host, active: Arc::default() };
        for (report, plan) in all.host.database().write(run_log::unfinished).await? {
            let runs = all.clone();
            let run = report.run_id;
            let active = all.register_run(run, all.host.lifecycle().pause_token());
            all.host.lifecycle().spawn(async move {
                runs.execute(report, plan, active.cancel).await;
                runs.unregister_run(run);
            });
        }
        Ok(all)
    }

    pub(crate) fn host(&self) -> &Host {
        &self.host
    }

    /// The output that is named, if it exists, or else the default one.
    pub(crate) fn checked_output(&self, named: Option<String>) -> Result<String> {
        let config = self.host.config();
        let Some(output) = named else { return Ok(config.values.channels.defaults.output.clone()) };
        check_destination(&output, &config, self.host.home())?;
        Ok(output)
    }

    /// Checks a workflow and starts a run of it, which goes on through restarts.
    pub async fn run_workflow(&self, workflow: Workflow) -> Result<RunReport> {
        let Workflow { source, name, inputs, max_cost_micro, output } = workflow;
        let output = self.checked_output(output)?;
        let name =
            CheckedWorkflow::parse(&source)?.name.or(name).unwrap_or_else(|| "workflow".into());
        let work = RunWork::Workflow { source, inputs, limit: max_cost_micro };
        self.check_work(&work, None).await?;
        self.start_run(&name, None, Plan::new(work, output, None)).await
    }

    /// The newest runs, newest first: all, or those of one `schedule:NAME` or `webhook:NAME`.
    pub async fn list(&self, filter: RunFilter, paging: Paging) -> Result<Page<RunReport>> {
        let paging = paging.checked()?;
        let mut runs =
            self.host.database().read(move |db| run_log::newest(db, &filter, paging)).await?;
        add_late_payments(&self.host, runs.rows.iter_mut().collect()).await?;
        Ok(runs)
    }

    /// One run with its steps, named by its id or a unique prefix of it.
    pub async fn report(&self, id: &str) -> Result<RunReport> {
        let missing = || Error::not_listed(format!("no run has the id {id:.40?}"), Listing::Runs);
        let (first, last) = id_range(id).ok_or_else(missing)?;
        let mut found =
            self.host.database().read(move |db| run_log::between(db, first, last)).await?;
        add_late_payments(&self.host, found.iter_mut().collect()).await?;
        match found.pop() {
            Some(run) if found.is_empty() => Ok(run),
            Some(_) => Err(Error::invalid(format!("more than one id starts with {id}"))),
            None => Err(missing()),
        }
    }

    /// Waits for a run to end.
    pub async fn wait(&self, id: &str) -> Result<RunReport> {
        let run = self.report(id).await?.run_id;
        until_ended(self.active_run(run), &self.host).await?;
        self.report(&run.to_string()).await
    }

    /// Cancels a run and its tasks, and waits for its end.
    pub async fn cancel(&self, id: &str) -> Result<RunReport> {
        let run = self.report(id).await?.run_id;
        let ended = || Error::refused(format!("run {run} has already ended"));
        self.active_run(run).ok_or_else(ended)?.cancel.cancel();
        self.wait(&run.to_string()).await
    }

    fn active_run(&self, run: TaskId) -> Option<Active> {
        self.active.lock().get(&run).cloned()
    }

    /// Finds the faults that waiting would not mend, such as a misspelt agent.
    pub(crate) async fn check_work(&self, work: &RunWork, trust: Option<Trust>) -> Result<()> {
        let fault = async |ask: &Ask| {
            let error = self.host.tasks().check(ask, trust.unwrap_or(Trust::Full)).await.err();
            error.filter(|error| {
                !matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::NoModel)
            })
        };
        match work {
            RunWork::Reminder(text) if text.trim().is_empty() => {
                Err(Error::invalid("the reminder has no text"))
            }
            RunWork::Reminder(_) | RunWork::Council(_) => Ok(()),
            RunWork::Task(ask) | RunWork::Briefing(ask) => {
                tasks::Work::Agent(ask.clone()).check()?;
                fault(ask).await.map_or(Ok(()), Err)
            }
            RunWork::Backup { folder, keep } => backups::check(&self.host, folder, *keep).await,
            RunWork::Workflow { source, inputs, .. } => {
                let workflow = CheckedWorkflow::parse(source)?;
                workflow.bind(inputs.clone())?;
                let mut checks = Vec::new();
                for step in &workflow.steps {
                    let StepAction::Ask(ask) = &step.action else { continue };
                    let fault = &fault;
                    checks
                        .push(async move { Some(Problem::on_line(step.line, fault(ask).await?)) });
                }
                let problems: Vec<_> = join_all(checks).await.into_iter().flatten().collect();
                if problems.is_empty() { Ok(()) } else { Err(refusal(&problems)) }
            }
        }
    }

    /// It returns once the run is on disk.
    pub(crate) async fn start_run(
        &self,
        name: &str,
        trigger: Option<Trigger>,
        plan: Plan,
    ) -> Result<RunReport> {
        let cancel = self.host.lifecycle().until_paused()?;
        let report = new_report(name, trigger.as_ref());
        let per_hour = self.host.config().values.safety.unattended.runs_per_hour;
        let runs = self.clone();
        let (tell, told) = tokio::sync::oneshot::channel();
        let run = report.run_id;
        let active = self.register_run(report.run_id, cancel);
        // Not in the caller's future: one that hung up would leave a stored run with no runner.
        self.host.lifecycle().spawn(async move {
            let stored_report = report.clone();
            let stored_plan = plan.clone();
            let insert = move |db: &_| {
                run_log::insert(db, &stored_report, trigger.as_ref(), Some(&stored_plan), per_hour)
            };
            let clash = runs.host.database().write(insert).await;
            let is_stored = matches!(clash, Ok(None));
            drop(tell.send(clash));
            if is_stored {
                runs.execute(report, plan, active.cancel).await;
            }
            runs.unregister_run(run);
        });
        match told.await.map_err(|_| hansa_store::StoreError::Closed)?? {
            None => self.report(&run.to_string()).await,
            Some(NotInserted::Repeat(first)) => self.report(&first.to_string()).await,
            Some(NotInserted::Refused(why)) => Err(Error::refused(why)),
        }
    }

    /// Records a run that could not start, and tells of it unless it was only skipped.
    pub(crate) async fn note_run(
        &self,
        name: &str,
        trigger: Trigger,
        status: RunStatus,
        why: String,
        output: String,
    ) -> Result<()> {
        let mut report = new_report(name, Some(&trigger));
        report.status = status;
        report.error = Some(why);
        report.ended_at = Some(now());
        let stored = report.clone();
        let insert = move |db: &_| run_log::insert(db, &stored, Some(&trigger), None, None);
        if self.host.database().write(insert).await?.is_none() && status == RunStatus::Failed {
            let runs = self.clone();
            self.host.lifecycle().spawn(async move { runs.conclude_run(report, &output).await });
        }
        Ok(())
    }

    fn register_run(&self, run: TaskId, cancel: CancellationToken) -> Active {
        let active = Active { cancel, ended: CancellationToken::new() };
        self.active.lock().insert(run, active.clone());
        active
    }

    fn unregister_run(&self, run: TaskId) {
        self.active.lock().remove(&run).inspect(|active| active.ended.cancel());
    }

    async fn execute(&self, mut report: RunReport, plan: Plan, cancel: CancellationToken) {
        let run = report.run_id;
        let name = report.name.as_str();
        let output = plan.output.as_str();
        let principal = Principal::Automation {
            name: report.trigger.clone().unwrap_or_else(|| format!("workflow:{name}")),
        };
        let webhook =
            report.trigger.as_deref().and_then(|trigger| trigger.strip_prefix("webhook:"));
        // The plan of a run that 0.1.0 started does not say what it has read.
        let asker = Asker::new(principal, plan.trust)
            .having_read(plan.untrusted)
            .having_read(webhook.map(|name| format!("a delivery to the webhook {name}")));
        let runner = Runner {
            host: &self.host,
            run,
            name,
            asker,
            output,
            cancel: &cancel,
            untrusted: Default::default(),
        };
        let outcome = match plan.work {
            RunWork::Task(ask) => runner.single(*ask).await,
            RunWork::Workflow { source, inputs, limit } => {
                runner.run_steps(&source, inputs, limit).await
            }
            RunWork::Backup { folder, keep } => {
                backups::rotate(&self.host, name, report.started_at, &folder, keep).await
            }
            RunWork::Reminder(text) => Ok(text),
            RunWork::Council(sitting) => runner.council(&sitting).await,
            RunWork::Briefing(ask) => {
                briefing::with_news(&self.host, *ask).and_then(|ask| runner.single(ask)).await
            }
        };
        match outcome {
            Ok(text) => {
                report.status = RunStatus::Done;
                report.text = text;
            }
            Err(_) if cancel.is_cancelled() => report.status = RunStatus::Cancelled,
            Err(why) => {
                report.status = RunStatus::Failed;
                report.error = Some(why.to_string());
            }
        }
        report.ended_at = Some(now());
        if let Some(to) = plan.reply_to.filter(|_| report.status == RunStatus::Done) {
            let answer = self.host.config().redact(&report.text);
            let unsent = self.host.integrations().deliver(&to, &answer).await.err();
            report.undelivered = unsent.map(|error| format!("the reply: {error}"));
        }
        self.conclude_run(report, output).await;
    }

    /// It delivers first, so a crash between the two repeats a message and does not lose it.
    async fn conclude_run(&self, mut report: RunReport, output: &str) {
        let message = match (report.status, &report.error) {
            (RunStatus::Done, _) => Some(format!("{}: {}", report.name, report.text)),
            (_, why) => why.as_ref().map(|why| format!("{} failed: {why}", report.name)),
        };
        if let Some(message) = message.map(|text| self.host.config().redact(text)) {
            let undelivered = self.host.chats().deliver(output, &message).await.err();
            report.undelivered =
                undelivered.map(|error| format!("{output}: {error}")).or(report.undelivered);
        }
        let run = report.run_id;
        if let Some(cause) = &report.undelivered {
            tracing::warn!(%run, name = report.name, ?cause, "a run's result cannot be sent");
        }
        // Until this is stored, the run's schedule starts no other.
        let store = || {
            let report = report.clone();
            self.host.database().write(move |db| run_log::finish(db, report))
        };
        until_stored(
            store,
            |error| tracing::error!(%run, %error, "a run's end cannot be stored yet"),
        )
        .await;
    }
}
