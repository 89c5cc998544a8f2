//! What channels remember through a restart.

use std::time::Duration;

use hansa_api::{Error, ErrorKind, PairedChat, Result};
use hansa_federation::now;
use hansa_protocol::Timestamp;
use hansa_store::{Database, Schema, StoreError};
use rusqlite::{OptionalExtension, Row};

use super::{Chat, Chats};

pub(crate) const SCHEMA: Schema = Schema {
    name: "channels",
    steps: &["
        CREATE TABLE paired_chats (
            chat TEXT PRIMARY KEY, asked_by TEXT NOT NULL, paired_at INTEGER NOT NULL
        ) STRICT;
        CREATE TABLE chat_messages (
            chat TEXT NOT NULL, id TEXT NOT NULL, sent_at INTEGER NOT NULL, PRIMARY KEY (chat, id)
        ) STRICT;
        CREATE INDEX chat_messages_by_age ON chat_messages (sent_at);
        CREATE TABLE channel_marks (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;
    "],
};

/// An older message is not answered, so its id need not be kept.
const OLDEST: Duration = Duration::from_secs(24 * 60 * 60);

fn paired_chat(row: &Row<'_>) -> rusqlite::Result<PairedChat> {
    let (chat, asked_by, at) = row.try_into()?;
    Ok(PairedChat { chat, asked_by, paired_at: Timestamp(at) })
}

pub(super) async fn is_paired(db: &Database, chat: &Chat) -> Result<bool, StoreError> {
    let sql = "SELECT 1 FROM paired_chats WHERE chat = ?";
    let chat = chat.to_string();
    db.read(move |db| Ok(db.prepare(sql)?.exists([chat])?)).await
}

pub(super) async fn paired(db: &Database) -> Result<Vec<PairedChat>, StoreError> {
    let sql = "SELECT chat, asked_by, paired_at FROM paired_chats ORDER BY paired_at";
    db.read(move |db| db.prepare(sql)?.query_map([], paired_chat)?.map(|row| Ok(row?)).collect())
        .await
}

pub(super) async fn pair(
    db: &Database,
    chat: &Chat,
    asked_by: &str,
    at: Timestamp,
) -> Result<(), StoreError> {
    let sql = "INSERT OR REPLACE INTO paired_chats VALUES (?, ?, ?)";
    let row = (chat.to_string(), asked_by.to_owned(), at.0);
    db.write(move |db| Ok(db.execute(sql, row).map(drop)?)).await
}

pub(super) async fn unpair(db: &Database, chat: &Chat) -> Result<Option<PairedChat>, StoreError> {
    let sql = "DELETE FROM paired_chats WHERE chat = ? RETURNING chat, asked_by, paired_at";
    let chat = chat.to_string();
    db.write(move |db| Ok(db.query_row(sql, [chat], paired_chat).optional()?)).await
}

impl Chats {
    /// Records a message, and says whether to answer it: only the first time, and only while it is
    /// new. After an error the service should deliver it again.
    pub async fn claim_message(&self, chat: &Chat, id: &str, sent_at: Timestamp) -> Result<bool> {
        if self.lifecycle.stopping().is_cancelled() {
            return Err(Error::new(ErrorKind::Unavailable, "the host is stopping"));
        } else if now().since(sent_at) > OLDEST {
            return Ok(false);
        }
        let row = (chat.to_string(), format!("{id:.300}"), sent_at.0.min(i64::MAX.unsigned_abs()));
        // Twice as long, so that a clock that is set back lets nothing in again.
        let stale = now().0.saturating_sub(Timestamp(0).plus(2 * OLDEST).0);
        let claim = self.db.write(move |db| {
            db.prepare_cached("DELETE FROM chat_messages WHERE sent_at < ?")?.execute([stale])?;
            let sql = "INSERT OR IGNORE INTO chat_messages VALUES (?, ?, ?)";
            Ok(db.prepare_cached(sql)?.execute(row)? > 0)
        });
        Ok(claim.await?)
    }

    /// A note that a channel left for itself, such as how far it has read.
    pub async fn mark(&self, name: &str) -> Result<Option<String>> {
        let sql = "SELECT value FROM channel_marks WHERE name = ?";
        let name = name.to_owned();
        let read =
            self.db.read(move |db| Ok(db.query_row(sql, [name], |row| row.get(0)).optional()?));
        Ok(read.await?)
    }

    /// Leaves such a note.
    pub async fn set_mark(&self, name: &str, value: &str) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO channel_marks VALUES (?, ?)";
        let row = (name.to_owned(), value.to_owned());
        Ok(self.db.write(move |db| Ok(db.execute(sql, row).map(drop)?)).await?)
    }
}
