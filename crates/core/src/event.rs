//! Events: what people and programs see of a session.
//!
//! Most events are derived from a log entry by an [`EventReader`]. Progress events, such as streamed text, are not
//! stored.
#![warn(missing_docs)]

use std::sync::Arc;

use bowline_wire::Usage;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use crate::log::{CallStatus, Entry, Origin, Record};
use crate::{ArtifactReport, CheckReport, Contract, TurnReport};

/// A callback that receives each event as it happens. It must not block.
pub type Observer = Arc<dyn Fn(&Event) + Send + Sync>;

/// Something that happened in a session.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
#[non_exhaustive]
pub struct Event {
    /// What happened.
    pub kind: EventKind,
    /// The id of the turn that it happened in. An event between turns has none.
    pub turn: Option<String>,
    /// The number of the log entry that it comes from. Progress events are not stored, so they have none.
    pub seq: Option<u64>,
}

/// The fields that an event's JSON has besides those of its kind.
#[derive(Serialize, Deserialize)]
struct Envelope<Kind, Turn> {
    #[serde(flatten)]
    kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    turn: Option<Turn>,
    #[serde(skip_serializing_if = "Option::is_none")]
    seq: Option<u64>,
}

// Two kinds have a `turn` field of their own, and derived code would write it twice and fail to read it.
impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let has_own_turn = matches!(self.kind, EventKind::TurnStarted { .. } | EventKind::TurnFinished(_));
        let turn = self.turn.as_ref().filter(|_| !has_own_turn);
        Envelope { kind: &self.kind, turn, seq: self.seq }.serialize(serializer)
    }
}

#[doc(hidden)]
impl TryFrom<Value> for Event {
    type Error = serde_json::Error;

    fn try_from(json: Value) -> Result<Self, Self::Error> {
        let Envelope { kind: IgnoredAny, turn, seq } = Envelope::deserialize(&json)?;
        Ok(Self { kind: EventKind::deserialize(json)?, turn, seq })
    }
}

/// The kinds of event. More may be added, and more fields to each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum EventKind {
    /// A prompt was accepted.
    #[non_exhaustive]
    TurnStarted {
        /// The turn's id.
        turn: String,
        /// Who started it.
        origin: Origin,
        /// What woke the session, for an internal prompt.
        source: Option<String>,
        /// The text of the prompt.
        prompt: String,
        /// True if no model was given the prompt, as when it was taken back while it waited.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        dropped: bool,
    },
    /// A person's message joined the running turn.
    #[non_exhaustive]
    Interjected {
        /// The id under which it was submitted.
        id: String,
        /// Its text.
        prompt: String,
    },
    /// The running turn received an internal prompt, and will answer it before it ends.
    #[non_exhaustive]
    Woken {
        /// What sent the prompt, such as `job`.
        source: String,
        /// The text of the prompt.
        text: String,
    },
    /// The turn waits for its background work.
    #[non_exhaustive]
    Waiting {
        /// A label for each job or subagent.
        work: Vec<String>,
    },
    /// A turn that a crash interrupted was resumed.
    #[non_exhaustive]
    TurnResumed {
        /// What a person added, if anything.
        prompt: Option<String>,
    },
    /// The turn must meet these contracts and checks, besides any that it had.
    #[non_exhaustive]
    ContractsAdded {
        /// The new contracts.
        contracts: Vec<Contract>,
        /// The names of the new checks.
        checks: Vec<String>,
    },
    /// A request was sent to a model. Discard any text that was streamed since the last `Reply`.
    #[non_exhaustive]
    RequestStarted {
        /// The model, as `provider/name`.
        model: String,
        /// The number of the step, counting from 1 in each turn.
        step: u32,
    },
    /// More of the reply that is being written.
    #[non_exhaustive]
    TextDelta {
        /// What follows the text so far.
        text: String,
    },
    /// More of the model's reasoning.
    #[non_exhaustive]
    ReasoningDelta {
        /// What follows the reasoning so far.
        text: String,
    },
    /// The request failed and will be sent again. Discard the text that it streamed.
    #[non_exhaustive]
    #[serde(rename_all = "camelCase")]
    Retrying {
        /// The number of the attempt that failed, counting from 1.
        attempt: u32,
        /// The pause before the next attempt, in milliseconds.
        wait_ms: u64,
        /// Why it failed.
        error: String,
    },
    /// A whole reply.
    #[non_exhaustive]
    #[serde(rename_all = "camelCase")]
    Reply {
        /// All its text.
        text: String,
        /// The tools that it calls, in order.
        calls: Vec<Call>,
        /// The model, as `provider/name`.
        model: String,
        /// `None` if the provider reported none.
        usage: Option<Usage>,
        /// `None` if the price or the usage is unknown.
        cost_usd: Option<f64>,
    },
    /// A tool call is about to have its permission checked, and then to run.
    #[non_exhaustive]
    #[serde(rename_all = "camelCase")]
    ToolStarted {
        /// The [`Call::id`] in the reply that made the call.
        call_id: String,
        /// The tool's name.
        tool: String,
        /// One line on what the call does.
        summary: String,
    },
    /// A call has its result.
    #[non_exhaustive]
    #[serde(rename_all = "camelCase")]
    ToolFinished {
        /// The [`Call::id`] in the reply that made the call.
        call_id: String,
        /// The tool's name.
        tool: String,
        /// How it ended.
        status: CallStatus,
        /// What the model is told.
        text: String,
        /// How long it ran.
        duration_ms: u64,
        /// What it changed in a text file.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[cfg_attr(feature = "openapi", schema(nullable = false))]
        edit: Option<crate::Edit>,
        /// True for a denied call that ran until it met the sandbox.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        partly_ran: bool,
    },
    /// One line of progress from a subagent.
    #[non_exhaustive]
    #[serde(rename_all = "camelCase")]
    SubagentProgress {
        /// The subagent's session.
        agent_id: String,
        /// The kind of subagent.
        agent_type: String,
        /// The short name of its task.
        description: String,
        /// The line.
        text: String,
    },
    /// Contracts and checks are being judged.
    #[non_exhaustive]
    Verifying {},
    /// A contract or a check did not pass, and the model is asked to correct its work.
    #[non_exhaustive]
    Correction {
        /// The verdict on each contract.
        artifacts: Vec<ArtifactReport>,
        /// The verdict of each check.
        checks: Vec<CheckReport>,
    },
    /// An attempt failed, and the turn starts afresh.
    AttemptFailed(Box<crate::Attempt>),
    /// Something that a person should know.
    #[non_exhaustive]
    Notice {
        /// The message.
        text: String,
    },
    /// The last event of every turn.
    TurnFinished(Box<TurnReport>),
}

