//! The connections to the SQLite file, and running transactions on them from async code.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use bowline_core::store::StoreError;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, TransactionBehavior};
use tokio::sync::Mutex;

use super::failure::Failure;
use super::files::create_database;
use super::schema::{MIGRATIONS, migrate, pending};
use super::wait::{BUSY_LIMIT, retry_while_busy};
use crate::diagnostics::WriteFailures;

/// The size to which the write-ahead log shrinks again after a large entry.
const WAL_BYTES_KEPT: u32 = 8 << 20;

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
    writer: Arc<Mutex<Connection>>,
}

impl Database {
    pub fn open(path: &Path) -> Result<Self, Failure> {
        create_database(path)?;
        let had_wal = path.with_extension("db-wal").exists();
        // SQLite does not wait by itself when two processes turn on the write-ahead log at once.
        let writer = retry_while_busy(|time_left| {
            let mut writer = connect(path)?;
            writer.busy_timeout(time_left)?;
            // A store that is refused must stay untouched. Closing the connection would otherwise checkpoint a
            // write-ahead log that another process left behind.
            writer.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, had_wal)?;
            writer.pragma_update(None, "synchronous", "full")?;
            writer.pragma_update(None, "foreign_keys", true)?;
            writer.pragma_update(None, "journal_size_limit", WAL_BYTES_KEPT)?;
            migrate(&mut writer, MIGRATIONS)?;
            writer.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
            Ok(writer)
        })?;
        let shared = |connection| Arc::new(Mutex::new(connection));
        Ok(Self {
            path: path.to_owned(),
            failures: Arc::default(),
            reader: shared(connect(path)?),
            writer: shared(writer),
        })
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
            Access::Write => (&self.writer, TransactionBehavior::Immediate),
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
