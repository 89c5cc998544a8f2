//! The client's side: place an order, gather its result, and pay or dispute the receipt.

use std::{collections::BTreeMap, time::Duration};

use hansa_ledger::{Bill, BillState, DayKey, Deal, DealKey, LimitUsage, Side, Stage, Work};
use hansa_protocol::{
    Blob, Body, Credits, NodeId, Order, Refusal, Signed, Target, TaskId, billing,
    wire::{FromClient, FromProvider, MAX_OPEN_TASKS, MAX_RESULT_BYTES, Message, WINDOW_BYTES},
};

use super::{
    Effect, Handled, OrderEvent, Outcome, Placement, Step, TICK, frozen, intake, violation,
};

/// An order outlasts its provider's copy by this much, so that the provider's lapses first.
const GRACE: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Default)]
pub(super) struct Client {
    open: BTreeMap<(NodeId, TaskId), OpenOrder>,
    ticks: u32,
    /// The tick at which each peer last spoke.
    heard: BTreeMap<NodeId, u32>,
    /// Each peer's latest [`Message::Run`].
    runs: BTreeMap<NodeId, u64>,
}

/// How an order closes.
struct Ending {
    stage: Stage,
    /// Whether its result was collected.
    collected: bool,
}

/// An order that is not yet closed.
struct OpenOrder {
    deal: Deal,
    /// Kept while the order may have to be sent.
    request: Option<Blob>,
    is_sent: bool,
    result: String,
    /// How much of the result the provider has been told of.
    confirmed: u64,
    /// How much of it the task has taken; `u64::MAX` if no task waits for it.
    read: u64,
    since: u32,
}

fn key(peer: NodeId, task: TaskId) -> DealKey {
    DealKey { peer, side: Side::Client, task }
}

impl OpenOrder {
    /// Opens the provider's window as the result is read, so that a slow reader slows the model.
    fn confirm(&mut self, effects: &mut Vec<Effect>) {
        let DealKey { peer, task, .. } = self.deal.key;
        let read = self.read.min(self.result.len() as u64);
        if read.saturating_sub(self.confirmed) >= WINDOW_BYTES / 2 {
            self.confirmed = read;
            effects.push(Effect::Send(peer, Message::Client(task, FromClient::Collect(read))));
        }
    }

    /// Tells the provider where this order stands. Safe to repeat on each new link.
    fn announce(&mut self, step: &mut Step) {
        let DealKey { peer, task, .. } = self.deal.key;
        self.confirmed = self.result.len() as u64;
        if !step.accounts.is_open(peer) {
            return;
        }
        self.is_sent = true;
        let message = match self.request.clone() {
            Some(request) => FromClient::Order { order: self.deal.signed.clone(), request },
            None => FromClient::Collect(self.confirmed),
        };
        step.send(peer, Message::Client(task, message));
        if self.deal.stage == Stage::Cancelled {
            step.send(peer, Message::Client(task, FromClient::Cancel));
        }
    }
}

impl Client {
    pub(super) fn restore(&mut self, deal: Deal) {
        let name = (deal.key.peer, deal.key.task);
        let result = String::new();
        let read = u64::MAX;
        let since = self.ticks;
        let request = None;
        let is_sent = false;
        let confirmed = 0;
        self.open
            .insert(name, OpenOrder { deal, request, is_sent, result, confirmed, read, since });
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.open.values().any(|order| order.deal.stage == Stage::Open)
    }

    pub(super) fn held(&self) -> Credits {
        self.open.values().map(|order| order.deal.order.cap).sum()
    }

    pub(super) fn limit_usage(&self, peer: NodeId, step: &Step) -> Handled<LimitUsage> {
        let now = step.now;
        let today = step.store.day(DayKey { day: now.day(), peer, share: None })?;
        Ok(LimitUsage { now, today, held: self.held(), held_with_peer: Credits::ZERO })
    }

    fn tasks_with(&self, peer: NodeId) -> Vec<TaskId> {
        self.open.keys().filter(|(with, _)| *with == peer).map(|(_, task)| *task).collect()
    }

