//! Following a prompt that a session's gate has accepted.
#![warn(missing_docs)]

use std::sync::Arc;

use serde::Serialize;
use tokio::sync::watch;

use super::PromptQueue;
use crate::store::StoreError;
use crate::{Outcome, TaskError, TurnReport};

/// A prompt that the gate has accepted. Dropping it changes nothing.
#[derive(Clone)]
pub struct Submission {
    id: String,
    queue: Arc<dyn PromptQueue>,
    result: watch::Receiver<Option<Dispatch>>,
}

impl Submission {
    #[doc(hidden)]
    pub fn new(id: String, queue: Arc<dyn PromptQueue>, result: watch::Receiver<Option<Dispatch>>) -> Self {
        Self { id, queue, result }
    }

    /// The id of its turn.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Waits for the final result. If the prompt had a turn, its outcome is stored and all its events are
    /// reported by then.
    pub async fn settled(&self) -> Dispatch {
        // The channel closes without a result only if the session's worker panicked.
        let settled =
            self.result.clone().wait_for(Option::is_some).await.ok().and_then(|result| result.clone());
        settled.unwrap_or_else(|| Dispatch::without_turn(DispatchStatus::Failed, Phase::Running))
    }

    /// Aborts it, in any phase.
    pub async fn abort(&self) {
        self.queue.abort_turn(&self.id).await;
    }
}

/// What became of a prompt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DispatchStatus {
    /// Its turn completed.
    Completed,
    /// It did not run, because a prompt with the same key had just completed.
    Deduped,
    /// It has not run, and stays stored. Either the session closed, or it is waiting for a person's prompt.
    Deferred,
    /// It was aborted.
    Aborted,
    /// It waited or ran for too long.
    TimedOut,
    /// It was refused, or its turn ended in any other way.
    Failed,
}

/// How far a prompt had come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Phase {
    /// It was behind other turns.
    Queued,
    /// It was next, in the short pause before an internal turn. The pause lets duplicates be merged and a
    /// person's prompt go first.
    Settling,
    /// Its turn had started.
    Running,
}

/// The final result of a submitted prompt.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Dispatch {
    /// What became of the prompt.
    pub status: DispatchStatus,
    /// How far the prompt had come at that time.
    pub phase: Phase,
    /// Its turn's report, if it had a turn of its own.
    pub report: Option<TurnReport>,
    /// Why it was refused when its turn came.
    pub refusal: Option<TaskError>,
}

impl Dispatch {
    #[doc(hidden)]
    pub fn without_turn(status: DispatchStatus, phase: Phase) -> Self {
        Self { status, phase, report: None, refusal: None }
    }

    #[doc(hidden)]
    pub fn of_turn(ran: Result<TurnReport, TaskError>, is_overdue: bool) -> Self {
        let status = match ran.as_ref().map(|report| report.outcome) {
            Ok(Outcome::Completed) => DispatchStatus::Completed,
            Ok(Outcome::Aborted) => DispatchStatus::Aborted,
            Ok(Outcome::LimitReached) if is_overdue => DispatchStatus::TimedOut,
            _ => DispatchStatus::Failed,
        };
        Self { status, phase: Phase::Running, refusal: ran.as_ref().err().cloned(), report: ran.ok() }
    }
}

/// How many prompts from people may wait in one session. The same number of internal prompts may wait
/// besides.
pub const MAX_QUEUED: usize = 64;

/// Why a prompt was not accepted.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SubmitError {
    /// Too many prompts are waiting, or too much text.
    #[error("this session's queue is full: it holds {MAX_QUEUED} prompts, and 16 MiB of their text")]
    QueueFull,
    /// The session is closed, or closing.
    #[error("the session is closed")]
    Closed,
    /// The session has accepted a prompt with this id before.
    #[error("turn {0} was submitted before")]
    Duplicate(String),
    /// The task was refused. The `bowline` crate returns this as `Error::Task`.
    #[error(transparent)]
    Task(#[from] TaskError),
    /// The prompt could not be stored. The `bowline` crate returns this as `Error::Store`.
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// What a session is doing.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Activity {
    /// The id of the turn that is running.
    pub running: Option<String>,
    /// The ids of the turns that wait, in order of arrival.
    pub queued: Vec<String>,
    /// The labels of the background jobs and subagents that are running.
    pub background: Vec<String>,
}
