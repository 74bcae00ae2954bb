//! Finishes a `git checkout` that the sandbox kept from changing protected files.
//!
//! Git moves `HEAD` and reports success even if it cannot replace a file. Such a file gets its content here, after
//! the command, if that content was committed by none of the session's commands and nothing uncommitted is lost.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, iter};

use parking_lot::Mutex;

use super::history::{History, tips};
use super::small_files::small_file;
use crate::git_history::RAW_LOG;
use crate::host_git::HostGit;
use crate::paths::follow_links;

const MAX_FILES: usize = 500;
const ABSENT: &str = "000000";
const EXECUTABLE: &str = "100755";
/// The most versions of a file that are looked at.
const MAX_VERSIONS: &str = "--max-count=500";

/// A file that a command has changed or removed in a copy, by its real path, with its new content.
pub(super) type Change = (PathBuf, Option<Vec<u8>>);

/// One repository as it was when a command started.
pub(super) struct Checkout {
    git: HostGit,
    head: String,
    history: Arc<Mutex<History>>,
    /// The protected paths in the work tree, relative to its top.
    protected: Vec<PathBuf>,
    /// The index's entries for those paths, if the command gets copies of them.
    staged_at_start: String,
}

/// A protected file that git has meant to change.
struct Difference {
    path: PathBuf,
    old: Option<Vec<u8>>,
    new: Option<Vec<u8>>,
    is_executable: bool,
}

impl Checkout {
    pub(super) fn before_command(
        git: HostGit,
        history: Arc<Mutex<History>>,
        protected: &[PathBuf],
    ) -> Option<Self> {
        let tips = tips(&git).unwrap_or_default();
        history.lock().start_command(&git, &tips);
        let relative = protected.iter().filter_map(|path| path.strip_prefix(&git.folder).ok());
        let protected: Vec<_> = relative.map(Path::to_owned).collect();
        Some(Self { git, head: tips.into_iter().next()?, history, protected, staged_at_start: String::new() })
    }

    /// Notes what git has staged of the protected paths, and returns them so that they can be copied.
    pub(super) fn paths_to_copy(&mut self) -> Vec<PathBuf> {
        if !self.protected.is_empty() {
            self.staged_at_start =
                self.git.text(self.with_paths(&["ls-files", "--stage", "-z"])).unwrap_or_default();
        }
        self.protected.iter().map(|path| self.git.folder.join(path)).collect()
    }

    /// Brings the protected files in line with `HEAD`, and returns those that it changed. `output` is the
    /// command's, and `changes` are what it did to copies of protected folders. `moved` lists the protected paths that
    /// it created, each with where it is now.
    /// It must be called while the command still counts as running.
    pub(super) fn finish(
        &self,
        output: &str,
        changes: &[Change],
        moved: &[(PathBuf, PathBuf)],
    ) -> Vec<PathBuf> {
        let is_alone = || super::active::overlapping(&self.git.folder).len() == 1;
        let was_alone = is_alone();
        let tips = tips(&self.git).unwrap_or_default();
        self.history.lock().end_command(&tips, || was_alone && is_alone());
        let Some(new_head) =
            tips.first().filter(|_| !self.protected.is_empty() && changes.len() <= MAX_FILES)
        else {
            return Vec::new();
        };
        let mut differences = self.differences(new_head, output).unwrap_or_default();
        differences.retain(|it| changes.iter().all(|(path, _)| *path != self.git.folder.join(&it.path)));
        differences.extend(changes.iter().filter_map(|change| self.difference_in_copy(change)));
        let mut finished = Vec::new();
        for difference in differences {
            let path = self.git.folder.join(&difference.path);
            match difference.apply(&path) {
                Ok(true) => {
                    super::note_own_write(&path);
                    difference.remove_commands_copy(&path, moved);
                    finished.push(difference.path);
                }
                Ok(false) => {}
                Err(error) => tracing::warn!(?path, %error, "could not check out a protected file"),
            }
        }
        finished
    }

