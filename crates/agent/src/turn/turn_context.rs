//! The state that every move of a turn needs.

use bowline_core::{EventKind, Limits, Outcome};

use super::cancellation::Cancellation;
use super::deliverables::Deliverables;
use super::ending::Ending;
use super::turn_log::TurnLog;
use crate::config::SessionContext;

/// What the turn loop passes to each move. State that only one move needs stays with that move.
pub struct TurnContext<'a> {
    pub session: &'a SessionContext,
    /// The task's limits, with the session's for those that it does not set.
    pub limits: Limits,
    pub log: TurnLog<'a>,
    pub cancellation: Cancellation,
    pub deliverables: Deliverables<'a>,
    /// The ids of the person's messages that the model has been given during this turn.
    pub seen_interjections: std::collections::HashSet<String>,
}

impl TurnContext<'_> {
    /// Ends the turn if it has been stopped, or if this process is no longer the session's writer.
    pub fn ensure_running(&self) -> Result<(), Ending> {
        self.log.ensure_writer()?;
        if self.cancellation.stop().is_cancelled() { Err(self.cancellation.ending()) } else { Ok(()) }
    }

    /// Ends the turn if the session belongs to an API token that cannot pay for another request.
    pub async fn ensure_token_can_pay(&self) -> Result<(), Ending> {
        if self.session.info.owner.is_none() {
            return Ok(());
        }
        let Some(token) = self.cancellation.unless_stopped(self.log.session_log().payer()).await?? else {
            return Ok(());
        };
        let is_priced = self.log.state().cost_usd.is_some()
            && self.session.config.models.all().all(|model| model.info().prices.is_some());
        token.ensure_funds(is_priced).map_err(|error| Ending::new(Outcome::LimitReached, error.to_string()))
    }

    /// Whether all background work must end before this turn does. A verdict means nothing while a job can still
    /// change the files.
    pub fn waits_for_background_work(&self) -> bool {
        !self.session.is_autonomous() || !self.log.state().requirements.is_empty()
    }

    /// Reports a progress event, which is not stored.
    pub fn emit(&self, kind: EventKind) {
        self.session.config.observers.emit(kind);
    }
}
