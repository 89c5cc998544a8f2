//! One running host: its home, its config, and the router that joins its agents and models to
//! its federation. Every front door goes through [`Host`].

pub mod api;
mod automation;
mod backup;
mod books;
mod call;
mod candidates;
mod catalog;
mod chain;
pub mod channels;
mod config;
mod config_file;
mod consent;
mod credits;
mod doctor;
mod drain;
mod envelope;
mod error;
mod export;
mod feed;
mod grants;
mod history;
mod home;
mod host;
mod install;
mod keys;
mod local;
mod logins;
mod matching;
mod membership;
mod memory;
mod mesh;
mod models;
mod names;
mod os_hints;
mod oversight;
mod probing;
mod proof;
mod rank;
mod reach;
mod remote;
mod resume;
mod retry;
mod route;
mod run;
mod secrets;
mod sent_prompts;
mod serve;
mod sessions;
mod shares;
mod skills;
mod task;
mod task_log;
mod tree;
mod usage;
mod work;

pub use call::{Call, Input};
pub use config::{Bind, GatewaySettings, Problem};
pub use error::{Error, ErrorKind, Result};
pub use export::{Export, verify_export};
pub use hansa_ledger::{AccountState, Audit};
pub use hansa_protocol::{
    Credits, Event, Hash, MemoryId, NodeId, Price, RefusalKind, Role, TaskId, TaskReport,
    TaskStatus, Timestamp, Usage,
};
pub use home::Home;
pub use host::Host;
pub use keys::{ApiKey, Rate};
pub use logins::Login;
pub use membership::RosterChange;
pub use task::Task;
