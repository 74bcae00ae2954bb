//! Ends a turn that keeps killing the process that runs it, and spares the turns that died beside it.
//!
//! Before a writer runs a stored prompt that an earlier writer left, it stores an [`Attempt`]. It removes that again
//! if it survives, so an outage or a handover leaves none. The attempts that remain since the turn last made progress
//! are its crashes. The more it has, the fewer turns [`isolation`] lets run beside it, so that its last crash is its own.

mod isolation;
mod opening;

use std::sync::Arc;
use std::time::Duration;

use bowline_core::log::{CallStatus, Entry, Record};
use bowline_core::store::{Document, DocumentKind, Store, StoreError};
pub(crate) use isolation::{Admission, admit};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tracing::{debug, warn};

/// A turn fails once this many attempts in a row have ended with their process, and without progress.
pub(crate) const MAX_CRASHES: usize = 3;
/// How the reason of such a turn begins.
pub const CRASH_LOOP: &str = "crash loop";
/// The pause between two tries at removing an attempt, and how many tries there are.
const REMOVAL_PAUSE: Duration = Duration::from_secs(1);
const MAX_REMOVAL_TRIES: u32 = 3600;

/// Work that may kill the process. Its key is random.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Attempt {
    Turn {
        turn: String,
        /// The number of the log's last entry that [is progress](is_progress).
        progress: u64,
    },
    Opening {
        at: Timestamp,
    },
}

impl Document for Attempt {
    const KIND: DocumentKind = DocumentKind::Attempts;
}

/// Whether the record shows that a turn got past some work. A reply does not: a model that is told of an interrupted
/// call often makes it again.
pub(crate) fn is_progress(record: &Record) -> bool {
    match record {
        Record::ToolResult(result) => !matches!(result.status, CallStatus::Interrupted | CallStatus::NotRun),
        Record::Verified(_) | Record::TurnFinished(_) => true,
        _ => false,
    }
}

/// One session's stored attempts.
#[derive(Clone)]
pub struct Attempts {
    store: Arc<dyn Store>,
    session: String,
}

impl Attempt {
    pub fn new(turn: &str, log: &[Entry]) -> Self {
        let progress = log.iter().rfind(|entry| is_progress(&entry.record)).map_or(0, |entry| entry.seq);
        Self::Turn { turn: turn.to_owned(), progress }
    }
}

impl Attempts {
    pub fn new(store: Arc<dyn Store>, session: &str) -> Self {
        Self { store, session: session.to_owned() }
    }

    /// How many attempts like this one have ended with their process. All others are removed.
    pub(crate) async fn count_crashes(&self, next: &Attempt) -> Result<usize, StoreError> {
        let mut crashes = 0;
        for stored in self.store.documents::<Attempt>(Some(&self.session)).await? {
            if stored.value.is_ok_and(|earlier| earlier == *next) {
                crashes += 1;
            } else {
                self.store.remove_document::<Attempt>(&self.session, &stored.key).await?;
            }
        }
        Ok(crashes)
    }

    pub(crate) async fn begin(&self, key: &str, attempt: &Attempt) -> Result<(), StoreError> {
        self.store.put_document(&self.session, key, attempt).await
    }

    /// Removes an attempt that this process has survived. If the store is away, that is retried in the background.
    pub async fn survived(self, key: String) {
        if self.try_remove(&key).await {
            return;
        }
        tokio::spawn(async move {
            for _ in 0..MAX_REMOVAL_TRIES {
                tokio::time::sleep(REMOVAL_PAUSE).await;
                if self.try_remove(&key).await {
                    return;
                }
            }
            warn!(session = %self.session, "an attempt at a turn stays stored, and counts as a crash");
        });
    }

    async fn try_remove(&self, key: &str) -> bool {
        match self.store.remove_document::<Attempt>(&self.session, key).await {
            Ok(()) | Err(StoreError::NotFound(_)) => true,
            Err(error) => {
                debug!(session = %self.session, %error, "could not remove an attempt yet");
                false
            }
        }
    }
}
