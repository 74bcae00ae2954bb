//! The session log, the turn loop and artifact contracts.
//!
//! Internal to Bowline: only the `bowline` crate has a stable API.

mod approval;
mod budget;
pub mod consult;
mod context;
mod contract;
mod event;
mod gate;
mod hook;
mod isolation;
pub mod log;
mod projection;
mod recording;
mod report;
pub mod schedule;
mod secrets;
mod session;
mod shell;
mod spending;
pub mod store;
pub mod subagent;
mod task;
pub mod text;
mod tool;
mod turn;
mod view;
mod witness;
mod writer;

pub use approval::{Approval, ApprovalRequest, Approver};
pub use bowline_wire::{Image, ToolSpec, Usage};
pub use context::{ContextEntry, Lifetime, Priority};
pub use contract::{
    Artifact, ArtifactReport, CANNOT_RUN, Check, CheckReport, Contract, ContractError, Issue, Severity,
    Status, Validator, ValidatorReport, Validators, Verdict, Verification, named_scripts, protected_files,
    simple_commands,
};
pub use event::{Call, Event, EventKind, Observer, event_of};
pub use gate::{
    Activity, Dispatch, DispatchStatus, InternalPrompt, MAX_QUEUED, Phase, Submission, SubmitError, Waker,
    Work, is_aborted,
};
pub use hook::{
    Activation, Decision, DomainHook, DomainPlugin, Hook, HookContext, HookError, HookEvent, HookOutput,
    RequestPatch,
};
pub use projection::{Projection, RequestInspection, inspect};
pub use report::{Outcome, Saving, TurnReport, unstarted_report};
pub use secrets::Secrets;
pub use session::{Equipment, Session, fork};
pub use shell::{Shell, ShellCommand, ShellError, ShellExit, ShellOutput};
pub use spending::Spending;
pub use task::{Limits, MAX_PROMPT_BYTES, Parcel, Task, TaskError};
pub use tokio_util::sync::CancellationToken;
pub use tool::{Permission, Tool, ToolContext, ToolError, ToolOutput};
pub use witness::Witness;
