//! Finding tasks, and how they stand: this host's own, and those that it served for peers.

use hansa_agent::history;
use hansa_api::{Error, Listing, NextStep, Result, id_range};
use hansa_federation::Federation;
use hansa_ledger::{Deal, Side, Stage, Storage, Tables};
use hansa_protocol::{
    Finish, Grant, Principal, RefusalKind, Target, TaskId, TaskReport, TaskStatus, Trust, Wait,
};
use hansa_store::StoreError;

use super::{
    Tasks, context::OrderPosition, envelope::Trailer, handle::stopped, texts::without_users_text,
};

impl Tasks {
    /// The task that an id, or a unique prefix of one, means.
    pub async fn find(&self, typed: &str) -> Result<TaskId> {
        let typed = typed.trim();
        let missing =
            || Error::not_listed(format!("no task has the id {typed:.40?}"), Listing::Tasks);
        let (first, last) = id_range(typed).ok_or_else(missing)?;
        // It may not be stored yet.
        if first == last && self.running.has(first) {
            return Ok(first);
        }
        let mut found = self.log.ids_between(first, last).await?;
        if let Some(federation) = self.services.peers.joined() {
            found.extend(
                federation.read_books(move |books| books.tasks_between(first, last)).await?,
            );
        }
        match (found.pop_first(), found.is_empty()) {
            (Some(task), true) => Ok(task),
            (Some(_), false) => {
                Err(Error::invalid(format!("more than one id starts with {typed}")))
            }
            (None, _) => Err(missing()),
        }
    }

    /// One task, whole.
    pub async fn report(&self, task: TaskId) -> Result<TaskReport> {
        let mut report = self.log.get(task).await?;
        if let Some(federation) = self.services.peers.joined() {
            let names = federation.clone();
            let me = self.services.peers.my_name();
            let read = federation.read_books(move |books| match report {
                Some(report) => with_orders(report, books, &names).map(Some),
                None => from_ledger(task, books, &me, &names),
            });
            report = read.await?;
        }
        let only_entries = || {
            Error::not_found(format!("{task} is an order, not a task, or its task was deleted"))
                .with_next_step(NextStep::SeeEntries(task))
        };
        self.complete(Vec::from_iter(report)).await?.pop().ok_or_else(only_entries)
    }

    /// Adds what neither a task's row nor its deal holds.
    pub(super) async fn complete(&self, mut reports: Vec<TaskReport>) -> Result<Vec<TaskReport>> {
        // A peer's level may have changed since, so the grant is read from its session.
        let lacks_grant = |report: &TaskReport| report.client.is_some() && report.grant.is_none();
        if reports.iter().any(lacks_grant) {
            let read = self.db.read(move |db| {
                for report in reports.iter_mut().filter(|report| lacks_grant(report)) {
                    report.grant = history::grant_of(db, report.task_id)?;
                }
                Ok(reports)
            });
            reports = read.await?;
        }
        Ok(reports.into_iter().map(|report| self.with_wait(report)).collect())
    }

    fn with_wait(&self, mut report: TaskReport) -> TaskReport {
        if report.status == TaskStatus::Running {
            let mut approvals = self.services.access.oversight().approvals().waiting().into_iter();
            let approval = approvals.find(|call| call.cause.task_id == report.task_id);
            let approval = approval.map(|call| {
                Wait::new(
                    format!("the owner's approval of {}", call.tool),
                    self.services.peers.my_name(),
                )
            });
            report.waiting = approval.or_else(|| self.running.waiting(report.task_id));
        }
        report
    }

    /// Waits for a task to end, and returns its report.
    pub async fn wait(&self, task: TaskId) -> Result<TaskReport> {
        let stopping = self.services.lifecycle.stopping();
        if self.running.has(task) {
            stopping
                .run_until_cancelled(self.running.until_ended(task))
                .await
                .ok_or_else(stopped)?;
        }
        self.own_report(task).await
    }

    /// Cancels a running task. What was already written is kept, and paid for.
    pub async fn cancel(&self, task: TaskId) -> Result<()> {
        if self.running.cancel(task) {
            return Ok(());
        }
        self.own_report(task).await?;
        Err(Error::refused(format!("task {task} has already ended")))
    }

