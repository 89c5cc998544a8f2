//! How a crate that the host does not name takes part in its home.

use std::path::Path;

use hansa_api::Problem;
use hansa_protocol::TaskId;
use hansa_store::{Schema, StoreError};
use rusqlite::Connection;

use crate::file::Config;

/// What a crate beside the host keeps in the home. The program lists these once.
#[derive(Clone, Copy, Debug)]
pub struct Extension {
    /// Its tables, which are migrated, checked and backed up with the host's.
    pub schemas: &'static [Schema],
    /// Its warnings about a config, given the home's folder.
    pub check_config: fn(&Config, &Path) -> Vec<Problem>,
    /// Deletes its copies of a task's prompt and answer, or returns false if it still needs them.
    pub delete_task: fn(&Connection, TaskId) -> Result<bool, StoreError>,
    /// Mends its tables in a database that comes from a backup.
    pub after_restore: fn(&Connection) -> Result<(), StoreError>,
}
