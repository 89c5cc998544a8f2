//! What a task shares with all its subagents: one budget, one bill, and the ids of its orders.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc, time::Duration};

use hansa_agent::Exposure;
use hansa_api::Ask;
use hansa_ledger::Work;
use hansa_models::{Adaptations, CacheUse, Caller, Reply};
use hansa_protocol::{
    Credits, NodeId, Offer, Price, Refusal, TaskId, TaskReport, Timestamp, Usage, Wait, billing,
};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use crate::{
    access::{ApiKey, Asker},
    budgets::LEAST_ANSWER_TOKENS,
    runtime::LoadedConfig,
};

/// A task, with all that it causes.
pub(super) struct TaskContext {
    pub(super) id: TaskId,
    pub(super) asker: Asker,
    pub(super) limits: TaskLimits,
    /// For a peer's task.
    pub(super) guest: Option<Guest>,
    /// For a detached task: fires once the task is safe with the host that will run it.
    pub(super) handed_over: Option<CancellationToken>,
    /// Whether nobody waits for it, so that its orders wait through a peer's pause.
    pub(super) can_wait: bool,
    /// See [`TaskRequest::cannot_restart`](super::TaskRequest::cannot_restart).
    pub(super) cannot_restart: bool,
    /// Whether it goes on while its record is written. That suits a plain call whose caller waits:
    /// it runs no tool, and nothing would look for it after a restart.
    pub(super) is_recorded_late: bool,
    /// What it waits for now, which reports on it give.
    pub(super) waiting: Arc<Mutex<Option<Wait>>>,
    /// Held while the files from a peer get their folder, so that two deliveries get two.
    pub(super) saving_files: tokio::sync::Mutex<()>,
    /// What it and its subagents have read from outside.
    pub(super) exposure: Arc<Exposure>,
    /// The most that it may spend.
    budget: Credits,
    bill: Mutex<Bill>,
}

/// What the asker has set in place of the config.
#[derive(Default)]
pub(super) struct TaskLimits {
    pub(super) max_cost: Option<Credits>,
    /// Of each answer.
    pub(super) max_tokens: Option<u32>,
    /// For the calls of the task's own agent.
    pub(super) sampling: Map<String, Value>,
    /// Where this host's agents work.
    pub(super) folder: Option<PathBuf>,
}

impl TaskLimits {
    pub(super) fn of(ask: &Ask) -> Self {
        Self {
            max_cost: ask.max_cost_micro,
            max_tokens: ask.max_tokens,
            sampling: ask.sampling.clone(),
            folder: ask.folder.clone(),
        }
    }
}

/// A peer whose task this host runs.
pub(super) struct Guest {
    pub(super) id: NodeId,
    pub(super) name: String,
    pub(super) workspace: PathBuf,
    pub(super) shared: Vec<PathBuf>,
    pub(super) price: Price,
    pub(super) cap: Credits,
    pub(super) max_tokens: u32,
}

/// Who did a task's work, and what all of it took.
#[derive(Default)]
pub(super) struct Bill {
    pub(super) ran_on: Option<String>,
    pub(super) provider: Option<NodeId>,
    pub(super) model: Option<String>,
    pub(super) usage: Usage,
    /// What this host's models took in calls that failed, which no receipt holds.
    pub(super) wasted: Usage,
    pub(super) cost: Credits,
    /// The caps of the orders that may yet be billed.
    pub(super) reserved: Credits,
    /// The groups whose models have cost it money.
    pub(super) paid_groups: BTreeSet<String>,
    /// How long its orders have waited for peers' pauses.
    pub(super) time_paused: Duration,
    pub(super) subtasks: u32,
    pub(super) files: Vec<String>,
    /// Of a plain call: the rest of the model's message.
    pub(super) message: Map<String, Value>,
    /// Of a plain call that asked for them.
    pub(super) logprobs: Option<Vec<Value>>,
    pub(super) cache: CacheUse,
    pub(super) adapted: Adaptations,
    /// The peers whose models it may have thought on.
    pub(super) readers: BTreeSet<NodeId>,
    /// Whether a model has been shown any memory.
    pub(super) has_recalled: bool,
    /// The next order of the main line.
    pub(super) next: OrderPosition,
}

impl Bill {
    /// Moves into `report` all that it shows.
    pub(super) fn fill_in(&mut self, report: &mut TaskReport) {
        report.ran_on = self.ran_on.take();
        report.model = self.model.take();
        report.files = std::mem::take(&mut self.files);
        report.message = std::mem::take(&mut self.message);
        report.logprobs = self.logprobs.take();
        report.usage = self.usage;
        report.cost_micro = self.cost;
        report.cached_tokens = self.cache.read;
        report.cache_write_tokens = self.cache.written;
        report.adapted = self.adapted.notes().into();
    }
}

