//! The configuration of one session. The `runtime` crate builds it from `config.toml`, flags and plugins.

mod judging;
mod models;
mod observers;
mod tool_set;

use std::sync::Arc;

use bowline_contracts::Validators;
use bowline_core::store::SessionInfo;
use bowline_core::{Hook, Limits, Secrets, Shell};
use bowline_workspace::Tracker;
pub use judging::{OutsideAgent, ReviewRequest, Reviewer};
pub use models::{Models, check_limits};
pub use observers::Observers;
pub use tool_set::ToolSet;

use crate::budget::Budget;
use crate::gate::Gate;
use crate::pending_spend::PendingSpend;

/// Everything that a session needs in order to run turns. It does not change while the session is open.
#[derive(Clone)]
pub struct SessionConfig {
    pub system_prompt: String,
    pub models: Models,
    pub tools: ToolSet,
    pub hooks: Vec<Arc<dyn Hook>>,
    pub verification: VerificationConfig,
    pub observers: Observers,
    /// The limits of a turn whose task does not set its own.
    pub limits: Limits,
    pub mode: SessionMode,
    /// The session's gate, not open yet. It is made first because tools and hooks need its waker.
    pub gate: Gate,
    /// Shared with the tools that call a model themselves.
    pub pending_spend: PendingSpend,
}

/// What deliverables are judged with.
#[derive(Clone)]
pub struct VerificationConfig {
    pub validators: Validators,
    /// Runs checks, in the same sandbox as the model's commands.
    pub shell: Arc<dyn Shell>,
    /// Records what the session's turns change. A subagent has its parent's.
    pub tracker: Tracker,
    pub reviewer: Option<Arc<dyn Reviewer>>,
    /// What lets the session's tools have effects outside the workspace, if anything does, such as `--allow-net`.
    pub outside_effects: Option<String>,
}

/// Who may start turns in a session.
#[derive(Clone)]
pub enum SessionMode {
    /// Stored and internal prompts start turns of their own, as in the chat and the gateway.
    Autonomous,
    /// Only a caller who waits in this process starts a turn, as in `bowline run`. Each turn waits for its background
    /// work and answers the wake-ups itself, so that nothing runs after its verdict.
    Foreground,
    /// Like `Foreground`, but the task comes from another session's model.
    Subagent(Delegation),
    /// Like `Foreground`, but another program does the work, as in `bowline verify`.
    Outside(Arc<dyn OutsideAgent>),
}

/// What a subagent gets from the turn that started it.
#[derive(Clone)]
pub struct Delegation {
    /// The name of the subagent's kind.
    pub(crate) kind: String,
    pub(crate) budget: Budget,
    /// Where the subagent reports its spend, so that the parent's turn includes it.
    pub(crate) parent_spend: PendingSpend,
    /// The gate of the top-level session, at which a person's messages wait.
    pub(crate) persons_gate: Gate,
}

impl SessionConfig {
    /// The gate at which a person's messages wait. For a subagent, that is its top-level session's.
    pub(crate) fn persons_gate(&self) -> &Gate {
        if let SessionMode::Subagent(delegation) = &self.mode { &delegation.persons_gate } else { &self.gate }
    }
}

/// The parts of an open session that never change. Its handles, its writer and its turns share one.
pub(crate) struct SessionContext {
    pub info: SessionInfo,
    pub config: SessionConfig,
}

impl SessionContext {
    pub fn gate(&self) -> &Gate {
        &self.config.gate
    }

    pub fn secrets(&self) -> &Secrets {
        self.config.gate.secrets()
    }

    pub fn tracker(&self) -> &Tracker {
        &self.config.verification.tracker
    }

    pub fn shell(&self) -> &dyn Shell {
        &*self.config.verification.shell
    }

    pub fn is_autonomous(&self) -> bool {
        matches!(self.config.mode, SessionMode::Autonomous)
    }

    pub fn delegation(&self) -> Option<&Delegation> {
        match &self.config.mode {
            SessionMode::Subagent(delegation) => Some(delegation),
            SessionMode::Autonomous | SessionMode::Foreground | SessionMode::Outside(_) => None,
        }
    }

    pub fn outside_agent(&self) -> Option<&dyn OutsideAgent> {
        if let SessionMode::Outside(agent) = &self.config.mode { Some(&**agent) } else { None }
    }

    /// The name of the session's kind, if it is a subagent.
    pub fn subagent_kind(&self) -> Option<&str> {
        self.delegation().map(|delegation| delegation.kind.as_str())
    }
}
