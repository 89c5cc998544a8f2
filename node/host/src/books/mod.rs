//! Reports on the ledger, what an owner can do to an account, and the count of tokens.

mod credits;
mod entries;
mod export;
mod history;
mod proof;
mod usage;

use std::sync::Arc;

pub use export::{Export, verify_export};
use hansa_store::{Database, Schema};
pub use usage::Meter;
pub(crate) use usage::{MeteredCall, Spent};

use crate::{peers::Peers, runtime::Runtime};

pub(crate) const SCHEMAS: &[Schema] = &[hansa_ledger::SCHEMA, usage::SCHEMA];

/// The ledger, as its owner reads and changes it. The exchange writes it.
pub struct Books {
    db: Database,
    runtime: Arc<Runtime>,
    peers: Arc<Peers>,
}

impl Books {
    pub(crate) fn new(db: Database, runtime: Arc<Runtime>, peers: Arc<Peers>) -> Self {
        Self { db, runtime, peers }
    }
}
