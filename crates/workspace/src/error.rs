//! Why a workspace could not be recorded or restored.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("the snapshot database cannot be used: {0}")]
    Database(#[from] rusqlite::Error),
    #[error("the snapshot is damaged: {0}")]
    Damaged(#[from] postcard::Error),
    #[error("the snapshot has been tampered with or damaged, so it cannot show what changed")]
    Tampered,
    #[error("the snapshots in {} were written by a later Bowline; upgrade Bowline", .0.display())]
    TooNew(PathBuf),
    #[error("the workspace holds more than {0} files, which is too many to record; work in a smaller folder")]
    TooManyFiles(usize),
    #[error(
        "{0} files are too large to record, and too many to make read-only; raise max_size under [snapshots] in \
         config.toml, or name those that may change with --allow-edit"
    )]
    TooManyUnrecorded(usize),
    #[error("session {0} is writing in this folder; wait for it, or give each session a folder of its own")]
    Busy(String),
    #[error("the turn worked on a private copy that is gone")]
    CopyIsGone,
    #[error("the failed attempt could not be undone, so the next cannot start afresh")]
    NotUndone,
    #[error("the snapshot of that turn is no longer kept")]
    SnapshotIsGone,
    #[error("the wait for the folder was cancelled")]
    Cancelled,
}

/// Adds the path to an error of the file system.
pub(crate) trait AtPath<T> {
    fn at(self, path: impl AsRef<Path>) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> AtPath<T> for Result<T, E> {
    fn at(self, path: impl AsRef<Path>) -> Result<T, Error> {
        self.map_err(|cause| Error::File { path: path.as_ref().to_owned(), cause: cause.into() })
    }
}

/// Turns the error for a path that does not exist into `None`.
pub(crate) fn if_exists<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(None)
        }
        result => result.map(Some),
    }
}
