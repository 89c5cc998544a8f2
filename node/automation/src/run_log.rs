//! The record of runs and their steps.

use std::time::Duration;

use hansa_api::{Cursor, Page, Paging, RunReport, RunStatus, StepReport, Words};
use hansa_protocol::{Credits, TaskId, Timestamp};
use hansa_store::{Json, StoreError};
use rusqlite::{Connection, OptionalExtension, Params};
use serde::{Deserialize, Serialize};

use crate::{
    plan::{Plan, Trigger},
    tables::{from_json, to_json},
};

const HOUR: Duration = Duration::from_secs(60 * 60);
const MAX_RUNNING: usize = 100;
/// How many ended runs a schedule keeps.
const HISTORY: usize = 1000;
/// How much of a text a list shows.
const EXCERPT: &str = "substr(text, 1, 200)";
const WHOLE: &str = "text";

/// All that is kept of a step, or of one item of it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct StepState {
    pub(super) report: StepReport,
    /// The attempts that count against its retries.
    pub(super) failures: u32,
    /// Its share of the run's limit. Once it has ended, as much of that as it may have used.
    pub(super) share: Credits,
    /// What its earlier attempts may have used.
    pub(super) used: Credits,
    /// The attempts that ended with an order still open, and what each had been paid by then.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) unsettled: Vec<(TaskId, Credits)>,
    /// What its task has read from outside.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) untrusted: Option<String>,
}

impl StepState {
    pub(super) fn new(step: &str, item: Option<u32>, now: Timestamp) -> Self {
        let report = StepReport {
            step: step.into(),
            item,
            status: RunStatus::Running,
            attempts: 0,
            task_id: None,
            ran_on: None,
            model: None,
            started_at: now,
            ended_at: None,
            cost_micro: Credits::ZERO,
            text: String::new(),
            truncated: false,
            error: None,
        };
        Self {
            report,
            failures: 0,
            share: Credits::ZERO,
            used: Credits::ZERO,
            unsettled: Vec::new(),
            untrusted: None,
        }
    }
}

/// Why a run was not stored.
pub(super) enum NotInserted {
    /// This one was for the same occasion.
    Repeat(TaskId),
    Refused(String),
}

/// A run without a plan has already ended.
pub(super) fn insert(
    db: &Connection,
    report: &RunReport,
    trigger: Option<&Trigger>,
    plan: Option<&Plan>,
    per_hour: Option<u32>,
) -> Result<Option<NotInserted>, StoreError> {
    let name = &report.trigger;
    let occasion = trigger.and_then(|t| t.occasion.as_ref());
    let same = "SELECT id FROM runs WHERE trigger = ? AND occasion = ?";
    if let Some(id) = db.query_row(same, (name, occasion), |row| row.get(0)).optional()? {
        return Ok(Some(NotInserted::Repeat(TaskId(id))));
    }
    let count = "SELECT count(*), count(*) FILTER (WHERE trigger = ?) FROM runs WHERE running";
    let (all, own): (usize, usize) = db.query_row(count, [name], |row| row.try_into())?;
    if plan.is_some() && own > 0 && trigger.is_some_and(|trigger| trigger.alone) {
        return Ok(Some(NotInserted::Refused("its last run has not ended".into())));
    } else if plan.is_some() && all >= MAX_RUNNING {
        let full = format!("{MAX_RUNNING} runs are under way, which is the limit; try again");
        return Ok(Some(NotInserted::Refused(full)));
    } else if let Some(most) = per_hour
        && has_started_within_the_hour(db, report, most)?
    {
        let many = format!(
            "it has run {most} times within an hour, which is safety.unattended.runsPerHour"
        );
        return Ok(Some(NotInserted::Refused(many)));
    }
    let json = to_json(report)?;
    let plan = plan.map(to_json).transpose()?;
    let row = (report.run_id.0, name, occasion, plan.is_some(), json, plan);
    db.execute("INSERT INTO runs VALUES (?, ?, ?, ?, ?, '', ?)", row)?;
    // A webhook's runs stay, since they are how a repeated delivery is known.
    if trigger.is_some_and(|trigger| trigger.alone) {
        let old = "SELECT id FROM runs WHERE trigger = ?1 AND NOT running
                   ORDER BY rowid DESC LIMIT -1 OFFSET ?2";
        db.execute(&format!("DELETE FROM run_steps WHERE run IN ({old})"), (name, HISTORY))?;
        db.execute(&format!("DELETE FROM runs WHERE id IN ({old})"), (name, HISTORY))?;
    }
    Ok(None)
}

