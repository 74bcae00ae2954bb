//! Hooks: code from plugins or an embedding program that runs at fixed points of a session.
#![warn(missing_docs)]

mod domain;
mod event;
mod output;

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;

pub use domain::{Activation, DomainHook, DomainPlugin};
pub use event::HookEvent;
pub use output::{Decision, HookOutput};

use crate::log::Entry;
use crate::store::SessionInfo;
use crate::{Event, events_of};

/// Code that runs on the events that it handles.
///
/// All hooks of one event run at the same time. Their outputs are applied in the order in which the hooks
/// were registered.
#[async_trait]
pub trait Hook: Send + Sync {
    /// The hook's name in messages. Hooks with the same name share their context entries and contracts.
    fn name(&self) -> &str;

    /// Whether it wants this event.
    fn handles(&self, event: &HookEvent) -> bool;

    /// Whether, at a session's start, it may install programs or change the `PATH` that checks use.
    #[doc(hidden)]
    fn may_install_programs(&self) -> bool {
        true
    }

    /// The time limit of `run`. After it, the future is dropped and the hook counts as failed.
    fn timeout(&self) -> Duration {
        Duration::from_secs(60)
    }

    /// Whether an error, a panic or a time-out of this hook blocks the action. If not, the failure is only
    /// reported.
    fn blocks_on_error(&self) -> bool {
        false
    }

    /// Answers one event. The future is dropped if the turn is aborted.
    async fn run(&self, event: &HookEvent, context: &HookContext<'_>) -> Result<HookOutput, HookError>;
}

/// Why a hook failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct HookError(String);

impl HookError {
    /// The cause, for a person to read.
    pub fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}

/// The session that an event belongs to.
#[derive(Clone, Copy)]
pub struct HookContext<'a> {
    session: &'a SessionInfo,
    entries: &'a [Entry],
    agent_type: Option<&'a str>,
}

impl<'a> HookContext<'a> {
    #[doc(hidden)]
    pub fn new(session: &'a SessionInfo, entries: &'a [Entry], agent_type: Option<&'a str>) -> Self {
        Self { session, entries, agent_type }
    }

    /// The session's id. In a subagent, this is the id of the top-level session, which a person started.
    pub fn session_id(&self) -> &str {
        self.session.root()
    }

    /// The subagent's own id, if the event is a subagent's.
    pub fn agent_id(&self) -> Option<&str> {
        self.agent_type.map(|_| self.session.id.as_str())
    }

    /// The subagent's kind, if the event is a subagent's.
    pub fn agent_type(&self) -> Option<&str> {
        self.agent_type
    }

    /// The session's folder.
    pub fn workspace(&self) -> &Path {
        &self.session.workspace
    }

    /// The session's stored events whose `seq` is above `after`. Text that only the model saw is not
    /// included.
    pub fn transcript(&self, after: u64) -> impl Iterator<Item = Event> {
        events_of(self.entries, after)
    }
}
