//! The record of batches and their rows.
//!
//! A row is known by its request, not by its place. Each opening of a batch is a new edition, into
//! which the rows that are sent again move with their results. So a file may be edited or sorted
//! between runs.

use hansa_api::{BatchReport, BatchRow, RowReport, RunStatus};
use hansa_protocol::{Credits, Hash, NodeId, TaskId, TaskReport};
use hansa_store::{Database, StoreError};
use rusqlite::{Connection, OptionalExtension, Params};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::request::Request;
use crate::tables::{from_json, to_json};

/// A page ends at whichever comes first.
const PAGE_BYTES: usize = 1 << 20;
const PAGE_ROWS: usize = 500;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Settings {
    pub(super) peers: Vec<NodeId>,
    pub(super) limit: Option<Credits>,
    /// For the rows that name none.
    pub(super) model: Option<String>,
    /// Whether earlier results are to be forgotten. They stay until the batch starts.
    pub(super) fresh: bool,
}

#[derive(Clone)]
pub(super) struct StoredBatch {
    key: i64,
    edition: i64,
    pub(super) settings: Settings,
    pub(super) report: BatchReport,
}

/// How a row stands.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct RowState {
    pub(super) attempt: Option<Attempt>,
    pub(super) cost: Credits,
    /// Its cost, with what its lost attempts may yet be billed.
    pub(super) used: Credits,
    pub(super) has_failed_before: bool,
    pub(super) error: Option<String>,
    pub(super) answer: Option<TaskReport>,
}

/// A task that is under way for a row.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Attempt {
    pub(super) task: TaskId,
    pub(super) host: NodeId,
    /// What is set aside for it.
    pub(super) cap: Credits,
    /// Whether that is less than a whole answer may need.
    pub(super) is_short: bool,
}

pub(super) struct Row {
    pub(super) key: i64,
    pub(super) place: u64,
    pub(super) request: Request,
    pub(super) bytes: u64,
    pub(super) state: RowState,
}

impl RowState {
    fn count(&self, report: &mut BatchReport) {
        report.failed += u64::from(self.error.is_some());
        if let Some(answer) = &self.answer {
            report.done += 1;
            *report.hosts.entry(answer.ran_on.clone().unwrap_or_default()).or_default() += 1;
        }
    }
}

fn select(
    db: &Connection,
    filter: &str,
    params: impl Params,
) -> Result<Vec<StoredBatch>, StoreError> {
    let sql = format!("SELECT key, edition, settings, report FROM batches WHERE {filter}");
    let mut query = db.prepare_cached(&sql)?;
    let rows = query.query_map(params, |row| <(i64, i64, String, String)>::try_from(row))?;
    rows.map(|row| {
        let (key, edition, settings, report) = row?;
        Ok(StoredBatch {
            key,
            edition,
            settings: from_json(&settings)?,
            report: from_json(&report)?,
        })
    })
    .collect()
}

pub(super) fn find(db: &Connection, id: TaskId) -> Result<Option<StoredBatch>, StoreError> {
    Ok(select(db, "id = ?", [id.0])?.pop())
}

pub(super) fn named(db: &Connection, name: &str) -> Result<Option<StoredBatch>, StoreError> {
    Ok(select(db, "name = ?", [name])?.pop())
}

pub(super) fn running(db: &Connection) -> Result<Vec<StoredBatch>, StoreError> {
    select(db, "report ->> 'running'", [])
}

/// Changes a batch, if it has not been opened again since.
pub(super) fn change(
    db: &Connection,
    id: TaskId,
    change: impl FnOnce(&mut StoredBatch) -> Result<(), StoreError>,
) -> Result<Option<StoredBatch>, StoreError> {
    let Some(mut batch) = find(db, id)? else { return Ok(None) };
    change(&mut batch)?;
    let row = (to_json(&batch.settings)?, to_json(&batch.report)?, batch.key);
    db.prepare_cached("UPDATE batches SET settings = ?, report = ? WHERE key = ?")?.execute(row)?;
    Ok(Some(batch))
}

pub(super) fn open(
    db: &Connection,
    name: &str,
    settings: &Settings,
    report: &BatchReport,
) -> Result<(), StoreError> {
    // The rows of a fresh edition that never started would hide the results before them.
    if let Some(unused) = named(db, name)?.filter(|earlier| earlier.settings.fresh) {
        let sql = "DELETE FROM batch_rows WHERE batch = ? AND edition = ?";
        db.execute(sql, (unused.key, unused.edition))?;
    }
    let sql = "INSERT INTO batches VALUES (NULL, ?1, ?2, 1, ?3, ?4) ON CONFLICT (name)
               DO UPDATE SET id = ?2, edition = edition + 1, settings = ?3, report = ?4";
    let row = (name, report.batch_id.0, to_json(settings)?, to_json(report)?);
    Ok(db.execute(sql, row).map(drop)?)
}

pub(super) fn forget_earlier(db: &Connection, batch: &mut StoredBatch) -> Result<(), StoreError> {
    batch.settings.fresh = false;
    let sql = "DELETE FROM batch_rows WHERE batch = ? AND edition < ?";
    Ok(db.execute(sql, (batch.key, batch.edition)).map(drop)?)
}

