//! One hash-chained log, of which only the newest header is held in memory.

use hansa_protocol::{
    Body, Credits, Entry, Hash, Header, HostKey, NodeId, Signed, TaskId, Timestamp, Verified,
};
use hansa_store::StoreError;

use crate::Storage;

/// A checkpoint may skip positions, but not beyond what SQLite and JSON hold.
const MAX_SEQ: u64 = 1 << 53;

/// The evidence that a log's author signed a header that is not in this host's copy.
#[derive(Clone, Debug)]
pub struct Fork {
    /// This host's header at that position, or else its newest.
    pub held: Option<Signed<Header>>,
    /// The header that does not fit.
    pub shown: Signed<Header>,
}

/// Why an entry cannot come next.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Misfit {
    #[error("it belongs to another log")]
    Foreign,
    #[error("it is number {found}, where {expected} comes next")]
    Position { expected: u64, found: u64 },
    #[error("it does not follow the entry before it")]
    Previous,
    #[error("its running total is wrong")]
    Total,
}

/// How a header from elsewhere stands to this copy of its log.
pub(crate) enum Relation {
    Held,
    Ahead,
    /// It is on a branch that the checkpoint at this position has replaced.
    Superseded(u64),
    /// This copy has something else there.
    Conflict(Option<Signed<Header>>),
}

#[derive(Debug)]
pub(crate) struct Log {
    federation: Hash,
    pub(crate) author: NodeId,
    pub(crate) to: NodeId,
    pub(crate) head: Option<Verified<Header>>,
    /// The highest header that gossip has brought.
    pub(crate) witness: Option<Verified<Header>>,
    /// Stands until the log's next checkpoint.
    pub(crate) fork: Option<Fork>,
}

impl Log {
    pub(crate) fn empty(federation: Hash, author: NodeId, to: NodeId) -> Self {
        Self { federation, author, to, head: None, witness: None, fork: None }
    }

    pub(crate) fn load(mut self, store: &dyn Storage) -> Result<Self, StoreError> {
        let head = store.head(self.author, self.to)?;
        self.head = head.map(Signed::verify).transpose().map_err(StoreError::damaged)?;
        self.fork = store.fork(self.author, self.to)?;
        Ok(self)
    }

    pub(crate) fn len(&self) -> u64 {
        self.head.as_ref().map_or(0, |head| head.seq)
    }

    pub(crate) fn epoch(&self) -> u32 {
        self.head.as_ref().map_or(0, |head| head.epoch)
    }

    fn total(&self) -> Credits {
        self.head.as_ref().map_or(Credits::ZERO, |head| head.total_paid)
    }

    /// After a restore, gossip may know of payments that this copy has yet to fetch.
    pub(crate) fn highest_total(&self) -> Credits {
        self.witness.iter().map(|witness| witness.total_paid).fold(self.total(), Credits::max)
    }

    pub(crate) fn signed_head(&self) -> Option<Signed<Header>> {
        self.head.as_ref().map(|head| head.signed().clone())
    }

    fn head_hash(&self) -> Hash {
        self.head.as_ref().map(Verified::hash).unwrap_or_default()
    }

    pub(crate) fn owns(&self, header: &Header) -> bool {
        (header.federation, header.author, header.counterparty)
            == (self.federation, self.author, self.to)
    }

    /// The header that comes next, but for its body.
    fn next(&self, at: Timestamp) -> Header {
        Header {
            federation: self.federation,
            author: self.author,
            counterparty: self.to,
            epoch: self.epoch(),
            seq: self.len() + 1,
            previous: self.head_hash(),
            total_paid: self.total(),
            at,
            body_hash: Hash::default(),
        }
    }

    /// Signs the entry that comes next. It is part of the log once it is [`push`](Self::push)ed.
    pub(crate) fn sign(
        &self,
        key: &HostKey,
        body: Body,
        at: Timestamp,
    ) -> Result<Entry, StoreError> {
        seal(Header { total_paid: self.total() + body.paid(), ..self.next(at) }, body, key)
    }

