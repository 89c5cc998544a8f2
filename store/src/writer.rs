//! The thread that owns the connection, and commits all waiting jobs with one `fsync`.

use std::{
    sync::Arc,
    thread::{self, JoinHandle},
    time::Duration,
};

use parking_lot::Mutex;
use rusqlite::{Connection, TransactionState};
use tokio::sync::{mpsc, oneshot, watch};

use crate::{StoreError, changes::Changes};

const QUEUE: usize = 512;
/// The longest that a deferred job waits for another's commit.
const DEFERRAL: Duration = Duration::from_millis(50);

/// Does its work. Returns its failure, and what tells its caller once the commit is decided.
type Job = Box<dyn FnOnce(&Connection) -> (Option<StoreError>, Notify) + Send>;
type Notify = Box<dyn FnOnce(Result<(), StoreError>)>;

enum Request {
    Write(Job),
    /// Commits the deferred jobs.
    Flush,
    /// It cannot be done within a transaction.
    Shrink(oneshot::Sender<Result<(), StoreError>>),
}

/// The jobs that join the next commit, and ask for none of their own.
#[derive(Default)]
struct Deferred {
    jobs: Vec<Job>,
    /// Whether some have left `jobs`, and are not on disk yet.
    is_committing: bool,
    has_timer: bool,
}

pub(crate) struct Writer {
    // Dropped in this order: closing the queue ends the thread, which is then joined.
    jobs: mpsc::Sender<Request>,
    _thread: Joined,
    deferred: Arc<Mutex<Deferred>>,
    pub(crate) failure: watch::Receiver<Option<StoreError>>,
    pub(crate) changes: Arc<Changes>,
}

struct Joined(Option<JoinHandle<()>>);

impl Drop for Joined {
    fn drop(&mut self) {
        // A job may own the last handle, and a thread cannot join itself.
        let other = self.0.take().filter(|writer| writer.thread().id() != thread::current().id());
        drop(other.map(JoinHandle::join));
    }
}

impl Deferred {
    fn take(&mut self, into: &mut Vec<Job>) {
        self.is_committing = !self.jobs.is_empty();
        into.append(&mut self.jobs);
    }

    fn is_pending(&self) -> bool {
        self.is_committing || !self.jobs.is_empty()
    }
}

impl Writer {
    pub(crate) fn spawn(mut connection: Connection) -> Result<Self, StoreError> {
        let (jobs, mut queue) = mpsc::channel(QUEUE);
        let (report, failure) = watch::channel(None);
        let deferred = Arc::<Mutex<Deferred>>::default();
        let waiting = deferred.clone();
        let changes = Changes::of(&mut connection)?;
        let committed = changes.clone();
        let thread = thread::Builder::new().name("store".into()).spawn(move || {
            let mut batch = Vec::new();
            let mut writes = Vec::new();
            let mut is_open = true;
            while is_open {
                is_open = queue.blocking_recv_many(&mut batch, QUEUE) > 0;
                waiting.lock().take(&mut writes);
                let mut shrinks = Vec::new();
                for request in batch.drain(..) {
                    match request {
                        Request::Write(job) => writes.push(job),
                        Request::Flush => {}
                        Request::Shrink(reply) => shrinks.push(reply),
                    }
                }
                commit(&connection, writes.drain(..), &report);
                waiting.lock().is_committing = false;
                committed.announce();
                shrinks.into_iter().for_each(|reply| drop(reply.send(shrink(&connection))));
            }
        });
        let thread = Joined(Some(thread.map_err(|_| StoreError::Closed)?));
        Ok(Self { jobs, _thread: thread, deferred, failure, changes })
    }

    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (job, outcome) = job(work);
        self.jobs.send(Request::Write(job)).await.map_err(|_| StoreError::Closed)?;
        outcome.await
    }

    pub(crate) async fn defer<T: Send + 'static, W>(
        &self,
        work: W,
    ) -> impl Future<Output = Result<T, StoreError>> + use<T, W>
    where
        W: FnOnce(&Connection) -> Result<T, StoreError> + Send + 'static,
    {
        let (job, outcome) = job(work);
        while self.deferred.lock().jobs.len() >= QUEUE && self.run(|_| Ok(())).await.is_ok() {}
        let mut deferred = self.deferred.lock();
        deferred.jobs.push(job);
        if !std::mem::replace(&mut deferred.has_timer, true) {
            // Weak, or the timer would keep the database from closing.
            let (jobs, deferred) = (self.jobs.downgrade(), self.deferred.clone());
            tokio::spawn(async move {
                tokio::time::sleep(DEFERRAL).await;
                deferred.lock().has_timer = false;
                // A full queue is about to be committed anyway.
                drop(jobs.upgrade().map(|jobs| jobs.try_send(Request::Flush)));
            });
        }
        outcome
    }

    /// Returns once each deferred job has been committed, or has failed.
    pub(crate) async fn flush_deferred(&self) {
        if self.deferred.lock().is_pending() {
            drop(self.run(|_| Ok(())).await);
        }
    }

    pub(crate) async fn shrink(&self) -> Result<(), StoreError> {
        let (reply, outcome) = oneshot::channel();
        self.jobs.send(Request::Shrink(reply)).await.map_err(|_| StoreError::Closed)?;
        outcome.await.map_err(|_| StoreError::Closed)?
    }
}