    pub(super) fn place(&mut self, placement: Placement, step: &mut Step) -> Handled {
        let Placement { task, parent, provider: peer, .. } = placement;
        let now = step.now;
        let limit_usage = self.limit_usage(peer, step)?;
        let order = if step.accounts.is_frozen(peer) {
            Err(frozen())
        } else if self.tasks_with(peer).len() >= MAX_OPEN_TASKS {
            Err(intake::too_many_open())
        } else {
            intake::make(&placement, limit_usage, step)
        };
        let order = match order {
            Ok(order) => order,
            Err(refusal) => {
                step.effects.push(Effect::Update(task, OrderEvent::Withheld(refusal)));
                return Ok(());
            }
        };
        let signed = order.signed().clone();
        let order = (*order).clone();
        let deal =
            Deal { key: key(peer, task), parent, at: now, order, signed, stage: Stage::Open };
        step.store.put_deal(&deal)?;
        self.restore(deal);
        if let Some(open_order) = self.open.get_mut(&(peer, task)) {
            open_order.request = Some(placement.request);
            open_order.read = 0;
            open_order.announce(step);
        }
        Ok(())
    }

    pub(super) fn send_again(&mut self, peer: NodeId, task: TaskId, step: &mut Step) {
        if let Some(open_order) = self.open.get_mut(&(peer, task)) {
            open_order.announce(step);
        }
    }

    pub(super) fn watch(&mut self, peer: NodeId, task: TaskId, step: &mut Step) -> Handled {
        let mut update = |update| step.effects.push(Effect::Update(task, update));
        if let Some(open_order) = self.open.get(&(peer, task)) {
            update(OrderEvent::Text(open_order.result.clone()));
        } else {
            let stage = step.store.deal(key(peer, task))?.map(|deal| deal.stage);
            let result = step.store.result(key(peer, task))?;
            let outcome = outcome(stage.unwrap_or(Stage::Open), result.is_some());
            update(OrderEvent::Text(result.unwrap_or_default()));
            update(OrderEvent::Closed(outcome));
        }
        Ok(())
    }

    pub(super) fn cancel(&mut self, peer: NodeId, task: TaskId, step: &mut Step) -> Handled {
        let Some(open_order) = self.open.get_mut(&(peer, task)) else { return Ok(()) };
        open_order.deal.stage = Stage::Cancelled;
        open_order.request = None;
        step.store.put_deal(&open_order.deal)?;
        step.send(peer, Message::Client(task, FromClient::Cancel));
        self.read(peer, task, u64::MAX, step);
        Ok(())
    }

    pub(super) fn read(&mut self, peer: NodeId, task: TaskId, bytes: u64, step: &mut Step) {
        if let Some(open_order) = self.open.get_mut(&(peer, task)) {
            open_order.read = open_order.read.max(bytes);
            if step.accounts.is_open(peer) {
                open_order.confirm(step.effects);
            }
        }
    }

    /// A provider in a new run may have been restored, and not know that it has run an agent's task
    /// already, so such an order is not sent again.
    pub(super) fn met(&mut self, peer: NodeId, run: u64) {
        if self.runs.insert(peer, run) == Some(run) {
            return;
        }
        for (_, open_order) in self.open.iter_mut().filter(|((with, _), _)| *with == peer) {
            if open_order.is_sent && matches!(open_order.deal.order.target, Target::Agent(_)) {
                open_order.request = None;
            }
        }
    }

    pub(super) fn heard(&mut self, peer: NodeId) {
        self.heard.insert(peer, self.ticks);
    }

    pub(super) fn tick(&mut self, step: &mut Step) {
        self.ticks = self.ticks.saturating_add(1);
        for ((peer, task), open_order) in &mut self.open {
            // A provider that waits for the reader is not silent.
            if (open_order.result.len() as u64).saturating_sub(open_order.read) >= WINDOW_BYTES / 2
            {
                open_order.since = self.ticks;
            }
            let last =
                self.heard.get(peer).map_or(open_order.since, |at| open_order.since.max(*at));
            // The first tick may come at once, so it does not count.
            let silence = TICK * (self.ticks - last).saturating_sub(1);
            if open_order.deal.stage == Stage::Open {
                step.effects.push(Effect::Update(*task, OrderEvent::Silent(silence)));
            }
        }
    }

