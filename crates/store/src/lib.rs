//! Stores session logs.
//!
//! Internal to Bowline: only the `bowline` crate has a stable API.

mod codec;
mod sqlite;

pub use sqlite::SqliteStore;
