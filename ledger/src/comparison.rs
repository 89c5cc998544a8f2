//! What two hosts do first on each link: show their heads, and fetch what they lack.
//!
//! Neither appends until both hold all that the other showed. So a host that was restored from an
//! old copy gets its own later entries back before it can contradict them.

use hansa_protocol::{
    Header, Signed, Verified,
    wire::{Books, PAGE_ENTRIES},
};
use hansa_store::StoreError;

use crate::{
    AccountError, Storage,
    log::{Log, Misfit, Relation},
};

/// The peer's copy of one log, as it showed it.
#[derive(Debug, Default)]
pub(crate) struct Shown {
    pub(crate) head: Option<Verified<Header>>,
    /// How far the two copies are known to be the same, if they are on one branch.
    pub(crate) shared: u64,
    /// How far to fetch.
    wanted: u64,
    /// Where to start serving, when the peer is on a branch that a checkpoint has replaced.
    serve_after: u64,
}

impl Shown {
    /// Checks the head that the peer shows, and freezes `log` if the two cannot both be right.
    pub(crate) fn compare(
        log: &mut Log,
        head: Option<Signed<Header>>,
        store: &mut dyn Storage,
    ) -> Result<Self, AccountError> {
        let Some(head) = head else { return Ok(Self::default()) };
        let head = head.verify().map_err(AccountError::bad_entry)?;
        if !log.owns(&head) || head.seq == 0 {
            return Err(AccountError::bad_entry(Misfit::Foreign));
        }
        let mut shown = Self::default();
        match log.relation(&head, store)? {
            Relation::Held => shown.shared = head.seq,
            Relation::Ahead => shown.wanted = head.seq,
            Relation::Superseded(checkpoint) => shown.serve_after = checkpoint - 1,
            Relation::Conflict(held) => log.freeze(held, &head, store)?,
        }
        Ok(Self { head: Some(head), ..shown })
    }

    /// The request for the next page, if one is missing.
    pub(crate) fn fetch(&self, log: &Log) -> Option<Books> {
        (log.len() < self.wanted).then(|| Books::Fetch { author: log.author, after: log.len() })
    }

    /// The peer's entries do not follow this copy's, so there is nothing more to fetch.
    pub(crate) fn give_up(&mut self) {
        self.wanted = 0;
    }

    pub(crate) fn serve(
        &self,
        log: &Log,
        after: u64,
        store: &dyn Storage,
    ) -> Result<Books, StoreError> {
        let after = after.max(self.serve_after).min(log.len());
        store.page(log.author, log.to, after, PAGE_ENTRIES).map(Books::Entries)
    }
}

/// How far the comparison on one link has come.
#[derive(Debug)]
pub(crate) struct Comparison {
    pub(crate) mine: Shown,
    pub(crate) theirs: Shown,
    /// Whether this host found the account sound, once it has said so.
    pub(crate) said: Option<bool>,
    /// The same, from the peer.
    pub(crate) heard: Option<bool>,
}
