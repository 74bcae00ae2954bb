//! Starting a turn afresh after a failure: on a new copy of the workspace, with a new context, and perhaps another model.

use bowline_core::log::{Entry, NoteKind, OpenTurn, Record, SummaryRecord};
use bowline_core::{Attempts, ContractError, Limits, Outcome, Requirements, TaskError, Verification, text};
use bowline_wire::StopReason;

use super::ending::Ending;
use super::notes;
use super::turn_context::TurnContext;
use crate::config::{SessionContext, check_limits};
use crate::history;

const MAX_ATTEMPTS: usize = 20;

/// Refuses attempts that could not be made, and models for them or for the reviewer that cannot be used.
pub fn ensure_possible(
    session: &SessionContext,
    requirements: &Requirements,
    limits: Limits,
) -> Result<(), TaskError> {
    let refuse = |cause: String| TaskError::from(ContractError::Unsupported(cause));
    let attempts @ Attempts { escalate, repeats_effects, .. } = &requirements.attempts;
    if !(escalate.len() + 1..=MAX_ATTEMPTS).contains(&attempts.limit()) {
        return Err(refuse(format!(
            "--attempts must be from 1 to {MAX_ATTEMPTS}, and above the number of --escalate"
        )));
    }
    if attempts.limit() > 1 && !session.tracker().can_start_over() {
        return Err(refuse("several attempts need a session that works on a private copy".to_owned()));
    }
    if let Some(cause) = session
        .config
        .verification
        .outside_effects
        .as_ref()
        .filter(|_| attempts.limit() > 1 && !repeats_effects)
    {
        return Err(refuse(format!(
            "with {cause}, an attempt can have effects that the next would repeat; --repeat-effects allows that"
        )));
    }
    let models = &session.config.models;
    let escalated = (0..=escalate.len()).map(|failed| models.for_attempt(attempts, failed));
    let all = escalated.chain([models.for_review(requirements.review.model.as_deref())]);
    let all = all.collect::<Result<Vec<_>, _>>().map_err(|error| refuse(error.to_string()))?;
    check_limits(limits, all.iter())
}

/// Records a failed attempt if another is to follow. Otherwise the ending is the turn's, and is returned.
pub async fn record_failure(turn: &mut TurnContext<'_>, ending: Ending) -> Result<(), Ending> {
    let state = turn.log.state();
    let has_more = state.failed_attempts.len() + 1 < state.requirements.attempts.limit();
    if !has_more
        || !could_go_better(state, &ending)
        || !turn.session.tracker().can_start_over()
        || turn.ensure_running().is_err()
    {
        return Err(ending);
    }
    if let Err(exhausted) = turn.log.budget().check() {
        return Err(Ending { verification: ending.verification, ..exhausted.into() });
    }
    let stopped = turn.session.gate().background().stop().await;
    // This also logs what subagents and the reviewer have spent, which belongs to the attempt that ends.
    turn.log.notify(stopped).await?;
    let Ending { outcome, mut reason, verification } = ending;
    reason.iter_mut().for_each(|reason| turn.session.secrets().redact(reason));
    let attempt = turn.log.state().attempt(outcome, reason, verification.unwrap_or_default());
    Ok(turn.log.record(vec![Record::AttemptFailed(Box::new(attempt))]).await?)
}

/// Whether the model failed, as opposed to the provider, the runtime or the contracts themselves.
fn could_go_better(state: &OpenTurn, ending: &Ending) -> bool {
    match ending.outcome {
        Outcome::ArtifactsFailed => ending.verification.as_ref().is_some_and(Verification::is_correctable),
        Outcome::GaveUp | Outcome::LimitReached => true,
        Outcome::Failed => {
            state.stopped == Some(StopReason::Refused) || state.empty_replies > super::MAX_EMPTY_RETRIES
        }
        _ => false,
    }
}

/// Prepares the next attempt. After a kill half way, running it again is safe.
pub async fn start_next(turn: &mut TurnContext<'_>) -> Result<(), Ending> {
    turn.session.tracker().start_over().await?;
    let records = vec![new_context(turn.log.entries()), notes::earlier_attempts(turn.log.state())];
    Ok(turn.log.record(records).await?)
}

/// A summary that says nothing of this turn's work. It keeps what was asked for, and earlier turns' answers.
fn new_context(entries: &[Entry]) -> Record {
    let is_request = |entry: &&Entry| match &entry.record {
        Record::Note { kind, .. } => matches!(kind, NoteKind::Contracts | NoteKind::Expansion),
        record => record.user_text().is_some(),
    };
    let is_answer = |entry: &&Entry| matches!(&entry.record, Record::Reply(reply) if reply.calls().next().is_none() && !reply.text().is_empty());
    let start = entries.iter().rposition(|entry| matches!(entry.record, Record::TurnStarted { .. }));
    let (earlier, own) = entries.split_at(start.unwrap_or_default());
    let kept_earlier = history::visible(earlier).filter(|entry| is_request(entry) || is_answer(entry));
    let note = |content| text::wrap("note", &[], content);
    let earlier_summary = history::summary(earlier).map(|(_, summary)| format!("{}\n\n", summary.text));
    Record::Summary(SummaryRecord {
        through: entries.last().map_or(0, |entry| entry.seq),
        kept: kept_earlier.chain(own.iter().filter(is_request)).map(|entry| entry.seq).collect(),
        text: earlier_summary.unwrap_or_default()
            + &note("Earlier work on the last task below was thrown away. Do not redo any task before it."),
        guide: note("Read whatever you need anew."),
    })
}