    /// Signs a checkpoint, at `epoch` or later, above every header of this log that is known:
    /// those held here, and the one that the peer has `shown`.
    pub(crate) fn sign_checkpoint(
        &self,
        key: &HostKey,
        id: TaskId,
        at: Timestamp,
        epoch: u32,
        shown: Option<&Header>,
    ) -> Result<Entry, StoreError> {
        let evidence = self.fork.as_ref().and_then(|fork| fork.shown.peek().ok());
        let known = [self.head.as_deref(), self.witness.as_deref(), evidence.as_ref(), shown];
        let mut header = Header { epoch: epoch.max(1), ..self.next(at) };
        for known in known.into_iter().flatten() {
            header.epoch = header.epoch.max(known.epoch.saturating_add(1));
            header.seq = header.seq.max(known.seq.saturating_add(1));
            header.total_paid = header.total_paid.max(known.total_paid);
        }
        seal(header, Body::Checkpoint { id }, key)
    }

    pub(crate) fn push(&mut self, entry: &Entry) -> Result<(), Misfit> {
        let header = entry.header();
        let paid = entry.body().paid();
        let is_checkpoint = matches!(entry.body(), Body::Checkpoint { .. });
        let last_place = if is_checkpoint { MAX_SEQ } else { self.len() + 1 };
        if !self.owns(header) {
            return Err(Misfit::Foreign);
        } else if header.seq <= self.len() || header.seq > last_place {
            return Err(Misfit::Position { expected: self.len() + 1, found: header.seq });
        } else if is_checkpoint {
            if header.epoch <= self.epoch() || header.total_paid < self.total() {
                return Err(Misfit::Previous);
            }
            self.fork = None;
        } else if (header.previous, header.epoch) != (self.head_hash(), self.epoch()) {
            return Err(Misfit::Previous);
        } else if header.total_paid != self.total() + paid || paid > Credits::MAX {
            return Err(Misfit::Total);
        }
        self.head = Some(header.clone());
        Ok(())
    }

    pub(crate) fn relation(
        &self,
        other: &Verified<Header>,
        store: &dyn Storage,
    ) -> Result<Relation, StoreError> {
        if other.seq > self.len() {
            return Ok(Relation::Ahead);
        }
        let held = store.page(self.author, self.to, other.seq.saturating_sub(1), 1)?.pop();
        let held = held.map(|entry| entry.header);
        if held.as_ref() == Some(other.signed()) {
            return Ok(Relation::Held);
        }
        let checkpoint = store.checkpoint(self.author, self.to)?.filter(|checkpoint| {
            checkpoint.seq > other.seq
                && checkpoint.epoch > other.epoch
                && checkpoint.total_paid >= other.total_paid
        });
        Ok(checkpoint.map_or(Relation::Conflict(held), |above| Relation::Superseded(above.seq)))
    }

    /// Keeps the evidence, which freezes the account. The first stands.
    pub(crate) fn freeze(
        &mut self,
        held: Option<Signed<Header>>,
        shown: &Verified<Header>,
        store: &mut dyn Storage,
    ) -> Result<(), StoreError> {
        if self.fork.is_none() {
            let fork = Fork { held: held.or(self.signed_head()), shown: shown.signed().clone() };
            store.put_fork(self.author, self.to, self.fork.insert(fork))?;
        }
        Ok(())
    }

    /// Freezes the log if it lacks what gossip has seen. Call it only once the peer has given all
    /// that it holds: what is missing then is lost to both.
    pub(crate) fn check_witness(&mut self, store: &mut dyn Storage) -> Result<(), StoreError> {
        let replaced = |old: &Header| old.epoch < self.epoch() && old.total_paid <= self.total();
        let Some(witness) = self.witness.clone().filter(|witness| !replaced(witness)) else {
            return Ok(());
        };
        match self.relation(&witness, store)? {
            Relation::Held | Relation::Superseded(_) => Ok(()),
            Relation::Ahead => self.freeze(None, &witness, store),
            Relation::Conflict(held) => self.freeze(held, &witness, store),
        }
    }
}

fn seal(header: Header, body: Body, key: &HostKey) -> Result<Entry, StoreError> {
    Entry::new(body, |body_hash| Verified::sign(Header { body_hash, ..header }, key))
        .map_err(StoreError::damaged)
}
