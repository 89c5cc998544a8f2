//! The provider's side: accept an order, run it, send the result, and bill it.
//!
//! Work that gets no receipt counts against its client's daily limit. Nothing that a client sends
//! gives a task up once it has started: at most it stops the job, which is then billed.

use std::collections::{BTreeMap, BTreeSet};

use hansa_ledger::{Deal, DealKey, LimitUsage, Side, Stage, Storage};
use hansa_protocol::{
    Blob, Body, Credits, NodeId, Order, Refusal, RefusalKind, Signed, Target, TaskId, Timestamp,
    wire::{FromClient, FromProvider, MAX_OPEN_TASKS, MAX_RESULT_BYTES, Message},
};
use hansa_store::StoreError;

use super::{
    Effect, Failure, Handled, Job, Served, Step, Terms, intake,
    queue::Queue,
    serving::{Serving, Unbilled, day_of, tell},
};

#[derive(Default)]
pub(super) struct Provider {
    /// Queued, running, or done and not yet paid.
    live: BTreeMap<(NodeId, TaskId), Serving>,
    queue: Queue,
    running: BTreeSet<(NodeId, TaskId)>,
}

fn key(peer: NodeId, task: TaskId) -> DealKey {
    DealKey { peer, side: Side::Provider, task }
}

/// What a host that is stopping says to an order, of which it keeps no record. A client sends a
/// model's order again after the restart, but never an agent's.
fn put_off(target: &Target) -> FromProvider {
    match target {
        Target::Model(_) => FromProvider::Notice("it is stopping, so the task waits for it".into()),
        _ => FromProvider::Ended(Refusal::declined("it is stopping; try again when it is back")),
    }
}

fn decline(peer: NodeId, task: TaskId, refusal: Refusal, step: &mut Step) -> Handled {
    tell(peer, task, FromProvider::Ended(refusal), step);
    Ok(())
}

/// An order as it arrives, before any check.
struct IncomingOrder {
    peer: NodeId,
    task: TaskId,
    signed: Signed<Order>,
    request: Blob,
}

impl Provider {
    pub(super) fn restore(
        &mut self,
        mut deal: Deal,
        now: Timestamp,
        terms: &Terms,
        store: &mut dyn Storage,
    ) -> Result<(), StoreError> {
        if deal.stage == Stage::Running {
            // How far the job came is lost, so what it held stays counted.
            store.add_unbilled(day_of(&deal.order, now, terms), deal.order.cap)?;
        }
        if deal.stage.work().is_none() {
            let reason = "it stopped while the task ran, and charged nothing for that order";
            deal.stage = Stage::Ended(Refusal::new(RefusalKind::Interrupted, reason));
            return store.put_deal(&deal);
        }
        let name = (deal.key.peer, deal.key.task);
        self.live.insert(name, Serving::new(deal));
        Ok(())
    }

    /// Whether a task runs, or a client that is there has yet to pay for one.
    pub(super) fn is_busy(&self) -> bool {
        let is_due = |task: &Serving| task.is_followed() && task.deal.stage.work().is_some();
        !self.running.is_empty() || self.live.values().any(is_due)
    }

    pub(super) fn load(&self) -> usize {
        self.running.len() + self.queue.jobs().count()
    }

    fn tasks_of(&self, peer: NodeId) -> Vec<TaskId> {
        self.live.keys().filter(|(of, _)| *of == peer).map(|(_, task)| *task).collect()
    }

    /// What each peer's unbilled tasks may yet cost it, of those that are counted under `share`.
    pub(super) fn holds(
        &self,
        share: Option<&str>,
        terms: &Terms,
    ) -> impl Iterator<Item = (NodeId, Credits)> + Clone {
        let counted = self
            .live
            .iter()
            .filter(move |(_, it)| terms.counted_under(&it.deal.order.target) == share);
        counted.map(|((peer, _), serving)| (*peer, serving.hold()))
    }

    /// `balance` is the client's.
    pub(super) fn receive(
        &mut self,
        peer: NodeId,
        task: TaskId,
        message: FromClient,
        balance: i64,
        step: &mut Step,
    ) -> Handled {
        match message {
            FromClient::Order { order, request } => {
                self.take(IncomingOrder { peer, task, signed: order, request }, balance, step)
            }
            FromClient::Collect(offset) => self.collect(peer, task, offset, step),
            FromClient::Cancel => {
                // Its order may have been withdrawn on the way, and the client must hear the end.
                if !self.live.get(&(peer, task)).is_some_and(Serving::is_followed) {
                    self.collect(peer, task, 0, step)?;
                }
                self.cancel(peer, task, step)
            }
        }
    }

