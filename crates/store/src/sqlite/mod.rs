//! The store on one SQLite file, shared by any number of processes on one machine.

mod cluster;
mod database;
mod deletion;
mod documents;
mod failure;
mod files;
mod locks;
mod reserve;
mod schema;
mod sessions;
mod tokens;
mod wait;

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use bowline_core::log::Entry;
use bowline_core::store::{
    ApiToken, Cluster, DocumentId, DocumentKind, EntryPage, FailedWrites, LogWriter, Page, RawDocument,
    SessionInfo, SessionPage, SessionQuery, Store, StoreError, Tokens,
};
use tokio_util::sync::CancellationToken;

use self::database::{Access, Database, run_blocking};
use self::documents::OwnedDocumentId;
use self::failure::Failure;
use self::locks::{FileLock, Locks};
use self::reserve::Reserve;
use crate::query::{Dialect, Statement};
use crate::{Bundle, Portable};

const DATABASE_FILE: &str = "sessions.db";
const LOCK_FOLDER: &str = "locks";

/// A store in a folder, which holds the database file and the writers' locks. Clones share their connections.
#[derive(Clone)]
pub struct SqliteStore {
    database: Database,
    locks: Arc<Locks>,
    reserve: Reserve,
    inherited: cluster::InheritedSessions,
}

impl SqliteStore {
    /// Opens the store in `state_dir`, and creates or migrates it if needed. This blocks the thread, and so does
    /// dropping the last clone.
    pub fn open(state_dir: &Path) -> Result<Self, StoreError> {
        // An absolute path stays valid when the working directory changes, and SQLite cannot take it for a `file:` URI.
        let folder = std::path::absolute(state_dir)
            .and_then(|folder| files::create_private_folder(&folder).map(|()| folder))
            .map_err(|error| Failure::from(error).at(state_dir))?;
        let path = folder.join(DATABASE_FILE);
        let store = Self::new(&folder, Database::open(&path).map_err(|failure| failure.at(&path))?);
        store.reserve.fill();
        Ok(store)
    }

    /// Opens an existing store for a short command, even if its disk is full or read-only. On a full disk, no other
    /// process may be able to use the store until this one is dropped.
    pub fn open_existing(state_dir: &Path) -> Result<Self, StoreError> {
        let folder = std::path::absolute(state_dir).map_err(|error| Failure::from(error).at(state_dir))?;
        let path = folder.join(DATABASE_FILE);
        let is_writable = |path: &Path| rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok();
        let database = if is_writable(&folder) && is_writable(&path) {
            match Database::open(&path) {
                Err(failure) if failure.is_full() => Database::open_alone(&path),
                opened => opened,
            }
        } else {
            Database::open_read_only(&path)
        };
        Ok(Self::new(&folder, database.map_err(|failure| failure.at(&path))?))
    }

    fn new(folder: &Path, database: Database) -> Self {
        Self {
            database,
            locks: Arc::new(Locks { folder: folder.join(LOCK_FOLDER) }),
            reserve: Reserve::in_folder(folder),
            inherited: Default::default(),
        }
    }

    /// Frees the disk space that the store holds back for deleting sessions. A backup has no use for it.
    pub fn release_reserve(&self) {
        self.reserve.release();
    }

    /// Whether the folder holds a store.
    pub fn is_in(folder: &Path) -> bool {
        folder.join(DATABASE_FILE).exists()
    }

    /// The database file.
    pub fn path(&self) -> &Path {
        &self.database.path
    }

    /// Runs `work` on the lock files, on a thread that may block.
    async fn with_locks<T: Send + 'static>(
        &self,
        id: &str,
        work: impl FnOnce(&Locks, &str) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, StoreError> {
        let locks = Arc::clone(&self.locks);
        let id = id.to_owned();
        run_blocking(&self.locks.folder, move || work(&locks, &id)).await
    }

    /// Takes a session's lock, and only then checks that the session exists, so that it cannot be deleted in between.
    async fn claim(&self, id: &str) -> Result<FileLock, StoreError> {
        let lock = self.with_locks(id, Locks::take).await?;
        let locks = Arc::clone(&self.locks);
        let id = id.to_owned();
        let check = move |db: &_| match sessions::key(db, &id) {
            Err(missing @ Failure::Store(StoreError::NotFound(_))) => {
                locks.remove(&id, Some(lock));
                Err(missing)
            }
            found => found.map(|_| lock),
        };
        self.database.run(Access::Read, check).await
    }
}

