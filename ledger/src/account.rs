//! The account with one peer: two logs, and when they may be written.

pub use hansa_protocol::AccountState;
use hansa_protocol::{
    Body, Credits, Entry, Hash, Header, HostKey, NodeId, SignedEntry, TaskId, Timestamp, Verified,
    wire::{Books, PAGE_ENTRIES},
};
use hansa_store::StoreError;

use crate::{
    Storage,
    comparison::{Comparison, Shown},
    log::{Log, Misfit},
};

/// A message that could not be taken in.
#[derive(Debug, thiserror::Error)]
pub enum AccountError {
    /// The link must close: no honest peer sends this, or the heads must be compared again.
    #[error("{0}")]
    Violation(String),
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl AccountError {
    pub(crate) fn bad_entry(cause: impl std::fmt::Display) -> Self {
        Self::Violation(format!("a ledger entry was refused: {cause}"))
    }
}

#[derive(Debug)]
enum Phase {
    Offline,
    AwaitingHeads,
    Comparing(Box<Comparison>),
    Open,
    /// Compared, and unsound on one side or both. It holds the peer's head of this host's log.
    Frozen(Option<Box<Header>>),
}

/// Both logs between this host and one peer.
#[derive(Debug)]
pub struct Account {
    mine: Log,
    theirs: Log,
    /// The peer is known to hold this host's log up to here.
    confirmed: u64,
    saved: u64,
    phase: Phase,
}

impl Account {
    /// Reads the heads of both logs, which is all that an account holds in memory.
    pub fn load(
        federation: Hash,
        me: NodeId,
        peer: NodeId,
        confirmed: u64,
        store: &dyn Storage,
    ) -> Result<Self, StoreError> {
        let mine = Log::empty(federation, me, peer).load(store)?;
        let theirs = Log::empty(federation, peer, me).load(store)?;
        Ok(Self { mine, theirs, confirmed, saved: confirmed, phase: Phase::Offline })
    }

    /// All that this host has paid the peer.
    pub fn paid(&self) -> Credits {
        self.mine.highest_total()
    }

    /// All that the peer has paid this host.
    pub fn received(&self) -> Credits {
        self.theirs.highest_total()
    }

    /// Whether the two have ever traded, as far as this host knows.
    pub fn is_used(&self) -> bool {
        self.logs().any(|log| log.head.is_some() || log.witness.is_some())
    }

    /// Whether there is a link with the peer.
    pub fn is_linked(&self) -> bool {
        !matches!(self.phase, Phase::Offline)
    }

    /// Whether the comparison on this link has ended, either way.
    pub fn is_compared(&self) -> bool {
        matches!(self.phase, Phase::Open | Phase::Frozen(_))
    }

