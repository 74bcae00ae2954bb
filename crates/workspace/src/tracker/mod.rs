//! Credits changes to the turn whose calls made them.

mod ending;
mod isolation;
mod read_only;
mod seal;

use std::any::Any;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bowline_core::panics::blocking;
use bowline_core::{CancellationToken, Change};
use parking_lot::Mutex;
use tracing::warn;

pub use self::ending::TurnChanges;
use crate::error::Error;
use crate::journal::{Journal, Recorded, TurnKey, Writing};
use crate::lock::{Claim, ClaimKind, FolderLock, RETRY_PAUSE};
use crate::recorded_turn::summarise;
use crate::state::Author;
use crate::{Baseline, PathPatterns, Snapshots};

/// How long a call waits for other sessions to finish writing in its folder.
const MAX_WAIT: Duration = Duration::from_secs(3600);

/// Tracks one top-level session's writes. Its subagents use clones, so their writes are their parent's turn's.
#[derive(Clone)]
pub struct Tracker(Arc<Shared>);

struct Shared {
    snapshots: Snapshots,
    workspace: PathBuf,
    session: String,
    is_isolated: bool,
    /// Held only briefly, so that async code and `Drop` can take it.
    turn: Mutex<Turn>,
    /// Held for the whole of a scan. It is taken before `turn`.
    recording: Mutex<Recording>,
}

/// What the tracker must know about a turn.
#[derive(Clone, Debug, Default)]
pub struct TurnSettings {
    pub id: String,
    /// The ids of the session's earlier turns whose requirements this one inherits, oldest first.
    pub earlier_turns: Vec<String>,
    pub has_requirements: bool,
    /// The files that the turn must write.
    pub deliverables: Vec<PathBuf>,
    /// When the turn began, in nanoseconds since 1970.
    pub started_at: Option<i64>,
    /// With checks, installed packages are recorded too, since they decide how a check judges.
    pub has_checks: bool,
    /// The files that may change even if they are too large to record.
    pub may_change: PathPatterns,
}

#[derive(Default)]
struct Turn {
    settings: TurnSettings,
    /// Counts the turns that have ended, to tell which an activity belongs to.
    number: u64,
    /// How many of this turn's activities are running.
    running: usize,
    /// How many activities of earlier turns are running. They are background jobs.
    left_over: usize,
    /// How many of the kept git objects were gone from the repository before this turn.
    missing_objects: usize,
}

#[derive(Default)]
struct Recording {
    /// Set while the changes in the folder are the turn's.
    writing: Option<(FolderLock, Writing)>,
    /// Set while jobs of earlier turns run.
    jobs_lock: Option<FolderLock>,
    /// The turn's row, and whether it was stored as having requirements.
    row: Option<(TurnKey, bool)>,
    last_scan: Recorded,
}

/// Something of the turn's that may write: calls, hooks or checks. Changes are the turn's until it is finished.
#[must_use]
pub struct Activity {
    running: Arc<Running>,
    /// The files that are too large to record, or their folders. The activity must not be able to change them.
    pub read_only: Vec<PathBuf>,
}

struct Running {
    tracker: Tracker,
    turn_number: u64,
}

impl Tracker {
    /// `workspace` must be a real path. An isolated session works in [`Snapshots::copy_folder`].
    pub fn new(snapshots: Snapshots, workspace: &Path, session: &str, is_isolated: bool) -> Self {
        Self(Arc::new(Shared {
            snapshots,
            workspace: workspace.to_owned(),
            session: session.to_owned(),
            is_isolated,
            turn: Mutex::default(),
            recording: Mutex::default(),
        }))
    }

    /// The folder that turns work in: the workspace, or the session's private copy of it.
    pub fn tree(&self) -> PathBuf {
        self.0
            .copy()
            .map_or_else(|| self.0.workspace.clone(), |session| self.0.snapshots.copy_folder(session))
    }

    /// Names the running turn. Call it again when the turn's requirements grow.
    pub fn set_turn(&self, settings: TurnSettings) {
        self.0.turn.lock().settings = settings;
    }

    /// Whether background jobs of earlier turns are still running.
    pub fn has_left_over_jobs(&self) -> bool {
        self.0.turn.lock().left_over > 0
    }

    /// Whether the running turn has had an activity.
    pub async fn has_begun(&self) -> bool {
        self.run_blocking(|_, recording| recording.row.is_some()).await
    }