    fn take(&mut self, incoming: IncomingOrder, balance: i64, step: &mut Step) -> Handled {
        let IncomingOrder { peer, task, signed, request } = incoming;
        let me = step.accounts.me;
        // An id that was seen before never runs again.
        if step.store.deal(key(peer, task))?.is_some() || step.store.bill(me, peer, task)?.is_some()
        {
            return self.collect(peer, task, 0, step);
        }
        let unpaid: Credits = step.store.open_bills(me, peer)?.iter().map(|bill| bill.amount).sum();
        let theirs = self.live.iter().filter(|((of, _), _)| *of == peer);
        let owes = unpaid + theirs.map(|(_, serving)| serving.hold()).sum();
        let expected = intake::Expected { client: peer, provider: me, task };
        let order = match intake::authenticate(signed, expected, step) {
            Ok(order) => order,
            Err(refusal) => return decline(peer, task, refusal, step),
        };
        let limit_usage = self.limit_usage(&order, step)?;
        let accepted = intake::accept(&order, &request, limit_usage, step).and_then(|max_tokens| {
            intake::check_funds(order.cap, balance, owes)?;
            if self.tasks_of(peer).len() >= MAX_OPEN_TASKS {
                return Err(intake::too_many_open());
            }
            self.queue.has_room(peer, &request).map(|()| max_tokens)
        });
        let max_tokens = match accepted {
            Ok(max_tokens) => max_tokens,
            Err(refusal) => return decline(peer, task, refusal, step),
        };
        if step.terms.slots == 0 {
            tell(peer, task, put_off(&order.target), step);
            return Ok(());
        }
        let signed = order.signed().clone();
        let order = (*order).clone();
        let target = order.target.clone();
        let price = order.price;
        let cap = order.cap;
        let key = key(peer, task);
        let at = step.now;
        let deal = Deal { key, parent: task, at, order, signed, stage: Stage::Open };
        self.live.insert((peer, task), Serving::new(deal));
        self.collect(peer, task, 0, step)?;
        self.queue.push(Job { client: peer, task, target, request, max_tokens, price, cap });
        // A job that starts at once is stored only then, which spares a write.
        self.start_queued(step)?;
        if let Some(queued) = self.live.get(&(peer, task)).filter(|it| it.deal.stage == Stage::Open)
        {
            step.store.put_deal(&queued.deal)?;
            let queued = match &step.terms.availability.pause {
                Some(pause) => format!("{pause}, so the task waits"),
                None => "all its slots are busy, so the task is queued".into(),
            };
            tell(peer, task, FromProvider::Notice(queued), step);
        }
        Ok(())
    }

    fn limit_usage(&self, order: &Order, step: &Step) -> Result<LimitUsage, StoreError> {
        let day = day_of(order, step.now, step.terms);
        let holds = self.holds(day.share, step.terms);
        Ok(LimitUsage {
            now: step.now,
            today: step.store.day(day)?,
            held: holds.clone().map(|(_, cap)| cap).sum(),
            held_with_peer: holds.filter(|(with, _)| *with == day.peer).map(|(_, cap)| cap).sum(),
        })
    }

    /// Declines the queued tasks that new terms would keep waiting, and starts those that they let run.
    pub(super) fn follow_terms(&mut self, step: &mut Step) -> Handled {
        let queued = self.live.iter().filter(|(_, serving)| serving.deal.stage == Stage::Open);
        let declined = queued.filter_map(|(name, Serving { deal, .. })| {
            Some((*name, intake::check_available(&deal.order, step.terms).err()?))
        });
        for ((peer, task), refusal) in declined.collect::<Vec<_>>() {
            self.stop(peer, task, refusal, step)?;
        }
        self.start_queued(step)
    }

    fn start_queued(&mut self, step: &mut Step) -> Handled {
        while step.terms.availability.pause.is_none()
            && (self.running.len() as u64) < step.terms.slots.into()
            && let Some(job) = self.queue.pop()
        {
            let Some(serving) = self.live.get_mut(&(job.client, job.task)) else { continue };
            serving.deal.stage = Stage::Running;
            step.store.put_deal(&serving.deal)?;
            self.running.insert((job.client, job.task));
            step.effects.push(Effect::Run(job));
        }
        Ok(())
    }

