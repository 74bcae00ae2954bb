//! Starting a new turn, or resuming one that a crash interrupted.

use bowline_contracts::Source;
use bowline_core::log::{OpenTurn, Origin, Record};
use bowline_core::{ContractError, HookEvent, Limits, Outcome, RegisteredRequirements, TaskError, text};
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::cancellation::Cancellation;
use super::deliverables::{Deliverables, Preconditions};
use super::ending::Ending;
use super::turn_context::TurnContext;
use super::turn_log::TurnLog;
use super::{attempts, changes, hook_effects, notes, tool_calls, unmet};
use crate::budget::Budget;
use crate::config::SessionContext;
use crate::gate::{COMPACT_PROMPT, PARENT_SOURCE, Prompt, QueuedPrompt};
use crate::history;
use crate::hooks::HookAnswer;
use crate::recorder::Recorder;
use crate::standing::Dismissals;

/// A prompt whose requirements have been registered, and that no hook has seen yet.
pub struct Accepted {
    prompt: Prompt,
    queued_at: Option<Timestamp>,
    /// The records of the turn's limits and requirements, or why the requirements were refused.
    records: Result<Vec<Record>, TaskError>,
    /// If false, the checks' programs are looked for only after the `SessionStart` hooks have run.
    has_final_environment: bool,
}

/// Works out the turn's limits and takes the baselines of its files. It logs nothing.
pub async fn accept<'a>(
    session: &'a SessionContext,
    recorder: &'a mut Recorder,
    queued: QueuedPrompt,
    abort: CancellationToken,
    session_has_started: bool,
) -> Result<(TurnContext<'a>, Accepted), TaskError> {
    let QueuedPrompt { id, mut prompt, requirements, limits, is_stored, queued_at, .. } = queued;
    let is_root = session.delegation().is_none();
    let copied = if is_root { session.tracker().prepare_copy(true).await } else { Ok(()) };
    let log = recorder.log();
    let deliverables = Deliverables::new(session);
    let mut initial_state = OpenTurn::new(id, Timestamp::now());
    let mut records = Vec::new();
    let cannot_drop =
        log.open_turn().is_some() && requirements.drops_earlier && matches!(prompt, Prompt::Person(_));
    if log.open_turn().is_some() {
        info!("resuming an interrupted turn");
    } else {
        info!("starting a turn");
        let resumes = prompt == Prompt::Resume;
        if resumes {
            // The last turn has an outcome, so a new turn takes over its task and its limits.
            initial_state.limits =
                OpenTurn::cut_short(log.entries()).ok_or(TaskError::NothingToResume)?.limits;
            prompt = Prompt::Person("Go on with the task.".to_owned());
        }
        match unmet::find(log.entries(), resumes).filter(|_| matches!(prompt, Prompt::Person(_))) {
            Some(_) if requirements.drops_earlier => records.push(Record::RequirementsDropped),
            Some(unmet) => {
                let dismissals = Dismissals::read(session.gate().store(), &session.info.id).await;
                let dismissals = dismissals.map_err(|error| TaskError::Internal(error.to_string()))?;
                let report = unmet.report;
                let mut inherited = deliverables.inherit(unmet).await;
                dismissals.apply_to(&mut inherited, report);
                records.push(Record::Requirements(inherited.clone()));
                if !resumes && !inherited.is_empty() {
                    let text = "an earlier turn's contracts and checks have not passed, so they hold for this one too; --drop-contracts drops them";
                    records.push(Record::Notice { text: text.to_owned() });
                    records.extend(notes::requirements(&inherited));
                }
                initial_state.requirements = inherited;
            }
            None => {}
        }
    }
    let task_limits = limits.or(log.open_turn().unwrap_or(&initial_state).limits);
    if task_limits != Limits::default() {
        records.push(Record::Limits(task_limits));
    }
    let limits = task_limits.or(session.config.limits);
    let budget = match session.delegation() {
        Some(delegation) => delegation.budget.clone(),
        None => Budget::new(limits, log.open_turn()),
    };
    let mut turn = TurnContext {
        session,
        limits,
        log: TurnLog::new(session, recorder, initial_state, budget),
        cancellation: Cancellation::new(abort, limits.time),
        deliverables,
        seen_interjections: Default::default(),
    };
    let start_event = session_start_event(&turn);
    let has_final_environment = session_has_started
        || !session.config.hooks.iter().any(|hook| hook.may_install_programs() && hook.handles(&start_event));
    let preconditions = Preconditions {
        branch: requirements.branch.clone(),
        must_fail_first: requirements.must_fail_first && !turn.log.is_open(),
        has_final_environment,
    };
    let registered = async {
        let internal = |error: bowline_workspace::Error| TaskError::Internal(error.to_string());
        copied.map_err(internal)?;
        if cannot_drop {
            let cause = "the last turn was interrupted, and keeps its contracts until it ends; resume it without --drop-contracts, or use a new session";
            return Err(ContractError::Unsupported(cause.to_owned()).into());
        }
        if !requirements.checks.is_empty()
            && let Some(cause) = session.tracker().cause_of_distrust().map_err(internal)?
        {
            return Err(ContractError::Unsupported(format!("no check can be trusted after an earlier turn: {cause}. Put that right, then run `bowline accept` there")).into());
        }
        attempts::ensure_possible(session, &requirements, limits)?;
        let mut added = turn.deliverables.register(turn.log.state(), Source::Task, requirements).await?;
        turn.deliverables
            .ensure_usable(turn.log.state(), &mut added, preconditions, turn.cancellation.stop())
            .await?;
        if is_root {
            session.tracker().adopt_copy().await.map_err(internal)?;
        }
        records.extend(changes::undo_notes(&turn).await.map_err(internal)?);
        if added != RegisteredRequirements::default() {
            let announcement = notes::requirements(&added);
            records.push(Record::Requirements(added));
            records.extend(announcement);
        }
        Ok(records)
    };
    let records = match registered.await {
        // A stored prompt must get an outcome in the log, so its turn starts and fails at once.
        Err(refusal) if !is_stored => {
            changes::end(&turn, Outcome::Failed).await;
            return Err(refusal);
        }
        records => records,
    };
    Ok((turn, Accepted { prompt, queued_at, records, has_final_environment }))
}

