//! Hooks in the Claude Code format: commands and HTTP requests that run at a session's events.
//!
//! A [`HookSet`] holds the [`Handler`]s in one plugin's hook files. A session's [`HookHost`] turns each into a
//! `Hook`, which runs the handler and passes its output to [`interpret`].

mod background;
mod config;
mod error;
mod host;
mod input;
mod launch;
mod matcher;
mod output;
mod rule;
mod runner;

pub use config::{Handler, HookSet};
pub use host::HookHost;
pub use output::{HandlerOutput, interpret};
