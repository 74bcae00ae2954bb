//! The built-in tools, their permissions and the shell sandbox.
//!
//! Internal to Bowline: only the `bowline` crate has a stable API.

pub mod files;
mod policy;
mod process;
mod sandbox;
mod shell;
mod toolbox;

pub use policy::{Access, Mode, Policy, PolicyError, PolicyOptions, UnknownMode};
pub use sandbox::{SandboxStatus, sandbox_status};
pub use toolbox::{Toolbox, builtin};
