//! The session log, the turn loop and artifact contracts.
//!
//! Internal to Bowline: only the `bowline` crate has a stable API.

mod approval;
mod contract;
pub mod log;
mod report;
mod shell;
pub mod store;
mod tool;

pub use approval::{Approval, ApprovalRequest, Approver};
pub use bowline_wire::{Image, ToolSpec};
pub use contract::{
    Artifact, ArtifactReport, CANNOT_RUN, Check, CheckReport, Contract, Issue, Severity, Status, Validator,
    ValidatorReport, Verdict,
};
pub use report::{Outcome, TurnReport};
pub use shell::{Shell, ShellCommand, ShellError, ShellExit, ShellOutput};
pub use tokio_util::sync::CancellationToken;
pub use tool::{Permission, Tool, ToolContext, ToolError, ToolOutput};
