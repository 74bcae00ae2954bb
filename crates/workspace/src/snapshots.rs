//! Where snapshots are kept, and how much room they may take.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tracing::{debug, warn};

use crate::error::{AtPath, Error, if_exists};
use crate::journal::Journal;
use crate::lock::{Claim, FolderLock};
use crate::state::FileChange;
use crate::state::bytes_of;

/// The folder for snapshots in a root that several nodes share.
pub const SHARED_FOLDER: &str = ".bowline-snapshots";
/// A workspace that was recorded this recently keeps its snapshots, whatever room they take.
const MIN_KEPT: Duration = Duration::from_secs(24 * 3600);

/// Sizes in bytes.
#[derive(Clone, Copy, Debug)]
pub struct SizeLimits {
    /// The largest file that is recorded.
    pub file: u64,
    /// The most that is recorded of one workspace. The smallest files are recorded first.
    pub workspace: u64,
    /// The most that all snapshots may take before the oldest are deleted.
    pub total: u64,
}

impl Default for SizeLimits {
    fn default() -> Self {
        Self { file: 256 << 20, workspace: 4 << 30, total: 10 << 30 }
    }
}

/// The snapshots of all workspaces. Nothing is created until a turn is about to write.
#[derive(Clone, Debug)]
pub struct Snapshots {
    /// The folder that holds them. Tools must not be able to reach it.
    pub root: PathBuf,
    pub limits: SizeLimits,
    /// Folders that are never recorded if they lie in a workspace, such as Bowline's own. `root` never is.
    pub excluded: Vec<PathBuf>,
    /// Whether the workspace is a [`Scratch`](crate::Scratch) copy. Its records need not survive a power cut.
    pub is_scratch: bool,
}

