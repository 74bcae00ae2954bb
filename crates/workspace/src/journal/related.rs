//! What failed turns in the folders above and below a workspace have left. Each folder has a journal of its own, and
//! running a command from another folder must not make a failure the baseline.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Journal;
use super::baseline::Step;
use crate::error::Error;
use crate::state::{FileChange, path_of};
use crate::{is_git_path, restore};

impl Journal {
    /// Makes baselines take in the failed turns of related folders.
    pub fn open_related(&mut self) -> Result<(), Error> {
        let mut select =
            self.connection.prepare("SELECT DISTINCT path FROM listings WHERE NOT is_installed")?;
        let listed: Vec<Vec<u8>> = select.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
        let below = listed.iter().filter(|path| !path.is_empty() && !is_git_path(path_of(path)));
        let below = below.map(|path| self.workspace.join(path_of(path)));
        let above = self.workspace.ancestors().skip(1).map(PathBuf::from);
        self.related.clear();
        for folder in above.chain(below).filter(|folder| self.snapshots.has_journal(folder)) {
            self.related.push(Self::open(&self.snapshots, &folder)?);
        }
        Ok(())
    }

    /// The related journals' changes inside this workspace, with paths relative to it. `damaged` is as for `steps`.
    pub(super) fn related_steps(&self, damaged: &[PathBuf]) -> Result<Vec<Step>, Error> {
        let accepted_at = self.accepted_at()?;
        let mut steps = Vec::new();
        for journal in &self.related {
            for mut step in journal.steps(None, &[], damaged)? {
                let path = journal.workspace.join(&step.change.path);
                if let Ok(inner) = path.strip_prefix(&self.workspace)
                    && step.wrote_at > accepted_at
                    && !is_git_path(&step.change.path)
                {
                    step.change.path = inner.to_owned();
                    steps.push(step);
                }
            }
        }
        Ok(steps)
    }

    /// The files outside this workspace that still hold what a failed turn left, in a folder above it or above one of the
    /// `named` paths. All paths are absolute.
    pub fn left_outside(&self, named: &[PathBuf]) -> Result<Vec<FileChange>, Error> {
        let accepted_at = self.accepted_at()?;
        let is_beside =
            |folder: &&Path| !folder.starts_with(&self.workspace) && !self.workspace.starts_with(folder);
        let folders: BTreeSet<&Path> =
            named.iter().flat_map(|path| path.ancestors()).filter(is_beside).collect();
        let folders = folders.into_iter().filter(|folder| self.snapshots.has_journal(folder));
        let beside: Vec<Self> =
            folders.map(|folder| Self::open(&self.snapshots, folder)).collect::<Result<_, _>>()?;
        let mut left = Vec::new();
        for journal in self
            .related
            .iter()
            .filter(|journal| self.workspace.starts_with(&journal.workspace))
            .chain(&beside)
        {
            if journal.steps(None, &[], &[])?.iter().all(|step| step.wrote_at <= accepted_at) {
                continue;
            }
            for change in journal.baseline_changes(None, &[])? {
                let path = journal.workspace.join(&change.path);
                let is_outside = change.kind().is_some()
                    && !is_git_path(&change.path)
                    && !path.starts_with(&self.workspace);
                if is_outside && restore::has_state(&path, &change.after)? {
                    left.push(FileChange { path, ..change });
                }
            }
        }
        Ok(left)
    }

    /// Accepts the failed turns of the folders below this workspace.
    pub fn accept_below(&self) -> Result<(), Error> {
        self.related
            .iter()
            .filter(|journal| journal.workspace.starts_with(&self.workspace))
            .try_for_each(Self::accept_all)
    }

    /// The reference files that a turn has changed without passing, here or in a related folder. The paths are absolute.
    pub(super) fn damaged_references(&self) -> Result<Vec<PathBuf>, Error> {
        let mut paths = Vec::new();
        for journal in self.related.iter().chain([self]).filter(|_| !self.related.is_empty()) {
            let steps = journal.steps(None, &[], &[])?.into_iter().filter(Step::damages_reference);
            paths.extend(steps.map(|step| journal.workspace.join(step.change.path)));
        }
        Ok(paths)
    }

    fn accepted_at(&self) -> Result<i64, Error> {
        Ok(self.connection.query_row("SELECT accepted_at FROM workspace", [], |row| row.get(0))?)
    }
}
