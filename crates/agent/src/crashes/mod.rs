//! Ends a turn that keeps killing the process that runs it, and spares the turns that died beside it.
//!
//! Before a writer runs a stored prompt that an earlier writer left, it stores an [`Attempt`]. It removes that again
//! if it survives, so an outage or a handover leaves none. The attempts that remain are the turn's [`Crashes`].
//! The more it has, the fewer turns [`isolation`] lets run beside it, so that its last crash is its own.

mod isolation;
mod opening;

use std::collections::{HashMap, HashSet};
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
/// It also fails after this many in all, however much progress it makes between them.
const MAX_TOTAL_CRASHES: usize = 30;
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
        /// The number of the log's last entry that is progress.
        progress: u64,
    },
    Opening {
        at: Timestamp,
    },
}

impl Document for Attempt {
    const KIND: DocumentKind = DocumentKind::Attempts;
}

/// How many of a turn's attempts have ended with their process.
#[derive(Clone, Copy, Default)]
pub(crate) struct Crashes {
    pub without_progress: usize,
    pub total: usize,
}

impl Crashes {
    /// Why the turn must fail, if it must.
    pub fn verdict(self) -> Option<String> {
        let resumed = match self {
            Self { without_progress: MAX_CRASHES.., .. } => format!("{MAX_CRASHES} times without progress"),
            Self { total: MAX_TOTAL_CRASHES.., .. } => format!("{MAX_TOTAL_CRASHES} times"),
            _ => return None,
        };
        Some(format!("{CRASH_LOOP}: the turn was resumed {resumed}, and each time its process died"))
    }

    /// The number by which [`isolation`] keeps it apart. Progress does not clear a turn of all suspicion.
    pub fn suspicion(self) -> usize {
        self.without_progress.max(self.total.min(1))
    }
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
        let mut calls = HashMap::new();
        let mut ended = HashSet::new();
        let mut progress = 0;
        for entry in log {
            // A call that has ended before, in the same turn and with the same result, is no progress.
            let is_new = match &entry.record {
                Record::TurnStarted { .. } => {
                    ended.clear();
                    false
                }
                Record::Reply(reply) => {
                    calls = reply.calls().map(|call| (&call.id, &call.arguments)).collect();
                    false
                }
                record @ Record::ToolResult(result) => {
                    is_progress(record)
                        && ended.insert((&result.tool, calls.get(&result.call_id).copied(), &result.text))
                }
                record => is_progress(record),
            };
            if is_new {
                progress = entry.seq;
            }
        }
        Self::Turn { turn: turn.to_owned(), progress }
    }
}

impl Attempts {
    pub fn new(store: Arc<dyn Store>, session: &str) -> Self {
        Self { store, session: session.to_owned() }
    }

    /// Counts the earlier attempts at the same turn. All others are removed.
    pub(crate) async fn count_crashes(&self, next: &Attempt) -> Result<Crashes, StoreError> {
        let mut crashes = Crashes::default();
        for stored in self.store.documents::<Attempt>(Some(&self.session)).await? {
            match (&stored.value, next) {
                (Ok(earlier @ Attempt::Turn { turn, .. }), Attempt::Turn { turn: same, .. })
                    if turn == same =>
                {
                    crashes.total += 1;
                    crashes.without_progress += usize::from(earlier == next);
                }
                _ => self.store.remove_document::<Attempt>(&self.session, &stored.key).await?,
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
