//! Accepting a task: a new turn, or the rest of one that a crash interrupted.

use jiff::Timestamp;
use tokio::time::Instant;

use super::calls::interrupted;
use super::{Turn, note};
use crate::contract::{Registrar, WriteWatch, wording};
use crate::isolation::blocking;
use crate::log::{Log, NoteKind, OpenTurn, Origin, Record};
use crate::session::{Equipment, Shared};
use crate::store::fresh_id;
use crate::task::MAX_PROMPT_BYTES;
use crate::{Task, TaskError, view};

impl<'a> Turn<'a> {
    /// Checks the task, and returns the turn with the records that open it.
    pub(super) async fn admit(
        session: &'a Shared,
        log: &'a mut Log,
        task: Task,
    ) -> Result<(Self, Vec<Record>), TaskError> {
        let started = Instant::now();
        vet(&task, &session.equipment)?;
        let Task { prompt, demands, limits, abort } = task;
        let unstored = OpenTurn::new(fresh_id(), Timestamp::now());

        let mut opening = Vec::from_iter(changed_setup(log, &session.equipment));
        match (log.open_turn(), prompt) {
            (Some(open), prompt) => {
                opening.extend(open.unanswered.iter().map(|call| Record::ToolResult(interrupted(call))));
                opening.push(Record::TurnResumed { prompt });
            }
            (None, Some(prompt)) => {
                opening.push(Record::TurnStarted { turn: unstored.id.clone(), origin: Origin::User, prompt });
            }
            (None, None) => return Err(TaskError::NothingToResume),
        }

        let held = log.open_turn().map(|open| open.obligations.clone()).unwrap_or_default();
        let (workspace, validators) = (session.info.workspace.clone(), session.equipment.validators.clone());
        let (added, writes) = blocking(move || {
            let added =
                Registrar { workspace: &workspace, validators: &validators, held: &held }.admit(demands)?;
            let mut writes = WriteWatch::default();
            for existing in
                held.contracts.iter().chain(&added.contracts).filter(|held| held.baseline.is_some())
            {
                writes.watch(&workspace, &existing.contract.path);
            }
            Ok::<_, TaskError>((added, writes))
        })
        .await?;
        if !added.is_empty() {
            let announcement = note(NoteKind::Contracts, &wording::announcement(&added));
            opening.extend([Record::Obligations(added), announcement]);
        }

        let stop = abort.child_token();
        let tool_names = session.equipment.tools.iter().map(|tool| tool.spec().name).collect();
        Ok((
            Self {
                session,
                log,
                unstored,
                limits,
                started,
                abort,
                stop,
                failed_models: 0,
                writes,
                tool_names,
            },
            opening,
        ))
    }
}

fn vet(task: &Task, equipment: &Equipment) -> Result<(), TaskError> {
    let limits = task.limits;
    let unpriced = equipment.models().find(|model| model.info().prices.is_none());
    match (&task.prompt, limits.cost_usd, unpriced) {
        (Some(prompt), ..) if prompt.trim().is_empty() => Err(TaskError::EmptyPrompt),
        (Some(prompt), ..) if prompt.len() > MAX_PROMPT_BYTES => Err(TaskError::PromptTooLong),
        _ if limits.steps == 0 => Err(TaskError::InvalidLimit("step")),
        _ if limits.time.is_some_and(|time| time.is_zero()) => Err(TaskError::InvalidLimit("time")),
        (_, Some(cost), _) if !cost.is_finite() || cost <= 0.0 => Err(TaskError::InvalidLimit("cost")),
        (_, Some(_), Some(model)) => Err(TaskError::UnknownPrice(model.id().to_owned())),
        _ => Ok(()),
    }
}

/// The system text and tools, unless the log has them already.
fn changed_setup(log: &Log, equipment: &Equipment) -> Option<Record> {
    let tools: Vec<_> = equipment.tools.iter().map(|tool| tool.spec()).collect();
    let mut system = equipment.system.clone();
    equipment.secrets.scrub(&mut system);
    (view::setup(log.entries()) != Some((&system, &tools))).then_some(Record::Setup { system, tools })
}
