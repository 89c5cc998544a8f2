//! Conversations, kept whole in SQLite.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use hansa_protocol::{NodeId, TaskId};
use hansa_store::{Database, Schema, StoreError};
use tokio::sync::{Mutex, OwnedMutexGuard};

/// The sessions' table.
pub const SCHEMA: Schema = Schema {
    name: "sessions",
    steps: &["
        -- `owner` is empty for this host's own sessions, and otherwise the peer's key.
        CREATE TABLE turns (
            owner BLOB NOT NULL, agent TEXT NOT NULL, session TEXT NOT NULL,
            task BLOB NOT NULL, prompt TEXT NOT NULL, answer TEXT NOT NULL
        ) STRICT;
        CREATE INDEX turns_by_session ON turns (session, agent, owner);
    "],
};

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
    fn columns(&self) -> (&[u8], &str, &str) {
        (self.owner.as_ref().map_or(&[], |owner| &owner.0), &self.agent, &self.name)
    }
}

/// All sessions of a host.
pub struct Sessions {
    db: Database,
    busy: parking_lot::Mutex<HashMap<SessionKey, Weak<Mutex<()>>>>,
}

impl Sessions {
    /// The sessions in `db`.
    pub fn new(db: Database) -> Self {
        Self { db, busy: Default::default() }
    }

    /// Waits until no other turn is running in the session.
    pub async fn enter(&self, key: &SessionKey) -> OwnedMutexGuard<()> {
        let lock = {
            let mut busy = self.busy.lock();
            busy.retain(|_, lock| lock.strong_count() > 0);
            let lock = busy.get(key).and_then(Weak::upgrade).unwrap_or_default();
            busy.insert(key.clone(), Arc::downgrade(&lock));
            lock
        };
        lock.lock_owned().await
    }

    /// Adds a turn, unless it is already the session's last.
    pub async fn record(
        &self,
        key: SessionKey,
        task: TaskId,
        prompt: String,
        answer: String,
    ) -> Result<(), StoreError> {
        let sql = "INSERT INTO turns SELECT ?1, ?2, ?3, ?4, ?5, ?6 WHERE ?4 IS NOT (
                       SELECT task FROM turns WHERE owner = ?1 AND agent = ?2 AND session = ?3
                       ORDER BY rowid DESC LIMIT 1)";
        self.db
            .write(move |db| {
                let (owner, agent, session) = key.columns();
                db.prepare_cached(sql)?.execute((owner, agent, session, task.0, prompt, answer))?;
                Ok(())
            })
            .await
    }

    /// The newest prompts and answers for which `fits` holds, oldest first. Older ones are not
    /// even read, so a turn costs the same however long its session is.
    pub(crate) async fn newest(
        &self,
        key: SessionKey,
        mut fits: impl FnMut(&str, &str) -> bool + Send + 'static,
    ) -> Result<Vec<(String, String)>, StoreError> {
        let sql = "SELECT prompt, answer FROM turns WHERE owner = ? AND agent = ? AND session = ?
                   ORDER BY rowid DESC";
        self.db
            .write(move |db| {
                let (mut query, mut turns) = (db.prepare_cached(sql)?, Vec::new());
                for turn in query.query_map(key.columns(), |row| row.try_into())? {
                    let (prompt, answer): (String, String) = turn?;
                    if !fits(&prompt, &answer) {
                        break;
                    }
                    turns.push((prompt, answer));
                }
                turns.reverse();
                Ok(turns)
            })
            .await
    }
}
