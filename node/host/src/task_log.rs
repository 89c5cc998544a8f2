//! The record of tasks: this host's own, and those that it served for peers.

use std::collections::BTreeSet;

use hansa_agent::Attachment;
use hansa_federation::{Federation, now};
use hansa_ledger::{Deal, Side, Stage, Storage, Tables};
use hansa_protocol::{
    Credits, Finish, NodeId, RefusalKind, Target, TaskId, TaskReport, TaskStatus,
};
use hansa_store::{Database, Schema, StoreError};
use rusqlite::{Connection, OptionalExtension, Params};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Error, Host, Result, books::check_limit, envelope::Trailer, tree::Place};

pub(crate) const SCHEMA: Schema = Schema {
    name: "tasks",
    steps: &[
        "
        -- `report` is the task's JSON. `session` is null for a task in a session of its own.
        -- `charged` is what counts against the budget of `key` on the UTC `day` that it ended.
        CREATE TABLE tasks (
            id BLOB NOT NULL UNIQUE, running INTEGER NOT NULL, session TEXT, provider BLOB,
            key TEXT, day INTEGER NOT NULL, charged INTEGER NOT NULL, report TEXT NOT NULL
        ) STRICT;
        CREATE INDEX tasks_by_key ON tasks (day, key, charged) WHERE key IS NOT NULL;
        CREATE INDEX tasks_running ON tasks (running) WHERE running;
        CREATE INDEX tasks_by_session ON tasks (session)
            WHERE session IS NOT NULL AND provider IS NOT NULL;
    ",
        "
        -- While a task runs: the JSON of what was asked beyond its report.
        ALTER TABLE tasks ADD COLUMN details TEXT;
    ",
    ],
};

/// A list shows this much of each prompt and answer, so that its size follows its length.
const EXCERPT_BYTES: usize = 200;

/// What a task was asked that its report does not hold. A restart goes on with it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Details {
    pub(crate) skill: Option<String>,
    pub(crate) files: Vec<Attachment>,
    pub(crate) sampling: Map<String, Value>,
    pub(crate) max_tokens: Option<u32>,
}

pub(crate) async fn start(
    db: &Database,
    report: &TaskReport,
    details: &Details,
) -> Result<(), StoreError> {
    let details = serde_json::to_string(details).map_err(StoreError::damaged)?;
    write(db, report, None, Credits::ZERO, Some(details)).await
}

/// Stores how a task ended, and drops its details.
pub(crate) async fn end(
    db: &Database,
    report: &TaskReport,
    provider: Option<NodeId>,
    charged: Credits,
) -> Result<(), StoreError> {
    write(db, report, provider, charged, None).await
}

async fn write(
    db: &Database,
    report: &TaskReport,
    provider: Option<NodeId>,
    charged: Credits,
    details: Option<String>,
) -> Result<(), StoreError> {
    let sql = "INSERT INTO tasks VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) ON CONFLICT DO UPDATE
               SET running = ?2, provider = ?4, day = ?6, charged = ?7, report = ?8, details = ?9";
    let json = serde_json::to_string(report).map_err(StoreError::damaged)?;
    let session = Some(report.session.clone()).filter(|name| *name != report.task_id.to_string());
    let running = report.status == TaskStatus::Running;
    let (provider, key, day) = (provider.map(|id| id.0), report.key.clone(), now().day());
    let row = (report.task_id.0, running, session, provider, key, day, charged.0, json, details);
    db.write(move |db| Ok(db.prepare_cached(sql)?.execute(row).map(drop)?)).await
}

pub(crate) async fn running(db: &Database) -> Result<Vec<TaskReport>, StoreError> {
    db.write(|db| reports(db, "INDEXED BY tasks_running WHERE running", [], |report| report)).await
}

/// Those of a task that release 0.1 stored are empty.
pub(crate) async fn details(db: &Database, task: TaskId) -> Result<Details, StoreError> {
    let sql = "SELECT coalesce(details, '{}') FROM tasks WHERE id = ?";
    let json: String =
        db.write(move |db| Ok(db.query_row(sql, [task.0], |row| row.get(0))?)).await?;
    serde_json::from_str(&json).map_err(StoreError::damaged)
}

