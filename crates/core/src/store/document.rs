//! Small JSON values that are stored beside a session's log.
//!
//! Unlike log entries they can change, and processes other than the session's writer can change most of them. They
//! are deleted with their session, and a fork starts without any.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Store, StoreError};

/// The Rust type of one [`DocumentKind`]. Its JSON is part of the stored format.
pub trait Document: Serialize + DeserializeOwned + Send + Sync {
    const KIND: DocumentKind;
}

/// A document as it was read from the store.
#[derive(Debug)]
pub struct Stored<D> {
    pub session: String,
    pub key: String,
    /// An error if the document is damaged, or if a later version of Bowline wrote it.
    pub value: Result<D, serde_json::Error>,
    /// The exact stored text, which [`replace_document`](trait.Store.html#method.replace_document) compares.
    json: String,
}

impl dyn Store + '_ {
    /// Stores a document durably. If it replaces another, it keeps that one's place in the order.
    pub async fn put_document<D: Document>(
        &self,
        session: &str,
        key: &str,
        value: &D,
    ) -> Result<(), StoreError> {
        self.write_raw_document(id::<D>(session, key), Some(&to_json(value))).await
    }

    /// Stores a document only if the key is free, and returns whether it was.
    pub async fn insert_document<D: Document>(
        &self,
        session: &str,
        key: &str,
        value: &D,
    ) -> Result<bool, StoreError> {
        self.write_raw_document_if(id::<D>(session, key), None, Some(&to_json(value))).await
    }

    /// Replaces a document, or removes it if `new` is `None`. Returns false, and changes nothing, if the document has
    /// changed since `old` was read.
    pub async fn replace_document<D: Document>(
        &self,
        old: &Stored<D>,
        new: Option<&D>,
    ) -> Result<bool, StoreError> {
        let new = new.map(to_json);
        self.write_raw_document_if(id::<D>(&old.session, &old.key), Some(&old.json), new.as_deref()).await
    }

    pub async fn remove_document<D: Document>(&self, session: &str, key: &str) -> Result<(), StoreError> {
        self.write_raw_document(id::<D>(session, key), None).await
    }

    pub async fn document<D: Document>(
        &self,
        session: &str,
        key: &str,
    ) -> Result<Option<Stored<D>>, StoreError> {
        let json = self.raw_document(id::<D>(session, key)).await?;
        Ok(json.map(|body| parse(RawDocument { session: session.to_owned(), key: key.to_owned(), body })))
    }

    /// The documents of one session, or with `None` of all sessions, oldest first.
    pub async fn documents<D: Document>(&self, session: Option<&str>) -> Result<Vec<Stored<D>>, StoreError> {
        Ok(self.raw_documents(D::KIND, session).await?.into_iter().map(parse).collect())
    }
}

impl<D> Stored<D> {
    /// The value, for a reader that can do without a damaged one.
    pub fn value_or_warn(self) -> Option<D> {
        let Self { session, key, value, .. } = self;
        // The error's text could quote the document.
        value
            .inspect_err(|_| tracing::warn!(session, key, "a stored document is damaged, and is ignored"))
            .ok()
    }
}

fn parse<D: Document>(raw: RawDocument) -> Stored<D> {
    Stored { session: raw.session, key: raw.key, value: serde_json::from_str(&raw.body), json: raw.body }
}

fn id<'a, D: Document>(session: &'a str, key: &'a str) -> DocumentId<'a> {
    DocumentId { kind: D::KIND, session, key }
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::json!(value).to_string()
}

/// The kinds of document. Each has one Rust type, which implements [`Document`] in the crate that uses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DocumentKind {
    /// A prompt that was accepted, and whose outcome is not in the log yet.
    Queue,
    /// What the model has published about its work, for other sessions to read.
    Notes,
    /// What the runtime publishes about a session: its open turn, last outcome, contracts and background jobs.
    SessionStatus,
    /// A person's permission for this session to ask the helper model about one other session.
    HelperGrant,
    /// How many questions the session has put to the helper model without asking a person.
    HelperCalls,
    /// What people have spent on questions to the helper model about this session.
    HelperSpend,
    /// What the session's creator chose for it, such as the model.
    Settings,
    /// What to tell the model about a background job if the session's writer dies.
    Jobs,
    /// A prompt to submit at a set time.
    Schedules,
    /// The hash of a request that came with an idempotency key, to detect a different request with the same key.
    Requests,
    /// An attempt at a stored prompt that an earlier writer left. It stays only if its process dies.
    Attempts,
    /// The id of a wake-up that was accepted and left no trace in the log.
    WakeUpIds,
    /// What a caller attached to a turn, for its own use.
    TurnMetadata,
    /// The last verdict on each of a session's deliverables, up to some entry of its log. The log can rebuild it.
    Standing,
    /// The failures that a person has dismissed, and the findings that they have accepted.
    Dismissals,
}

impl DocumentKind {
    /// Whether only the session's writer may change documents of this kind.
    pub fn is_writer_only(self) -> bool {
        matches!(self, Self::Queue | Self::Jobs)
    }

    /// The kind's name in the database. It is part of the stored format.
    pub fn name(self) -> &'static str {
        match self {
            Self::Queue => "queue",
            Self::Notes => "notes",
            Self::SessionStatus => "session_status",
            Self::HelperGrant => "helper_grant",
            Self::HelperCalls => "helper_calls",
            Self::HelperSpend => "helper_spend",
            Self::Settings => "settings",
            Self::Jobs => "jobs",
            Self::Schedules => "schedules",
            Self::Requests => "requests",
            Self::Attempts => "attempts",
            Self::WakeUpIds => "wake_up_ids",
            Self::TurnMetadata => "turn_metadata",
            Self::Standing => "standing",
            Self::Dismissals => "dismissals",
        }
    }
}

/// Identifies one document.
#[derive(Clone, Copy, Debug)]
pub struct DocumentId<'a> {
    pub kind: DocumentKind,
    /// The session's id.
    pub session: &'a str,
    pub key: &'a str,
}

/// A document whose JSON has not been parsed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RawDocument {
    pub session: String,
    pub key: String,
    pub body: String,
}
