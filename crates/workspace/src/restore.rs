//! Takes a workspace's paths from one recorded state to another. Undo, redo and apply all do this.
//!
//! Each path changes in one rename, and a path that has its new state already is passed over. So after a kill at any
//! point, running the same restore again finishes it.

use std::collections::HashSet;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};

use bowline_core::Restored;
use tracing::debug;

use crate::copy::{copy_tree, has_changed_since, remove_tree};
use crate::error::{AtPath, Error, if_exists};
use crate::git_refs::GitRef;
use crate::journal::Journal;
use crate::repository::{Repository, first_line};
use crate::snapshots::short_hash;
use crate::state::{FileChange, State, bytes_of, nanoseconds, path_of};
use crate::{RebuiltKind, git};

/// The name under which a path's new content is prepared, in the same folder. Scans leave it out.
pub(crate) const TEMPORARY_NAME: &str = ".bowline-restore.tmp";

pub(crate) struct Restore<'a> {
    pub journal: &'a Journal,
    pub workspace: &'a Path,
    /// Where large files and rebuilt folders, which the journal does not hold, are put and found again.
    pub set_aside: PathBuf,
    /// The private copy from which to take those instead.
    pub copy: Option<PathBuf>,
    /// A rebuilt folder counts as changed by someone else if a file in it is newer than this.
    pub recorded_at: i64,
    /// Whether an earlier try was killed, so that a path may be between its two states.
    pub is_resumed: bool,
}

/// The changes, sorted by whether they can be made.
#[derive(Default)]
pub(crate) struct Plan {
    pub steps: Vec<FileChange>,
    /// The paths that are in neither of their two states.
    pub conflicts: Vec<FileChange>,
    /// The paths whose new content is nowhere to be had.
    lost: Vec<FileChange>,
}

