//! The books: for each peer, an account of two hash-chained logs, one written by each side.
//!
//! The rules ([`Account`], [`Limits`]) touch no socket, clock or file. They read and write through
//! the [`Storage`] that they are handed, and return what to send. Their caller commits the storage
//! before it sends anything. [`Tables`] is that storage in SQLite.

mod account;
mod audit;
mod deal;
mod limits;
mod log;
mod search;
mod storage;
mod tables;

pub use account::{Account, AccountError, AccountState};
pub use audit::{Audit, audit};
pub use deal::{Deal, DealKey, Side, Stage, Work};
pub use limits::{Limits, Standing};
pub use log::Fork;
pub use storage::{AccountNote, Day, Storage};
pub use tables::{SCHEMA, Tables};
