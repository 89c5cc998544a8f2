//! The state of the books, for reports.

use std::collections::BTreeMap;

use hansa_ledger::{AccountState, Reckoning, balances};
use hansa_protocol::{Credits, NodeId};

use super::Exchange;

/// This host's balance and accounts.
#[derive(Debug)]
pub struct Statement {
    /// The allowance, plus all received, less all paid, in millionths.
    pub balance: i64,
    /// What each member started with, and the founder's raises.
    pub allowance: Credits,
    /// The caps of this host's open orders.
    pub held: Credits,
    /// What its peers' tasks that are not yet billed may earn it, by peer. Shares that have limits of their own are left out.
    pub held_for_earning: BTreeMap<NodeId, Credits>,
    /// The accounts that have an entry.
    pub accounts: Vec<AccountLine>,
    /// The peers with which the books have been compared on the present link.
    pub compared: Vec<NodeId>,
    /// The balance of each member that has traded, as far as this host has heard.
    pub members: BTreeMap<NodeId, Reckoning>,
}

/// The totals of one account.
#[derive(Debug)]
pub struct AccountLine {
    /// The other side.
    pub peer: NodeId,
    /// All paid to it.
    pub paid: Credits,
    /// All received from it.
    pub received: Credits,
    /// Whether the two copies agree.
    pub state: AccountState,
    /// Whether this host has resolved a fork, and the peer has yet to.
    pub awaits_peer: bool,
}

impl Exchange {
    pub(crate) fn statement(&self) -> Statement {
        let used = self.accounts.iter().filter(|(_, account)| account.is_used());
        let lines = used.map(|(peer, account)| AccountLine {
            peer,
            paid: account.paid(),
            received: account.received(),
            state: account.state(),
            awaits_peer: account.awaits_peer(),
        });
        let accounts: Vec<_> = lines.collect();
        let me = self.accounts.me;
        let mut totals: BTreeMap<_, _> = self.parts.gossip.heads.totals().collect();
        for AccountLine { peer, paid, received, .. } in &accounts {
            totals.extend([((me, *peer), *paid), ((*peer, me), *received)]);
        }
        let mut held_for_earning = BTreeMap::<_, Credits>::new();
        for (peer, hold) in self.parts.provider.holds(None, &self.terms) {
            let held = held_for_earning.entry(peer).or_default();
            *held = *held + hold;
        }
        let compared = self.accounts.iter().filter(|(_, account)| account.is_compared());
        Statement {
            balance: self.accounts.balance(),
            allowance: self.accounts.allowance,
            held: self.parts.client.held(),
            held_for_earning,
            accounts,
            compared: compared.map(|(peer, _)| peer).collect(),
            members: balances(self.accounts.allowance, &totals),
        }
    }
}
