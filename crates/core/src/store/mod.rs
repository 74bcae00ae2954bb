//! The interface to the database that holds sessions. `bowline-store` implements it for SQLite and PostgreSQL.
//!
//! A [`Store`] holds, for each session, a [`SessionInfo`], an append-only log and some [`Document`]s. Any process may
//! read them. To append, a process must first become the session's only [`LogWriter`].

mod cluster;
mod document;
mod query;
mod scope;
mod session_info;
mod tokens;

use async_trait::async_trait;
pub use cluster::{Cluster, Holder};
pub use document::{Document, DocumentId, DocumentKind, RawDocument, Stored};
pub use query::{Cursor, Page, Relation, SessionPage, SessionQuery};
pub use scope::Scope;
pub use session_info::{Lineage, MAX_NAME_BYTES, SessionInfo, fresh_id, stored_name};
pub use tokens::{ApiToken, NoFunds, TokenChange, Tokens};
use tokio_util::sync::CancellationToken;

use crate::EventReader;
use crate::log::Entry;

/// A database of sessions. Many processes may share one.
#[async_trait]
pub trait Store: Send + Sync {
    /// Adds a session whose log starts with `entries`, all or nothing. A name that is already
    /// another session's name or id is [`StoreError::NameTaken`].
    async fn create(&self, session: &SessionInfo, entries: &[Entry]) -> Result<(), StoreError>;

    /// The session with this id or, failing that, this [`stored_name`].
    async fn find(&self, id_or_name: &str) -> Result<Option<SessionInfo>, StoreError>;

    /// One page of the sessions that match `query`, the most recently updated first.
    async fn sessions(&self, query: &SessionQuery, page: Page) -> Result<SessionPage, StoreError>;

    /// How many sessions match `query`.
    async fn count_sessions(&self, query: &SessionQuery) -> Result<usize, StoreError>;

    /// Up to `limit` entries that follow entry number `after`, in order. A log's first entry is number 1.
    async fn read(&self, id: &str, after: u64, limit: usize) -> Result<Vec<Entry>, StoreError> {
        Ok(self.read_page(id, after, limit, usize::MAX).await?.entries)
    }

    /// Like [`read`](Self::read), but the page ends with the entry that takes its stored size past `max_bytes`.
    async fn read_page(
        &self,
        id: &str,
        after: u64,
        limit: usize,
        max_bytes: usize,
    ) -> Result<EntryPage, StoreError>;

    /// The number of the log's last entry, or 0 if the log is empty.
    async fn head(&self, id: &str) -> Result<u64, StoreError>;

    /// Records that the session's folder has moved.
    async fn move_workspace(&self, id: &str, workspace: &std::path::Path) -> Result<(), StoreError>;

    /// Makes the caller the session's only writer, until the result is released or dropped, or this process dies.
    async fn lock(&self, id: &str) -> Result<Box<dyn LogWriter>, StoreError>;

    /// Whether a live process is the session's writer.
    async fn is_locked(&self, id: &str) -> Result<bool, StoreError>;

    /// Deletes a session and all the subagents below it, with their logs and documents. If any of them has a writer,
    /// this deletes nothing and returns [`StoreError::Busy`].
    async fn delete(&self, id: &str) -> Result<(), StoreError>;

