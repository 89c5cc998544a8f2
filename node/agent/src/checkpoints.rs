//! The state of an agent that follows a script. It is stored with the messages that led to it, so
//! that clearing a session or going back to an earlier turn does the same to the state.

use hansa_api::Cause;
use hansa_models::Message;
use hansa_store::{Database, Json, StoreError};
use rusqlite::Connection;

use crate::{Session, SessionKey, SessionStore, clock, sessions::OF_SESSION};

/// What a turn has stored so far.
pub struct Checkpoint<'a> {
    session: &'a Session,
    cause: Cause,
    blocks: Vec<i64>,
}

impl<'a> Checkpoint<'a> {
    /// For a turn that has stored nothing yet.
    pub fn new(session: &'a Session, cause: Cause) -> Self {
        Self { session, cause, blocks: Vec::new() }
    }

    /// Stores all the turn's `messages` and its `state`, in place of what it stored before.
    pub async fn save(&mut self, messages: Vec<Message>, state: String) -> Result<(), StoreError> {
        let earlier = self.blocks.clone();
        let task = self.cause.task_id;
        let grant = Json(self.cause.grant.clone());
        let at = clock::now().0;
        let saving = self.session.write(move |db, (owner, agent, session)| {
            for id in earlier {
                db.execute("DELETE FROM blocks WHERE id = ?", [id])?;
            }
            let mut insert =
                db.prepare_cached("INSERT INTO blocks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, NULL)")?;
            let add = |message| {
                insert.insert((owner, agent, session, task.0, at, Json([message]), &grant))
            };
            let blocks = messages.into_iter().map(add).collect::<Result<Vec<_>, _>>()?;
            db.execute("UPDATE blocks SET state = ? WHERE id = ?", (state, blocks.last()))?;
            Ok(blocks)
        });
        self.blocks = saving.await?;
        Ok(())
    }
}

async fn states(db: &Database, key: SessionKey, most: u32) -> Result<Vec<String>, StoreError> {
    let sql = format!(
        "SELECT state FROM blocks WHERE {OF_SESSION} AND state IS NOT NULL ORDER BY id DESC LIMIT {most}"
    );
    let read = move |db: &Connection| {
        db.prepare(&sql)?.query_and_then(key.columns(), |row| Ok(row.get(0)?))?.collect()
    };
    db.read(read).await
}

impl SessionStore {
    /// The states after a session's last turns, the newest first.
    pub async fn states(&self, key: SessionKey, most: u32) -> Result<Vec<String>, StoreError> {
        states(&self.db, key, most).await
    }
}

impl Session {
    /// The newest state.
    pub async fn state(&self) -> Result<Option<String>, StoreError> {
        Ok(states(&self.db, self.key().clone(), 1).await?.pop())
    }

    /// The messages of its newest `blocks`, oldest first.
    pub async fn last_messages(&self, blocks: u32) -> Result<Vec<Message>, StoreError> {
        let said = SessionStore::new(self.db.clone()).history(self.key().clone(), blocks).await?;
        Ok(said.into_iter().map(|said| said.message).collect())
    }
}
