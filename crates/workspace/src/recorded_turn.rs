//! A finished turn's changes: showing them, taking them back, and bringing them over from a private copy.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use bowline_core::{Change, ChangeKind, Restored};

use crate::copy::{copy_tree, copy_whole};
use crate::error::{AtPath, Error};
use crate::journal::{Journal, Progress, TurnRow, Writing};
use crate::lock::{Claim, FolderLock};
use crate::restore::{Plan, Restore};
use crate::state::{Author, FileChange, State};
use crate::{RebuiltKind, Snapshots, git};

/// A turn of which the journal has a record. All methods block.
pub struct RecordedTurn {
    journal: Journal,
    snapshots: Snapshots,
    workspace: PathBuf,
    session: String,
    row: TurnRow,
}

impl Snapshots {
    /// Returns `None` if the turn never wrote, or if its record has been deleted.
    pub fn recorded_turn(
        &self,
        workspace: &Path,
        session: &str,
        turn: &str,
    ) -> Result<Option<RecordedTurn>, Error> {
        if !self.has_journal(workspace) {
            return Ok(None);
        }
        let mut journal = Journal::open(self, workspace)?;
        let Some(row) = journal.turn(session, turn)? else { return Ok(None) };
        let copy = row.copy.as_deref();
        if Journal::marker_path(self, workspace, copy).exists() {
            match FolderLock::try_acquire(self, &Claim::writer(&journal.tree(copy), session)) {
                Ok(_lock) => drop(journal.recover_killed_turn(copy)?),
                // The marker's turn is alive, or another process is recovering it.
                Err(Error::Busy(_)) => {}
                Err(error) => return Err(error),
            }
        }
        let row = journal.turn(session, turn)?.unwrap_or(row);
        let workspace = workspace.to_owned();
        Ok(Some(RecordedTurn {
            journal,
            snapshots: self.clone(),
            workspace,
            session: session.to_owned(),
            row,
        }))
    }
}

impl RecordedTurn {
    /// The files and links that the turn changed, apart from installed packages and git's own.
    pub fn changed_files(&self) -> Result<Vec<FileChange>, Error> {
        let mut changes = self.changes()?;
        changes.retain(|change| {
            change.kind().is_some() && !change.is_installed && !git::is_git_path(&change.path)
        });
        Ok(changes)
    }

    fn changes(&self) -> Result<Vec<FileChange>, Error> {
        self.journal.changes(self.row.key, self.row.copy.as_deref())
    }

    /// A recorded file's content, or `None` for any other state.
    pub fn content(&self, state: Option<&State>) -> Result<Option<Vec<u8>>, Error> {
        self.journal.content(state)
    }

    /// Whether the changes are still only in a private copy.
    pub fn is_unapplied(&self) -> bool {
        self.row.copy.is_some()
    }

    pub fn is_undone(&self) -> bool {
        self.row.progress == Progress::Undone
    }

    /// Puts back what the turn changed, and leaves alone whatever has changed again since.
    pub fn undo(&mut self) -> Result<Restored, Error> {
        let changes = self.changes()?.into_iter().map(FileChange::reversed).collect();
        self.move_to(Progress::Undone, changes)
    }

    /// Undoes the turn and forgets it. Returns whether nothing of it is left.
    pub(crate) fn discard(&mut self) -> Result<bool, Error> {
        // An undo leaves a repository that the turn created.
        let made_repository =
            self.changes()?.iter().any(|change| change.path.ends_with(".git") && change.before.is_none());
        let is_whole = self.undo()?.is_whole();
        self.journal.forget_turn(self.row.key)?;
        Ok(is_whole && !made_repository)
    }

    /// Takes an undo back.
    pub fn redo(&mut self) -> Result<Restored, Error> {
        self.move_to(Progress::InPlace, self.changes()?)
    }

    /// Only a path that is in one of the turn's recorded states is replaced, so what it held is in the journal.
    fn move_to(&mut self, progress: Progress, changes: Vec<FileChange>) -> Result<Restored, Error> {
        let _lock =
            FolderLock::acquire_soon(&self.snapshots, &Claim::writer(&self.workspace, &self.session))?;
        self.journal.recover_killed_turn(None)?;
        // A repository is never removed, because it may have commits that are nowhere else.
        let (changes, _) = without_whole_repositories(changes, |appears| !appears);
        let repository = self.journal.repository()?;
        let has_git_changes = changes.iter().any(|change| change.path.starts_with(repository.common()));
        if progress == Progress::Undone && repository.is_outside() {
            let folder = self.workspace.join(repository.common());
            if changes
                .iter()
                .any(|change| change.path == repository.own().join("HEAD") && change.before.is_none())
            {
                // The turn deleted the repository, whose own folder no scan has an entry for.
                std::fs::create_dir_all(&folder).map_err(|cause| Error::File { path: folder, cause })?;
            }
            // Comparing two commits needs their objects.
            self.journal.git_objects()?.bring_back(has_git_changes)?;
        }
        let restore = self.restore();
        let plan = restore.plan(changes)?;
        self.journal.set_progress(self.row.key, Progress::Moving)?;
        let restored = restore.run(plan)?;
        if progress == Progress::Undone {
            self.journal.git_objects()?.bring_back(has_git_changes)?;
        }
        self.journal.set_progress(self.row.key, progress)?;
        Ok(restored)
    }

