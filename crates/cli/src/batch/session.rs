//! The batch's own session. It asks no model. Its turn holds all that the items deliver, so that one `undo` takes that back.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bowline_agent::standing::BatchMark;
use bowline_core::log::{Entry, OpenTurn, Origin, Record};
use bowline_core::panics::blocking;
use bowline_core::store::{LogWriter, SessionInfo, Store, fresh_id, read_log};
use bowline_core::unstarted_report;
use bowline_workspace::{Scratch, Snapshots};
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard};

use super::ledger::Ledger;
use super::results::Summary;
use crate::Error;

/// How long an output waits while another session writes in the workspace.
const MAX_WAIT: Duration = Duration::from_secs(3600);
const MAX_LISTED_CHANGES: usize = 1000;

/// It is opened by the first item that runs. A run that skips every item leaves no session.
pub struct BatchSession {
    store: Arc<dyn Store>,
    workspace: PathBuf,
    prompt: String,
    ledger: Arc<Ledger>,
    open: Mutex<Option<Open>>,
    is_open: AtomicBool,
    /// Lets one item deliver at a time.
    delivering: Mutex<()>,
}

struct Open {
    info: SessionInfo,
    turn: String,
    writer: Box<dyn LogWriter>,
    last_seq: u64,
}

impl Open {
    async fn append(&mut self, record: Record) -> Result<(), Error> {
        self.writer.append(&[Entry { seq: self.last_seq + 1, at: jiff::Timestamp::now(), record }]).await?;
        self.last_seq += 1;
        Ok(())
    }
}

impl BatchSession {
    pub fn new(store: Arc<dyn Store>, workspace: &Path, prompt: String, ledger: Arc<Ledger>) -> Self {
        Self {
            store,
            workspace: workspace.to_owned(),
            prompt,
            ledger,
            open: Mutex::default(),
            is_open: false.into(),
            delivering: Mutex::default(),
        }
    }

    pub fn prompt(&self) -> &str {
        &self.prompt
    }

    pub fn is_open(&self) -> bool {
        self.is_open.load(Ordering::Relaxed)
    }

    /// After a kill, the batch goes on in the turn that it had.
    async fn opened(&self) -> Result<MappedMutexGuard<'_, Open>, Error> {
        let mut guard = self.open.lock().await;
        let open = match guard.take() {
            Some(open) => open,
            None => {
                let info = self.find_or_create().await?;
                let writer = self.store.lock(&info.id).await?;
                let log = read_log(&*self.store, &info.id).await?;
                let interrupted = OpenTurn::of(&log).map(|turn| turn.id);
                let turn = interrupted.clone().unwrap_or_else(fresh_id);
                let mut open = Open { info, turn: turn.clone(), writer, last_seq: log.len() as u64 };
                if interrupted.is_none() {
                    // No model is ever to be given this prompt, with its placeholders.
                    let prompt = self.prompt.clone();
                    open.append(Record::TurnStarted {
                        turn,
                        origin: Origin::User,
                        source: None,
                        prompt,
                        dropped: true,
                        standing: false,
                        queued_at: None,
                    })
                    .await?;
                }
                self.is_open.store(true, Ordering::Relaxed);
                open
            }
        };
        Ok(MutexGuard::map(guard, |slot| slot.insert(open)))
    }

    async fn find_or_create(&self) -> Result<SessionInfo, Error> {
        if let Some(id) = self.ledger.session()
            && let Some(info) = self.store.find(&id).await?
        {
            return Ok(info);
        }
        let info = SessionInfo::new(None, &self.workspace)?;
        self.store.create(&info, &[]).await?;
        self.store.put_document(&info.id, BatchMark::KEY, &BatchMark).await?;
        self.ledger.begin(&info.id)?;
        Ok(info)
    }

    pub async fn id(&self) -> Result<String, Error> {
        Ok(self.opened().await?.info.id.clone())
    }

    /// Stores a new session for an item.
    pub async fn new_child(&self) -> Result<SessionInfo, Error> {
        let child = self.opened().await?.info.child();
        self.store.create(&child, &[]).await?;
        Ok(child)
    }

    /// Brings files over from a copy. Returns the paths that are in the way, in which case nothing was brought.
    pub async fn deliver(&self, scratch: &Scratch, files: Vec<PathBuf>) -> Result<Vec<String>, Error> {
        let open = self.opened().await?;
        let job = Arc::new((scratch.clone(), open.info.id.clone(), open.turn.clone(), files));
        drop(open);
        let _alone = self.delivering.lock().await;
        let started = Instant::now();
        loop {
            let job = job.clone();
            match blocking(move || job.0.deliver(&job.1, &job.2, &job.3)).await {
                Err(bowline_workspace::Error::Busy(_)) if started.elapsed() < MAX_WAIT => {}
                delivered => return delivered.map_err(Error::other),
            }
        }
    }

    /// Ends the turn, and returns the session's id if there is one.
    pub async fn close(&self, summary: &Summary, snapshots: &Snapshots) -> Result<Option<String>, Error> {
        // The turn that a kill left open must end too, even if nothing was left to run.
        if !self.is_open() && (self.ledger.session().is_none() || summary.stop.is_some()) {
            return Ok(None);
        }
        drop(self.opened().await?);
        let Some(mut open) = self.open.lock().await.take() else { return Ok(None) };
        let id = open.info.id.clone();
        let mut report = unstarted_report(&id, &open.turn);
        report.outcome = summary.outcome();
        report.reason = (report.outcome != bowline_runtime::Outcome::Completed).then(|| summary.headline());
        report.answer = summary.headline();
        report.remarks = summary.failure_lines();
        report.cost_usd = summary.cost_usd;
        report.duration_ms = summary.duration_ms;
        report.changes = snapshots.end_deliveries(&self.workspace, &id, &open.turn).map_err(Error::other)?;
        report.changes.truncate(MAX_LISTED_CHANGES);
        open.append(Record::TurnFinished(Box::new(report))).await?;
        open.writer.release().await;
        Ok(Some(id))
    }
}