/// Runs the hooks for the session's start and for the prompt, and logs the turn's start.
///
/// The hooks run before anything is logged, because a prompt that they block must be marked as dropped in the very
/// record that holds it. Otherwise a crash could leave it for a model to see.
pub async fn start(
    turn: &mut TurnContext<'_>,
    accepted: Accepted,
    session_has_started: &mut bool,
) -> Result<(), Ending> {
    let Accepted { prompt, queued_at, records: requirement_records, has_final_environment } = accepted;
    let start_event = session_start_event(turn);
    let start_answers = if *session_has_started {
        Ok(Vec::new())
    } else {
        hook_effects::collect_answers(turn, &start_event).await
    };
    let prompt_event = HookEvent::user_prompt_submit(prompt.text().unwrap_or_default().to_owned());
    let prompt_answers = match (&prompt, &requirement_records) {
        (Prompt::Person(_), Ok(_)) => hook_effects::collect_answers(turn, &prompt_event).await,
        _ => Ok(Vec::new()),
    };
    let is_dropped = turn.cancellation.stop().is_cancelled()
        || requirement_records.is_err()
        || start_answers.iter().flatten().any(HookAnswer::halts)
        || prompt_answers.iter().flatten().any(HookAnswer::halts_or_blocks);

    let task = task_text(&prompt, requirement_records.iter().flatten());
    let mut records = Vec::from_iter(changed_setup(turn, &task).await);
    if turn.log.is_open() {
        records.extend(resumed_turn_records(turn.log.state(), &prompt, is_dropped));
    } else {
        // Dynamic context is left only if the last writer died between turns. It ended with that process.
        if !*session_has_started && !turn.log.session_log().dynamic_context().is_empty() {
            records.push(Record::Closed);
        }
        records.extend(new_turn_records(&turn.log.state().id, prompt, is_dropped, queued_at));
    }
    if !is_dropped {
        records.extend(requirement_records.iter().flatten().cloned());
    }
    turn.log.record(records).await?;
    requirement_records.map_err(|refusal| Ending::new(Outcome::Failed, refusal.to_string()))?;

    let start_answers = start_answers?;
    let mut prompt_answers = prompt_answers?;
    if let Some(reason) = hook_effects::apply(turn, &start_event, start_answers).await?.block {
        turn.log.notify([reason]).await?;
    }
    *session_has_started = true;
    if !has_final_environment && !is_dropped {
        let requirements = &turn.log.state().requirements;
        let found = turn.deliverables.ensure_programs_exist(
            &requirements.checks,
            requirements,
            turn.cancellation.stop(),
        );
        found.await.map_err(|missing| Ending::new(Outcome::Failed, missing.to_string()))?;
    }
    if is_dropped {
        prompt_answers.iter_mut().for_each(HookAnswer::discard_effects);
    }
    let output = hook_effects::apply(turn, &prompt_event, prompt_answers).await?;
    if let Some(reason) = output.block {
        return Err(Ending::blocked(&reason));
    }
    let expansion = output.expansion.map(|text| notes::expansion(&text));
    Ok(turn.log.record(Vec::from_iter(expansion)).await?)
}

