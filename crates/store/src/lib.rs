//! Stores session logs, in SQLite or PostgreSQL.
//!
//! Internal to Bowline: only the `bowline` crate has a stable API.

mod bundle;
mod codec;
mod copy;
mod postgres;
pub mod retention;
mod sqlite;

pub use bundle::{Bundle, Portable};
pub use copy::{Copied, InUse, copy};
pub use postgres::{AddressError, PostgresAddress, PostgresOptions, PostgresStore};
pub use sqlite::SqliteStore;
