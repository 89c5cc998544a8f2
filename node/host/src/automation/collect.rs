//! What became of a task whose id was stored before it started.

use hansa_ledger::{Deal, Side, Stage};
use hansa_protocol::{Credits, Target, TaskId, TaskReport};

use super::run_log::{self, StepState};
use crate::{ErrorKind, Host, Result, api::RunReport};

impl Host {
    /// Waits for the task's end. `None` means that it never started.
    pub(super) async fn collect(&self, task: TaskId) -> Result<Option<TaskReport>> {
        let ended = self.0.running.lock().get(&task).map(|running| running.ended.clone());
        if let Some(ended) = ended {
            ended.cancelled().await;
        }
        match self.task(&task.to_string()).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            report => report.map(Some),
        }
    }

    /// What the task has been billed, with the caps of its orders that were given up on: those
    /// may be billed yet.
    pub(super) async fn most_spent(&self, task: TaskId) -> Result<Credits> {
        let most = |deal: &Deal| match deal.stage.work() {
            Some(work) => work.amount,
            None if deal.stage.is_live() => deal.order.cap,
            None => Credits::ZERO,
        };
        Ok(self.orders_of(task).await?.iter().map(most).sum())
    }

    /// Adds to each run what was paid for its orders after their tasks had given up on them.
    pub(super) async fn add_late_payments(&self, mut runs: Vec<&mut RunReport>) -> Result<()> {
        let ids: Vec<_> = runs.iter().map(|run| run.run_id).collect();
        let read = move |db: &_| ids.iter().map(|run| run_log::unsettled_steps(db, *run)).collect();
        let unsettled: Vec<Vec<StepState>> = self.0.db.read(read).await?;
        for (run, states) in runs.iter_mut().zip(unsettled) {
            for StepState { report, unsettled, .. } in states {
                let late = self.paid_since(&unsettled).await?;
                run.cost_micro = run.cost_micro + late;
                let mut steps = run.steps.iter_mut();
                if let Some(step) =
                    steps.find(|it| it.step == report.step && it.item == report.item)
                {
                    step.cost_micro = step.cost_micro + late;
                }
            }
        }
        Ok(())
    }

    /// What these tasks have been paid beyond the amount given with each.
    async fn paid_since(&self, counted: &[(TaskId, Credits)]) -> Result<Credits> {
        let paid = |deal: &Deal| {
            if let Stage::Paid(work) = &deal.stage { work.amount } else { Credits::ZERO }
        };
        let mut late = Credits::ZERO;
        for (task, counted) in counted {
            late = late
                + self.orders_of(*task).await?.iter().map(paid).sum::<Credits>().less(*counted);
        }
        Ok(late)
    }

    /// Whether the task only thought: no tool ran for it, here or on a peer.
    pub(super) async fn did_nothing(&self, task: TaskId) -> Result<bool> {
        let is_agent = |deal: &Deal| matches!(deal.order.target, Target::Agent(_));
        Ok(!self.orders_of(task).await?.iter().any(is_agent)
            && !self.0.oversight.has_calls(task).await?)
    }

    async fn orders_of(&self, task: TaskId) -> Result<Vec<Deal>> {
        let Some(federation) = self.0.federation.get() else { return Ok(Vec::new()) };
        let mut deals = federation.read_books(move |books| books.deals_of(task)).await?;
        deals.retain(|deal| deal.key.side == Side::Client);
        Ok(deals)
    }
}
