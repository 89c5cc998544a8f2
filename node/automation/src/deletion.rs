//! What runs and batches lose when a task is deleted.

use hansa_protocol::TaskId;
use hansa_store::StoreError;
use rusqlite::Connection;

const STEP: &str = "run_steps WHERE state ->> '$.report.task_id' = ?1";
const ROW: &str = "batch_rows WHERE state ->> '$.answer.task_id' = ?1";

/// A run keeps its times and its cost, and loses the step's answer and the result that was made of
/// it. A batch loses the row, and would do it again. Returns false while either is under way.
pub(crate) fn delete_task(db: &Connection, task: TaskId) -> Result<bool, StoreError> {
    let task = [task.to_string()];
    let under_way = format!(
        "SELECT 1 FROM runs WHERE id IN (SELECT run FROM {STEP}) AND running
         UNION ALL
         SELECT 1 FROM batches WHERE key IN (SELECT batch FROM {ROW}) AND report ->> '$.running'"
    );
    if db.prepare_cached(&under_way)?.exists(task.clone())? {
        return Ok(false);
    }
    for sql in [
        format!("UPDATE runs SET text = '' WHERE id IN (SELECT run FROM {STEP})"),
        format!("UPDATE run_steps SET text = '' WHERE rowid IN (SELECT rowid FROM {STEP})"),
        format!("DELETE FROM {ROW}"),
    ] {
        db.prepare_cached(&sql)?.execute(task.clone())?;
    }
    Ok(true)
}
