//! An agent runtime that finishes a task only when its deliverables pass their contracts.
//!
//! A [`Runtime`] holds the configuration, the model and the store. It opens a [`Session`], which runs one [`Task`]
//! at a time and returns a [`TurnReport`] with the verdict on each deliverable.
//!
//! ```no_run
//! use bowline::{Outcome, Runtime, SessionOptions, Task};
//!
//! # async fn example() -> Result<(), bowline::Error> {
//! let runtime = Runtime::builder().build().await?;
//! let session = runtime.session(SessionOptions::new(".")).await?;
//! let report = session.run(Task::new("List this folder's files").expect_file("files.csv")).await?;
//! assert_eq!(report.outcome, Outcome::Completed);
//! # Ok(())
//! # }
//! ```
//!
//! # Cargo features
//!
//! | Feature | What it adds |
//! |---|---|
//! | `cli` (default) | The `bowline` command, with the chat, the gateway and the proxy. It turns on the other two |
//! | `postgres` | Keeping sessions in PostgreSQL. SQLite is always there |
//! | `traces` | Sending OpenTelemetry traces |
//!
//! The library never prints. It emits `tracing` events, and installs no subscriber.
#![warn(missing_docs)]

pub use bowline_runtime::{
    Activation, Activity, Api, Approval, ApprovalRequest, Approver, Artifact, ArtifactReport, Attempt, Call,
    CallStatus, CancellationToken, Change, ChangeKind, Check, CheckReport, ContextEntry, ContextMode,
    ContextPolicy, Contract, ContractError, Decision, DeniedCall, Dispatch, DispatchStatus, DomainPlugin,
    Effort, Endpoint, Error, Event, EventKind, FileDiff, Hook, HookContext, HookError, HookEvent, HookOutput,
    Image, InternalPrompt, Issue, Lifetime, Origin, Outcome, Permission, Permissions, Phase, Priority,
    RequestPatch, Restored, Runtime, RuntimeBuilder, Saving, Session, SessionFilter, SessionInfo,
    SessionList, SessionOptions, SessionTotal, Severity, SlashCommand, Status, StoreError, Submission,
    SubmitError, Task, TaskError, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, TurnReport,
    UnknownChoice, UnknownEffort, UnknownPermissions, Usage, Validator, ValidatorReport, Verdict,
    async_trait, isolate_parsers, serde_json,
};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/reference/embedding.md")]
struct EmbeddingManual;
