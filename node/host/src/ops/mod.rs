//! Looking after a host: its status, `doctor`, backups, the owner's controls, and the feed.
//!
//! This part may use every other, and none uses it. The free functions need no running host.

mod alarms;
mod archive;
pub mod backup;
mod controls;
pub mod doctor;
mod feed;
mod files;
pub mod skills;
mod status;

use std::sync::Arc;

pub(crate) use controls::was_paused;
pub use hansa_agent::AuditFilter;
use hansa_store::Database;

use crate::{
    access::Access,
    books::{Books, Outlook},
    chats::Chats,
    lifecycle::Lifecycle,
    memory::Memory,
    peers::{Peers, Shares},
    runtime::Runtime,
    tasks::Tasks,
};

/// What concerns the running host as a whole. It has no state of its own.
pub struct Ops<'a> {
    pub(crate) db: &'a Database,
    pub(crate) lifecycle: &'a Lifecycle,
    pub(crate) runtime: &'a Arc<Runtime>,
    pub(crate) access: &'a Arc<Access>,
    pub(crate) peers: &'a Arc<Peers>,
    pub(crate) shares: &'a Shares,
    pub(crate) memory: &'a Memory,
    pub(crate) books: &'a Books,
    pub(crate) outlook: &'a Outlook,
    pub(crate) chats: &'a Chats,
    pub(crate) tasks: &'a Tasks,
}