impl Snapshots {
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), limits: SizeLimits::default(), excluded: Vec::new(), is_scratch: false }
    }

    /// The folder with one workspace's journal.
    pub(crate) fn journal_folder(&self, workspace: &Path) -> PathBuf {
        self.root.join("workspaces").join(short_hash(workspace))
    }

    /// Where an isolated session's private copy of its workspace is.
    pub fn copy_folder(&self, session: &str) -> PathBuf {
        self.root.join("copies").join(short_hash(Path::new(session)))
    }

    /// Creates the folder in which the batch of this name keeps its state, and returns its real path.
    pub fn batch_folder(&self, workspace: &Path, name: &str) -> Result<PathBuf, Error> {
        let folder = self.root.join("batches").join(short_hash(workspace)).join(short_hash(Path::new(name)));
        self.create_folder(&folder)?;
        folder.canonicalize().at(&folder)
    }

    /// Creates a folder below the root, which only this user can enter.
    pub(crate) fn create_folder(&self, folder: &Path) -> Result<(), Error> {
        let is_new = !self.root.is_dir();
        fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).at(folder)?;
        if is_new {
            // The root can lie in a repository, and holds secrets.
            fs::write(self.root.join(".gitignore"), "*\n").at(&self.root)?;
        }
        Ok(())
    }

    /// The excluded folders that lie in `tree`, relative to it.
    pub(crate) fn excluded_from(&self, tree: &Path) -> Vec<PathBuf> {
        let real = self.excluded.iter().chain([&self.root]).filter_map(|folder| folder.canonicalize().ok());
        real.filter_map(|folder| Some(folder.strip_prefix(tree).ok()?.to_owned())).collect()
    }

    pub fn has_journal(&self, workspace: &Path) -> bool {
        self.journal_folder(workspace).is_dir()
    }

    /// Deletes what was recorded for a session. With a workspace's last session, its whole journal goes.
    pub fn forget_session(&self, workspace: &Path, session: &str) -> Result<(), Error> {
        crate::copy::remove_tree(&self.copy_folder(session))?;
        if !self.has_journal(workspace) {
            return Ok(());
        }
        let lock = FolderLock::try_acquire(self, &Claim::writer(workspace, session));
        let mut journal = Journal::open(self, workspace)?;
        let is_empty = journal.forget_session(session)?;
        // Without the lock, another session may be about to record its turn.
        if is_empty && lock.is_ok() {
            drop(journal);
            return crate::copy::remove_tree(&self.journal_folder(workspace));
        }
        journal.collect_garbage()
    }

    /// Makes the changes that failed turns left in a workspace the baseline of later turns. Returns their paths.
    pub fn accept(&self, workspace: &Path) -> Result<Vec<PathBuf>, Error> {
        let _lock = FolderLock::acquire_soon(self, &Claim::writer(workspace, ""))?;
        let mut journal = Journal::open(self, workspace)?;
        journal.record_persons_changes(None, false)?;
        journal.open_related()?;
        let changes = journal.baseline_changes(None, &[])?;
        journal.accept_all()?;
        journal.accept_below()?;
        crate::copy::remove_tree(&self.distrust_file(workspace))?;
        let files =
            changes.into_iter().filter(|change| change.kind().is_some() && !crate::is_git_path(&change.path));
        Ok(files.map(|change| change.path).collect())
    }

    /// Notes that no verdict can be given in a workspace until a person accepts it as it is, and why.
    pub fn distrust(&self, workspace: &Path, cause: &str) -> Result<(), Error> {
        let path = self.distrust_file(workspace);
        path.parent().map_or(Ok(()), |folder| self.create_folder(folder))?;
        fs::write(&path, cause).at(&path)
    }

    /// Why the workspace, or a folder above it, is [distrusted](Self::distrust).
    pub fn cause_of_distrust(&self, workspace: &Path) -> Result<Option<String>, Error> {
        for path in workspace.ancestors().map(|folder| self.distrust_file(folder)) {
            if let Some(cause) = crate::error::if_exists(fs::read_to_string(&path)).at(&path)? {
                return Ok(Some(cause));
            }
        }
        Ok(None)
    }

    fn distrust_file(&self, workspace: &Path) -> PathBuf {
        self.root.join("distrusted").join(short_hash(workspace))
    }

    /// The files that still hold what a failed turn left. The flag is true for a reference file of that turn.
    pub fn left_by_failures(&self, workspace: &Path) -> Result<Vec<(FileChange, bool)>, Error> {
        if !workspace.ancestors().any(|folder| self.has_journal(folder)) {
            return Ok(Vec::new());
        }
        let mut journal = Journal::open(self, workspace)?;
        journal.open_related()?;
        let steps = journal.unaccepted_steps()?;
        let mut left: BTreeMap<PathBuf, (FileChange, bool)> = BTreeMap::new();
        for (change, is_reference) in steps {
            let is_file =
                change.kind().is_some() && !change.is_installed && !crate::is_git_path(&change.path);
            if let Some((newer, was_reference)) = left.get_mut(&change.path) {
                newer.before = change.before;
                *was_reference |= is_reference;
            } else if is_file && crate::restore::has_state(&workspace.join(&change.path), &change.after)? {
                left.insert(change.path.clone(), (change, is_reference));
            }
        }
        Ok(left.into_values().filter(|(change, _)| change.before != change.after).collect())
    }

    /// If a file of the workspace still holds what a failed turn left, returns the content that it had before.
    pub fn content_before_failure(&self, workspace: &Path, path: &Path) -> Result<Option<Vec<u8>>, Error> {
        if !self.has_journal(workspace) {
            return Ok(None);
        }
        let mut journal = Journal::open(self, workspace)?;
        journal.open_related()?;
        match journal.baseline_changes(None, &[])?.into_iter().find(|change| change.path == path) {
            Some(change) if crate::restore::has_state(&workspace.join(path), &change.after)? => {
                journal.content(change.before.as_ref())
            }
            _ => Ok(None),
        }
    }

    /// Deletes the journals that were used longest ago, until all fit their limit.
    pub(crate) fn enforce_total_limit(&self) -> Result<(), Error> {
        let parent = self.root.join("workspaces");
        let mut journals = Vec::new();
        for entry in fs::read_dir(&parent).at(&parent)? {
            let folder = entry.at(&parent)?.path();
            if let Some(usage) = if_exists(Journal::disk_usage(&folder)).at(&folder)? {
                journals.push((usage, folder));
            }
        }
        journals.sort_by_key(|(usage, _)| usage.used_at);
        let mut total: u64 = journals.iter().map(|(usage, _)| usage.bytes).sum();
        for (usage, folder) in journals {
            if total <= self.limits.total || !usage.used_at.elapsed().is_ok_and(|age| age > MIN_KEPT) {
                break;
            }
            debug!(folder = %folder.display(), "deleting an old workspace's snapshots");
            crate::copy::remove_tree(&folder)?;
            total -= usage.bytes;
        }
        if total > self.limits.total {
            warn!(bytes = total, "recent snapshots take more room than their limit");
        }
        Ok(())
    }
}

/// A file name that stands for a path.
pub(crate) fn short_hash(path: &Path) -> String {
    blake3::hash(bytes_of(path)).to_hex()[..24].to_owned()
}
