//! What all the rules share while they handle one input.

use hansa_ledger::{AccountError, Storage};
use hansa_protocol::{Body, NodeId, Timestamp, wire::Message};

use super::{Effect, Terms, accounts::Accounts};

/// A step fails because a peer broke the protocol, which closes its link, or the store failed.
pub(super) type Handled<T = ()> = Result<T, AccountError>;

pub(super) fn violation(what: &str) -> AccountError {
    AccountError::Violation(what.to_owned())
}

pub(super) struct Step<'a> {
    pub(super) now: Timestamp,
    pub(super) terms: &'a Terms,
    pub(super) accounts: &'a mut Accounts,
    pub(super) store: &'a mut dyn Storage,
    pub(super) effects: &'a mut Vec<Effect>,
}

impl Step<'_> {
    /// Sends a message about a task. On a closed account it is dropped: whatever matters is said
    /// again when the account opens.
    pub(super) fn send(&mut self, peer: NodeId, message: Message) {
        if self.accounts.is_open(peer) {
            self.effects.push(Effect::Send(peer, message));
        }
    }

    /// Appends an entry and sends it. Callers act only on open accounts.
    pub(super) fn append(&mut self, peer: NodeId, body: Body) -> Handled {
        let (account, key) = self.accounts.touch(peer, self.store)?;
        let entry = account.append(key, body, self.now, self.store)?;
        let entry = entry.ok_or_else(|| violation("the account is not open"))?;
        self.effects.push(Effect::Send(peer, Message::Books(entry)));
        Ok(())
    }

    /// Closes a link. The next one starts by comparing the books.
    pub(super) fn close(&mut self, peer: NodeId, reason: String) {
        self.accounts.link_down(peer);
        self.effects.push(Effect::Close(peer, reason));
    }
}
