//! Keeps commands from leaving hooks or settings that git would later run outside the sandbox.
//!
//! In a repository that existed before, the settings and hooks are read-only. Commands may configure or
//! delete a repository that they made in this session, and it is checked after each command.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;

use super::git_config;
use super::git_outside::OutsideRepository;
use super::layout::{Layer, Layout};
use super::quarantine::Quarantine;
use crate::paths::{follow_links, innermost_depth};
use crate::{HostGit, Profile};

/// Repositories are looked for this many levels below a writable root.
const MAX_DEPTH: usize = 3;
/// The most folders that are looked into below one root.
const MAX_FOLDERS: usize = 2_000;
const MAX_ENTRIES_PER_FOLDER: usize = 2_000;
const MAX_GIT_FOLDERS: usize = 200;
const MAX_SETTINGS_BYTES: u64 = 1 << 20;

const SETTINGS: [&str; 2] = ["config", "config.worktree"];

/// A folder's device and inode numbers, which stay the same when it is renamed.
type FileId = (u64, u64);

/// The git folders that one session's commands have made.
#[derive(Debug)]
pub(super) struct Repositories {
    made: Mutex<HashSet<FileId>>,
    /// In seconds since the epoch. A file that last changed before this was not made by a command.
    session_start: i64,
}

/// The repositories that were protected when a command started, and where to look for new ones afterwards.
pub(super) struct RepositoryScan {
    repositories: Arc<Repositories>,
    roots: Vec<PathBuf>,
    /// The folders besides the roots in which a command can write a repository.
    other_writable: Vec<PathBuf>,
    /// The paths outside `.git` through which these repositories run programs.
    pub(super) hook_paths: Vec<PathBuf>,
    private: Vec<PathBuf>,
    protected: HashSet<FileId>,
}

impl Default for Repositories {
    fn default() -> Self {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        // File times come from a coarser clock, which may lag.
        Self { made: Mutex::default(), session_start: now as i64 - 1 }
    }
}

impl Repositories {
    /// Makes the settings and hooks of the person's repositories read-only in `layout`.
    ///
    /// `awaits_review` says whether a git folder may be the work of another command that is still running.
    pub(super) fn protect(
        self: &Arc<Self>,
        profile: &Profile,
        outside: Option<&OutsideRepository>,
        layout: &mut Layout,
        awaits_review: impl Fn(&Path, FileId) -> bool,
    ) -> RepositoryScan {
        let mut scan = RepositoryScan {
            repositories: Arc::clone(self),
            roots: if profile.allow_write { profile.roots.clone() } else { Vec::new() },
            other_writable: outside
                .map(|it| it.common.clone())
                .into_iter()
                .chain([profile.cache_dir.clone()])
                .collect(),
            hook_paths: Vec::new(),
            private: profile.private.clone(),
            protected: HashSet::new(),
        };
        if let Some(outside) = outside {
            outside.open(layout);
        }
        let (entries, folders) = scan.find();
        let mut kept = BTreeSet::new();
        for folder in folders {
            let Some(file_id) = file_id(&folder) else { continue };
            // A repository that a command made stays writable, unless a person has since added hooks or risky
            // settings.
            if self.made.lock().contains(&file_id) && risky_files(&folder).is_empty() {
                continue;
            }
            if awaits_review(&folder, file_id) {
                continue;
            }
            scan.protected.insert(file_id);
            if layout.is_writable(&folder) {
                layout.add(&folder, Layer::Pinned);
                for name in SETTINGS.iter().chain(&["hooks", "commondir"]) {
                    layout.protect(&folder.join(name));
                }
            }
            kept.insert(folder);
        }
        // A `.git` file or symlink that leads to a person's repository must not be pointed elsewhere.
        for entry in entries {
            let folder = git_folder(&entry);
            let is_protected = kept.contains(&folder) || !scan.is_reachable(&folder);
            let top =
                entry.parent().filter(|top| profile.workspace.starts_with(top) || may_name_programs(&folder));
            if let Some(top) = top {
                scan.hook_paths.extend(HostGit::new(top, profile.home.as_deref()).paths_that_run_programs());
            }
            if folder != entry && is_protected && layout.is_writable(&entry) {
                layout.add(entry, Layer::Frozen);
            }
        }
        for path in &scan.hook_paths {
            layout.protect(path);
        }
        if !scan.hook_paths.is_empty() {
            layout.pin_parents();
        }
        scan
    }
}