fn session_start_event(turn: &TurnContext<'_>) -> HookEvent {
    match turn.session.subagent_kind() {
        Some(kind) => HookEvent::subagent_start(turn.session.info.id.clone(), kind.to_owned()),
        None if turn.log.entries().is_empty() => HookEvent::session_start("startup".to_owned()),
        None => HookEvent::session_start("resume".to_owned()),
    }
}

/// The prompt and the paths of the deliverables, by which a tool tells whether it is needed.
fn task_text<'a>(prompt: &Prompt, records: impl Iterator<Item = &'a Record>) -> String {
    let mut text = prompt.text().unwrap_or_default().to_owned();
    for record in records {
        if let Record::Requirements(added) = record {
            text.extend(added.contracts.iter().flat_map(|registered| ["\n", &registered.contract.path]));
        }
    }
    text
}

/// A record of the system prompt and the tools, unless the log has the same ones already.
async fn changed_setup(turn: &TurnContext<'_>, task: &str) -> Option<Record> {
    let (_, offered) = history::setup(turn.log.entries()).unwrap_or_default();
    let tools = turn.session.config.tools.specs(task, offered).await;
    let mut system = turn.session.config.system_prompt.clone();
    turn.session.secrets().redact(&mut system);
    (history::setup(turn.log.entries()) != Some((&system, &tools))).then_some(Record::Setup { system, tools })
}

/// Calls that were open at the crash may have run, so they are answered as interrupted and never run again.
fn resumed_turn_records(turn: &OpenTurn, prompt: &Prompt, is_dropped: bool) -> Vec<Record> {
    let mut records = tool_calls::interrupt_open_calls(turn);
    let added_text = if is_dropped { None } else { prompt.text().map(text::escape_runtime_tags) };
    records.push(Record::TurnResumed { prompt: added_text });
    records
}

/// The model sees a person's prompt as it is. Any other prompt reaches it only inside a note that says who wrote it.
pub fn new_turn_records(
    id: &str,
    prompt: Prompt,
    dropped: bool,
    queued_at: Option<Timestamp>,
) -> Vec<Record> {
    let started = |origin, source, prompt, standing| Record::TurnStarted {
        turn: id.to_owned(),
        origin,
        source,
        prompt,
        dropped,
        standing,
        queued_at,
    };
    let (start, note) = match prompt {
        Prompt::Person(_) | Prompt::Resume => {
            let text = text::escape_runtime_tags(prompt.text().unwrap_or_default());
            return vec![started(Origin::User, None, text, false)];
        }
        Prompt::Compact => {
            let prompt = COMPACT_PROMPT.to_owned();
            let turn = id.to_owned();
            return vec![Record::TurnStarted {
                turn,
                origin: Origin::User,
                source: None,
                prompt,
                dropped: true,
                standing: false,
                queued_at: None,
            }];
        }
        Prompt::Parent(text) => {
            let note = notes::delegated_task(&text);
            (started(Origin::Internal, Some(PARENT_SOURCE.to_owned()), text, false), note)
        }
        Prompt::Internal(text, wake_up) => {
            let note = notes::wake_up(&wake_up.source, &text);
            (started(Origin::Internal, Some(wake_up.source), text, wake_up.is_standing_order), note)
        }
    };
    if dropped { vec![start] } else { vec![start, note] }
}
