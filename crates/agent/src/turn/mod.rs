//! The turn loop.
//!
//! The loop chooses each move from the [`OpenTurn`](bowline_core::log::OpenTurn) that the log gives, so a turn that
//! is resumed after a crash takes the same path as a new one. Each move is made by another module:
//!
//! | Move | Module |
//! |---|---|
//! | Accept the prompt | [`start`], which adds what earlier turns left [`unmet`] |
//! | Ask the model | [`request`], which uses [`compaction`] when the history is too long |
//! | Run the reply's calls | [`tool_calls`], which asks [`permission`] about each |
//! | Pass on what the person writes meanwhile | [`interjections`] |
//! | Record what calls write | [`changes`] |
//! | Notice a model that repeats itself | [`stuck`] |
//! | Run hooks and apply their answers | [`hook_effects`] |
//! | Wait for background work | [`wake_ups`] |
//! | Judge the work | [`verdict`], which uses [`deliverables`] |
//! | Start afresh after a failure | [`attempts`] |
//! | Run another program in the model's place | [`outside`] |
//! | Record the outcome | [`finish`] |
//!
//! A move ends the turn by returning an [`Ending`] as its error.

mod attempts;
mod cancellation;
mod changes;
mod compaction;
mod deliverables;
mod ending;
mod finish;
mod hook_effects;
mod interjections;
mod notes;
mod outside;
mod permission;
mod request;
mod start;
mod stuck;
mod tool_calls;
mod turn_context;
mod turn_log;
mod unmet;
mod verdict;
mod wake_ups;

use std::convert::Infallible;

use bowline_core::log::NoteKind;
use bowline_core::panics::caught;
use bowline_core::{HookEvent, Outcome, TaskError, TurnReport};
use bowline_wire::StopReason;
use bowline_workspace::Author;
use cancellation::with_deadline;
use ending::Ending;
pub(crate) use finish::finish_without_work;
use request::Requester;
use stuck::{Progress, StuckDetector};
use tokio_util::sync::CancellationToken;
use tracing::error;
use turn_context::TurnContext;
use wake_ups::WakeUps;

use crate::config::SessionContext;
use crate::gate::{Prompt, QueuedPrompt};
use crate::recorder::Recorder;

/// How many times in a row a reply that ran out of output tokens is continued.
const MAX_CONTINUATIONS: u32 = 2;
/// How many times in a row the model is asked again after a reply with neither text nor a call.
const MAX_EMPTY_RETRIES: u32 = 1;
/// How many times in a row Stop hooks may make the model continue, with no tool call in between.
const MAX_HOOK_CONTINUATIONS: u32 = 8;

/// Runs one turn. An error means that the task was refused, and that nothing was logged.
///
/// `session_has_started` says whether the `SessionStart` hooks have run. If they have not, this turn runs them.
pub(crate) async fn run(
    session: &SessionContext,
    recorder: &mut Recorder,
    session_has_started: &mut bool,
    prompt: QueuedPrompt,
    abort: CancellationToken,
) -> Result<TurnReport, TaskError> {
    let is_stored = prompt.is_stored;
    let only_compacts = prompt.prompt == Prompt::Compact;
    let (mut turn, accepted) = start::accept(session, recorder, prompt, abort, *session_has_started).await?;
    let stop = turn.cancellation.stop().clone();
    let client = &session.config.models.client;
    let held_before = client.time_held();
    let time = turn.limits.time;
    let time_limit = || time.map(|time| time.saturating_add(client.time_held().saturating_sub(held_before)));
    let work = async {
        start::start(&mut turn, accepted, session_has_started).await?;
        match session.outside_agent() {
            _ if only_compacts => {
                compaction::Compactor::default()
                    .summarise_all(&mut turn, &session.config.models.primary)
                    .await?;
                Err(Ending::completed(Default::default()))
            }
            Some(agent) => outside::run_loop(&mut turn, agent).await,
            None => run_attempts(&mut turn).await,
        }
    };
    let ending = match with_deadline(time_limit, &stop, caught(work)).await {
        Ok(Err(ending)) => ending,
        Err(panic) => {
            error!("the turn loop panicked");
            Ending::new(Outcome::Failed, format!("internal error: {panic}"))
        }
    };
    Ok(finish::finish(turn, ending, is_stored).await)
}

