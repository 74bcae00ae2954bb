//! Reads Bowline's configuration, and wires a model, tools, plugins and a store into sessions.
//!
//! A [`RuntimeBuilder`] lays a program's choices over `config.toml` and builds a [`Runtime`]. The runtime opens
//! each [`Session`]: it reads the workspace's instructions and plugins, starts its MCP servers and hands the
//! result to `bowline-agent`, which runs the turns.
//!
//! What this file exports is the stable API, and the `bowline` crate re-exports it. Bowline's own command line
//! and gateway reach further, through [`internal`] alone. Nothing in this crate prints.

#[warn(missing_docs)]
mod builder;
#[warn(missing_docs)]
mod changes;
mod config;
mod consulting;
#[warn(missing_docs)]
mod error;
mod failure_alerts;
mod home;
mod instructions;
#[doc(hidden)]
pub mod internal;
mod mcp;
#[warn(missing_docs)]
mod models;
mod person;
mod plugins;
mod reviewed_files;
#[warn(missing_docs)]
mod rules;
mod runtime;
#[warn(missing_docs)]
mod session;
mod session_setup;
mod settings;
#[warn(missing_docs)]
mod skills;
mod snapshots;
mod store_location;
#[warn(missing_docs)]
mod stored_sessions;
mod subagents;
mod task_file;
mod traces;
mod user_file;
mod verify;

pub use async_trait::async_trait;
pub use bowline_core::log::{CallStatus, Origin};
pub use bowline_core::store::{SessionInfo, StoreError};
pub use bowline_core::{
    Activation, Activity, Approval, ApprovalRequest, Approver, Artifact, ArtifactReport, Attempt, Call,
    CancellationToken, Change, ChangeKind, Check, CheckReport, ContextEntry, Contract, ContractError,
    Decision, DeniedCall, Dispatch, DispatchStatus, DomainPlugin, Event, EventKind, FileDiff, Hook,
    HookContext, HookError, HookEvent, HookOutput, Image, InternalPrompt, Issue, Lifetime, Outcome,
    Permission, Phase, Priority, RequestPatch, Restored, Saving, SessionTotal, Severity, Status, Submission,
    SubmitError, Task, TaskError, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, TurnReport, Usage,
    Validator, ValidatorReport, Verdict,
};
pub use bowline_formats::isolate_parsers;
pub use bowline_projection::{Mode as ContextMode, Policy as ContextPolicy, UnknownChoice};
pub use bowline_tools::{Mode as Permissions, UnknownMode as UnknownPermissions};
pub use bowline_wire::{Effort, UnknownEffort};
pub use builder::RuntimeBuilder;
pub use error::Error;
pub use models::{Api, Endpoint};
pub use runtime::Runtime;
/// Tool inputs, schemas and contract options are values of this crate.
pub use serde_json;
pub use session::{Session, SessionOptions};
pub use skills::SlashCommand;
pub use stored_sessions::{SessionFilter, SessionList};