    /// Whether entries may be appended and orders exchanged.
    pub fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open)
    }

    /// Whether this host has signed a checkpoint that the peer has yet to match.
    pub fn awaits_peer(&self) -> bool {
        self.mine.epoch() > self.theirs.epoch() && self.mine.fork.is_none()
    }

    /// Whether the two copies agree, as far as this host knows.
    pub fn state(&self) -> AccountState {
        let behind = |log: &Log| {
            log.witness.as_ref().is_some_and(|w| (w.epoch, w.seq) > (log.epoch(), log.len()))
        };
        match &self.phase {
            Phase::Frozen(_) => AccountState::Frozen,
            // The checkpoints of a resolved fork come one log at a time.
            Phase::Comparing(_) if !self.has_fork() => AccountState::Syncing,
            _ if !self.is_sound() => AccountState::Frozen,
            _ if self.confirmed != self.mine.len() || self.logs().any(behind) => {
                AccountState::Syncing
            }
            _ => AccountState::InSync,
        }
    }

    /// The heads that both hosts have on disk. Only these are gossiped, so that no member ever
    /// holds a header that one host's restore could lose.
    pub fn shared_heads(&self) -> impl Iterator<Item = &Verified<Header>> {
        let mine = self.mine.head.iter().filter(|head| head.seq == self.confirmed);
        self.theirs.head.iter().chain(mine)
    }

    /// Starts the comparison on a new link, and returns its first message.
    pub fn link_up(&mut self) -> Books {
        self.phase = Phase::AwaitingHeads;
        Books::Heads { mine: self.mine.signed_head(), yours: self.theirs.signed_head() }
    }

    /// Closes the account until the next comparison.
    pub fn link_down(&mut self) {
        self.phase = Phase::Offline;
    }

    /// Writes down what the peer has confirmed. Losing it costs nothing but a later comparison,
    /// so it need not be done for each entry.
    pub fn save(&mut self, store: &mut dyn Storage) -> Result<(), StoreError> {
        if std::mem::replace(&mut self.saved, self.confirmed) != self.confirmed {
            store.put_account(self.theirs.author, self.confirmed)?;
        }
        Ok(())
    }

    /// Signs and stores this host's next entry, and returns the message that carries it.
    /// `None` means that the account is not open, and nothing was signed.
    pub fn append(
        &mut self,
        key: &HostKey,
        body: Body,
        now: Timestamp,
        store: &mut dyn Storage,
    ) -> Result<Option<Books>, StoreError> {
        if !self.is_open() {
            return Ok(None);
        }
        let entry = self.mine.sign(key, body, now)?;
        self.keep_own(&entry, store)?;
        Ok(Some(Books::Entries(vec![entry.signed()])))
    }

    /// Signs a waiver for a peer that cannot link, and so cannot compare. It moves no credits, and is
    /// fetched if the two ever do. Returns false, and signs nothing, if the account is frozen.
    pub fn write_off(
        &mut self,
        key: &HostKey,
        task: TaskId,
        receipt: Hash,
        now: Timestamp,
        store: &mut dyn Storage,
    ) -> Result<bool, StoreError> {
        if !self.is_sound() {
            return Ok(false);
        }
        let entry = self.mine.sign(key, Body::Waiver { task, receipt }, now)?;
        self.keep_own(&entry, store).map(|()| true)
    }

    /// Signs this host's checkpoint, which the peer fetches in the next comparison. Returns
    /// whether the account was frozen and compared, without which nothing is signed.
    pub fn resolve(
        &mut self,
        key: &HostKey,
        id: TaskId,
        now: Timestamp,
        store: &mut dyn Storage,
    ) -> Result<bool, StoreError> {
        let Phase::Frozen(shown) = &self.phase else { return Ok(false) };
        if !self.awaits_peer() {
            let epoch = self.theirs.epoch();
            let entry = self.mine.sign_checkpoint(key, id, now, epoch, shown.as_deref())?;
            self.keep_own(&entry, store)?;
        }
        Ok(true)
    }

    /// Takes note of a header of either log that came by gossip.
    pub fn witness(
        &mut self,
        header: Verified<Header>,
        store: &mut dyn Storage,
    ) -> Result<(), AccountError> {
        let vouched = match &self.phase {
            Phase::Comparing(comparison) => comparison.said == Some(true),
            phase => matches!(phase, Phase::Open),
        };
        let log = if header.author == self.mine.author { &mut self.mine } else { &mut self.theirs };
        log.witness = Some(header);
        if vouched {
            log.check_witness(store)?;
        }
        if vouched && self.has_fork() { Err(forked()) } else { Ok(()) }
    }

    /// Takes in one message. Replies go to `replies`; the entries that were new are returned.
    pub fn receive(
        &mut self,
        message: Books,
        store: &mut dyn Storage,
        replies: &mut Vec<Books>,
    ) -> Result<Vec<Entry>, AccountError> {
        let mut new = Vec::new();
        match (message, &mut self.phase) {
            (Books::Heads { mine: theirs, yours: mine }, Phase::AwaitingHeads) => {
                let mine = Shown::compare(&mut self.mine, mine, store)?;
                let theirs = Shown::compare(&mut self.theirs, theirs, store)?;
                self.confirmed = mine.shared;
                let comparison = Comparison { mine, theirs, said: None, heard: None };
                self.phase = Phase::Comparing(comparison.into());
                replies.extend(self.advance(store)?);
            }
            (Books::Fetch { author, after }, Phase::Comparing(at)) if at.heard.is_none() => {
                replies.push(match author == self.mine.author {
                    true => at.mine.serve(&self.mine, after, store)?,
                    false => at.theirs.serve(&self.theirs, after, store)?,
                });
            }
            (Books::Entries(page), Phase::Comparing(at)) if at.said.is_none() => {
                let (log, shown) = match at.mine.fetch(&self.mine) {
                    Some(_) => (&mut self.mine, &mut at.mine),
                    None => (&mut self.theirs, &mut at.theirs),
                };
                if !extend(log, page, &mut new, store)? {
                    shown.give_up();
                }
                replies.extend(self.advance(store)?);
            }
            (verdict @ (Books::Ready | Books::Frozen), Phase::Comparing(at)) => {
                at.heard = Some(matches!(verdict, Books::Ready));
            }
            (Books::Entries(page), Phase::Open) => {
                if !extend(&mut self.theirs, page, &mut new, store)? || !self.is_sound() {
                    return Err(forked());
                }
                replies.push(Books::Stored(self.theirs.len()));
            }
            (Books::Stored(seq), Phase::Open) => self.confirmed = seq.min(self.mine.len()),
            _ => return Err(AccountError::Violation("a ledger message came out of turn".into())),
        }
        self.conclude();
        Ok(new)
    }

    /// Asks for the next page, or gives the verdict when nothing is left to ask for.
    fn advance(&mut self, store: &mut dyn Storage) -> Result<Option<Books>, StoreError> {
        let Phase::Comparing(at) = &self.phase else { return Ok(None) };
        if let Some(fetch) = at.mine.fetch(&self.mine).or(at.theirs.fetch(&self.theirs)) {
            return Ok(Some(fetch));
        }
        self.mine.check_witness(store)?;
        self.theirs.check_witness(store)?;
        let sound = self.is_sound();
        if let Phase::Comparing(at) = &mut self.phase {
            at.said = Some(sound);
        }
        Ok(Some(if sound { Books::Ready } else { Books::Frozen }))
    }

    fn conclude(&mut self) {
        let Phase::Comparing(at) = &self.phase else { return };
        self.phase = match at.said.zip(at.heard) {
            None => return,
            Some((true, true)) => {
                self.confirmed = self.mine.len();
                Phase::Open
            }
            Some(_) => Phase::Frozen(at.mine.head.as_deref().cloned().map(Box::new)),
        };
    }

    fn keep_own(&mut self, entry: &Entry, store: &mut dyn Storage) -> Result<(), StoreError> {
        self.mine.push(entry).map_err(StoreError::damaged)?;
        store.put_entry(entry)
    }

    fn logs(&self) -> impl Iterator<Item = &Log> {
        [&self.mine, &self.theirs].into_iter()
    }

    fn has_fork(&self) -> bool {
        self.logs().any(|log| log.fork.is_some())
    }

    fn is_sound(&self) -> bool {
        !self.has_fork() && self.mine.epoch() == self.theirs.epoch()
    }
}

fn forked() -> AccountError {
    AccountError::Violation("the account is frozen: the two copies of a log differ".into())
}

/// Appends a page to `log` and to `new`. Returns false if it belongs to another branch.
fn extend(
    log: &mut Log,
    page: Vec<SignedEntry>,
    new: &mut Vec<Entry>,
    store: &mut dyn Storage,
) -> Result<bool, AccountError> {
    if page.is_empty() || page.len() as u64 > PAGE_ENTRIES {
        let rule = format!("a page must hold 1 to {PAGE_ENTRIES} entries");
        return Err(AccountError::bad_entry(rule));
    }
    for entry in page {
        let entry = entry.verify().map_err(AccountError::bad_entry)?;
        match log.push(&entry) {
            Ok(()) => store.put_entry(&entry)?,
            Err(Misfit::Previous) => {
                return Ok(log.freeze(None, entry.header(), store).map(|()| false)?);
            }
            Err(misfit) => return Err(AccountError::bad_entry(misfit)),
        }
        new.push(entry);
    }
    Ok(true)
}
