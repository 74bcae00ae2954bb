//! Makes git pass over the files that a rule hides from a command, at which `git add -A`, `git diff` and
//! `git stash` would otherwise stop.
//!
//! An untracked file is ignored, through a copy of `info/exclude` that only the command sees. A tracked one gets
//! git's `skip-worktree` mark. Git replaces its index on every change, so no mount can give a command its own, and
//! the marks are set in the real one until the last command that needs them has ended.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;

use super::git::{git_folder, read_text};
use super::layout::{Layer, Layout};
use crate::paths::{create_folder, follow_links};
use crate::{HostGit, Profile};

/// How often the index is tried, since another git may have it locked.
const TRIES: u32 = 10;
const PAUSE: Duration = Duration::from_millis(30);

/// What one command needs of one repository. Dropping it takes the marks away, unless another command needs them.
pub(super) struct SkippedFiles {
    git: HostGit,
    git_folder: PathBuf,
    /// Holds the copies that are mounted.
    scratch: TempDir,
    /// Lists the marks that Bowline has set, so that they are found after a crash. Each command that needs them
    /// holds a shared lock on it.
    list: Option<File>,
}

/// Prepares each repository that holds one of the `hidden` paths. If that fails, git stops at the hidden file.
pub(super) fn skip(hidden: &[PathBuf], profile: &Profile, layout: &mut Layout) -> Vec<SkippedFiles> {
    let repository = |path: &Path| HostGit::around(path, profile.home.as_deref());
    let is_near = |git: &HostGit| {
        profile.roots.iter().any(|root| root.starts_with(&git.folder) || git.folder.starts_with(root))
    };
    let mut by_top = BTreeMap::<_, (_, Vec<_>)>::new();
    // Even without hidden paths, it may have marks that a crash has left.
    if let Some(git) = repository(&profile.workspace).filter(|git| list_path(git, profile).exists()) {
        by_top.insert(git.folder.clone(), (git, Vec::new()));
    }
    for path in hidden {
        if let Some(git) = path.parent().and_then(repository).filter(is_near) {
            let relative = path.strip_prefix(&git.folder).unwrap_or(path);
            by_top.entry(git.folder.clone()).or_insert((git, Vec::new())).1.push(relative);
        }
    }
    let prepared = by_top.into_values().map(|(git, paths)| SkippedFiles::new(git, &paths, profile, layout));
    prepared
        .filter_map(|it| {
            it.inspect_err(|error| tracing::warn!(%error, "could not keep git from hidden files")).ok()
        })
        .collect()
}

fn list_path(git: &HostGit, profile: &Profile) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    git.folder.hash(&mut hasher);
    profile.cache_dir.join("skipped").join(format!("{:016x}", hasher.finish()))
}

impl SkippedFiles {
    /// `hidden` is relative to the top of the work tree.
    fn new(git: HostGit, hidden: &[&Path], profile: &Profile, layout: &mut Layout) -> io::Result<Self> {
        let parent = profile.cache_dir.join("tmp");
        create_folder(&parent)?;
        let scratch = tempfile::tempdir_in(parent)?;
        let mut skipped = Self { git_folder: git_folder(&git.folder.join(".git")), git, scratch, list: None };
        let index = skipped.git_folder.join("index");
        let list_path = list_path(&skipped.git, profile);
        if hidden.is_empty() {
            if layout.is_writable(&index) {
                skipped.list = Some(File::options().read(true).append(true).open(list_path)?);
                skipped.unmark_if_unused()?;
            }
            return Ok(skipped);
        }
        if layout.is_writable(&index) {
            create_folder(list_path.parent().unwrap_or(&list_path))?;
            let list = File::options().read(true).append(true).create(true).open(list_path)?;
            list.lock_shared()?;
            skipped.list = Some(list);
        }
        let tracked = skipped.unmarked_files(hidden)?;
        if let Some(list) = &mut skipped.list {
            list.write_all(&tracked)?;
            skipped.update_index(&index, "--skip-worktree", &tracked)?;
        } else if !tracked.is_empty() && profile.may_read(&index) && is_plain_file(&index) {
            let copy = skipped.scratch.path().join("index");
            fs::copy(&index, &copy)?;
            File::open(&copy)?.set_modified(index.metadata()?.modified()?)?;
            skipped.update_index(&copy, "--skip-worktree", &tracked)?;
            layout.add(index, Layer::ReadOnly(copy));
        }
        if let Err(error) = skipped.ignore(hidden, profile, layout) {
            tracing::warn!(%error, "could not make git ignore hidden files");
        }
        Ok(skipped)
    }

