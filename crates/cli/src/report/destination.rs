//! Where a result is saved. Bowline writes it unconfined, so no link that a model leaves may lead it elsewhere.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::Error;

/// Reads a path from the command line, and resolves the links among its folders, before any model has run.
pub fn parse_destination(text: &str) -> io::Result<PathBuf> {
    let path = std::path::absolute(text)?;
    if is_stream(&path) || path.is_dir() {
        return Ok(path);
    }
    let existing = existing_folder(&path);
    Ok(existing.canonicalize()?.join(path.strip_prefix(existing).unwrap_or(&path)))
}

/// The deepest of a path's folders that exists, or that is a link.
fn existing_folder(path: &Path) -> &Path {
    path.ancestors().skip(1).find(|folder| folder.symlink_metadata().is_ok()).unwrap_or(path)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Whether the path names a stream such as `/dev/stdout`, which must be written to and never replaced.
pub(super) fn is_stream(path: &Path) -> bool {
    path.starts_with("/dev") && !path.starts_with("/dev/shm")
}

/// Fails before any work if a result could not be saved at this path.
pub fn ensure_writable(path: &Path) -> Result<(), Error> {
    if path.is_dir() {
        return Err(Error::file(path, "is a folder"));
    }
    let existing = existing_folder(path);
    if is_stream(path) {
        Ok(())
    } else {
        tempfile::tempfile_in(existing).map(drop).map_err(|error| Error::file(path, error))
    }
}

/// Writes by a rename, so that a link at the path leads nowhere. It fails if one of the path's folders is a link.
pub fn replace_file(path: &Path, content: &[u8]) -> Result<(), Error> {
    let write = || {
        if is_stream(path) {
            return std::fs::File::options().append(true).open(path)?.write_all(content);
        }
        if existing_folder(path).canonicalize()? != existing_folder(path) {
            return Err(io::Error::other("one of its folders has become a link"));
        }
        std::fs::create_dir_all(folder_of(path))?;
        let mut file = tempfile::Builder::new()
            .permissions(PermissionsExt::from_mode(0o666))
            .tempfile_in(folder_of(path))?;
        file.write_all(content)?;
        file.persist(path).map(drop).map_err(|error| error.error)
    };
    write().map_err(|error| Error::other(format!("{}: {error}", path.display())))
}
