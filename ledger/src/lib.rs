//! The books: for each peer, an account of two hash-chained logs, one written by each side.
//!
//! The rules ([`Account`], [`Heads`], [`Limits`]) touch no socket, clock or file. They read and write through
//! the [`Storage`] that they are handed, and return what to send. Their caller commits the storage
//! before it sends anything. [`Tables`] is that storage in SQLite.

mod account;
mod audit;
mod balances;
mod bill;
mod comparison;
mod days;
mod deal;
mod filing;
mod flows;
mod heads;
mod limits;
mod log;
mod results;
mod schema;
mod search;
mod storage;
mod tables;

pub use account::{Account, AccountError, AccountState};
pub use audit::{Audit, audit};
pub use balances::{Reckoning, balance, balances};
pub use bill::{Bill, BillState, OpenBill};
pub use deal::{Deal, DealKey, Side, Stage, Work};
pub use flows::Flow;
pub use heads::Heads;
pub use limits::{LimitUsage, Limits, ShareLimits};
pub use log::Fork;
pub use results::{drop_results, has_open_orders, tasks_with_results};
pub use schema::SCHEMA;
pub use search::Filter;
pub use storage::{Day, DayKey, Storage};
pub use tables::Tables;
