//! How a turn ended.
#![warn(missing_docs)]

use std::fmt;

use bowline_wire::Usage;
use serde::{Deserialize, Serialize};

use crate::Change;
use crate::contract::{ArtifactReport, CheckReport};

/// How a turn ended. Every turn has exactly one outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Outcome {
    /// The model stopped, and every required contract and check passed.
    Completed,
    /// A provider or the runtime failed.
    Failed,
    /// A required contract or a check did not pass, and corrections did not help.
    ArtifactsFailed,
    /// A hook stopped the turn.
    Blocked,
    /// The turn used up its steps, its budget or its time.
    LimitReached,
    /// A person stopped the turn.
    Aborted,
    /// The model said that it cannot do the task.
    GaveUp,
}

impl Outcome {
    /// The status that `bowline run` exits with.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Completed => 0,
            Self::Failed => 1,
            Self::ArtifactsFailed => 3,
            Self::Blocked => 4,
            Self::LimitReached => 5,
            Self::GaveUp => 6,
            Self::Aborted => 130,
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// The result of a finished turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Report))]
pub struct TurnReport {
    /// How it ended.
    pub outcome: Outcome,
    /// Why the turn did not complete. It is absent for a completed turn.
    pub reason: Option<String>,
    /// The session's id.
    pub session: String,
    /// The turn's id.
    pub turn: String,
    /// The text of the model's last reply.
    pub answer: String,
    /// The answer as JSON, if the task had an output schema and the turn completed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<serde_json::Value>,
    /// The verdict on each contract.
    pub artifacts: Vec<ArtifactReport>,
    /// The verdict of each check.
    pub checks: Vec<CheckReport>,
    /// The files that the turn changed, sorted by path. At most 1,000 are listed.
    #[serde(default)]
    #[cfg_attr(feature = "openapi", schema(required))]
    pub changes: Vec<Change>,
    /// The calls that a permission, a hook or a person stopped, including those of subagents. At most 50 are listed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub denied: Vec<DeniedCall>,
    /// What else a person should know about the result, in sentences.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remarks: Vec<String>,
    /// The id of the commit that holds the checked files, if the task asked for a branch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// The number of model replies, including those of subagents.
    pub steps: u32,
    /// How many times the model was asked to correct its deliverables.
    pub corrections: u32,
    /// Each attempt, the last included, if the task allowed more than one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<Attempt>,
    /// The model that replied last, as `provider/name`.
    pub model: Option<String>,
    /// Tokens billed, as the providers reported them.
    pub usage: Usage,
    /// The cost in US dollars. It is absent if a price or a token count is unknown.
    pub cost_usd: Option<f64>,
    /// What the whole session has used, this turn included. It is absent for a session's first turn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false))]
    pub session_total: Option<SessionTotal>,
    /// What projection saved, if anything.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(nullable = false))]
    pub estimated_saving: Option<Saving>,
    /// Time since the turn started or was last resumed.
    pub duration_ms: u64,
}

/// One of a turn's attempts at its task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Attempt {
    /// Its place among the attempts, counting from 1.
    pub number: u32,
    /// The model that replied last in it, as `provider/name`.
    pub model: Option<String>,
    /// How it ended.
    pub outcome: Outcome,
    /// Why it did not complete.
    pub reason: Option<String>,
    /// The verdict on each contract.
    pub artifacts: Vec<ArtifactReport>,
    /// The verdict of each check.
    pub checks: Vec<CheckReport>,
    /// The number of model replies in it.
    pub steps: u32,
    /// How many times the model was asked to correct its deliverables.
    pub corrections: u32,
    /// Tokens billed in it.
    pub usage: Usage,
    /// Its cost in US dollars. It is absent if a price or a token count is unknown.
    pub cost_usd: Option<f64>,
}

/// A tool call that was not allowed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct DeniedCall {
    /// The tool's name.
    pub tool: String,
    /// What was denied, and the flag that would allow it, if there is one.
    pub reason: String,
}

/// The report of a prompt that was aborted while it waited.
pub fn unstarted_report(session: &str, turn: &str) -> TurnReport {
    TurnReport {
        outcome: Outcome::Aborted,
        reason: Some("the turn was aborted before it started".to_owned()),
        session: session.to_owned(),
        turn: turn.to_owned(),
        answer: String::new(),
        output: None,
        attempts: Vec::new(),
        artifacts: Vec::new(),
        checks: Vec::new(),
        changes: Vec::new(),
        denied: Vec::new(),
        remarks: Vec::new(),
        commit: None,
        steps: 0,
        corrections: 0,
        model: None,
        usage: Usage::default(),
        cost_usd: Some(0.0),
        session_total: None,
        estimated_saving: None,
        duration_ms: 0,
    }
}

/// What all the turns of a session have used together. Each turn has limits of its own, so this can exceed them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct SessionTotal {
    /// The number of turns.
    pub turns: u32,
    /// Tokens billed, including those of subagents.
    pub usage: Usage,
    /// The cost in US dollars. It is absent if a price or a token count is unknown.
    pub cost_usd: Option<f64>,
}

/// An estimate of what projection took off a turn's input bill, at cache prices and after recalls.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Saving {
    /// The saving as a share of the input bill without projection, from 1 to 100.
    pub percent: u8,
    /// The saving in US dollars. It is absent if a price is unknown.
    pub cost_usd: Option<f64>,
    /// True in shadow mode, where nothing is shortened and the figures say what projection would have saved.
    pub shadow: bool,
}