    /// Brings the changes over from the private copy, and records them as the turn's, so that they can be undone.
    ///
    /// If the workspace has changed in the same places, `replaces_conflicts` decides. If it is false, nothing is brought
    /// over. If it is true, files are replaced once they are recorded, and moved refs are left alone. Even then nothing is
    /// brought over if a file could not be replaced without loss.
    ///
    /// The `deliverables` are brought over even if they lie in a cache, where nothing is recorded.
    pub fn apply(&mut self, replaces_conflicts: bool, deliverables: &[PathBuf]) -> Result<Restored, Error> {
        let claim = Claim::writer(&self.workspace, &self.session);
        let lock = FolderLock::acquire_soon(&self.snapshots, &claim)?;
        let copy = self.snapshots.copy_folder(&self.session);
        if !copy.is_dir() {
            return Err(Error::CopyIsGone);
        }
        let (mut changes, new_repositories) = without_whole_repositories(self.changes()?, |_| true);
        // The copy began without caches, so those in it are no replacement for the workspace's.
        let is_cache = |change: &mut FileChange| {
            matches!(change.after, Some(State::Rebuilt(RebuiltKind::Cache | RebuiltKind::Bytecode)))
        };
        let caches: Vec<PathBuf> = changes.extract_if(.., is_cache).map(|change| change.path).collect();
        let repositories: HashSet<_> =
            changes.iter().filter_map(|change| git::git_folder(&change.path)).collect();
        self.journal.record_persons_changes(None, true)?;
        let mut plan = self.restore().plan(changes)?;
        let replaced = if replaces_conflicts { self.take_over_conflicts(&mut plan)? } else { Vec::new() };
        if plan.conflicts.iter().any(|change| !replaces_conflicts || !git::is_git_path(&change.path)) {
            let conflicts = plan.conflicts.iter().map(|change| change.path.to_string_lossy().into_owned());
            return Ok(Restored::new(Vec::new(), conflicts.collect(), Vec::new()));
        }

        let writing = Writing { turn: self.row.key, author: Author::Call, includes_installed: true };
        self.journal.set_progress(self.row.key, Progress::Moving)?;
        // After a kill, the marker makes the files that have arrived the turn's, and not a person's.
        self.journal.mark_writing(None, writing)?;
        lock.keep_touching(&Journal::marker_path(&self.snapshots, &self.workspace, None))?;
        for repository in &repositories {
            let objects = repository.join("objects");
            copy_tree(&copy.join(&objects), &self.workspace.join(&objects), &|_| false)?;
        }
        let mut restored = self.restore().run(plan)?;
        for repository in
            new_repositories.iter().filter(|repository| !self.workspace.join(repository).exists())
        {
            copy_tree(&copy.join(repository), &self.workspace.join(repository), &|_| false)?;
        }
        for cache in &caches {
            for deliverable in deliverables.iter().filter(|path| path.starts_with(cache)) {
                self.bring_over(&copy, &cache.join("CACHEDIR.TAG"))?;
                self.bring_over(&copy, deliverable)?;
            }
        }
        self.journal.record_turns_changes(None, writing)?;
        self.journal.clear_marker(None)?;
        self.journal.set_progress(self.row.key, Progress::InPlace)?;
        restored.replaced = replaced.into_iter().filter(|path| !restored.conflicts.contains(path)).collect();
        // The objects of commits have arrived, even if a ref could not be moved.
        if restored.conflicts.iter().all(|path| git::is_git_path(Path::new(path))) {
            self.journal.forget_copy(&self.session)?;
            self.row.copy = None;
        }
        Ok(restored)
    }

    /// Copies one file from the private copy, unless a link leads to it.
    fn bring_over(&self, copy: &Path, relative: &Path) -> Result<(), Error> {
        let source = copy.canonicalize().at(copy)?.join(relative);
        if !source.is_file() || source.canonicalize().at(&source)? != source {
            return Ok(());
        }
        let target = self.workspace.join(relative);
        target.parent().map_or(Ok(()), std::fs::create_dir_all).at(&target)?;
        copy_whole(&source, &target)
    }

