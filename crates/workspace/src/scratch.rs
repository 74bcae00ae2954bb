//! A copy of a workspace in which the items of a batch work, one after another.
//!
//! The files that all items share are copied once. An item's own are added before it and removed after it, and its turn is
//! undone. So an item costs no more when there are many others.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use bowline_core::Change;

use crate::Snapshots;
use crate::copy::{copy_tree, remove_tree};
use crate::error::{AtPath, Error};
use crate::journal::Journal;
use crate::lock::{Claim, FolderLock};
use crate::recorded_turn::summarise;
use crate::restore::Restore;

/// All methods block.
#[derive(Clone, Debug)]
pub struct Scratch {
    /// The copy.
    pub files: PathBuf,
    /// Where the turns in the copy are recorded.
    pub snapshots: Snapshots,
    workspace: PathBuf,
    /// The workspace's own snapshots.
    origin: Snapshots,
}

impl Scratch {
    /// `folder` must be a real path. Nothing is created yet.
    pub fn at(folder: &Path, workspace: &Path, origin: &Snapshots) -> Self {
        let snapshots =
            Snapshots { limits: origin.limits, is_scratch: true, ..Snapshots::new(folder.join("snapshots")) };
        Self {
            files: folder.join("files"),
            snapshots,
            workspace: workspace.to_owned(),
            origin: origin.clone(),
        }
    }

    /// Makes a new copy, without caches and without the relative paths that `leaves_out` matches.
    pub fn fill(&self, leaves_out: &(dyn Fn(&Path) -> bool + Sync)) -> Result<(), Error> {
        self.remove()?;
        self.origin.create_folder(&self.files)?;
        self.origin.create_folder(&self.snapshots.root)?;
        let excluded: HashSet<PathBuf> = self.origin.excluded_from(&self.workspace).into_iter().collect();
        let skips = |path: &Path| {
            let inner = path.strip_prefix(&self.workspace).unwrap_or(path);
            inner != "" && (excluded.contains(inner) || leaves_out(inner) || Self::is_cache(path))
        };
        copy_tree(&self.workspace, &self.files, &skips)
    }

    /// Whether a folder is one that tools make again, and that a copy therefore lacks.
    pub fn is_cache(folder: &Path) -> bool {
        folder.ends_with("__pycache__")
            || (folder.join("CACHEDIR.TAG").exists() && !folder.join("pyvenv.cfg").exists())
    }

    pub fn remove(&self) -> Result<(), Error> {
        remove_tree(&self.files)?;
        remove_tree(&self.snapshots.root)
    }

    /// Copies one of the workspace's files in. Behind a link to a folder it is there already.
    pub fn add(&self, path: &Path) -> Result<(), Error> {
        if self.is_behind_link(path) {
            return Ok(());
        }
        let target = self.files.join(path);
        target.parent().map_or(Ok(()), fs::create_dir_all).at(&target)?;
        remove_tree(&target)?;
        fs::copy(self.workspace.join(path), &target).map(drop).at(path)
    }

    /// Makes a file of the copy as it is in the workspace, or removes it if the workspace has none.
    pub fn put_back(&self, path: &Path) -> Result<(), Error> {
        let original = self.workspace.join(path);
        if original.is_file() {
            self.add(path)
        } else if original.exists() || self.is_behind_link(path) {
            Ok(())
        } else {
            remove_tree(&self.files.join(path))
        }
    }

    /// Takes back a session's turn, and removes the files that were added for it. Returns false if something is left, so
    /// that the copy must be filled again.
    pub fn clear(&self, session: &str, turn: &str, added: &[PathBuf]) -> Result<bool, Error> {
        let is_whole = self.snapshots.discard_turn(&self.files, session, turn)?;
        for path in added.iter().filter(|path| !self.is_behind_link(path)) {
            remove_tree(&self.files.join(path))?;
        }
        Ok(is_whole)
    }

    fn is_behind_link(&self, path: &Path) -> bool {
        path.ancestors().skip(1).any(|folder| folder != "" && self.files.join(folder).is_symlink())
    }

    /// Makes these paths of the workspace as they are in the copy, as the work of one of the workspace's turns. That turn
    /// takes over what the session delivered before, so that one undo takes back all of it. Returns the paths that could
    /// not be replaced, in which case none was. After a kill, calling it again finishes it.
    pub fn deliver(&self, session: &str, turn: &str, files: &[PathBuf]) -> Result<Vec<String>, Error> {
        let _lock = FolderLock::acquire_soon(&self.origin, &Claim::writer(&self.workspace, session))?;
        let mut journal = Journal::open(&self.origin, &self.workspace)?;
        journal.recover_killed_turn(None)?;
        let key = match journal.continue_turn(session, turn)? {
            Some(row) => row.key,
            None => journal.add_turn(session, turn, None, false)?,
        };
        // A link to a folder inside the workspace leads to the same place in the copy.
        let real = |path: &PathBuf| {
            Some(self.files.join(path).canonicalize().ok()?.strip_prefix(&self.files).ok()?.to_owned())
        };
        let files: Vec<PathBuf> =
            files.iter().map(|path| real(path).unwrap_or_else(|| path.clone())).collect();
        let paths: BTreeSet<&Path> =
            files.iter().flat_map(|path| path.ancestors()).filter(|path| *path != "").collect();
        let is_in_the_way = |path: &&&Path| {
            let existing = self.workspace.join(path).symlink_metadata();
            existing.is_ok_and(|existing| existing.is_dir() == files.iter().any(|file| file == **path))
        };
        let blocked: Vec<String> =
            paths.iter().filter(is_in_the_way).map(|path| path.display().to_string()).collect();
        if !blocked.is_empty() {
            return Ok(blocked);
        }
        let changes = journal.record_arrivals(key, &self.files, &paths)?;
        let restore = Restore {
            journal: &journal,
            workspace: &self.workspace,
            set_aside: journal.set_aside_folder(key),
            copy: Some(self.files.clone()),
            recorded_at: i64::MAX,
            is_resumed: false,
        };
        let plan = restore.plan(changes)?;
        if !plan.conflicts.is_empty() {
            return Ok(plan.conflicts.iter().map(|change| change.path.display().to_string()).collect());
        }
        let restored = restore.run(plan)?;
        Ok([restored.conflicts, restored.unrecorded].concat())
    }
}

impl Snapshots {
    /// Undoes a turn and forgets it. Returns whether all of it was undone.
    pub(crate) fn discard_turn(&self, workspace: &Path, session: &str, turn: &str) -> Result<bool, Error> {
        let Some(mut recorded) = self.recorded_turn(workspace, session, turn)? else { return Ok(true) };
        recorded.discard()
    }

    /// Ends a turn whose changes were [delivered](Scratch::deliver), and returns them.
    pub fn end_deliveries(&self, workspace: &Path, session: &str, turn: &str) -> Result<Vec<Change>, Error> {
        let mut journal = Journal::open(self, workspace)?;
        let Some(row) = journal.continue_turn(session, turn)? else { return Ok(Vec::new()) };
        let changes = summarise(&journal.changes(row.key, None)?);
        journal.clean_up(row.key)?;
        Ok(changes)
    }
}
