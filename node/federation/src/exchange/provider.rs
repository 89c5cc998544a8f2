//! The provider's side: accept an order, run it, send the result, and bill it.

use std::collections::{BTreeMap, BTreeSet};

use hansa_ledger::{Deal, DealKey, Side, Stage, Standing, Storage, Work};
use hansa_protocol::{
    Body, Finish, Hash, NodeId, Order, Receipt, Refusal, RefusalKind, Signed, TaskId, billing,
    codec,
    wire::{FromClient, FromProvider, MAX_RESULT_BYTES, Message, WINDOW_BYTES},
};
use hansa_store::StoreError;

use super::{Effect, Handled, Job, Served, Step, intake, queue::Queue, violation};

const CHUNK_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Provider {
    /// Queued, running, or done and not yet paid.
    live: BTreeMap<(NodeId, TaskId), Serving>,
    queue: Queue,
    running: BTreeSet<(NodeId, TaskId)>,
}

struct Serving {
    deal: Deal,
    /// Once the work is done this is on disk, and in memory only while it is being read.
    result: String,
    reader: Option<Reader>,
}

/// The client's place in a result, on the present link.
struct Reader {
    sent: usize,
    window_end: usize,
    finished: bool,
}

fn key(peer: NodeId, task: TaskId) -> DealKey {
    DealKey { peer, side: Side::Provider, task }
}

fn tell(peer: NodeId, task: TaskId, message: FromProvider, step: &mut Step) {
    step.send(peer, Message::Provider(task, message));
}

impl Serving {
    /// Sends what the window allows. Once the whole result is out, signs the receipt.
    fn deliver(&mut self, step: &mut Step) -> Handled {
        let DealKey { peer, task, .. } = self.deal.key;
        let Some(reader) = self.reader.as_mut().filter(|reader| !reader.finished) else {
            return Ok(());
        };
        loop {
            let end = reader.window_end.min(reader.sent + CHUNK_BYTES);
            let end = self.result.floor_char_boundary(end);
            let Some(chunk) = self.result.get(reader.sent..end).filter(|c| !c.is_empty()) else {
                break;
            };
            tell(peer, task, FromProvider::Output(chunk.to_owned()), step);
            reader.sent = end;
        }
        let Some(work) = self.deal.stage.work().filter(|_| reader.sent == self.result.len()) else {
            return Ok(());
        };
        // After a restore, the log may hold a receipt that the deal has not heard of.
        if step.store.receipt(step.accounts.me, peer, task)?.is_none() {
            let Work { model, usage, finish, amount } = work.clone();
            let (order, result_hash) = (self.deal.signed.clone(), Hash::of(&self.result));
            let receipt = Receipt { order, model, usage, finish, amount, result_hash };
            step.append(peer, Body::Receipt(receipt))?;
        }
        self.deal.stage = Stage::Billed(work.clone());
        step.store.put_deal(&self.deal)?;
        tell(peer, task, FromProvider::Finished, step);
        reader.finished = true;
        self.result = String::new();
        Ok(())
    }
}

impl Provider {
    pub(super) fn restore(
        &mut self,
        mut deal: Deal,
        store: &mut dyn Storage,
    ) -> Result<(), StoreError> {
        if deal.stage.work().is_none() {
            let reason = "it stopped while the task ran; nothing was charged";
            deal.stage = Stage::Ended(Refusal::new(RefusalKind::Interrupted, reason));
            return store.put_deal(&deal);
        }
        let name = (deal.key.peer, deal.key.task);
        self.live.insert(name, Serving { deal, result: String::new(), reader: None });
        Ok(())
    }

    pub(super) fn load(&self) -> usize {
        self.running.len() + self.queue.jobs().count()
    }

    fn tasks_of(&self, peer: NodeId) -> Vec<TaskId> {
        self.live.keys().filter(|(of, _)| *of == peer).map(|(_, task)| *task).collect()
    }

    pub(super) fn receive(
        &mut self,
        peer: NodeId,
        task: TaskId,
        message: FromClient,
        step: &mut Step,
    ) -> Handled {
        match message {
            FromClient::Order { order, request } => self.take(peer, task, order, request, step),
            FromClient::Collect(offset) => self.collect(peer, task, offset, step),
            FromClient::Cancel => self.cancel(peer, task, step),
        }
    }

