//! What a task shares with all its subagents: one budget, one bill, and the ids of its orders.

use std::{collections::BTreeSet, path::PathBuf};

use hansa_ledger::Work;
use hansa_models::{Adaptations, CacheUse, Caller, Reply};
use hansa_protocol::{Credits, NodeId, Offer, Price, Refusal, TaskId, Timestamp, Usage, billing};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use crate::ApiKey;

/// A task, with all that it causes.
pub(crate) struct Tree {
    pub(crate) task: TaskId,
    /// For a peer's task.
    pub(crate) guest: Option<Guest>,
    /// For a detached task: fires once the task is safe with the host that will run it.
    pub(crate) handed_over: Option<CancellationToken>,
    /// The API key that started it, whose daily budget holds too.
    pub(crate) key: Option<ApiKey>,
    /// The caller's limit on each answer, in place of the config's.
    pub(crate) max_tokens: Option<u32>,
    /// The caller's settings for the calls of the task's own agent.
    pub(crate) sampling: Map<String, Value>,
    /// The most that it may spend, and the name of that limit.
    budget: (Credits, &'static str),
    bill: Mutex<Bill>,
}

/// A peer whose task this host runs.
pub(crate) struct Guest {
    pub(crate) id: NodeId,
    pub(crate) name: String,
    pub(crate) workspace: PathBuf,
    pub(crate) shared: Vec<PathBuf>,
    pub(crate) price: Price,
    pub(crate) cap: Credits,
    pub(crate) max_tokens: u32,
}

/// Who did a task's work, and what all of it took.
#[derive(Default)]
pub(crate) struct Bill {
    pub(crate) ran_on: Option<String>,
    pub(crate) provider: Option<NodeId>,
    pub(crate) model: Option<String>,
    pub(crate) usage: Usage,
    /// What this host's models took in calls that failed, which no receipt holds.
    pub(crate) wasted: Usage,
    pub(crate) cost: Credits,
    /// The caps of the orders that may yet be billed.
    pub(crate) reserved: Credits,
    pub(crate) subtasks: u32,
    pub(crate) files: Vec<String>,
    /// Of a plain call: the rest of the model's message.
    pub(crate) message: Map<String, Value>,
    pub(crate) cache: CacheUse,
    pub(crate) adapted: Adaptations,
    /// The peers whose models it may have thought on.
    pub(crate) readers: BTreeSet<NodeId>,
    /// Whether a model has been shown any memory.
    pub(crate) has_recalled: bool,
    /// The next order of the main line.
    pub(crate) next: Place,
}

/// The main line is the calls of the task's own agent. The id of such an order is the task's, with
/// its place mixed in. So the first has the task's id, and after a restart the books tell which
/// step an order was for. Orders for summaries and subagents have random ids.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Place {
    pub(crate) step: u16,
    pub(crate) attempt: u16,
}

impl Place {
    fn order_of(self, mut task: TaskId) -> TaskId {
        let mask = self.step.to_be_bytes().into_iter().chain(self.attempt.to_be_bytes());
        task.0.iter_mut().zip(mask).for_each(|(byte, mask)| *byte ^= mask);
        task
    }

    /// The place of an order, if it is on the main line of `task`.
    pub(crate) fn of(order: TaskId, task: TaskId) -> Option<Self> {
        let ([a, b, c, d, ..], [w, x, y, z, ..]) = (order.0, task.0);
        let (step, attempt) =
            (u16::from_be_bytes([a ^ w, b ^ x]), u16::from_be_bytes([c ^ y, d ^ z]));
        Some(Self { step, attempt }).filter(|place| place.order_of(task) == order)
    }
}

impl Tree {
    /// `asked` is the caller's limit, which stands in place of the config's.
    pub(crate) fn new(task: TaskId, asked: Option<Credits>, configured: Credits) -> Self {
        let budget =
            asked.map_or((configured, "defaults.limits.credits"), |asked| (asked, "--max-credits"));
        let (guest, handed_over, key, max_tokens, sampling, bill) = Default::default();
        Self { task, guest, handed_over, key, max_tokens, sampling, budget, bill }
    }

    pub(crate) fn key_name(&self) -> Option<&str> {
        self.key.as_ref().map(ApiKey::name)
    }

