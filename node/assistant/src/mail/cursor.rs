//! How far a mailbox has been read, and which of its messages have been handled.

use anyhow::Result;
use hansa_federation::now;
use rusqlite::OptionalExtension;

use crate::context::Context;

const DAY_MS: u64 = 24 * 60 * 60 * 1000;
/// A handled message is known again for this long.
const REMEMBERED_MS: u64 = 90 * DAY_MS;

#[derive(Clone)]
pub(super) struct Cursor {
    pub(super) account: String,
    /// The server, the user and the folder.
    pub(super) mailbox: String,
    pub(super) validity: u32,
    pub(super) last_uid: u32,
    /// A message that arrived before this second is not new, whatever number it is given later.
    pub(super) since: i64,
}

impl Cursor {
    pub(super) async fn load(cx: &Context, account: &str, mailbox: String) -> Result<Option<Self>> {
        let account = account.to_owned();
        let stored = cx.read(move |db| {
            let sql = "SELECT validity, last_uid, since FROM mail_cursors WHERE account = ? AND mailbox = ?";
            let row = db.query_row(sql, (&account, &mailbox), |row| row.try_into()).optional()?;
            Ok(row.map(|(validity, last_uid, since)| Self { account, mailbox, validity, last_uid, since }))
        });
        stored.await
    }

    /// In Unix seconds. [`Self::has_handled`] may not know a message that arrived before this.
    pub(super) fn horizon(&self) -> i64 {
        self.since.max((now().0.saturating_sub(REMEMBERED_MS - DAY_MS) / 1000).cast_signed())
    }

    /// Whether it has; and if so and the message still waits to be sorted, notes its new `id`.
    pub(super) async fn has_handled(
        &self,
        cx: &Context,
        fingerprint: &str,
        id: String,
    ) -> Result<bool> {
        let sql = "UPDATE mail_seen SET unsorted = iif(unsorted IS NULL, NULL, ?) WHERE account = ? AND fingerprint = ?";
        let row = (id, self.account.clone(), fingerprint.to_owned());
        Ok(cx.write(move |db| db.execute(sql, row)).await? > 0)
    }

    /// Stores it, together with the messages that it has passed: each one's fingerprint, and its id
    /// if it is to be sorted.
    pub(super) async fn store(
        &self,
        cx: &Context,
        handled: Vec<(String, Option<String>)>,
    ) -> Result<()> {
        let Self { account, mailbox, validity, last_uid, since } = self.clone();
        let at = now().0;
        let stored = cx.write(move |db| {
            db.execute(
                "INSERT OR REPLACE INTO mail_cursors VALUES (?, ?, ?, ?, ?)",
                (&account, mailbox, validity, last_uid, since),
            )?;
            for (fingerprint, unsorted) in handled {
                db.execute(
                    "INSERT OR IGNORE INTO mail_seen VALUES (?, ?, ?, ?, 0)",
                    (&account, fingerprint, at, unsorted),
                )?;
            }
            let old = at.saturating_sub(REMEMBERED_MS);
            db.execute("DELETE FROM mail_replies WHERE at < ?", [old])?;
            db.execute("DELETE FROM mail_seen WHERE account = ? AND at < ?", (&account, old))
                .map(drop)
        });
        stored.await
    }
}

/// For an account that is no longer watched. When it is again, it starts from then.
pub(super) async fn forget(cx: Context, account: String) -> Result<()> {
    let forgetting = cx.write(move |db| {
        db.execute("DELETE FROM mail_cursors WHERE account = ?", [&account])?;
        db.execute("DELETE FROM mail_paused WHERE account = ?", [&account])?;
        db.execute("UPDATE mail_seen SET unsorted = NULL WHERE account = ?", [&account]).map(drop)
    });
    forgetting.await
}
