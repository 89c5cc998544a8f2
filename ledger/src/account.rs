//! The account with one peer, and the comparison of heads that opens it on each new link.
//!
//! Neither side appends until both hold all that the other showed. So a host that was restored
//! from an old copy gets its own later entries back before it can contradict them.

use hansa_protocol::{
    Body, Credits, Entry, Hash, Header, HostKey, NodeId, Signed, SignedEntry, Timestamp,
    wire::{Books, PAGE_ENTRIES},
};
use hansa_store::StoreError;
use serde::{Deserialize, Serialize};

use crate::{
    AccountNote, Fork, Storage,
    log::{Log, Misfit},
};

/// A message that could not be taken in.
#[derive(Debug, thiserror::Error)]
pub enum AccountError {
    /// No honest peer sends it. The link must close.
    #[error("{0}")]
    Violation(String),
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
}

fn bad_entry(cause: impl std::fmt::Display) -> AccountError {
    AccountError::Violation(format!("a ledger entry was refused: {cause}"))
}

/// Whether the two copies of an account agree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum AccountState {
    /// Both hosts hold the same heads.
    InSync,
    /// One holds entries that the other has not confirmed.
    Syncing,
    /// They hold different entries at one position.
    Frozen,
}

#[derive(Debug, PartialEq)]
enum Phase {
    Offline,
    AwaitingHeads,
    /// Fetching each log up to the length that the peer showed.
    Comparing {
        mine: u64,
        theirs: u64,
        said_ready: bool,
        heard_ready: bool,
    },
    Open,
}

/// Both logs between this host and one peer.
#[derive(Debug)]
pub struct Account {
    mine: Log,
    theirs: Log,
    note: AccountNote,
    unsaved: bool,
    phase: Phase,
}

impl Account {
    /// Reads the heads of both logs, which is all that an account holds in memory.
    pub fn load(
        federation: Hash,
        me: NodeId,
        peer: NodeId,
        note: AccountNote,
        store: &dyn Storage,
    ) -> Result<Self, StoreError> {
        let mine = Log::empty(federation, me, peer).load(store)?;
        let theirs = Log::empty(federation, peer, me).load(store)?;
        Ok(Self { mine, theirs, note, unsaved: false, phase: Phase::Offline })
    }

    /// All that this host has paid the peer.
    pub fn paid(&self) -> Credits {
        self.mine.total()
    }

    /// All that the peer has paid this host.
    pub fn received(&self) -> Credits {
        self.theirs.total()
    }

    /// How many entries the two logs hold.
    pub fn entries(&self) -> u64 {
        self.mine.len() + self.theirs.len()
    }

    /// Whether entries may be appended and orders exchanged.
    pub fn is_open(&self) -> bool {
        self.phase == Phase::Open && self.note.fork.is_none()
    }

    /// Whether the two copies agree, as far as this host knows.
    pub fn state(&self) -> AccountState {
        if self.note.fork.is_some() {
            AccountState::Frozen
        } else if self.note.confirmed == self.mine.len() && self.has_all_shown() {
            AccountState::InSync
        } else {
            AccountState::Syncing
        }
    }

    /// Starts the comparison on a new link, and returns its first message.
    pub fn link_up(&mut self) -> Books {
        self.phase = Phase::AwaitingHeads;
        Books::Heads { mine: self.mine.head(), yours: self.theirs.head() }
    }

    /// Closes the account until the next comparison.
    pub fn link_down(&mut self) {
        self.phase = Phase::Offline;
    }

    /// Whether [`save`](Self::save) has anything to write.
    pub fn is_unsaved(&self) -> bool {
        self.unsaved
    }

