//! Reading and writing one row, with all that is derived from it.

use hansa_protocol::{Hash, MemoryId, NodeId, Note, Timestamp};
use hansa_store::StoreError;
use rusqlite::{Connection, OptionalExtension, Params, Row};

use super::{Entry, Partition, terms};

pub(super) const NOTE: &str = "content, source, importance, created_at, updated_at";

/// The first and the last row that a partition can have.
pub(super) fn range(partition: u32) -> (i64, i64) {
    let first = i64::from(partition) << 32;
    (first, first + i64::from(u32::MAX))
}

pub(super) fn partition_of(row: i64) -> u32 {
    u32::try_from(row >> 32).unwrap_or_default()
}

/// A condition that `column` is a row of one of `partitions`.
pub(super) fn within(column: &str, partitions: &[u32]) -> String {
    let numbers: Vec<_> = partitions.iter().map(u32::to_string).collect();
    format!("{column} >> 32 IN ({})", numbers.join(","))
}

pub(super) fn partitions(db: &Connection) -> Result<Vec<Partition>, StoreError> {
    let partition = |row: &Row<'_>| {
        let (number, host, name, version): (_, Vec<u8>, _, _) = row.try_into()?;
        Ok(Partition { number, host: host.try_into().ok().map(NodeId), name, version })
    };
    let mut query = db.prepare_cached("SELECT * FROM partitions ORDER BY host, name")?;
    Ok(query.query_map([], partition)?.collect::<Result<_, _>>()?)
}

/// The number of a partition, which is made if need be.
pub(super) fn open_partition(
    db: &Connection,
    host: Option<NodeId>,
    name: &str,
) -> Result<u32, StoreError> {
    let key = (host.as_ref().map_or(&[][..], |host| &host.0), name);
    let mut find =
        db.prepare_cached("SELECT number FROM partitions WHERE host = ? AND name = ?")?;
    let make = "INSERT INTO partitions VALUES (NULL, ?, ?, 0) RETURNING number";
    match find.query_row(key, |row| row.get(0)).optional()? {
        Some(number) => Ok(number),
        None => Ok(db.query_row(make, key, |row| row.get(0))?),
    }
}

/// Raises the version of one of this host's partitions, and returns it.
pub(super) fn next_version(
    db: &Connection,
    partition: u32,
    now: Timestamp,
) -> Result<u64, StoreError> {
    let sql = "UPDATE partitions SET version = max(version + 1, ? * 1000) WHERE number = ? RETURNING version";
    Ok(db.prepare_cached(sql)?.query_row((now.0, partition), |row| row.get(0))?)
}

pub(super) fn size(db: &Connection, partition: u32) -> Result<u64, StoreError> {
    let sql = "SELECT count(*) FROM memories INDEXED BY memories_alive
               WHERE content IS NOT NULL AND row BETWEEN ? AND ?";
    Ok(db.prepare_cached(sql)?.query_row(range(partition), |row| row.get(0))?)
}

/// The note in the first columns of a row.
pub(super) fn note(row: &Row<'_>) -> rusqlite::Result<Option<Note>> {
    let (content, source, importance, created_at, updated_at): (Option<_>, _, _, _, _) =
        row.try_into()?;
    let created_at = Timestamp(created_at);
    let updated_at = Timestamp(updated_at);
    Ok(content.map(|content| Note { content, source, importance, created_at, updated_at }))
}

pub(super) fn entries(
    db: &Connection,
    filter: &str,
    params: impl Params,
) -> Result<Vec<Entry>, StoreError> {
    let sql = format!(
        "SELECT {NOTE}, row, id, pinned FROM memories WHERE content IS NOT NULL AND {filter}"
    );
    let entry = |columns: &Row<'_>| {
        let row = columns.get(5)?;
        let id = MemoryId(columns.get(6)?);
        let pinned = columns.get(7)?;
        Ok(note(columns)?.map(|note| Entry { id, partition: partition_of(row), note, pinned }))
    };
    let mut query = db.prepare_cached(&sql)?;
    Ok(query.query_map(params, entry)?.filter_map(Result::transpose).collect::<Result<_, _>>()?)
}

/// Letter case, spacing and a last full stop do not make an entry new.
pub(super) fn digest(content: &str) -> [u8; 32] {
    let words: Vec<_> =
        content.trim().trim_end_matches(['.', '!', '。']).split_whitespace().collect();
    Hash::of(words.join(" ").to_lowercase()).0
}

/// What a row is to hold.
pub(super) struct State<'a> {
    pub(super) id: MemoryId,
    pub(super) version: u64,
    pub(super) note: Option<&'a Note>,
    pub(super) pinned: bool,
    pub(super) signed: Option<&'a [u8]>,
}

/// What a partition holds under an id.
pub(super) struct Held {
    pub(super) row: i64,
    pub(super) version: u64,
    pub(super) content: Option<String>,
    pub(super) pinned: bool,
}

pub(super) fn held(
    db: &Connection,
    partition: u32,
    id: MemoryId,
) -> Result<Option<Held>, StoreError> {
    let sql = "SELECT row, version, content, pinned FROM memories INDEXED BY memories_by_id
               WHERE id = ? AND row >> 32 = ?";
    let columns =
        db.prepare_cached(sql)?.query_row((id.0, partition), |row| row.try_into()).optional()?;
    Ok(columns.map(|(row, version, content, pinned)| Held { row, version, content, pinned }))
}

pub(super) fn put(db: &Connection, partition: u32, state: State<'_>) -> Result<(), StoreError> {
    let State { id, version, note, pinned, signed } = state;
    let (row, before) = match held(db, partition, id)? {
        Some(held) => (held.row, held.content),
        None => {
            let last =
                "SELECT coalesce(max(row), ?1) + 1 FROM memories WHERE row BETWEEN ?1 AND ?2";
            (db.prepare_cached(last)?.query_row(range(partition), |row| row.get(0))?, None)
        }
    };
    let content = note.map(|note| note.content.as_str());
    let (source, importance, created_at, updated_at) = note.map_or(("", 0, 0, 0), |note| {
        (note.source.as_str(), note.importance, note.created_at.0, note.updated_at.0)
    });
    let columns = (
        row,
        id.0,
        version,
        content,
        source,
        importance,
        created_at,
        updated_at,
        pinned,
        content.map(digest),
        signed,
    );
    db.prepare_cached("INSERT OR REPLACE INTO memories VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?
        .execute(columns)?;
    if before.as_deref() == content {
        return Ok(());
    } else if before.is_some() {
        unindex(db, (row, row))?;
    }
    if let Some(content) = content {
        let terms = terms::to_index(content).join(" ");
        db.prepare_cached("INSERT INTO memory_terms (rowid, terms) VALUES (?, ?)")?
            .execute((row, terms))?;
        db.prepare_cached("INSERT INTO unembedded VALUES (?)")?.execute([row])?;
    }
    Ok(())
}

pub(super) fn unindex(db: &Connection, rows: (i64, i64)) -> Result<(), StoreError> {
    for sql in [
        "DELETE FROM memory_terms WHERE rowid BETWEEN ? AND ?",
        "DELETE FROM vectors WHERE row BETWEEN ? AND ?",
        "DELETE FROM unembedded WHERE row BETWEEN ? AND ?",
    ] {
        db.prepare_cached(sql)?.execute(rows)?;
    }
    Ok(())
}
