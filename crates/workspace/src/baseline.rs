//! The workspace as it was before a turn, which is the standard that the turn is judged by.

use std::collections::{BTreeSet, HashSet};
use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

use bowline_core::StartingFiles;
use parking_lot::Mutex;

use crate::error::{AtPath, Error, if_exists};
use crate::journal::{Journal, TurnKey};
use crate::state::{FileChange, State};
use crate::{RebuiltKind, Snapshots, git};

/// The workspace without the changes of the turn, of the earlier turns whose requirements it inherited, of failed turns
/// that nobody has accepted, and of other sessions' turns that ran meanwhile. A person's changes are part of it. All methods block.
pub struct Baseline {
    pub(crate) journal: Mutex<Journal>,
    pub(crate) snapshots: Snapshots,
    pub(crate) copy: Option<String>,
    /// The turn, and then those before it whose requirements it inherited, the newest first.
    pub(crate) own_turns: Vec<TurnKey>,
    pub(crate) tree: PathBuf,
    pub(crate) changes: Vec<FileChange>,
    /// The paths among `changes` that only another session has changed, while this turn ran.
    pub(crate) from_other_sessions: HashSet<PathBuf>,
    pub(crate) rebuilt: Vec<(PathBuf, RebuiltKind)>,
}

/// Who wrote what a path holds now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Authorship {
    Turn,
    /// One of the turn's checks did, and none of its calls.
    Check,
    /// The turn wrote it, but a person or another session has changed it since.
    Overwritten,
    /// The turn never wrote it.
    Other,
    /// The path lies where nothing is recorded.
    Unknown,
}

impl Baseline {
    /// How the workspace differs from the baseline, sorted by path.
    pub fn changes(&self) -> &[FileChange] {
        &self.changes
    }

    /// The folder that the turn works in.
    pub fn tree(&self) -> &Path {
        &self.tree
    }

    /// The folders that tools rebuild, as they are now.
    pub fn rebuilt_folders(&self) -> &[(PathBuf, RebuiltKind)] {
        &self.rebuilt
    }

    pub fn change_of(&self, path: &Path) -> Option<&FileChange> {
        let position = self.changes.binary_search_by(|change| change.path.as_path().cmp(path)).ok()?;
        self.changes.get(position)
    }

    /// Whether the difference at this path comes from another turn, which failed or is still running.
    pub fn is_from_other_turn(&self, path: &Path) -> Result<bool, Error> {
        Ok(self.own_change(path)?.is_none_or(|(change, _)| change.before == change.after))
    }

    /// Whether the difference at this path was there before the running turn, so that its summary does not list it.
    pub fn is_from_earlier_turn(&self, path: &Path) -> Result<bool, Error> {
        let Some(turn) = self.own_turns.first() else { return Ok(true) };
        let own = self.journal.lock().change(*turn, self.copy.as_deref(), path)?;
        Ok(own.is_none() && !self.from_other_sessions.contains(path))
    }

    /// Whether only another session has changed this path, while this turn ran.
    pub fn is_from_other_session(&self, path: &Path) -> bool {
        self.from_other_sessions.contains(path)
    }

    /// The files outside the workspace that still hold what a failed turn in a folder above left. Their paths are absolute.
    pub fn left_outside(&self, named: &[PathBuf]) -> Result<Vec<FileChange>, Error> {
        self.journal.lock().left_outside(named)
    }

    /// Notes that the turn has changed these reference files. If it fails, they keep their baseline through later turns' edits.
    pub fn mark_references(&self, paths: &[PathBuf]) -> Result<(), Error> {
        self.journal.lock().mark_references(&self.own_turns, paths)
    }

    /// The path of the repository's folder with the refs, relative to the workspace.
    pub fn git_folder(&self) -> Result<PathBuf, Error> {
        Ok(self.journal.lock().repository()?.common().to_owned())
    }

    /// A recorded file's content, or `None` for any other state.
    pub fn content(&self, state: Option<&State>) -> Result<Option<Vec<u8>>, Error> {
        self.journal.lock().content(state)
    }

