//! The one task that writes a session's log. The gate hands it one prompt at a time.

use std::sync::Arc;

use async_trait::async_trait;
use bowline_core::log::{Entry, Origin, Record};
use bowline_core::panics::caught;
use bowline_core::store::{StoreError, fresh_id};
use bowline_core::{HookEvent, Outcome, TaskError, TurnReport};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, error, error_span, warn};

use crate::config::SessionContext;
use crate::crashes::{self, Attempt, Attempts};
use crate::gate::{PastTurns, QueuedPrompt, TurnRunner};
use crate::hooks::{self, HookAnswer};
use crate::log::Log;
use crate::outage::Retries;
use crate::recorder::Recorder;
use crate::turn;

pub(crate) struct Writer {
    session: Arc<SessionContext>,
    recorder: Recorder,
    /// Whether the `SessionStart` hooks have run in this process.
    has_started: bool,
    /// The key of the running turn's stored [`Attempt`], if it has one.
    attempt_key: Option<String>,
}

/// Whether a stored prompt's turn may run.
enum Admitted {
    Yes,
    /// It was aborted while it waited for other turns that have crashed.
    Aborted,
    /// With the reason.
    CrashLoop(String),
}

#[async_trait]
impl TurnRunner for Writer {
    async fn run(&mut self, prompt: QueuedPrompt, abort: CancellationToken) -> Result<TurnReport, TaskError> {
        if let Err(error) = self.recorder.reload_log().await {
            // Only the next writer can give a stored prompt its outcome.
            if prompt.is_stored {
                self.lost().cancel();
            }
            error!(session = %self.session.info.id, "could not read the session's log again");
            return Err(TaskError::Internal(error.to_string()));
        }
        // A stored prompt was promised a turn of its own, so it cannot join an interrupted turn. The interrupted turn
        // is aborted, not resumed, because the permissions that it started with are unknown here.
        if let Some(id) = self.open_turn_id().filter(|id| prompt.is_stored && *id != prompt.id) {
            let aborted = CancellationToken::new();
            aborted.cancel();
            let interrupted = QueuedPrompt { is_inherited: true, ..QueuedPrompt::resume(id) };
            let report = self.run_turn(interrupted, aborted).await?;
            if self.open_turn_id().is_some() {
                return Err(TaskError::Internal(report.reason.unwrap_or_default()));
            }
        }
        self.run_turn(prompt, abort).await
    }

    async fn notify(&mut self, text: String) {
        self.recorder.record_between_turns(vec![Record::Notice { text }]).await;
    }

    fn rest(&mut self) {
        self.recorder.unload_log();
    }

    fn lost(&self) -> CancellationToken {
        self.recorder.log().lost()
    }

    async fn close(mut self) {
        // A session that another node will continue has not ended.
        if self.has_started && !self.lost().is_cancelled() {
            self.end_session().await;
        }
        if self.session.delegation().is_none()
            && let Err(error) = self.session.tracker().remove_unchanged_copy().await
        {
            warn!(session = %self.session.info.id, %error, "could not remove the session's private copy");
        }
        let attempts = self.attempts();
        self.recorder.into_log().release().await;
        // A store refuses a writer that has lost its session, so this has to wait until the log is released.
        if let Some(key) = self.attempt_key {
            attempts.survived(key).await;
        }
    }
}

impl Writer {
    pub fn new(session: Arc<SessionContext>, log: Log) -> Self {
        Self { recorder: Recorder::new(session.clone(), log), session, has_started: false, attempt_key: None }
    }

    pub fn past_turns(&self) -> PastTurns {
        PastTurns { unfinished: self.open_turn_id(), ..past_turns(self.recorder.log().entries()) }
    }

    fn open_turn_id(&self) -> Option<String> {
        self.recorder.log().open_turn().map(|turn| turn.id.clone())
    }

