//! Keeps the index of words up to date. No task waits for that: it is done while the host is idle,
//! and a search first adds what is missing.

use std::time::Duration;

use hansa_api::Result;
use hansa_federation::Federation;
use hansa_ledger::Tables;
use hansa_protocol::TaskStatus;
use hansa_store::StoreError;
use rusqlite::Connection;

use super::{
    Tasks, log,
    reports::{served_report, with_orders},
    word_index::{self, Document, Origin},
};

const EVERY: Duration = Duration::from_secs(5 * 60);
/// Other writes get their turn after so many tasks, or so many bytes of words.
const TASKS_AT_ONCE: u32 = 1000;
const BYTES_AT_ONCE: usize = 1 << 20;

/// The tasks to index next.
#[derive(Default)]
struct Batch {
    /// Those that could still change when they were last indexed.
    unfinished: Vec<Document>,
    new: Vec<Document>,
}

impl Tasks {
    pub(crate) async fn keep_indexing(&self) {
        let is_idle = || self.running() == 0 && self.services.serving.is_idle();
        loop {
            tokio::time::sleep(EVERY).await;
            for origin in [Origin::Own, Origin::Served] {
                if let Err(error) = self.index_while(origin, is_idle).await {
                    tracing::warn!(%error, "the newest tasks cannot be indexed");
                }
            }
        }
    }

    /// Returns once every task that has been stored can be found.
    pub(super) async fn index_all(&self, origin: Origin) -> Result<()> {
        self.index_while(origin, || true).await
    }

    async fn index_while(&self, origin: Origin, may_go_on: impl Fn() -> bool) -> Result<()> {
        while may_go_on() && self.index_some(origin).await? {}
        Ok(())
    }

    /// Returns whether more may be left.
    async fn index_some(&self, origin: Origin) -> Result<bool> {
        let _indexing = self.indexing.lock().await;
        let progress = move |db: &Connection| {
            Ok((word_index::unfinished(db, origin)?, word_index::last_row(db, origin)?))
        };
        let (unfinished, last) = self.db.read(progress).await?;
        let Batch { unfinished, new } = match origin {
            Origin::Own => self.own_batch(unfinished, last).await?,
            Origin::Served => self.served_batch(unfinished, last).await?,
        };
        let is_full = new.len() == TASKS_AT_ONCE as usize
            || new.iter().map(Document::bytes).sum::<usize>() >= BYTES_AT_ONCE;
        let mut documents: Vec<_> =
            unfinished.into_iter().filter(|it| !it.is_running).chain(new).collect();
        // SQLite starts a new segment of the index whenever the rows go backwards.
        documents.sort_by_key(|document| document.row);
        if !documents.is_empty() {
            let put =
                move |db: &_| documents.iter().try_for_each(|it| word_index::put(db, origin, it));
            self.db.write(put).await?;
        }
        Ok(is_full)
    }

    /// Takes the words of deleted tasks out of the index's file.
    pub(super) async fn purge_index(&self) -> Result<(), StoreError> {
        let _indexing = self.indexing.lock().await;
        while self.db.write(word_index::purge_some).await? {}
        Ok(())
    }

    async fn own_batch(&self, unfinished: Vec<i64>, last: i64) -> Result<Batch, StoreError> {
        let Some(federation) = self.services.peers.joined() else {
            return self.db.read(move |db| own_batch(db, None, &unfinished, last)).await;
        };
        let names = federation.clone();
        federation
            .read_books(move |books| {
                own_batch(books.connection(), Some((books, &names)), &unfinished, last)
            })
            .await
    }

    async fn served_batch(&self, unfinished: Vec<i64>, last: i64) -> Result<Batch> {
        let Some(federation) = self.services.peers.joined() else { return Ok(Batch::default()) };
        let me = self.services.peers.my_name();
        let names = federation.clone();
        let read = federation.read_books(move |books| {
            let document = |(row, deal)| {
                Document::of(row, &served_report(&deal, &me, &names), deal.stage.is_live())
            };
            Ok(Batch {
                unfinished: books.deals_in(&unfinished)?.into_iter().map(document).collect(),
                new: books.served_after(last, TASKS_AT_ONCE)?.into_iter().map(document).collect(),
            })
        });
        Ok(read.await?)
    }
}

/// `books` is `None` on a host that is in no federation.
fn own_batch(
    db: &Connection,
    books: Option<(&Tables<'_>, &Federation)>,
    unfinished: &[i64],
    last: i64,
) -> Result<Batch, StoreError> {
    let document = |row| -> Result<_, StoreError> {
        let Some(task) = log::in_row(db, row)? else { return Ok(None) };
        let Some((books, names)) = books.filter(|_| task.status != TaskStatus::Done) else {
            return Ok(Some(Document::of(row, &task, false)));
        };
        // An order that was given up on may yet bring its answer.
        let has_open_order = hansa_ledger::has_open_orders(db, task.task_id)?;
        Ok(Some(Document::of(row, &with_orders(task, books, names)?, has_open_order)))
    };
    let mut batch = Batch::default();
    for row in unfinished {
        batch.unfinished.extend(document(*row)?);
    }
    let mut bytes = 0;
    for row in log::rows_after(db, last, TASKS_AT_ONCE)? {
        batch.new.extend(document(row)?.inspect(|it| bytes += it.bytes()));
        if bytes >= BYTES_AT_ONCE {
            break;
        }
    }
    Ok(batch)
}
