//! What the rules need from a store.

use hansa_protocol::{Credits, Entry, Header, NodeId, Signed, SignedEntry, TaskId, Verified};
use hansa_store::StoreError;

use crate::{Bill, Deal, DealKey, Fork, OpenBill};

/// What this host billed and paid on one UTC day, by its own clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct Day {
    /// Billed to everyone.
    pub earned: Credits,
    /// Billed to the peer in question.
    pub earned_from_peer: Credits,
    /// Work for that peer that ended with no receipt.
    pub unbilled_for_peer: Credits,
    /// Paid to everyone.
    pub spent: Credits,
    /// The part of that which was gifts.
    pub given: Credits,
}

/// Which totals are meant.
#[derive(Clone, Copy, Debug)]
pub struct DayKey<'a> {
    /// The UTC day.
    pub day: u64,
    /// The peer in question.
    pub peer: NodeId,
    /// A share that has limits of its own. `None` is all other work.
    pub share: Option<&'a str>,
}

impl Day {
    /// What counts against the daily limit of the peer in question.
    pub fn used_by_peer(&self) -> Credits {
        self.earned_from_peer + self.unbilled_for_peer
    }
}

/// One open transaction. A log is named by its author and its counterparty.
pub trait Storage {
    /// Every peer that has an account, and how far it has confirmed this host's log.
    fn accounts(&self) -> Result<Vec<(NodeId, u64)>, StoreError>;

    /// Opens an account, or updates what its peer has confirmed.
    fn put_account(&mut self, peer: NodeId, confirmed: u64) -> Result<(), StoreError>;

    /// The newest header of a log.
    fn head(&self, author: NodeId, to: NodeId) -> Result<Option<Signed<Header>>, StoreError>;

    /// Up to `limit` entries of a log, from position `after + 1`.
    fn page(
        &self,
        author: NodeId,
        to: NodeId,
        after: u64,
        limit: u64,
    ) -> Result<Vec<SignedEntry>, StoreError>;

    /// Appends an entry that fits its log.
    fn put_entry(&mut self, entry: &Entry) -> Result<(), StoreError>;

    /// The header of a log's newest checkpoint.
    fn checkpoint(&self, author: NodeId, to: NodeId) -> Result<Option<Header>, StoreError>;

    /// The evidence against a log, unless a checkpoint has come since.
    fn fork(&self, author: NodeId, to: NodeId) -> Result<Option<Fork>, StoreError>;

    /// Keeps the evidence against a log, for good.
    fn put_fork(&mut self, author: NodeId, to: NodeId, fork: &Fork) -> Result<(), StoreError>;

    /// The gossiped header of each log in the federation.
    fn heads(&self) -> Result<Vec<Signed<Header>>, StoreError>;

    /// Replaces the gossiped header of a log.
    fn put_head(&mut self, header: &Verified<Header>) -> Result<(), StoreError>;

    /// The first receipt that `provider` wrote to `client` for a task.
    fn bill(
        &self,
        provider: NodeId,
        client: NodeId,
        task: TaskId,
    ) -> Result<Option<Bill>, StoreError>;

    /// The reason that `client` gave for disputing a task.
    fn dispute(
        &self,
        client: NodeId,
        provider: NodeId,
        task: TaskId,
    ) -> Result<Option<String>, StoreError>;

    /// The receipts from `provider` to `client` that are neither paid nor waived.
    fn open_bills(&self, provider: NodeId, client: NodeId) -> Result<Vec<OpenBill>, StoreError>;

    /// The totals of one day.
    fn day(&self, key: DayKey) -> Result<Day, StoreError>;

    /// Adds to a day's work that ended with no receipt.
    fn add_unbilled(&mut self, key: DayKey, amount: Credits) -> Result<(), StoreError>;

    /// Moves the amount of a new receipt to its share's totals, if the key names a share.
    fn count_apart(&mut self, key: DayKey, amount: Credits) -> Result<(), StoreError>;

    /// One deal.
    fn deal(&self, key: DealKey) -> Result<Option<Deal>, StoreError>;

    /// The deals that are not yet closed.
    fn live_deals(&self) -> Result<Vec<Deal>, StoreError>;

    /// Adds a deal or updates its stage.
    fn put_deal(&mut self, deal: &Deal) -> Result<(), StoreError>;

    /// A deal's result, if it is kept.
    fn result(&self, key: DealKey) -> Result<Option<String>, StoreError>;

    /// Keeps a deal's result, or drops it.
    fn put_result(&mut self, key: DealKey, result: Option<&str>) -> Result<(), StoreError>;
}