/// Whether the trigger of `next` has started `count` runs in the hour before it.
fn has_started_within_the_hour(
    db: &Connection,
    next: &RunReport,
    count: u32,
) -> Result<bool, StoreError> {
    let sql = "SELECT report -> 'started_at' FROM runs WHERE trigger = ? AND report ->> 'status' != 'skipped'
               ORDER BY rowid DESC LIMIT 1 OFFSET ? - 1";
    let earliest = db.query_row(sql, (&next.trigger, count), |row| row.get(0)).optional()?;
    Ok(earliest.is_some_and(|Json(at)| next.started_at.since(at) < HOUR))
}

pub(super) fn finish(db: &Connection, mut report: RunReport) -> Result<(), StoreError> {
    let sql = "UPDATE runs SET running = 0, plan = NULL, text = ?, report = ? WHERE id = ?";
    let text = std::mem::take(&mut report.text);
    Ok(db.execute(sql, (text, to_json(&report)?, report.run_id.0)).map(drop)?)
}

pub(super) fn unfinished(db: &Connection) -> Result<Vec<(RunReport, Plan)>, StoreError> {
    let mut query = db.prepare("SELECT report, plan FROM runs WHERE running")?;
    let rows = query.query_map([], |row| <(String, String)>::try_from(row))?;
    rows.map(|row| {
        let (report, plan) = row?;
        Ok((from_json(&report)?, from_json(&plan)?))
    })
    .collect()
}

/// Which runs to list.
#[derive(Default)]
pub struct RunFilter {
    /// Only those of `schedule:NAME` or `webhook:NAME`; without the name, of any.
    pub trigger: Option<String>,
    /// Only the one that this task is a step of.
    pub task: Option<TaskId>,
    /// Sought in each one's id, name, trigger, status, error and result.
    pub find: Words,
}

pub(super) fn newest(
    db: &Connection,
    filter: &RunFilter,
    paging: Paging,
) -> Result<Page<RunReport>, StoreError> {
    let RunFilter { trigger, task, find } = filter;
    let of_trigger = match trigger {
        Some(kind) if kind.ends_with(':') => "instr(trigger, ?) = 1",
        Some(_) => "trigger = ?",
        None => "? IS NULL",
    };
    let of_task = match task {
        Some(_) => "id IN (SELECT run FROM run_steps WHERE state ->> '$.report.task_id' = ?)",
        None => "? IS NULL",
    };
    let mut query = db.prepare_cached(&format!(
        "SELECT rowid, report, text FROM runs WHERE {of_trigger} AND {of_task} AND rowid < ? ORDER BY rowid DESC"
    ))?;
    let mut runs = query.query((trigger, task.map(|task| task.to_string()), paging.end().0))?;
    let mut rows: Vec<i64> = Vec::new();
    while rows.len() <= paging.limit as usize
        && let Some(run) = runs.next()?
    {
        let (row, json, text): (i64, String, String) = run.try_into()?;
        rows.extend(holds(&json, &text, find)?.then_some(row));
    }
    let these = "WHERE rowid IN (SELECT value FROM json_each(?)) ORDER BY rowid DESC";
    Ok(paging.page(reports(db, EXCERPT, these, [Json(rows)])?))
}

