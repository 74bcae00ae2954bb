//! The types and traits that Bowline's other crates share. Nothing here runs a loop, or opens a file or a socket.
//!
//! A person gives a session a [`Task`]: a prompt with [`Contract`]s and [`Check`]s. The session runs it as one turn, and
//! appends everything that happens to its [`log`] as [`Record`](log::Record)s. Programs see the log as [`Event`]s, the
//! last of which is the [`TurnReport`].
//!
//! ```
//! use bowline_core::{Check, Task};
//!
//! let task = Task::new("Summarise sales.csv").expect_file("report.xlsx").check(Check::new("python3 verify.py"));
//! ```
//!
//! Other crates implement the traits:
//!
//! | Trait | Implemented in |
//! |---|---|
//! | [`Store`](store::Store) | `store` |
//! | [`Tool`], [`Shell`], [`CallRules`] | `tools` |
//! | [`Hook`], [`DomainPlugin`] | `plugins` |
//! | [`Validator`] | `formats`, `plugins` |
//! | [`Approver`] | `cli`, `gateway` |
//! | [`TraceSink`] | `runtime` |
//! | [`PromptQueue`] | `agent` |
//!
//! Items marked `#[doc(hidden)]` belong to types that the `bowline` crate exports, but are for Bowline's own crates.
//!
//! Internal to Bowline: only the `bowline` crate has a stable API.

mod approval;
mod call_rules;
mod change;
mod contract;
mod dynamic_context;
mod event;
mod hook;
mod limits;
pub mod log;
pub mod panics;
mod report;
mod request_patch;
mod secrets;
mod shell;
pub mod store;
mod subagent;
mod task;
pub mod text;
mod tool;
mod tool_input;
mod trace;
mod wake;

pub use approval::{Approval, ApprovalRequest, Approver};
pub use bowline_wire::{Image, ToolSpec, Usage};
pub use call_rules::{CallRules, Restriction};
pub use change::{Change, ChangeKind, Edit, FileDiff, Restored};
pub use contract::{
    Artifact, ArtifactReport, Attempts, Baseline, Branch, CANNOT_RUN, Check, CheckReport, Contract,
    ContractError, Issue, MAX_BATCH, MAX_CONTRACTS, NOT_REVIEWED, RegisteredCheck, RegisteredContract,
    RegisteredRequirements, Requirements, Review, Severity, StartingFiles, Status, UNKNOWN_VALIDATOR,
    Validator, ValidatorReport, Verdict, Verification,
};
pub use dynamic_context::{ContextEntry, Lifetime, Priority};
pub use event::{Call, Event, EventKind, EventReader, Observer, events_of};
pub use hook::{
    Activation, Decision, DomainHook, DomainPlugin, Hook, HookContext, HookError, HookEvent, HookOutput,
};
pub use limits::Limits;
pub use report::{Attempt, DeniedCall, Outcome, Saving, SessionTotal, TurnReport, unstarted_report};
pub use request_patch::RequestPatch;
pub use secrets::{MASK, Secrets, is_credential, is_credential_name, is_secret_variable};
pub use shell::{CheckMode, Shell, ShellCommand, ShellError, ShellExit, ShellOutput, WorkspaceView};
pub use subagent::{AGENT_TOOL, SCHEDULE_TOOL, SubagentKind, TrustCheck};
pub use task::{ForwardedTask, MAX_PROMPT_BYTES, Task, TaskError};
pub use tokio_util::sync::CancellationToken;
pub use tool::{GIVE_UP_TOOL, Permission, Tool, ToolContext, ToolError, ToolOutput};
pub use tool_input::ToolInput;
pub use trace::TraceSink;
pub use wake::{
    Activity, BackgroundWork, BackgroundWorkSet, Dispatch, DispatchStatus, InternalPrompt, JobNote,
    MAX_QUEUED, Phase, PromptQueue, Submission, SubmitError, Waker,
};
