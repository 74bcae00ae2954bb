//! Shows what a turn changed, takes it back, and brings it over from a private copy.

pub(crate) mod diff;
mod patch;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bowline_core::log::Record;
use bowline_core::panics::blocking;
use bowline_core::store::{Page, Relation, SessionInfo, SessionQuery, Store};
use bowline_core::{FileDiff, Restored};
use bowline_workspace::RecordedTurn;

use crate::plugins::PluginSet;
use crate::settings::Settings;
use crate::{Error, Runtime, StoreError, TurnReport};

/// How many of a folder's latest sessions are searched for one that has a turn.
const MAX_SEARCHED_SESSIONS: usize = 50;
/// How many entries are read at a time, from a log's end.
const ENTRIES_PER_READ: u64 = 64;

/// Each method takes a session's name or id, and the id of one of its turns or else `None` for its last.
impl Runtime {
    /// How each file that a turn changed differs from before. Secrets are masked.
    pub async fn diff(&self, session: &str, turn: Option<&str>) -> Result<Vec<FileDiff>, Error> {
        let history = self.turn_history();
        history.diff(&history.find(session, turn).await?).await
    }

    /// Puts back what a turn changed. A file that has changed again since is left alone, and named in the result.
    pub async fn undo(&self, session: &str, turn: Option<&str>) -> Result<Restored, Error> {
        let history = self.turn_history();
        history.undo(&history.find(session, turn).await?).await
    }

    /// Takes an undo back.
    pub async fn redo(&self, session: &str, turn: Option<&str>) -> Result<Restored, Error> {
        let history = self.turn_history();
        history.redo(&history.find(session, turn).await?).await
    }

    /// Brings the changes of an [isolated](crate::SessionOptions::isolate) session's last turn into the workspace.
    pub async fn apply(&self, session: &str) -> Result<Restored, Error> {
        let history = self.turn_history();
        history.apply(&history.find(session, None).await?).await
    }

    pub(crate) fn turn_history(&self) -> TurnHistory {
        TurnHistory { settings: self.settings.clone(), store: self.services.store.clone() }
    }
}

/// Finds turns in a store, and their changes in the snapshots. It needs no model.
pub struct TurnHistory {
    /// Where the snapshots are, and which sessions may be seen.
    pub settings: Arc<Settings>,
    /// The sessions.
    pub store: Arc<dyn Store>,
}

/// Identifies a turn.
#[derive(Clone)]
pub struct TurnName {
    /// Its session.
    pub session: SessionInfo,
    /// Its id.
    pub turn: String,
    is_running: bool,
    /// Whether its report lists changes.
    has_changes: bool,
    /// The paths of its contracts.
    deliverables: Vec<PathBuf>,
}

impl TurnHistory {
    /// The turn with this id in a session, or else the session's last.
    pub async fn find(&self, session: &str, turn: Option<&str>) -> Result<TurnName, Error> {
        let found = self.settings.scope().find(&*self.store, session).await?;
        let session = found.ok_or_else(|| StoreError::NotFound(session.to_owned()))?;
        if let Some(parent) = session.parent() {
            return Err(Error::Settings(format!(
                "a subagent's changes belong to the turn of its parent, {parent}"
            )));
        }
        let missing =
            || Error::Settings(format!("session {} has no turn {}", session.label(), turn.unwrap_or("yet")));
        self.turn_of(&session, turn).await?.ok_or_else(missing)
    }

    /// The turn with this id in a folder, or else the latest there.
    pub async fn find_in_folder(&self, workspace: &Path, turn: Option<&str>) -> Result<TurnName, Error> {
        let query = SessionQuery {
            workspace: Some(workspace.to_owned()),
            relation: Relation::TopLevel,
            ..SessionQuery::new(self.settings.scope())
        };
        for session in self.store.sessions(&query, Page::first(MAX_SEARCHED_SESSIONS)).await?.sessions {
            if let Some(found) = self.turn_of(&session, turn).await? {
                return Ok(found);
            }
        }
        Err(Error::Settings(format!(
            "no such turn has run in {}; `bowline sessions list` shows the sessions",
            workspace.display()
        )))
    }