    /// Runs a turn, and deletes its stored prompt once the log has the outcome.
    async fn run_turn(
        &mut self,
        prompt: QueuedPrompt,
        abort: CancellationToken,
    ) -> Result<TurnReport, TaskError> {
        let open_turn = self.open_turn_id();
        let may_be_stored = prompt.is_stored || open_turn.is_some();
        let id = open_turn.unwrap_or_else(|| prompt.id.clone());
        // The span has the highest level so that its fields appear whichever level is being logged.
        let span = error_span!("turn", session = %self.session.info.id, turn = %id);

        self.session.config.observers.set_turn(Some(id.clone()));
        let result = if prompt.is_stored {
            self.run_stored(prompt, abort).instrument(span.clone()).await
        } else {
            self.run_caught(prompt, abort).instrument(span.clone()).await
        };
        self.session.config.observers.set_turn(None);

        if may_be_stored
            && self.has_outcome(&id)
            && let Err(error) = self.session.gate().delete_stored(&id).await
        {
            // It will not run again: the next writer finds its id in the log, and deletes it then.
            warn!(parent: &span, %error, "could not delete the finished turn's stored prompt");
        }
        if self.has_outcome(&id) {
            self.end_attempt().await;
        }
        result
    }

    /// Runs a stored prompt. If the log does not get its outcome, the session is given up, so that no later prompt
    /// runs before the next writer has resumed this one.
    async fn run_stored(
        &mut self,
        prompt: QueuedPrompt,
        abort: CancellationToken,
    ) -> Result<TurnReport, TaskError> {
        self.recorder.waits_for_store = true;
        let mut result = match self.admit(&prompt, &abort).await {
            Ok(Admitted::Yes) => self.run_caught(prompt.clone(), abort).await,
            Ok(Admitted::Aborted) => {
                self.end_without_work(&prompt, Outcome::Aborted, "the turn was aborted".to_owned()).await
            }
            Ok(Admitted::CrashLoop(reason)) => self.end_without_work(&prompt, Outcome::Failed, reason).await,
            Err(error) => Err(TaskError::Internal(error.to_string())),
        };
        if !self.has_outcome(&prompt.id) && !self.lost().is_cancelled() {
            let cause = result.map_or_else(|error| Some(error.to_string()), |report| report.reason);
            result = self.end_without_work(&prompt, Outcome::Failed, cause.unwrap_or_default()).await;
        }
        if !self.has_outcome(&prompt.id) {
            self.lost().cancel();
        }
        self.recorder.waits_for_store = false;
        self.recorder.admission = None;
        result
    }

    /// Counts a stored prompt's crashes, waits until it may start, and stores the attempt.
    async fn admit(
        &mut self,
        prompt: &QueuedPrompt,
        abort: &CancellationToken,
    ) -> Result<Admitted, StoreError> {
        // A prompt that this writer accepted has not run before, so the usual turn costs no extra write.
        if !prompt.is_inherited {
            self.recorder.admission = abort.run_until_cancelled(crashes::admit(0)).await;
            return Ok(Admitted::Yes);
        }
        let attempts = self.attempts();
        let attempt = Attempt::new(&prompt.id, self.recorder.log().entries());
        let mut retries = Retries::new(&self.session, self.lost());
        let crashes = loop {
            match attempts.count_crashes(&attempt).await {
                Ok(crashes) => break crashes,
                Err(error) => retries.wait_after(error).await?,
            }
        };
        if let Some(reason) = crashes.verdict() {
            error!(crashes = crashes.total, "failing a turn that keeps killing its process");
            return Ok(Admitted::CrashLoop(reason));
        }
        let crashes = crashes.suspicion();
        if crashes > 0 {
            warn!(crashes, "a turn's process has died again; it runs apart from other such turns");
        }
        // Closing must not wait for other turns, nor end this one: it is left for the next writer.
        let admission = tokio::select! {
            biased;
            () = self.session.gate().closing() => {
                self.lost().cancel();
                return Err(StoreError::LeaseLost(self.session.info.id.clone()));
            }
            admission = abort.run_until_cancelled(crashes::admit(crashes)) => admission,
        };
        if crashes > 0 && admission.is_none() {
            return Ok(Admitted::Aborted);
        }
        self.recorder.admission = admission;
        let key = self.attempt_key.insert(fresh_id());
        while let Err(error) = attempts.begin(key, &attempt).await {
            retries.wait_after(error).await?;
        }
        retries.succeeded();
        Ok(Admitted::Yes)
    }

