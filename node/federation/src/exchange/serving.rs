//! One task on the provider's side: its result, how much of it the client has, and its receipt.

use hansa_ledger::{DayKey, Deal, DealKey, Stage, Work};
use hansa_protocol::{
    Body, Credits, Finish, Hash, NodeId, Order, Receipt, Refusal, RefusalKind, TaskId, Timestamp,
    Usage, billing,
    wire::{FromProvider, Message, WINDOW_BYTES},
};

use super::{Effect, Failure, Handled, Served, Step, Terms};

const CHUNK_BYTES: usize = 64 << 10;

pub(super) struct Serving {
    pub(super) deal: Deal,
    /// Once the work is done this is on disk, and in memory only while it is being read.
    pub(super) result: String,
    reader: Option<Reader>,
    /// Whether its client had the job stopped.
    pub(super) is_cancelled: bool,
    /// Why this host had the job stopped. The task stays open until the job says what it took.
    pub(super) stopped_for: Option<Refusal>,
}

/// A task's end with no receipt.
pub(super) struct Unbilled {
    pub(super) refusal: Refusal,
    /// What its work would have cost, which counts against its client's daily limit.
    pub(super) amount: Credits,
}

/// The client's place in a result, on the present link.
struct Reader {
    sent: usize,
    window_end: usize,
    finished: bool,
}

/// The totals that work on an order counts towards.
pub(super) fn day_of<'a>(order: &Order, now: Timestamp, terms: &'a Terms) -> DayKey<'a> {
    DayKey { day: now.day(), peer: order.client, share: terms.counted_under(&order.target) }
}

pub(super) fn tell(peer: NodeId, task: TaskId, message: FromProvider, step: &mut Step) {
    step.send(peer, Message::Provider(task, message));
}

impl Serving {
    pub(super) fn new(deal: Deal) -> Self {
        Self { deal, result: String::new(), reader: None, is_cancelled: false, stopped_for: None }
    }

    /// What it may yet add to the day's earnings. A billed task is already counted there.
    pub(super) fn hold(&self) -> Credits {
        match &self.deal.stage {
            Stage::Billed(_) => Credits::ZERO,
            stage => stage.work().map_or(self.deal.order.cap, |work| work.amount),
        }
    }

    pub(super) fn is_followed(&self) -> bool {
        self.reader.is_some()
    }

    pub(super) fn link_down(&mut self) {
        self.reader = None;
        if self.deal.stage.work().is_some() {
            self.result = String::new();
        }
    }

    /// What a job that has ended is billed, or why it is not.
    pub(super) fn price(&self, ended: Result<Served, Failure>) -> Result<Work, Unbilled> {
        let order = &self.deal.order;
        let Served { model, mut usage, finish } = ended.map_err(|failure| self.failed(failure))?;
        // A client does not pay for an empty answer that this host's owner cut short.
        let is_owed = self.is_cancelled && usage != Usage::default();
        let is_void = finish == Finish::Cancelled && self.result.is_empty() && !is_owed;
        let void = || is_void.then(|| Refusal::failed("cancelled before any output"));
        if let Some(refusal) = self.stopped_for.clone().or_else(void) {
            return Err(Unbilled { refusal, amount: billing::amount(order, usage) });
        }
        // Half a tool call is in no result, and a client pays for unseen output only as reasoning.
        if finish != Finish::Complete {
            let seen = billing::clamp(order, usage, &self.result).output_tokens;
            usage.reasoning_tokens =
                usage.reasoning_tokens.saturating_add(usage.output_tokens - seen);
        }
        let usage = billing::clamp(order, usage, &self.result);
        Ok(Work { model, usage, finish, amount: billing::amount(order, usage) })
    }

    /// A call that breaks gives no counts, so it took at least its request and what it wrote.
    fn failed(&self, Failure { refusal, usage }: Failure) -> Unbilled {
        let order = &self.deal.order;
        let mut amount = billing::amount(order, usage);
        if refusal.kind == RefusalKind::Failed || !self.result.is_empty() {
            let request_bytes = order.request_bytes.try_into().unwrap_or(usize::MAX);
            let least = Usage::estimated(request_bytes, self.result.len());
            amount = amount.max(billing::amount(order, least));
        }
        Unbilled { refusal: self.stopped_for.clone().unwrap_or(refusal), amount }
    }

    /// The client has `offset` bytes. If it claims more than there are it has them all, and is
    /// billed as usual.
    pub(super) fn open_window(&mut self, offset: u64, step: &mut Step) -> Handled {
        let place = |offset: u64| usize::try_from(offset).unwrap_or(usize::MAX);
        let window_end = place(offset.saturating_add(WINDOW_BYTES));
        if let Some(reader) = &mut self.reader {
            reader.window_end = reader.window_end.max(window_end);
            return Ok(());
        }
        if self.deal.stage.work().is_some() {
            self.result = step.store.result(self.deal.key)?.unwrap_or_default();
        }
        let sent = self.result.floor_char_boundary(place(offset));
        self.reader = Some(Reader { sent, window_end, finished: false });
        tell(self.deal.key.peer, self.deal.key.task, FromProvider::Accepted, step);
        Ok(())
    }

    /// Sends what the window allows. There is a reader only while the account is open.
    pub(super) fn send_text(&mut self, effects: &mut Vec<Effect>) {
        let DealKey { peer, task, .. } = self.deal.key;
        let Some(reader) = &mut self.reader else { return };
        loop {
            let end = reader.window_end.min(reader.sent + CHUNK_BYTES);
            let end = self.result.floor_char_boundary(end);
            let Some(chunk) = self.result.get(reader.sent..end).filter(|c| !c.is_empty()) else {
                return;
            };
            let output = FromProvider::Output(chunk.to_owned());
            effects.push(Effect::Send(peer, Message::Provider(task, output)));
            reader.sent = end;
        }
    }

    /// The same; and once the whole result is out, signs the receipt.
    pub(super) fn deliver(&mut self, step: &mut Step) -> Handled {
        let DealKey { peer, task, .. } = self.deal.key;
        self.send_text(step.effects);
        let Some(reader) = self.reader.as_mut().filter(|reader| !reader.finished) else {
            return Ok(());
        };
        let Some(work) = self.deal.stage.work().filter(|_| reader.sent == self.result.len()) else {
            return Ok(());
        };
        // After a restore, the log may hold a receipt that the deal has not heard of.
        if step.store.bill(step.accounts.me, peer, task)?.is_none() {
            let Work { model, usage, finish, amount } = work.clone();
            let order = self.deal.signed.clone();
            let result_hash = Hash::of(&self.result);
            let receipt = Receipt { order, model, usage, finish, amount, result_hash };
            step.append(peer, Body::Receipt(receipt))?;
            step.store.count_apart(day_of(&self.deal.order, step.now, step.terms), amount)?;
        }
        self.deal.stage = Stage::Billed(work.clone());
        step.store.put_deal(&self.deal)?;
        tell(peer, task, FromProvider::Finished, step);
        reader.finished = true;
        self.result = String::new();
        Ok(())
    }
}
