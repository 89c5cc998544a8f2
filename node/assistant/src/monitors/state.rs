//! What a monitor has seen, as it is stored.

use anyhow::Result;
use hansa_federation::now;
use hansa_protocol::{Hash, Timestamp};
use hansa_store::Json;
use rusqlite::OptionalExtension;
use serde::{Deserialize, Serialize};

use super::{Monitor, changes::Seen};
use crate::{context::Context, text::start_of};

const DAY_MS: u64 = 24 * 60 * 60 * 1000;
/// The most changes of one monitor that are kept for a briefing.
const KEPT_NEWS: usize = 10;
const NEWS_BYTES: usize = 1500;
const BRIEFING_BYTES: usize = 8000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct State {
    /// Of the address and the selector. With others, the monitor starts anew.
    pub(super) target: Option<Hash>,
    /// When it first got any content.
    pub(super) first_at: Option<Timestamp>,
    pub(super) checked_at: Option<Timestamp>,
    pub(super) changed_at: Option<Timestamp>,
    pub(super) problem: Option<String>,
    pub(super) etag: Option<String>,
    pub(super) modified: Option<String>,
}

impl State {
    pub(super) async fn load(cx: &Context, name: &str, monitor: &Monitor) -> Result<Self> {
        let target = Some(Hash::of(format!("{} {:?}", monitor.url, monitor.selector)));
        let name = name.to_owned();
        let sql = "SELECT state FROM monitors WHERE name = ?";
        let stored = cx
            .read(move |db| {
                db.query_row(sql, [name], |row| row.get(0).map(|Json(it)| it)).optional()
            })
            .await?;
        Ok(stored
            .filter(|state: &Self| state.target == target)
            .unwrap_or(Self { target, ..Self::default() }))
    }

    /// What the last look that worked has seen.
    pub(super) async fn earlier(&self, cx: &Context, name: &str) -> Result<Option<Seen>> {
        if self.first_at.is_none() {
            return Ok(None);
        }
        let name = name.to_owned();
        let sql = "SELECT content FROM monitors WHERE name = ?";
        cx.read(move |db| db.query_row(sql, [name], |row| row.get(0).map(|Json(it)| it))).await
    }

    /// Without `seen`, the earlier content stays.
    pub(super) async fn store(
        self,
        cx: &Context,
        name: &str,
        seen: Option<Seen>,
        change: Option<String>,
    ) -> Result<()> {
        let name = name.to_owned();
        let stored = cx.write(move |db| {
            let sql = "INSERT INTO monitors VALUES (?1, ?2, coalesce(?3, 'null'))
                       ON CONFLICT DO UPDATE SET state = ?2, content = coalesce(?3, content)";
            db.execute(sql, (&name, Json(self), seen.map(Json)))?;
            let Some(change) = change else { return Ok(()) };
            db.execute("INSERT INTO monitor_news VALUES (?, ?, ?)", (&name, now().0, start_of(&change, NEWS_BYTES)))?;
            let old = "DELETE FROM monitor_news WHERE rowid IN
                       (SELECT rowid FROM monitor_news WHERE name = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)";
            db.execute(old, (name, KEPT_NEWS)).map(drop)
        });
        stored.await
    }
}

pub(super) async fn news_of_the_day(cx: &Context) -> Result<String> {
    let since = now().0.saturating_sub(DAY_MS);
    let news = cx.read(move |db| {
        let mut query = db.prepare("SELECT '## ' || name || char(10) || text FROM monitor_news WHERE at > ? ORDER BY at DESC")?;
        query.query_map([since], |row| row.get(0))?.collect::<Result<Vec<String>, _>>()
    });
    let news = news.await?.join("\n");
    Ok(if news.is_empty() {
        "Nothing has changed.".into()
    } else {
        start_of(&news, BRIEFING_BYTES)
    })
}

pub(super) async fn forget(cx: Context, name: String) -> Result<()> {
    let forgotten = cx.write(move |db| {
        db.execute("DELETE FROM monitors WHERE name = ?", [&name])?;
        db.execute("DELETE FROM monitor_news WHERE name = ?", [&name]).map(drop)
    });
    forgotten.await
}