pub(crate) async fn recharge(db: &Database, task: TaskId, cost: Credits) -> Result<(), StoreError> {
    let sql = "UPDATE tasks SET charged = ? WHERE id = ?";
    db.write(move |db| Ok(db.execute(sql, (cost.0, task.0)).map(drop)?)).await
}

/// What the tasks of an API key were charged on a UTC day.
pub(crate) fn charged(db: &Connection, key: &str, day: u64) -> Result<Credits, StoreError> {
    let sql = "SELECT coalesce(sum(charged), 0) FROM tasks WHERE day = ? AND key = ?";
    Ok(Credits(db.query_row(sql, (day, key), |row| row.get(0))?))
}

/// The peer that a conversation is with.
pub(crate) async fn last_provider(db: &Database, session: String) -> Result<Option<NodeId>> {
    let sql = "SELECT provider FROM tasks WHERE session = ? AND provider IS NOT NULL
               ORDER BY rowid DESC LIMIT 1";
    let find = move |db: &Connection| {
        Ok(db.prepare_cached(sql)?.query_row([session], |row| row.get(0)).optional()?)
    };
    Ok(db.write(find).await?.map(NodeId))
}

fn reports(
    db: &Connection,
    filter: &str,
    params: impl Params,
    shape: fn(TaskReport) -> TaskReport,
) -> Result<Vec<TaskReport>, StoreError> {
    let mut query = db.prepare(&format!("SELECT report FROM tasks {filter}"))?;
    let rows = query.query_map(params, |row| row.get::<_, String>(0))?;
    rows.map(|json| serde_json::from_str(&json?).map(shape).map_err(StoreError::damaged)).collect()
}

/// The first and the last id that start with `typed`.
pub(crate) fn id_range(typed: &str) -> Option<(TaskId, TaskId)> {
    let typed = Some(typed.trim()).filter(|typed| !typed.is_empty())?;
    format!("{typed:0<24}").parse().ok().zip(format!("{typed:f<24}").parse().ok())
}

pub(crate) fn excerpt(mut report: TaskReport) -> TaskReport {
    for text in [&mut report.prompt, &mut report.text] {
        text.truncate(text.floor_char_boundary(EXCERPT_BYTES));
        text.shrink_to_fit();
    }
    report.message = Default::default();
    report
}

impl Host {
    /// The newest tasks, newest first, with only the start of each prompt and answer.
    pub async fn tasks(&self, limit: u32) -> Result<Vec<TaskReport>> {
        let limit = check_limit(limit)?;
        let own =
            self.0.db.read(move |db| reports(db, "ORDER BY rowid DESC LIMIT ?", [limit], excerpt));
        let mut tasks = own.await?;
        if let Some(federation) = self.0.federation.get() {
            let names = federation.clone();
            let me = self.name();
            let read = federation.read_books(move |books| {
                let own =
                    tasks.into_iter().map(|report| with_orders(report, books, &names).map(excerpt));
                let served = books.newest_served(limit)?;
                own.chain(served.iter().map(|deal| Ok(served_report(deal, &me, &names)))).collect()
            });
            tasks = read.await?;
        }
        tasks.sort_by_key(|report| std::cmp::Reverse(report.created_at));
        tasks.truncate(limit as usize);
        Ok(tasks)
    }

    /// One task, named by its id or a unique prefix of it.
    pub async fn task(&self, id: &str) -> Result<TaskReport> {
        let task = self.find_task(id).await?;
        let own = self.0.db.read(move |db| reports(db, "WHERE id = ?", [task.0], |report| report));
        let mut report = own.await?.pop();
        if let Some(federation) = self.0.federation.get() {
            let (names, me) = (federation.clone(), self.name());
            let read = federation.read_books(move |books| match report {
                Some(report) => with_orders(report, books, &names).map(Some),
                None => match books.deals_of(task)?.pop() {
                    Some(deal) if deal.key.side == Side::Provider => {
                        Ok(Some(served_report(&deal, &me, &names)))
                    }
                    // An order that came back from its provider after a restore.
                    Some(deal) if deal.parent == task => {
                        let mut report = TaskReport::new(task, deal.at);
                        report.status =
                            if deal.stage.is_live() { report.status } else { TaskStatus::Failed };
                        with_orders(report, books, &names).map(Some)
                    }
                    _ => Ok(None),
                },
            });
            report = read.await?;
        }
        let only_entries =
            format!("{task} is an order, not a task; try `hansa ledger show {task}`");
        report.ok_or_else(|| Error::not_found(only_entries))
    }

