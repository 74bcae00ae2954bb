//! The records of a session's log.
//!
//! Their JSON is a stored format that every later version must read. Add variants and fields, but never
//! rename a stored one or change its meaning.

use bowline_wire::{Image, Part, StopReason, ToolCall, ToolSpec, Usage};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{FoldRecord, HiddenRecord, ProjectionRecord, RequestStats, SummaryRecord};
use crate::contract::{RegisteredRequirements, Verification};
use crate::{ContextEntry, RequestPatch, TurnReport};

/// One record and its place in a log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The entry's number. Entries are numbered from 1, without gaps.
    pub seq: u64,
    pub at: Timestamp,
    #[serde(flatten)]
    pub record: Record,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Record {
    /// The system prompt and the tools of every request from here on.
    Setup {
        system: String,
        tools: Vec<ToolSpec>,
    },
    TurnStarted {
        turn: String,
        origin: Origin,
        /// What woke the session, for an internal prompt.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        source: Option<String>,
        prompt: String,
        /// True if the prompt was refused or aborted before the turn began. No model ever sees such a prompt.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        dropped: bool,
        /// True for an internal prompt that a person arranged. It resets the count of internal turns in a
        /// row.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        standing: bool,
        /// When the prompt was sent, if another turn was running then.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        queued_at: Option<Timestamp>,
    },
    /// A turn was resumed after its process died. The person may have added a prompt.
    TurnResumed {
        prompt: Option<String>,
    },
    /// A person's message that joins the open turn.
    Interjected {
        /// The prompt's id, which the session must not accept again.
        id: String,
        prompt: String,
    },
    /// While this is true, the open turn waits for an approval, and none of its open calls has started.
    AwaitingApproval {
        is_waiting: bool,
    },
    /// An internal prompt that the open turn answers itself, in place of a new turn.
    Woken {
        /// The prompt's id, which the session must not accept again.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        id: Option<String>,
        source: String,
        text: String,
    },
    /// The limits that came with the open turn's task.
    #[serde(rename = "bounded")]
    Limits(crate::Limits),
    /// More requirements for the open turn, which are added to those that it has.
    #[serde(rename = "obligations")]
    Requirements(RegisteredRequirements),
    /// A person dropped the requirements that earlier turns had not met.
    RequirementsDropped,
    /// Text from the runtime that only the model sees.
    Note {
        kind: NoteKind,
        text: String,
    },
    /// Sets or clears a source's dynamic context.
    Context {
        source: String,
        entry: ContextEntry,
    },
    /// What hooks added to the request for the next reply. `context` has the numbers of the `Context` entries
    /// that were sent.
    #[serde(rename = "delivered")]
    HookAdditions {
        context: Vec<u64>,
        system: Option<String>,
        patch: RequestPatch,
    },
    /// The session was closed, which ends its dynamic context.
    Closed,
    /// The projection settings of the requests from here on.
    Projection(Box<ProjectionRecord>),
    Fold(FoldRecord),
    Summary(SummaryRecord),
    Hidden(Box<HiddenRecord>),
    Reply(ReplyRecord),
    ToolResult(ResultRecord),
    /// Tokens that were billed without a reply in the log, as for a failed request or a summary.
    Spend {
        model: String,
        usage: Usage,
        cost_usd: Option<f64>,
    },
    /// What a subagent has used, including its own subagents.
    Delegated {
        session: String,
        steps: u32,
        usage: Usage,
        cost_usd: Option<f64>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        denied: Vec<crate::DeniedCall>,
    },
    /// A failed verification, after which the model was asked for a correction.
    Verified(Verification),
    /// An attempt failed, and the turn will start afresh. The next `Summary` begins the next attempt.
    AttemptFailed(Box<crate::Attempt>),
    /// Text from the runtime that only people see.
    Notice {
        text: String,
    },
    TurnFinished(Box<TurnReport>),
}

impl Record {
    /// Whether it starts a turn, or adds a person's words to one.
    pub fn is_prompt(&self) -> bool {
        matches!(
            self,
            Self::TurnStarted { .. } | Self::TurnResumed { prompt: Some(_) } | Self::Interjected { .. }
        )
    }

    /// The text that this record adds to a request as a user message, if any.
    pub fn user_text(&self) -> Option<&str> {
        match self {
            Self::TurnStarted { prompt: text, origin: Origin::User, dropped: false, .. }
            | Self::TurnResumed { prompt: Some(text) }
            | Self::Interjected { prompt: text, .. }
            | Self::Note { text, .. } => Some(text),
            _ => None,
        }
    }
}

/// Who started a turn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[warn(missing_docs)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Origin {
    /// A person, or a program acting for one.
    User,
    /// The runtime, as when background work ended or a schedule came due.
    Internal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoteKind {
    /// Tells the model what it must deliver.
    Contracts,
    /// Tells the model what did not pass.
    Correction,
    /// Asks for the rest of a reply that ran out of output tokens.
    Continuation,
    /// What a prompt stands for: a slash command's text, or an internal prompt in its wrapper.
    Expansion,
    /// A Stop hook's reason to go on.
    StopHook,
    /// Tells the model about its own replies or its workspace: that it is stuck, or that its work was stopped or undone.
    Warning,
    /// Tells the model that it printed a tool call as text, which ran nothing.
    PrintedCall,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReplyRecord {
    /// The model that replied, as `provider/name`.
    pub model: String,
    pub parts: Vec<Part>,
    pub stop: StopReason,
    pub usage: Option<Usage>,
    pub cost_usd: Option<f64>,
    pub binding: ReasoningBinding,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<RequestStats>,
}

impl ReplyRecord {
    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.parts.iter().filter_map(Part::call)
    }

    pub fn text(&self) -> String {
        self.parts.iter().filter_map(Part::text).collect()
    }

    pub fn has_reasoning(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::Reasoning(_)))
    }
}

/// The request that a reply's reasoning belongs to. Some providers accept reasoning back only if everything
/// before it is unchanged, and this is how a later request can tell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReasoningBinding {
    /// A fingerprint of the request. It is `None` if no later request can start with the same content.
    pub prefix: Option<u64>,
    /// The number of the newest entry whose reasoning was in the request.
    pub follows: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ResultRecord {
    pub call_id: String,
    pub tool: String,
    pub status: CallStatus,
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    pub duration_ms: u64,
    /// What the call changed in a text file. Only people see it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edit: Option<crate::Edit>,
    /// True for a denied call that ran until it met the sandbox.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub partly_ran: bool,
}

impl ResultRecord {
    pub fn new(call: &ToolCall, status: CallStatus, text: impl Into<String>) -> Self {
        let call_id = call.id.clone();
        let tool = call.name.clone();
        Self {
            call_id,
            tool,
            status,
            text: text.into(),
            images: Vec::new(),
            duration_ms: 0,
            edit: None,
            partly_ran: false,
        }
    }
}

/// How a tool call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[warn(missing_docs)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum CallStatus {
    /// It ran and succeeded.
    Succeeded,
    /// It ran and failed, or could not be understood.
    Failed,
    /// A permission or a person stopped it.
    Denied,
    /// The turn ended before it started.
    NotRun,
    /// It was cut short, and may have had its effect.
    Interrupted,
}

impl CallStatus {
    #[doc(hidden)]
    pub fn is_error(self) -> bool {
        self != Self::Succeeded
    }
}
