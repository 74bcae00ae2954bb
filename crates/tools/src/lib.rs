//! The built-in tools, their permissions and the shell sandbox.
//!
//! Internal to Bowline: only the `bowline` crate has a stable API.

pub mod files;
mod policy;

pub use policy::{Access, Mode, Policy, PolicyError, PolicyOptions, UnknownMode};