/// A tool call in a reply.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Call {
    /// Identifies the call. Its result has the same id.
    pub id: String,
    /// The tool's name.
    pub tool: String,
    /// The arguments as the model wrote them. They may not be valid JSON.
    pub arguments: String,
}

impl Call {
    #[doc(hidden)]
    pub fn of(call: &bowline_wire::ToolCall) -> Self {
        Self { id: call.id.clone(), tool: call.name.clone(), arguments: call.arguments.clone() }
    }
}

impl Event {
    #[doc(hidden)]
    pub fn progress(kind: EventKind) -> Self {
        Self { kind, turn: None, seq: None }
    }
}

/// Turns consecutive log entries into events, each with the id of its turn.
#[derive(Clone, Debug, Default)]
pub struct EventReader {
    turn: Option<String>,
}

impl EventReader {
    /// A reader for the entries that follow these, or `None` if no turn starts or ends among them.
    pub fn after(earlier: &[Entry]) -> Option<Self> {
        earlier.iter().rev().find_map(|entry| match &entry.record {
            Record::TurnStarted { turn, .. } => Some(Self { turn: Some(turn.clone()) }),
            Record::TurnFinished(_) => Some(Self::default()),
            _ => None,
        })
    }

    /// The turn that is open after the last entry that was read.
    pub fn turn(&self) -> Option<&str> {
        self.turn.as_deref()
    }

    /// The event for the next entry, or `None` for an entry that people do not see.
    pub fn read(&mut self, entry: &Entry) -> Option<Event> {
        let turn = match &entry.record {
            Record::TurnStarted { turn, .. } => Some(self.turn.insert(turn.clone()).clone()),
            Record::TurnFinished(report) => {
                self.turn = None;
                Some(report.turn.clone())
            }
            _ => self.turn.clone(),
        };
        Some(Event { kind: kind_of(&entry.record)?, turn, seq: Some(entry.seq) })
    }
}

/// The events of a log that follow the entry `after`, or with 0 all of them.
pub fn events_of(log: &[Entry], after: u64) -> impl Iterator<Item = Event> {
    let (earlier, later) = log.split_at(log.partition_point(|entry| entry.seq <= after));
    let mut reader = EventReader::after(earlier).unwrap_or_default();
    later.iter().filter_map(move |entry| reader.read(entry))
}