    pub(crate) fn bill(&self) -> MutexGuard<'_, Bill> {
        self.bill.lock()
    }

    /// Keeps what a reply says beyond its answer, and tells the caller of each new adaptation.
    pub(crate) async fn note(&self, Reply { cache, adapted, .. }: &Reply, caller: &Caller) {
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

    /// Returns whether the task is detached.
    pub(crate) fn hand_over(&self) -> bool {
        self.handed_over.as_ref().map(CancellationToken::cancel).is_some()
    }

    pub(crate) fn next_order(&self, is_main_line: bool) -> TaskId {
        if !is_main_line {
            return TaskId(rand::random());
        }
        let next = &mut self.bill().next;
        let order = next.order_of(self.task);
        next.attempt = next.attempt.wrapping_add(1);
        order
    }

    pub(crate) fn end_step(&self) {
        let next = &mut self.bill().next;
        *next = Place { step: next.step.wrapping_add(1), attempt: 0 };
    }

    /// Sets aside the cap of an order, or as much of it as is left. Returns that, and what is
    /// left after it.
    pub(crate) fn reserve(
        &self,
        offer: &Offer,
        (request_bytes, max_tokens): (u64, u32),
        now: Timestamp,
    ) -> Result<(Credits, Credits), Refusal> {
        let (mut bill, (budget, limit)) = (self.bill(), self.budget);
        let left = budget.less(bill.cost + bill.reserved);
        let max_tokens = max_tokens.min(offer.max_tokens);
        let cap = billing::cap(&offer.target, offer.price, request_bytes, max_tokens);
        if cap > left && billing::affordable_tokens(offer.price, left, request_bytes) == 0 {
            let used = if left < budget { format!(", with {left} left,") } else { String::new() };
            let reason =
                format!("{limit} {}{used} does not cover the input alone", budget.decimal());
            return Err(Refusal::over_limit(reason));
        }
        self.key.iter().try_for_each(|key| key.reserve(cap.min(left), now))?;
        bill.reserved = bill.reserved + cap.min(left);
        Ok((cap.min(left), left.less(cap)))
    }

    /// Sets aside the cap of an order that was placed before a restart.
    pub(crate) fn hold(&self, cap: Credits) {
        self.key.iter().for_each(|key| key.hold(cap));
        let mut bill = self.bill();
        bill.reserved = bill.reserved + cap;
    }

    /// Frees the cap of an order that has closed, and counts what was paid for it.
    pub(crate) fn settle(&self, cap: Credits, paid: Option<&Work>, now: Timestamp) {
        let amount = paid.map_or(Credits::ZERO, |work| work.amount);
        self.key.iter().for_each(|key| key.settle(cap, amount, now));
        let mut bill = self.bill();
        bill.reserved = bill.reserved.less(cap);
        if let Some(work) = paid {
            (bill.cost, bill.usage) = (bill.cost + work.amount, bill.usage + work.usage);
        }
    }

    /// How many tokens the next call may write before a peer's task reaches its cap.
    pub(crate) fn tokens_paid_for(&self, request_bytes: impl FnOnce() -> usize) -> u32 {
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

    #[test]
    fn an_order_of_the_main_line_tells_its_place() {
        let tree = Tree::new(TaskId([7; 12]), None, Credits::ZERO);
        assert_eq!(tree.next_order(true), tree.task);
        tree.end_step();
        tree.next_order(true);
        assert_eq!(
            Place::of(tree.next_order(true), tree.task),
            Some(Place { step: 1, attempt: 1 })
        );
        assert_eq!(Place::of(TaskId([8; 12]), tree.task), None);
    }

    #[test]
    fn open_orders_share_one_budget_and_give_back_what_they_did_not_cost() {
        let offer = Offer::new(Target::Model("lab/m".into()), Price::DEFAULT, 100, 1000);
        let tree = Tree::new(TaskId([7; 12]), Some(Credits(1500)), Credits::MAX);
        assert_eq!(
            tree.reserve(&offer, (88, 100), Timestamp(0)),
            Ok((Credits(1000), Credits(500)))
        );
        assert_eq!(
            tree.reserve(&offer, (88, 100), Timestamp(0)),
            Ok((Credits(500), Credits::ZERO))
        );
        assert!(
            tree.reserve(&offer, (88, 100), Timestamp(0))
                .unwrap_err()
                .reason
                .starts_with("--max-credits")
        );
        let (usage, finish) = (Usage::counted(10, 5), Finish::Complete);
        let work = Work { model: "lab/m".into(), usage, finish, amount: Credits(30) };
        tree.settle(Credits(1000), Some(&work), Timestamp(0));
        assert_eq!(
            tree.reserve(&offer, (88, 100), Timestamp(0)),
            Ok((Credits(970), Credits::ZERO))
        );
    }
}
