//! Listing sessions and their messages, a page at a time.
//!
//! The table `sessions` is derived from `blocks` by triggers, so no code writes to it.

use hansa_api::{Cursor, Page, Paging};
use hansa_models::Message;
use hansa_protocol::{Grant, NodeId, TaskId, Timestamp};
use hansa_store::{Json, StoreError};
use rusqlite::{Connection, Row};

use super::{Said, SessionKey, SessionStore};

pub(super) const TABLE: &str = "
    -- `last` is the id of the session's newest block, and `turns` counts its tasks.
    CREATE TABLE sessions (
        owner BLOB NOT NULL, session TEXT NOT NULL, agent TEXT NOT NULL,
        last INTEGER NOT NULL, turns INTEGER NOT NULL, PRIMARY KEY (owner, session, agent)
    ) STRICT, WITHOUT ROWID;
    INSERT INTO sessions SELECT owner, session, agent, max(id), count(DISTINCT task) FROM blocks
        GROUP BY session, agent, owner;
    CREATE INDEX sessions_by_last ON sessions (last);

    -- REPLACE fires no trigger for the row that it deletes.
    CREATE TRIGGER block_replaced BEFORE INSERT ON blocks BEGIN
        DELETE FROM blocks WHERE id = NEW.id;
    END;
    CREATE TRIGGER block_added AFTER INSERT ON blocks BEGIN
        INSERT INTO sessions VALUES (NEW.owner, NEW.session, NEW.agent, NEW.id, 1)
        ON CONFLICT DO UPDATE SET last = max(last, NEW.id), turns = turns + (NOT EXISTS (
            SELECT 1 FROM blocks INDEXED BY blocks_by_task WHERE task = NEW.task AND id != NEW.id
            AND owner = NEW.owner AND session = NEW.session AND agent = NEW.agent
        ));
    END;
    CREATE TRIGGER block_deleted AFTER DELETE ON blocks BEGIN
        UPDATE sessions SET last = (
            SELECT coalesce(max(id), 0) FROM blocks
            WHERE owner = OLD.owner AND session = OLD.session AND agent = OLD.agent
        ), turns = turns - (NOT EXISTS (
            SELECT 1 FROM blocks INDEXED BY blocks_by_task WHERE task = OLD.task
            AND owner = OLD.owner AND session = OLD.session AND agent = OLD.agent
        )) WHERE owner = OLD.owner AND session = OLD.session AND agent = OLD.agent;
        DELETE FROM sessions WHERE last = 0;
    END;
";

/// `?2` was the newest block when the walk began. A session that has grown since keeps the place
/// that it had then, or it would jump to a page that has been read.
const PAGE: &str = "
    SELECT place, page.owner, page.agent, page.session, turns, at, grant, (
        SELECT substr(coalesce(messages ->> '$[0].content[0].text', messages ->> '$[0].content'), 1, 200)
        FROM blocks WHERE session = page.session AND agent = page.agent AND owner = page.owner ORDER BY id LIMIT 1
    ) FROM (
        SELECT * FROM (SELECT *, last AS place FROM sessions WHERE last < ?1 AND last <= ?2
                       AND instr(lower(session), ?4) ORDER BY last DESC LIMIT ?3)
        UNION ALL
        SELECT *, (SELECT max(id) FROM blocks WHERE id <= ?2 AND owner = grown.owner
                   AND session = grown.session AND agent = grown.agent)
        FROM sessions AS grown WHERE last > ?2 AND instr(lower(session), ?4)
    ) AS page CROSS JOIN blocks ON id = last WHERE place < ?1 ORDER BY place DESC LIMIT ?3";

const MOST_ALIKE: u32 = 100;

/// One line in a list of sessions.
pub struct SessionSummary {
    /// Which.
    pub key: SessionKey,
    /// The grant of its latest task.
    pub grant: Option<Grant>,
    /// The start of its first message.
    pub opening: Option<String>,
    /// How many tasks it has had.
    pub turns: u64,
    /// When it last grew.
    pub updated_at: Timestamp,
}

impl SessionStore {
    /// The sessions that grew last, of those that have `part` in their names.
    pub async fn list(
        &self,
        part: String,
        paging: Paging,
    ) -> Result<Page<SessionSummary>, StoreError> {
        let read = move |db: &Connection| {
            let newest = "SELECT coalesce(max(id), 0) FROM blocks";
            let newest = match paging.before {
                Some(cursor) => cursor.1,
                None => db.query_row(newest, [], |row| row.get(0))?,
            };
            let line = |row: &Row<'_>| {
                let (place, owner, agent, name, turns, at, Json(grant), opening) =
                    row.try_into()?;
                let owner = Vec::<u8>::try_into(owner).ok().map(NodeId);
                let key = SessionKey { owner, agent, name };
                let summary =
                    SessionSummary { key, grant, opening, turns, updated_at: Timestamp(at) };
                Ok((Cursor(place, newest), summary))
            };
            let params = (paging.end().0, newest, paging.rows_to_read(), part.to_ascii_lowercase());
            Ok(db.prepare(PAGE)?.query_map(params, line)?.collect::<Result<_, _>>()?)
        };
        Ok(paging.page(self.db.read(read).await?))
    }

    /// Some of the sessions of `owner` whose name starts with `prefix`, the last to grow first. Those
    /// whose whole name it is are never left out for others.
    pub async fn named(
        &self,
        owner: Option<NodeId>,
        agent: Option<String>,
        prefix: String,
    ) -> Result<Vec<SessionKey>, StoreError> {
        let sql = "SELECT agent, session FROM (
                       SELECT * FROM sessions WHERE owner = ?1 AND (?2 IS NULL OR agent = ?2)
                       AND session BETWEEN ?3 AND ?3 || char(1114111) ORDER BY session LIMIT ?4
                   ) ORDER BY last DESC";
        let key =
            move |row: &Row<'_>| Ok(SessionKey { owner, agent: row.get(0)?, name: row.get(1)? });
        let params = (owner.map_or(Vec::new(), |id| id.0.into()), agent, prefix, MOST_ALIKE);
        self.db.read(move |db| db.prepare(sql)?.query_and_then(params, key)?.collect()).await
    }

    /// A session's newest messages, whether summarised or not. Within a page the oldest is first.
    pub async fn messages(
        &self,
        key: SessionKey,
        paging: Paging,
    ) -> Result<Page<Said>, StoreError> {
        let sql = "SELECT id, task, at, messages FROM blocks
                   WHERE owner = ? AND agent = ? AND session = ? AND id <= ? ORDER BY id DESC";
        let end = paging.end();
        let read = move |db: &Connection| {
            let (owner, agent, session) = key.columns();
            let mut query = db.prepare(sql)?;
            let mut blocks = query.query((owner, agent, session, end.0))?;
            let mut newest_first = Vec::new();
            while newest_first.len() <= paging.limit as usize
                && let Some(block) = blocks.next()?
            {
                let (id, task, at, Json(messages)): (_, _, _, Json<Vec<Message>>) =
                    block.try_into()?;
                let said = |message| Said { task_id: TaskId(task), at: Timestamp(at), message };
                // A page may end within a block.
                let numbered = (0..).zip(messages).filter(|it| id < end.0 || it.0 < end.1);
                let rows: Vec<_> = numbered.map(|it| (Cursor(id, it.0), said(it.1))).collect();
                newest_first.extend(rows.into_iter().rev());
            }
            Ok(newest_first)
        };
        let mut page = paging.page(self.db.read(read).await?);
        page.rows.reverse();
        Ok(page)
    }
}
