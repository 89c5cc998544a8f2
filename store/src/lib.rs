//! The host's one SQLite database: durable commits, shared between concurrent writers.
//!
//! Each crate owns its tables and their migrations. This one only promises that when
//! [`Database::write`] returns, what it wrote has been through `fsync`.

mod changes;
mod json;
mod migrate;
mod retry;
mod writer;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

pub use changes::WrittenTables;
pub use json::Json;
pub use migrate::Schema;
pub use retry::until_stored;
use rusqlite::{Connection, ErrorCode, OpenFlags, ffi};
use tokio::sync::Semaphore;
use writer::Writer;

/// How many reports may scan the database at once.
const READERS: usize = 4;
const BUSY_PATIENCE: Duration = Duration::from_secs(5);

/// The database cannot be read or written.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// SQLite refused.
    #[error("the database failed: {0}")]
    Sqlite(Arc<rusqlite::Error>),
    /// The file, or its log, cannot grow.
    #[error("the database cannot be written: its disk is full")]
    Full,
    /// A page or a row holds what no release wrote.
    #[error(
        "the database is damaged ({0}), and has been left as it is; run `hansa restore FILE`, or \
         stop the host, move hansa.db away and run `hansa rejoin ADDRESS`"
    )]
    Damaged(String),
    /// A later release migrated it, or a build with more cargo features.
    #[error(
        "the database is from a newer Hansa, or one with more features (its {0} tables are at version {1}): upgrade"
    )]
    TooNew(String, usize),
    /// A reader keeps the old pages in the log.
    #[error("a long read, such as a backup, holds the database; try again when it has ended")]
    LongRead,
    /// The host is stopping.
    #[error("the database is closed")]
    Closed,
}

impl StoreError {
    /// See [`StoreError::Damaged`].
    pub fn damaged(cause: impl ToString) -> Self {
        Self::Damaged(cause.to_string())
    }
}

impl From<StoreError> for hansa_api::Error {
    fn from(error: StoreError) -> Self {
        Self::internal(error)
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::damaged(error),
            Some(ErrorCode::DiskFull) => Self::Full,
            // This is how a full disk shows when the database is opened.
            _ if error.sqlite_extended_error_code() == Some(ffi::SQLITE_IOERR_SHMSIZE) => {
                Self::Full
            }
            _ => Self::Sqlite(Arc::new(error)),
        }
    }
}

/// A handle to the database. It closes when the last handle is dropped.
#[derive(Clone)]
pub struct Database(Arc<Inner>);

struct Inner {
    path: PathBuf,
    writer: Writer,
    readers: Semaphore,
}

impl Database {
    /// Opens or makes the file, and brings each schema up to date.
    pub fn open(path: &Path, schemas: &[Schema]) -> Result<Self, StoreError> {
        let mut connection = Connection::open(path)?;
        connection.busy_timeout(BUSY_PATIENCE)?;
        connection.set_prepared_statement_cache_capacity(64);
        connection.pragma_update(None, "journal_mode", "WAL")?;
        connection.pragma_update(None, "synchronous", "FULL")?;
        // On macOS a plain fsync stops at the drive's cache.
        connection.pragma_update(None, "fullfsync", true)?;
        // Each job's savepoint would otherwise spill its journal to a temporary file.
        connection.pragma_update(None, "temp_store", "MEMORY")?;
        // Overwrites what is deleted within a page, which costs no further write.
        connection.pragma_update(None, "secure_delete", "FAST")?;
        migrate::apply(&mut connection, schemas)?;
        let writer = Writer::spawn(connection)?;
        Ok(Self(Arc::new(Inner { path: path.into(), writer, readers: Semaphore::new(READERS) })))
    }

    /// Runs `job` atomically and returns once it is on disk. Jobs run one at a time, so this also
    /// suits short reads. A job that was queued runs even if its caller stops waiting.
    pub async fn write<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Connection) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.0.writer.run(job).await
    }

    /// Queues `job` for the next commit, or for one within 50 ms. No later write reaches the disk
    /// before it, and every later read sees it. The future that this gives ends when it is on disk.
    pub async fn write_soon<T: Send + 'static, J>(
        &self,
        job: J,
    ) -> impl Future<Output = Result<T, StoreError>> + use<T, J>
    where
        J: FnOnce(&Connection) -> Result<T, StoreError> + Send + 'static,
    {
        self.0.writer.defer(job).await
    }

    /// Gives the space of deleted rows back to the disk, so that no free page still holds them.
    /// Writes wait meanwhile.
    pub async fn shrink(&self) -> Result<(), StoreError> {
        self.0.writer.shrink().await
    }

    /// The tables that are written from now on.
    pub fn written_tables(&self) -> WrittenTables {
        self.0.writer.changes.listen()
    }

    /// Why the last write failed, until a later one has succeeded.
    pub fn failure(&self) -> Option<StoreError> {
        self.0.writer.failure.borrow().clone()
    }

    /// Runs a long read on a snapshot, without holding up writers.
    pub async fn read<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Connection) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.0.writer.flush_deferred().await;
        let _turn = self.0.readers.acquire().await.map_err(|_| StoreError::Closed)?;
        let path = self.0.path.clone();
        let read = tokio::task::spawn_blocking(move || {
            let mut connection =
                Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
            let snapshot = connection.transaction()?;
            job(&snapshot)
        });
        read.await.map_err(|_| StoreError::Closed)?
    }
}

/// Writes a consistent copy of the database at `path`, which may be in use, to a new file.
pub fn snapshot(path: &Path, copy: &Path) -> Result<(), StoreError> {
    let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.busy_timeout(BUSY_PATIENCE)?;
    Ok(connection.execute("VACUUM INTO ?", [copy.to_string_lossy()]).map(drop)?)
}

/// The same copy in memory, for a disk that has no room. Unless the database `is_in_use`, it is
/// opened alone, since sharing it takes a further file.
pub fn snapshot_in_memory(path: &Path, is_in_use: bool) -> Result<Vec<u8>, StoreError> {
    let mut connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.busy_timeout(BUSY_PATIENCE)?;
    if !is_in_use {
        connection.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
    }
    connection.execute_batch("BEGIN")?;
    Ok(connection.serialize(rusqlite::MAIN_DB)?.to_vec())
}

/// Has SQLite read every page, and returns what is wrong with the first that is damaged.
pub fn check(db: &Connection) -> Result<(), StoreError> {
    let verdict: String = db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    if verdict == "ok" { Ok(()) } else { Err(StoreError::Damaged(verdict)) }
}

/// The same for a file that is not open, which it leaves as it is. It must be no newer than
/// `schemas`.
pub fn check_file(path: &Path, schemas: &[Schema]) -> Result<(), StoreError> {
    let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    check(&connection)?;
    migrate::versions(&connection, schemas).map(drop)
}

/// A database that goes when it is closed. It stays in memory until it outgrows SQLite's cache.
pub fn scratch(schemas: &[Schema]) -> Result<Connection, StoreError> {
    let mut connection = Connection::open("")?;
    migrate::apply(&mut connection, schemas)?;
    Ok(connection)
}