    fn take(
        &mut self,
        peer: NodeId,
        task: TaskId,
        signed: Signed<Order>,
        request: Vec<u8>,
        step: &mut Step,
    ) -> Handled {
        let me = step.accounts.me;
        // An id that was seen before never runs again.
        if step.store.deal(key(peer, task))?.is_some()
            || step.store.receipt(me, peer, task)?.is_some()
        {
            return self.collect(peer, task, 0, step);
        }
        let standing = self.standing(peer, step)?;
        let accepted = intake::authenticate(signed, (peer, me, task), step).and_then(|order| {
            let max_tokens = intake::accept(&order, &request, standing, step)?;
            if self.tasks_of(peer).len() >= intake::MAX_OPEN_PER_PEER {
                return Err(intake::too_many_open());
            }
            self.queue.has_room(&request).map(|()| (order, max_tokens))
        });
        let (order, max_tokens) = match accepted {
            Ok(accepted) => accepted,
            Err(refusal) => {
                tell(peer, task, FromProvider::Ended(refusal), step);
                return Ok(());
            }
        };
        let (signed, order) = (order.signed().clone(), (*order).clone());
        let target = order.target.clone();
        let (key, at) = (key(peer, task), step.now);
        let deal = Deal { key, parent: task, at, order, signed, stage: Stage::Open };
        step.store.put_deal(&deal)?;
        self.live.insert((peer, task), Serving { deal, result: String::new(), reader: None });
        self.collect(peer, task, 0, step)?;
        self.queue.push(Job { client: peer, task, target, request, max_tokens });
        self.start_queued(step);
        if !self.running.contains(&(peer, task)) {
            self.notice(peer, task, "all its slots are busy, so the task is queued".into(), step);
        }
        Ok(())
    }

    fn standing(&self, peer: NodeId, step: &Step) -> Result<Standing, StoreError> {
        // A billed task is already in the day's total.
        let unbilled = self.live.values().filter(|s| !matches!(s.deal.stage, Stage::Billed(_)));
        let holds = unbilled.map(|serving| (serving.deal.key.peer, serving.deal.order.cap));
        Ok(Standing {
            now: step.now,
            today: step.store.day(step.now.day(), peer)?,
            held: holds.clone().map(|(_, cap)| cap).sum(),
            held_with_peer: holds.filter(|(with, _)| *with == peer).map(|(_, cap)| cap).sum(),
        })
    }

    pub(super) fn start_queued(&mut self, step: &mut Step) {
        while (self.running.len() as u64) < step.terms.slots.into()
            && let Some(job) = self.queue.pop()
        {
            self.running.insert((job.client, job.task));
            step.effects.push(Effect::Run(job));
        }
    }

    fn collect(&mut self, peer: NodeId, task: TaskId, offset: u64, step: &mut Step) -> Handled {
        let Some(serving) = self.live.get_mut(&(peer, task)) else {
            let refusal = match step.store.deal(key(peer, task))?.map(|deal| deal.stage) {
                Some(Stage::Ended(refusal)) => refusal,
                Some(_) => Refusal::failed("the task is already settled"),
                None => Refusal::new(RefusalKind::Interrupted, "it has no record of the task"),
            };
            tell(peer, task, FromProvider::Ended(refusal), step);
            return Ok(());
        };
        let place = |offset: u64| usize::try_from(offset).unwrap_or(usize::MAX);
        let window_end = place(offset.saturating_add(WINDOW_BYTES));
        if let Some(reader) = &mut serving.reader {
            reader.window_end = reader.window_end.max(window_end);
        } else {
            if serving.deal.stage.work().is_some() {
                serving.result = step.store.result(serving.deal.key)?.unwrap_or_default();
            }
            if !serving.result.is_char_boundary(place(offset)) {
                return Err(violation("a result was collected from beyond its end"));
            }
            serving.reader = Some(Reader { sent: place(offset), window_end, finished: false });
            tell(peer, task, FromProvider::Accepted, step);
        }
        serving.deliver(step)
    }

    fn cancel(&mut self, peer: NodeId, task: TaskId, step: &mut Step) -> Handled {
        if self.running.contains(&(peer, task)) {
            step.effects.push(Effect::Stop(peer, task));
        } else if self.live.get(&(peer, task)).is_some_and(|s| s.deal.stage == Stage::Open) {
            self.end(peer, task, Refusal::declined("cancelled while it was queued"), step)?;
        }
        Ok(())
    }

