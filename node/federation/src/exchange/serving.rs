//! One task on the provider's side: its result, how much of it the client has, and its receipt.

use hansa_ledger::{Deal, DealKey, Stage, Work};
use hansa_protocol::{
    Body, Credits, Hash, NodeId, Receipt, TaskId,
    wire::{FromProvider, Message, WINDOW_BYTES},
};

use super::{Handled, Step};

const CHUNK_BYTES: usize = 64 << 10;

pub(super) struct Serving {
    pub(super) deal: Deal,
    /// Once the work is done this is on disk, and in memory only while it is being read.
    pub(super) result: String,
    reader: Option<Reader>,
}

/// The client's place in a result, on the present link.
struct Reader {
    sent: usize,
    window_end: usize,
    finished: bool,
}

pub(super) fn tell(peer: NodeId, task: TaskId, message: FromProvider, step: &mut Step) {
    step.send(peer, Message::Provider(task, message));
}

impl Serving {
    pub(super) fn new(deal: Deal) -> Self {
        Self { deal, result: String::new(), reader: None }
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

    /// The client has `offset` bytes. Returns false if the result does not reach that far.
    pub(super) fn open_window(&mut self, offset: u64, step: &mut Step) -> Handled<bool> {
        let place = |offset: u64| usize::try_from(offset).unwrap_or(usize::MAX);
        let window_end = place(offset.saturating_add(WINDOW_BYTES));
        if let Some(reader) = &mut self.reader {
            reader.window_end = reader.window_end.max(window_end);
            return Ok(true);
        }
        if self.deal.stage.work().is_some() {
            self.result = step.store.result(self.deal.key)?.unwrap_or_default();
        }
        if self.result.is_char_boundary(place(offset)) {
            self.reader = Some(Reader { sent: place(offset), window_end, finished: false });
            tell(self.deal.key.peer, self.deal.key.task, FromProvider::Accepted, step);
        }
        Ok(self.is_followed())
    }

    /// Sends what the window allows. Once the whole result is out, signs the receipt.
    pub(super) fn deliver(&mut self, step: &mut Step) -> Handled {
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
        if step.store.bill(step.accounts.me, peer, task)?.is_none() {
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