/// A row that failed in an earlier edition gets another turn.
pub(super) fn add(
    db: &Connection,
    batch: &mut StoredBatch,
    row: &BatchRow,
) -> Result<(), StoreError> {
    let request = to_json(&row.request)?;
    let hash = Hash::of(&request).0;
    let report = &mut batch.report;
    let mut same = db.prepare_cached(
        "SELECT key, state FROM batch_rows WHERE batch = ? AND hash = ? AND edition < ?
         ORDER BY edition DESC, place LIMIT 1",
    )?;
    let before = if batch.settings.fresh { 0 } else { batch.edition };
    let earlier: Option<(i64, String)> =
        same.query_row((batch.key, hash, before), |row| row.try_into()).optional()?;
    let (key, mut state) = match earlier {
        Some((key, json)) => (Some(key), from_json::<RowState>(&json)?),
        None => (None, RowState::default()),
    };
    state.has_failed_before |= state.error.take().is_some();
    report.rows += 1;
    report.cost_micro = report.cost_micro + state.cost;
    state.count(report);
    let sql = "INSERT OR REPLACE INTO batch_rows VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
    let place = report.rows;
    let is_open = state.answer.is_none();
    let state = to_json(&state)?;
    let BatchRow { line, custom_id, .. } = row;
    let row =
        (key, batch.key, batch.edition, place, hash, line, custom_id, is_open, state, request);
    Ok(db.prepare_cached(sql)?.execute(row).map(drop)?)
}

/// Stores a row that was open, and counts what has become of it.
pub(super) fn put(
    db: &Connection,
    batch: TaskId,
    row: i64,
    state: &RowState,
    paid: Credits,
) -> Result<(), StoreError> {
    let is_open = state.answer.is_none() && state.error.is_none();
    let mut update =
        db.prepare_cached("UPDATE batch_rows SET open = ?, state = ? WHERE key = ?")?;
    update.execute((is_open, to_json(state)?, row))?;
    if !is_open || paid > Credits::ZERO {
        change(db, batch, |StoredBatch { report, .. }| {
            report.cost_micro = report.cost_micro + paid;
            state.count(report);
            Ok(())
        })?;
    }
    Ok(())
}

impl StoredBatch {
    /// Each model that its open rows name, up to `most`.
    pub(super) fn models(
        &self,
        db: &Connection,
        most: usize,
    ) -> Result<Vec<Option<String>>, StoreError> {
        let mut query = db.prepare(
            "SELECT DISTINCT trim(request ->> 'model') FROM batch_rows
             WHERE batch = ? AND edition = ? AND open LIMIT ?",
        )?;
        let models = query.query_map((self.key, self.edition, most), |row| row.get(0))?;
        Ok(models.collect::<Result<_, _>>()?)
    }

    pub(super) fn used(&self, db: &Connection) -> Result<Credits, StoreError> {
        let sql = "SELECT coalesce(sum(state ->> 'used'), 0) FROM batch_rows
                   WHERE batch = ? AND edition = ?";
        Ok(Credits(db.query_row(sql, (self.key, self.edition), |row| row.get(0))?))
    }

    /// A page of the open rows after a place: those that have a task under way, or the others.
    pub(super) fn open_rows(
        &self,
        db: &Connection,
        after: u64,
        under_way: bool,
    ) -> Result<Vec<Row>, StoreError> {
        let is = if under_way { "IS NOT" } else { "IS" };
        self.page(db, after, &format!("open AND state ->> 'attempt' {is} NULL"), |row, _| row)
    }

    pub(super) fn results(
        &self,
        db: &Connection,
        after: u64,
    ) -> Result<Vec<RowReport>, StoreError> {
        self.page(db, after, "true", |Row { place, request, state, .. }, (line, custom_id)| {
            let status = match (&state.answer, &state.error) {
                (Some(_), _) => RunStatus::Done,
                (_, Some(_)) => RunStatus::Failed,
                _ => RunStatus::Waiting,
            };
            let task_id = state.answer.as_ref().map(|answer| answer.task_id);
            let none = || TaskReport::new(TaskId::default(), Default::default());
            let TaskReport { text, truncated, message, ran_on, model, usage, .. } =
                state.answer.unwrap_or_else(none);
            RowReport {
                row: place,
                line,
                custom_id,
                status,
                prompt: request.chat.messages.last().map(|last| last.text()).unwrap_or_default(),
                text,
                truncated,
                message,
                ran_on,
                model,
                usage,
                cost_micro: state.cost,
                task_id,
                error: state.error,
            }
        })
    }

    fn page<T>(
        &self,
        db: &Connection,
        after: u64,
        filter: &str,
        shape: impl Fn(Row, (u32, Option<String>)) -> T,
    ) -> Result<Vec<T>, StoreError> {
        let mut query = db.prepare(&format!(
            "SELECT key, place, line, custom_id, state, request FROM batch_rows
             WHERE batch = ? AND edition = ? AND place > ? AND {filter} ORDER BY place"
        ))?;
        let mut found =
            query.query((self.key, self.edition, after.min(i64::MAX.unsigned_abs())))?;
        let mut page = Vec::new();
        let mut size = 0;
        while page.len() < PAGE_ROWS
            && size < PAGE_BYTES
            && let Some(row) = found.next()?
        {
            let (key, place, line, id, state, json): (_, _, _, _, String, String) =
                row.try_into()?;
            size += state.len() + json.len();
            let request = Request::read(from_json::<Map<String, Value>>(&json)?);
            let request = request.map_err(StoreError::damaged)?;
            let state = from_json(&state)?;
            page.push(shape(
                Row { key, place, request, bytes: json.len() as u64, state },
                (line, id),
            ));
        }
        Ok(page)
    }
}

/// A [`change`] to the batch alone, in a commit of its own.
pub(super) async fn update(
    db: &Database,
    id: TaskId,
    update: impl FnOnce(&mut StoredBatch) + Send + 'static,
) -> Result<(), StoreError> {
    let update = |batch: &mut StoredBatch| {
        update(batch);
        Ok(())
    };
    db.write(move |db| change(db, id, update).map(drop)).await
}