impl std::fmt::Debug for SqliteStore {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_tuple("SqliteStore").field(&self.path()).finish()
    }
}

#[async_trait]
impl Store for SqliteStore {
    async fn create(&self, session: &SessionInfo, entries: &[Entry]) -> Result<(), StoreError> {
        self.import(Bundle::new(session, entries)?).await
    }

    async fn find(&self, id_or_name: &str) -> Result<Option<SessionInfo>, StoreError> {
        let id_or_name = id_or_name.to_owned();
        self.database.run(Access::Read, move |db| sessions::find(db, &id_or_name)).await
    }

    async fn sessions(&self, query: &SessionQuery, page: Page) -> Result<SessionPage, StoreError> {
        let statement = Statement::page(Dialect::Sqlite, query, page);
        self.database.run(Access::Read, move |db| sessions::page(db, &statement, page)).await
    }

    async fn count_sessions(&self, query: &SessionQuery) -> Result<usize, StoreError> {
        let statement = Statement::count(Dialect::Sqlite, query);
        self.database.run(Access::Read, move |db| sessions::count(db, &statement)).await
    }

    async fn read_page(
        &self,
        id: &str,
        after: u64,
        limit: usize,
        max_bytes: usize,
    ) -> Result<EntryPage, StoreError> {
        let id = id.to_owned();
        self.database.run(Access::Read, move |db| sessions::read(db, &id, after, limit, max_bytes)).await
    }

    async fn head(&self, id: &str) -> Result<u64, StoreError> {
        let id = id.to_owned();
        self.database.run(Access::Read, move |db| sessions::head(db, sessions::key(db, &id)?)).await
    }

    async fn move_workspace(&self, id: &str, workspace: &Path) -> Result<(), StoreError> {
        let session = id.to_owned();
        let workspace = workspace.to_owned();
        self.database.write(id, move |db: &_| sessions::move_workspace(db, &session, &workspace)).await
    }

    async fn lock(&self, id: &str) -> Result<Box<dyn LogWriter>, StoreError> {
        let lock = Arc::new(self.claim(id).await?);
        Ok(Box::new(Writer {
            lock,
            id: id.to_owned(),
            database: self.database.clone(),
            reserve: self.reserve.clone(),
            lost: CancellationToken::new(),
            inherited: self.inherited.clone(),
        }))
    }

    async fn write_raw_document(&self, id: DocumentId<'_>, body: Option<&str>) -> Result<(), StoreError> {
        let owned = OwnedDocumentId::from(id);
        let body = body.map(str::to_owned);
        let write =
            move |db: &_| documents::set(db, sessions::key(db, &owned.session)?, &owned, body.as_deref());
        self.database.write(id.session, write).await
    }

    async fn write_raw_document_if(
        &self,
        id: DocumentId<'_>,
        expected: Option<&str>,
        body: Option<&str>,
    ) -> Result<bool, StoreError> {
        let owned = OwnedDocumentId::from(id);
        let expected = expected.map(str::to_owned);
        let body = body.map(str::to_owned);
        let write = move |db: &_| {
            let session = sessions::key(db, &owned.session)?;
            let is_expected = documents::get(db, &owned)? == expected;
            if is_expected {
                documents::set(db, session, &owned, body.as_deref())?;
            }
            Ok(is_expected)
        };
        self.database.write(id.session, write).await
    }

    async fn raw_document(&self, id: DocumentId<'_>) -> Result<Option<String>, StoreError> {
        let owned = OwnedDocumentId::from(id);
        self.database.run(Access::Read, move |db| documents::get(db, &owned)).await
    }

    async fn raw_documents(
        &self,
        kind: DocumentKind,
        session: Option<&str>,
    ) -> Result<Vec<RawDocument>, StoreError> {
        let session = session.map(str::to_owned);
        self.database.run(Access::Read, move |db| documents::list(db, kind, session.as_deref())).await
    }

    async fn check_writable(&self) -> Result<(), StoreError> {
        self.database.failures.ensure_not_full()?;
        let reserve = self.reserve.clone();
        // This takes the write lock and changes nothing.
        self.database.run(Access::Write, move |_| Ok(reserve.ensure_disk_has_room()?)).await
    }

