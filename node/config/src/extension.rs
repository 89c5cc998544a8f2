//! How a crate that the host does not name takes part in its home.

use std::path::Path;

use hansa_api::Problem;
use hansa_protocol::TaskId;
use hansa_store::{Schema, StoreError};
use rusqlite::Connection;

use crate::file::{Config, channels::ChatService};

/// What a crate beside the host keeps in the home. The program lists these once.
#[derive(Clone, Copy, Debug)]
pub struct Extension {
    /// Its tables, which are migrated, checked and backed up with the host's.
    pub schemas: &'static [Schema],
    /// Its chat services, each of which gets a section under `channels`.
    pub chat_services: &'static [ChatService],
    /// Its warnings about a config, given the home's folder.
    pub check_config: fn(&Config, &Path) -> Vec<Problem>,
    /// Deletes its copies of a task's prompt and answer, or returns false if it still needs them.
    pub delete_task: fn(&Connection, TaskId) -> Result<bool, StoreError>,
    /// Mends its tables in a database that comes from a backup.
    pub after_restore: fn(&Connection) -> Result<(), StoreError>,
}

impl Extension {
    /// One that adds nothing, for the fields that a crate has no use for.
    pub const EMPTY: Self = Self {
        schemas: &[],
        chat_services: &[],
        check_config: |_, _| Vec::new(),
        delete_task: |_, _| Ok(true),
        after_restore: |_| Ok(()),
    };
}