    /// Writes down what the peer has confirmed. Losing it costs nothing but a later comparison,
    /// so it need not be done for each entry.
    pub fn save(&mut self, store: &mut dyn Storage) -> Result<(), StoreError> {
        if std::mem::take(&mut self.unsaved) {
            store.put_account(self.theirs.author, &self.note)?;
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
        self.mine.push(&entry).map_err(StoreError::damaged)?;
        store.put_entry(&entry)?;
        Ok(Some(Books::Entries(vec![entry.signed()])))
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
                let mine = self.compare(self.mine.author, mine, store)?;
                let theirs = self.compare(self.theirs.author, theirs, store)?;
                self.phase =
                    Phase::Comparing { mine, theirs, said_ready: false, heard_ready: false };
                self.confirm(mine);
                self.fetch_missing(replies);
            }
            (Books::Fetch { author, after }, Phase::Comparing { heard_ready: false, .. }) => {
                let log = self.log(author);
                let page = store.page(log.author, log.to, after.min(log.len()), PAGE_ENTRIES)?;
                replies.push(Books::Entries(page));
            }
            (Books::Entries(page), Phase::Comparing { said_ready: false, .. }) => {
                new = self.extend(page, store)?;
                self.fetch_missing(replies);
            }
            (Books::Entries(page), Phase::Open) => {
                new = self.extend(page, store)?;
                replies.push(Books::Stored(self.theirs.len()));
            }
            (Books::Ready, Phase::Comparing { heard_ready, .. }) => *heard_ready = true,
            (Books::Stored(seq), Phase::Open) => self.confirm(seq.min(self.mine.len())),
            _ => return Err(AccountError::Violation("a ledger message came out of turn".into())),
        }
        if let Phase::Comparing { said_ready: true, heard_ready: true, .. } = self.phase {
            self.phase = Phase::Open;
            self.confirm(self.mine.len());
        }
        Ok(new)
    }

    fn log(&mut self, author: NodeId) -> &mut Log {
        if author == self.mine.author { &mut self.mine } else { &mut self.theirs }
    }

    fn confirm(&mut self, seq: u64) {
        self.unsaved |= self.note.confirmed != seq;
        self.note.confirmed = seq;
    }

    fn has_all_shown(&self) -> bool {
        match self.phase {
            Phase::Comparing { mine, theirs, .. } => {
                self.mine.len() >= mine && self.theirs.len() >= theirs
            }
            _ => true,
        }
    }

    /// Checks the head that the peer shows of one log, and returns its position.
    fn compare(
        &mut self,
        author: NodeId,
        shown: Option<Signed<Header>>,
        store: &mut dyn Storage,
    ) -> Result<u64, AccountError> {
        let Some(shown) = shown else { return Ok(0) };
        let shown = shown.verify().map_err(bad_entry)?;
        if !self.log(author).owns(&shown) || shown.seq == 0 {
            return Err(bad_entry(Misfit::Foreign));
        }
        if let Some(fork) = self.log(author).contradicts(&shown, store)? {
            self.freeze(fork, store)?;
        }
        Ok(shown.seq)
    }

    /// Asks for one page at a time, and says so when nothing is missing.
    fn fetch_missing(&mut self, replies: &mut Vec<Books>) {
        let Phase::Comparing { mine, theirs, said_ready, .. } = &mut self.phase else { return };
        if self.note.fork.is_some() {
            return;
        }
        let logs = [(&self.mine, *mine), (&self.theirs, *theirs)];
        match logs.into_iter().find(|(log, shown)| log.len() < *shown) {
            Some((log, _)) => replies.push(Books::Fetch { author: log.author, after: log.len() }),
            None => {
                *said_ready = true;
                replies.push(Books::Ready);
            }
        }
    }

    fn extend(
        &mut self,
        page: Vec<SignedEntry>,
        store: &mut dyn Storage,
    ) -> Result<Vec<Entry>, AccountError> {
        if page.is_empty() || page.len() as u64 > PAGE_ENTRIES {
            return Err(bad_entry(format!("a page must hold 1 to {PAGE_ENTRIES} entries")));
        }
        let mut new = Vec::new();
        for entry in page {
            let entry = entry.verify().map_err(bad_entry)?;
            // On an open account, nobody else may write this host's log.
            let author = if self.is_open() { self.theirs.author } else { entry.header().author };
            let log = self.log(author);
            match (log.push(&entry), log.head()) {
                (Ok(()), _) => store.put_entry(&entry)?,
                (Err(Misfit::Previous), Some(held)) => {
                    self.freeze(Fork { held, shown: entry.header().signed().clone() }, store)?;
                    break;
                }
                (Err(misfit), _) => return Err(bad_entry(misfit)),
            }
            new.push(entry);
        }
        Ok(new)
    }

    fn freeze(&mut self, fork: Fork, store: &mut dyn Storage) -> Result<(), StoreError> {
        self.note.fork.get_or_insert(fork);
        self.unsaved = true;
        self.save(store)
    }
}
