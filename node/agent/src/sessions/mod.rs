//! Conversations, kept whole in SQLite.
//!
//! A row is a block: a prompt, an answer, or an answer's tool calls with all their results. Nothing
//! takes a block apart, so a call is never split from its result.

mod list;

use futures::future::BoxFuture;
use hansa_api::Cause;
use hansa_models::Message;
use hansa_protocol::{NodeId, TaskId, Timestamp};
use hansa_store::{Database, Json, Schema, StoreError};
pub use list::SessionSummary;
use rusqlite::{Connection, OptionalExtension};
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedMutexGuard;

use crate::{clock, locks::Locks};

/// The tables of sessions.
pub const SCHEMA: Schema = Schema {
    name: "sessions",
    steps: &[
        "
        -- `owner` is empty for this host's own sessions, and otherwise the peer's key.
        CREATE TABLE blocks (
            id INTEGER PRIMARY KEY, owner BLOB NOT NULL, agent TEXT NOT NULL, session TEXT NOT NULL,
            task BLOB NOT NULL, at INTEGER NOT NULL, messages TEXT NOT NULL
        ) STRICT;
        CREATE INDEX blocks_by_session ON blocks (session, agent, owner);
        -- A summary stands, for the model, in place of the blocks up to `through`.
        CREATE TABLE summaries (
            owner BLOB NOT NULL, agent TEXT NOT NULL, session TEXT NOT NULL,
            through INTEGER NOT NULL, text TEXT NOT NULL, PRIMARY KEY (session, agent, owner)
        ) STRICT;
    ",
        "
        -- The JSON of the grant that the block's task had.
        ALTER TABLE blocks ADD COLUMN grant TEXT;
        CREATE INDEX blocks_by_task ON blocks (task);
    ",
        list::TABLE,
        "
    -- What an agent that follows a script needs to go on after this block.
    ALTER TABLE blocks ADD COLUMN state TEXT;
    ",
    ],
};

pub(crate) const OF_SESSION: &str = "owner = ?1 AND agent = ?2 AND session = ?3";

/// Names a conversation. Each peer has names of its own, so none can reach another's.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SessionKey {
    /// The peer whose session it is; `None` for the host's owner.
    pub owner: Option<NodeId>,
    /// The agent's id.
    pub agent: String,
    /// The name that the owner or the peer chose.
    pub name: String,
}

impl SessionKey {
    pub(crate) fn columns(&self) -> (&[u8], &str, &str) {
        (self.owner.as_ref().map_or(&[], |owner| &owner.0), &self.agent, &self.name)
    }
}

/// One message of a session, in the shape of OpenAI's chat API.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Said {
    /// The task that it is part of.
    pub task_id: TaskId,
    /// When it was stored.
    pub at: Timestamp,
    /// `role`, `content`, and any tool calls.
    #[serde(flatten)]
    pub message: Message,
}

pub(crate) struct Block {
    /// `None` until it is stored.
    pub(crate) id: Option<i64>,
    pub(crate) messages: Vec<Message>,
}

/// What a turn goes on from.
pub(crate) struct Stored {
    pub(crate) summary: String,
    /// Those after the summary.
    pub(crate) blocks: Vec<Block>,
    /// What the session has read from outside.
    pub(crate) untrusted: Option<String>,
}

/// All sessions of a host.
pub struct SessionStore {
    pub(crate) db: Database,
    busy: Locks<SessionKey>,
}

/// A session that nobody else can change until this is dropped.
pub struct Session {
    pub(crate) db: Database,
    key: SessionKey,
    pub(crate) fact_keeper: Option<FactKeeper>,
    _turn: OwnedMutexGuard<()>,
}

/// Stores the lasting facts that were found as a session was summarised.
pub type FactKeeper = Box<dyn Fn(Vec<String>) -> BoxFuture<'static, ()> + Send + Sync>;

impl SessionStore {
    /// The sessions in `db`.
    pub fn new(db: Database) -> Self {
        Self { db, busy: Default::default() }
    }

    /// Waits until no other turn is running in the session.
    pub async fn enter(&self, key: SessionKey) -> Session {
        let _turn = self.busy.of(key.clone()).lock_owned().await;
        Session { db: self.db.clone(), key, fact_keeper: None, _turn }
    }

    /// `None` while a turn is running in the session.
    pub fn try_enter(&self, key: SessionKey) -> Option<Session> {
        let _turn = self.busy.of(key.clone()).try_lock_owned().ok()?;
        Some(Session { db: self.db.clone(), key, fact_keeper: None, _turn })
    }

    /// The messages of a session's newest `blocks`, oldest first, whether summarised or not.
    pub async fn history(&self, key: SessionKey, blocks: u32) -> Result<Vec<Said>, StoreError> {
        let sql = format!(
            "SELECT task, at, messages FROM (
                 SELECT * FROM blocks WHERE {OF_SESSION} ORDER BY id DESC LIMIT {blocks}
             ) ORDER BY id"
        );
        let read = move |db: &Connection| {
            let mut query = db.prepare(&sql)?;
            let mut said = Vec::new();
            for row in query.query_map(key.columns(), |row| row.try_into())? {
                let (task, at, json): (_, _, String) = row?;
                let task_id = TaskId(task);
                let at = Timestamp(at);
                said.extend(parse(&json)?.into_iter().map(|message| Said { task_id, at, message }));
            }
            Ok(said)
        };
        self.db.read(read).await
    }
}