    fn collect(&mut self, peer: NodeId, task: TaskId, offset: u64, step: &mut Step) -> Handled {
        let Some(serving) = self.live.get_mut(&(peer, task)) else {
            let refusal = match step.store.deal(key(peer, task))?.map(|deal| deal.stage) {
                Some(Stage::Ended(refusal)) => refusal,
                Some(_) => Refusal::failed("the task is already settled"),
                None => Refusal::new(RefusalKind::Interrupted, "it has no record of the task"),
            };
            return decline(peer, task, refusal, step);
        };
        serving.open_window(offset, step)?;
        serving.deliver(step)
    }

    fn cancel(&mut self, peer: NodeId, task: TaskId, step: &mut Step) -> Handled {
        let Some(serving) = self.live.get_mut(&(peer, task)) else { return Ok(()) };
        if serving.deal.stage == Stage::Running {
            serving.is_cancelled = true;
            step.effects.push(Effect::Stop(peer, task));
        } else if serving.deal.stage == Stage::Open {
            self.stop(peer, task, Refusal::declined("cancelled while it was queued"), step)?;
        }
        Ok(())
    }

    pub(super) fn output(
        &mut self,
        peer: NodeId,
        task: TaskId,
        text: &str,
        effects: &mut Vec<Effect>,
    ) {
        let serving = self.live.get_mut(&(peer, task));
        let Some(serving) = serving.filter(|serving| serving.stopped_for.is_none()) else { return };
        if serving.result.len() + text.len() > MAX_RESULT_BYTES {
            let reason = format!("the result grew past {} MiB", MAX_RESULT_BYTES >> 20);
            serving.stopped_for = Some(Refusal::failed(reason));
            return effects.push(Effect::Stop(peer, task));
        }
        serving.result.push_str(text);
        serving.send_text(effects);
    }

    pub(super) fn notice(
        &self,
        peer: NodeId,
        task: TaskId,
        text: String,
        effects: &mut Vec<Effect>,
    ) {
        if self.live.get(&(peer, task)).is_some_and(Serving::is_followed) {
            effects.push(Effect::Send(peer, Message::Provider(task, FromProvider::Notice(text))));
        }
    }

    pub(super) fn done(
        &mut self,
        peer: NodeId,
        task: TaskId,
        served: Result<Served, Failure>,
        step: &mut Step,
    ) -> Handled {
        self.running.remove(&(peer, task));
        self.start_queued(step)?;
        let Some(serving) = self.live.get_mut(&(peer, task)) else { return Ok(()) };
        match serving.price(served) {
            Ok(work) => serving.deal.stage = Stage::Finished(work),
            Err(unbilled) => return self.end(peer, task, unbilled, step),
        }
        step.store.put_result(serving.deal.key, Some(&serving.result))?;
        serving.deliver(step)?;
        if let Stage::Finished(_) = serving.deal.stage {
            step.store.put_deal(&serving.deal)?;
        }
        Ok(())
    }

    /// Gives a task up. One that runs ends when its job reports.
    fn stop(&mut self, peer: NodeId, task: TaskId, refusal: Refusal, step: &mut Step) -> Handled {
        let Some(serving) = self.live.get_mut(&(peer, task)) else { return Ok(()) };
        let amount = match &serving.deal.stage {
            Stage::Running => {
                serving.stopped_for.get_or_insert(refusal);
                step.effects.push(Effect::Stop(peer, task));
                return Ok(());
            }
            Stage::Finished(work) => work.amount,
            _ => Credits::ZERO,
        };
        self.end(peer, task, Unbilled { refusal, amount }, step)
    }

    /// Closes a task at no charge.
    fn end(&mut self, peer: NodeId, task: TaskId, unbilled: Unbilled, step: &mut Step) -> Handled {
        self.queue.remove(peer, task);
        let Some(Serving { mut deal, .. }) = self.live.remove(&(peer, task)) else { return Ok(()) };
        let Unbilled { refusal, amount } = unbilled;
        step.store.add_unbilled(day_of(&deal.order, step.now, step.terms), amount)?;
        tell(peer, task, FromProvider::Ended(refusal.clone()), step);
        deal.stage = Stage::Ended(refusal);
        step.store.put_deal(&deal)?;
        Ok(step.store.put_result(deal.key, None)?)
    }

