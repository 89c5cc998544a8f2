//! The owner's hold on tool calls: approvals before, and the audit after.

use std::{collections::BTreeMap, time::Duration};

use hansa_api::{Approval, AuditEntry, Cause, Cursor, Page, Paging, Words};
use hansa_models::Caller;
use hansa_protocol::{Event, TaskId, Timestamp};
use hansa_store::{Database, Json, Schema, StoreError};
use parking_lot::Mutex;
use rusqlite::{Connection, Row};
use tokio::sync::{oneshot, watch};

use crate::text::clip;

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

/// The approvals and the audit of a host.
pub struct Oversight {
    db: Database,
    /// Bounded by the running tasks, each of which waits for few at a time.
    waiting: Mutex<BTreeMap<String, (Approval, oneshot::Sender<bool>)>>,
    changed: watch::Sender<()>,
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

/// Takes an approval off the list however its wait ends.
struct Listed<'a>(&'a Oversight, String);

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.0.waiting.lock().remove(&self.1);
        self.0.changed.send_replace(());
    }
}

impl Oversight {
    /// Keeps the audit in `db`.
    pub fn new(db: Database) -> Self {
        Self { db, waiting: Mutex::default(), changed: watch::Sender::new(()) }
    }

    /// Fires when a call starts or stops waiting.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// Waits for the owner's yes. An error says why there was none.
    pub async fn ask(
        &self,
        cause: &Cause,
        tool: &str,
        arguments: String,
        patience: Duration,
        caller: &Caller,
    ) -> Result<(), String> {
        let id = format!("{:08x}", rand::random::<u32>());
        let tool = tool.to_owned();
        let event =
            Event::Approval { id: id.clone(), tool: tool.clone(), arguments: arguments.clone() };
        let expires_at = crate::now().plus(patience);
        let (sender, verdict) = oneshot::channel();
        let approval =
            Approval { id: id.clone(), cause: cause.clone(), tool, arguments, expires_at };
        tracing::info!(id, tool = approval.tool, "a tool call waits; see `hansa approvals`");
        self.waiting.lock().insert(id.clone(), (approval, sender));
        self.changed.send_replace(());
        let _listed = Listed(self, id);
        caller.tell(event).await;
        match caller.cancel.run_until_cancelled(tokio::time::timeout(patience, verdict)).await {
            Some(Ok(Ok(true))) => Ok(()),
            Some(Ok(_)) => Err("the owner denied it".into()),
            Some(Err(_)) => Err(format!("nobody approved it within {} s", patience.as_secs())),
            None => Err("the task was cancelled".into()),
        }
    }

    /// The calls that are waiting, the most urgent first.
    pub fn approvals(&self) -> Vec<Approval> {
        let mut all: Vec<_> = self.waiting.lock().values().map(|(call, _)| call.clone()).collect();
        all.sort_by_key(|approval| approval.expires_at);
        all
    }

    /// Gives the verdict on a call, and returns the call if it was still waiting.
    pub fn decide(&self, id: &str, approved: bool) -> Option<Approval> {
        let (approval, verdict) = self.waiting.lock().remove(&id.trim().to_lowercase())?;
        verdict.send(approved).ok().map(|()| approval)
    }

    /// Records a call before it runs, and returns its row.
    pub(crate) async fn open(
        &self,
        cause: &Cause,
        tool: &str,
        arguments: &str,
    ) -> Result<i64, StoreError> {
        let sql = "INSERT INTO tool_calls VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, 'started', ?)";
        let Cause { task_id, agent, peer, key, grant } = cause.clone();
        let tool = format!("{tool:.100}");
        let arguments = clip(arguments, AUDITED_BYTES);
        let row = (crate::now().0, task_id.0, agent, peer, key, tool, arguments, Json(grant));
        self.db.write(move |db| Ok(db.prepare_cached(sql)?.insert(row)?)).await
    }

    pub(crate) async fn close(&self, row: i64, outcome: &'static str) -> Result<(), StoreError> {
        let sql = "UPDATE tool_calls SET outcome = ? WHERE id = ?";
        self.db
            .write(move |db| Ok(db.prepare_cached(sql)?.execute((outcome, row)).map(drop)?))
            .await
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
                // From `agent` to `outcome`.
                if find.are_in(&[3, 4, 5, 6, 7, 8].map(|column| text(column).unwrap_or_default())) {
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