    /// The protected files that differ between the old `HEAD` and the new one. `None` if nothing may be checked out.
    fn differences(&self, new_head: &str, output: &str) -> Option<Vec<Difference>> {
        if new_head == self.head {
            return None;
        }
        let listing = self.git.output(self.with_paths(&[
            "diff-tree",
            "-r",
            "-z",
            "--no-renames",
            &self.head,
            new_head,
        ]))?;
        let fields: Vec<_> = listing.split(|&byte| byte == 0).collect();
        let entries = fields.as_chunks().0;
        if entries.is_empty() || entries.len() > MAX_FILES || !self.is_the_persons(new_head) {
            return None;
        }
        // Unless it is a hard one, which complains about each file, a reset is meant to leave the files alone.
        let is_reset =
            self.git.text(["reflog", "-1", "--format=%gs"]).is_some_and(|last| last.starts_with("reset"));
        let difference = |[header, path]: &[&[u8]; 2]| {
            let words: Vec<_> = str::from_utf8(header).ok()?.trim_start_matches(':').split(' ').collect();
            let [old_mode, new_mode, old_id, new_id, _] = words[..] else { return None };
            let complaint = format!("unable to unlink old '{}'", String::from_utf8_lossy(path));
            let is_meant = !is_reset
                || output.contains(&complaint)
                || output.contains(&complaint.replace(" old '", " '"));
            is_meant.then_some(Difference {
                path: OsStr::from_bytes(path).into(),
                old: self.content(old_mode, old_id)?,
                new: self.content(new_mode, new_id)?,
                is_executable: new_mode == EXECUTABLE,
            })
        };
        Some(entries.iter().filter_map(difference).collect())
    }

    /// A change in a copy counts if git has staged it, and it leads from one of the person's versions to another. That
    /// covers a rebase, whose commits are new, and a merge that is not yet committed or has been aborted.
    fn difference_in_copy(&self, (real, in_copy): &Change) -> Option<Difference> {
        let path = real.strip_prefix(&self.git.folder).ok()?;
        let ask = |args: &[&str]| {
            self.git.text(args.iter().map(OsStr::new).chain(["--".as_ref(), path.as_os_str()]))
        };
        let tips = self.history.lock().persons_tips.clone().filter(|tips| !tips.is_empty())?;
        let command = RAW_LOG.split(' ').chain([MAX_VERSIONS]);
        let log = ask(&command.chain(tips.iter().map(String::as_str)).collect::<Vec<_>>())?;
        // A line holds the old and the new mode, and then the old and the new id.
        let versions: Vec<Vec<_>> =
            log.lines().map(|line| line.split(' ').skip(1).step_by(2).take(2).collect()).collect();
        let staged = ask(&["ls-files", "--stage"])?;
        let (mode, new) = match staged.split([' ', '\t']).collect::<Vec<_>>()[..] {
            [mode, id, "0", ..] if versions.contains(&vec![mode, id]) => (mode, self.content(mode, id)?),
            [""] => {
                let lacks_it =
                    |name: &&str| ask(&["ls-tree", name]).as_deref() == Some("") && self.is_the_persons(name);
                ["HEAD", "MERGE_HEAD", "CHERRY_PICK_HEAD"].iter().any(lacks_it).then_some((ABSENT, None))?
            }
            _ => return None,
        };
        // It is as git had it when the command started, so no change of the person's is lost.
        let is_committed = |bytes: &Vec<u8>| {
            self.id_of(bytes).is_some_and(|id| {
                // In a conflict, stage 2 holds the branch's own version.
                let is_at =
                    |stage| self.staged_at_start.contains(&format!(" {id} {stage}\t{}\0", path.display()));
                (is_at(0) || is_at(2)) && versions.iter().any(|version| version.get(1) == Some(&&*id))
            })
        };
        let old = match small_file(real) {
            Some(present) => Some([with_lf(&present), present].into_iter().rev().find(is_committed)?),
            None => None,
        };
        is_same_text(in_copy, &new).then(|| {
            // A new file has only git's copy to tell which line ends it is to have.
            let new = if old.is_none() { in_copy.clone() } else { new };
            Difference { path: path.into(), old, new, is_executable: mode == EXECUTABLE }
        })
    }

    /// The content of an entry, which is `None` for an absent one. The outer `None` is for what is not a plain file.
    fn content(&self, mode: &str, id: &str) -> Option<Option<Vec<u8>>> {
        // Commands can write the object store, and `cat-file` does not check that a blob hashes to its id.
        let is_genuine = |bytes: &Vec<u8>| self.id_of(bytes).as_deref() == Some(id);
        match mode {
            ABSENT => Some(None),
            "100644" | EXECUTABLE => self.git.output(["cat-file", "blob", id]).filter(is_genuine).map(Some),
            _ => None,
        }
    }