fn holds(report: &str, text: &str, find: &Words) -> Result<bool, StoreError> {
    // Most runs are ruled out before their JSON is parsed.
    if !find.are_in(&[report, text]) {
        return Ok(false);
    }
    let RunReport { run_id, name, trigger, status, error, .. } = from_json(report)?;
    let about = format!(
        "{run_id} {name} {} {status:?} {}",
        trigger.unwrap_or_default(),
        error.unwrap_or_default()
    );
    Ok(find.are_in(&[&about, text]))
}

/// At most two of the runs whose ids lie in a range, with their steps.
pub(super) fn between(
    db: &Connection,
    first: TaskId,
    last: TaskId,
) -> Result<Vec<RunReport>, StoreError> {
    let found = reports(db, WHOLE, "WHERE id BETWEEN ? AND ? LIMIT 2", (first.0, last.0))?;
    let mut found: Vec<_> = found.into_iter().map(|run| run.1).collect();
    for run in &mut found {
        let steps = steps_with(db, run.run_id, EXCERPT)?;
        run.steps = steps.into_iter().map(|state| state.report).collect();
    }
    Ok(found)
}

fn reports(
    db: &Connection,
    text: &str,
    filter: &str,
    params: impl Params,
) -> Result<Vec<(Cursor, RunReport)>, StoreError> {
    let mut query = db.prepare_cached(&format!(
        "SELECT rowid, report, {text},
                (SELECT coalesce(sum(cost), 0) FROM run_steps WHERE run = id),
                running AND EXISTS (SELECT 1 FROM run_steps
                                    WHERE run = id AND state ->> '$.report.status' = 'waiting')
         FROM runs {filter}"
    ))?;
    let rows = query.query_map(params, |row| <(i64, String, String, u64, bool)>::try_from(row))?;
    rows.map(|row| {
        let (row, json, text, cost, is_waiting) = row?;
        let report: RunReport = from_json(&json)?;
        let status = if is_waiting { RunStatus::Waiting } else { report.status };
        Ok((Cursor::row(row), RunReport { text, cost_micro: Credits(cost), status, ..report }))
    })
    .collect()
}

pub(super) fn put_step(
    db: &Connection,
    run: TaskId,
    mut state: StepState,
) -> Result<(), StoreError> {
    let sql = "INSERT INTO run_steps VALUES (?1, ?2, ?3, ?4, ?5, ?6)
               ON CONFLICT DO UPDATE SET cost = ?4, state = ?5, text = ?6";
    let text = std::mem::take(&mut state.report.text);
    let StepReport { step, item, cost_micro, .. } = &state.report;
    let row = (run.0, step, item.unwrap_or(0), cost_micro.0, to_json(&state)?, text);
    Ok(db.prepare_cached(sql)?.execute(row).map(drop)?)
}

pub(super) fn steps(db: &Connection, run: TaskId) -> Result<Vec<StepState>, StoreError> {
    steps_with(db, run, WHOLE)
}

/// The steps of a run that may have been billed since they were stored, without their text.
pub(super) fn unsettled_steps(db: &Connection, run: TaskId) -> Result<Vec<StepState>, StoreError> {
    let sql = "SELECT state FROM run_steps WHERE run = ? AND state -> '$.unsettled' IS NOT NULL";
    let mut query = db.prepare_cached(sql)?;
    let rows = query.query_map([run.0], |row| row.get::<_, String>(0))?;
    rows.map(|json| from_json(&json?)).collect()
}

fn steps_with(db: &Connection, run: TaskId, text: &str) -> Result<Vec<StepState>, StoreError> {
    let sql = format!("SELECT state, {text} FROM run_steps WHERE run = ? ORDER BY rowid");
    let mut query = db.prepare_cached(&sql)?;
    let rows = query.query_map([run.0], |row| <(String, String)>::try_from(row))?;
    rows.map(|row| {
        let (json, text) = row?;
        let mut state: StepState = from_json(&json)?;
        state.report.text = text;
        Ok(state)
    })
    .collect()
}
