//! The newest known header of every log in the federation, and the balances that follow.

use std::collections::BTreeMap;

use hansa_protocol::{
    Credits, Hash, Header, NodeId, Signed, Verified,
    wire::{BUCKETS, Gossip},
};
use hansa_store::StoreError;

use crate::{AccountError, Storage};

const HEADS_PER_MESSAGE: usize = 1024;

/// A log: its author, and its counterparty.
type LogName = (NodeId, NodeId);

/// The total comes first, so that no later header can take back a payment. The digest comes last,
/// so that all hosts pick the same of two rivals.
type Rank = (Credits, u32, u64, Hash);

fn rank(header: &Header, signed: &Signed<Header>) -> Rank {
    (header.total_paid, header.epoch, header.seq, signed.hash())
}

fn bucket(log: LogName) -> usize {
    let (author, to) = log;
    let [a, ..] = author.0;
    let [_, b, ..] = to.0;
    usize::from(a ^ b) % BUCKETS
}

/// What gossip has brought, and what this host has published.
#[derive(Debug)]
pub struct Heads {
    federation: Hash,
    logs: BTreeMap<LogName, (Rank, Signed<Header>)>,
    /// What each host has received, less what it has paid.
    net: BTreeMap<NodeId, i128>,
    /// The XOR of the first eight bytes of each header's digest, by bucket.
    checksums: [u64; BUCKETS],
}

impl Heads {
    /// Reads the stored headers, which were checked before they were stored.
    pub fn load(federation: Hash, store: &dyn Storage) -> Result<Self, StoreError> {
        let (logs, net) = Default::default();
        let mut heads = Self { federation, logs, net, checksums: [0; BUCKETS] };
        for signed in store.heads()? {
            heads.insert(&signed.peek().map_err(StoreError::damaged)?, signed);
        }
        Ok(heads)
    }

    /// All that `author` is known to have paid `to`.
    pub fn total(&self, author: NodeId, to: NodeId) -> Credits {
        self.logs.get(&(author, to)).map_or(Credits::ZERO, |((total, ..), _)| *total)
    }

    /// The total of every log.
    pub fn totals(&self) -> impl Iterator<Item = (LogName, Credits)> {
        self.logs.iter().map(|(log, ((total, ..), _))| (*log, *total))
    }

    /// What `host` has received, less what it has paid.
    pub fn net(&self, host: NodeId) -> i128 {
        self.net.get(&host).copied().unwrap_or(0)
    }

    /// The headers of the logs that `host` writes or is written to.
    pub fn about(&self, host: NodeId) -> impl Iterator<Item = &Signed<Header>> {
        let its = self.logs.iter().filter(move |((author, to), _)| [*author, *to].contains(&host));
        its.map(|(_, (_, signed))| signed)
    }

    /// Checks and keeps a header from a peer, and returns it if it is news.
    pub fn offer(
        &mut self,
        signed: Signed<Header>,
        store: &mut dyn Storage,
    ) -> Result<Option<Verified<Header>>, AccountError> {
        let header = signed.peek().map_err(AccountError::bad_entry)?;
        if header.federation != self.federation || header.author == header.counterparty {
            return Err(AccountError::bad_entry("it is of no log in this federation"));
        } else if !self.is_news(&header, &signed) {
            return Ok(None);
        }
        let header = signed.verify().map_err(AccountError::bad_entry)?;
        self.keep(&header, store)?;
        Ok(Some(header))
    }

    /// Keeps a header, and returns whether it is news.
    pub fn keep(
        &mut self,
        header: &Verified<Header>,
        store: &mut dyn Storage,
    ) -> Result<bool, StoreError> {
        let news = self.is_news(header, header.signed());
        if news {
            store.put_head(header)?;
            self.insert(header, header.signed().clone());
        }
        Ok(news)
    }

    /// The message that asks a peer for whatever it holds differently.
    pub fn ask(&self, ask_back: bool) -> Gossip {
        Gossip::Checksums { buckets: self.checksums.into(), ask_back }
    }

    /// Answers a peer's [`ask`](Self::ask).
    pub fn answer(&self, theirs: &[u64; BUCKETS], ask_back: bool) -> Vec<Gossip> {
        if *theirs == self.checksums {
            return Vec::new();
        }
        let differs = |log| theirs.get(bucket(log)) != self.checksums.get(bucket(log));
        let heads = self.logs.iter().filter(|(log, _)| differs(**log));
        let heads: Vec<_> = heads.map(|(_, (_, signed))| signed.clone()).collect();
        let batches = heads.chunks(HEADS_PER_MESSAGE).map(|batch| Gossip::Heads(batch.to_vec()));
        batches.chain(ask_back.then(|| self.ask(false))).collect()
    }

    fn is_news(&self, header: &Header, signed: &Signed<Header>) -> bool {
        let held = self.logs.get(&(header.author, header.counterparty));
        held.is_none_or(|(held, _)| *held < rank(header, signed))
    }

    fn insert(&mut self, header: &Header, signed: Signed<Header>) {
        let log = (header.author, header.counterparty);
        let new = rank(header, &signed);
        let old = self.logs.insert(log, (new, signed)).map(|(old, _)| old).unwrap_or_default();
        let more = i128::from(new.0.0) - i128::from(old.0.0);
        *self.net.entry(header.author).or_default() -= more;
        *self.net.entry(header.counterparty).or_default() += more;
        let start =
            |Hash([a, b, c, d, e, f, g, h, ..])| u64::from_be_bytes([a, b, c, d, e, f, g, h]);
        if let Some(checksum) = self.checksums.get_mut(bucket(log)) {
            *checksum ^= start(old.3) ^ start(new.3);
        }
    }
}
