//! Plugins in the Claude Code format: finding them, trusting them and running their hooks.
//!
//! Internal to Bowline: only the `bowline` crate has a stable API.

pub mod agents;
mod confined;
mod discover;
pub mod domain;
pub mod hooks;
pub mod install;
mod json;
mod manifest;
pub mod mcp;
mod plugin;
mod problem;
mod quoting;
pub mod skills;
mod trust;

pub use discover::{Discovery, Places, discover};
pub use manifest::domain_file;
pub use plugin::{JsonSource, Plugin, Scope};
pub use problem::{Problem, read_text};
pub use trust::{Project, Standing, TrustError, some_of};