    /// Whether the last commit that changed a protected path is the person's.
    fn is_the_persons(&self, new_head: &str) -> bool {
        let persons_tips = self.history.lock().persons_tips.clone().unwrap_or_default();
        let tips = || persons_tips.iter().map(String::as_str);
        match self.git.text(self.with_paths(&["rev-list", "-1", new_head])).as_deref() {
            // No commit in this history has such a path. That counts only if the history is not all new.
            Some("") => self.git.output(["merge-base", new_head].into_iter().chain(tips())).is_some(),
            Some(last) => {
                self.git.text(["rev-list", "-1", last, "--not"].into_iter().chain(tips())).as_deref()
                    == Some("")
            }
            None => false,
        }
    }

    fn id_of(&self, bytes: &[u8]) -> Option<String> {
        let id = self.git.output_with(["hash-object", "--no-filters", "--stdin"], bytes)?;
        Some(String::from_utf8(id).ok()?.trim().to_owned())
    }

    fn with_paths<'a>(&'a self, args: &'a [&'a str]) -> impl Iterator<Item = &'a OsStr> {
        args.iter()
            .copied()
            .chain(iter::once("--"))
            .map(OsStr::new)
            .chain(self.protected.iter().map(|path| path.as_os_str()))
    }
}

impl Difference {
    /// Returns false if the file has changes of its own, or lies behind a link.
    fn apply(&self, path: &Path) -> io::Result<bool> {
        let Some(folder) = path.parent().filter(|_| follow_links(path) == path) else { return Ok(false) };
        let present = if path.is_file() { Some(fs::read(path)?) } else { None };
        // Git may have converted the line ends when it checked the file out.
        let is_converted = present != self.old;
        if (is_converted && present != self.old.as_deref().map(with_crlf))
            || (present.is_none() && path.exists())
        {
            return Ok(false);
        }
        let Some(new) = &self.new else {
            fs::remove_file(path)?;
            remove_empty_folders(folder, self.path.iter().count() - 1);
            return Ok(true);
        };
        fs::create_dir_all(folder)?;
        let mode = fs::Permissions::from_mode(if self.is_executable { 0o777 } else { 0o666 });
        let mut file = tempfile::Builder::new().permissions(mode).tempfile_in(folder)?;
        file.write_all(&if is_converted { with_crlf(new) } else { new.clone() })?;
        file.persist(path)?;
        Ok(true)
    }

    /// Git could create a protected path that was absent. What it wrote there need not go into quarantine.
    fn remove_commands_copy(&self, path: &Path, moved: &[(PathBuf, PathBuf)]) {
        for (top, renamed) in moved {
            let Ok(inner) = path.strip_prefix(top) else { continue };
            let copy: PathBuf = renamed.iter().chain(inner).collect();
            let is_new = |bytes: Vec<u8>| {
                self.new.as_ref().is_some_and(|new| bytes == *new || bytes == with_crlf(new))
            };
            let is_same = follow_links(&copy) == copy && copy.is_file() && fs::read(&copy).is_ok_and(is_new);
            if is_same
                && fs::remove_file(&copy).is_ok()
                && let Some(folder) = copy.parent()
            {
                remove_empty_folders(folder, inner.iter().count());
            }
        }
    }
}

/// Whether two contents are the same, but for the line ends that git may have converted.
pub(super) fn is_same_text(one: &Option<Vec<u8>>, other: &Option<Vec<u8>>) -> bool {
    one.as_deref().map(with_lf) == other.as_deref().map(with_lf)
}

fn with_lf(bytes: &[u8]) -> Vec<u8> {
    let lines = bytes.split_inclusive(|&byte| byte == b'\n');
    lines
        .flat_map(|line| line.strip_suffix(b"\r\n").map_or(line.to_vec(), |text| [text, b"\n"].concat()))
        .collect()
}

fn with_crlf(bytes: &[u8]) -> Vec<u8> {
    let lines = bytes.split_inclusive(|&byte| byte == b'\n');
    let convert = |line: &[u8]| match line.strip_suffix(b"\n") {
        Some(text) if !text.ends_with(b"\r") => [text, b"\r\n"].concat(),
        _ => line.to_vec(),
    };
    lines.flat_map(convert).collect()
}

/// Removes up to `count` folders from this one upwards, as long as they are empty.
fn remove_empty_folders(innermost: &Path, count: usize) {
    for folder in innermost.ancestors().take(count) {
        if fs::remove_dir(folder).is_err() {
            break;
        }
    }
}
