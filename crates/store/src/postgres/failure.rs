//! Classifies the driver's errors by what the caller can do about them.

use std::error::Error;
use std::time::Duration;

use bowline_core::store::StoreError;
use deadpool_postgres::PoolError;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::WrongType;

/// An error from the database. [`at`](Self::at) adds the database's address, which makes it a [`StoreError`].
#[derive(Debug)]
pub(super) enum Failure {
    /// Trying again may help. The statement may have taken effect.
    Transient(String),
    /// Another row has the same value in a unique column.
    UniqueViolation,
    Full,
    TooNew {
        found: u32,
        supported: u32,
    },
    /// Trying again will not help.
    Refused(String),
}

impl Failure {
    pub fn timed_out(timeout: Duration) -> Self {
        Self::Transient(format!("it did not answer within {timeout:?}"))
    }

    /// For a symptom of a connection whose statements reach different sessions of the server.
    pub fn needs_session_mode(symptom: &str) -> Self {
        Self::Refused(format!("{symptom}; behind a pooler such as PgBouncer, set its pool_mode to session"))
    }

    pub fn at(self, place: &str) -> StoreError {
        let place = place.to_owned();
        match self {
            Self::Transient(cause) | Self::Refused(cause) => StoreError::Unavailable { place, cause },
            Self::UniqueViolation => {
                StoreError::Unavailable { place, cause: "a unique value is taken".to_owned() }
            }
            Self::Full => StoreError::Full { place },
            Self::TooNew { found, supported } => StoreError::TooNew { place, found, supported },
        }
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        if error.source().is_some_and(|cause| cause.is::<WrongType>()) {
            return Self::Refused(with_causes(&error));
        }
        let Some(refusal) = error.as_db_error() else { return Self::Transient(with_causes(&error)) };
        let code = refusal.code();
        let message = refusal.message().to_owned();
        // These classes are a broken connection, a rollback, a lack of resources and a shutdown. A read-only
        // transaction means that the primary has stepped down.
        let is_transient = ["08", "40", "53", "57"].iter().any(|class| code.code().starts_with(class))
            || *code == SqlState::READ_ONLY_SQL_TRANSACTION;
        match *code {
            SqlState::UNIQUE_VIOLATION => Self::UniqueViolation,
            SqlState::DISK_FULL => Self::Full,
            SqlState::DUPLICATE_PSTATEMENT | SqlState::UNDEFINED_PSTATEMENT => {
                Self::needs_session_mode(&message)
            }
            _ if is_transient => Self::Transient(message),
            _ => Self::Refused(message),
        }
    }
}

impl From<PoolError> for Failure {
    fn from(error: PoolError) -> Self {
        match error {
            PoolError::Backend(error) => error.into(),
            PoolError::Timeout(_) => Self::Transient("no connection was to be had in time".to_owned()),
            error => Self::Transient(error.to_string()),
        }
    }
}

/// An error's message followed by those of its causes, which the driver's own messages leave out.
pub(super) fn with_causes(error: &dyn Error) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
