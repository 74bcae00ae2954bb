//! The JSON and event streams of Chat Completions, Responses and Messages.
//!
//! Internal to Bowline: only the `bowline` crate has a stable API.

mod conversation;
mod dialect;
mod usage;

pub use conversation::{Image, Part, Reasoning, Reply, StopReason, ToolCall, ToolSpec};
pub use dialect::Dialect;
pub use usage::Usage;
