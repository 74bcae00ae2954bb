//! One workspace's records, in a SQLite database.
//!
//! The journal has a *listing* of each folder as it was at the last scan, the content of every file that a listing or
//! a change refers to, and each turn's changes. It keeps no whole snapshot for a turn: the workspace before the turn
//! is the workspace now, with the turn's changes taken back.
//!
//! An isolated session's private copy has listings and changes of its own in the same journal. Methods take that
//! session's id as `copy`, or `None` for the workspace itself.

mod baseline;
mod blobs;
mod cleanup;
mod record;
mod ref_changes;
mod related;
mod seal;
mod shared_repository;
mod turns;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub(crate) use record::{Recorded, Writing};
use rusqlite::{Connection, TransactionBehavior};
pub use seal::Seal;
pub(crate) use turns::{Progress, TurnKey, TurnRow};

use crate::Snapshots;
use crate::error::Error;
use crate::git_objects::{AllObjects, GitObjects};
use crate::repository::Repository;
use crate::scan::Listings;
use crate::state::{Entry, State, bytes_of, path_of};

const DATABASE: &str = "journal.db";
/// How long to wait for another process's transaction, which may be recording a whole workspace.
const BUSY_TIMEOUT: Duration = Duration::from_secs(120);

/// `copy` is empty for the workspace itself. States and listings are encoded with `postcard`. Times are nanoseconds
/// since 1970. Each item takes the database to its next version.
const MIGRATIONS: [&str; 2] = ["
    CREATE TABLE listings (
        copy         TEXT NOT NULL,
        path         BLOB NOT NULL,
        is_installed INTEGER NOT NULL,
        entries      BLOB NOT NULL,
        PRIMARY KEY (copy, path)
    ) STRICT;
    -- A large file's content is a file beside the database, and its `content` is NULL.
    CREATE TABLE blobs (hash BLOB PRIMARY KEY, size INTEGER NOT NULL, content BLOB) STRICT;
    CREATE TABLE turns (
        key        INTEGER PRIMARY KEY AUTOINCREMENT,
        session    TEXT NOT NULL,
        id         TEXT NOT NULL,
        copy       TEXT NOT NULL,
        -- True from the start of a turn that has requirements, until it passes or a person accepts its changes.
        is_suspect INTEGER NOT NULL,
        progress   INTEGER NOT NULL DEFAULT 0,
        -- The progress that the session's model knows of.
        reported   INTEGER NOT NULL DEFAULT 0,
        wrote_at   INTEGER NOT NULL DEFAULT 0,
        UNIQUE (session, id)
    ) STRICT;
    CREATE TABLE changes (
        key          INTEGER PRIMARY KEY AUTOINCREMENT,
        turn         INTEGER NOT NULL REFERENCES turns ON DELETE CASCADE,
        copy         TEXT NOT NULL,
        path         BLOB NOT NULL,
        before       BLOB NOT NULL,
        after        BLOB NOT NULL,
        is_installed INTEGER NOT NULL,
        is_by_call   INTEGER NOT NULL,
        UNIQUE (turn, copy, path)
    ) STRICT;
    CREATE TABLE usage (large_bytes INTEGER NOT NULL, bytes_after_cleanup INTEGER NOT NULL) STRICT;
    INSERT INTO usage VALUES (0, 0);
    PRAGMA user_version = 1;
", "
    -- Whether the file was a reference file of one of the turn's checks.
    ALTER TABLE changes ADD is_reference INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE turns ADD has_ended INTEGER NOT NULL DEFAULT 0;
    -- `repository` is the workspace's at the last scan. `accepted_at` is when a person last ran `bowline accept`.
    CREATE TABLE workspace (repository BLOB, accepted_at INTEGER NOT NULL) STRICT;
    INSERT INTO workspace VALUES (NULL, 0);
    PRAGMA user_version = 2;
"];

pub(crate) struct Journal {
    connection: Connection,
    folder: PathBuf,
    workspace: PathBuf,
    snapshots: Snapshots,
    /// The journals of the folders above and below that have failed turns, once they have been opened.
    related: Vec<Journal>,
}

impl Journal {
    /// Opens a workspace's journal, and creates it if there is none.
    pub fn open(snapshots: &Snapshots, workspace: &Path) -> Result<Self, Error> {
        let folder = snapshots.journal_folder(workspace);
        snapshots.create_folder(&folder)?;
        let mut connection = Connection::open(folder.join(DATABASE))?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        // A rollback journal, unlike a write-ahead log, works on a file system that several nodes share.
        connection.execute_batch(
            "PRAGMA foreign_keys = on; PRAGMA journal_mode = truncate; PRAGMA cache_size = -32000",
        )?;
        if snapshots.is_scratch {
            connection.execute_batch("PRAGMA synchronous = off")?;
        }
        let version = |connection: &Connection| {
            connection.pragma_query_value(None, "user_version", |row| Ok(row.get::<_, u32>(0)? as usize))
        };
        if version(&connection)? < MIGRATIONS.len() {
            connection.execute_batch("PRAGMA auto_vacuum = full")?;
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            for migration in MIGRATIONS.iter().skip(version(&transaction)?) {
                transaction.execute_batch(migration)?;
            }
            transaction.commit()?;
        }
        if version(&connection)? > MIGRATIONS.len() {
            return Err(Error::TooNew(folder));
        }
        Ok(Self {
            connection,
            folder,
            workspace: workspace.to_owned(),
            snapshots: snapshots.clone(),
            related: Vec::new(),
        })
    }

    /// The folder of the workspace or of a copy.
    pub fn tree(&self, copy: Option<&str>) -> PathBuf {
        copy.map_or_else(|| self.workspace.clone(), |session| self.snapshots.copy_folder(session))
    }

    /// The workspace's repository, as the last scan found it.
    pub fn repository(&self) -> Result<Repository, Error> {
        let stored: Option<Vec<u8>> =
            self.connection.query_row("SELECT repository FROM workspace", [], |row| row.get(0))?;
        Ok(stored.map(|encoded| postcard::from_bytes(&encoded)).transpose()?.unwrap_or_default())
    }

    pub fn git_objects(&self) -> Result<AllObjects, Error> {
        let own = GitObjects {
            source: self.workspace.join(self.repository()?.common()).join("objects"),
            kept: self.folder.join("git-objects"),
            max_copied_bytes: self.snapshots.limits.file,
        };
        AllObjects::find(own, &self.folder.join("git-submodules"))
    }

    pub fn is_durable(&self) -> bool {
        !self.snapshots.is_scratch
    }

    /// Runs `work` as one transaction.
    fn write<T>(&self, work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        let transaction =
            rusqlite::Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)?;
        let result = work()?;
        transaction.commit()?;
        Ok(result)
    }

    fn listings(&self, copy: Option<&str>, includes_installed: bool) -> Result<Listings, Error> {
        let mut select = self.connection.prepare_cached(
            "SELECT path, entries, is_installed FROM listings WHERE copy = ? AND is_installed <= ?",
        )?;
        let rows = select.query_map((copy.unwrap_or_default(), includes_installed), |row| {
            Ok((row.get(0)?, (row.get(1)?, row.get(2)?)))
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    /// Every path at the last scan, apart from what rebuilt folders hold.
    pub fn states(&self, copy: Option<&str>) -> Result<Vec<(PathBuf, State)>, Error> {
        let mut states = Vec::new();
        for (folder, (encoded, _)) in self.listings(copy, false)? {
            let entries: Vec<Entry> = postcard::from_bytes(&encoded)?;
            states.extend(
                entries.into_iter().map(|entry| (path_of(&folder).join(path_of(&entry.name)), entry.state)),
            );
        }
        Ok(states)
    }

    /// The entries of one folder at the last scan, or `None` if it was not listed.
    pub fn listing(&self, copy: Option<&str>, folder: &Path) -> Result<Option<Vec<Entry>>, Error> {
        let mut select =
            self.connection.prepare_cached("SELECT entries FROM listings WHERE copy = ? AND path = ?")?;
        let mut rows = select.query((copy.unwrap_or_default(), bytes_of(folder)))?;
        let Some(row) = rows.next()? else { return Ok(None) };
        Ok(Some(postcard::from_bytes(&row.get::<_, Vec<u8>>(0)?)?))
    }

    /// What was at a path at the last scan.
    pub fn state(&self, copy: Option<&str>, path: &Path) -> Result<Option<State>, Error> {
        let Some((folder, name)) = path.parent().zip(path.file_name()) else { return Ok(None) };
        let entries = self.listing(copy, folder)?.unwrap_or_default();
        Ok(entries.into_iter().find(|entry| path_of(&entry.name) == name).map(|entry| entry.state))
    }

    /// Where an undo puts a large file or a rebuilt folder that the turn added, so that a redo can bring it back.
    pub fn set_aside_folder(&self, turn: TurnKey) -> PathBuf {
        self.folder.join("set-aside").join(turn.to_string())
    }
}
