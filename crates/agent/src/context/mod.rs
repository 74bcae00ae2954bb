//! Dynamic context: bounded text for the model alone. The store is a function of the log.

mod entry;
mod store;

pub use entry::{ContextEntry, Lifetime, Priority};
pub use store::{ContextStore, MAX_ENTRY_BYTES, Selection};
