//! The state of an unfinished turn, derived from its log entries. It is the same for a running turn and for
//! one that is resumed after a crash.

use bowline_wire::{StopReason, ToolCall, Usage};
use jiff::Timestamp;

use super::input_bills::InputBills;
use super::{CallStatus, Entry, NoteKind, Record};
use crate::contract::RegisteredRequirements;
use crate::{Attempt, DeniedCall, GIVE_UP_TOOL, Outcome, TurnReport, Verification, text};

/// The most denied calls that a report lists, and the longest reason of each.
const MAX_DENIALS: usize = 50;
const MAX_REASON_BYTES: usize = 1024;

/// A turn that has started and not finished. The turn loop chooses its next move from this alone.
#[derive(Clone, Debug)]
pub struct OpenTurn {
    pub id: String,
    pub started_at: Timestamp,
    pub requirements: RegisteredRequirements,
    pub limits: crate::Limits,
    /// True if the prompt was refused or aborted before any model saw it.
    pub was_dropped: bool,
    pub steps: u32,
    /// The corrections of the current attempt.
    pub corrections: u32,
    /// How many replies in a row ran out of output tokens and were continued.
    pub continuations: u32,
    /// How many times Stop hooks have made the model continue since the last tool call.
    pub hook_continuations: u32,
    /// Whether a Stop hook has continued the turn at all.
    pub is_hook_driven: bool,
    pub usage: Usage,
    /// `None` once any part of the bill is unknown.
    pub cost_usd: Option<f64>,
    bills: InputBills,
    /// The model that replied last.
    pub model: Option<String>,
    pub answer: String,
    /// Calls of the last reply that have no result yet.
    pub unanswered: Vec<ToolCall>,
    /// Whether it waits for an approval, so that none of those calls has started.
    pub is_awaiting_approval: bool,
    /// Why the model stopped. It is set only while the conversation ends with a reply that calls no tool.
    pub stopped: Option<StopReason>,
    /// How many replies in a row have had neither text nor a call.
    pub empty_replies: u32,
    /// The reason that the model gave, once it has given up.
    pub gave_up: Option<String>,
    pub denied: Vec<DeniedCall>,
    pub failed_attempts: Vec<Attempt>,
    /// Whether an attempt has failed, and the next has no new copy and no new context yet.
    pub is_between_attempts: bool,
    /// The tokens and the cost of the current attempt.
    attempt_spend: (Usage, Option<f64>),
}

impl OpenTurn {
    /// The open turn at the end of these entries, if there is one.
    pub fn of(entries: &[Entry]) -> Option<Self> {
        let start = entries.iter().rposition(|entry| matches!(entry.record, Record::TurnStarted { .. }))?;
        let mut turn = None;
        for entry in &entries[start..] {
            Self::advance(&mut turn, entry);
        }
        turn
    }

