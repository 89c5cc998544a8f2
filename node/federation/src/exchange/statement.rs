//! The state of the books, for reports.

use hansa_ledger::AccountState;
use hansa_protocol::{Credits, NodeId};

use super::Exchange;

/// This host's balance and accounts.
#[derive(Debug)]
pub struct Statement {
    /// The allowance, plus all received, less all paid, in millionths.
    pub balance: i64,
    /// The caps of this host's open orders.
    pub held: Credits,
    /// The accounts that have an entry.
    pub accounts: Vec<AccountLine>,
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
}

impl Exchange {
    pub(crate) fn statement(&self) -> Statement {
        let used = self.accounts.all.iter().filter(|(_, account)| account.entries() > 0);
        let lines = used.map(|(peer, account)| AccountLine {
            peer: *peer,
            paid: account.paid(),
            received: account.received(),
            state: account.state(),
        });
        Statement {
            balance: self.accounts.balance(),
            held: self.client.held(),
            accounts: lines.collect(),
        }
    }
}