    pub(crate) async fn find_task(&self, typed: &str) -> Result<TaskId> {
        let typed = typed.trim();
        let missing =
            || Error::not_found(format!("no task has the id {typed:.40?}; see `hansa tasks list`"));
        let (first, last) = id_range(typed).ok_or_else(missing)?;
        let own = self.0.db.read(move |db| {
            let mut query = db.prepare("SELECT id FROM tasks WHERE id BETWEEN ? AND ? LIMIT 2")?;
            let ids = query.query_map((first.0, last.0), |row| row.get(0).map(TaskId))?;
            Ok(ids.collect::<Result<BTreeSet<_>, _>>()?)
        });
        let mut found = own.await?;
        if let Some(federation) = self.0.federation.get() {
            found.extend(
                federation.read_books(move |books| books.tasks_between(first, last)).await?,
            );
        }
        match (found.pop_first(), found.is_empty()) {
            (Some(task), true) => Ok(task),
            (Some(_), false) => {
                Err(Error::invalid(format!("more than one id starts with {typed}")))
            }
            (None, _) => Err(missing()),
        }
    }
}

/// Adds what was settled after the task ended: an order that was given up on is still paid for
/// if its provider did the work.
fn with_orders(
    mut report: TaskReport,
    books: &Tables<'_>,
    names: &Federation,
) -> Result<TaskReport, StoreError> {
    report.cost_micro = Default::default();
    for deal in books.deals_of(report.task_id)? {
        let (Side::Client, Stage::Paid(work)) = (deal.key.side, deal.stage) else { continue };
        report.cost_micro = report.cost_micro + work.amount;
        if report.ran_on.is_none()
            && Place::of(deal.key.task, report.task_id).is_some()
            && let Some(mut result) = books.result(deal.key)?
            && let Trailer { message, .. } = Trailer::take(&mut result)
            && (report.agent.is_empty() || !message.contains_key("tool_calls"))
        {
            (report.text, report.message) = (result, message);
            (report.ran_on, report.model) = (Some(names.name_of(deal.key.peer)), Some(work.model));
            report.usage = work.usage;
            if work.finish != Finish::Cancelled {
                (report.status, report.error, report.error_kind) = (TaskStatus::Done, None, None);
            }
        }
    }
    Ok(report)
}

/// A provider keeps no copy of a peer's request, nor of the result once it is paid.
fn served_report(deal: &Deal, me: &str, names: &Federation) -> TaskReport {
    let mut report = TaskReport::new(deal.key.task, deal.at);
    (report.ran_on, report.client) = (Some(me.into()), Some(names.name_of(deal.key.peer)));
    match &deal.order.target {
        Target::Agent(id) => report.agent.clone_from(id),
        Target::Model(name) => report.model = Some(name.clone()),
    }
    if let Some(work) = deal.stage.work() {
        let cancelled = work.finish == Finish::Cancelled;
        report.status = if cancelled { TaskStatus::Cancelled } else { TaskStatus::Done };
        (report.model, report.usage) = (Some(work.model.clone()), work.usage);
    }
    match &deal.stage {
        Stage::Paid(work) => report.cost_micro = work.amount,
        Stage::Waived(_) => report.error = Some("its receipt was waived".into()),
        Stage::Disputed(_, reason) => report.error = Some(format!("disputed: {reason}")),
        Stage::Ended(refusal) => {
            let interrupted = refusal.kind == RefusalKind::Interrupted;
            report.status = if interrupted { TaskStatus::Interrupted } else { TaskStatus::Failed };
            report.error = Some(refusal.reason.clone());
        }
        _ => {}
    }
    report
}
