//! Judges a turn's work once it has stopped: first the contracts and checks, then the review, and last the hidden checks.

use bowline_core::log::Record;
use bowline_core::{CheckReport, Outcome, Status, Verification};
use bowline_workspace::Author;

use super::ending::Ending;
use super::notes;
use super::turn_context::TurnContext;
use crate::config::ReviewRequest;

/// Returns `Ok` only if a correction has been asked for.
pub async fn end_or_request_correction(turn: &mut TurnContext<'_>) -> Result<(), Ending> {
    let verified = turn.deliverables.verify(turn.log.state(), turn.cancellation.stop()).await;
    turn.ensure_running()?;
    let mut verification = verified?;
    if verification.passed() && !turn.log.state().requirements.review.criteria.is_empty() {
        match review(turn).await {
            Ok(reports) => verification.checks.extend(reports),
            Err(ending) => return Err(ending.with_verification(verification)),
        }
        turn.session.secrets().redact_verification(&mut verification);
    }
    let mut may_correct = verification.is_correctable();
    if verification.passed() {
        let hidden = turn.deliverables.verify_hidden(turn.log.state(), turn.cancellation.stop()).await;
        turn.ensure_running()?;
        verification.checks.extend(hidden?.checks);
        may_correct = false;
    }
    if verification.passed() {
        return Err(Ending::completed(verification));
    }
    let corrections = turn.log.state().corrections;
    let limit = turn.limits.max_corrections();
    if corrections >= limit || !may_correct {
        let names: Vec<&str> = verification.failures().map(|(name, _)| name).collect();
        let reason = format!("did not pass: {}", names.join(", "));
        return Err(Ending::new(Outcome::ArtifactsFailed, reason).with_verification(verification));
    }
    if let Err(exhausted) = turn.log.budget().check() {
        return Err(Ending::from(exhausted).with_verification(verification));
    }
    request_correction(turn, verification, limit).await
}

async fn request_correction(
    turn: &mut TurnContext<'_>,
    verification: Verification,
    limit: u32,
) -> Result<(), Ending> {
    let can_give_up = turn.session.outside_agent().is_none();
    let correction = notes::correction(&verification, turn.log.state().corrections + 1, limit, can_give_up);
    let mut records = turn.deliverables.take_announcements();
    records.extend([Record::Verified(verification), correction]);
    Ok(turn.log.record(records).await?)
}

async fn review(turn: &mut TurnContext<'_>) -> Result<Vec<CheckReport>, Ending> {
    let session = turn.session;
    let no_reviewer = || Ending::new(Outcome::Failed, "this session has no reviewer");
    let reviewer = session.config.verification.reviewer.as_ref().ok_or_else(no_reviewer)?;
    turn.log.budget().check()?;
    let activity = turn.begin_writing(Author::Check).await?;
    let baseline = session.tracker().baseline().await?;
    let changes: Vec<_> =
        baseline.changes().iter().filter(|change| change.kind().is_some()).cloned().collect();
    // The same work is not reviewed again, in the hope of another verdict.
    if let Some((_, reports)) =
        turn.deliverables.failed_review.clone().filter(|(reviewed, _)| *reviewed == changes)
    {
        activity.finish().await?;
        return Ok(reports);
    }
    let state = turn.log.state();
    let mut is_of_task = false;
    let task = turn.log.entries().iter().filter_map(|entry| match &entry.record {
        Record::TurnStarted { turn: id, prompt, .. } => {
            is_of_task = *id == state.id || state.requirements.earlier_turns.contains(id);
            is_of_task.then_some(prompt.as_str())
        }
        Record::Interjected { prompt, .. } => is_of_task.then_some(prompt.as_str()),
        Record::TurnResumed { prompt } => prompt.as_deref().filter(|_| is_of_task),
        _ => None,
    });
    let request = ReviewRequest {
        session,
        requirements: &state.requirements,
        task: task.collect(),
        baseline,
        budget: turn.log.budget().clone(),
        stop: turn.cancellation.stop(),
    };
    let reports = reviewer.review(request).await;
    activity.finish().await?;
    turn.ensure_running()?;
    turn.deliverables.failed_review =
        reports.iter().any(|report| report.status == Status::Failed).then(|| (changes, reports.clone()));
    Ok(reports)
}
