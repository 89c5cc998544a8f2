//! Lists of tasks, a page at a time, with only the start of each prompt and answer.

use std::{cmp::Reverse, collections::VecDeque};

use hansa_api::{Cursor, Page, Paging, Result, Words};
use hansa_protocol::{TaskId, TaskReport, TaskStatus};

use super::{
    Tasks,
    log::Rows,
    reports::{served_report, with_orders},
    texts::excerpt,
    word_index::{self, Origin},
};

/// Some of the sessions whose names have the form `FACE:KEY:NAME`, as a gateway's have.
#[derive(Clone)]
pub enum KeySessions {
    /// All that start with this `FACE:KEY:`.
    All(String),
    /// The one with this whole name.
    One(String),
}

impl KeySessions {
    /// The condition on `tasks`, as its indexes have it, and the value for `?1`.
    pub(super) fn condition(self) -> (&'static str, String) {
        match self {
            Self::All(prefix) => (
                "session GLOB '*:*:*' AND substr(session, 1, instr(session, ':')
                     + instr(substr(session, instr(session, ':') + 1), ':')) = ?1",
                prefix,
            ),
            Self::One(name) => ("session GLOB '*:*:*' AND session = ?1", name),
        }
    }
}

/// Which tasks to list.
pub struct TaskFilter {
    /// Each must start a word of its prompt, answer or error, its id, or a name that it has.
    pub find: Words,
    /// Only those that stand so.
    pub status: Option<TaskStatus>,
}

/// The tasks of one table that no page has taken yet, newest first, each with its row.
struct Unlisted(VecDeque<(i64, TaskReport)>);

impl Unlisted {
    fn newest(&self) -> Option<&TaskReport> {
        self.0.front().map(|task| &task.1)
    }

    /// They all come before this row.
    fn end(&self) -> i64 {
        self.0.front().map_or(0, |task| task.0.saturating_add(1))
    }
}

impl Tasks {
    /// The newest tasks, this host's own and those that it served, newest first. A cursor holds a
    /// row for each of the two tables, so times that tie or run backwards lose no task.
    pub async fn list(&self, filter: &TaskFilter, paging: Paging) -> Result<Page<TaskReport>> {
        let Cursor(own_end, served_end) = paging.checked()?.end();
        let limit = paging.rows_to_read();
        let own = self.rows(Origin::Own, filter, own_end, limit).await?;
        let served = self.rows(Origin::Served, filter, served_end, limit).await?;
        let mut own = Unlisted(self.log.list(own).await?.into());
        let mut served = Unlisted(self.served(served).await?);
        let mut tasks = Vec::new();
        while tasks.len() < paging.limit as usize {
            let time = |table: &Unlisted| table.newest().map(|task| task.created_at);
            let newer = if time(&own) >= time(&served) { &mut own } else { &mut served };
            let Some((_, task)) = newer.0.pop_front() else { break };
            tasks.push(task);
        }
        tasks.sort_by_key(|task| Reverse(task.created_at));
        let has_more = !tasks.is_empty() && own.newest().or(served.newest()).is_some();
        let next = has_more.then(|| Cursor(own.end(), served.end()));
        Ok(Page { rows: self.excerpts(tasks).await?, next })
    }

    /// The newest tasks of `sessions`, starting with `first` if that is given.
    pub async fn list_in(
        &self,
        sessions: KeySessions,
        first: Option<TaskId>,
        limit: u32,
    ) -> Result<Vec<TaskReport>> {
        self.excerpts(self.log.newest_in(sessions, first, limit).await?).await
    }

    /// How many tasks `sessions` have, up to `most`.
    pub async fn count_in(&self, sessions: KeySessions, most: u32) -> Result<usize> {
        Ok(self.log.count_in(sessions, most).await?)
    }

    async fn rows(
        &self,
        origin: Origin,
        filter: &TaskFilter,
        end: i64,
        limit: u32,
    ) -> Result<Rows> {
        let Some(query) = word_index::query(&filter.find, filter.status) else {
            return Ok(Rows::Before { end, limit });
        };
        // Pages ask for these after every change, which must not keep the index busy.
        if filter.find.is_empty() && filter.status == Some(TaskStatus::Running) {
            return Ok(Rows::RunningBefore { end });
        }
        self.index_all(origin).await?;
        Ok(Rows::These(
            self.db.read(move |db| word_index::find(db, origin, &query, end, limit)).await?,
        ))
    }

    async fn served(&self, rows: Rows) -> Result<VecDeque<(i64, TaskReport)>> {
        let Some(federation) = self.services.peers.joined() else { return Ok(VecDeque::new()) };
        let me = self.services.peers.my_name();
        let only_running = matches!(rows, Rows::RunningBefore { .. });
        let deals = federation.read_books(move |books| match rows {
            Rows::Before { end, limit } => books.newest_served(end, limit),
            Rows::RunningBefore { end } => books.open_served(end),
            Rows::These(rows) => books.deals_in(&rows),
        });
        let tasks =
            deals.await?.into_iter().map(|it| (it.0, served_report(&it.1, &me, federation)));
        Ok(tasks.filter(|it| !only_running || it.1.status == TaskStatus::Running).collect())
    }

    async fn excerpts(&self, tasks: Vec<TaskReport>) -> Result<Vec<TaskReport>> {
        Ok(self.as_they_stand(tasks).await?.into_iter().map(excerpt).collect())
    }

    /// Adds what the ledger has settled, and what each waits for.
    pub(super) async fn as_they_stand(
        &self,
        mut tasks: Vec<TaskReport>,
    ) -> Result<Vec<TaskReport>> {
        if let Some(federation) = self.services.peers.joined() {
            let names = federation.clone();
            let read = federation.read_books(move |books| {
                let settle = |task: TaskReport| match task.client {
                    Some(_) => Ok(task),
                    None => with_orders(task, books, &names),
                };
                tasks.into_iter().map(settle).collect()
            });
            tasks = read.await?;
        }
        self.complete(tasks).await
    }
}