impl RepositoryScan {
    pub(super) fn overlaps(&self, folder: &Path) -> bool {
        self.roots.iter().any(|root| root.starts_with(folder) || folder.starts_with(root))
    }

    /// Whether [`Self::check_new_repositories`] might find anything to quarantine at this moment.
    pub(super) fn finds_risks(&self) -> bool {
        let is_locked = |folder: &Path| {
            fs::read_dir(folder).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
        };
        self.new_repositories()
            .any(|(folder, _)| is_locked(&folder.join("hooks")) || !self.new_risks(&folder).is_empty())
    }

    /// Whether the review of this scan's command will treat the git folder as a new one.
    pub(super) fn will_check(&self, folder: &Path, file_id: FileId) -> bool {
        !self.protected.contains(&file_id)
            && self.is_reachable(folder)
            && self.new_repositories().any(|(_, new)| new == file_id)
    }

    fn new_repositories(&self) -> impl Iterator<Item = (PathBuf, FileId)> {
        let (_, folders) = self.find();
        let all = folders.into_iter().filter_map(|folder| file_id(&folder).map(|file_id| (folder, file_id)));
        all.filter(|(_, file_id)| !self.protected.contains(file_id))
    }

    fn new_risks(&self, folder: &Path) -> Vec<(PathBuf, Option<String>)> {
        let is_old = |path: &Path| {
            path.symlink_metadata().is_ok_and(|file| file.ctime() < self.repositories.session_start)
        };
        risky_files(folder).into_iter().filter(|(path, _)| !is_old(path)).collect()
    }

    /// Quarantines the hooks and risky settings of each repository that was not protected when the command
    /// started.
    pub(super) fn check_new_repositories(&self, quarantine: &mut Quarantine) {
        for (folder, file_id) in self.new_repositories() {
            self.repositories.made.lock().insert(file_id);
            // A command may have removed the permissions of these folders to hide what it put in them.
            restore_owner_access(&folder);
            restore_owner_access(&folder.join("hooks"));
            for (path, harmless_part) in self.new_risks(&folder) {
                let Some(text) = harmless_part else {
                    quarantine.take(&path, &path.display().to_string());
                    continue;
                };
                quarantine
                    .take(&path, &format!("{} keeps only its plain settings; the original", path.display()));
                if let Err(error) =
                    File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes()))
                {
                    tracing::warn!(?path, %error, "could not write back a repository's harmless settings");
                }
            }
        }
    }

    /// The `.git` entries near the roots, and the git folders behind them that a command can write.
    fn find(&self) -> (Vec<PathBuf>, BTreeSet<PathBuf>) {
        let mut places: BTreeSet<PathBuf> =
            self.roots.iter().flat_map(|root| root.ancestors()).map(Into::into).collect();
        for root in &self.roots {
            places.extend(folders_below(root, |folder| {
                !folder.ends_with(".git") && !folder.ends_with("node_modules")
            }));
        }
        let entries: Vec<_> = places
            .iter()
            .map(|place| place.join(".git"))
            .filter(|entry| entry.symlink_metadata().is_ok())
            .collect();
        let mut queue: VecDeque<_> = entries.iter().map(|entry| git_folder(entry)).collect();
        let mut folders = BTreeSet::new();
        while let Some(folder) = queue.pop_front()
            && folders.len() < MAX_GIT_FOLDERS
        {
            if !folder.is_dir() || !folders.insert(folder.clone()) {
                continue;
            }
            if let Some(text) = read_text(&folder.join("commondir")) {
                queue.push_back(follow_links(&folder.join(text.trim_end())));
            }
            for group in ["modules", "worktrees"] {
                let is_git_folder = |folder: &Path| folder.join("HEAD").exists();
                let below =
                    folders_below(&follow_links(&folder.join(group)), |folder| !is_git_folder(folder));
                queue.extend(below.into_iter().filter(|folder| is_git_folder(folder)));
            }
        }
        folders.retain(|folder| self.is_reachable(folder));
        (entries, folders)
    }

    /// Whether a command could write to the folder.
    fn is_reachable(&self, folder: &Path) -> bool {
        innermost_depth(folder, self.roots.iter().chain(&self.other_writable))
            > innermost_depth(folder, &self.private)
    }
}

