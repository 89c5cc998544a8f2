//! What the rules need from a store.

use hansa_protocol::{Credits, Entry, Header, NodeId, Signed, SignedEntry, TaskId};
use hansa_store::StoreError;

use crate::{Deal, DealKey, Fork};

/// What an account knows beyond its logs.
#[derive(Clone, Debug, Default)]
pub struct AccountNote {
    /// The peer is known to hold this host's log up to here.
    pub confirmed: u64,
    /// The evidence, if the account is frozen.
    pub fork: Option<Fork>,
}

/// What this host billed and paid on one UTC day, by its own clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct Day {
    /// Billed to everyone.
    pub earned: Credits,
    /// Billed to the peer in question.
    pub earned_from_peer: Credits,
    /// Paid to everyone.
    pub spent: Credits,
}

/// One open transaction. A log is named by its author and its counterparty.
pub trait Storage {
    /// Every peer that has an account, with its note.
    fn accounts(&self) -> Result<Vec<(NodeId, AccountNote)>, StoreError>;

    /// Opens an account or updates its note.
    fn put_account(&mut self, peer: NodeId, note: &AccountNote) -> Result<(), StoreError>;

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

    /// The first receipt that `provider` wrote to `client` for a task.
    fn receipt(
        &self,
        provider: NodeId,
        client: NodeId,
        task: TaskId,
    ) -> Result<Option<SignedEntry>, StoreError>;

    /// The newest payment or dispute that `client` wrote to `provider` for a task.
    fn answer(
        &self,
        client: NodeId,
        provider: NodeId,
        task: TaskId,
    ) -> Result<Option<SignedEntry>, StoreError>;

    /// The tasks that `provider` has billed and `client` has neither paid nor disputed.
    fn unanswered(&self, provider: NodeId, client: NodeId) -> Result<Vec<TaskId>, StoreError>;

    /// The totals of one day.
    fn day(&self, day: u64, peer: NodeId) -> Result<Day, StoreError>;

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
