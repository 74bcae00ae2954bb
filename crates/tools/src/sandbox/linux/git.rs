//! Keeps commands from planting what git would later run outside the sandbox.
//!
//! In a repository that was there before, the settings and hooks are read-only. One that this
//! session's commands made stays theirs to configure or delete, and is checked after each command.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::{Mutex, MutexGuard};

use super::git_config;
use super::layout::{Layer, Layout};
use super::live::Watch;
use super::review::Quarantine;
use crate::policy::paths::{follow_links, innermost};
use crate::{Mode, Policy};

/// Repositories are looked for this many levels below a writable root, in at most so many folders.
const MAX_DEPTH: usize = 3;
const MAX_FOLDERS: usize = 2_000;
const MAX_ENTRIES_PER_FOLDER: usize = 2_000;
const MAX_GIT_FOLDERS: usize = 200;
const MAX_SETTINGS_BYTES: u64 = 1 << 20;

const SETTINGS: [&str; 2] = ["config", "config.worktree"];

/// Device and inode, which a rename keeps.
type Identity = (u64, u64);

/// The git folders that one session's commands have made.
#[derive(Debug)]
pub(super) struct Repositories {
    made: Mutex<HashSet<Identity>>,
    /// In seconds since the epoch. A file that is older is no command's work.
    session_start: i64,
}

/// What was there when a command started.
pub(super) struct Survey {
    repositories: Arc<Repositories>,
    roots: Vec<PathBuf>,
    cache_dir: PathBuf,
    private: Vec<PathBuf>,
    protected: HashSet<Identity>,
}

impl Default for Repositories {
    fn default() -> Self {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        // File times come from a coarser clock, which may lag.
        Self { made: Mutex::default(), session_start: now as i64 - 1 }
    }
}

impl Repositories {
    pub(super) fn protect(
        self: &Arc<Self>,
        policy: &Policy,
        layout: &mut Layout,
        others: &[Arc<Watch>],
    ) -> Survey {
        let mut survey = Survey {
            repositories: Arc::clone(self),
            roots: policy.roots().filter(|_| policy.mode() != Mode::ReadOnly).cloned().collect(),
            cache_dir: policy.options.cache_dir.clone(),
            private: policy.options.private.clone(),
            protected: HashSet::new(),
        };
        let (entries, folders) = survey.find();
        let mut kept = BTreeSet::new();
        for folder in folders {
            let Some(identity) = identity(&folder) else { continue };
            // Whatever a person has added to a command's repository since is protected too.
            if self.made().contains(&identity) && risky_files(&folder).is_empty() {
                continue;
            }
            // It is not a person's either if a command that is still running may have made it.
            if others.iter().any(|other| other.survey.will_check(&folder, identity)) {
                continue;
            }
            survey.protected.insert(identity);
            if layout.is_writable(&folder) {
                layout.add(&folder, Layer::Pinned);
                SETTINGS
                    .iter()
                    .chain(&["hooks", "commondir"])
                    .for_each(|name| layout.protect(&folder.join(name)));
            }
            kept.insert(folder);
        }
        for entry in entries {
            let folder = git_folder(&entry);
            let is_ours = kept.contains(&folder) || !survey.is_reachable(&folder);
            if folder != entry && is_ours && layout.is_writable(&entry) {
                layout.add(entry, Layer::Frozen);
            }
        }
        survey
    }

    fn made(&self) -> MutexGuard<'_, HashSet<Identity>> {
        self.made.lock()
    }
}

impl Survey {
    pub(super) fn overlaps(&self, folder: &Path) -> bool {
        self.roots.iter().any(|root| root.starts_with(folder) || folder.starts_with(root))
    }

    /// Whether a check now would have anything to take away.
    pub(super) fn finds_risks(&self) -> bool {
        let is_locked = |folder: &Path| {
            fs::read_dir(folder).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
        };
        self.new_repositories()
            .any(|(folder, _)| is_locked(&folder.join("hooks")) || !self.new_risks(&folder).is_empty())
    }

    fn will_check(&self, folder: &Path, identity: Identity) -> bool {
        !self.protected.contains(&identity)
            && self.is_reachable(folder)
            && self.new_repositories().any(|(_, new)| new == identity)
    }

