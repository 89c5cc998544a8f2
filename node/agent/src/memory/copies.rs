//! What it takes to keep two copies of a partition equal. Signatures are the caller's to check.

use hansa_protocol::{Hash, MemoryId, NodeId, Note, Revision, Timestamp, codec};
use hansa_store::StoreError;
use rusqlite::{Connection, OptionalExtension, Row};

use super::{
    MemoryStore,
    rows::{self, NOTE, State},
};

/// The most entries in a copy of a peer's partition.
pub const MAX_COPIED: u64 = 20_000;
/// The same, with those that were deleted.
const MAX_ROWS: u64 = 500_000;

/// One state of an entry.
pub struct Change {
    /// The entry.
    pub id: MemoryId,
    /// See [`Revision::version`].
    pub version: u64,
    /// `None` once it is deleted.
    pub note: Option<Note>,
    /// In a copy: the revision as its author signed it.
    pub signed: Option<Vec<u8>>,
}

/// Two deletions of one entry are the same, whatever their versions.
fn checksum(db: &Connection, partition: u32) -> Result<u64, StoreError> {
    let sql = "SELECT id, iif(content IS NULL, 0, version) FROM memories WHERE row BETWEEN ? AND ?";
    let mut query = db.prepare(sql)?;
    let mut sum = 0;
    for state in query.query_map(rows::range(partition), |row| <([u8; 8], u64)>::try_from(row))? {
        let Hash([a, b, c, d, e, f, g, h, ..]) = Hash::of(codec::encode(&state?));
        sum ^= u64::from_be_bytes([a, b, c, d, e, f, g, h]);
    }
    Ok(sum)
}

/// Stores the changes that are news, and returns whether there were any.
fn merge(db: &Connection, partition: u32, changes: &[Change]) -> Result<bool, StoreError> {
    let mut is_changed = false;
    for Change { id, version, note, signed } in changes {
        let held = rows::held(db, partition, *id)?;
        if held.as_ref().is_none_or(|held| {
            held.content.is_some() && (note.is_none() || *version > held.version)
        }) {
            let note = note.as_ref();
            let pinned = held.is_some_and(|held| held.pinned);
            let signed = signed.as_deref();
            rows::put(db, partition, State { id: *id, version: *version, note, pinned, signed })?;
            is_changed = true;
        }
        let sql = "UPDATE partitions SET version = max(version, ?) WHERE number = ?";
        db.prepare_cached(sql)?.execute((version, partition))?;
    }
    Ok(is_changed)
}

impl MemoryStore {
    /// A page of a partition's changes, by version. The last comes with the partition's checksum.
    pub async fn changes(
        &self,
        partition: u32,
        after: u64,
    ) -> Result<(Vec<Change>, Option<u64>), StoreError> {
        let sql = format!(
            "SELECT {NOTE}, id, version, signed FROM memories WHERE row >> 32 = ? AND version > ? ORDER BY version LIMIT ?"
        );
        let change = |row: &Row<'_>| {
            Ok(Change {
                note: rows::note(row)?,
                id: MemoryId(row.get(5)?),
                version: row.get(6)?,
                signed: row.get(7)?,
            })
        };
        let bounds = (partition, i64::try_from(after).unwrap_or(i64::MAX), Revision::PAGE);
        let job = move |db: &Connection| {
            let changes =
                db.prepare(&sql)?.query_map(bounds, change)?.collect::<Result<Vec<_>, _>>()?;
            let checksum =
                (changes.len() < Revision::PAGE).then(|| checksum(db, partition)).transpose()?;
            Ok((changes, checksum))
        };
        self.db.read(job).await
    }

    /// See [`changes`](Self::changes).
    pub async fn checksum(&self, partition: u32) -> Result<u64, StoreError> {
        self.db.read(move |db| checksum(db, partition)).await
    }

    /// Makes a partition, unless it is there: one of this host's, or an empty copy of a peer's.
    pub async fn open(&self, host: Option<NodeId>, name: String) -> Result<u32, StoreError> {
        self.db.write(move |db| rows::open_partition(db, host, &name)).await
    }

    /// Adds an author's changes to a copy. Returns false, and adds none, if it would grow too large.
    pub async fn copy(&self, partition: u32, changes: Vec<Change>) -> Result<bool, StoreError> {
        let job = move |db: &Connection| {
            let is_kept = db
                .query_row("SELECT 1 FROM partitions WHERE number = ?", [partition], |_| Ok(()))
                .optional()?;
            if is_kept.is_none() {
                return Ok(true);
            }
            db.execute_batch("SAVEPOINT copy")?;
            merge(db, partition, &changes)?;
            let used =
                "SELECT coalesce(max(row) - ?1, 0) FROM memories WHERE row BETWEEN ?1 AND ?2";
            let used: u64 = db.query_row(used, rows::range(partition), |row| row.get(0))?;
            // An author at the limit adds before it drops, and a page may end between the two.
            let fits = used <= MAX_ROWS && rows::size(db, partition)? <= MAX_COPIED + 1;
            db.execute_batch(if fits { "RELEASE copy" } else { "ROLLBACK TO copy; RELEASE copy" })?;
            Ok(fits)
        };
        self.db.write(job).await
    }

    /// Takes back changes of this host's own that a restore has lost.
    pub async fn take_back(
        &self,
        partition: u32,
        changes: Vec<Change>,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        let job = move |db: &Connection| match merge(db, partition, &changes)? {
            // The other followers must look again.
            true => rows::next_version(db, partition, now).map(drop),
            false => Ok(()),
        };
        self.db.write(job).await
    }

    /// Removes a copy, and all trace of it.
    pub async fn drop_copy(&self, partition: u32) -> Result<(), StoreError> {
        let job = move |db: &Connection| {
            rows::unindex(db, rows::range(partition))?;
            db.execute("DELETE FROM memories WHERE row BETWEEN ? AND ?", rows::range(partition))?;
            Ok(db.execute("DELETE FROM partitions WHERE number = ?", [partition]).map(drop)?)
        };
        self.db.write(job).await
    }
}