    /// Makes steps of the conflicts whose present state is recorded, and returns the files among them.
    fn take_over_conflicts(&self, plan: &mut Plan) -> Result<Vec<String>, Error> {
        let mut replaced = Vec::new();
        for change in std::mem::take(&mut plan.conflicts) {
            let current = self.journal.state(None, &change.path)?;
            let is_folder_in_the_way = matches!(current, Some(State::Folder { .. }))
                && change.after.as_ref().is_some_and(|state| !state.is_folder());
            if git::is_git_path(&change.path)
                || is_folder_in_the_way
                || matches!(current, Some(State::Unrecorded { .. } | State::Rebuilt(_)))
            {
                plan.conflicts.push(change);
                continue;
            }
            for folder in change.path.ancestors().skip(1).filter(|_| change.after.is_some()) {
                // A person may have removed a folder that the file belongs in, or put a file in its place.
                let before = self.journal.state(None, folder)?;
                let is_missing = matches!(before, None | Some(State::File { .. } | State::Link { .. }));
                if is_missing && folder != Path::new("") && plan.steps.iter().all(|step| step.path != folder)
                {
                    let after = self.journal.state(self.row.copy.as_deref(), folder)?;
                    plan.steps.push(FileChange {
                        path: folder.to_owned(),
                        before,
                        after,
                        is_installed: change.is_installed,
                    });
                }
            }
            replaced.extend(change.kind().map(|_| change.path.to_string_lossy().into_owned()));
            plan.steps.push(FileChange { before: current, ..change });
        }
        plan.steps.sort_by(|left, right| left.path.cmp(&right.path));
        Ok(replaced)
    }

    fn restore(&self) -> Restore<'_> {
        Restore {
            journal: &self.journal,
            workspace: &self.workspace,
            set_aside: self.journal.set_aside_folder(self.row.key),
            copy: self.row.copy.as_deref().map(|session| self.snapshots.copy_folder(session)),
            recorded_at: self.row.wrote_at,
            is_resumed: self.row.progress == Progress::Moving,
        }
    }
}

/// Leaves out the repositories that appear or disappear as a whole, as far as `selects` wants, and returns the paths of
/// those that appear. Only a part of a repository is among the changes, so they alone would leave a broken one.
fn without_whole_repositories(
    mut changes: Vec<FileChange>,
    selects: fn(bool) -> bool,
) -> (Vec<FileChange>, Vec<PathBuf>) {
    let is_folder = |state: &Option<State>| state.as_ref().is_some_and(State::is_folder);
    let whole: Vec<_> = changes
        .iter()
        .filter(|change| {
            change.path.ends_with(".git") && is_folder(&change.before) != is_folder(&change.after)
        })
        .map(|change| (change.path.clone(), is_folder(&change.after)))
        // Objects are kept only for the workspace's own repository, so no other can be brought back.
        .filter(|(path, appears)| selects(*appears) || path != Path::new(".git"))
        .collect();
    changes.retain(|change| !whole.iter().any(|(repository, _)| change.path.starts_with(repository)));
    (changes, whole.into_iter().filter_map(|(path, appears)| appears.then_some(path)).collect())
}

/// The changes as people see them: files and links, with one entry for each folder of installed packages.
pub(crate) fn summarise(changes: &[FileChange]) -> Vec<Change> {
    let mut summary: BTreeMap<String, ChangeKind> = BTreeMap::new();
    let installed = Some(State::Rebuilt(RebuiltKind::Installed));
    for change in changes.iter().filter(|change| !git::is_git_path(&change.path)) {
        if change.is_installed {
            if change.kind().is_some() {
                summary
                    .entry(format!("{}/", installed_folder(&change.path).display()))
                    .or_insert(ChangeKind::Modified);
            }
        } else if let Some(kind) = change.kind() {
            summary.insert(change.path.to_string_lossy().into_owned(), kind);
        } else if change.before == installed || change.after == installed {
            let kind = if change.after == installed { ChangeKind::Added } else { ChangeKind::Deleted };
            summary.insert(format!("{}/", change.path.display()), kind);
        }
    }
    summary.into_iter().map(|(path, kind)| Change::new(path, kind)).collect()
}

/// The `node_modules` or the virtual environment that holds an installed file.
fn installed_folder(path: &Path) -> PathBuf {
    let names: Vec<_> = path.iter().collect();
    let in_node = names.iter().position(|name| *name == "node_modules").map(|position| position + 1);
    let in_python = names
        .iter()
        .skip(1)
        .position(|name| ["bin", "lib", "include", "share"].iter().any(|top| name == top));
    names.iter().take(in_node.or(in_python.map(|position| position + 1)).unwrap_or(names.len() - 1)).collect()
}
