//! The trust levels that the owner has given to peers.

use hansa_protocol::{NodeId, Trust};
use hansa_store::{Database, Schema, StoreError};
use rusqlite::{Connection, OptionalExtension};
use tokio::sync::watch;

pub(crate) const SCHEMA: Schema = Schema {
    name: "trust",
    steps: &["CREATE TABLE trust (peer BLOB PRIMARY KEY, level TEXT NOT NULL) STRICT;"],
};

pub(crate) struct PeerTrust {
    db: Database,
    changed: watch::Sender<()>,
}

impl PeerTrust {
    pub(super) fn new(db: Database) -> Self {
        Self { db, changed: watch::Sender::default() }
    }

    /// `None` for a peer that has the config's level.
    pub(crate) async fn level(&self, peer: NodeId) -> Result<Option<Trust>, StoreError> {
        let read = move |db: &Connection| {
            let mut query = db.prepare_cached("SELECT level FROM trust WHERE peer = ?")?;
            let word: Option<String> = query.query_row([peer.0], |row| row.get(0)).optional()?;
            word.map(|word| word.parse().map_err(StoreError::damaged)).transpose()
        };
        self.db.write(read).await
    }

    pub(crate) async fn set(&self, peer: NodeId, level: Option<Trust>) -> Result<(), StoreError> {
        let change = move |db: &Connection| {
            Ok(match level {
                Some(level) => db.execute(
                    "INSERT OR REPLACE INTO trust VALUES (?, ?)",
                    (peer.0, level.word()),
                )?,
                None => db.execute("DELETE FROM trust WHERE peer = ?", [peer.0])?,
            })
        };
        self.db.write(change).await?;
        self.changed.send_replace(());
        Ok(())
    }

    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }
}
