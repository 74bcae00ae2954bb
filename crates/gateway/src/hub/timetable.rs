//! Opens sessions when their schedules fall due.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use bowline_agent::schedule::{POLL, due_sessions, fire_due};
use bowline_agent::store::StoreError;

use super::Hub;
use crate::HubError;

/// How long a session that cannot be opened is left alone.
const RETRY: Duration = Duration::from_secs(60);

impl Hub {
    pub(super) async fn keep_timetable(self) {
        let mut failed = HashMap::<String, Instant>::new();
        while self.0.closing.run_until_cancelled(tokio::time::sleep(POLL)).await.is_some() {
            failed.retain(|_, at| at.elapsed() < RETRY);
            // If the store fails, what is due stays due.
            for id in due_sessions(&**self.0.host.store()).await.unwrap_or_default() {
                if failed.contains_key(&id) {
                    continue;
                }
                match self.fire(&id).await {
                    Ok(())
                    | Err(
                        HubError::ShuttingDown | HubError::Full(_) | HubError::Store(StoreError::Busy(_)),
                    ) => {}
                    Err(error) => {
                        if !matches!(error, HubError::NoSession(_)) {
                            self.0.host.warn(&format!("the schedules of session {id} wait: {error}"));
                        }
                        failed.insert(id, Instant::now());
                    }
                }
            }
        }
    }

    /// Fires them under the lease, so that the session cannot be closed as idle first.
    async fn fire(&self, id: &str) -> Result<(), HubError> {
        let session = self.open(&self.find(id).await?).await?;
        Ok(fire_due(session.waker()).await?)
    }
}