    /// Waits for the folder, and records it as it is now. If this fails, nothing may be written.
    ///
    /// `on_wait` is called once, with the id of the session that holds the folder, if there is one.
    pub async fn enter(
        &self,
        author: Author,
        cancel: &CancellationToken,
        on_wait: impl FnOnce(&str),
    ) -> Result<Activity, Error> {
        let started = Instant::now();
        let mut on_wait = Some(on_wait);
        loop {
            match self.run_blocking(move |tracker, recording| tracker.try_enter(recording, author)).await {
                Err(Error::Busy(holder)) if started.elapsed() < MAX_WAIT => {
                    // Only a long wait is reported.
                    if let Some(on_wait) = on_wait.take_if(|_| started.elapsed() > 10 * RETRY_PAUSE) {
                        on_wait(&holder);
                    }
                    cancel
                        .run_until_cancelled(tokio::time::sleep(RETRY_PAUSE))
                        .await
                        .ok_or(Error::Cancelled)?;
                }
                result => return result,
            }
        }
    }

    fn try_enter(&self, recording: &mut Recording, author: Author) -> Result<Activity, Error> {
        let shared = &*self.0;
        // A job that has just ended may not have been recorded yet.
        self.settle(recording)?;
        let settings = shared.turn.lock().settings.clone();
        let mut journal;
        match &mut recording.writing {
            Some((_, writing)) => {
                writing.author = writing.author.max(author);
                journal = shared.journal()?;
                shared.store_turn(&journal, recording, &settings)?;
            }
            None => {
                let mut claim = Claim::writer(&self.tree(), &shared.session);
                if !settings.deliverables.is_empty() {
                    claim.kind = ClaimKind::SoleWriter;
                }
                let marker = Journal::marker_path(&shared.snapshots, &shared.workspace, shared.copy());
                let lock = FolderLock::try_acquire(&shared.snapshots, &claim)?;
                journal = shared.journal()?;
                let includes_installed = settings.has_checks || self.can_start_over();
                recording.last_scan = journal.record_persons_changes(shared.copy(), includes_installed)?;
                if recording.row.is_none() && !shared.is_isolated {
                    let missing = journal.git_objects()?.keep()?;
                    shared.turn.lock().missing_objects = missing;
                }
                let turn = shared.store_turn(&journal, recording, &settings)?;
                let writing = Writing { turn, author, includes_installed };
                journal.mark_writing(shared.copy(), writing)?;
                lock.keep_touching(&marker)?;
                recording.writing = Some((lock, writing));
            }
        }
        let mut turn = shared.turn.lock();
        turn.running += 1;
        let running = Arc::new(Running { tracker: self.clone(), turn_number: turn.number });
        drop(turn);
        let mut unrecorded = Vec::new();
        for path in recording.last_scan.unrecorded.iter().filter(|path| !settings.may_change.matches(path)) {
            let own = recording
                .row
                .map(|(turn, _)| journal.change(turn, shared.copy(), path))
                .transpose()?
                .flatten();
            if own.is_none() {
                unrecorded.push(path.clone());
            }
        }
        let tree = self.tree();
        let read_only = read_only::few_paths(unrecorded)?.into_iter().map(|path| tree.join(path)).collect();
        Ok(Activity { running, read_only })
    }

    /// Records the changes so far, and returns the turn's baseline. An activity must be running.
    pub async fn baseline(&self) -> Result<Arc<Baseline>, Error> {
        self.run_blocking(|tracker, recording| {
            let shared = &*tracker.0;
            let mut journal = shared.journal()?;
            if let Some((_, writing)) = &mut recording.writing {
                recording.last_scan = journal.record_turns_changes(shared.copy(), *writing)?;
            }
            journal.open_related()?;
            let own_turns = shared.own_turns(&journal)?;
            let started_at = shared.turn.lock().settings.started_at;
            let others = started_at
                .map(|time| journal.turns_that_wrote_since(time, &shared.session))
                .transpose()?
                .unwrap_or_default();
            let mut changes = journal.baseline_changes(shared.copy(), &own_turns)?;
            let mut from_other_sessions = HashSet::new();
            if !others.is_empty() {
                let own: HashSet<PathBuf> = changes.into_iter().map(|change| change.path).collect();
                changes = journal.baseline_changes(shared.copy(), &[&own_turns[..], &others].concat())?;
                from_other_sessions.extend(
                    changes.iter().map(|change| change.path.clone()).filter(|path| !own.contains(path)),
                );
            }
            // Without checks, the listings of installed packages are not kept up to date.
            let includes_installed =
                recording.writing.as_ref().is_some_and(|(_, writing)| writing.includes_installed);
            changes.retain(|change| includes_installed || !change.is_installed);
            Ok(Arc::new(Baseline {
                journal: Mutex::new(journal),
                snapshots: shared.snapshots.clone(),
                copy: shared.copy().map(str::to_owned),
                own_turns,
                tree: tracker.tree(),
                changes,
                from_other_sessions,
                rebuilt: recording.last_scan.rebuilt.clone(),
            }))
        })
        .await
    }

