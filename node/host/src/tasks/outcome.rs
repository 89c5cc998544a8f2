//! The end of a task: its report is filled in, stored, and sent to its caller.

use hansa_agent::Answer;
use hansa_models::Caller;
use hansa_protocol::{
    Credits, Event, Finish, Principal, Refusal, RefusalKind, TaskReport, TaskStatus,
};
use hansa_store::until_stored;
use tokio::sync::mpsc;

use super::{Tasks, context::Bill, runner::TaskRunner};

impl Tasks {
    pub(super) async fn conclude(
        &self,
        runner: &TaskRunner,
        mut report: TaskReport,
        outcome: Result<Answer, Refusal>,
        caller: Caller,
    ) {
        let task = report.task_id;
        let mut bill = std::mem::take(&mut *runner.task.bill());
        bill.fill_in(&mut report);
        report.grant = report.grant.map(|grant| grant.having_read(runner.task.exposure.source()));
        match outcome {
            Ok(answer) => answered(&mut report, answer, &caller).await,
            Err(Refusal { kind, reason }) => {
                let is_interrupted = kind == RefusalKind::Interrupted;
                report.status =
                    if is_interrupted { TaskStatus::Interrupted } else { TaskStatus::Failed };
                report.error = Some(runner.config.redact(reason));
                report.error_kind = Some(kind);
            }
        }
        report.warnings = self.services.outlook.about(bill.cost > Credits::ZERO, &bill.paid_groups);
        if runner.task.asker.grant().principal == Principal::Owner {
            report.warnings.extend(self.services.peers.take_news());
        }
        for warning in &report.warnings {
            caller.notice(warning).await;
        }
        // A user's own host logs theirs.
        if let Some(error) = report.error.as_ref().filter(|_| !runner.task.asker.grant().is_users())
        {
            tracing::warn!(%task, cause = ?format!("{error:.1000}"), "a task failed");
        }
        // An order that was given up on may yet be billed, so it counts at its cap until it closes.
        let charged = bill.cost + bill.reserved;
        let store = || self.log.end(&report, bill.provider, charged);
        let unstored = |error| tracing::error!(%task, %error, "a task's end cannot be stored yet");
        if runner.task.is_recorded_late {
            let stored = self.log.end_soon(&report, bill.provider, charged).await;
            self.close(runner, &report, &bill);
            send_report(Some(caller.events), report.clone()).await;
            if stored.await.map_err(unstored).is_err() {
                until_stored(store, drop).await;
            }
            return;
        }
        let mut events = Some(caller.events);
        if store().await.map_err(unstored).is_err() {
            // The caller gets its report now. The task stays listed as running until it is stored.
            send_report(events.take(), report.clone()).await;
            until_stored(store, drop).await;
        }
        self.close(runner, &report, &bill);
        send_report(events, report).await;
    }

    fn close(&self, runner: &TaskRunner, report: &TaskReport, bill: &Bill) {
        self.running.remove(report.task_id);
        if let Some(key) = runner.task.asker.key().filter(|_| bill.reserved > Credits::ZERO) {
            self.settle_late(key.clone(), report.task_id, bill.cost, bill.reserved);
        }
        self.announce(report);
    }
}

async fn answered(report: &mut TaskReport, answer: Answer, caller: &Caller) {
    let Answer { text, finish, stopped } = answer;
    report.truncated = finish == Finish::Length || stopped.is_some();
    if report.truncated && stopped.is_none() {
        caller.notice("the answer stops here, at its limit of tokens or credits").await;
    }
    if finish == Finish::Complete && text.trim().is_empty() && report.message.is_empty() {
        caller.notice("the model ended without an answer").await;
    }
    report.status = match finish {
        _ if stopped.is_some() => TaskStatus::Failed,
        Finish::Cancelled => TaskStatus::Cancelled,
        _ => TaskStatus::Done,
    };
    report.text = text;
    report.error = stopped;
}

async fn send_report(events: Option<mpsc::Sender<Event>>, report: TaskReport) {
    if let Some(events) = events {
        drop(events.send(Event::Finished(report.into())).await);
    }
}