/// The job, and what it gives once its commit is decided.
fn job<T: Send + 'static>(
    work: impl FnOnce(&Connection) -> Result<T, StoreError> + Send + 'static,
) -> (Job, impl Future<Output = Result<T, StoreError>>) {
    let (reply, outcome) = oneshot::channel();
    let job: Job = Box::new(|connection| {
        let done = in_savepoint(connection, work);
        let failure = done.as_ref().err().cloned();
        let tell = |committed: Result<(), _>| done.and_then(|done| committed.map(|()| done));
        (failure, Box::new(|committed| drop(reply.send(tell(committed)))))
    });
    (job, async { outcome.await.map_err(|_| StoreError::Closed)? })
}

/// The first time, the whole file is written anew, in a form whose free pages can be cut off. A
/// database that never deletes does not pay for that form.
fn shrink(connection: &Connection) -> Result<(), StoreError> {
    const INCREMENTAL: u8 = 2;
    if connection.pragma_query_value(None, "auto_vacuum", |row| row.get::<_, u8>(0))? == INCREMENTAL
    {
        connection.pragma_query(None, "incremental_vacuum", |_| Ok(()))?;
    } else {
        connection.pragma_update(None, "auto_vacuum", INCREMENTAL)?;
        // The copy may be larger than memory.
        connection.pragma_update(None, "temp_store", "FILE")?;
        let copied = connection.execute_batch("VACUUM");
        connection.pragma_update(None, "temp_store", "MEMORY")?;
        copied?;
    }
    let is_held = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
    if is_held { Err(StoreError::LongRead) } else { Ok(()) }
}

fn commit(
    connection: &Connection,
    mut jobs: impl ExactSizeIterator<Item = Job>,
    report: &watch::Sender<Option<StoreError>>,
) {
    while jobs.len() > 0 {
        // If this fails, each savepoint is a transaction of its own and the commit reports it.
        let begun = execute(connection, "BEGIN");
        let mut replies = Vec::new();
        let mut failure = None;
        let changes = connection.total_changes();
        for job in jobs.by_ref() {
            let (failed, reply) = job(connection);
            failure = failure.or(failed);
            replies.push(reply);
            // A full disk can make SQLite roll back the whole transaction by itself.
            if connection.is_autocommit() {
                break;
            }
        }
        let committed = begun.and_then(|()| execute(connection, "COMMIT"));
        if !connection.is_autocommit() {
            drop(execute(connection, "ROLLBACK"));
        }
        let failure = failure.or(committed.clone().err());
        if failure.is_some() || connection.total_changes() != changes {
            report.send_replace(failure);
        }
        for reply in replies {
            reply(committed.clone());
        }
    }
}

/// Keeps one job's failure from undoing the others in its commit.
fn in_savepoint<T>(
    connection: &Connection,
    job: impl FnOnce(&Connection) -> Result<T, StoreError>,
) -> Result<T, StoreError> {
    // A savepoint copies each page that its job changes. With nothing to protect, undo it all.
    if connection.transaction_state(None::<&str>)? != TransactionState::Write
        && !connection.is_autocommit()
    {
        return job(connection).inspect_err(|_| drop(connection.execute_batch("ROLLBACK; BEGIN")));
    }
    execute(connection, "SAVEPOINT job")?;
    let done = job(connection);
    let undone = if done.is_err() { execute(connection, "ROLLBACK TO job") } else { Ok(()) };
    let released = undone.and_then(|()| execute(connection, "RELEASE job"));
    done.and_then(|done| released.map(|()| done))
}

fn execute(connection: &Connection, sql: &str) -> Result<(), StoreError> {
    connection.prepare_cached(sql)?.execute([])?;
    Ok(())
}