impl Restore<'_> {
    /// `changes` must be sorted by path.
    pub fn plan(&self, changes: Vec<FileChange>) -> Result<Plan, Error> {
        let parents: HashSet<PathBuf> =
            changes.iter().filter_map(|change| change.path.parent()).map(Path::to_owned).collect();
        let paths: HashSet<PathBuf> = changes.iter().map(|change| change.path.clone()).collect();
        let mut plan = Plan::default();
        let mut new_folders = HashSet::new();
        let mut moved_whole: Option<PathBuf> = None;
        for change in changes {
            if moved_whole.as_ref().is_some_and(|folder| change.path.starts_with(folder)) {
                continue;
            }
            if let Some(git_ref) = GitRef::of(&change) {
                match git_ref.read(self.workspace)? {
                    value if value == self.journal.content(change.after.as_ref())? => {}
                    value if value == self.journal.content(change.before.as_ref())? => {
                        plan.steps.push(change)
                    }
                    _ => plan.conflicts.push(change),
                }
                continue;
            }
            let is_rebuilt = |state: &Option<State>| matches!(state, Some(State::Rebuilt(_)));
            let has_source = self.source_of(&change.path).symlink_metadata().is_ok();
            let stays_folder = [&change.before, &change.after]
                .iter()
                .all(|state| state.as_ref().is_some_and(State::is_folder));
            if !stays_folder && (is_rebuilt(&change.before) || (is_rebuilt(&change.after) && has_source)) {
                moved_whole = Some(change.path.clone());
            }
            let is_available = match &change.after {
                Some(State::Unrecorded { .. }) => has_source,
                Some(State::Rebuilt(_)) => has_source || parents.contains(&change.path),
                _ => true,
            };
            let parent = change.path.parent().unwrap_or(Path::new(""));
            let is_reachable = self.is_real_folder(parent);
            let is_in = |state: &Option<State>| {
                if is_reachable { self.is_in_state(&change.path, state) } else { Ok(state.is_none()) }
            };
            if is_in(&change.after)? {
                continue;
            }
            let is_half_done = self.is_resumed && is_in(&None)?;
            let is_untouched = (is_in(&change.before)? && !self.was_used_later(&change)?) || is_half_done;
            let is_folder = |state: &Option<State>| matches!(state, Some(State::Folder { .. }));
            let gives_way_to_file =
                is_folder(&change.before) && change.after.as_ref().is_some_and(|state| !state.is_folder());
            let is_untouched =
                is_untouched && !(gives_way_to_file && self.holds_other_files(&change.path, &paths)?);
            let has_parent = is_reachable || new_folders.contains(parent);
            if !is_available {
                plan.lost.push(change);
            } else if is_untouched && has_parent {
                if change.after.as_ref().is_some_and(State::is_folder) {
                    new_folders.insert(change.path.clone());
                }
                plan.steps.push(change);
            } else {
                plan.conflicts.push(change);
            }
        }
        // If someone has committed to the current branch since, HEAD and the index stay with that commit.
        let repository = self.journal.repository()?;
        let folder_on = |GitRef { folder, name }: GitRef<'_>| {
            let own = if folder == repository.common() { repository.own() } else { folder };
            let head = first_line(&self.workspace.join(own).join("HEAD"))?;
            (Path::new(head.strip_prefix("ref: ")?) == name).then(|| own.to_owned())
        };
        let moved: HashSet<PathBuf> =
            plan.conflicts.iter().filter_map(GitRef::of).filter_map(folder_on).collect();
        let depends_on_moved = |change: &mut FileChange| {
            (change.path.ends_with("HEAD") || git::is_index(&change.path))
                && change.path.parent().is_some_and(|folder| moved.contains(folder))
        };
        plan.conflicts.extend(plan.steps.extract_if(.., depends_on_moved));
        let moves_head = plan.steps.iter().any(|step| step.path == repository.own().join("HEAD"));
        let mut is_shared = false;
        for step in &plan.steps {
            is_shared |= self.reaches_beyond_workspace(step, &repository, moves_head)?;
        }
        plan.conflicts.extend(plan.steps.extract_if(.., |step| is_shared && step.path.starts_with("..")));
        Ok(plan)
    }

    /// Whether a folder holds anything, at any depth, that is not among these paths.
    fn holds_other_files(&self, folder: &Path, paths: &HashSet<PathBuf>) -> Result<bool, Error> {
        let full = self.workspace.join(folder);
        for entry in if_exists(fs::read_dir(&full)).at(&full)?.into_iter().flatten() {
            let entry = entry.at(&full)?;
            let path = folder.join(entry.file_name());
            if entry.file_name() == TEMPORARY_NAME || holds_only_bytecode(&entry.path()) {
                continue;
            }
            let is_folder = entry.file_type().at(&full)?.is_dir();
            if !paths.contains(&path) || (is_folder && self.holds_other_files(&path, paths)?) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Makes the plan's steps, and says what became of each file.
    pub fn run(&self, mut plan: Plan) -> Result<Restored, Error> {
        let mut done = Vec::new();
        let mut blocked = HashSet::new();
        let mut refs: Vec<FileChange> =
            plan.steps.extract_if(.., |step| GitRef::of(step).is_some()).collect();
        // Paths that go away or change their kind are removed first, the deepest first.
        for change in plan.steps.iter().rev() {
            // If a link stands where the path's folder will be, the path names some other file.
            if !self.is_real_folder(change.path.parent().unwrap_or(Path::new(""))) {
                continue;
            }
            if !self.with_writable_parent(&change.path, || self.clear(change))? && change.after.is_some() {
                blocked.insert(change.path.clone());
            }
        }
        for change in plan.steps {
            let parent = change.path.parent().unwrap_or(Path::new(""));
            if blocked.contains(&change.path) || (change.after.is_some() && !self.is_real_folder(parent)) {
                plan.conflicts.push(change);
                continue;
            }
            if let Some(state) = &change.after {
                self.with_writable_parent(&change.path, || self.put(&change.path, state))?;
            }
            done.push(change);
        }
        // Deletions go first, since the ref `a` and the ref `a/b` cannot both exist.
        refs.sort_by_key(|change| change.after.is_some());
        for change in refs {
            let value = self.journal.content(change.after.as_ref())?;
            let is_written = GitRef::of(&change)
                .map_or(Ok(false), |git_ref| git_ref.write(self.workspace, value.as_deref()))?;
            if is_written { done.push(change) } else { plan.conflicts.push(change) }
        }
        // Nobody misses a cache, and a folder is named only through the files in it.
        let matters = |change: &&FileChange| {
            change.kind().is_some()
                || [&change.before, &change.after].contains(&&Some(State::Rebuilt(RebuiltKind::Installed)))
        };
        let names = |changes: &[FileChange]| {
            changes.iter().filter(matters).map(|change| change.path.to_string_lossy().into_owned()).collect()
        };
        Ok(Restored::new(crate::recorded_turn::summarise(&done), names(&plan.conflicts), names(&plan.lost)))
    }

    fn source_of(&self, path: &Path) -> PathBuf {
        self.copy.as_ref().map_or_else(|| self.set_aside.join(short_hash(path)), |copy| copy.join(path))
    }

    /// Whether this is a folder of the workspace that is reached without following a link.
    fn is_real_folder(&self, folder: &Path) -> bool {
        folder.ancestors().all(|folder| {
            self.workspace.join(folder).symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
        })
    }

    fn is_in_state(&self, relative: &Path, state: &Option<State>) -> Result<bool, Error> {
        let path = self.workspace.join(relative);
        if has_state(&path, state)? {
            return Ok(true);
        }
        if !git::is_index(relative) || !path.is_file() {
            return Ok(false);
        }
        let Some(recorded) = self.journal.content(state.as_ref())? else { return Ok(false) };
        Ok(git::stage_the_same(path.parent().unwrap_or(&path), &fs::read(&path).at(&path)?, &recorded, None))
    }

    /// Whether a change to a repository above the workspace would take away what was committed or staged outside the
    /// workspace. The turn could not write those files, so that is someone else's work.
    fn reaches_beyond_workspace(
        &self,
        change: &FileChange,
        repository: &Repository,
        moves_head: bool,
    ) -> Result<bool, Error> {
        let Some(subfolder) = repository.subfolder().filter(|_| change.path.starts_with("..")) else {
            return Ok(false);
        };
        let before = self.journal.content(change.before.as_ref())?;
        let Some((before, after)) = before.zip(self.journal.content(change.after.as_ref())?) else {
            return Ok(false);
        };
        let git_folder = self.workspace.join(repository.own());
        Ok(if git::is_index(&change.path) {
            !git::stage_the_same(&git_folder, &before, &after, Some(subfolder))
                && (moves_head || git::has_staged_outside(&git_folder, subfolder))
        } else {
            change.path.starts_with(repository.common().join("refs/heads"))
                && !git::is_ancestor(&git_folder, &before, &after)
                && git::commits_differ_outside(&git_folder, &before, &after, subfolder)
        })
    }

    fn was_used_later(&self, change: &FileChange) -> Result<bool, Error> {
        let is_rebuilt = matches!(change.before, Some(State::Rebuilt(_)));
        Ok(is_rebuilt && has_changed_since(&self.workspace.join(&change.path), self.recorded_at)?)
    }

    /// Removes what is at the path, unless a rename can replace it. Returns false for a folder that is not empty.
    fn clear(&self, change: &FileChange) -> Result<bool, Error> {
        let path = self.workspace.join(&change.path);
        let temporary = path.with_file_name(TEMPORARY_NAME);
        remove_tree(&temporary)?;
        let Some(metadata) = if_exists(path.symlink_metadata()).at(&path)? else { return Ok(true) };
        if metadata.is_dir() && change.after.as_ref().is_some_and(State::is_folder) {
            return Ok(true);
        }
        match &change.before {
            Some(State::Unrecorded { .. } | State::Rebuilt(_)) => {
                self.put_aside(change, &path, &temporary)?
            }
            _ if metadata.is_dir() => {
                remove_tree(&path.join(TEMPORARY_NAME))?;
                // Python would leave a `__pycache__` behind if it has run since the turn.
                let only_entry = fs::read_dir(&path)
                    .at(&path)?
                    .flatten()
                    .map(|entry| entry.file_name())
                    .collect::<Vec<_>>();
                if only_entry == ["__pycache__"] && holds_only_bytecode(&path.join("__pycache__")) {
                    remove_tree(&path.join("__pycache__"))?;
                }
                return match fs::remove_dir(&path) {
                    Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => Ok(false),
                    removed => removed.at(&path).map(|()| true),
                };
            }
            _ if change.after.as_ref().is_none_or(State::is_folder) => fs::remove_file(&path).at(&path)?,
            _ => {}
        }
        Ok(true)
    }

    fn put_aside(&self, change: &FileChange, path: &Path, temporary: &Path) -> Result<(), Error> {
        let kept = self.set_aside.join(short_hash(&change.path));
        fs::create_dir_all(&self.set_aside).at(&self.set_aside)?;
        // When one unrecorded file replaces another, the two trade places.
        let kept = if self.copy.is_none() && change.after.is_some() && kept.exists() {
            kept.with_extension("new")
        } else {
            kept
        };
        remove_tree(&kept)?;
        match fs::rename(path, &kept) {
            Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
                if !matches!(change.before, Some(State::Rebuilt(RebuiltKind::Cache | RebuiltKind::Bytecode)))
                {
                    copy_tree(path, &kept, &|_| false)?;
                }
                fs::rename(path, temporary).at(path)?;
                remove_tree(temporary)
            }
            renamed => renamed.at(path),
        }
    }

    fn put(&self, relative: &Path, state: &State) -> Result<(), Error> {
        let path = self.workspace.join(relative);
        let temporary = path.with_file_name(TEMPORARY_NAME);
        let source = self.source_of(relative);
        let existing = if_exists(path.symlink_metadata()).at(&path)?;
        if existing.as_ref().is_some_and(fs::Metadata::is_dir) {
            let State::Folder { mode } = state else { return Ok(()) };
            return fs::set_permissions(&path, Permissions::from_mode(*mode)).at(&path);
        }
        match state {
            State::Unrecorded { .. } | State::Rebuilt(_) if source.symlink_metadata().is_ok() => {
                copy_tree(&source, &temporary, &|_| false)?;
            }
            _ => create(self.journal, &temporary, state)?,
        }
        if let State::File { mode, .. } = state
            && mode & 0o400 != 0
            && self.journal.is_durable()
        {
            File::open(&temporary).and_then(|file| file.sync_all()).at(&temporary)?;
        }
        // Only root can keep another user's ownership, and anyone else has no need to.
        let owner = existing.map_or_else(|| path.parent().unwrap_or(&path).metadata(), Ok).at(&path)?;
        let made = temporary.symlink_metadata().at(&temporary)?;
        if (made.uid(), made.gid()) != (owner.uid(), owner.gid())
            && let Err(error) = lchown(&temporary, Some(owner.uid()), Some(owner.gid()))
        {
            debug!(?path, %error, "a restored file keeps this user as its owner");
        }
        fs::rename(&temporary, &path).at(&path)?;
        if self.copy.is_none() && matches!(state, State::Unrecorded { .. } | State::Rebuilt(_)) {
            remove_tree(&source)?;
            if_exists(fs::rename(source.with_extension("new"), &source)).at(&source)?;
        }
        Ok(())
    }

    /// Runs `work` while the path's folder can be written to, even if it is otherwise read-only.
    fn with_writable_parent<T>(
        &self,
        relative: &Path,
        work: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let parent = self.workspace.join(relative.parent().unwrap_or(Path::new("")));
        let Some(metadata) = if_exists(parent.symlink_metadata()).at(&parent)? else { return work() };
        if !metadata.is_dir() || metadata.mode() & 0o200 != 0 {
            return work();
        }
        fs::set_permissions(&parent, Permissions::from_mode(metadata.mode() | 0o300)).at(&parent)?;
        let result = work();
        fs::set_permissions(&parent, metadata.permissions()).at(&parent)?;
        result
    }
}

