//! Background work at the end of a turn. No verdict is worth anything while a job can still change the files.

use std::time::Duration;

use super::{Ending, Turn, wake_up_note};
use crate::EventKind;
use crate::log::Record;

/// How long a stopped model's turn waits for its background work, unless its limits say otherwise.
const BACKGROUND_WAIT: Duration = Duration::from_secs(300);

impl Turn<'_> {
    /// Whether work may not outlive this turn.
    pub(super) fn owns_background(&self) -> bool {
        !self.session.equipment.is_autonomous || !self.state().obligations.is_empty()
    }

    /// Waits for background work where the turn has to. True if that gave the model more to answer.
    pub(super) async fn is_woken(&mut self) -> Result<bool, Ending> {
        let works = self.session.gate().works();
        let work = works.labels();
        if self.owns_background() && !work.is_empty() {
            self.session.emit(EventKind::Waiting { work });
            let waiting =
                tokio::time::timeout(self.limits.background_wait.unwrap_or(BACKGROUND_WAIT), works.ended());
            if self.stop.run_until_cancelled(waiting).await.ok_or_else(|| self.interruption())?.is_err() {
                self.notify(works.stop().await).await?;
            }
        }
        if self.session.equipment.is_autonomous || self.ensure_budget().is_err() {
            return Ok(false);
        }
        let tickets = self.session.gate().waiting_wake_ups().await;
        for ticket in &tickets {
            if let (Some(wake), Some(text)) = (&ticket.wake, &ticket.prompt) {
                let woken = Record::Woken { source: wake.source.clone(), text: text.clone() };
                self.record(vec![woken, wake_up_note(&wake.source, text)]).await?;
            }
            self.session.gate().taken_in(&ticket.id).await?;
        }
        Ok(!tickets.is_empty())
    }
}
