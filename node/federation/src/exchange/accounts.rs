//! All of this host's accounts, and the key that writes in them.

use std::collections::{BTreeMap, BTreeSet, btree_map};

use hansa_ledger::{Account, AccountState, Storage};
use hansa_protocol::{Charter, Credits, Hash, HostKey, NodeId, Verified};
use hansa_store::StoreError;

pub(super) struct Accounts {
    pub(super) key: HostKey,
    pub(super) me: NodeId,
    pub(super) federation: Hash,
    pub(super) allowance: Credits,
    all: BTreeMap<NodeId, Account>,
    /// The accounts that may have something to save or to gossip.
    pub(super) touched: BTreeSet<NodeId>,
}

impl Accounts {
    pub(super) fn load(
        key: HostKey,
        charter: &Verified<Charter>,
        store: &dyn Storage,
    ) -> Result<Self, StoreError> {
        let me = key.id();
        let federation = charter.hash();
        let mut all = BTreeMap::new();
        for (peer, confirmed) in store.accounts()? {
            all.insert(peer, Account::load(federation, me, peer, confirmed, store)?);
        }
        let touched = all.keys().copied().collect();
        Ok(Self { key, me, federation, allowance: charter.allowance, all, touched })
    }

    /// The allowance, plus all received, less all paid.
    pub(super) fn balance(&self) -> i64 {
        let net =
            |account: &Account| i128::from(account.received().0) - i128::from(account.paid().0);
        hansa_ledger::balance(self.allowance, self.all.values().map(net).sum())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (NodeId, &Account)> {
        self.all.iter().map(|(peer, account)| (*peer, account))
    }

    pub(super) fn get(&self, peer: NodeId) -> Option<&Account> {
        self.all.get(&peer)
    }

    /// The account with `peer`, made if need be, and the key to write in it.
    pub(super) fn touch(
        &mut self,
        peer: NodeId,
        store: &mut dyn Storage,
    ) -> Result<(&mut Account, &HostKey), StoreError> {
        self.touched.insert(peer);
        let account = match self.all.entry(peer) {
            btree_map::Entry::Occupied(account) => account.into_mut(),
            btree_map::Entry::Vacant(place) => {
                store.put_account(peer, 0)?;
                place.insert(Account::load(self.federation, self.me, peer, 0, store)?)
            }
        };
        Ok((account, &self.key))
    }

    pub(super) fn is_open(&self, peer: NodeId) -> bool {
        self.get(peer).is_some_and(Account::is_open)
    }

    pub(super) fn is_frozen(&self, peer: NodeId) -> bool {
        self.get(peer).is_some_and(|account| account.state() == AccountState::Frozen)
    }

    pub(super) fn link_down(&mut self, peer: NodeId) {
        self.all.entry(peer).and_modify(Account::link_down);
    }

    /// Saves the accounts that were touched, and returns their peers.
    pub(super) fn save(&mut self, store: &mut dyn Storage) -> Result<BTreeSet<NodeId>, StoreError> {
        let touched = std::mem::take(&mut self.touched);
        for peer in &touched {
            self.all.get_mut(peer).map(|account| account.save(store)).transpose()?;
        }
        Ok(touched)
    }
}
