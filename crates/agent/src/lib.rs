//! The session log, the turn loop and artifact contracts.
//!
//! Internal to Bowline: only the `bowline` crate has a stable API.

mod approval;
mod contract;
mod shell;
mod tool;

pub use approval::{Approval, ApprovalRequest, Approver};
pub use bowline_wire::{Image, ToolSpec};
pub use contract::{Artifact, Contract, Issue, Severity, Status, Validator, Verdict};
pub use shell::{Shell, ShellCommand, ShellError, ShellExit, ShellOutput};
pub use tokio_util::sync::CancellationToken;
pub use tool::{Permission, Tool, ToolContext, ToolError, ToolOutput};