    /// The path under which a file is recorded. It differs if the file is reached through a link to a folder.
    pub fn recorded_path(&self, path: &Path) -> Result<PathBuf, Error> {
        let real = if_exists(self.tree.join(path).canonicalize()).at(path)?;
        Ok(real.as_deref().and_then(|real| real.strip_prefix(&self.tree).ok()).unwrap_or(path).to_owned())
    }

    pub fn authorship(&self, path: &Path) -> Result<Authorship, Error> {
        let path = &*self.recorded_path(path)?;
        if git::is_git_path(path) || self.rebuilt.iter().any(|(folder, _)| path.starts_with(folder)) {
            return Ok(Authorship::Unknown);
        }
        let current = self.journal.lock().state(self.copy.as_deref(), path)?;
        Ok(match self.own_change(path)? {
            None => Authorship::Other,
            Some((change, _)) if change.after != current => Authorship::Overwritten,
            Some((_, true)) => Authorship::Turn,
            Some((_, false)) => Authorship::Check,
        })
    }

    /// What the turn, and those whose requirements it inherited, did to a path. The newest comes first.
    pub fn own_changes(&self, path: &Path) -> Result<Vec<FileChange>, Error> {
        let journal = self.journal.lock();
        let changes = self
            .own_turns
            .iter()
            .filter_map(|turn| journal.change(*turn, self.copy.as_deref(), path).transpose());
        changes.map(|found| found.map(|(change, _)| change)).collect()
    }

    fn own_change(&self, path: &Path) -> Result<Option<(FileChange, bool)>, Error> {
        let journal = self.journal.lock();
        self.own_turns
            .iter()
            .find_map(|turn| journal.change(*turn, self.copy.as_deref(), path).transpose())
            .transpose()
    }

    /// The deleted or emptied files whose content is nowhere else in the workspace.
    pub fn vanished_files(&self) -> Result<Vec<&FileChange>, Error> {
        let hash_of = |state: &Option<State>| match state {
            Some(State::File { hash, size: 1.., .. }) => Some(*hash),
            _ => None,
        };
        let is_gone = |change: &&FileChange| {
            let is_emptied = matches!(
                change.after,
                None | Some(State::File { size: 0, .. } | State::Link { .. } | State::Folder { .. })
            );
            is_emptied
                && hash_of(&change.before).is_some()
                && !change.is_installed
                && !self.from_other_sessions.contains(&change.path)
                && !git::is_git_path(&change.path)
        };
        let mut gone: Vec<_> = self.changes.iter().filter(is_gone).collect();
        if !gone.is_empty() {
            let states = self.journal.lock().states(self.copy.as_deref())?;
            let present: HashSet<_> =
                states.into_iter().filter_map(|(_, state)| hash_of(&Some(state))).collect();
            gone.retain(|change| hash_of(&change.before).is_some_and(|hash| !present.contains(&hash)));
        }
        Ok(gone)
    }
}

impl StartingFiles for Baseline {
    fn paths(&self) -> io::Result<Vec<PathBuf>> {
        let is_file = |state: &State| matches!(state, State::File { .. } | State::Unrecorded { .. });
        let states = self.journal.lock().states(self.copy.as_deref()).map_err(io::Error::other)?;
        let unchanged =
            states.into_iter().filter(|(path, state)| is_file(state) && self.change_of(path).is_none());
        let changed = self
            .changes
            .iter()
            .filter(|change| !change.is_installed && change.before.as_ref().is_some_and(is_file));
        let paths: BTreeSet<_> =
            unchanged.map(|(path, _)| path).chain(changed.map(|change| change.path.clone())).collect();
        Ok(paths.into_iter().filter(|path| !git::is_git_path(path)).collect())
    }

    fn read(&self, path: &Path) -> io::Result<Option<Vec<u8>>> {
        let journal = self.journal.lock();
        let state = match self.change_of(path) {
            Some(change) => change.before.clone(),
            None => journal.state(self.copy.as_deref(), path).map_err(io::Error::other)?,
        };
        if let Some(State::Unrecorded { .. }) = state {
            return Err(io::Error::other(format!("{} was too large to record", path.display())));
        }
        journal.content(state.as_ref()).map_err(io::Error::other)
    }
}

impl fmt::Debug for Baseline {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Baseline").field("tree", &self.tree).finish_non_exhaustive()
    }
}
