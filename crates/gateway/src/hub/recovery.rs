//! Opens the sessions that need a writer although no client has asked for them: those with stored prompts or jobs,
//! and those whose schedules are due.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bowline_agent::schedule::{self, due_schedules, due_sessions};
use bowline_agent::{CRASH_LOOP, Session};
use bowline_core::store::{SessionInfo, Store, StoreError};
use prometheus_client::metrics::counter::Counter;
use tracing::{debug, info, warn};

use super::directory::SessionDirectory;
use super::open_sessions::OpenSessions;
use super::outage::OutageLog;
use super::slot::{OpenSession, SlotGuard};
use crate::error::HubError;
use crate::metrics::Metrics;

/// How often the cluster is asked for sessions that have work and no writer.
const ORPHAN_INTERVAL: Duration = Duration::from_secs(1);
/// How long a session that cannot be opened is skipped.
const BACKOFF: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Recovery {
    store: Arc<dyn Store>,
    directory: Arc<SessionDirectory>,
    sessions: Arc<OpenSessions>,
    metrics: Arc<Metrics>,
}

impl Recovery {
    pub fn new(
        store: Arc<dyn Store>,
        directory: Arc<SessionDirectory>,
        sessions: Arc<OpenSessions>,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self { store, directory, sessions, metrics }
    }

    /// Takes over the orphans that exist now, and starts the tasks that go on looking until shutdown.
    pub async fn start(self) {
        let mut backoff = Backoff::default();
        let mut outage = OutageLog::new("looking for sessions without a writer");
        self.take_over_orphans(&mut backoff, &mut outage).await;
        tokio::spawn(self.clone().keep_firing_schedules());
        tokio::spawn(async move {
            while self.sleep(ORPHAN_INTERVAL).await {
                self.take_over_orphans(&mut backoff, &mut outage).await;
            }
        });
    }

    async fn take_over_orphans(&self, backoff: &mut Backoff, outage: &mut OutageLog) {
        let Some(mut orphans) = outage.record(self.store.cluster().orphans().await) else { return };
        // Each node tries them in its own order, so that the nodes share them.
        fastrand::shuffle(&mut orphans);
        orphans.retain(|id| !backoff.skips(id));
        for id in orphans {
            match self.take_over(&id).await {
                Ok(()) => {
                    self.metrics.takeovers.inc();
                    info!(session = %id, "took over a session that had work left and no writer");
                }
                Err(HubError::Full(_) | HubError::ShuttingDown) => return,
                Err(error) => backoff.record(&id, "stored prompts", &error, &self.metrics.open_failures),
            }
        }
    }

    /// Opens a session, which resumes its stored prompts and reports its lost jobs.
    async fn take_over(&self, id: &str) -> Result<(), HubError> {
        let info = self.directory.find_any(id).await?;
        // A subagent ends with the process that ran it.
        if info.parent().is_some() {
            return Err(HubError::NoSession(info.id));
        }
        self.open(&info).await?;
        Ok(())
    }

    /// Opens a session, unless doing so has lately killed one process after another.
    async fn open(&self, info: &SessionInfo) -> Result<(OpenSession, SlotGuard), HubError> {
        let is_open_here = self.sessions.slot(&info.id).is_some_and(|slot| slot.contents().is_some());
        if is_open_here || self.store.is_locked(&info.id).await? {
            return self.sessions.open(info).await;
        }
        let attempts = Session::attempts(self.store.clone(), &info.id);
        let Some(key) = attempts.begin_opening().await? else {
            self.metrics.crash_loops.inc();
            return Err(HubError::CannotOpen(format!("{CRASH_LOOP}: each process that opened it has died")));
        };
        let opened = self.sessions.open(info).await;
        attempts.survived(key).await;
        opened
    }

    async fn keep_firing_schedules(self) {
        let mut backoff = Backoff::default();
        let mut outage = OutageLog::new("looking for schedules that are due");
        while self.sleep(schedule::POLL).await {
            // If the store fails, what is due stays due until the next round.
            let Some(due) = outage.record(due_sessions(&*self.store).await) else { continue };
            for id in due {
                if !backoff.skips(&id)
                    && let Err(error) = self.fire_schedules(&id).await
                {
                    backoff.record(&id, "schedules", &error, &self.metrics.open_failures);
                }
            }
        }
    }

    async fn fire_schedules(&self, id: &str) -> Result<(), HubError> {
        // The guard keeps the session from being closed as idle before its schedules have fired.
        let info = self.directory.find_any(id).await?;
        let (open, _guard) = self.open(&info).await?;
        for due in due_schedules(open.session.gate()).await? {
            if due.schedule.fresh {
                let fresh = self
                    .directory
                    .sibling(&info, due.session_name(&info), due.has_several_attempts())
                    .await?;
                let (fresh, _guard) = self.open(&fresh).await?;
                due.fire(fresh.session.gate()).await?;
            } else {
                due.fire(open.session.gate()).await?;
            }
        }
        Ok(())
    }

    /// Returns false if shutdown has begun.
    async fn sleep(&self, time: Duration) -> bool {
        self.sessions.closing().run_until_cancelled(tokio::time::sleep(time)).await.is_some()
    }
}

/// When each session last failed in a way that an immediate retry would not cure.
#[derive(Default)]
struct Backoff(HashMap<String, Instant>);

impl Backoff {
    fn skips(&mut self, id: &str) -> bool {
        self.0.retain(|_, failed_at| failed_at.elapsed() < BACKOFF);
        self.0.contains_key(id)
    }

    /// Logs a failure, and skips the session for a while unless the failure is transient. `work` names what waits.
    fn record(&mut self, id: &str, work: &str, error: &HubError, failures: &Counter) {
        let is_transient = error.is_writer_changing()
            || matches!(
                error,
                HubError::ShuttingDown
                    | HubError::Full(_)
                    | HubError::Store(
                        StoreError::Busy(_)
                            | StoreError::Unavailable { .. }
                            | StoreError::Full { .. }
                            | StoreError::Locked { .. }
                    )
            );
        if is_transient {
            debug!(session = %id, work, error = error.log_text(), "could not start a session's work yet");
            return;
        }
        // A session that is not found lies outside this server's root, which is no fault.
        if !matches!(error, HubError::NoSession(_)) {
            failures.inc();
            warn!(session = %id, work, error = error.log_text(), "could not start a session's work; trying again in a minute");
        }
        self.0.insert(id.to_owned(), Instant::now());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lasting_failure_has_a_session_skipped() {
        let is_skipped = |error: HubError| {
            let mut backoff = Backoff::default();
            backoff.record("s", "schedules", &error, &Counter::default());
            assert!(!backoff.skips("another"));
            backoff.skips("s")
        };
        assert!(is_skipped(HubError::CannotOpen("its folder is gone".into())));
        assert!(is_skipped(HubError::NoSession("s".into())));
        assert!(!is_skipped(HubError::Full(1)));
        assert!(!is_skipped(StoreError::Busy("s".into()).into()));
        assert!(!is_skipped(StoreError::LeaseLost("s".into()).into()));
    }
}
