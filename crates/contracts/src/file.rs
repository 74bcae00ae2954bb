//! Opens and hashes a contract's file without leaving the workspace.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use bowline_core::Issue;
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;
use sha2::{Digest, Sha256};
use tracing::debug;

/// Why there is no file to judge.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("does not exist")]
    Missing,
    #[error("leads outside the workspace through a symbolic link")]
    Escapes,
    #[error("is a {0}, not a regular file")]
    NotRegular(&'static str),
    #[error("cannot be read: {0}")]
    Unreadable(io::Error),
}

impl OpenError {
    pub fn issue(&self, path: &str) -> Issue {
        let code = match self {
            Self::Missing => "missing",
            Self::Escapes => "outside_workspace",
            Self::NotRegular(_) => "not_regular_file",
            Self::Unreadable(_) => "unreadable",
        };
        Issue::error(code, format!("{path} {self}"))
    }
}

impl From<io::Error> for OpenError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Self::Missing,
            // cap-std reports an escape as a denial that did not come from the system.
            io::ErrorKind::PermissionDenied if error.raw_os_error().is_none() => Self::Escapes,
            _ => Self::Unreadable(error),
        }
    }
}

/// Returns the path without `.` parts. The error completes a sentence that starts with the path.
pub fn normalise(path: &str) -> Result<String, &'static str> {
    if path.contains(char::is_control) {
        return Err("holds a control character");
    }
    if path.ends_with('/') {
        return Err("names a folder, not a file");
    }
    Some(bowline_workspace::inside_workspace(path)?).filter(|path| !path.is_empty()).ok_or("is empty")
}

/// Opens a regular file. A link among its parent folders is followed only if it stays inside the workspace.
pub fn open(workspace: &Path, path: &str) -> Result<File, OpenError> {
    let root = Dir::open_ambient_dir(workspace, cap_std::ambient_authority())?;
    let path = &bowline_formats::spelled_as_on_disk(workspace, Path::new(path));
    let kind = root.symlink_metadata(path)?.file_type();
    if kind.is_symlink() {
        return Err(match root.metadata(path).map_err(OpenError::from) {
            Err(OpenError::Escapes) => OpenError::Escapes,
            _ => OpenError::NotRegular("symbolic link"),
        });
    }
    if !kind.is_file() {
        return Err(OpenError::NotRegular(if kind.is_dir() { "folder" } else { "special file" }));
    }
    // Do not block: the file may have been replaced by a pipe since the test above.
    let flags = OFlags::NONBLOCK.bits().cast_signed();
    let file = root.open_with(path, OpenOptions::new().read(true).custom_flags(flags))?.into_std();
    if file.metadata()?.is_file() { Ok(file) } else { Err(OpenError::NotRegular("special file")) }
}

pub fn sha256(mut reader: impl Read) -> io::Result<String> {
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 64 * 1024];
    loop {
        match reader.read(&mut buffer)? {
            0 => return Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect()),
            count => hasher.update(&buffer[..count]),
        }
    }
}

/// The SHA-256 of the file that a command would find at `path`, following links. It is `None` if there is no
/// regular file there, or if the file cannot be read.
pub fn sha256_at(path: &Path) -> Option<String> {
    if !path.is_file() {
        return None;
    }
    let hashed = File::open(path).and_then(sha256);
    hashed.inspect_err(|error| debug!(path = %path.display(), %error, "could not hash a file")).ok()
}

#[cfg(test)]
mod tests {
    use super::normalise;

    #[test]
    fn paths_are_normalised_or_refused() {
        assert_eq!(normalise("./out//a b.csv").as_deref(), Ok("out/a b.csv"));
        for path in ["", ".", "/etc/passwd", "../a", "a/../b", "out/", "a\nb"] {
            assert!(normalise(path).is_err(), "{path:?}");
        }
    }
}