    /// Stores a document durably, or removes it if `body` is `None`. A document that replaces another keeps that
    /// one's place in the order. Outside a store, use the typed methods such as `put_document`.
    ///
    /// A store with leases refuses a writer that has lost the session. It also refuses a change to a
    /// [writer-only](DocumentKind::is_writer_only) document from any process but the writer.
    async fn write_raw_document(&self, id: DocumentId<'_>, body: Option<&str>) -> Result<(), StoreError>;

    /// Like [`write_raw_document`](Self::write_raw_document), but only if the stored text is `expected`, where `None`
    /// expects no document. Returns whether it was. If several processes race to change one text, one succeeds.
    async fn write_raw_document_if(
        &self,
        id: DocumentId<'_>,
        expected: Option<&str>,
        body: Option<&str>,
    ) -> Result<bool, StoreError>;

    /// The text of one document, or `None` if there is no such document or no such session.
    async fn raw_document(&self, id: DocumentId<'_>) -> Result<Option<String>, StoreError>;

    /// The documents of one kind, oldest first: those of one session, or with `None` those of all sessions.
    async fn raw_documents(
        &self,
        kind: DocumentKind,
        session: Option<&str>,
    ) -> Result<Vec<RawDocument>, StoreError>;

    /// Fails if a write would fail now, or one has just failed, because the disk is full or the database is locked.
    async fn check_writable(&self) -> Result<(), StoreError> {
        Ok(())
    }

    /// How many of this process's writes have failed.
    fn failed_writes(&self) -> FailedWrites {
        FailedWrites::default()
    }

    fn tokens(&self) -> &dyn Tokens;

    /// The servers that share this store.
    fn cluster(&self) -> &dyn Cluster;
}

/// Consecutive entries of a log.
pub struct EntryPage {
    pub entries: Vec<Entry>,
    /// Whether the page reached one of its limits, so that more entries may follow.
    pub is_full: bool,
}

/// Counts of failed writes, by their cause.
#[derive(Clone, Copy, Debug, Default)]
pub struct FailedWrites {
    pub full: u64,
    pub locked: u64,
    pub unavailable: u64,
}

/// The right to append to one session's log.
#[async_trait]
pub trait LogWriter: Send + Sync {
    /// Stores all of the entries durably, or none of them. Their numbers must continue the log.
    ///
    /// The same transaction updates what [queries](SessionQuery) select by: the session's `updated_at`, whether a
    /// turn is open, and the last outcome. It also charges the entries' cost to the session's token.
    async fn append(&mut self, entries: &[Entry]) -> Result<(), StoreError>;

    /// The token that pays for the session. Like a write, this retries through an outage for as long as the lease
    /// lasts.
    async fn payer(&self) -> Result<Option<ApiToken>, StoreError>;

    /// A token that is cancelled once another writer may take the session. Nothing more is stored after that.
    ///
    /// Each call checks the clock, so a process that was paused learns of the loss before it acts. The caller may
    /// cancel the token itself, to give up the right to write.
    fn lost(&self) -> CancellationToken;

    /// Frees the session. Dropping the writer frees it too, but other processes may see that a moment later.
    async fn release(self: Box<Self>) {}
}

/// Why a store could not do what was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[warn(missing_docs)]
pub enum StoreError {
    /// No session has this id or name.
    #[error("there is no session {0:?}; `bowline sessions list` shows them")]
    NotFound(String),
    /// Another session has this name.
    #[error("a session named {0:?} exists already")]
    NameTaken(String),
    /// This text is not allowed as a session's name.
    #[error("{0:?} cannot name a session: use 1 to {MAX_NAME_BYTES} bytes, without control characters")]
    InvalidName(String),
    /// Another process is this session's writer.
    #[error("session {0} is in use by another run; wait for it, or work on a copy (`bowline sessions fork`)")]
    Busy(String),
    /// This process is no longer this session's writer.
    #[error("the lease on session {0} has ended, so another process may go on with it")]
    LeaseLost(String),
    /// The disk is full.
    #[error("the disk that holds {place} is full; free some space and resume the session")]
    Full {
        /// The store's path, or its address without credentials.
        place: String,
    },
    /// Another program keeps the database locked.
    #[error("{place} is locked by another program; close it and try again")]
    Locked {
        /// The store's path, or its address without credentials.
        place: String,
    },
    /// A later version of Bowline has migrated the store to a format that this version does not know.
    #[error("{place} has format {found}, and this Bowline reads up to format {supported}; upgrade Bowline")]
    TooNew {
        /// The store's path, or its address without credentials.
        place: String,
        /// The store's format.
        found: u32,
        /// The latest format that this version reads.
        supported: u32,
    },
    /// An entry cannot be read, or could not be read back if it were stored.
    #[error("entry {seq} of session {session} cannot be read: {cause}")]
    BadEntry {
        /// The session's id.
        session: String,
        /// The entry's number.
        seq: u64,
        /// What is wrong.
        cause: String,
    },
    /// The database cannot be reached, or it refused the request.
    #[error("{place} cannot be used: {cause}")]
    Unavailable {
        /// The store's path, or its address without credentials.
        place: String,
        /// What is wrong.
        cause: String,
    },
}

/// How many entries [`read_log`] asks for at a time.
const ENTRIES_PER_READ: usize = 4096;
/// How many entries [`event_reader_after`] holds at a time.
const ENTRIES_PER_LOOK_BACK: u64 = 16;

/// A reader for the entries that follow entry number `after`. It looks back in the log for the turn that is open there.
pub async fn event_reader_after(store: &dyn Store, id: &str, after: u64) -> Result<EventReader, StoreError> {
    let mut end = after;
    while end > 0 {
        let start = end.saturating_sub(ENTRIES_PER_LOOK_BACK);
        if let Some(reader) = EventReader::after(&store.read(id, start, (end - start) as usize).await?) {
            return Ok(reader);
        }
        end = start;
    }
    Ok(EventReader::default())
}

/// Reads a session's whole log, without becoming its writer.
pub async fn read_log(store: &dyn Store, id: &str) -> Result<Vec<Entry>, StoreError> {
    let mut entries: Vec<Entry> = Vec::new();
    loop {
        let page = store.read(id, entries.last().map_or(0, |entry| entry.seq), ENTRIES_PER_READ).await?;
        let is_last = page.len() < ENTRIES_PER_READ;
        entries.extend(page);
        if is_last {
            return Ok(entries);
        }
    }
}
