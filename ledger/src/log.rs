//! One hash-chained log, of which only the newest header is held in memory.

use hansa_protocol::{
    Body, Credits, Entry, Hash, Header, HostKey, NodeId, Signed, Timestamp, Verified,
    codec::{Decode, Encode},
};
use hansa_store::StoreError;

use crate::Storage;

/// Two headers under one signature that cannot both be in one log.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Fork {
    /// The one that this host holds.
    pub held: Signed<Header>,
    /// The one that the peer showed.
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

#[derive(Debug)]
pub(crate) struct Log {
    federation: Hash,
    pub(crate) author: NodeId,
    pub(crate) to: NodeId,
    head: Option<Verified<Header>>,
}

impl Log {
    pub(crate) fn empty(federation: Hash, author: NodeId, to: NodeId) -> Self {
        Self { federation, author, to, head: None }
    }

    pub(crate) fn load(mut self, store: &dyn Storage) -> Result<Self, StoreError> {
        let head = store.head(self.author, self.to)?;
        self.head = head.map(Signed::verify).transpose().map_err(StoreError::damaged)?;
        Ok(self)
    }

    pub(crate) fn len(&self) -> u64 {
        self.head.as_ref().map_or(0, |head| head.seq)
    }

    pub(crate) fn total(&self) -> Credits {
        self.head.as_ref().map_or(Credits::ZERO, |head| head.total_paid)
    }

    pub(crate) fn head(&self) -> Option<Signed<Header>> {
        self.head.as_ref().map(|head| head.signed().clone())
    }

    fn head_hash(&self) -> Hash {
        self.head.as_ref().map(Verified::hash).unwrap_or_default()
    }

    pub(crate) fn owns(&self, header: &Header) -> bool {
        (header.federation, header.author, header.counterparty)
            == (self.federation, self.author, self.to)
    }

    /// Signs the entry that comes next. It is part of the log once it is [`push`](Self::push)ed.
    pub(crate) fn sign(
        &self,
        key: &HostKey,
        body: Body,
        at: Timestamp,
    ) -> Result<Entry, StoreError> {
        let total_paid = self.total() + body.paid();
        let header = |body_hash| Header {
            federation: self.federation,
            author: self.author,
            counterparty: self.to,
            seq: self.len() + 1,
            previous: self.head_hash(),
            total_paid,
            at,
            body_hash,
        };
        Entry::new(body, |body_hash| Verified::sign(header(body_hash), key))
            .map_err(StoreError::damaged)
    }

    pub(crate) fn push(&mut self, entry: &Entry) -> Result<(), Misfit> {
        let header = entry.header();
        let total = self.total() + entry.body().paid();
        if !self.owns(header) {
            Err(Misfit::Foreign)
        } else if header.seq != self.len() + 1 {
            Err(Misfit::Position { expected: self.len() + 1, found: header.seq })
        } else if header.previous != self.head_hash() {
            Err(Misfit::Previous)
        } else if header.total_paid != total || entry.body().paid() > Credits::MAX {
            Err(Misfit::Total)
        } else {
            self.head = Some(header.clone());
            Ok(())
        }
    }

    /// The evidence, if this log holds another header at `shown`'s position.
    pub(crate) fn contradicts(
        &self,
        shown: &Verified<Header>,
        store: &dyn Storage,
    ) -> Result<Option<Fork>, StoreError> {
        if shown.seq > self.len() {
            return Ok(None);
        }
        let held = store.page(self.author, self.to, shown.seq.saturating_sub(1), 1)?.pop();
        let held = held.map(|entry| entry.header).filter(|held| held != shown.signed());
        Ok(held.map(|held| Fork { held, shown: shown.signed().clone() }))
    }
}
