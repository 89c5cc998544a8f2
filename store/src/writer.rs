//! The thread that owns the connection, and commits all waiting jobs with one `fsync`.

use std::thread::{self, JoinHandle};

use rusqlite::Connection;
use tokio::sync::{mpsc, oneshot};

use crate::StoreError;

const QUEUE: usize = 512;

/// Does its work, and returns what tells its caller once the commit is decided.
type Job = Box<dyn FnOnce(&Connection) -> Reply + Send>;
type Reply = Box<dyn FnOnce(Result<(), StoreError>)>;

pub(crate) struct Writer {
    // Dropped in this order: closing the queue ends the thread, which is then joined.
    jobs: mpsc::Sender<Job>,
    _thread: Joined,
}

struct Joined(Option<JoinHandle<()>>);

impl Drop for Joined {
    fn drop(&mut self) {
        // A job may own the last handle, and a thread cannot join itself.
        let other = self.0.take().filter(|writer| writer.thread().id() != thread::current().id());
        drop(other.map(JoinHandle::join));
    }
}

impl Writer {
    pub(crate) fn spawn(connection: Connection) -> Result<Self, StoreError> {
        let (jobs, mut queue) = mpsc::channel(QUEUE);
        let thread = thread::Builder::new().name("store".into()).spawn(move || {
            let mut batch = Vec::new();
            while queue.blocking_recv_many(&mut batch, QUEUE) > 0 {
                commit(&connection, batch.drain(..));
            }
        });
        Ok(Self { jobs, _thread: Joined(Some(thread.map_err(|_| StoreError::Closed)?)) })
    }

    pub(crate) async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Connection) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (reply, outcome) = oneshot::channel();
        let job: Job = Box::new(|connection| {
            let done = in_savepoint(connection, job);
            Box::new(|committed| drop(reply.send(done.and_then(|done| committed.map(|()| done)))))
        });
        self.jobs.send(job).await.map_err(|_| StoreError::Closed)?;
        outcome.await.map_err(|_| StoreError::Closed)?
    }
}

fn commit(connection: &Connection, mut jobs: impl ExactSizeIterator<Item = Job>) {
    while jobs.len() > 0 {
        // If this fails, each savepoint is a transaction of its own and the commit reports it.
        let begun = execute(connection, "BEGIN");
        let mut replies = Vec::new();
        for job in jobs.by_ref() {
            replies.push(job(connection));
            // A full disk can make SQLite roll back the whole transaction by itself.
            if connection.is_autocommit() {
                break;
            }
        }
        let committed = begun.and_then(|()| execute(connection, "COMMIT"));
        if !connection.is_autocommit() {
            drop(execute(connection, "ROLLBACK"));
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