    async fn turn_of(&self, session: &SessionInfo, wanted: Option<&str>) -> Result<Option<TurnName>, Error> {
        let is_wanted = |id: &str| wanted.is_none_or(|wanted| wanted == id);
        let paths_of = |report: &TurnReport| {
            Vec::from_iter(report.artifacts.iter().map(|file| PathBuf::from(&file.path)))
        };
        // The latest turn, if it changed nothing. Its start tells whether it ran at all.
        let mut unchanged: Option<Box<TurnReport>> = None;
        let mut end = self.store.head(&session.id).await?;
        while end > 0 {
            let start = end.saturating_sub(ENTRIES_PER_READ);
            for entry in self.store.read(&session.id, start, (end - start) as usize).await?.into_iter().rev()
            {
                let mut deliverables = Vec::new();
                let (turn, is_running, has_changes) = match entry.record {
                    // A fork has its original's turns, and none of their changes.
                    Record::TurnFinished(report) if report.session != session.id => return Ok(None),
                    Record::TurnFinished(report) if wanted.is_none() && report.changes.is_empty() => {
                        unchanged = Some(report);
                        continue;
                    }
                    // A prompt that was blocked or taken back, or that only summarised the history, is not the one meant.
                    Record::TurnStarted { dropped: true, .. } if unchanged.take().is_some() => continue,
                    Record::TurnStarted { turn, .. } if unchanged.is_some() => {
                        deliverables.extend(unchanged.iter().flat_map(|report| paths_of(report)));
                        (turn, false, false)
                    }
                    Record::TurnFinished(report) if is_wanted(&report.turn) => {
                        deliverables.extend(paths_of(&report));
                        (report.turn, false, !report.changes.is_empty())
                    }
                    Record::TurnStarted { turn, .. } if is_wanted(&turn) => {
                        (turn, self.store.is_locked(&session.id).await?, false)
                    }
                    _ => continue,
                };
                return Ok(Some(TurnName {
                    session: session.clone(),
                    turn,
                    is_running,
                    has_changes,
                    deliverables,
                }));
            }
            end = start;
        }
        Ok(None)
    }

    /// See [`Runtime::diff`].
    pub async fn diff(&self, name: &TurnName) -> Result<Vec<FileDiff>, Error> {
        let workspace = &name.session.workspace;
        let policy = self.settings.policy(workspace, &PluginSet::find(&self.settings.places(workspace))?)?;
        policy.survey_workspace();
        let secrets = policy.secrets().clone();
        self.with_turn(name, move |turn| {
            let changes = turn.changed_files().map_err(Error::snapshot)?;
            diff::of(changes, &|state| turn.content(state), &secrets).map_err(Error::snapshot)
        })
        .await
    }

    /// Whether the turn's changes have been undone.
    pub async fn is_undone(&self, name: &TurnName) -> Result<bool, Error> {
        self.with_turn(name, |turn| Ok(turn.is_undone())).await
    }

    /// The turn's changes as input for `git apply`, with their exact bytes.
    pub async fn patch(&self, name: &TurnName) -> Result<Vec<u8>, Error> {
        self.with_turn(name, |turn| patch::of(turn).map_err(Error::snapshot)).await
    }

    /// See [`Runtime::undo`].
    pub async fn undo(&self, name: &TurnName) -> Result<Restored, Error> {
        self.restore(name, false, RecordedTurn::undo).await
    }

    /// See [`Runtime::redo`].
    pub async fn redo(&self, name: &TurnName) -> Result<Restored, Error> {
        self.restore(name, false, RecordedTurn::redo).await
    }

    /// See [`Runtime::apply`].
    pub async fn apply(&self, name: &TurnName) -> Result<Restored, Error> {
        let deliverables = name.deliverables.clone();
        self.restore(name, true, move |turn| turn.apply(true, &deliverables)).await
    }

    /// Makes what failed turns have left in a folder the baseline of later turns, and returns those files.
    pub async fn accept(&self, workspace: &Path) -> Result<Vec<PathBuf>, Error> {
        let snapshots = self.settings.snapshots(workspace);
        let workspace = workspace.to_owned();
        blocking(move || snapshots.accept(&workspace)).await.map_err(Error::snapshot)
    }

    async fn restore(
        &self,
        name: &TurnName,
        needs_copy: bool,
        restore: impl FnOnce(&mut RecordedTurn) -> Result<Restored, bowline_workspace::Error> + Send + 'static,
    ) -> Result<Restored, Error> {
        if name.is_running {
            return Err(Error::Settings("that turn is still running; wait for it, or abort it".to_owned()));
        }
        self.with_turn(name, move |turn| match (turn.is_unapplied(), needs_copy) {
            (true, false) => Err(Error::settings(
                "that turn's changes are only in a private copy, so the workspace is as it was",
            )),
            (false, true) => {
                Err(Error::settings("that turn has no private copy whose changes could be applied"))
            }
            _ => restore(turn).map_err(Error::snapshot),
        })
        .await
    }

    /// For a turn that wrote nothing, the result is the default.
    async fn with_turn<T: Default + Send + 'static>(
        &self,
        name: &TurnName,
        work: impl FnOnce(&mut RecordedTurn) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let TurnName { session, turn, has_changes, .. } = name.clone();
        let workspace =
            session.workspace.canonicalize().map_err(|error| Error::file(&session.workspace, error))?;
        let snapshots = self.settings.snapshots(&workspace);
        blocking(move || {
            match snapshots.recorded_turn(&workspace, &session.id, &turn).map_err(Error::snapshot)? {
                Some(mut recorded) => work(&mut recorded),
                None if has_changes => Err(Error::snapshot(bowline_workspace::Error::SnapshotIsGone)),
                None => Ok(T::default()),
            }
        })
        .await
    }
}
