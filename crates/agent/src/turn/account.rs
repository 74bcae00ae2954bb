//! Charging what a turn logs to its budget, and a subagent's to its parent's turn.

use std::time::Duration;

use super::{Ending, Turn};
use crate::Outcome;
use crate::log::{OpenTurn, Record};
use crate::store::StoreError;

const OUTAGE_PAUSE: Duration = Duration::from_millis(100);

impl Turn<'_> {
    /// Whether one more request may be sent.
    pub(super) fn ensure_budget(&self) -> Result<(), Ending> {
        self.budget.check().map_err(spent)
    }

    /// Whether the token that owns the session, if one does, can pay for one more request.
    pub(super) async fn ensure_funds(&self) -> Result<(), Ending> {
        let Some(owner) = &self.session.info.owner else { return Ok(()) };
        let store = self.session.gate().store();
        let token = loop {
            match store.tokens().named(owner).await {
                // Like a write, this waits out an outage for as long as the lease lasts.
                Err(StoreError::Unavailable { .. }) if store.relay().is_some() => {
                    self.ensure_running()?;
                    tokio::time::sleep(OUTAGE_PAUSE).await;
                }
                read => break read?,
            }
        };
        let is_priced = self.state().cost_usd.is_some()
            && self.session.equipment.models().all(|model| model.info().prices.is_some());
        token.map_or(Ok(()), |token| token.ensure_funds(is_priced)).map_err(spent)
    }

    pub(super) fn take_step(&self) -> Result<(), Ending> {
        self.budget.take_step().map_err(spent)
    }

    /// Accounts for the entries from this position on.
    pub(super) fn account(&self, position: usize) {
        let added = &self.log.entries()[position..];
        let start = added.iter().position(|entry| matches!(entry.record, Record::TurnStarted { .. }));
        let records = || added[start.unwrap_or(0)..].iter().map(|entry| &entry.record);
        // A subagent has charged the budget itself.
        let own = OpenTurn::tally(records().filter(|record| !matches!(record, Record::Delegated { .. })));
        self.budget.charge(own.cost_usd);
        if let Some(delegation) = &self.session.equipment.delegation {
            delegation.parent_spending.add_delegated(&self.session.info.id, &OpenTurn::tally(records()));
        }
    }
}

fn spent(reason: String) -> Ending {
    Ending::new(Outcome::LimitReached, reason)
}