    /// Whether the running turn has moved a branch or HEAD, as of the last scan.
    pub async fn has_committed(&self) -> Result<bool, Error> {
        self.run_blocking(|tracker, recording| {
            let Some((turn, _)) = recording.row else { return Ok(false) };
            let journal = tracker.0.journal()?;
            let repository = journal.repository()?;
            let refs = [repository.common().join("refs/heads"), repository.own().join("HEAD")];
            let changes = journal.changes(turn, tracker.0.copy())?;
            Ok(changes.iter().any(|change| refs.iter().any(|path| change.path.starts_with(path))))
        })
        .await
    }

    /// The changes of the session's turns that a person has undone or redone since this was last called. The flag is
    /// true for an undo.
    pub async fn take_undo_news(&self) -> Result<Vec<(bool, Vec<Change>)>, Error> {
        if !self.0.snapshots.has_journal(&self.0.workspace) {
            return Ok(Vec::new());
        }
        self.run_blocking(|tracker, _| {
            let journal = tracker.0.journal()?;
            let mut news = Vec::new();
            for (turn, is_undone) in journal.unreported_turns(&tracker.0.session)? {
                news.push((is_undone, summarise(&journal.changes(turn, None)?)));
            }
            if !news.is_empty() {
                journal.mark_reported(&tracker.0.session)?;
            }
            Ok(news)
        })
        .await
    }

    /// If none of the turn's activities is running, records their changes and frees the folder.
    fn settle(&self, recording: &mut Recording) -> Result<(), Error> {
        let shared = &*self.0;
        let (running, left_over) = {
            let turn = shared.turn.lock();
            (turn.running, turn.left_over)
        };
        if left_over == 0 {
            recording.jobs_lock = None;
        } else if recording.jobs_lock.is_none() {
            let mut claim = Claim::writer(&self.tree(), &shared.session);
            claim.kind = ClaimKind::Jobs;
            recording.jobs_lock = Some(FolderLock::try_acquire(&shared.snapshots, &claim)?);
        }
        // If recording fails, the marker stays, and the next scan credits the changes as it would after a kill.
        if let Some((lock, writing)) = recording.writing.take_if(|_| running == 0)
            && !lock.is_lost()
        {
            let mut journal = shared.journal()?;
            recording.last_scan = journal.record_turns_changes(shared.copy(), writing)?;
            journal.clear_marker(shared.copy())?;
        }
        Ok(())
    }

    async fn run_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self, &mut Recording) -> T + Send + 'static,
    ) -> T {
        let tracker = self.clone();
        blocking(move || work(&tracker, &mut tracker.0.recording.lock())).await
    }
}

impl Shared {
    fn copy(&self) -> Option<&str> {
        self.is_isolated.then_some(&self.session)
    }

    fn journal(&self) -> Result<Journal, Error> {
        Journal::open(&self.snapshots, &self.workspace)
    }

    fn store_turn(
        &self,
        journal: &Journal,
        recording: &mut Recording,
        settings: &TurnSettings,
    ) -> Result<TurnKey, Error> {
        if let Some((key, has_requirements)) = recording.row
            && has_requirements == settings.has_requirements
        {
            return Ok(key);
        }
        let key = journal.add_turn(&self.session, &settings.id, self.copy(), settings.has_requirements)?;
        recording.row = Some((key, settings.has_requirements));
        Ok(key)
    }

    /// The running turn and those whose requirements it inherited, the newest first.
    fn own_turns(&self, journal: &Journal) -> Result<Vec<TurnKey>, Error> {
        let settings = self.turn.lock().settings.clone();
        let mut keys = Vec::new();
        for id in settings.earlier_turns.iter().chain([&settings.id]).rev() {
            keys.extend(journal.turn(&self.session, id)?.map(|row| row.key));
        }
        Ok(keys)
    }
}

impl Activity {
    /// A handle that keeps the activity running until it is dropped, for a background job that the activity starts.
    pub fn keep_running(&self) -> Arc<dyn Any + Send + Sync> {
        self.running.clone()
    }

    /// Ends the activity. If it was the last, this records the changes and frees the folder.
    pub async fn finish(self) -> Result<(), Error> {
        let tracker = self.running.tracker.clone();
        drop(self);
        tracker.run_blocking(Tracker::settle).await
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let mut turn = self.tracker.0.turn.lock();
        if turn.number == self.turn_number {
            turn.running -= 1;
        } else {
            turn.left_over -= 1;
        }
        drop(turn);
        // A job ends with nobody waiting to call `finish`. Without a runtime, the process is exiting.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let tracker = self.tracker.clone();
            runtime.spawn_blocking(move || {
                if let Err(error) = tracker.settle(&mut tracker.0.recording.lock()) {
                    warn!(%error, "could not record the changes of a call; the next scan will");
                }
            });
        }
    }
}
