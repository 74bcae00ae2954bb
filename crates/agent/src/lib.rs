//! Runs sessions: the gate, the turn loop, compaction, subagents and consulting.
//!
//! A [`Session`] is opened from a store with a [`SessionConfig`]. Each task that it is given waits at the session's
//! [`Gate`], which lets one through at a time. The turn loop (`turn`) then asks the model, runs its tool calls and
//! judges its deliverables, and appends all of that to the session's log.
//!
//! ```ignore
//! let session = Session::open(&*store, info, config).await?;
//! let report = session.run(Task::new("List the files").expect_file("files.csv")).await?;
//! ```
//!
//! The modules, from the outermost to the innermost:
//!
//! | Module | Its job |
//! |---|---|
//! | [`review`] | The reviewer, which is a child session with read-only tools |
//! | [`subagent`] | The `Agent` tool, which runs a child session |
//! | `session`, `writer` | The handle on an open session, and the task that owns its log |
//! | `turn` | The turn loop |
//! | `recorder`, `hooks` | Storing and reporting records; running hooks |
//! | `crashes`, `outage` | Ending a turn that kills its process; waiting for a full or locked store |
//! | `config`, `give_up` | What a session is opened with; the tool that every session has |
//! | [`standing`] | The last verdict on each deliverable, and what a person has dismissed |
//! | [`consult`], [`schedule`] | Facts and the helper; prompts for set times |
//! | `tool_search` | Loading tools on demand |
//! | `gate` | The queue in front of a session |
//! | `history`, `log` | What the model sees of the log; the log in memory |
//! | `dynamic_context`, `budget`, `pending_spend` | Text from hooks; limits; spend that is not logged yet |
//!
//! Internal to Bowline: only the `bowline` crate has a stable API.

mod budget;
mod config;
pub mod consult;
mod crashes;
mod dynamic_context;
mod gate;
mod give_up;
mod history;
mod hooks;
mod log;
mod outage;
mod pending_spend;
mod recorder;
pub mod review;
pub mod schedule;
mod session;
pub mod standing;
pub mod subagent;
mod tool_search;
mod turn;
mod writer;

pub use config::{
    Models, Observers, OutsideAgent, ReviewRequest, Reviewer, SessionConfig, SessionMode, ToolSet,
    VerificationConfig, check_limits,
};
pub use crashes::CRASH_LOOP;
pub use gate::{Gate, QueuedPrompt};
pub use history::{ProjectionConfig, RequestInspection, inspect};
pub use hooks::objection_to_schedule;
pub use pending_spend::PendingSpend;
pub use session::{Session, fork};