    pub(super) fn output(
        &mut self,
        peer: NodeId,
        task: TaskId,
        text: &str,
        step: &mut Step,
    ) -> Handled {
        let Some(serving) = self.live.get_mut(&(peer, task)) else { return Ok(()) };
        if serving.result.len() + text.len() > MAX_RESULT_BYTES {
            step.effects.push(Effect::Stop(peer, task));
            let reason = format!("the result grew past {} MiB", MAX_RESULT_BYTES >> 20);
            return self.end(peer, task, Refusal::failed(reason), step);
        }
        serving.result.push_str(text);
        serving.deliver(step)
    }

    pub(super) fn notice(&mut self, peer: NodeId, task: TaskId, text: String, step: &mut Step) {
        if self.live.get(&(peer, task)).is_some_and(|serving| serving.reader.is_some()) {
            tell(peer, task, FromProvider::Notice(text), step);
        }
    }

    pub(super) fn done(
        &mut self,
        peer: NodeId,
        task: TaskId,
        served: Result<Served, Refusal>,
        step: &mut Step,
    ) -> Handled {
        self.running.remove(&(peer, task));
        self.start_queued(step);
        let Some(serving) = self.live.get_mut(&(peer, task)) else { return Ok(()) };
        let Served { model, usage, finish } = match served {
            Ok(Served { finish: Finish::Cancelled, .. }) if serving.result.is_empty() => {
                return self.end(peer, task, Refusal::failed("cancelled before any output"), step);
            }
            Ok(served) => served,
            Err(refusal) => return self.end(peer, task, refusal, step),
        };
        let usage = billing::clamp(&serving.deal.order, usage, &serving.result);
        let amount = billing::amount(&serving.deal.order, usage);
        serving.deal.stage = Stage::Finished(Work { model, usage, finish, amount });
        step.store.put_result(serving.deal.key, Some(&serving.result))?;
        serving.deliver(step)?;
        if let Stage::Finished(_) = serving.deal.stage {
            step.store.put_deal(&serving.deal)?;
        }
        Ok(())
    }

    /// Closes a task at no charge. A running job keeps its slot until it reports.
    fn end(&mut self, peer: NodeId, task: TaskId, refusal: Refusal, step: &mut Step) -> Handled {
        self.queue.remove(peer, task);
        let Some(Serving { mut deal, .. }) = self.live.remove(&(peer, task)) else { return Ok(()) };
        tell(peer, task, FromProvider::Ended(refusal.clone()), step);
        deal.stage = Stage::Ended(refusal);
        step.store.put_deal(&deal)?;
        Ok(step.store.put_result(deal.key, None)?)
    }

    /// Takes note of the client's payment or dispute.
    pub(super) fn answered(
        &mut self,
        peer: NodeId,
        task: TaskId,
        answer: &Body,
        step: &mut Step,
    ) -> Handled {
        let work = self.live.get(&(peer, task)).and_then(|serving| serving.deal.stage.work());
        if let Some(stage) = work.and_then(|work| Stage::after(work.clone(), answer))
            && let Some(Serving { mut deal, .. }) = self.live.remove(&(peer, task))
        {
            if let Stage::Paid(_) = stage {
                step.store.put_result(deal.key, None)?;
            }
            deal.stage = stage;
            step.store.put_deal(&deal)?;
        }
        Ok(())
    }

    pub(super) fn account_opened(&mut self, peer: NodeId, step: &mut Step) -> Handled {
        for task in self.tasks_of(peer) {
            if let Some(answer) = step.store.answer(peer, step.accounts.me, task)? {
                let answer = codec::decode(&answer.body).map_err(StoreError::damaged)?;
                self.answered(peer, task, &answer, step)?;
            }
        }
        Ok(())
    }

    pub(super) fn link_down(&mut self, peer: NodeId) {
        for (_, serving) in self.live.iter_mut().filter(|((of, _), _)| *of == peer) {
            serving.reader = None;
            if serving.deal.stage.work().is_some() {
                serving.result = String::new();
            }
        }
    }

    pub(super) fn removed(&mut self, peer: NodeId, step: &mut Step) -> Handled {
        self.tasks_of(peer).into_iter().try_for_each(|task| {
            step.effects.push(Effect::Stop(peer, task));
            self.end(peer, task, Refusal::failed("its client is no longer a member"), step)
        })
    }

    /// Tells each waiting client that its provider is alive, since a model may think for minutes.
    pub(super) fn tick(&mut self, step: &mut Step) {
        let busy = self.live.iter().filter(|(_, serving)| serving.deal.stage == Stage::Open);
        for peer in busy.map(|((peer, _), _)| *peer).collect::<BTreeSet<_>>() {
            step.send(peer, Message::Working);
        }
    }
}