    /// Adds up the steps, usage and cost of these records.
    pub fn tally<'a>(records: impl Iterator<Item = &'a Record>) -> Self {
        let mut turn = Self::new(String::new(), Timestamp::UNIX_EPOCH);
        for record in records {
            turn.apply(record);
        }
        turn
    }

    /// The last turn's state just before it ended, if its prompt was accepted and the task is not done.
    pub fn cut_short(entries: &[Entry]) -> Option<Self> {
        let (end, outcome) =
            entries.iter().enumerate().rev().find_map(|(end, entry)| match &entry.record {
                Record::TurnFinished(report) => Some((end, report.outcome)),
                _ => None,
            })?;
        Self::of(&entries[..end])
            .filter(|turn| !turn.was_dropped && !matches!(outcome, Outcome::Completed | Outcome::Blocked))
    }

    /// Updates the session's open turn with the next entry of its log.
    pub fn advance(turn: &mut Option<Self>, entry: &Entry) {
        match (&entry.record, turn.as_mut()) {
            (Record::TurnStarted { turn: id, dropped, .. }, _) => {
                *turn = Some(Self { was_dropped: *dropped, ..Self::new(id.clone(), entry.at) });
            }
            (Record::TurnFinished(_), _) => *turn = None,
            (record, Some(turn)) => turn.apply(record),
            (_, None) => {}
        }
    }

    pub fn new(id: String, started_at: Timestamp) -> Self {
        Self {
            id,
            started_at,
            requirements: RegisteredRequirements::default(),
            limits: Default::default(),
            was_dropped: false,
            steps: 0,
            corrections: 0,
            continuations: 0,
            hook_continuations: 0,
            is_hook_driven: false,
            usage: Usage::default(),
            cost_usd: Some(0.0),
            bills: InputBills::default(),
            model: None,
            answer: String::new(),
            unanswered: Vec::new(),
            is_awaiting_approval: false,
            stopped: None,
            empty_replies: 0,
            gave_up: None,
            denied: Vec::new(),
            failed_attempts: Vec::new(),
            is_between_attempts: false,
            attempt_spend: (Usage::default(), Some(0.0)),
        }
    }

    /// The current attempt, if it ends now.
    pub fn attempt(&self, outcome: Outcome, reason: Option<String>, verification: Verification) -> Attempt {
        Attempt {
            number: self.failed_attempts.len() as u32 + 1,
            model: self.model.clone(),
            outcome,
            reason,
            artifacts: verification.artifacts,
            checks: verification.checks,
            steps: self.steps - self.failed_attempts.iter().map(|attempt| attempt.steps).sum::<u32>(),
            corrections: self.corrections,
            usage: self.attempt_spend.0,
            cost_usd: self.attempt_spend.1,
        }
    }

    /// The report of this turn, if it ends now.
    pub fn report(
        &self,
        session: &str,
        outcome: Outcome,
        reason: Option<String>,
        verification: Verification,
        duration_ms: u64,
    ) -> TurnReport {
        let mut attempts = self.failed_attempts.clone();
        if self.requirements.attempts.limit() > 1 {
            attempts.push(self.attempt(outcome, reason.clone(), verification.clone()));
        }
        let has_output = outcome == Outcome::Completed && self.requirements.output_schema.is_some();
        TurnReport {
            output: has_output.then(|| text::answer_as_json(&self.answer).ok()).flatten(),
            attempts,
            outcome,
            reason,
            session: session.to_owned(),
            turn: self.id.clone(),
            answer: self.answer.clone(),
            artifacts: verification.artifacts,
            checks: verification.checks,
            changes: Vec::new(),
            denied: self.denied.clone(),
            remarks: Vec::new(),
            commit: None,
            steps: self.steps,
            corrections: self.corrections
                + self.failed_attempts.iter().map(|attempt| attempt.corrections).sum::<u32>(),
            model: self.model.clone(),
            usage: self.usage,
            cost_usd: self.cost_usd,
            session_total: None,
            estimated_saving: self.bills.saving(),
            duration_ms,
        }
    }

    fn apply(&mut self, record: &Record) {
        match record {
            Record::AwaitingApproval { is_waiting } => self.is_awaiting_approval = *is_waiting,
            Record::TurnResumed { prompt: Some(_) } | Record::Interjected { .. } => {
                self.stopped = None;
                self.gave_up = None;
            }
            Record::Limits(limits) => self.limits = *limits,
            Record::Requirements(added) => self.requirements.extend(added.clone()),
            // Announcing contracts needs no reply: if the model has stopped, they are judged at once.
            Record::Note { kind: NoteKind::Contracts, .. } => {}
            Record::Note { kind, .. } => {
                self.stopped = None;
                self.hook_continuations += u32::from(*kind == NoteKind::StopHook);
                self.is_hook_driven |= *kind == NoteKind::StopHook;
                self.corrections += u32::from(*kind == NoteKind::Correction);
                self.continuations = if *kind == NoteKind::Continuation { self.continuations + 1 } else { 0 };
            }
            Record::Hidden(round) => self.spend(round.reply.usage.unwrap_or_default(), round.reply.cost_usd),
            Record::Reply(reply) => {
                self.steps += 1;
                if let Some(request) = &reply.request {
                    self.bills.add(request);
                }
                self.spend(reply.usage.unwrap_or_default(), reply.cost_usd);
                self.model = Some(reply.model.clone());
                if self.continuations == 0 {
                    self.answer.clear();
                }
                self.answer.push_str(&reply.text());
                self.unanswered = reply.calls().cloned().collect();
                self.stopped = self.unanswered.is_empty().then_some(reply.stop);
                let is_empty = self.unanswered.is_empty() && self.answer.trim().is_empty();
                self.empty_replies = if is_empty { self.empty_replies + 1 } else { 0 };
            }
            Record::ToolResult(result) => {
                self.is_awaiting_approval = false;
                self.continuations = 0;
                self.hook_continuations = 0;
                match result.status {
                    CallStatus::Succeeded if result.tool == GIVE_UP_TOOL => {
                        self.gave_up = Some(result.text.clone())
                    }
                    CallStatus::Denied => {
                        // The reason follows whatever the call printed before it was stopped.
                        let reason =
                            result.text.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
                        let reason = text::head(reason, MAX_REASON_BYTES).into_owned();
                        self.add_denial(DeniedCall { tool: result.tool.clone(), reason });
                    }
                    _ => {}
                }
                if let Some(position) = self.unanswered.iter().position(|call| call.id == result.call_id) {
                    self.unanswered.remove(position);
                }
            }
            Record::Delegated { steps, usage, cost_usd, denied, .. } => {
                for call in denied {
                    self.add_denial(call.clone());
                }
                self.steps += steps;
                self.spend(*usage, *cost_usd);
            }
            Record::AttemptFailed(attempt) => {
                let earlier = std::mem::replace(self, Self::new(self.id.clone(), self.started_at));
                let Self {
                    requirements,
                    limits,
                    steps,
                    usage,
                    cost_usd,
                    bills,
                    denied,
                    mut failed_attempts,
                    ..
                } = earlier;
                failed_attempts.push((**attempt).clone());
                *self = Self {
                    requirements,
                    limits,
                    steps,
                    usage,
                    cost_usd,
                    bills,
                    denied,
                    failed_attempts,
                    is_between_attempts: true,
                    ..self.clone()
                };
            }
            Record::Summary(_) => self.is_between_attempts = false,
            Record::Spend { usage, cost_usd, .. } => self.spend(*usage, *cost_usd),
            _ => {}
        }
    }

    fn add_denial(&mut self, call: DeniedCall) {
        if self.denied.len() < MAX_DENIALS && !self.denied.contains(&call) {
            self.denied.push(call);
        }
    }

    fn spend(&mut self, usage: Usage, cost_usd: Option<f64>) {
        let add = |before: Option<f64>| before.zip(cost_usd).map(|(before, more)| before + more);
        self.usage += usage;
        self.cost_usd = add(self.cost_usd);
        self.attempt_spend.0 += usage;
        self.attempt_spend.1 = add(self.attempt_spend.1);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn log(records: &[Value]) -> Vec<Entry> {
        let start = json!({"type": "turn_started", "turn": "t", "origin": "user", "prompt": "Go"});
        let entry = |(seq, record): (u64, &Value)| Entry {
            seq,
            at: Timestamp::UNIX_EPOCH,
            record: serde_json::from_value(record.clone()).unwrap(),
        };
        (1..).zip([&start].into_iter().chain(records)).map(entry).collect()
    }

    fn spend(cost_usd: Option<f64>) -> Value {
        json!({"type": "spend", "model": "m", "usage": {"input": 10}, "costUsd": cost_usd})
    }

    fn finished(outcome: Outcome) -> Value {
        let mut report = crate::unstarted_report("s", "t");
        report.outcome = outcome;
        json!(Record::TurnFinished(Box::new(report)))
    }

    #[test]
    fn one_unknown_cost_makes_the_total_unknown_but_usage_still_adds_up() {
        let known = OpenTurn::of(&log(&[spend(Some(0.25)), spend(Some(0.5))])).unwrap();
        assert_eq!(known.cost_usd, Some(0.75));
        let unknown = OpenTurn::of(&log(&[spend(Some(0.25)), spend(None), spend(Some(0.5))])).unwrap();
        assert_eq!(unknown.cost_usd, None);
        assert_eq!(unknown.usage.input, 30);
    }

    #[test]
    fn a_finished_turn_can_be_taken_up_again_only_if_its_task_is_not_done() {
        for (outcome, expected) in [
            (Outcome::Aborted, true),
            (Outcome::Failed, true),
            (Outcome::LimitReached, true),
            (Outcome::Completed, false),
            (Outcome::ArtifactsFailed, true),
            (Outcome::Blocked, false),
        ] {
            let entries = log(&[finished(outcome)]);
            assert!(OpenTurn::of(&entries).is_none());
            assert_eq!(OpenTurn::cut_short(&entries).is_some(), expected, "{outcome}");
        }
    }
}