    /// Takes in what a provider says of an open order, or gives it back if that needs the store.
    pub(super) fn stream(
        &mut self,
        peer: NodeId,
        task: TaskId,
        message: FromProvider,
        effects: &mut Vec<Effect>,
    ) -> Option<FromProvider> {
        let Some(open_order) = self.open.get_mut(&(peer, task)) else { return Some(message) };
        if !matches!(message, FromProvider::Notice(_)) {
            open_order.request = None;
        }
        let event = match message {
            FromProvider::Holding(_) => return None,
            FromProvider::Accepted => OrderEvent::Accepted,
            FromProvider::Notice(text) => OrderEvent::Notice(text),
            FromProvider::Output(text)
                if open_order.result.len() + text.len() > MAX_RESULT_BYTES =>
            {
                return Some(FromProvider::Ended(Refusal::failed("the result is too long")));
            }
            FromProvider::Output(text) => {
                open_order.result.push_str(&text);
                open_order.confirm(effects);
                OrderEvent::Text(text)
            }
            FromProvider::Finished | FromProvider::Ended(_) => return Some(message),
        };
        effects.push(Effect::Update(task, event));
        None
    }

    /// Takes in what [`stream`](Self::stream) gave back.
    pub(super) fn receive(
        &mut self,
        peer: NodeId,
        task: TaskId,
        message: FromProvider,
        step: &mut Step,
    ) -> Handled {
        let is_open = self.open.contains_key(&(peer, task));
        match message {
            FromProvider::Finished if is_open => self.settle(peer, task, step),
            FromProvider::Ended(refusal) if is_open => self.end(peer, task, refusal, step),
            FromProvider::Holding(order)
                if step.store.bill(peer, step.accounts.me, task)?.is_none() =>
            {
                self.adopt(peer, task, order, step).map(drop)
            }
            _ => Ok(()),
        }
    }

    /// Pays the receipt if it holds, and disputes it if not. The entry and the result are written
    /// in one step, and so in one transaction.
    fn settle(&mut self, peer: NodeId, task: TaskId, step: &mut Step) -> Handled {
        let Some(OpenOrder { deal, result, .. }) = self.open.get(&(peer, task)) else {
            return Ok(());
        };
        let bill = step.store.bill(peer, step.accounts.me, task)?;
        let Bill { hash, receipt, state } =
            bill.ok_or_else(|| violation("a task finished with no receipt"))?;
        if state != BillState::Unanswered {
            return self.follow_logs(peer, task, step);
        }
        let checked = if receipt.order == deal.signed {
            billing::check(&deal.order, &receipt, result).map_err(|error| error.to_string())
        } else {
            Err("it is for another order".to_owned())
        };
        let work = Work::from(&receipt);
        let stage = match checked {
            Ok(()) => {
                step.append(peer, Body::Payment { task, receipt: hash, amount: work.amount })?;
                step.store.put_result(deal.key, Some(result))?;
                Stage::Paid(work)
            }
            Err(reason) => {
                step.append(peer, Body::Dispute { task, receipt: hash, reason: reason.clone() })?;
                Stage::Disputed(work, reason)
            }
        };
        self.close(peer, task, Ending { stage, collected: true }, step)
    }

    fn end(&mut self, peer: NodeId, task: TaskId, refusal: Refusal, step: &mut Step) -> Handled {
        self.close(peer, task, Ending { stage: Stage::Ended(refusal), collected: false }, step)?;
        self.billed(peer, task, step)
    }

    fn close(&mut self, peer: NodeId, task: TaskId, ending: Ending, step: &mut Step) -> Handled {
        let Some(OpenOrder { mut deal, .. }) = self.open.remove(&(peer, task)) else {
            return Ok(());
        };
        deal.stage = ending.stage;
        step.store.put_deal(&deal)?;
        let outcome = outcome(deal.stage, ending.collected);
        step.effects.push(Effect::Update(task, OrderEvent::Closed(outcome)));
        Ok(())
    }

    /// Answers a receipt that no open order is waiting for.
    pub(super) fn billed(&mut self, peer: NodeId, task: TaskId, step: &mut Step) -> Handled {
        let me = step.accounts.me;
        if self.open.contains_key(&(peer, task)) {
            return Ok(());
        }
        let bill = step.store.bill(peer, me, task)?;
        let Some(Bill { hash, receipt, state: BillState::Unanswered }) = bill else {
            return Ok(());
        };
        let Err(reason) = self.adopt(peer, task, receipt.order, step)? else { return Ok(()) };
        step.append(peer, Body::Dispute { task, receipt: hash, reason })
    }

