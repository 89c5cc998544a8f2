//! One running host: its home, its config, and the router that joins its agents and models to
//! its federation. Every front door goes through [`Host`].

pub mod api;
mod backup;
mod books;
mod config;
mod consent;
mod credits;
mod doctor;
mod error;
mod export;
mod home;
mod host;
mod local;
mod membership;
mod names;
mod rank;
mod remote;
mod route;
mod serve;
mod shares;
mod task;
mod task_log;

pub use config::Problem;
pub use error::{Error, ErrorKind, Result};
pub use export::{Export, verify_export};
pub use hansa_ledger::{AccountState, Audit};
pub use hansa_protocol::{
    Credits, Event, Hash, NodeId, Price, Role, TaskId, TaskReport, TaskStatus, Timestamp, Usage,
};
pub use home::Home;
pub use host::Host;
pub use membership::RosterChange;
pub use task::Task;
