//! What both stores tell an operator about writes that fail.

use std::time::{Duration, Instant};

use bowline_core::store::{FailedWrites, StoreError};
use parking_lot::Mutex;
use tracing::warn;

/// For this long after a write has found the disk full, the store counts as full. A turn that waits for room tries
/// more often than this, and a smaller write may succeed while it still cannot.
const FULL_FOR: Duration = Duration::from_millis(1500);
/// Failures are logged at most this often, because every waiting turn keeps trying.
const LOG_INTERVAL: Duration = Duration::from_secs(10);

/// Counts and logs the writes that fail because of the database, as when its disk is full or it is locked.
#[derive(Default)]
pub(crate) struct WriteFailures(Mutex<State>);

#[derive(Default)]
struct State {
    counts: FailedWrites,
    /// When a write last found the disk full, and the store's place.
    last_full: Option<(Instant, String)>,
    last_logged: Option<Instant>,
}

impl WriteFailures {
    /// Other errors are left to the caller. They are ordinary answers, such as a name that is taken, or their text can
    /// quote an entry.
    pub fn record(&self, session: &str, error: &StoreError) {
        let mut state = self.0.lock();
        match error {
            StoreError::Full { place } => {
                state.counts.full += 1;
                state.last_full = Some((Instant::now(), place.clone()));
            }
            StoreError::Locked { .. } => state.counts.locked += 1,
            StoreError::Unavailable { .. } | StoreError::TooNew { .. } => state.counts.unavailable += 1,
            _ => return,
        }
        if state.last_logged.is_none_or(|at| at.elapsed() >= LOG_INTERVAL) {
            state.last_logged = Some(Instant::now());
            warn!(%session, %error, "could not write to the store");
        }
    }

    pub fn counts(&self) -> FailedWrites {
        self.0.lock().counts
    }

    /// Fails if a write has just found the disk full.
    pub fn ensure_not_full(&self) -> Result<(), StoreError> {
        match &self.0.lock().last_full {
            Some((at, place)) if at.elapsed() < FULL_FOR => Err(StoreError::Full { place: place.clone() }),
            _ => Ok(()),
        }
    }
}
