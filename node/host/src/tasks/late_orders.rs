//! What became of a task's orders after the task had ended, or had lost its caller.

use hansa_api::{ErrorKind, Result};
use hansa_federation::{OrderEvent, now};
use hansa_ledger::{Deal, Side, Stage};
use hansa_protocol::{Credits, Target, TaskId, TaskReport};

use super::{Services, Tasks};
use crate::access::ApiKey;

impl Tasks {
    /// Waits for the end of a task whose id the caller chose. `None` means that it never started.
    pub async fn collect(&self, task: TaskId) -> Result<Option<TaskReport>> {
        self.running.until_ended(task).await;
        match self.report(task).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            report => report.map(Some),
        }
    }

    /// What has been paid for the task so far.
    pub async fn paid(&self, task: TaskId) -> Result<Credits> {
        let paid = |deal: &Deal| {
            if let Stage::Paid(work) = &deal.stage { work.amount } else { Credits::ZERO }
        };
        Ok(orders_of(&self.services, task).await?.iter().map(paid).sum())
    }

    /// What the task has been billed, with the caps of its orders that were given up on: those
    /// may be billed yet.
    pub async fn most_spent(&self, task: TaskId) -> Result<Credits> {
        let most = |deal: &Deal| match deal.stage.work() {
            Some(work) => work.amount,
            None if deal.stage.is_live() => deal.order.cap,
            None => Credits::ZERO,
        };
        Ok(orders_of(&self.services, task).await?.iter().map(most).sum())
    }

    /// Whether the task only thought: no tool ran for it, here or on a peer.
    pub async fn did_nothing(&self, task: TaskId) -> Result<bool> {
        let is_agent = |deal: &Deal| matches!(deal.order.target, Target::Agent(_));
        Ok(!orders_of(&self.services, task).await?.iter().any(is_agent)
            && !self.services.access.oversight().has_calls(task).await?)
    }

    /// Charges a key for the orders that its task gave up on, once they have closed. The key has
    /// been charged `paid` for the task, and still holds `held` for it.
    pub(super) fn settle_late(&self, key: ApiKey, task: TaskId, paid: Credits, held: Credits) {
        let services = self.services.clone();
        let log = self.log.clone();
        self.services.lifecycle.spawn(async move {
            let cost = final_cost(&services, task).await.unwrap_or(paid + held);
            key.settle(held, cost.less(paid), now());
            if let Err(error) = log.recharge(task, cost).await {
                tracing::warn!(%task, %error, "what the task cost its key cannot be stored");
            }
        });
    }
}

/// The orders that this host placed for a task, oldest first.
pub(super) async fn orders_of(services: &Services, task: TaskId) -> Result<Vec<Deal>> {
    let Some(federation) = services.peers.joined() else { return Ok(Vec::new()) };
    let mut deals = federation.read_books(move |books| books.deals_of(task)).await?;
    deals.retain(|deal| deal.key.side == Side::Client);
    Ok(deals)
}

async fn final_cost(services: &Services, task: TaskId) -> Result<Credits> {
    let federation = services.peers.federation()?;
    let mut cost = Credits::ZERO;
    for deal in orders_of(services, task).await? {
        if let Stage::Paid(work) = &deal.stage {
            cost = cost + work.amount;
        } else if deal.stage.is_live() {
            let mut order = federation.resume(deal.key.peer, deal.key.task).await;
            let outcome = loop {
                if let OrderEvent::Closed(outcome) = order.next().await {
                    break outcome;
                }
            };
            cost = cost + outcome.map_or(Credits::ZERO, |work| work.amount);
        }
    }
    Ok(cost)
}
