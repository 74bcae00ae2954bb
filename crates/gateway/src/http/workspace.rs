//! A client's access to the files of one workspace. Every function here blocks.
//!
//! Permissions are checked on the path, which is then opened from the root without following any symlink. So a command
//! that swaps a folder for a symlink after the check cannot redirect the access to another file.

use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use axum::http::StatusCode;
use bowline_core::store::fresh_id;
use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, OpenOptions};

use super::ApiError;
use crate::backend::FileUse;
use crate::hub::Hub;

const MAX_PATH_BYTES: usize = 1024;

pub struct Workspace {
    hub: Hub,
    path: PathBuf,
    dir: Dir,
}

/// An upload in a temporary file. Dropping it without a commit removes the file.
pub struct Staged {
    workspace: Workspace,
    /// The temporary file's name in the workspace's top folder.
    name: String,
    target: PathBuf,
}

impl Workspace {
    /// `path` must lie in the served folder.
    pub fn open(hub: Hub, path: PathBuf) -> Result<Self, ApiError> {
        let below = path.strip_prefix(hub.clients.root()).map_err(ApiError::internal)?;
        let root =
            Dir::open_ambient_dir(hub.clients.root(), cap_std::ambient_authority()).map_err(file_error)?;
        Ok(Self { dir: descend(&root, below, false)?, hub, path })
    }

    /// Opens a regular file, and returns it with its length. Symlinks that stay in the workspace are followed.
    pub fn read(&self, path: &str) -> Result<(std::fs::File, u64), ApiError> {
        let real = self.dir.canonicalize(parse_path(path)?).map_err(file_error)?;
        self.hub.backend.check_file_use(&self.path, &self.path.join(&real), FileUse::Download)?;
        let (dir, name) = self.parent(&real, false)?;
        // Without `nonblock`, opening a pipe would wait for its writer.
        let file =
            dir.open_with(name, OpenOptions::new().read(true).nonblock(true).follow(FollowSymlinks::No));
        let file = file.map_err(file_error)?.into_std();
        let metadata = file.metadata().map_err(file_error)?;
        if metadata.is_file() { Ok((file, metadata.len())) } else { Err(not_a_file()) }
    }

    /// Creates the temporary file for an upload to `path`.
    pub fn stage(self, path: &str) -> Result<(Staged, std::fs::File), ApiError> {
        let target = parse_path(path)?;
        let name = format!(".upload-{}", fresh_id());
        self.hub.backend.check_file_use(&self.path, &self.path.join(&target), FileUse::Upload)?;
        let file =
            self.dir.open_with(&name, OpenOptions::new().write(true).create_new(true)).map_err(file_error)?;
        Ok((Staged { workspace: self, name, target }, file.into_std()))
    }

    /// Opens the folder that holds `path`, and returns it with the file's name.
    fn parent<'a>(&self, path: &'a Path, creates: bool) -> Result<(Dir, &'a std::ffi::OsStr), ApiError> {
        let (folder, name) = path.parent().zip(path.file_name()).ok_or_else(not_a_file)?;
        Ok((descend(&self.dir, folder, creates)?, name))
    }
}

impl Staged {
    /// Moves the upload to its target atomically, and returns whether it replaced a file.
    pub fn commit(self) -> Result<bool, ApiError> {
        let staging = &self.workspace.dir;
        let content = || bowline_runtime::internal::sha256(staging.open(&self.name)?.into_std());
        super::task_scripts::check_upload(&self.workspace.hub, &self.target, content)?;
        let (dir, name) = self.workspace.parent(&self.target, true)?;
        // Any error but a missing file recurs in the rename below.
        let old = dir.symlink_metadata(name).ok();
        if let Some(old) = &old {
            if !old.is_file() {
                return Err(not_a_file());
            }
            staging.set_permissions(&self.name, old.permissions()).map_err(file_error)?;
        }
        staging.rename(&self.name, &dir, name).map_err(file_error)?;
        Ok(old.is_some())
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        // After a commit the file is gone already.
        if let Err(error) = self.workspace.dir.remove_file(&self.name)
            && error.kind() != ErrorKind::NotFound
        {
            tracing::warn!(file = self.name, %error, "could not remove an unfinished upload");
        }
    }
}

/// Opens a folder below `top` one component at a time, and refuses symlinks. With `creates`, missing folders are made.
fn descend(top: &Dir, path: &Path, creates: bool) -> Result<Dir, ApiError> {
    path.iter().try_fold(top.try_clone().map_err(file_error)?, |dir, name| {
        if creates
            && let Err(error) = dir.create_dir(name)
            && error.kind() != ErrorKind::AlreadyExists
        {
            return Err(file_error(error));
        }
        dir.open_dir_nofollow(name).map_err(|error| match error.kind() {
            ErrorKind::NotADirectory => {
                ApiError::invalid("path", format!("{name:?} is a file or a symlink, not a folder"))
            }
            _ => file_error(error),
        })
    })
}

/// Checks a client's path, which must name a file and stay inside the workspace.
fn parse_path(path: &str) -> Result<PathBuf, ApiError> {
    if path.len() > MAX_PATH_BYTES || path.contains(char::is_control) {
        return Err(ApiError::invalid(
            "path",
            format!("a path has up to {MAX_PATH_BYTES} bytes, and no control characters"),
        ));
    }
    let parts =
        Path::new(path).components().filter(|part| *part != Component::CurDir).map(|part| match part {
            Component::Normal(name) => Ok(name),
            _ => Err(ApiError::forbidden("path", "a path is relative to the workspace, and has no `..`")),
        });
    let named = parts.collect::<Result<PathBuf, _>>()?;
    if path.ends_with('/') || named.as_os_str().is_empty() { Err(not_a_file()) } else { Ok(named) }
}

fn not_a_file() -> ApiError {
    ApiError::invalid("path", "the path does not name a regular file")
}

/// The response for a failed file operation.
pub fn file_error(error: io::Error) -> ApiError {
    match error.kind() {
        ErrorKind::NotFound => ApiError::not_found("path", "the workspace has no such file"),
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => ApiError::forbidden("path", error),
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            ApiError::new(StatusCode::INSUFFICIENT_STORAGE, "disk_full", error)
        }
        _ => ApiError::invalid("path", error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_must_name_a_file_below_the_workspace() {
        assert_eq!(parse_path("./a//b.txt").unwrap(), Path::new("a/b.txt"));
        for path in ["", ".", "a/", "/a", "../a", "a/../b", "a\nb", &"a".repeat(MAX_PATH_BYTES + 1)] {
            assert!(parse_path(path).is_err(), "{path:?}");
        }
    }
}
