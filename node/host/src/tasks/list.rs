//! Lists of tasks, a page at a time, with only the start of each prompt and answer.

use std::{cmp::Reverse, collections::VecDeque};

use hansa_api::{Cursor, Page, Paging, Result};
use hansa_protocol::{TaskId, TaskReport};

use super::{
    Tasks,
    reports::{served_report, with_orders},
    texts::excerpt,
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
    pub async fn list(&self, paging: Paging) -> Result<Page<TaskReport>> {
        let Cursor(own_end, served_end) = paging.checked()?.end();
        let mut own = Unlisted(self.log.newest(own_end, paging.rows_to_read()).await?.into());
        let mut served = Unlisted(self.served(served_end, paging.rows_to_read()).await?);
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
        Ok(Page { rows: self.as_they_stand(tasks).await?, next })
    }

    /// The newest tasks of `sessions`, starting with `first` if that is given.
    pub async fn list_in(
        &self,
        sessions: KeySessions,
        first: Option<TaskId>,
        limit: u32,
    ) -> Result<Vec<TaskReport>> {
        self.as_they_stand(self.log.newest_in(sessions, first, limit).await?).await
    }

    /// How many tasks `sessions` have, up to `most`.
    pub async fn count_in(&self, sessions: KeySessions, most: u32) -> Result<usize> {
        Ok(self.log.count_in(sessions, most).await?)
    }

    async fn served(&self, end: i64, limit: u32) -> Result<VecDeque<(i64, TaskReport)>> {
        let Some(federation) = self.services.peers.joined() else { return Ok(VecDeque::new()) };
        let me = self.services.peers.my_name();
        let deals = federation.read_books(move |books| books.newest_served(end, limit)).await?;
        Ok(deals.iter().map(|it| (it.0, served_report(&it.1, &me, federation))).collect())
    }

    /// Adds what the ledger has settled, and what each waits for.
    async fn as_they_stand(&self, mut tasks: Vec<TaskReport>) -> Result<Vec<TaskReport>> {
        if let Some(federation) = self.services.peers.joined() {
            let names = federation.clone();
            let read = federation.read_books(move |books| {
                let settle = |task: TaskReport| match task.client {
                    Some(_) => Ok(task),
                    None => with_orders(task, books, &names).map(excerpt),
                };
                tasks.into_iter().map(settle).collect()
            });
            tasks = read.await?;
        }
        self.complete(tasks).await
    }
}