    async fn run_caught(
        &mut self,
        prompt: QueuedPrompt,
        abort: CancellationToken,
    ) -> Result<TurnReport, TaskError> {
        // On the heap, the turn's state takes no memory while the session is idle.
        let running =
            Box::pin(turn::run(&self.session, &mut self.recorder, &mut self.has_started, prompt, abort));
        caught(running).await.map_err(|panic| {
            error!("the turn panicked");
            TaskError::Internal(panic)
        })?
    }

    async fn end_without_work(
        &mut self,
        prompt: &QueuedPrompt,
        outcome: Outcome,
        reason: String,
    ) -> Result<TurnReport, TaskError> {
        let finished = turn::finish_without_work(&self.session, &mut self.recorder, prompt, outcome, reason);
        finished.await.map_err(|error| TaskError::Internal(error.to_string()))
    }

    /// Whether the last outcome in the log is this turn's.
    fn has_outcome(&self, id: &str) -> bool {
        let last_report = self.recorder.log().entries().iter().rev().find_map(|entry| match &entry.record {
            Record::TurnFinished(report) => Some(report),
            _ => None,
        });
        last_report.is_some_and(|report| report.turn == id)
    }

    fn attempts(&self) -> Attempts {
        Attempts::new(self.session.gate().shared_store(), &self.session.info.id)
    }

    async fn end_attempt(&mut self) {
        if let Some(key) = self.attempt_key.take() {
            self.attempts().survived(key).await;
        }
    }

    /// Runs the `SessionEnd` hooks, and ends the dynamic context.
    async fn end_session(&mut self) {
        let event = HookEvent::session_end("other".to_owned());
        let is_handled = self.session.config.hooks.iter().any(|hook| hook.handles(&event));
        if is_handled && let Err(error) = self.recorder.reload_log().await {
            warn!(session = %self.session.info.id, %error, "could not read the log, so SessionEnd hooks get no transcript");
        }
        let log = self.recorder.log();
        let answers = caught(hooks::run(&self.session, &event, log.entries())).await.unwrap_or_else(|_| {
            error!(session = %self.session.info.id, "a SessionEnd hook panicked");
            Vec::new()
        });
        let mut records: Vec<_> = answers.iter().flat_map(HookAnswer::notices).collect();
        // A turn that a store failure left open keeps its dynamic context, like one that crashed.
        if !log.dynamic_context().is_empty() && log.open_turn().is_none() {
            records.push(Record::Closed);
        }
        self.recorder.record_between_turns(records).await;
    }
}

fn past_turns(entries: &[Entry]) -> PastTurns {
    let mut past = PastTurns::default();
    for entry in entries {
        match &entry.record {
            Record::TurnStarted { turn, origin, standing, .. } => {
                past.started.insert(turn.clone());
                past.internal_in_a_row =
                    if *origin == Origin::User || *standing { 0 } else { past.internal_in_a_row + 1 };
            }
            Record::Interjected { id, .. } => drop(past.started.insert(id.clone())),
            Record::Woken { id, .. } => past.started.extend(id.clone()),
            _ => {}
        }
    }
    past
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_persons_schedule_resets_the_count_of_internal_turns_in_a_reopened_session_too() {
        let turn = |standing: bool| {
            let at = jiff::Timestamp::UNIX_EPOCH;
            let entry = json!({"seq": 1, "at": at, "type": "turn_started", "turn": "t", "origin": "internal", "prompt": "", "standing": standing});
            serde_json::from_value(entry).unwrap()
        };
        assert_eq!(past_turns(&[false, true, true, false, false].map(turn)).internal_in_a_row, 2);
    }
}
