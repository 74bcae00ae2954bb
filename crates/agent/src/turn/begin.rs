//! Accepting a task: a new turn, or the rest of one that a crash interrupted.

use std::sync::atomic::Ordering;

use jiff::Timestamp;
use tokio::time::Instant;

use super::calls::interrupted;
use super::hooks::{Answer, blocked};
use super::{Ending, Turn, note};
use crate::contract::{ContractError, Demands, Registrar, wording};
use crate::isolation::blocking;
use crate::log::{Log, NoteKind, OpenTurn, Origin, Record};
use crate::session::{Equipment, Shared};
use crate::store::fresh_id;
use crate::task::MAX_PROMPT_BYTES;
use crate::{HookEvent, Task, TaskError, text, view};

/// The most that a prompt may expand to.
const MAX_EXPANSION_BYTES: usize = 256 * 1024;

/// What opens a turn, before any hook has had its say.
pub(super) struct Opening {
    prompt: Option<String>,
    obligations: Vec<Record>,
}

impl<'a> Turn<'a> {
    /// Checks the task and takes its baselines. It logs nothing.
    pub(super) async fn admit(
        session: &'a Shared,
        log: &'a mut Log,
        task: Task,
    ) -> Result<(Self, Opening), TaskError> {
        vet(&task, &session.equipment)?;
        let Task { prompt, demands, limits, abort } = task;
        if prompt.is_none() && log.open_turn().is_none() {
            return Err(TaskError::NothingToResume);
        }
        let mut turn = Self {
            session,
            log,
            unstored: OpenTurn::new(fresh_id(), Timestamp::now()),
            limits,
            started: Instant::now(),
            stop: abort.child_token(),
            abort,
            asking: Default::default(),
            writes: Default::default(),
            tool_names: session.equipment.tools.iter().map(|tool| tool.spec().name).collect(),
        };
        let obligations = turn.obligations_for(demands).await?;
        Ok((turn, Opening { prompt, obligations }))
    }

    /// The records that hold the turn to the demands and tell the model so.
    pub(super) async fn obligations_for(&mut self, demands: Demands) -> Result<Vec<Record>, ContractError> {
        let (held, started_at) = (self.state().obligations.clone(), self.state().started_at);
        let (workspace, validators) =
            (self.session.info.workspace.clone(), self.session.equipment.validators.clone());
        let added = blocking({
            let (workspace, held) = (workspace.clone(), held.clone());
            move || {
                Registrar { workspace: &workspace, validators: &validators, held: &held, started_at }
                    .admit(demands)
            }
        })
        .await?;
        for existing in held.contracts.iter().chain(&added.contracts).filter(|held| held.baseline.is_some()) {
            self.writes.watch(&workspace, &existing.contract.path);
        }
        if added.is_empty() {
            return Ok(Vec::new());
        }
        let announcement = note(NoteKind::Contracts, &wording::announcement(&added));
        Ok(vec![Record::Obligations(added), announcement])
    }

    /// Logs the turn's start. Hooks are heard first, since no model may ever see a prompt that they refuse.
    pub(super) async fn begin(&mut self, Opening { prompt, obligations }: Opening) -> Result<(), Ending> {
        let source = if self.log.entries().is_empty() { "startup" } else { "resume" };
        let greeting = HookEvent::SessionStart { source: source.to_owned() };
        let greeted = match self.session.is_greeted.load(Ordering::Relaxed) {
            true => Some(Vec::new()),
            false => self.consult(&greeting).await,
        };
        let submit = HookEvent::UserPromptSubmit { prompt: prompt.clone().unwrap_or_default() };
        let judged = if prompt.is_some() { self.consult(&submit).await } else { Some(Vec::new()) };
        let dropped =
            greeted.is_none() || judged.as_ref().is_none_or(|answers| answers.iter().any(Answer::objects));

        let mut records = Vec::from_iter(changed_setup(self.log, &self.session.equipment));
        match self.log.open_turn() {
            Some(open) => {
                records.extend(open.unanswered.iter().map(|call| Record::ToolResult(interrupted(call))));
                records.push(Record::TurnResumed { prompt: prompt.filter(|_| !dropped) });
            }
            None => {
                // The last writer died between turns, and its session's context ended with it.
                let is_left_over =
                    !self.session.is_greeted.load(Ordering::Relaxed) && !self.log.context().is_empty();
                records.extend(is_left_over.then_some(Record::Closed));
                let (turn, prompt) = (self.unstored.id.clone(), prompt.unwrap_or_default());
                records.push(Record::TurnStarted { turn, origin: Origin::User, prompt, dropped });
            }
        }
        records.extend(obligations.into_iter().filter(|_| !dropped));
        self.record(records).await?;

        let (greeted, mut judged) = greeted.zip(judged).ok_or_else(|| self.interruption())?;
        if let Some(text) = self.apply(&greeting, greeted).await?.block {
            self.record(vec![Record::Notice { text }]).await?;
        }
        self.session.is_greeted.store(true, Ordering::Relaxed);
        if dropped {
            judged = judged.into_iter().map(Answer::without_effects).collect();
        }
        let heard = self.apply(&submit, judged).await?;
        if let Some(reason) = heard.block {
            return Err(blocked(&reason));
        }
        let expansion =
            heard.expansion.map(|text| note(NoteKind::Expansion, &text::head(&text, MAX_EXPANSION_BYTES)));
        Ok(self.record(Vec::from_iter(expansion)).await?)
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
