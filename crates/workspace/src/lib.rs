//! Records what each turn does to a workspace, so that it can be judged, shown and taken back.
//!
//! [`Snapshots`] is where the records of all workspaces are kept. Each workspace has one `Journal` there, which holds
//! the state and content of every file as it was last seen, and each turn's [`FileChange`]s.
//!
//! A session's [`Tracker`] scans the workspace before and after every call that can write. What the first scan finds
//! is a person's change, and what the second finds is the turn's. Between the two it holds a lock on the folder, so
//! that calls of different sessions take turns.
//!
//! ```ignore
//! tracker.set_turn(settings);
//! let activity = tracker.enter(Author::Call, &cancel, |_| {}).await?;
//! std::fs::write(workspace.join("report.md"), "…")?;
//! activity.finish().await?;
//! let changes = tracker.end_turn(true).await?;
//! snapshots.recorded_turn(workspace, session, turn)?.undo()?;
//! ```
//!
//! A [`Baseline`] is the workspace as it was before the turn, and a [`View`] shows a check some files in that state.
//!
//! Internal to Bowline: only the `bowline` crate has a stable API.

mod baseline;
mod copy;
mod error;
mod git;
mod git_objects;
mod git_refs;
mod journal;
mod lock;
mod patterns;
mod rebuilt;
mod recorded_turn;
mod repository;
mod restore;
mod scan;
mod scratch;
mod snapshots;
mod state;
#[cfg(test)]
mod tests;
mod tracker;
mod view;

pub use baseline::{Authorship, Baseline};
pub use copy::remove_tree;
pub use error::Error;
pub use git::is_git_path;
pub use journal::Seal;
pub use patterns::{PathPatterns, inside_workspace};
pub use rebuilt::RebuiltKind;
pub use recorded_turn::RecordedTurn;
pub use scratch::Scratch;
pub use snapshots::{SHARED_FOLDER, SizeLimits, Snapshots};
pub use state::{Author, FileChange, State};
pub use tracker::{Activity, Tracker, TurnChanges, TurnSettings};
pub use view::{Replacement, View};
