//! Turns what SQLite and the file system report into errors that a person can act on.

use std::io;
use std::path::Path;

use bowline_core::store::StoreError;
use rusqlite::{ErrorCode, ffi};

/// An error from SQLite or the file system. [`at`](Self::at) adds the path, which makes it a [`StoreError`].
#[derive(Debug)]
pub(super) enum Failure {
    Sql(rusqlite::Error),
    Io(io::Error),
    TooNew { found: u32, supported: u32 },
    Unusable(String),
    Store(StoreError),
}

impl Failure {
    pub fn at(self, path: &Path) -> StoreError {
        let place = path.display().to_string();
        let cause = match self {
            Self::Store(error) => return error,
            Self::TooNew { found, supported } => return StoreError::TooNew { place, found, supported },
            _ if self.is_full() => return StoreError::Full { place },
            _ if self.is_busy() => return StoreError::Locked { place },
            Self::Unusable(cause) => cause,
            Self::Io(error) => error.to_string(),
            Self::Sql(error) => match error.sqlite_error_code() {
                Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                    format!(
                        "it is damaged ({error}); restore it from a backup, or move it away to start afresh"
                    )
                }
                Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => {
                    format!("it and its folder must be writable ({error})")
                }
                _ => error.to_string(),
            },
        };
        StoreError::Unavailable { place, cause }
    }

    pub fn is_busy(&self) -> bool {
        match self {
            Self::Sql(error) => error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy),
            Self::Io(error) => error.kind() == io::ErrorKind::WouldBlock,
            _ => false,
        }
    }

    pub fn is_full(&self) -> bool {
        match self {
            // With no room for the write-ahead log's index, SQLite reports only that it could not grow it.
            Self::Sql(error) => error.sqlite_error().is_some_and(|error| {
                error.code == ErrorCode::DiskFull || error.extended_code.get() == ffi::SQLITE_IOERR_SHMSIZE
            }),
            Self::Io(error) => {
                matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
            }
            _ => false,
        }
    }
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sql(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}