    /// The tracked files at or below the paths that have no mark yet, each ended by a NUL.
    fn unmarked_files(&self, paths: &[&Path]) -> io::Result<Vec<u8>> {
        let args = ["ls-files", "-z", "-t", "--"].map(Path::new).into_iter().chain(paths.iter().copied());
        let listing =
            self.git.output(args).ok_or_else(|| io::Error::other("git could not list its files"))?;
        let entries = listing.split_inclusive(|&byte| byte == 0);
        Ok(entries.filter_map(|entry| entry.strip_prefix(b"H ")).collect::<Vec<_>>().concat())
    }

    fn update_index(&self, index: &Path, option: &str, names: &[u8]) -> io::Result<()> {
        if names.is_empty() || !is_plain_file(index) {
            return Ok(());
        }
        // Git rereads the files that are as new as its index. It finds none in an empty work tree, and so runs no
        // filter outside the sandbox. With its old time, the index still has them reread later.
        let empty = tempfile::tempdir_in(self.scratch.path().parent().unwrap_or(self.scratch.path()))?;
        let variables =
            [("GIT_DIR", &*self.git_folder), ("GIT_WORK_TREE", empty.path()), ("GIT_INDEX_FILE", index)];
        let args = ["-c", "core.hooksPath=/dev/null", "update-index", option, "-z", "--stdin"];
        for _ in 0..TRIES {
            let modified = index.metadata()?.modified()?;
            if self.git.output_with(args, &variables, names).is_some() {
                let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
                return File::options().read(true).custom_flags(flags).open(index)?.set_modified(modified);
            }
            std::thread::sleep(PAUSE);
        }
        Err(io::Error::other(format!("git could not update {}", index.display())))
    }

    /// Shows the command an `info/exclude` that also lists the hidden paths, if one of them is untracked.
    fn ignore(&self, hidden: &[&Path], profile: &Profile, layout: &mut Layout) -> io::Result<()> {
        let options = ["ls-files", "--others", "--exclude-standard", "--directory", "--"].map(Path::new);
        if self.git.output(options.iter().chain(hidden)).is_some_and(|untracked| untracked.is_empty()) {
            return Ok(());
        }
        let common = read_text(&self.git_folder.join("commondir")).unwrap_or_default();
        let exclude = follow_links(&self.git_folder.join(common.trim_end())).join("info/exclude");
        if follow_links(&exclude) != exclude || !profile.may_read(&exclude) {
            return Ok(());
        }
        if !exclude.exists() && layout.is_writable(&exclude) {
            fs::create_dir_all(exclude.parent().unwrap_or(&exclude))?;
            File::create_new(&exclude)?;
        }
        let mut text = read_text(&exclude).ok_or(io::ErrorKind::NotFound)?.into_bytes();
        for path in hidden {
            text.extend(b"\n/");
            for &byte in path.as_os_str().as_bytes() {
                text.extend(b"\\*?[ ".contains(&byte).then_some(b'\\'));
                text.push(if byte == b'\n' { b'?' } else { byte });
            }
        }
        let copy = self.scratch.path().join("exclude");
        fs::write(&copy, text)?;
        layout.add(exclude, Layer::ReadOnly(copy));
        Ok(())
    }

    fn unmark_if_unused(&mut self) -> io::Result<()> {
        let Some(mut list) = self.list.take() else { return Ok(()) };
        list.unlock()?;
        if list.try_lock().is_err() {
            return Ok(());
        }
        let outcome = self.unmark(&mut list);
        // A fork of this process may share the descriptor, and would keep the lock.
        list.unlock().and(outcome)
    }

    fn unmark(&self, list: &mut File) -> io::Result<()> {
        let mut names = Vec::new();
        list.rewind()?;
        list.read_to_end(&mut names)?;
        if names.is_empty() {
            return Ok(());
        }
        // Git refuses the whole list if a file in it is no longer tracked.
        let listed: BTreeSet<_> = names.split_inclusive(|&byte| byte == 0).collect();
        let all = self.git.output(["ls-files", "-z", "-t"]);
        let all = all.ok_or_else(|| io::Error::other("git could not list its files"))?;
        let marked = all.split_inclusive(|&byte| byte == 0).filter_map(|entry| entry.strip_prefix(b"S "));
        let own: Vec<_> = marked.filter(|name| listed.contains(name)).collect();
        self.update_index(&self.git_folder.join("index"), "--no-skip-worktree", &own.concat())?;
        list.set_len(0)
    }
}

impl Drop for SkippedFiles {
    fn drop(&mut self) {
        if let Err(error) = self.unmark_if_unused() {
            tracing::warn!(folder = ?self.git.folder, %error, "could not remove git's skip-worktree marks");
        }
    }
}

fn is_plain_file(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_file())
}
