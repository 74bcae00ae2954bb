//! Where session logs are kept.

use std::path::PathBuf;

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::log::Entry;

/// The longest session name, in bytes.
pub const MAX_NAME_BYTES: usize = 128;

/// A subagent's id is its parent's, this mark and a few letters. No crash can part it from its parent.
const CHILD_MARK: char = '-';

/// Keeps sessions. Many processes may share one store.
#[async_trait]
pub trait Store: Send + Sync {
    /// Adds a session whose log starts with `entries`, all or nothing. A name that is already
    /// another session's name or id is [`StoreError::NameTaken`].
    async fn create(&self, session: &SessionInfo, entries: &[Entry]) -> Result<(), StoreError>;

    /// The session with this id or, failing that, this name.
    async fn find(&self, id_or_name: &str) -> Result<Option<SessionInfo>, StoreError>;

    /// Every session, the most recently updated first.
    async fn list(&self) -> Result<Vec<SessionInfo>, StoreError>;

    /// Up to `limit` entries that follow `after`, in order. The first entry is number 1.
    async fn read(&self, id: &str, after: u64, limit: usize) -> Result<Vec<Entry>, StoreError>;

    /// Becomes the session's one writer until the result is dropped or this process dies.
    async fn lock(&self, id: &str) -> Result<Box<dyn LogWriter>, StoreError>;

    /// Whether a live process is the session's writer.
    async fn is_locked(&self, id: &str) -> Result<bool, StoreError>;

    /// Removes a session and its log, unless it has a writer.
    async fn delete(&self, id: &str) -> Result<(), StoreError>;

    /// Puts a document in a slot durably, or with `None` empties it. One that replaces another keeps
    /// its place. This needs no lock.
    async fn shelve(&self, slot: Slot<'_>, body: Option<&str>) -> Result<(), StoreError>;

    /// Does the same only if the slot holds `expected`, and says whether it did. Of several processes
    /// that expect the same, one succeeds.
    async fn shelve_if(
        &self,
        slot: Slot<'_>,
        expected: Option<&str>,
        body: Option<&str>,
    ) -> Result<bool, StoreError>;

    /// A shelf's documents, of one session or of all, the oldest first.
    async fn shelved(&self, shelf: Shelf, session: Option<&str>) -> Result<Vec<Shelved>, StoreError>;
}

/// The kinds of small JSON document that a session has beside its log. Unlike entries they can change,
/// and any process can write them. They go with their session, and a fork gets none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shelf {
    /// Prompts whose outcome is not in the log yet.
    Queue,
    /// What the session publishes for others.
    Facts,
    /// Its leave to ask the helper.
    Consent,
    /// What people have spent on questions about it.
    HelperSpend,
    /// What its creator chose for a session, such as the model.
    Settings,
    /// What to say about background jobs if their writer dies.
    Jobs,
    /// Prompts for set times.
    Schedules,
    /// What each turn that was submitted with an idempotency key asked for, as a hash.
    Requests,
}

impl Shelf {
    /// Its name in the store.
    pub fn name(self) -> &'static str {
        match self {
            Self::Queue => "queue",
            Self::Facts => "facts",
            Self::Consent => "consent",
            Self::HelperSpend => "helper_spend",
            Self::Settings => "settings",
            Self::Jobs => "jobs",
            Self::Schedules => "schedules",
            Self::Requests => "requests",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Slot<'a> {
    pub shelf: Shelf,
    /// The session's id.
    pub session: &'a str,
    pub key: &'a str,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shelved {
    pub session: String,
    pub key: String,
    pub body: String,
}

/// The right to append to one session's log.
#[async_trait]
pub trait LogWriter: Send + Sync {
    /// Stores all of the entries durably or none, and makes the last one's time the session's
    /// `updated_at`. Their numbers must continue the log.
    async fn append(&mut self, entries: &[Entry]) -> Result<(), StoreError>;
}

/// What identifies a session.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SessionInfo {
    /// Generated, and never reused.
    pub id: String,
    /// Chosen by a person, and unique in its store.
    pub name: Option<String>,
    /// The folder that it works in.
    pub workspace: PathBuf,
    /// When it was made.
    pub created_at: Timestamp,
    /// When its log last grew.
    pub updated_at: Timestamp,
}

impl SessionInfo {
    /// A session that is not stored yet, with a fresh id.
    pub fn new(name: Option<String>, workspace: impl Into<PathBuf>) -> Result<Self, StoreError> {
        if let Some(name) = &name
            && (name.trim().is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control))
        {
            return Err(StoreError::InvalidName(name.clone()));
        }
        let now = Timestamp::now();
        Ok(Self { id: fresh_id(), name, workspace: workspace.into(), created_at: now, updated_at: now })
    }

    /// The id of the session that started it, if it is a subagent.
    pub fn parent(&self) -> Option<&str> {
        self.id.rsplit_once(CHILD_MARK).map(|(parent, _)| parent)
    }

    /// The id of the session at the head of its family, which may be its own.
    pub(crate) fn root(&self) -> &str {
        self.id.split(CHILD_MARK).next().unwrap_or(&self.id)
    }

    pub(crate) fn depth(&self) -> usize {
        self.id.matches(CHILD_MARK).count()
    }

    pub(crate) fn descends_from(&self, id: &str) -> bool {
        self.id.strip_prefix(id).is_some_and(|rest| rest.starts_with(CHILD_MARK))
    }

    /// A subagent of this session that is not stored yet.
    pub(crate) fn child(&self) -> Self {
        let (ending, now) = (format!("{CHILD_MARK}{}", &fresh_id()[..8]), Timestamp::now());
        let shortened =
            |name: &String| name[..name.floor_char_boundary(MAX_NAME_BYTES - ending.len())].to_owned();
        let name = self.name.as_ref().map(|name| shortened(name) + &ending);
        Self { id: self.id.clone() + &ending, name, created_at: now, updated_at: now, ..self.clone() }
    }

    /// Its name, or its id if it has none.
    pub fn label(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.id)
    }
}

/// Short enough to type, and free of letters that look like digits.
pub fn fresh_id() -> String {
    const ALPHABET: &[u8] = b"0123456789abcdefghjkmnpqrstvwxyz";
    (0..12).map(|_| char::from(ALPHABET[fastrand::usize(..ALPHABET.len())])).collect()
}

/// Why a store could not do what was asked. `place` is its path, or its address without credentials.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message is its variant's documentation")]
pub enum StoreError {
    #[error("there is no session {0:?}; `bowline sessions list` shows them")]
    NotFound(String),
    #[error("a session named {0:?} exists already")]
    NameTaken(String),
    #[error("{0:?} cannot name a session: use 1 to {MAX_NAME_BYTES} bytes, without control characters")]
    InvalidName(String),
    #[error("session {0} is in use by another run; wait for it, or work on a copy (`bowline sessions fork`)")]
    Busy(String),
    #[error("the disk that holds {place} is full; free some space and resume the session")]
    Full { place: String },
    #[error("{place} is locked by another program; close it and try again")]
    Locked { place: String },
    #[error("{place} has format {found}, and this Bowline reads up to format {supported}; upgrade Bowline")]
    TooNew { place: String, found: u32, supported: u32 },
    #[error("entry {seq} of session {session} cannot be read: {cause}")]
    BadEntry { session: String, seq: u64, cause: String },
    #[error("{place} cannot be used: {cause}")]
    Unavailable { place: String, cause: String },
}
