//! Subagents: child sessions that do one task for a parent, within the parent's permissions and budget.
//!
//! The parent's model calls [`AgentTool`]. The tool derives a child's configuration from the parent's, runs the child
//! as an ordinary [`Session`](crate::Session) for one turn, and returns its answer.

mod child;
pub(crate) mod forwarding;
mod input;
mod result;
mod tool;

use std::sync::Arc;

use bowline_core::{Hook, Tool};
pub use forwarding::one_at_a_time;
pub use tool::AgentTool;

use crate::config::SessionConfig;

/// Builds the tools and hooks that belong to one session, and that a child therefore cannot share with its parent.
/// The shell is an example: its background jobs wake the session that started them.
pub trait SessionParts: Send + Sync {
    /// Each replaces the parent's tool of the same name. One that the parent does not have is ignored.
    fn tools(&self, child: &SessionConfig) -> Result<Vec<Arc<dyn Tool>>, String>;

    /// These are added to the hooks that the child inherits.
    fn hooks(&self, child: &SessionConfig) -> Vec<Arc<dyn Hook>>;
}
