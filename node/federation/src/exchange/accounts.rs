//! All of this host's accounts, and the key that writes in them.

use std::collections::{BTreeMap, btree_map};

use hansa_ledger::{Account, AccountError, AccountNote, AccountState, Storage};
use hansa_protocol::{
    Body, Charter, Credits, Entry, Hash, HostKey, NodeId, Timestamp, Verified, wire::Books,
};
use hansa_store::StoreError;

pub(super) struct Accounts {
    pub(super) key: HostKey,
    pub(super) me: NodeId,
    pub(super) federation: Hash,
    allowance: Credits,
    pub(super) all: BTreeMap<NodeId, Account>,
}

impl Accounts {
    pub(super) fn load(
        key: HostKey,
        charter: &Verified<Charter>,
        store: &dyn Storage,
    ) -> Result<Self, StoreError> {
        let (me, federation) = (key.id(), charter.hash());
        let load = |(peer, note)| Ok((peer, Account::load(federation, me, peer, note, store)?));
        let all = store.accounts()?.into_iter().map(load).collect::<Result<_, StoreError>>()?;
        Ok(Self { key, me, federation, allowance: charter.allowance, all })
    }

    /// The allowance, plus all received, less all paid.
    pub(super) fn balance(&self) -> i64 {
        let received: Credits = self.all.values().map(Account::received).sum();
        let paid: Credits = self.all.values().map(Account::paid).sum();
        (self.allowance + received).signed() - paid.signed()
    }

    pub(super) fn is_open(&self, peer: NodeId) -> bool {
        self.all.get(&peer).is_some_and(Account::is_open)
    }

    pub(super) fn is_frozen(&self, peer: NodeId) -> bool {
        self.all.get(&peer).is_some_and(|account| account.state() == AccountState::Frozen)
    }

    pub(super) fn is_unsaved(&self) -> bool {
        self.all.values().any(Account::is_unsaved)
    }

    pub(super) fn save(&mut self, store: &mut dyn Storage) -> Result<(), StoreError> {
        self.all.values_mut().try_for_each(|account| account.save(store))
    }

    pub(super) fn link_up(
        &mut self,
        peer: NodeId,
        store: &mut dyn Storage,
    ) -> Result<Books, StoreError> {
        let account = match self.all.entry(peer) {
            btree_map::Entry::Occupied(account) => account.into_mut(),
            btree_map::Entry::Vacant(place) => {
                let note = AccountNote::default();
                store.put_account(peer, &note)?;
                place.insert(Account::load(self.federation, self.me, peer, note, store)?)
            }
        };
        Ok(account.link_up())
    }

    pub(super) fn link_down(
        &mut self,
        peer: NodeId,
        store: &mut dyn Storage,
    ) -> Result<(), StoreError> {
        let Some(account) = self.all.get_mut(&peer) else { return Ok(()) };
        account.link_down();
        account.save(store)
    }

    pub(super) fn receive(
        &mut self,
        peer: NodeId,
        message: Books,
        store: &mut dyn Storage,
        replies: &mut Vec<Books>,
    ) -> Result<Vec<Entry>, AccountError> {
        let Some(account) = self.all.get_mut(&peer) else { return Ok(Vec::new()) };
        account.receive(message, store, replies)
    }

    pub(super) fn append(
        &mut self,
        peer: NodeId,
        body: Body,
        now: Timestamp,
        store: &mut dyn Storage,
    ) -> Result<Option<Books>, StoreError> {
        let Some(account) = self.all.get_mut(&peer) else { return Ok(None) };
        account.append(&self.key, body, now, store)
    }
}
