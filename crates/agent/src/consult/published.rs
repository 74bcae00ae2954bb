//! The documents that a session publishes for other sessions. Nothing from its history is in them.
//!
//! These types are an allow-list: when a document is read, any field that they do not name is dropped.

use bowline_core::log::{Entry, Record};
use bowline_core::store::{Document, DocumentKind, Store, StoreError};
use bowline_core::{ArtifactReport, Outcome, Status};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tracing::warn;

pub(super) const NOTES_KEY: &str = "notes";
pub(super) const STATUS_KEY: &str = "standing";
/// The limit on all four notes together.
pub(super) const MAX_NOTES_BYTES: usize = 2048;

/// What a session's model says about its work.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Notes {
    pub objective: Option<String>,
    pub progress: Option<String>,
    pub decisions: Option<String>,
    pub blockers: Option<String>,
}

impl Notes {
    pub fn fields(&self) -> [(&'static str, Option<&str>); 4] {
        let Self { objective, progress, decisions, blockers } = self;
        [("objective", objective), ("progress", progress), ("decisions", decisions), ("blockers", blockers)]
            .map(|(name, text)| (name, text.as_deref()))
    }

    pub(super) fn bytes(&self) -> usize {
        self.fields().iter().filter_map(|(_, text)| text.map(str::len)).sum()
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PublishedNotes {
    pub notes: Notes,
    pub written_at: Timestamp,
}

impl Document for PublishedNotes {
    const KIND: DocumentKind = DocumentKind::Notes;
}

pub(super) async fn publish_notes(store: &dyn Store, session: &str, notes: Notes) -> Result<(), StoreError> {
    store.put_document(session, NOTES_KEY, &PublishedNotes { notes, written_at: Timestamp::now() }).await
}

/// What a session's model has published. Notes that cannot be read count as none.
pub async fn published_notes(store: &dyn Store, session: &str) -> Result<Notes, StoreError> {
    let stored = store.document::<PublishedNotes>(session, NOTES_KEY).await?;
    Ok(stored.and_then(|stored| stored.value_or_warn()).map(|published| published.notes).unwrap_or_default())
}

/// Publishes the first note of a new session.
pub async fn publish_objective(
    store: &dyn Store,
    session: &str,
    objective: String,
) -> Result<(), StoreError> {
    publish_notes(store, session, Notes { objective: Some(objective), ..Notes::default() }).await
}

/// The state of a session's turns and contracts, as the runtime publishes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SessionStatus {
    pub open_turn: Option<String>,
    pub last_outcome: Option<Outcome>,
    pub contracts: Vec<ContractFact>,
    pub background_jobs: usize,
}

impl Document for SessionStatus {
    const KIND: DocumentKind = DocumentKind::SessionStatus;
}

/// One contract of a session's turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ContractFact {
    pub path: String,
    pub required: bool,
    /// The file's last verdict. There is none until it has been judged.
    pub verdict: Option<Status>,
}

impl SessionStatus {
    fn advance(&mut self, entry: &Entry) {
        match &entry.record {
            Record::TurnStarted { turn, .. } => {
                self.open_turn = Some(turn.clone());
                self.contracts.clear();
            }
            Record::Requirements(added) => {
                for contract in added.contracts.iter().map(|registered| &registered.contract) {
                    self.contracts.retain(|fact| fact.path != contract.path);
                    let path = contract.path.clone();
                    self.contracts.push(ContractFact { path, required: contract.required, verdict: None });
                }
            }
            Record::Verified(verification) => self.set_verdicts(&verification.artifacts),
            Record::TurnFinished(report) => {
                self.open_turn = None;
                self.last_outcome = Some(report.outcome);
                self.set_verdicts(&report.artifacts);
            }
            _ => {}
        }
    }

    fn set_verdicts(&mut self, artifacts: &[ArtifactReport]) {
        let fact = |file: &ArtifactReport| ContractFact {
            path: file.path.clone(),
            required: file.required,
            verdict: Some(file.status),
        };
        self.contracts = artifacts.iter().map(fact).collect();
    }
}

/// Keeps a session's published status up to date with its log.
pub struct StatusPublisher {
    current: SessionStatus,
    /// What this process last stored.
    stored: Option<SessionStatus>,
}

impl StatusPublisher {
    pub fn new(entries: &[Entry]) -> Self {
        let mut current = SessionStatus::default();
        for entry in entries {
            current.advance(entry);
        }
        Self { current, stored: None }
    }

    /// Takes in new entries, and stores the status if it has changed. A failure must not fail the turn, whose entries
    /// are stored already, so it is logged and the write is tried again with the next entries.
    pub async fn publish(
        &mut self,
        store: &dyn Store,
        session: &str,
        entries: &[Entry],
        background_jobs: usize,
    ) {
        for entry in entries {
            self.current.advance(entry);
        }
        self.current.background_jobs = background_jobs;
        if entries.is_empty() || self.stored.as_ref() == Some(&self.current) {
            return;
        }
        match store.put_document(session, STATUS_KEY, &self.current).await {
            Ok(()) => self.stored = Some(self.current.clone()),
            Err(error) => warn!(session, %error, "could not publish the session's status"),
        }
    }
}
