//! Dropping the results that a client has paid for. The entries, which hold only their hashes, stay.

use hansa_protocol::{TaskId, Timestamp};
use hansa_store::StoreError;
use rusqlite::Connection;

const CLOSED: &str = "NOT serving AND NOT live";

/// Whether an order of the task may yet bring a result.
pub fn has_open_orders(db: &Connection, task: TaskId) -> Result<bool, StoreError> {
    let sql = "SELECT 1 FROM deals INDEXED BY deals_live
               WHERE live AND NOT serving AND (task = ?1 OR parent = ?1)";
    Ok(db.prepare_cached(sql)?.exists([task.0])?)
}

/// Drops the results of a task's closed orders, where they are longer than `longer_than` bytes.
/// Returns whether there were any.
pub fn drop_results(db: &Connection, task: TaskId, longer_than: usize) -> Result<bool, StoreError> {
    let sql = format!(
        "UPDATE deals SET result = NULL
         WHERE (task = ?1 OR parent = ?1) AND {CLOSED} AND length(result) > ?2"
    );
    Ok(db.prepare_cached(&sql)?.execute((task.0, longer_than))? > 0)
}

/// The tasks that have a result of an order that was placed before `time`.
pub fn tasks_with_results(db: &Connection, time: Timestamp) -> Result<Vec<TaskId>, StoreError> {
    let sql = format!(
        "SELECT coalesce(parent, task) FROM deals WHERE at < ? AND {CLOSED} AND result IS NOT NULL"
    );
    db.prepare(&sql)?.query_and_then([time.0], |row| Ok(TaskId(row.get(0)?)))?.collect()
}
