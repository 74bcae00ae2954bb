//! What a snapshot holds of a repository: HEAD, the refs, the stash and the index. They are recorded as ordinary
//! files. Objects are kept apart, by `git_objects`.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The recorded paths in `.git`. One that ends in a slash stands for everything below it.
const RECORDED: &[&str] =
    &["HEAD", "config", "index", "packed-refs", "refs/", "reftable/", "logs/refs/stash"];

/// The folder in `.git` that holds the repositories of submodules.
pub(crate) const SUBMODULES: &str = "modules";
const NOT_RECORDED: &[&str] =
    &["branches", "description", "hooks", "info", "lfs", "logs", "objects", "rr-cache"];

/// Whether the path is a `.git` or lies in one. Outside the workspace, only its repository is recorded.
pub fn is_git_path(path: &Path) -> bool {
    path.starts_with("..") || path.iter().any(|name| name == ".git")
}

/// The `.git` that the path is or lies in.
pub(crate) fn git_folder(path: &Path) -> Option<PathBuf> {
    let depth = path.iter().position(|name| name == ".git")?;
    Some(path.iter().take(depth + 1).collect())
}

/// Whether a path that is relative to a `.git` folder is recorded, or leads to one that is.
pub(crate) fn is_recorded(inner: &Path) -> bool {
    if let Ok(below) = inner.strip_prefix(SUBMODULES) {
        // A submodule's name can have slashes, so its repository is known only by what is not recorded of it.
        let is_other = |name: &OsStr| {
            let name = name.to_string_lossy();
            NOT_RECORDED.contains(&&*name) || name.ends_with("_HEAD") || name.ends_with("MSG")
        };
        return !below.iter().take_while(|name| *name != "refs").any(is_other)
            && inner.extension() != Some(OsStr::new("lock"));
    }
    let matches = |recorded: &&str| {
        Path::new(recorded).starts_with(inner) || (recorded.ends_with('/') && inner.starts_with(recorded))
    };
    RECORDED.iter().any(matches) && inner.extension() != Some(OsStr::new("lock"))
}

pub(crate) fn is_index(path: &Path) -> bool {
    is_git_path(path) && path.ends_with("index") && !path.iter().any(|name| name == "refs")
}

/// Whether two versions of a repository's index stage the same files. `git status` rewrites the index without
/// changing that. Files in the folder `apart_from` do not count. If git cannot tell, the two count as different.
pub(crate) fn stage_the_same(
    git_folder: &Path,
    left: &[u8],
    right: &[u8],
    apart_from: Option<&Path>,
) -> bool {
    let staged = |index: &[u8]| {
        let mut file = tempfile::NamedTempFile::new()?;
        file.write_all(index)?;
        let mut list = git(git_folder);
        list.env("GIT_INDEX_FILE", file.path()).args(["ls-files", "--stage", "-z", "--"]);
        output_of(list.args(apart_from.map(excluding)))
    };
    match (staged(left), staged(right)) {
        (Ok(left), Ok(right)) => left == right,
        (Err(error), _) | (_, Err(error)) => {
            tracing::debug!(%error, "could not compare two versions of git's index");
            false
        }
    }
}

/// Whether the commits that two versions of a ref name differ outside a folder. If git cannot tell, they do.
pub(crate) fn commits_differ_outside(git_folder: &Path, left: &[u8], right: &[u8], folder: &Path) -> bool {
    let ids = [left, right].map(|content| OsStr::from_bytes(content.trim_ascii()));
    let mut compare = git(git_folder);
    compare
        .args(["diff-tree", "-r", "--name-only", "--end-of-options"])
        .args(ids)
        .arg("--")
        .arg(excluding(folder));
    let names =
        output_of(&mut compare).inspect_err(|error| tracing::debug!(%error, "could not compare two commits"));
    !names.is_ok_and(|names| names.is_empty())
}

/// Whether the first ref's commit is the second's, or one before it. If git cannot tell, it is not.
pub(crate) fn is_ancestor(git_folder: &Path, earlier: &[u8], later: &[u8]) -> bool {
    let ids = [earlier, later].map(|content| OsStr::from_bytes(content.trim_ascii()));
    output_of(git(git_folder).args(["merge-base", "--is-ancestor", "--end-of-options"]).args(ids)).is_ok()
}

/// Whether anything is staged outside a folder. If git cannot tell, something is.
pub(crate) fn has_staged_outside(git_folder: &Path, folder: &Path) -> bool {
    output_of(
        git(git_folder).args(["diff-index", "--cached", "--quiet", "HEAD", "--"]).arg(excluding(folder)),
    )
    .is_err()
}

fn excluding(folder: &Path) -> OsString {
    OsString::from_iter([OsStr::new(":(top,literal,exclude)"), folder.as_os_str()])
}

fn git(git_folder: &Path) -> Command {
    let mut command = Command::new("git");
    command.args(["-c", "core.fsmonitor=false"]).stdin(Stdio::null());
    command.current_dir(git_folder.parent().unwrap_or(git_folder)).env("GIT_DIR", git_folder);
    command
}

fn output_of(command: &mut Command) -> std::io::Result<Vec<u8>> {
    let output = command.output()?;
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(std::io::Error::other(output.status.to_string()))
    }
}

/// The refs of the workspace's own repository that these changes delete, by their short names.
pub(crate) fn deleted_refs(changes: &[crate::FileChange], repository: &Path) -> Vec<String> {
    let deleted = changes.iter().filter(|change| change.after.is_none() && change.kind().is_some());
    let names = deleted.filter_map(|change| change.path.strip_prefix(repository.join("refs")).ok());
    names.map(|name| name.strip_prefix("heads").unwrap_or(name).display().to_string()).collect()
}
