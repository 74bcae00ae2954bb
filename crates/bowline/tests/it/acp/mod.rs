//! The Agent Client Protocol, through the real binary.

mod consult;
mod library;
pub mod link;
mod malformed;
mod remote;
mod servers;
mod turns;

use serde_json::Value;

use crate::support::World;

/// The stored entries of one type.
fn log_of(world: &World, session: &str, kind: &str) -> Vec<Value> {
    world.log(session).into_iter().filter(|entry| entry["type"] == kind).collect()
}
