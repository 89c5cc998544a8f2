//! Which tables have been written, for whoever listens. With no listener, nothing is noted.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::watch;

/// How many commits have written each table.
type Versions = BTreeMap<String, u64>;

#[derive(Default)]
pub(crate) struct Changes {
    uncommitted: Mutex<BTreeSet<String>>,
    versions: watch::Sender<Versions>,
}

impl Changes {
    pub(crate) fn of(connection: &mut Connection) -> rusqlite::Result<Arc<Self>> {
        let changes = Arc::<Self>::default();
        let noted = changes.clone();
        connection.update_hook(Some(move |_, _: &str, table: &str, _| noted.note(table)))?;
        Ok(changes)
    }

    fn note(&self, table: &str) {
        if self.versions.receiver_count() > 0 {
            self.uncommitted.lock().insert(table.into());
        }
    }

    /// Only after the commit, so that a listener reads what it was told of.
    pub(crate) fn announce(&self) {
        let tables = std::mem::take(&mut *self.uncommitted.lock());
        if !tables.is_empty() {
            self.versions.send_modify(|versions| {
                tables.into_iter().for_each(|table| *versions.entry(table).or_default() += 1);
            });
        }
    }

    pub(crate) fn listen(&self) -> WrittenTables {
        let mut versions = self.versions.subscribe();
        let seen = versions.borrow_and_update().clone();
        WrittenTables { versions, seen }
    }
}

/// Hears of writes to tables, but not to those that are `WITHOUT ROWID`. A slow listener misses none.
pub struct WrittenTables {
    versions: watch::Receiver<Versions>,
    seen: Versions,
}

impl WrittenTables {
    /// Waits for a commit, and names the tables written since the last call.
    pub async fn next(&mut self) -> Option<Vec<String>> {
        self.versions.changed().await.ok()?;
        let before = std::mem::replace(&mut self.seen, self.versions.borrow_and_update().clone());
        let written =
            self.seen.iter().filter(|(table, version)| before.get(*table) != Some(version));
        Some(written.map(|(table, _)| table.clone()).collect())
    }
}