fn parse(json: &str) -> Result<Vec<Message>, StoreError> {
    serde_json::from_str(json).map_err(StoreError::damaged)
}

impl Session {
    /// Has each summary of it look for lasting facts too, unless it has read text from outside.
    pub fn keeping_facts(self, fact_keeper: Option<FactKeeper>) -> Self {
        Self { fact_keeper, ..self }
    }

    /// Which session it is.
    pub fn key(&self) -> &SessionKey {
        &self.key
    }

    /// Adds messages that no model of this host had a part in.
    pub async fn record(&self, cause: &Cause, messages: Vec<Message>) -> Result<(), StoreError> {
        let block = |message| Block { id: None, messages: vec![message] };
        self.store(cause, &mut messages.into_iter().map(block).collect::<Vec<_>>()).await
    }

    /// What the model has answered so far within `task`: one message for each step.
    pub async fn steps_of(&self, task: TaskId) -> Result<Vec<Message>, StoreError> {
        let sql =
            format!("SELECT messages FROM blocks WHERE {OF_SESSION} AND task = ?4 ORDER BY id");
        self.write(move |db, (owner, agent, session)| {
            let mut query = db.prepare(&sql)?;
            let mut steps = Vec::new();
            for json in
                query.query_map((owner, agent, session, task.0), |row| row.get::<_, String>(0))?
            {
                steps.extend(
                    parse(&json?)?.into_iter().filter(|message| message.role == "assistant"),
                );
            }
            Ok(steps)
        })
        .await
    }

    /// Deletes all of it. `first` runs in the same transaction, while the messages are still there.
    pub async fn clear(
        &self,
        first: fn(&Connection, &SessionKey) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let key = self.key.clone();
        self.write(move |db, columns| {
            first(db, &key)?;
            db.execute(&format!("DELETE FROM blocks WHERE {OF_SESSION}"), columns)?;
            Ok(db
                .execute(&format!("DELETE FROM summaries WHERE {OF_SESSION}"), columns)
                .map(drop)?)
        })
        .await
    }

    /// A turn costs the same however long its session is.
    pub(crate) async fn load(&self) -> Result<Stored, StoreError> {
        // Each turn starts with the mark of the one before, so the last block has any.
        let mark = format!(
            "SELECT grant ->> 'untrusted' FROM blocks WHERE {OF_SESSION} ORDER BY id DESC LIMIT 1"
        );
        let summary = format!("SELECT through, text FROM summaries WHERE {OF_SESSION}");
        let blocks =
            format!("SELECT id, messages FROM blocks WHERE {OF_SESSION} AND id > ?4 ORDER BY id");
        self.write(move |db, columns @ (owner, agent, session)| {
            let summary = db.prepare_cached(&summary)?.query_row(columns, |row| row.try_into());
            let (through, summary): (i64, String) = summary.optional()?.unwrap_or_default();
            let mut query = db.prepare_cached(&blocks)?;
            let blocks = query
                .query_map((owner, agent, session, through), |row| row.try_into())?
                .map(|row| {
                    let (id, json): (_, String) = row?;
                    Ok(Block { id, messages: parse(&json)? })
                });
            let untrusted = db
                .prepare_cached(&mark)?
                .query_row(columns, |row| row.get(0))
                .optional()?
                .flatten();
            Ok(Stored { summary, blocks: blocks.collect::<Result<_, StoreError>>()?, untrusted })
        })
        .await
    }

    /// Adds the blocks that are new, and writes the others over their rows, in one transaction.
    pub(crate) async fn store(
        &self,
        cause: &Cause,
        blocks: &mut [Block],
    ) -> Result<(), StoreError> {
        let sql = "INSERT OR REPLACE INTO blocks VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL)";
        let rows =
            blocks.iter().map(|block| Ok((block.id, serde_json::to_string(&block.messages)?)));
        let rows = rows.collect::<serde_json::Result<Vec<_>>>().map_err(StoreError::damaged)?;
        let at = clock::now().0;
        let task = cause.task_id;
        let grant = Json(cause.grant.clone());
        let ids = self.write(move |db, (owner, agent, session)| {
            let mut insert = db.prepare_cached(sql)?;
            let put = |(id, json)| {
                Ok(insert.insert((id, owner, agent, session, task.0, at, json, &grant))?)
            };
            rows.into_iter().map(put).collect::<Result<Vec<_>, _>>()
        });
        let ids = ids.await?;
        blocks.iter_mut().zip(ids).for_each(|(block, id)| block.id = Some(id));
        Ok(())
    }

    pub(crate) async fn summarise(&self, through: i64, text: String) -> Result<(), StoreError> {
        let sql = "INSERT OR REPLACE INTO summaries VALUES (?, ?, ?, ?, ?)";
        self.write(move |db, (owner, agent, session)| {
            Ok(db.execute(sql, (owner, agent, session, through, text)).map(drop)?)
        })
        .await
    }

    pub(crate) async fn write<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Connection, (&[u8], &str, &str)) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let key = self.key.clone();
        self.db.write(move |db| job(db, key.columns())).await
    }
}