/// Whether it is worth asking git what else a repository below the workspace runs. There may be hundreds of them.
fn may_name_programs(folder: &Path) -> bool {
    let settings = read_text(&folder.join("config")).unwrap_or_default().to_ascii_lowercase();
    let mut hooks = fs::read_dir(folder.join("hooks")).into_iter().flatten().flatten();
    settings.contains("hookspath")
        || settings.contains("[include")
        || hooks.any(|hook| hook.path().is_symlink())
}

/// The folders below `top`, nearest first, within the limits. Folders that cannot be read are skipped.
fn folders_below(top: &Path, enter: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut queue = VecDeque::from([(top.to_owned(), 1)]);
    while let Some((folder, depth)) = queue.pop_front() {
        for entry in fs::read_dir(folder).into_iter().flatten().take(MAX_ENTRIES_PER_FOLDER).flatten() {
            if found.len() == MAX_FOLDERS {
                return found;
            }
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                let path = entry.path();
                if depth < MAX_DEPTH && enter(&path) {
                    queue.push_back((path.clone(), depth + 1));
                }
                found.push(path);
            }
        }
    }
    found
}

/// The folder that a `.git` entry is, links to or names.
pub(super) fn git_folder(entry: &Path) -> PathBuf {
    let named = read_text(entry)
        .and_then(|text| Some(entry.parent()?.join(text.strip_prefix("gitdir: ")?.trim_end())));
    follow_links(named.as_deref().unwrap_or(entry))
}

/// The files in a git folder that can make git run a program. A settings file comes with its harmless part.
fn risky_files(folder: &Path) -> Vec<(PathBuf, Option<String>)> {
    let mut risky = Vec::new();
    for path in SETTINGS.map(|name| folder.join(name)) {
        match read_text(&path) {
            Some(text) if !path.is_symlink() => {
                if let Some(kept) = git_config::without_risks(&text) {
                    risky.push((path, Some(kept)));
                }
            }
            _ if path.symlink_metadata().is_ok() => risky.push((path, None)),
            _ => {}
        }
    }
    let hooks = folder.join("hooks");
    if hooks.is_symlink() {
        risky.push((hooks, None));
    } else {
        let files = fs::read_dir(hooks).into_iter().flatten().flatten().map(|entry| entry.path());
        let active = files.filter(|path| path.extension().is_none_or(|extension| extension != "sample"));
        risky.extend(active.take(MAX_ENTRIES_PER_FOLDER).map(|path| (path, None)));
    }
    risky
}

/// The text of a small regular file, or `None` for anything else.
pub(super) fn read_text(path: &Path) -> Option<String> {
    // Opening a named pipe would block.
    fs::metadata(path).ok().filter(|file| file.is_file() && file.len() <= MAX_SETTINGS_BYTES)?;
    let mut bytes = Vec::new();
    File::open(path).ok()?.take(MAX_SETTINGS_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn file_id(path: &Path) -> Option<FileId> {
    fs::metadata(path).ok().map(|file| (file.dev(), file.ino()))
}

fn restore_owner_access(folder: &Path) {
    if let Ok(found) = folder.symlink_metadata()
        && found.is_dir()
        && found.mode() & 0o700 != 0o700
        && let Err(error) = fs::set_permissions(folder, fs::Permissions::from_mode(found.mode() | 0o700))
    {
        tracing::warn!(?folder, %error, "could not open a new repository to check it");
    }
}
