//! The one exit of every turn. Completion, failure, a limit, an abort and a panic all end here.

use std::time::Duration;

use bowline_core::log::{OpenTurn, Record, session_total};
use bowline_core::panics::caught;
use bowline_core::store::StoreError;
use bowline_core::{EventKind, Outcome, TurnReport, Verification};
use jiff::Timestamp;
use tracing::{debug, error, info, warn};

use super::cancellation::{millis, with_deadline};
use super::ending::Ending;
use super::turn_context::TurnContext;
use super::{changes, start, tool_calls};
use crate::config::SessionContext;
use crate::gate::QueuedPrompt;
use crate::recorder::Recorder;

/// How long judging may take after a turn has failed or run out of time.
const FINAL_VERIFICATION_TIME: Duration = Duration::from_secs(3);

/// Stops background work, judges the deliverables, answers any open call, and records the outcome.
///
/// `is_stored` says whether the turn's prompt is in the store, from where any writer can resume it.
pub async fn finish(mut turn: TurnContext<'_>, ending: Ending, is_stored: bool) -> TurnReport {
    let Ending { mut outcome, mut reason, verification } = ending;
    let session = turn.session;
    if turn.cancellation.stop().is_cancelled() {
        turn.cancellation.stop_subagents().cancel();
    }
    if turn.waits_for_background_work() && turn.log.is_open() {
        let stopped = session.gate().background().stop().await;
        record_if_possible(&mut turn, Vec::from_iter(stopped.map(|text| Record::Notice { text }))).await;
    }
    let verification = match verification {
        Some(verification) => verification,
        None => verify_for_report(&mut turn, outcome).await,
    };
    let workspace = changes::end(&turn, outcome).await;
    if workspace.failure.is_some() {
        outcome = Outcome::Failed;
        reason = workspace.failure;
    }
    if turn.log.is_open() {
        // Recording nothing still logs the spend that tools and subagents have reported since the last entry.
        record_if_possible(&mut turn, Vec::new()).await;
    }
    if let Some(reason) = &mut reason {
        session.secrets().redact(reason);
    }
    let duration_ms = millis(turn.cancellation.elapsed());
    let mut report = turn.log.state().report(&session.info.id, outcome, reason, verification, duration_ms);
    report.changes = workspace.changes;
    report.remarks = workspace.remarks;
    report.commit = workspace.commit;
    report.session_total = session_total(turn.log.entries());

    if turn.log.is_open() {
        let mut records = tool_calls::interrupt_open_calls(turn.log.state());
        records.push(Record::TurnFinished(Box::new(report.clone())));
        match turn.log.record(records).await {
            Ok(()) => {
                // The reason is left out, because it can quote a hook, a file or the provider.
                info!(%outcome, steps = report.steps, duration_ms, "turn finished");
                return report;
            }
            Err(error) => {
                report.outcome = Outcome::Failed;
                report.reason = Some(error.to_string());
            }
        }
    }
    error!("the turn's outcome is not stored, so it will look like a turn that crashed");
    // A stored prompt has only the outcome that the log will have, from this writer or the next.
    if !is_stored {
        turn.emit(EventKind::TurnFinished(Box::new(report.clone())));
    }
    report
}

/// Ends a stored prompt's turn with none of a turn's work: no hook, no snapshot and no verdict. It is for a turn
/// whose work cannot be trusted to return, or whose records the store refuses.
///
/// Later turns do not inherit its requirements, because judging those may be what went wrong.
pub async fn finish_without_work(
    session: &SessionContext,
    recorder: &mut Recorder,
    queued: &QueuedPrompt,
    outcome: Outcome,
    reason: String,
) -> Result<TurnReport, StoreError> {
    let (state, mut records) = match recorder.log().open_turn() {
        Some(state) => (state.clone(), tool_calls::interrupt_open_calls(state)),
        None => (
            OpenTurn::new(queued.id.clone(), Timestamp::now()),
            start::new_turn_records(&queued.id, queued.prompt.clone(), true, queued.queued_at),
        ),
    };
    let mut report = state.report(&session.info.id, outcome, Some(reason), Verification::default(), 0);
    report.session_total = session_total(recorder.log().entries());
    let has_requirements = !state.requirements.is_empty();
    if has_requirements {
        report
            .remarks
            .push("its contracts and checks were not judged, and do not hold for later turns".into());
    }
    records.push(Record::TurnFinished(Box::new(report.clone())));
    records.extend(has_requirements.then_some(Record::RequirementsDropped));
    recorder.record(records).await?;
    Ok(report)
}

/// A store failure does not stop `finish`: if it lasts, recording the outcome fails too and reports it.
async fn record_if_possible(turn: &mut TurnContext<'_>, records: Vec<Record>) {
    if let Err(error) = turn.log.record(records).await {
        debug!(%error, "finishing the turn without some of its last records");
    }
}

/// Judges the deliverables of a turn that was cut short, for its report only. The outcome does not change.
async fn verify_for_report(turn: &mut TurnContext<'_>, outcome: Outcome) -> Verification {
    let cancellation = &turn.cancellation;
    // A turn that gave up, or used up its steps or its budget, still has the rest of its time.
    let has_failed_outside = outcome == Outcome::Failed && turn.session.outside_agent().is_some();
    let has_time_left = (matches!(outcome, Outcome::LimitReached | Outcome::GaveUp) || has_failed_outside)
        && !cancellation.stop().is_cancelled();
    let cancel =
        if has_time_left { cancellation.stop().child_token() } else { cancellation.abort().child_token() };
    let limit = if has_time_left {
        turn.limits.time.map(|time| time.saturating_sub(cancellation.elapsed()))
    } else {
        Some(FINAL_VERIFICATION_TIME)
    };
    let verifying = caught(turn.deliverables.verify(turn.log.state(), &cancel));
    match with_deadline(|| limit, &cancel, verifying).await {
        Ok(Ok(verification)) => return verification,
        Ok(Err(error)) => warn!(%error, "the deliverables of a turn that was cut short were not judged"),
        Err(_) => error!("judging the deliverables panicked"),
    }
    Verification::default()
}