    /// A provider keeps no answer to wait for, and cancelling is the client's choice.
    async fn own_report(&self, task: TaskId) -> Result<TaskReport> {
        let report = self.report(task).await?;
        let Some(client) = &report.client else { return Ok(report) };
        Err(Error::refused(format!(
            "task {task} is {client}'s, so only that host can wait for it or cancel it"
        )))
    }
}

/// A task that has no row of its own.
fn from_ledger(
    task: TaskId,
    books: &Tables<'_>,
    me: &str,
    names: &Federation,
) -> Result<Option<TaskReport>, StoreError> {
    match books.deals_of(task)?.pop() {
        Some(deal) if deal.key.side == Side::Provider => Ok(Some(served_report(&deal, me, names))),
        // An order that came back from its provider after a restore.
        Some(deal) if deal.parent == task => {
            let mut report = TaskReport::new(task, deal.at);
            report.status = if deal.stage.is_live() { report.status } else { TaskStatus::Failed };
            let report = with_orders(report, books, names)?;
            // Paid for, and with no result: it has been deleted.
            Ok(Some(report)
                .filter(|it| it.ran_on.is_some() || !matches!(deal.stage, Stage::Paid(_))))
        }
        _ => Ok(None),
    }
}

/// Adds what was settled after the task ended: an order that was given up on is still paid for
/// if its provider did the work.
pub(super) fn with_orders(
    mut report: TaskReport,
    books: &Tables<'_>,
    names: &Federation,
) -> Result<TaskReport, StoreError> {
    report.cost_micro = Default::default();
    for deal in books.deals_of(report.task_id)? {
        let (Side::Client, Stage::Paid(work)) = (deal.key.side, deal.stage) else { continue };
        report.cost_micro = report.cost_micro + work.amount;
        if report.ran_on.is_none()
            && OrderPosition::of(deal.key.task, report.task_id).is_some()
            && let Some(mut result) = books.result(deal.key)?
            && let Trailer { message, .. } = Trailer::take(&mut result)
            && (report.agent.is_empty() || !message.contains_key("tool_calls"))
        {
            report.text = result;
            report.message = message;
            report.ran_on = Some(names.name_of(deal.key.peer));
            report.model = Some(work.model);
            report.usage = work.usage;
            if work.finish != Finish::Cancelled {
                report.status = TaskStatus::Done;
                report.error = None;
                report.error_kind = None;
            }
        }
    }
    Ok(without_users_text(report))
}

/// A provider keeps no copy of a peer's request, nor of the result once it is paid.
pub(super) fn served_report(deal: &Deal, me: &str, names: &Federation) -> TaskReport {
    let mut report = TaskReport::new(deal.key.task, deal.at);
    report.ran_on = Some(me.into());
    report.client = Some(names.name_of(deal.key.peer));
    match &deal.order.target {
        Target::Agent(id) => report.agent.clone_from(id),
        Target::Model(name) => {
            report.model = Some(name.clone());
            // A model alone calls no tool of this host.
            report.grant =
                Some(Grant::new(Principal::Peer { node_id: deal.key.peer }, Some(Trust::None)));
        }
    }
    if let Some(work) = deal.stage.work() {
        let cancelled = work.finish == Finish::Cancelled;
        report.status = if cancelled { TaskStatus::Cancelled } else { TaskStatus::Done };
        report.model = Some(work.model.clone());
        report.usage = work.usage;
    }
    match &deal.stage {
        Stage::Paid(work) => report.cost_micro = work.amount,
        Stage::Waived(_) => report.error = Some("its receipt was waived".into()),
        Stage::Disputed(_, reason) => report.error = Some(format!("disputed: {reason}")),
        Stage::Ended(refusal) => {
            let interrupted = refusal.kind == RefusalKind::Interrupted;
            report.status = if interrupted { TaskStatus::Interrupted } else { TaskStatus::Failed };
            report.error = Some(refusal.reason.clone());
        }
        _ => {}
    }
    report
}
