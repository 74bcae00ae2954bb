//! Waiting for a store that cannot be written, so that a stored prompt's turn outlasts a full disk or a held lock.

use std::time::Duration;

use bowline_core::EventKind;
use bowline_core::store::StoreError;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::config::SessionContext;

const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// How long a write is retried that fails for an unknown reason, which may lie in the write itself. A full disk and
/// a lock are waited for until the session closes.
const MAX_UNEXPLAINED_WAIT: Duration = Duration::from_secs(300);

/// The retries of one write.
pub(crate) struct Retries<'a> {
    session: &'a SessionContext,
    /// Cancelled once this process is no longer the session's writer.
    lost: CancellationToken,
    first_failure: Option<Instant>,
}

impl<'a> Retries<'a> {
    pub fn new(session: &'a SessionContext, lost: CancellationToken) -> Self {
        Self { session, lost, first_failure: None }
    }

    /// Returns when the write should be tried again, or with its error if it should not.
    ///
    /// If the session has to close meanwhile, it is given up, and the next writer finds it as it would after a crash.
    pub async fn wait_after(&mut self, error: StoreError) -> Result<(), StoreError> {
        let waited = self.first_failure.map(|first| first.elapsed());
        let may_pass = match error {
            StoreError::Full { .. } | StoreError::Locked { .. } => true,
            StoreError::Unavailable { .. } => waited.unwrap_or_default() < MAX_UNEXPLAINED_WAIT,
            _ => false,
        };
        if !may_pass {
            return Err(error);
        }
        if waited.is_none() {
            self.first_failure = Some(Instant::now());
            warn!(session = %self.session.info.id, %error, "a turn waits for the store");
            let work = vec!["the store, which cannot be written".to_owned()];
            self.session.config.observers.emit(EventKind::waiting(work));
        }
        tokio::select! {
            biased;
            () = self.lost.cancelled() => Err(error),
            () = self.session.gate().past_grace() => {
                self.lost.cancel();
                Err(error)
            }
            () = tokio::time::sleep(RETRY_PAUSE) => Ok(()),
        }
    }

    /// Logs the end of the wait, if there was one.
    pub fn succeeded(self) {
        if let Some(first) = self.first_failure {
            info!(session = %self.session.info.id, waited = ?first.elapsed(), "the store took the turn's write");
        }
    }
}
