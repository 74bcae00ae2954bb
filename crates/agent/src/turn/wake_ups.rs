//! Waiting for background work after the model has stopped, and giving the model its results.

use std::time::Duration;

use bowline_core::log::Record;
use bowline_core::{EventKind, Outcome};

use super::ending::Ending;
use super::turn_context::TurnContext;
use super::{interjections, notes};
use crate::gate::{Gate, MAX_INTERNAL_IN_A_ROW, Prompt};

/// How long a turn waits for its background work, unless its limits say otherwise.
const DEFAULT_BACKGROUND_WAIT: Duration = Duration::from_secs(300);

/// Delivers internal prompts to a running turn, for turns that no background work may outlive.
#[derive(Default)]
pub struct WakeUps {
    /// How many times prompts have been delivered. It has the same limit as internal turns in a row.
    deliveries: u32,
}

enum Waited {
    AllWorkEnded,
    PromptArrived,
    PersonWrote,
}

impl WakeUps {
    /// Waits for background work, if this turn has to. Returns true if the model must be asked again.
    pub async fn wait_and_deliver(&mut self, turn: &mut TurnContext<'_>) -> Result<bool, Ending> {
        if !turn.waits_for_background_work() {
            return Ok(false);
        }
        let may_deliver = self.deliveries < MAX_INTERNAL_IN_A_ROW && turn.log.budget().check().is_ok();
        let gate = turn.session.gate();
        let labels = gate.background().labels();
        if !labels.is_empty() {
            turn.emit(EventKind::waiting(labels));
            let limit = turn.limits.background_wait.unwrap_or(DEFAULT_BACKGROUND_WAIT);
            let waiting = async {
                tokio::select! {
                    waited = wait(gate, may_deliver) => waited,
                    () = interjections::arrival(turn) => Waited::PersonWrote,
                }
            };
            match turn.cancellation.unless_stopped(tokio::time::timeout(limit, waiting)).await? {
                Ok(Waited::PersonWrote) => {
                    interjections::deliver(turn).await?;
                    return Ok(true);
                }
                Ok(Waited::AllWorkEnded) => {}
                Ok(Waited::PromptArrived) => {
                    self.deliver(turn).await?;
                    // Even if the prompt has been withdrawn meanwhile, work is still running, so it is too early to judge.
                    return Ok(true);
                }
                Err(_) => {
                    let labels = gate.background().labels();
                    turn.log.notify(gate.background().stop().await).await?;
                    // The model's last answer may rest on that work, so it cannot stand.
                    turn.log.record(vec![notes::background_work_stopped(&labels, limit)]).await?;
                    return Ok(true);
                }
            }
        }
        if !may_deliver && gate.has_wake_ups().await {
            // The model's last answer was given without these results, so it cannot stand.
            turn.log.budget().check()?;
            let reason =
                format!("background work reported more than {MAX_INTERNAL_IN_A_ROW} times in one turn");
            return Err(Ending::new(Outcome::LimitReached, reason));
        }
        Ok(may_deliver && self.deliver(turn).await?)
    }

    /// Moves the waiting internal prompts from the gate into the turn. Returns false if there were none.
    async fn deliver(&mut self, turn: &mut TurnContext<'_>) -> Result<bool, Ending> {
        let gate = turn.session.gate();
        let waiting = gate.take_wake_ups().await;
        if waiting.is_empty() {
            return Ok(false);
        }
        self.deliveries += 1;
        for queued in waiting {
            if let Prompt::Internal(text, wake_up) = queued.prompt {
                let note = notes::wake_up(&wake_up.source, &text);
                let woken = Record::Woken { id: Some(queued.id.clone()), source: wake_up.source, text };
                turn.log.record(vec![woken, note]).await?;
            }
            gate.mark_delivered(&queued.id).await;
        }
        Ok(true)
    }
}

/// It returns for the first prompt, without waiting for the other work. That work may be a server which never ends
/// unless the model stops it.
async fn wait(gate: &Gate, may_deliver: bool) -> Waited {
    loop {
        let changed = gate.background().changed();
        if gate.background().labels().is_empty() {
            return Waited::AllWorkEnded;
        }
        if may_deliver && gate.has_wake_ups().await {
            return Waited::PromptArrived;
        }
        changed.await;
    }
}
