//! Reports on the ledger, what an owner can do to an account, and the count of tokens.

mod credits;
mod entries;
mod export;
mod history;
mod outlook;
mod proof;
mod raises;
mod totals;
mod usage;
mod warnings;

use std::sync::Arc;

pub use export::{Export, verify_export};
use hansa_store::{Database, Schema};
pub use outlook::Outlook;
pub use usage::Meter;
pub(crate) use usage::{MeteredCall, Spent};
pub use warnings::Warning;

use crate::{budgets::Budgets, peers::Peers, runtime::Runtime};

pub(crate) const SCHEMAS: &[Schema] = &[hansa_ledger::SCHEMA, usage::SCHEMA];

/// The ledger, as its owner reads and changes it. The exchange writes it.
pub struct Books {
    db: Database,
    runtime: Arc<Runtime>,
    peers: Arc<Peers>,
    budgets: Arc<Budgets>,
    /// Held from the reading of the allowance to its raise.
    raising: tokio::sync::Mutex<()>,
}

impl Books {
    pub(crate) fn new(
        db: Database,
        runtime: Arc<Runtime>,
        peers: Arc<Peers>,
        budgets: Arc<Budgets>,
    ) -> Self {
        Self { db, runtime, peers, budgets, raising: Default::default() }
    }
}
