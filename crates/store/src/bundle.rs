//! Exporting a whole session from one store and importing it into another.

use async_trait::async_trait;
use bowline_core::log::Entry;
use bowline_core::store::{SessionInfo, Store, StoreError};

use crate::codec::{EntryRow, TurnState, encode_entries};

/// A store that sessions can be copied from and to.
#[async_trait]
pub trait Portable: Store {
    /// Whether the store can only be read, so that not even a session's lock can be taken.
    fn is_read_only(&self) -> bool {
        false
    }

    /// The id of every session, in the order in which they were stored.
    ///
    /// A copy cannot page through [`Store::sessions`], because it would miss a session that is updated meanwhile.
    async fn session_ids(&self) -> Result<Vec<String>, StoreError>;

    /// Reads a whole session as it is at one instant, even if it has a writer.
    async fn export(&self, id: &str) -> Result<Bundle, StoreError>;

    /// Adds a session, all or nothing. No token is charged for its entries.
    async fn import(&self, bundle: Bundle) -> Result<(), StoreError>;
}

/// A whole session as rows. Its entries are not decoded, so even a damaged one is copied byte for byte.
#[derive(Clone, Debug, PartialEq)]
pub struct Bundle {
    pub(crate) info: SessionInfo,
    pub(crate) state: TurnState,
    pub(crate) entries: Vec<EntryRow>,
    /// The documents of every kind, oldest first.
    pub(crate) documents: Vec<DocumentRow>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DocumentRow {
    pub kind: String,
    pub key: String,
    pub body: String,
}

impl Bundle {
    pub(crate) fn new(info: &SessionInfo, entries: &[Entry]) -> Result<Self, StoreError> {
        Ok(Self {
            info: info.clone(),
            state: TurnState::after(entries),
            entries: encode_entries(&info.id, 0, entries)?,
            documents: Vec::new(),
        })
    }

    /// Whether this bundle has a document for each kind and key that `other` has. Their bodies may differ.
    pub(crate) fn has_documents_of(&self, other: &Self) -> bool {
        let has = |theirs: &DocumentRow| {
            self.documents.iter().any(|ours| ours.kind == theirs.kind && ours.key == theirs.key)
        };
        other.documents.iter().all(has)
    }
}