    fn new_repositories(&self) -> impl Iterator<Item = (PathBuf, Identity)> {
        let all = self
            .find()
            .1
            .into_iter()
            .filter_map(|folder| identity(&folder).map(|identity| (folder, identity)));
        all.filter(|(_, identity)| !self.protected.contains(identity))
    }

    fn new_risks(&self, folder: &Path) -> Vec<(PathBuf, Option<String>)> {
        let is_old = |path: &Path| {
            path.symlink_metadata().is_ok_and(|file| file.ctime() < self.repositories.session_start)
        };
        risky_files(folder).into_iter().filter(|(path, _)| !is_old(path)).collect()
    }

    pub(super) fn check_new_repositories(&self, quarantine: &mut Quarantine) {
        for (folder, identity) in self.new_repositories() {
            self.repositories.made().insert(identity);
            // A command may have locked these to keep what it put in them.
            [&folder, &folder.join("hooks")].into_iter().for_each(|folder| unlock(folder));
            for (path, harmless_part) in self.new_risks(&folder) {
                let Some(text) = harmless_part else {
                    quarantine.take(&path, &path.display().to_string());
                    continue;
                };
                quarantine
                    .take(&path, &format!("{} keeps only its plain settings; the original", path.display()));
                _ = File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes()));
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
        while let Some(folder) = queue.pop_front().filter(|_| folders.len() < MAX_GIT_FOLDERS) {
            if !folder.is_dir() || !folders.insert(folder.clone()) {
                continue;
            }
            queue.extend(
                read_text(&folder.join("commondir")).map(|text| follow_links(&folder.join(text.trim_end()))),
            );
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

    fn is_reachable(&self, folder: &Path) -> bool {
        innermost(folder, self.roots.iter().chain([&self.cache_dir])) > innermost(folder, &self.private)
    }
}

/// The folders below `top`, nearest first, within the limits.
fn folders_below(top: &Path, enter: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
    let (mut found, mut queue) = (Vec::new(), VecDeque::from([(top.to_owned(), 1)]));
    while let Some((folder, depth)) = queue.pop_front() {
        for entry in fs::read_dir(folder).into_iter().flatten().take(MAX_ENTRIES_PER_FOLDER).flatten() {
            if found.len() == MAX_FOLDERS {
                return found;
            }
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                let path = entry.path();
                queue.extend((depth < MAX_DEPTH && enter(&path)).then(|| (path.clone(), depth + 1)));
                found.push(path);
            }
        }
    }
    found
}

/// The folder that a `.git` entry is, links to or names.
fn git_folder(entry: &Path) -> PathBuf {
    let named = read_text(entry)
        .and_then(|text| Some(entry.parent()?.join(text.strip_prefix("gitdir: ")?.trim_end())));
    follow_links(named.as_deref().unwrap_or(entry))
}

/// The files in a git folder that can make git run a program, each with what may stay of it.
fn risky_files(folder: &Path) -> Vec<(PathBuf, Option<String>)> {
    let mut risky = Vec::new();
    for path in SETTINGS.map(|name| folder.join(name)) {
        match read_text(&path) {
            Some(text) if !path.is_symlink() => {
                risky.extend(git_config::without_risks(&text).map(|kept| (path, Some(kept))))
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

fn read_text(path: &Path) -> Option<String> {
    // Opening a named pipe would block.
    fs::metadata(path).ok().filter(|file| file.is_file() && file.len() <= MAX_SETTINGS_BYTES)?;
    let mut bytes = Vec::new();
    File::open(path).ok()?.take(MAX_SETTINGS_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn identity(path: &Path) -> Option<Identity> {
    fs::metadata(path).ok().map(|file| (file.dev(), file.ino()))
}

fn unlock(folder: &Path) {
    if let Some(found) =
        folder.symlink_metadata().ok().filter(|found| found.is_dir() && found.mode() & 0o700 != 0o700)
    {
        _ = fs::set_permissions(folder, fs::Permissions::from_mode(found.mode() | 0o700));
    }
}
