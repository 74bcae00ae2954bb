//! Tells a turn's changes to a repository outside its workspace from the work of people in other folders and work trees.
//!
//! Nothing shows who wrote a ref. So the turn gets only what concerns its own branch, and what destroys something. Undo then
//! never deletes a branch, a tag or a stash that someone else made meanwhile.

use std::path::PathBuf;

use super::Journal;
use crate::error::Error;
use crate::git;
use crate::repository::{Repository, first_line};
use crate::state::{FileChange, State};

impl Journal {
    pub(super) fn without_others_work(
        &self,
        changes: Vec<FileChange>,
        repository: &Repository,
    ) -> Result<Vec<FileChange>, Error> {
        if !changes.iter().any(|change| change.path.starts_with("..")) {
            return Ok(changes);
        }
        let common = repository.common();
        let own_branches = self.own_branches(&changes, repository)?;
        let others = repository.branches_of_others(&self.workspace);
        let stash = [common.join("refs/stash"), common.join("logs/refs/stash")];
        let mut kept = self.lost_stashes(&changes, &stash)?;
        for change in changes {
            let path = &change.path;
            let is_folder = change.after.as_ref().is_some_and(State::is_folder);
            let is_turns = match path {
                _ if stash.contains(path) => false,
                _ if !path.starts_with("..") || change.after.is_none() || is_folder => true,
                _ if others.contains(path) || *path == common.join("config") => false,
                _ if path.starts_with(common.join("refs")) => {
                    own_branches.contains(path) || self.is_rewound(&change, repository)?
                }
                _ => !repository.is_of_other_work_tree(path),
            };
            kept.extend(is_turns.then_some(change));
        }
        Ok(kept)
    }

    /// The refs of the branches that the workspace was on before these changes, and is on now.
    fn own_branches(&self, changes: &[FileChange], repository: &Repository) -> Result<Vec<PathBuf>, Error> {
        let head = repository.own().join("HEAD");
        let before =
            changes.iter().find(|change| change.path == head).and_then(|change| change.before.as_ref());
        let texts = [self.content(before)?, first_line(&self.workspace.join(head)).map(String::into_bytes)];
        let branch = |text: &Vec<u8>| {
            Some(repository.common().join(String::from_utf8_lossy(text).trim().strip_prefix("ref: ")?))
        };
        Ok(texts.iter().flatten().filter_map(branch).collect())
    }

    /// Whether the ref was moved back to an earlier commit, so that moving it forward again loses nothing.
    fn is_rewound(&self, change: &FileChange, repository: &Repository) -> Result<bool, Error> {
        let ids = self.content(change.before.as_ref())?.zip(self.content(change.after.as_ref())?);
        Ok(ids.is_some_and(|(old, new)| git::is_ancestor(&self.workspace.join(repository.own()), &new, &old)))
    }

    /// If stashes were dropped, the changes to the stash's ref and log whose undo brings them back, and keeps the new ones.
    fn lost_stashes(
        &self,
        changes: &[FileChange],
        [tip, log]: &[PathBuf; 2],
    ) -> Result<Vec<FileChange>, Error> {
        let Some(change) = changes.iter().find(|change| change.path == *log) else { return Ok(Vec::new()) };
        let old = self.content(change.before.as_ref())?.unwrap_or_default();
        let new = self.content(change.after.as_ref())?.unwrap_or_default();
        let [old, new]: [Vec<&[u8]>; 2] =
            [&old, &new].map(|log| log.split_inclusive(|byte| *byte == b'\n').collect());
        // An entry's second word is its commit.
        let commit =
            |entry: &[u8]| [entry.split(|byte| *byte == b' ').nth(1).unwrap_or_default(), b"\n"].concat();
        let is_among =
            |entry: &[u8], entries: &[&[u8]]| entries.iter().any(|other| commit(other) == commit(entry));
        if old.iter().all(|entry| is_among(entry, &new)) {
            return Ok(Vec::new());
        }
        let all: Vec<&[u8]> =
            old.iter().chain(new.iter().filter(|entry| !is_among(entry, &old))).copied().collect();
        let tip_of =
            |entries: &[&[u8]]| entries.last().map(|entry| self.store_bytes(&commit(entry))).transpose();
        Ok(vec![
            FileChange { before: Some(self.store_bytes(&all.concat())?), ..change.clone() },
            FileChange {
                path: tip.clone(),
                before: tip_of(&all)?,
                after: tip_of(&new)?,
                is_installed: false,
            },
        ])
    }
}
