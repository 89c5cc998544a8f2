//! Long-term memory: entries in SQLite, found by their words and by their vectors.
//!
//! An entry belongs to a partition: one of this host's, or a copy of a peer's. A deleted entry
//! leaves its id behind, so that no copy can bring it back.

mod copies;
mod newest;
mod rows;
mod search;
mod terms;
mod vectors;
mod write;

use std::sync::Arc;

pub use copies::{Change, MAX_COPIED};
use hansa_api::{Page, Paging};
use hansa_protocol::{MemoryId, NodeId, Note};
use hansa_store::{Database, Schema, StoreError};
use parking_lot::Mutex;
pub use search::{Found, Query};
pub use vectors::{Pending, Vector};
pub use write::{Added, Draft};

/// The tables of memory.
pub const SCHEMA: Schema = Schema {
    name: "memory",
    steps: &[
        "
        -- `host` is empty for this host's own. `version` is the highest that it has seen.
        CREATE TABLE partitions (
            number INTEGER PRIMARY KEY AUTOINCREMENT, host BLOB NOT NULL, name TEXT NOT NULL,
            version INTEGER NOT NULL, UNIQUE (host, name)
        ) STRICT;
        -- The high half of `row` is the partition's number, so a search filters without a join.
        -- `content` is null once deleted. `signed` is a copy's proof. `digest` finds repeats.
        CREATE TABLE memories (
            row INTEGER PRIMARY KEY, id BLOB NOT NULL, version INTEGER NOT NULL, content TEXT,
            source TEXT NOT NULL, importance INTEGER NOT NULL, created_at INTEGER NOT NULL,
            updated_at INTEGER NOT NULL, pinned INTEGER NOT NULL, digest BLOB, signed BLOB
        ) STRICT;
        CREATE INDEX memories_by_id ON memories (id);
        CREATE INDEX memories_by_version ON memories (row >> 32, version);
        CREATE INDEX memories_by_digest ON memories (digest) WHERE digest IS NOT NULL;
        CREATE INDEX memories_alive ON memories (row, pinned, importance, updated_at)
            WHERE content IS NOT NULL;
        CREATE VIRTUAL TABLE memory_terms USING fts5 (
            terms, content = '', contentless_delete = 1, tokenize = 'unicode61 remove_diacritics 2'
        );
        -- Every vector is of `vector_model.name`. `unembedded` is the entries that wait for one.
        CREATE TABLE vectors (
            number INTEGER PRIMARY KEY AUTOINCREMENT, row INTEGER NOT NULL UNIQUE,
            vector BLOB NOT NULL
        ) STRICT;
        CREATE TABLE unembedded (row INTEGER PRIMARY KEY) STRICT;
        CREATE TABLE vector_model (name TEXT NOT NULL, deletions INTEGER NOT NULL) STRICT;
        INSERT INTO vector_model VALUES ('', 0);
        CREATE TRIGGER vector_deleted AFTER DELETE ON vectors
            BEGIN UPDATE vector_model SET deletions = deletions + 1; END;
    ",
        newest::INDEX,
    ],
};

/// A partition, here or copied from a peer.
#[derive(Clone, Debug)]
pub struct Partition {
    /// Names it within this host.
    pub number: u32,
    /// The peer that it is a copy from.
    pub host: Option<NodeId>,
    /// Its name.
    pub name: String,
    /// The highest version that it has seen.
    pub version: u64,
}

/// An entry that is not deleted.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Its id.
    pub id: MemoryId,
    /// The number of its partition.
    pub partition: u32,
    /// What it says.
    pub note: Note,
    /// Whether it is kept from fading and from being dropped.
    pub pinned: bool,
}

/// The owner's settings.
#[derive(Clone, Copy)]
pub struct Rules {
    /// The most entries of this host's own.
    pub max_entries: u64,
    /// The days in which importance halves, if it does.
    pub half_life: Option<f64>,
    /// The present.
    pub now: hansa_protocol::Timestamp,
}

impl Rules {
    /// What is left of an importance, from 0 to 1.
    fn weight(&self, importance: u16, updated_at: hansa_protocol::Timestamp, pinned: bool) -> f64 {
        let days = self.now.since(updated_at).as_secs_f64() / 86_400.0;
        let fading = self.half_life.filter(|_| !pinned).map_or(1.0, |half| (-days / half).exp2());
        f64::from(importance) / 1000.0 * fading
    }
}

/// All the memory of a host.
pub struct MemoryStore {
    db: Database,
    index: Arc<Mutex<vectors::Index>>,
}

impl MemoryStore {
    /// The memory in `db`. Nothing is read until it is used.
    pub fn new(db: Database) -> Self {
        Self { db, index: Arc::default() }
    }

    /// Every partition.
    pub async fn partitions(&self) -> Result<Vec<Partition>, StoreError> {
        self.db.write(rows::partitions).await
    }

    /// How many entries each of these partitions has.
    pub async fn sizes(&self, partitions: Vec<u32>) -> Result<Vec<u64>, StoreError> {
        self.db
            .read(move |db| partitions.iter().map(|number| rows::size(db, *number)).collect())
            .await
    }

    /// The entries of these partitions that changed last.
    pub async fn newest(
        &self,
        partitions: Vec<u32>,
        paging: Paging,
    ) -> Result<Page<Entry>, StoreError> {
        self.db.read(move |db| newest::page(db, &partitions, paging)).await
    }

    /// Up to two entries of these partitions whose id starts with `prefix`.
    pub async fn find(&self, partitions: Vec<u32>, prefix: &str) -> Result<Vec<Entry>, StoreError> {
        let [first, last] =
            [format!("{prefix:0<16}"), format!("{prefix:f<16}")].map(|id| id.parse::<MemoryId>());
        let (Ok(first), Ok(last), false) = (first, last, prefix.is_empty()) else {
            return Ok(Vec::new());
        };
        let filter = format!("id BETWEEN ? AND ? AND {} LIMIT 2", rows::within("row", &partitions));
        self.db.write(move |db| rows::entries(db, &filter, (first.0, last.0))).await
    }
}