fn kind_of(record: &Record) -> Option<EventKind> {
    let kind = match record {
        Record::Setup { .. }
        | Record::Note { .. }
        | Record::Spend { .. }
        | Record::Delegated { .. }
        | Record::Projection(_)
        | Record::Fold(_)
        | Record::Summary(_)
        | Record::Hidden(_)
        | Record::Context { .. }
        | Record::HookAdditions { .. }
        | Record::Limits(_)
        | Record::RequirementsDropped
        | Record::AwaitingApproval { .. }
        | Record::Closed => return None,
        Record::Woken { source, text, .. } => EventKind::Woken { source: source.clone(), text: text.clone() },
        Record::TurnStarted { turn, origin, source, prompt, dropped, .. } => EventKind::TurnStarted {
            dropped: *dropped,
            turn: turn.clone(),
            origin: origin.clone(),
            source: source.clone(),
            prompt: prompt.clone(),
        },
        Record::TurnResumed { prompt } => EventKind::TurnResumed { prompt: prompt.clone() },
        Record::Interjected { id, prompt } => {
            EventKind::Interjected { id: id.clone(), prompt: prompt.clone() }
        }
        Record::Requirements(added) => EventKind::ContractsAdded {
            contracts: added.contracts.iter().map(|registered| registered.contract.clone()).collect(),
            checks: added.checks.iter().map(|registered| registered.check.command.clone()).collect(),
        },
        Record::Reply(reply) => EventKind::Reply {
            text: reply.text(),
            calls: reply.calls().map(Call::of).collect(),
            model: reply.model.clone(),
            usage: reply.usage,
            cost_usd: reply.cost_usd,
        },
        Record::ToolResult(result) => EventKind::ToolFinished {
            call_id: result.call_id.clone(),
            tool: result.tool.clone(),
            status: result.status,
            text: result.text.clone(),
            duration_ms: result.duration_ms,
            edit: result.edit.clone(),
            partly_ran: result.partly_ran,
        },
        Record::Verified(verdicts) => {
            EventKind::Correction { artifacts: verdicts.artifacts.clone(), checks: verdicts.checks.clone() }
        }
        Record::AttemptFailed(attempt) => EventKind::AttemptFailed(attempt.clone()),
        Record::Notice { text } => EventKind::Notice { text: text.clone() },
        Record::TurnFinished(report) => EventKind::TurnFinished(report.clone()),
    };
    Some(kind)
}

// The variants are public and may gain fields, so Bowline's other crates build them with these functions.
#[doc(hidden)]
impl EventKind {
    pub fn waiting(work: Vec<String>) -> Self {
        Self::Waiting { work }
    }

    pub fn request_started(model: String, step: u32) -> Self {
        Self::RequestStarted { model, step }
    }

    pub fn text_delta(text: String) -> Self {
        Self::TextDelta { text }
    }

    pub fn reasoning_delta(text: String) -> Self {
        Self::ReasoningDelta { text }
    }

    pub fn retrying(attempt: u32, wait_ms: u64, error: String) -> Self {
        Self::Retrying { attempt, wait_ms, error }
    }

    pub fn tool_started(call_id: String, tool: String, summary: String) -> Self {
        Self::ToolStarted { call_id, tool, summary }
    }

    pub fn subagent_progress(
        agent_id: String,
        agent_type: String,
        description: String,
        text: String,
    ) -> Self {
        Self::SubagentProgress { agent_id, agent_type, description, text }
    }

    pub fn verifying() -> Self {
        Self::Verifying {}
    }

    pub fn notice(text: String) -> Self {
        Self::Notice { text }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_event_names_its_turn_once_and_is_read_back_from_its_json() {
        let notice = json!({"type": "notice", "text": "Note"});
        let start = json!({"type": "turn_started", "turn": "t", "origin": "user", "prompt": "Go"});
        let end = json!(Record::TurnFinished(Box::new(crate::unstarted_report("s", "t"))));
        let entry = |(seq, record)| Entry {
            seq,
            at: jiff::Timestamp::UNIX_EPOCH,
            record: Record::deserialize(record).unwrap(),
        };
        let log: Vec<_> = (1..).zip([&notice, &start, &notice, &end, &notice]).map(entry).collect();
        let turns = [None, Some("t"), Some("t"), Some("t"), None];
        for after in 0..log.len() {
            for (event, turn) in events_of(&log, after as u64).zip(&turns[after..]) {
                let text = serde_json::to_string(&event).unwrap();
                assert_eq!(event.turn.as_deref(), *turn);
                assert_eq!(text.matches("\"turn\":").count(), turn.iter().count(), "{text}");
                assert_eq!(serde_json::from_str::<Event>(&text).unwrap(), event);
            }
        }
    }
}