/// The main line is the calls of the task's own agent. The id of such an order is the task's, with
/// its position mixed in. So the first has the task's id, and after a restart the books tell which
/// step an order was for. Orders for summaries and subagents have random ids.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct OrderPosition {
    pub(super) step: u16,
    pub(super) attempt: u16,
}

impl OrderPosition {
    fn order_of(self, mut task: TaskId) -> TaskId {
        let mask = self.step.to_be_bytes().into_iter().chain(self.attempt.to_be_bytes());
        task.0.iter_mut().zip(mask).for_each(|(byte, mask)| *byte ^= mask);
        task
    }

    /// The position of an order, if it is on the main line of `task`.
    pub(super) fn of(order: TaskId, task: TaskId) -> Option<Self> {
        let [a, b, c, d, ..] = order.0;
        let [w, x, y, z, ..] = task.0;
        let step = u16::from_be_bytes([a ^ w, b ^ x]);
        let attempt = u16::from_be_bytes([c ^ y, d ^ z]);
        Some(Self { step, attempt }).filter(|position| position.order_of(task) == order)
    }
}

impl TaskContext {
    /// For calls that the host makes on its owner's behalf, which are no part of any task.
    pub(super) fn errand(limits: TaskLimits, config: &LoadedConfig) -> Self {
        Self::new(
            TaskId(rand::random()),
            Asker::owner(),
            limits,
            config.values.defaults.limits.credits,
        )
    }

    /// `usual_budget` holds if `limits` gives none.
    pub(super) fn new(id: TaskId, asker: Asker, limits: TaskLimits, usual_budget: Credits) -> Self {
        let exposure = Arc::<Exposure>::default();
        asker.grant().untrusted.iter().for_each(|source| exposure.mark(source));
        Self {
            id,
            asker,
            guest: None,
            handed_over: None,
            can_wait: false,
            cannot_restart: false,
            is_recorded_late: false,
            exposure,
            waiting: Arc::default(),
            saving_files: Default::default(),
            budget: limits.max_cost.unwrap_or(usual_budget),
            limits,
            bill: Mutex::default(),
        }
    }

    pub(super) fn key_name(&self) -> Option<&str> {
        self.asker.key().map(ApiKey::name)
    }

    pub(super) fn wait_for(&self, what: impl Into<String>, host: impl Into<String>) {
        *self.waiting.lock() = Some(Wait::new(what, host));
    }