/// Whether what is at a path is in this state.
pub(crate) fn has_state(path: &Path, state: &Option<State>) -> Result<bool, Error> {
    let Some(metadata) = if_exists(path.symlink_metadata()).at(path)? else {
        return Ok(state.is_none());
    };
    let actual_mode = metadata.mode() & 0o7777;
    Ok(match state {
        None => false,
        Some(State::File { hash, size, mode }) => {
            let hash_of = |file| Ok(*blake3::Hasher::new().update_reader(file)?.finalize().as_bytes());
            (metadata.is_file(), metadata.len(), actual_mode) == (true, *size, *mode)
                && File::open(path).and_then(hash_of).at(path)? == *hash
        }
        Some(State::Unrecorded { size, mode, modified_at }) => {
            let actual_time = nanoseconds(metadata.mtime(), metadata.mtime_nsec());
            (metadata.is_file(), metadata.len(), actual_mode, actual_time)
                == (true, *size, *mode, *modified_at)
        }
        Some(State::Link { target }) => {
            metadata.is_symlink() && bytes_of(&path.read_link().at(path)?) == target
        }
        Some(State::Folder { mode }) => metadata.is_dir() && actual_mode == *mode,
        Some(State::Rebuilt(_)) => metadata.is_dir(),
    })
}

/// Makes a file, a link or an empty folder in a recorded state. A file's time is now, so that build tools notice it.
pub(crate) fn create(journal: &Journal, path: &Path, state: &State) -> Result<(), Error> {
    match state {
        State::File { hash, mode, .. } => {
            let file = File::create_new(path).at(path)?;
            file.set_permissions(Permissions::from_mode(*mode)).at(path)?;
            journal.copy_content(hash, file)
        }
        State::Link { target } => symlink(path_of(target), path).at(path),
        State::Folder { mode } => fs::create_dir(path)
            .and_then(|()| fs::set_permissions(path, Permissions::from_mode(*mode)))
            .at(path),
        State::Rebuilt(_) => fs::create_dir(path).at(path),
        State::Unrecorded { .. } => Err(io::Error::other("it was too large to record")).at(path),
    }
}

fn holds_only_bytecode(folder: &Path) -> bool {
    let is_bytecode = |entry: io::Result<fs::DirEntry>| {
        entry.is_ok_and(|entry| entry.file_name().to_string_lossy().ends_with(".pyc"))
    };
    folder.ends_with("__pycache__") && fs::read_dir(folder).is_ok_and(|mut entries| entries.all(is_bytecode))
}