async fn run_attempts(turn: &mut TurnContext<'_>) -> Result<Infallible, Ending> {
    loop {
        if turn.log.state().is_between_attempts {
            attempts::start_next(turn).await?;
        }
        let Err(ending) = run_loop(turn).await;
        attempts::record_failure(turn, ending).await?;
    }
}

async fn run_loop(turn: &mut TurnContext<'_>) -> Result<Infallible, Ending> {
    let state = turn.log.state();
    let model =
        turn.session.config.models.for_attempt(&state.requirements.attempts, state.failed_attempts.len());
    let mut requester =
        Requester::new(model.map_err(|error| Ending::new(Outcome::Failed, error.to_string()))?);
    let mut wake_ups = WakeUps::default();
    let mut stuck_detector = StuckDetector::default();
    // A job that an earlier turn started could change what this one is judged by, at any moment.
    let is_judged = !turn.log.state().requirements.is_empty() && turn.session.delegation().is_none();
    let mut left_over_jobs = None;
    if is_judged && turn.session.tracker().has_left_over_jobs() {
        left_over_jobs = Some(turn.begin_writing(Author::Call).await?);
    }
    loop {
        turn.ensure_running()?;
        let state = turn.log.state();
        match state.stopped {
            _ if !state.unanswered.is_empty() => {
                let was_waiting = !turn.session.gate().background().labels().is_empty();
                tool_calls::run_all(turn).await?;
                match stuck_detector.observe(turn.log.entries(), was_waiting) {
                    Progress::Moving => {}
                    Progress::Doubtful => turn.log.record(vec![notes::stuck()]).await?,
                    Progress::Stuck => {
                        return Err(Ending::new(
                            Outcome::LimitReached,
                            "the model is stuck: it repeats the same calls, with the same results",
                        ));
                    }
                }
            }
            _ if let Some(reason) = &state.gave_up => return Err(Ending::new(Outcome::GaveUp, reason)),
            None => {
                interjections::deliver(turn).await?;
                turn.ensure_token_can_pay().await?;
                turn.log.budget().take_step()?;
                requester.ask_model(turn).await?;
            }
            Some(StopReason::Refused) => {
                return Err(Ending::new(Outcome::Failed, "the model declined the task"));
            }
            Some(StopReason::OutputLimit) if state.continuations < MAX_CONTINUATIONS => {
                turn.log.record(vec![notes::continuation()]).await?;
            }
            Some(StopReason::OutputLimit) => {
                return Err(Ending::new(
                    Outcome::LimitReached,
                    "the model kept running out of output tokens",
                ));
            }
            Some(StopReason::Finished) if state.empty_replies > MAX_EMPTY_RETRIES => {
                return Err(Ending::new(Outcome::Failed, "the model answered with nothing"));
            }
            Some(StopReason::Finished) if state.empty_replies > 0 => {
                turn.log.record(vec![notes::empty_reply()]).await?
            }
            Some(StopReason::Finished) => {
                let must_continue = run_stop_hooks(turn).await? || wake_ups.wait_and_deliver(turn).await?;
                if !must_continue {
                    left_over_jobs.take();
                    verdict::end_or_request_correction(turn).await?;
                }
            }
        }
    }
}

/// Runs the Stop hooks, and returns true if one of them makes the model continue.
async fn run_stop_hooks(turn: &mut TurnContext<'_>) -> Result<bool, Ending> {
    let state = turn.log.state();
    let answer = state.answer.clone();
    let event = match turn.session.subagent_kind() {
        Some(kind) => HookEvent::subagent_stop(
            turn.session.info.id.clone(),
            kind.to_owned(),
            state.is_hook_driven,
            answer,
        ),
        None => HookEvent::stop(state.is_hook_driven, answer),
    };
    let Some(reason) = hook_effects::run_hooks(turn, event).await?.block else { return Ok(false) };
    if turn.log.state().hook_continuations >= MAX_HOOK_CONTINUATIONS {
        let notice = format!(
            "a Stop hook continued the turn {MAX_HOOK_CONTINUATIONS} times with no tool call, and is overruled"
        );
        turn.log.notify([notice]).await?;
        return Ok(false);
    }
    turn.log.record(vec![notes::note(NoteKind::StopHook, &reason)]).await?;
    Ok(true)
}