    pub(super) fn bill(&self) -> MutexGuard<'_, Bill> {
        self.bill.lock()
    }

    /// Keeps what a reply says beyond its answer, and tells the caller of each new adaptation.
    pub(super) async fn note(&self, reply: &Reply, caller: &Caller) {
        let Reply { cache, adapted, .. } = reply;
        let new: Vec<_> = {
            let mut bill = self.bill();
            bill.cache.read = bill.cache.read.saturating_add(cache.read);
            bill.cache.written = bill.cache.written.saturating_add(cache.written);
            adapted.notes().iter().filter(|note| bill.adapted.add(note)).collect()
        };
        for note in new {
            caller.notice(format!("{note:.300}")).await;
        }
    }

    /// Lets the caller of a detached task go. Returns whether the task is detached.
    pub(super) fn release_caller(&self) -> bool {
        self.handed_over.as_ref().map(CancellationToken::cancel).is_some()
    }

    pub(super) fn next_order(&self, is_main_line: bool) -> TaskId {
        if !is_main_line {
            return TaskId(rand::random());
        }
        let next = &mut self.bill().next;
        let order = next.order_of(self.id);
        next.attempt = next.attempt.wrapping_add(1);
        order
    }

    pub(super) fn end_step(&self) {
        let next = &mut self.bill().next;
        *next = OrderPosition { step: next.step.wrapping_add(1), attempt: 0 };
    }

    /// Sets aside the cap of an order, or as much of it as is left. Returns that, and what is
    /// left after it.
    pub(super) fn reserve(
        &self,
        offer: &Offer,
        request_bytes: u64,
        max_tokens: u32,
        now: Timestamp,
    ) -> Result<(Credits, Credits), Refusal> {
        let mut bill = self.bill();
        let budget = self.budget;
        let left = budget.less(bill.cost + bill.reserved);
        let max_tokens = max_tokens.min(offer.max_tokens);
        let cap = billing::cap(&offer.target, offer.price, request_bytes, max_tokens);
        if cap > left && billing::affordable_tokens(offer.price, left, request_bytes) == 0 {
            let used = if left < budget { format!(", with {left} left,") } else { String::new() };
            let limit = match self.limits.max_cost {
                Some(_) => format!("the task's limit of {budget}"),
                None => format!("defaults.limits.credits {}", budget.decimal()),
            };
            let reason = format!("{limit}{used} does not cover the input alone");
            return Err(Refusal::over_limit(reason));
        }
        // Near the end of a user's budget their answers get shorter, for as long as that is of use.
        let is_of_use = |rest: &Credits| {
            billing::affordable_tokens(offer.price, *rest, request_bytes) >= LEAST_ANSWER_TOKENS
        };
        let rest = self.asker.key().and_then(|key| key.left_to_user(now)).filter(is_of_use);
        let left = rest.map_or(left, |rest| rest.min(left));
        self.asker.key().iter().try_for_each(|key| key.reserve(cap.min(left), now))?;
        bill.reserved = bill.reserved + cap.min(left);
        Ok((cap.min(left), left.less(cap)))
    }

    /// Sets aside the cap of an order that was placed before a restart.
    pub(super) fn hold(&self, cap: Credits) {
        self.asker.key().iter().for_each(|key| key.hold(cap));
        let mut bill = self.bill();
        bill.reserved = bill.reserved + cap;
    }

    /// Frees the cap of an order that has closed, and counts what was paid for it.
    pub(super) fn settle(&self, cap: Credits, paid: Option<&Work>, now: Timestamp) {
        let amount = paid.map_or(Credits::ZERO, |work| work.amount);
        self.asker.key().iter().for_each(|key| key.settle(cap, amount, now));
        let mut bill = self.bill();
        bill.reserved = bill.reserved.less(cap);
        if let Some(work) = paid {
            bill.cost = bill.cost + work.amount;
            bill.usage = bill.usage + work.usage;
        }
    }

    /// What it may still spend.
    pub(super) fn credits_left(&self) -> Credits {
        let bill = self.bill();
        self.budget.less(bill.cost + bill.reserved)
    }

    /// Counts what a user's call has cost on the owner's host.
    pub(super) fn charge(&self, cost: Credits, now: Timestamp) {
        self.asker.key().iter().for_each(|key| key.settle(Credits::ZERO, cost, now));
        let mut bill = self.bill();
        bill.cost = bill.cost + cost;
    }

    /// How many tokens the next call may write before a peer's task reaches its cap.
    pub(super) fn tokens_paid_for(&self, request_bytes: impl FnOnce() -> usize) -> u32 {
        self.guest.as_ref().map_or(u32::MAX, |Guest { price, cap, max_tokens, .. }| {
            let left = cap.less(price.cost(self.bill().usage));
            billing::affordable_tokens(*price, left, request_bytes() as u64).min(*max_tokens)
        })
    }
}

#[cfg(test)]
mod tests {
    use hansa_protocol::{Finish, Target};

    use super::*;

    fn with_limit(max_cost: Option<Credits>) -> TaskContext {
        let limits = TaskLimits { max_cost, ..TaskLimits::default() };
        TaskContext::new(TaskId([7; 12]), Asker::owner(), limits, Credits::MAX)
    }

    #[test]
    fn an_order_of_the_main_line_tells_its_position() {
        let task = with_limit(None);
        assert_eq!(task.next_order(true), task.id);
        task.end_step();
        task.next_order(true);
        assert_eq!(
            OrderPosition::of(task.next_order(true), task.id),
            Some(OrderPosition { step: 1, attempt: 1 })
        );
        assert_eq!(OrderPosition::of(TaskId([8; 12]), task.id), None);
    }

    #[test]
    fn open_orders_share_one_budget_and_give_back_what_they_did_not_cost() {
        let offer = Offer::new(Target::Model("lab/m".into()), Price::DEFAULT, 100, 1000);
        let task = with_limit(Some(Credits(1500)));
        assert_eq!(task.reserve(&offer, 88, 100, Timestamp(0)), Ok((Credits(1000), Credits(500))));
        assert_eq!(task.reserve(&offer, 88, 100, Timestamp(0)), Ok((Credits(500), Credits::ZERO)));
        assert!(
            task.reserve(&offer, 88, 100, Timestamp(0))
                .unwrap_err()
                .reason
                .starts_with("the task's limit of 0.0015 FC")
        );
        let usage = Usage::counted(10, 5);
        let finish = Finish::Complete;
        let work = Work { model: "lab/m".into(), usage, finish, amount: Credits(30) };
        task.settle(Credits(1000), Some(&work), Timestamp(0));
        assert_eq!(task.reserve(&offer, 88, 100, Timestamp(0)), Ok((Credits(970), Credits::ZERO)));
    }
}
