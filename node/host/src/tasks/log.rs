//! The table of this host's own tasks.

use std::collections::BTreeSet;

use hansa_api::Ask;
use hansa_federation::now;
use hansa_protocol::{Credits, NodeId, TaskId, TaskReport, TaskStatus};
use hansa_store::{Database, Json, Schema, StoreError};
use rusqlite::{Connection, OptionalExtension, Row};

pub(super) const SCHEMA: Schema = Schema {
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
        -- While a task runs: the JSON of what it asks of its agent.
        ALTER TABLE tasks ADD COLUMN request TEXT;
    ",
    ],
};

/// A list shows this much of each prompt and answer, so that its size follows its length.
const EXCERPT_BYTES: usize = 200;

#[derive(Clone)]
pub(super) struct TaskLog {
    db: Database,
}

impl TaskLog {
    pub(super) fn new(db: Database) -> Self {
        Self { db }
    }

    /// Why nothing can be stored now.
    pub(super) fn failure(&self) -> Option<StoreError> {
        self.db.failure()
    }

    /// Stores a new task with all that it asks of its agent, if it has one.
    pub(super) async fn start(
        &self,
        report: &TaskReport,
        ask: Option<&Ask>,
    ) -> Result<(), StoreError> {
        let mut ask = ask.cloned();
        // The report holds it, as its prompt.
        ask.iter_mut().for_each(|ask| ask.text = String::new());
        self.write(report, None, Credits::ZERO, ask).await
    }

    /// Stores how a task ended, and drops its request.
    pub(super) async fn end(
        &self,
        report: &TaskReport,
        provider: Option<NodeId>,
        charged: Credits,
    ) -> Result<(), StoreError> {
        self.write(report, provider, charged, None).await
    }

    async fn write(
        &self,
        report: &TaskReport,
        provider: Option<NodeId>,
        charged: Credits,
        ask: Option<Ask>,
    ) -> Result<(), StoreError> {
        let sql = "INSERT INTO tasks VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) ON CONFLICT DO UPDATE
                   SET running = ?2, provider = ?4, day = ?6, charged = ?7, report = ?8, request = ?9";
        let row = (
            report.task_id.0,
            report.status == TaskStatus::Running,
            Some(report.session.clone()).filter(|name| *name != report.task_id.to_string()),
            provider.map(|id| id.0),
            report.key.clone(),
            now().day(),
            charged.0,
            serde_json::to_string(report).map_err(StoreError::damaged)?,
            Json(ask),
        );
        self.db.write(move |db| Ok(db.prepare_cached(sql)?.execute(row).map(drop)?)).await
    }

    /// The tasks that have not ended, each with what it asked. Of a plain call, and of a task that
    /// release 0.1 stored, only what the report holds is known.
    pub(super) async fn running(&self) -> Result<Vec<(TaskReport, Ask)>, StoreError> {
        let sql = "SELECT report, request FROM tasks INDEXED BY tasks_running WHERE running";
        let task = |row: &Row<'_>| {
            let (Json(report), Json(ask)): (Json<TaskReport>, Json<Option<Ask>>) =
                row.try_into()?;
            let mut ask = ask.unwrap_or_default();
            ask.text.clone_from(&report.prompt);
            ask.max_cost_micro = report.max_cost_micro;
            Ok((report, ask))
        };
        self.db.write(move |db| db.prepare(sql)?.query_and_then([], task)?.collect()).await
    }

    pub(super) async fn recharge(&self, task: TaskId, cost: Credits) -> Result<(), StoreError> {
        let sql = "UPDATE tasks SET charged = ? WHERE id = ?";
        self.db.write(move |db| Ok(db.execute(sql, (cost.0, task.0)).map(drop)?)).await
    }

    /// The peer that a conversation is with.
    pub(super) async fn last_provider(
        &self,
        session: Option<String>,
    ) -> Result<Option<NodeId>, StoreError> {
        let Some(session) = session else { return Ok(None) };
        let sql = "SELECT provider FROM tasks WHERE session = ? AND provider IS NOT NULL
                   ORDER BY rowid DESC LIMIT 1";
        let find = move |db: &Connection| {
            Ok(db.prepare_cached(sql)?.query_row([session], |row| row.get(0)).optional()?)
        };
        Ok(self.db.write(find).await?.map(NodeId))
    }

    /// Newest first, each as its [`excerpt`].
    pub(super) async fn newest(&self, limit: u32) -> Result<Vec<TaskReport>, StoreError> {
        let sql = "SELECT report FROM tasks ORDER BY rowid DESC LIMIT ?";
        let brief = |row: &Row<'_>| Ok(excerpt(report(row)?));
        self.db.read(move |db| db.prepare(sql)?.query_and_then([limit], brief)?.collect()).await
    }

    pub(super) async fn get(&self, task: TaskId) -> Result<Option<TaskReport>, StoreError> {
        let sql = "SELECT report FROM tasks WHERE id = ?";
        self.db.read(move |db| Ok(db.query_row(sql, [task.0], report).optional()?)).await
    }

    /// At most two, which is enough to tell that a prefix is not unique.
    pub(super) async fn ids_between(
        &self,
        first: TaskId,
        last: TaskId,
    ) -> Result<BTreeSet<TaskId>, StoreError> {
        let sql = "SELECT id FROM tasks WHERE id BETWEEN ? AND ? LIMIT 2";
        let id = |row: &Row<'_>| Ok(TaskId(row.get(0)?));
        self.db
            .read(move |db| db.prepare(sql)?.query_and_then((first.0, last.0), id)?.collect())
            .await
    }
}

fn report(row: &Row<'_>) -> rusqlite::Result<TaskReport> {
    row.get(0).map(|Json(report)| report)
}

/// What the tasks of an API key were charged on a UTC day.
pub(crate) fn charged(db: &Connection, key: &str, day: u64) -> Result<Credits, StoreError> {
    let sql = "SELECT coalesce(sum(charged), 0) FROM tasks WHERE day = ? AND key = ?";
    Ok(Credits(db.query_row(sql, (day, key), |row| row.get(0))?))
}

/// The report with only the start of its prompt and its answer.
pub(super) fn excerpt(mut report: TaskReport) -> TaskReport {
    for text in [&mut report.prompt, &mut report.text] {
        text.truncate(text.floor_char_boundary(EXCERPT_BYTES));
        text.shrink_to_fit();
    }
    report.message = Default::default();
    report
}
