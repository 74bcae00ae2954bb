//! A repository's refs by their values. Git keeps a ref in a file of its own, or else as a line of `packed-refs`, and moves
//! it between the two at any time. A turn's changes list each ref as if it always had its own file.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::error::{AtPath, Error, if_exists};
use crate::git::is_git_path;
use crate::restore::TEMPORARY_NAME;
use crate::state::{FileChange, State, bytes_of, path_of};

pub(crate) const PACKED: &str = "packed-refs";

/// One ref of one repository.
#[derive(Clone, Copy)]
pub(crate) struct GitRef<'a> {
    /// The repository's folder, relative to the workspace.
    pub folder: &'a Path,
    /// Such as `refs/heads/main`.
    pub name: &'a Path,
}

impl<'a> GitRef<'a> {
    /// The ref that a change is about, if it is about one.
    pub fn of(change: &'a FileChange) -> Option<Self> {
        let is_file = |state: &State| matches!(state, State::File { .. });
        let folders = change
            .path
            .ancestors()
            .skip(1)
            .filter(|folder| folder.ends_with("refs"))
            .filter_map(Path::parent);
        let folder =
            folders.filter(|folder| is_git_path(folder)).last().filter(|folder| !folder.ends_with("logs"))?;
        let name = change.path.strip_prefix(folder).ok()?;
        change.before.iter().chain(&change.after).all(is_file).then_some(Self { folder, name })
    }

    /// What its own file holds, or would hold.
    pub fn read(self, root: &Path) -> Result<Option<Vec<u8>>, Error> {
        let folder = root.join(self.folder);
        match read_file(&folder.join(self.name))? {
            None => Ok(parse_packed(&read_file(&folder.join(PACKED))?.unwrap_or_default()).remove(self.name)),
            own => Ok(own),
        }
    }

    /// Gives it a value, or deletes it. Returns false if a link or another ref is in the way.
    pub fn write(self, root: &Path, value: Option<&[u8]>) -> Result<bool, Error> {
        let folder = root.join(self.folder);
        let path = folder.join(self.name);
        let is_in_the_way =
            |inner: &Path| root.join(inner).symlink_metadata().is_ok_and(|metadata| !metadata.is_dir());
        if self.folder.join(self.name).ancestors().skip(1).any(is_in_the_way) {
            return Ok(false);
        }
        let Some(value) = value else {
            // The packed line goes first, or the ref would have its older value for a moment.
            let packed = read_file(&folder.join(PACKED))?.unwrap_or_default();
            let rest = without_line_of(&packed, self.name);
            if rest != packed {
                replace(&folder.join(PACKED), &rest)?;
            }
            return if_exists(fs::remove_file(&path)).at(&path).map(|_| true);
        };
        if path.is_dir() && fs::remove_dir(&path).is_err() {
            return Ok(false);
        }
        path.parent().map_or(Ok(()), fs::create_dir_all).at(&path)?;
        replace(&path, value).map(|()| true)
    }
}

/// `None` unless there is a regular file at the path.
pub(crate) fn read_file(path: &Path) -> Result<Option<Vec<u8>>, Error> {
    if path.symlink_metadata().is_ok_and(|metadata| metadata.is_file()) {
        if_exists(fs::read(path)).at(path)
    } else {
        Ok(None)
    }
}

fn replace(path: &Path, content: &[u8]) -> Result<(), Error> {
    let temporary = path.with_file_name(TEMPORARY_NAME);
    if_exists(fs::remove_file(&temporary)).at(&temporary)?;
    let written = File::create_new(&temporary)
        .and_then(|mut file| file.write_all(content).and_then(|()| file.sync_all()));
    written.and_then(|()| fs::rename(&temporary, path)).at(path)
}

/// The id and the name on a line of `packed-refs`.
fn parse_line(line: &[u8]) -> Option<(&[u8], &Path)> {
    let (id, name) = line.split_at(line.iter().position(|byte| *byte == b' ')?);
    let name = path_of(name.trim_ascii());
    let is_ref = name.starts_with("refs") && !name.iter().any(|part| part == "..");
    (is_ref && id.iter().all(u8::is_ascii_hexdigit)).then_some((id, name))
}

/// What each ref's own file would hold, by the ref's name.
pub(crate) fn parse_packed(packed: &[u8]) -> BTreeMap<PathBuf, Vec<u8>> {
    packed
        .split(|byte| *byte == b'\n')
        .filter_map(parse_line)
        .map(|(id, name)| (name.to_owned(), [id, b"\n"].concat()))
        .collect()
}

/// A line that starts with `^` belongs to the tag before it.
fn without_line_of(packed: &[u8], name: &Path) -> Vec<u8> {
    let mut is_dropped = false;
    let lines = packed.split_inclusive(|byte| *byte == b'\n').filter(|line| {
        if !line.starts_with(b"^") {
            is_dropped = parse_line(line).is_some_and(|(_, other)| bytes_of(other) == bytes_of(name));
        }
        !is_dropped
    });
    lines.flatten().copied().collect()
}
