//! Copies and removes whole folders.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;

use rayon::prelude::*;

use crate::error::{AtPath, Error, if_exists};

/// Copies a file, a link or a folder, with modes and modification times. It keeps what exists at `to` already, and
/// leaves out special files, what cannot be read, and the paths in `from` that `skips` matches.
pub(crate) fn copy_tree(from: &Path, to: &Path, skips: &(dyn Fn(&Path) -> bool + Sync)) -> Result<(), Error> {
    let Some(metadata) = if_exists(from.symlink_metadata()).at(from)? else { return Ok(()) };
    let exists = to.symlink_metadata().is_ok();
    if skips(from) || (exists && !metadata.is_dir()) {
        return Ok(());
    }
    if metadata.is_symlink() {
        symlink(from.read_link().at(from)?, to).at(to)
    } else if metadata.is_file() {
        let Some(mut source) = if_readable(File::open(from)).at(from)? else { return Ok(()) };
        let mut copy = File::create_new(to).at(to)?;
        io::copy(&mut source, &mut copy).at(to)?;
        copy.set_permissions(metadata.permissions()).at(to)?;
        copy.set_modified(metadata.modified().at(from)?).at(to)
    } else if metadata.is_dir() {
        if !exists {
            fs::create_dir(to).at(to)?;
        }
        let entries: Vec<_> = if_readable(fs::read_dir(from)).at(from)?.into_iter().flatten().collect();
        entries.into_par_iter().try_for_each(|entry| {
            let name = entry.at(from)?.file_name();
            copy_tree(&from.join(&name), &to.join(&name), skips)
        })?;
        if exists { Ok(()) } else { fs::set_permissions(to, metadata.permissions()).at(to) }
    } else {
        Ok(())
    }
}

/// Copies a file under another name first, so that a kill leaves no half of it.
pub(crate) fn copy_whole(from: &Path, to: &Path) -> Result<(), Error> {
    let temporary = to.with_file_name(crate::restore::TEMPORARY_NAME);
    remove_tree(&temporary)?;
    copy_tree(from, &temporary, &|_| false)?;
    if_exists(fs::rename(&temporary, to)).at(to).map(drop)
}

fn if_readable<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(None),
        result => if_exists(result),
    }
}

/// Removes whatever is at a path, read-only folders included.
pub fn remove_tree(path: &Path) -> Result<(), Error> {
    let Some(metadata) = if_exists(path.symlink_metadata()).at(path)? else { return Ok(()) };
    if !metadata.is_dir() {
        return fs::remove_file(path).at(path);
    }
    if metadata.mode() & 0o700 != 0o700 {
        fs::set_permissions(path, Permissions::from_mode(0o700)).at(path)?;
    }
    for entry in fs::read_dir(path).at(path)? {
        remove_tree(&entry.at(path)?.path())?;
    }
    fs::remove_dir(path).at(path)
}

/// Whether a file in this folder or below it has changed since `time`. Python's bytecode does not count.
pub(crate) fn has_changed_since(path: &Path, time: i64) -> Result<bool, Error> {
    let Some(metadata) = if_exists(path.symlink_metadata()).at(path)? else { return Ok(false) };
    if !metadata.is_dir() {
        return Ok(crate::state::nanoseconds(metadata.ctime(), metadata.ctime_nsec()) > time);
    }
    for entry in fs::read_dir(path).at(path)? {
        let entry = entry.at(path)?;
        if entry.file_name() != "__pycache__" && has_changed_since(&entry.path(), time)? {
            return Ok(true);
        }
    }
    Ok(false)
}