    /// Brings a deal up to what the logs say of its receipt.
    pub(super) fn follow_logs(&mut self, peer: NodeId, task: TaskId, step: &mut Step) -> Handled {
        let Some(stage) = Stage::in_logs(step.accounts.me, peer, task, step.store)? else {
            return Ok(());
        };
        let deal = match self.live.remove(&(peer, task)) {
            Some(serving) => Some(serving.deal),
            None => step.store.deal(key(peer, task))?,
        };
        let Some(deal) = deal else { return Ok(()) };
        step.store.put_result(deal.key, None)?;
        Ok(step.store.put_deal(&Deal { stage, ..deal })?)
    }

    pub(super) fn waive(&mut self, peer: NodeId, task: TaskId, step: &mut Step) -> Handled {
        let Some(bill) = step.store.bill(step.accounts.me, peer, task)? else { return Ok(()) };
        step.append(peer, Body::Waiver { task, receipt: bill.hash })?;
        self.follow_logs(peer, task, step)
    }

    pub(super) fn account_opened(&mut self, peer: NodeId, step: &mut Step) -> Handled {
        self.tasks_of(peer).into_iter().try_for_each(|task| self.follow_logs(peer, task, step))?;
        for ((_, task), Serving { deal, .. }) in self.live.iter().filter(|((of, _), _)| *of == peer)
        {
            if !matches!(deal.stage, Stage::Billed(_)) {
                tell(peer, *task, FromProvider::Holding(deal.signed.clone()), step);
            }
        }
        self.waive_lapsed(peer, step)
    }

    /// Waives the receipts that are too old, and those whose result is no longer here to collect.
    fn waive_lapsed(&mut self, peer: NodeId, step: &mut Step) -> Handled {
        for bill in step.store.open_bills(step.accounts.me, peer)? {
            let lost = !bill.disputed && !self.live.contains_key(&(peer, bill.task));
            if lost || step.now.since(bill.at) > Deal::LAPSES_AFTER {
                self.waive(peer, bill.task, step)?;
            }
        }
        Ok(())
    }

    pub(super) fn sweep(&mut self, step: &mut Step) -> Handled {
        let old = self.live.iter().filter(|(_, s)| step.now.since(s.deal.at) > Deal::LAPSES_AFTER);
        for (peer, task) in old.map(|(name, _)| *name).collect::<Vec<_>>() {
            // The waiver goes first, so that the client has nothing to dispute.
            if step.accounts.is_open(peer) {
                self.waive(peer, task, step)?;
            }
            let lapsed = Refusal::failed("the result lapsed after 30 days; nothing was charged");
            self.stop(peer, task, lapsed, step)?;
        }
        let open = step.accounts.iter().filter(|(_, account)| account.is_open());
        let open: Vec<_> = open.map(|(peer, _)| peer).collect();
        open.into_iter().try_for_each(|peer| self.waive_lapsed(peer, step))
    }

    pub(super) fn link_down(&mut self, peer: NodeId) {
        let theirs = self.live.iter_mut().filter(|((of, _), _)| *of == peer);
        theirs.for_each(|(_, serving)| serving.link_down());
    }

    pub(super) fn cancel_all(&mut self, peer: NodeId, step: &mut Step) -> Handled {
        self.tasks_of(peer).into_iter().try_for_each(|task| self.cancel(peer, task, step))
    }

    /// Gives up each of a peer's tasks that has no receipt yet.
    pub(super) fn end_all(&mut self, peer: NodeId, refusal: &Refusal, step: &mut Step) -> Handled {
        for task in self.tasks_of(peer) {
            let stage = self.live.get(&(peer, task)).map(|serving| &serving.deal.stage);
            if !matches!(stage, Some(Stage::Billed(_))) {
                self.stop(peer, task, refusal.clone(), step)?;
            }
        }
        Ok(())
    }

    /// Tells each waiting client that its provider is alive, since a model may think for minutes.
    pub(super) fn tick(&mut self, step: &mut Step) {
        let busy = self.live.iter().filter(|(_, serving)| serving.deal.stage.work().is_none());
        for peer in busy.map(|((peer, _), _)| *peer).collect::<BTreeSet<_>>() {
            step.send(peer, Message::Working);
        }
    }
}
