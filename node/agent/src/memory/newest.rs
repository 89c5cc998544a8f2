//! The entries that changed last, a page at a time.

use hansa_api::{Cursor, Page, Paging};
use hansa_store::StoreError;
use rusqlite::Connection;

use super::{Entry, rows};

pub(super) const INDEX: &str = "
    CREATE INDEX memories_by_time ON memories (row >> 32, updated_at) WHERE content IS NOT NULL;
";

/// In two halves, so that SQLite seeks among the entries of one time. An import makes many.
const BEFORE: &str = "
    SELECT updated_at, row FROM memories INDEXED BY memories_by_time
    WHERE content IS NOT NULL AND row >> 32 = ?1 AND updated_at = ?2 AND row < ?3
    UNION ALL
    SELECT updated_at, row FROM memories INDEXED BY memories_by_time
    WHERE content IS NOT NULL AND row >> 32 = ?1 AND updated_at < ?2
    ORDER BY updated_at DESC, row DESC LIMIT ?4";

/// A cursor is an entry's time and its row.
pub(super) fn page(
    db: &Connection,
    partitions: &[u32],
    paging: Paging,
) -> Result<Page<Entry>, StoreError> {
    let Cursor(time, row) = paging.end();
    let mut query = db.prepare(BEFORE)?;
    let mut found: Vec<(i64, i64)> = Vec::new();
    for partition in partitions {
        let params = (partition, time, row, paging.rows_to_read());
        for place in query.query_map(params, |row| row.try_into())? {
            found.push(place?);
        }
    }
    found.sort_by(|a, b| b.cmp(a));
    let page = paging.page(found.into_iter().map(|it| (Cursor(it.0, it.1), it.1)).collect());
    let mut entries = Vec::new();
    for row in page.rows {
        entries.extend(rows::entries(db, "row = ?", [row])?);
    }
    Ok(Page { rows: entries, next: page.next })
}