    /// Takes back an order of this host's that a restore lost, to collect it and pay as usual; or
    /// says why not.
    fn adopt(
        &mut self,
        peer: NodeId,
        task: TaskId,
        order: Signed<Order>,
        step: &mut Step,
    ) -> Handled<Result<(), String>> {
        let expected = intake::Expected { client: step.accounts.me, provider: peer, task };
        let order = match intake::authenticate(order, expected, step) {
            Err(refusal) => return Ok(Err(refusal.reason)),
            Ok(_) if step.store.deal(key(peer, task))?.is_some() => {
                return Ok(Err("no result came".into()));
            }
            Ok(order) => order,
        };
        let signed = order.signed().clone();
        let order = (*order).clone();
        let at = step.now;
        let deal =
            Deal { key: key(peer, task), parent: task, at, order, signed, stage: Stage::Open };
        step.store.put_deal(&deal)?;
        self.restore(deal);
        step.send(peer, Message::Client(task, FromClient::Collect(0)));
        Ok(Ok(()))
    }

    /// Brings a deal up to what the logs say of its receipt.
    pub(super) fn follow_logs(&mut self, peer: NodeId, task: TaskId, step: &mut Step) -> Handled {
        let Some(stage) = Stage::in_logs(peer, step.accounts.me, task, step.store)? else {
            return Ok(());
        };
        if self.open.contains_key(&(peer, task)) {
            return self.close(peer, task, Ending { stage, collected: false }, step);
        }
        let deal = step.store.deal(key(peer, task))?.filter(|deal| deal.stage != stage);
        Ok(deal.map_or(Ok(()), |deal| step.store.put_deal(&Deal { stage, ..deal }))?)
    }

    pub(super) fn account_opened(&mut self, peer: NodeId, step: &mut Step) -> Handled {
        for task in self.tasks_with(peer) {
            // After a restore, this host's own log may show that it has already answered.
            self.follow_logs(peer, task, step)?;
            if let Some(open_order) = self.open.get_mut(&(peer, task)) {
                open_order.announce(step);
            }
        }
        let bills = step.store.open_bills(peer, step.accounts.me)?;
        bills.iter().try_for_each(|bill| self.billed(peer, bill.task, step))
    }

    /// Frees the holds of orders whose provider has stayed away too long to bill them.
    pub(super) fn sweep(&mut self, step: &mut Step) -> Handled {
        let is_old = |deal: &Deal| step.now.since(deal.at) > Deal::LAPSES_AFTER + GRACE;
        let old = self.open.iter().filter(|(_, open_order)| is_old(&open_order.deal));
        for (peer, task) in old.map(|(name, _)| *name).collect::<Vec<_>>() {
            let lapsed = Refusal::failed("it stayed away until the order lapsed; nothing was paid");
            self.close(peer, task, Ending { stage: Stage::Ended(lapsed), collected: false }, step)?;
        }
        Ok(())
    }

    pub(super) fn end_all(&mut self, peer: NodeId, refusal: &Refusal, step: &mut Step) -> Handled {
        let mut tasks = self.tasks_with(peer).into_iter();
        tasks.try_for_each(|task| {
            self.close(
                peer,
                task,
                Ending { stage: Stage::Ended(refusal.clone()), collected: false },
                step,
            )
        })
    }
}

fn outcome(stage: Stage, has_result: bool) -> Outcome {
    match stage {
        Stage::Paid(work) if has_result => Ok(work),
        Stage::Paid(_) => Err(Refusal::failed("it was paid for, but a restore lost its answer")),
        Stage::Disputed(_, reason) => {
            Err(Refusal::failed(format!("its receipt was disputed and not paid: {reason}")))
        }
        Stage::Waived(_) => Err(Refusal::failed("it waived its receipt, and the result is gone")),
        Stage::Ended(refusal) => Err(refusal),
        _ => Err(Refusal::failed("the order is not on record")),
    }
}
