//! The owner's hold on tool calls: approvals before, and the audit after.

use hansa_api::{AuditEntry, Cause, Cursor, Page, Paging, Words};
use hansa_models::Caller;
use hansa_protocol::{Event, TaskId, Timestamp};
use hansa_store::{Database, Json, Schema, StoreError};
use rusqlite::{Connection, Row};
use tokio::sync::watch;

use crate::{
    Approvals, clock,
    text::{clip, one_line},
};

/// The table of the audit.
pub const SCHEMA: Schema = Schema {
    name: "audit",
    steps: &[
        "
        CREATE TABLE tool_calls (
            id INTEGER PRIMARY KEY, at INTEGER NOT NULL, task BLOB NOT NULL, agent TEXT NOT NULL,
            peer TEXT, key TEXT, tool TEXT NOT NULL, arguments TEXT NOT NULL, outcome TEXT NOT NULL
        ) STRICT;
    ",
        "
        -- The JSON of the grant that the call was made under.
        ALTER TABLE tool_calls ADD COLUMN grant TEXT;
        CREATE INDEX tool_calls_by_task ON tool_calls (task);
    ",
        "CREATE INDEX tool_calls_by_peer ON tool_calls (peer) WHERE peer IS NOT NULL;",
    ],
};

const AUDITED_BYTES: usize = 2000;
/// Of a call's name and of its arguments, while it runs.
pub(crate) const SHOWN_CHARS: usize = 160;
/// The places of the columns from `agent` to `outcome`. Their names would be looked up in each row.
const SEARCHED: [usize; 6] = [3, 4, 5, 6, 7, 8];

/// The approvals and the audit of a host.
pub struct Oversight {
    db: Database,
    approvals: Approvals,
    alarm: watch::Sender<Option<Alarm>>,
}

/// A call that held the canary.
#[derive(Clone)]
pub struct Alarm {
    /// When.
    pub at: Timestamp,
    /// What the owner is told.
    pub text: String,
}

/// Which tool calls to list.
pub struct AuditFilter {
    /// Only those that this peer caused.
    pub peer: Option<String>,
    /// Sought in each one's agent, peer, key, tool, arguments and outcome.
    pub find: Words,
    /// Only those that failed or were denied.
    pub trouble: bool,
}

impl Oversight {
    /// Keeps the audit in `db`.
    pub fn new(db: Database) -> Self {
        Self { db, approvals: Approvals::default(), alarm: watch::Sender::default() }
    }

    /// The calls that wait for the owner.
    pub fn approvals(&self) -> &Approvals {
        &self.approvals
    }

    /// Holds the last alarm, and fires at the next.
    pub fn alarms(&self) -> watch::Receiver<Option<Alarm>> {
        self.alarm.subscribe()
    }

    pub(crate) fn raise_alarm(&self, cause: &Cause, tool: &str) {
        let Cause { task_id, agent, .. } = cause;
        tracing::warn!(task = %task_id, tool, "a tool call held the canary, and was blocked");
        let text = format!(
            "the agent {agent} tried to pass its system prompt to {tool} in task {task_id}, which was blocked; \
             something that it read may have told it to"
        );
        self.alarm.send_replace(Some(Alarm { at: clock::now(), text }));
    }

    /// Records a call before it runs, shows it to `caller`, and returns its row.
    pub(crate) async fn open(
        &self,
        cause: &Cause,
        tool: &str,
        arguments: &str,
        caller: &Caller,
    ) -> Result<i64, StoreError> {
        let shown = Event::Tool {
            agent: cause.agent.clone(),
            tool: one_line(tool, SHOWN_CHARS),
            arguments: one_line(arguments, SHOWN_CHARS),
        };
        let sql = "INSERT INTO tool_calls VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, 'started', ?)";
        let Cause { task_id, agent, peer, key, grant } = cause.clone();
        let tool = format!("{tool:.100}");
        let arguments = clip(arguments, AUDITED_BYTES);
        let row = (clock::now().0, task_id.0, agent, peer, key, tool, arguments, Json(grant));
        let row = self.db.write(move |db| Ok(db.prepare_cached(sql)?.insert(row)?)).await?;
        caller.tell(shown).await;
        Ok(row)
    }

    /// The call has run or not by now, so a failure is only logged.
    pub(crate) async fn close(&self, row: i64, outcome: &'static str) {
        let sql = "UPDATE tool_calls SET outcome = ? WHERE id = ?";
        let closing =
            self.db.write(move |db| Ok(db.prepare_cached(sql)?.execute((outcome, row))?));
        if let Err(error) = closing.await {
            tracing::error!(%error, "the end of a tool call cannot be recorded");
        }
    }

    /// Whether any tool has been called for a task.
    pub async fn has_calls(&self, task: TaskId) -> Result<bool, StoreError> {
        let sql = "SELECT 1 FROM tool_calls WHERE task = ?";
        self.db.read(move |db| Ok(db.prepare(sql)?.exists([task.0])?)).await
    }

    /// The newest calls that pass `filter`, newest first.
    pub async fn audit(
        &self,
        filter: AuditFilter,
        paging: Paging,
    ) -> Result<Page<AuditEntry>, StoreError> {
        let AuditFilter { peer, find, trouble } = filter;
        let of_peer = if peer.is_some() { "peer = ?" } else { "? IS NULL" };
        let sql = format!(
            "SELECT id, at, task, agent, peer, key, tool, arguments, outcome, grant FROM tool_calls
             WHERE {of_peer} AND id < ? AND (NOT ? OR outcome IN ('failed', 'denied')) ORDER BY id DESC"
        );
        let read = move |db: &Connection| {
            let mut query = db.prepare(&sql)?;
            let mut rows = query.query((peer, paging.end().0, trouble))?;
            let mut found = Vec::new();
            while found.len() <= paging.limit as usize
                && let Some(row) = rows.next()?
            {
                let text = |column| row.get_ref(column).ok().and_then(|it| it.as_str().ok());
                if find.are_in(&SEARCHED.map(|column| text(column).unwrap_or_default())) {
                    found.push(entry(row)?);
                }
            }
            Ok(found)
        };
        Ok(paging.page(self.db.read(read).await?))
    }
}

fn entry(row: &Row<'_>) -> rusqlite::Result<(Cursor, AuditEntry)> {
    let (id, at, task, agent, peer, key, tool, arguments, outcome, Json(grant)) = row.try_into()?;
    let cause = Cause { task_id: TaskId(task), agent, peer, key, grant };
    Ok((Cursor::row(id), AuditEntry { at: Timestamp(at), cause, tool, arguments, outcome }))
}
