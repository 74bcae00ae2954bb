//! The connections to the SQLite file, and running transactions on them from async code.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bowline_core::store::StoreError;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, TransactionBehavior};
use tempfile::TempDir;
use tokio::sync::Mutex;
use tracing::debug;

use super::failure::Failure;
use super::files::create_database;
use super::schema::{MIGRATIONS, migrate, pending};
use super::wait::{BUSY_LIMIT, retry_while_busy};
use crate::diagnostics::WriteFailures;

/// The size to which the write-ahead log shrinks again after a large entry.
const WAL_BYTES_KEPT: u32 = 8 << 20;
/// How long emptying the write-ahead log waits for those who are reading it.
const CHECKPOINT_WAIT: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub(super) enum Access {
    Read,
    Write,
}

/// Two connections to one file. Reads have their own, so that they go on while a write waits for another process.
#[derive(Clone)]
pub(super) struct Database {
    pub path: PathBuf,
    pub failures: Arc<WriteFailures>,
    reader: Arc<Mutex<Connection>>,
    /// `None` if the store can only be read.
    writer: Option<Arc<Mutex<Connection>>>,
    /// The folder of the migrated copy that is read in the store's place, if there is one.
    _copy: Option<Arc<TempDir>>,
}

impl Database {
    pub fn open(path: &Path) -> Result<Self, Failure> {
        create_database(path)?;
        let had_wal = has_wal(path);
        // SQLite does not wait by itself when two processes turn on the write-ahead log at once.
        let writer = retry_while_busy(|time_left| {
            let mut writer = connect(path)?;
            writer.busy_timeout(time_left)?;
            // A store that is refused must stay untouched. Closing the connection would otherwise checkpoint a
            // write-ahead log that another process left behind.
            writer.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, had_wal)?;
            prepare_for_writing(&writer)?;
            migrate(&mut writer, MIGRATIONS)?;
            writer.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
            Ok(writer)
        })?;
        Ok(Self::new(path, shared(connect(path)?), Some(shared(writer))))
    }

    /// Opens a database on a disk that has no room for the index of its write-ahead log. The index is kept in memory
    /// instead, so no other process can use the database meanwhile.
    pub fn open_alone(path: &Path) -> Result<Self, Failure> {
        let connection = connect(path)?;
        connection.busy_timeout(BUSY_LIMIT)?;
        connection.pragma_update(None, "locking_mode", "exclusive")?;
        prepare_for_writing(&connection)?;
        if !pending(&connection, MIGRATIONS)?.is_empty() {
            return Self::open_migrated_copy(path, &connection);
        }
        let connection = shared(connection);
        Ok(Self::new(path, connection.clone(), Some(connection)))
    }

    /// Opens a database in a folder that cannot be written.
    pub fn open_read_only(path: &Path) -> Result<Self, Failure> {
        // Without a write-ahead log no process has the database open, and SQLite must be told not to create one.
        let mode = if has_wal(path) { "mode=ro" } else { "immutable=1" };
        let uri =
            format!("file:{}?{mode}", percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC));
        let flags =
            OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(uri, flags)?;
        if !pending(&connection, MIGRATIONS)?.is_empty() {
            return Self::open_migrated_copy(path, &connection);
        }
        Ok(Self::new(path, shared(connection), None))
    }

    /// Reads an older format that cannot be migrated where it is, from a temporary copy.
    fn open_migrated_copy(path: &Path, original: &Connection) -> Result<Self, Failure> {
        let folder = tempfile::tempdir()?;
        let copy_path = folder.path().join("copy.db");
        create_database(&copy_path)?;
        original.execute("VACUUM INTO ?", [copy_path.to_string_lossy()])?;
        let mut copy = connect(&copy_path)?;
        migrate(&mut copy, MIGRATIONS)?;
        Ok(Self { _copy: Some(Arc::new(folder)), ..Self::new(path, shared(copy), None) })
    }

    fn new(path: &Path, reader: Arc<Mutex<Connection>>, writer: Option<Arc<Mutex<Connection>>>) -> Self {
        Self { path: path.to_owned(), failures: Arc::default(), reader, writer, _copy: None }
    }

    pub fn is_read_only(&self) -> bool {
        self.writer.is_none()
    }

    fn writer(&self) -> Result<&Arc<Mutex<Connection>>, StoreError> {
        let cause = "it can only be read, because its folder is not writable or has no room to migrate it";
        self.writer.as_ref().ok_or_else(|| Failure::Unusable(cause.to_owned()).at(&self.path))
    }

    /// Moves the write-ahead log into the database and frees its space, if that is possible now.
    pub async fn empty_wal(&self) {
        let Some(writer) = self.writer.clone() else { return };
        let writer = writer.lock_owned().await;
        let checkpoint = move || {
            writer.busy_timeout(CHECKPOINT_WAIT)?;
            Ok(writer.pragma(None, "wal_checkpoint", "truncate", |_| Ok(()))?)
        };
        if let Err(error) = run_blocking(&self.path, checkpoint).await {
            debug!(%error, "could not empty the write-ahead log");
        }
    }

    /// Runs a write transaction for one session, and logs it if the database fails.
    pub async fn write<T: Send + 'static>(
        &self,
        session: &str,
        work: impl FnOnce(&Connection) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.run(Access::Write, work).await.inspect_err(|error| self.failures.record(session, error))
    }

    /// Runs `work` in one transaction, which is rolled back if it fails.
    ///
    /// The time spent queueing behind this process's other operations counts towards [`BUSY_LIMIT`]. Otherwise each
    /// operation in the queue would wait the whole limit in turn.
    pub async fn run<T: Send + 'static>(
        &self,
        access: Access,
        work: impl FnOnce(&Connection) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (connection, behavior) = match access {
            Access::Read => (&self.reader, TransactionBehavior::Deferred),
            Access::Write => (self.writer()?, TransactionBehavior::Immediate),
        };
        let start = Instant::now();
        let mut connection = Arc::clone(connection).lock_owned().await;
        run_blocking(&self.path, move || {
            connection.busy_timeout(BUSY_LIMIT.saturating_sub(start.elapsed()))?;
            let transaction = connection.transaction_with_behavior(behavior)?;
            // A later version of Bowline may have migrated the store since it was opened.
            pending(&transaction, MIGRATIONS)?;
            let value = work(&transaction)?;
            transaction.commit()?;
            Ok(value)
        })
        .await
    }
}

fn prepare_for_writing(connection: &Connection) -> rusqlite::Result<()> {
    connection.pragma_update(None, "synchronous", "full")?;
    connection.pragma_update(None, "foreign_keys", true)?;
    connection.pragma_update(None, "journal_size_limit", WAL_BYTES_KEPT)
}

fn has_wal(path: &Path) -> bool {
    path.with_extension("db-wal").exists()
}

fn shared(connection: Connection) -> Arc<Mutex<Connection>> {
    Arc::new(Mutex::new(connection))
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)
}

/// Runs `work` on a thread that may block. An error names `path`.
pub(super) async fn run_blocking<T: Send + 'static>(
    path: &Path,
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, StoreError> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome
        .unwrap_or_else(|error| Err(Failure::Unusable(error.to_string())))
        .map_err(|failure| failure.at(path))
}