    fn failed_writes(&self) -> FailedWrites {
        self.database.failures.counts()
    }

    fn tokens(&self) -> &dyn Tokens {
        self
    }

    fn cluster(&self) -> &dyn Cluster {
        self
    }

    async fn is_locked(&self, id: &str) -> Result<bool, StoreError> {
        self.with_locks(id, Locks::is_taken).await
    }

    async fn delete(&self, id: &str) -> Result<(), StoreError> {
        self.delete_making_room(id).await
    }
}

#[async_trait]
impl Portable for SqliteStore {
    fn is_read_only(&self) -> bool {
        self.database.is_read_only()
    }

    async fn session_ids(&self) -> Result<Vec<String>, StoreError> {
        self.database.run(Access::Read, sessions::ids).await
    }

    async fn export(&self, id: &str) -> Result<Bundle, StoreError> {
        let id = id.to_owned();
        self.database.run(Access::Read, move |db| sessions::export(db, &id)).await
    }

    async fn import(&self, bundle: Bundle) -> Result<(), StoreError> {
        let id = bundle.info.id.clone();
        self.database.write(&id, move |db| sessions::import(db, &bundle)).await
    }
}

struct Writer {
    lock: Arc<FileLock>,
    id: String,
    database: Database,
    reserve: Reserve,
    /// A file lock cannot be lost, so only the caller cancels this.
    lost: CancellationToken,
    inherited: cluster::InheritedSessions,
}

impl Drop for Writer {
    fn drop(&mut self) {
        if self.lost.is_cancelled() {
            self.inherited.add(&self.id);
        }
    }
}

#[async_trait]
impl LogWriter for Writer {
    fn lost(&self) -> CancellationToken {
        self.lost.clone()
    }

    async fn append(&mut self, entries: &[Entry]) -> Result<(), StoreError> {
        if self.lost.is_cancelled() {
            return Err(StoreError::LeaseLost(self.id.clone()));
        }
        let lock = Arc::clone(&self.lock);
        let id = self.id.clone();
        let entries = entries.to_vec();
        let reserve = self.reserve.clone();
        // The transaction returns the lock, so that it is held until the commit even if the caller stops waiting.
        let append = move |db: &_| {
            reserve.ensure_disk_has_room()?;
            sessions::append(db, &id, &entries).map(|()| lock)
        };
        self.database.write(&self.id, append).await?;
        Ok(())
    }

    async fn payer(&self) -> Result<Option<ApiToken>, StoreError> {
        let id = self.id.clone();
        self.database.run(Access::Read, move |db| tokens::payer(db, &id)).await
    }
}

#[cfg(test)]
mod tests {
    use bowline_core::log::Record;

    use super::*;

    /// SQLite's page limit belongs to a connection, so no test outside the crate can set it.
    #[tokio::test]
    async fn a_full_database_loses_nothing_and_the_writer_goes_on() {
        let folder = tempfile::tempdir().unwrap();
        let store = SqliteStore::open(folder.path()).unwrap();
        let session = SessionInfo::new(None, "/").unwrap();
        store.create(&session, &[]).await.unwrap();
        let mut writer = store.lock(&session.id).await.unwrap();
        let entry = |(seq, size)| Entry {
            seq,
            at: session.created_at,
            record: Record::Notice { text: "x".repeat(size) },
        };
        let entries = [(1, 1), (2, 200_000), (3, 1), (4, 200_000)].map(entry);
        let limit_pages = |pages: u32| {
            store
                .database
                .run(Access::Write, move |db| Ok(db.pragma_update(None, "max_page_count", pages)?))
        };
        writer.append(&entries[..2]).await.unwrap();

        limit_pages(1).await.unwrap();
        let error = writer.append(&entries[2..]).await.unwrap_err();
        assert!(matches!(&error, StoreError::Full { place } if Path::new(place) == store.path()), "{error}");
        assert_eq!(store.read(&session.id, 0, 9).await.unwrap().len(), 2);

        limit_pages(10_000).await.unwrap();
        writer.append(&entries[2..]).await.unwrap();
        assert_eq!(store.read(&session.id, 0, 9).await.unwrap(), entries);
    }
}
