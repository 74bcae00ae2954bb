//! What failed turns in the folders above and below a workspace have left. Each folder has a journal of its own, and
//! running a command from another folder must not make a failure the baseline.

use std::path::PathBuf;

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
            let journal = Self::open(&self.snapshots, &folder)?;
            let select = "SELECT EXISTS (SELECT 1 FROM turns WHERE is_suspect AND copy = '')";
            if journal.connection.query_row(select, [], |row| row.get(0))? {
                self.related.push(journal);
            }
        }
        Ok(())
    }

    /// The related journals' changes inside this workspace, with paths relative to it.
    pub(super) fn related_steps(&self) -> Result<Vec<Step>, Error> {
        let accepted_at = self.accepted_at()?;
        let mut steps = Vec::new();
        for journal in &self.related {
            for mut step in journal.steps(None, &[])? {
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

    /// The files outside this workspace that still hold what a failed turn in a folder above it left. Their paths are absolute.
    pub fn left_outside(&self) -> Result<Vec<FileChange>, Error> {
        let accepted_at = self.accepted_at()?;
        let mut left = Vec::new();
        for journal in self.related.iter().filter(|journal| self.workspace.starts_with(&journal.workspace)) {
            if journal.steps(None, &[])?.iter().all(|step| step.wrote_at <= accepted_at) {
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

    fn accepted_at(&self) -> Result<i64, Error> {
        Ok(self.connection.query_row("SELECT accepted_at FROM workspace", [], |row| row.get(0))?)
    }
}
