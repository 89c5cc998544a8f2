//! Finds a flow's session for an API that has none, and sends the whole conversation each time.
//!
//! A session is known by a hash of all that its user has said. Two conversations that begin with the
//! same words each have a row, and a turn takes one row, so they never end up in the same session.

use std::time::{Duration, SystemTime};

use hansa_agent::history::count_turns;
use hansa_api::{Error, Result};
use hansa_host::{Host, access::Asker};
use hansa_protocol::{Hash, Timestamp};
use hansa_store::{Schema, StoreError};
use rusqlite::Connection;
use serde_json::json;

pub(crate) const SCHEMA: Schema = Schema {
    name: "flows",
    steps: &["
        -- `said` is the hash with the last turn, and `earlier` without it. If the session still has
        -- only `turns`, that turn came to nothing.
        CREATE TABLE flow_threads (
            session TEXT PRIMARY KEY, said BLOB NOT NULL, earlier BLOB NOT NULL,
            turns INTEGER NOT NULL, at INTEGER NOT NULL
        ) STRICT;
        CREATE INDEX flow_threads_by_said ON flow_threads (said);
        CREATE INDEX flow_threads_by_earlier ON flow_threads (earlier);
        CREATE INDEX flow_threads_by_time ON flow_threads (at);
    "],
};
const KEPT: Duration = Duration::from_hours(7 * 24);

/// The session in which `agent` is to hear the last of all that a user has `said`.
pub async fn session_for(
    host: &Host,
    asker: &Asker,
    agent: &str,
    said: &[String],
) -> Result<String> {
    let hash =
        |said: &[String]| Hash::of(json!([asker.grant().principal, agent, said]).to_string());
    let all = hash(said);
    let earlier = hash(said.split_last().map_or(&[], |(_, earlier)| earlier));
    let new = (said.len() == 1).then(|| format!("flow-{:016x}", rand::random::<u64>()));
    let now = Timestamp::from(SystemTime::now());
    let take = move |db: &Connection| {
        db.execute(
            "DELETE FROM flow_threads WHERE at < ?",
            [now.0.saturating_sub(KEPT.as_secs() * 1000)],
        )?;
        let session = if new.is_some() { new } else { session_at(db, earlier)? };
        if let Some(session) = &session {
            let row = (session, all.0, earlier.0, count_turns(db, session)?, now.0);
            db.execute("INSERT OR REPLACE INTO flow_threads VALUES (?, ?, ?, ?, ?)", row)?;
        }
        Ok(session)
    };
    let unknown = || {
        Error::invalid(
            "a flow goes on only from its last turn, within 7 days; start a new conversation",
        )
    };
    host.database().write(take).await?.ok_or_else(unknown)
}

/// A session that has heard just what `hash` stands for. One whose last turn failed comes second,
/// since it cannot be told from one whose turn is running.
fn session_at(db: &Connection, hash: Hash) -> Result<Option<String>, StoreError> {
    let sql = "SELECT session, turns, said = ?1 AS is_last FROM flow_threads
               WHERE said = ?1 OR earlier = ?1 ORDER BY is_last DESC, at DESC";
    for row in db.prepare(sql)?.query_map([hash.0], |row| row.try_into())? {
        let (session, turns, is_last): (String, u32, bool) = row?;
        if is_last == (count_turns(db, &session)? > turns) {
            return Ok(Some(session));
        }
    }
    Ok(None)
}
