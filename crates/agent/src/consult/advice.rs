//! The helper's answer. It has no field in which to claim authority.

use bowline_wire::Usage;
use serde::Serialize;

/// Why there is no advice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    Busy,
    Cancelled,
    Timeout,
    StaleSource,
    InvalidQuestion,
    InvalidSource,
    InputTooLarge,
    ProviderError,
    ToolCall,
    EmptyOutput,
    OutputTooLarge,
    PermissionRequired,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Advice {
    #[serde(flatten)]
    provenance: Provenance,
    #[serde(flatten)]
    pub answer: Answer,
    pub requested_model: String,
    /// The provider's own name for what answered.
    pub actual_model: Option<String>,
    /// Of the snapshot that was asked about.
    pub digest: Option<String>,
    /// What this call is known to have been billed by now.
    pub usage: Usage,
    pub cost_usd: Option<f64>,
    pub cached: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Answer {
    Available {
        text: String,
        /// The model ran out of output tokens.
        partial: bool,
    },
    Unavailable {
        code: Code,
        /// The runtime's own words, never the provider's.
        detail: String,
    },
}

/// The same in every answer, whatever its text claims.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct Provenance {
    source: &'static str,
    owner_reply: bool,
    authority: &'static str,
}

impl Answer {
    pub(super) fn unavailable(code: Code, detail: impl Into<String>) -> Self {
        Self::Unavailable { code, detail: detail.into() }
    }
}

impl Advice {
    /// Advice that has cost nothing so far.
    pub(super) fn new(requested_model: &str, answer: Answer) -> Self {
        Self {
            provenance: Provenance { source: "helper_advice", owner_reply: false, authority: "none" },
            answer,
            requested_model: requested_model.to_owned(),
            actual_model: None,
            digest: None,
            usage: Usage::default(),
            cost_usd: Some(0.0),
            cached: false,
        }
    }

    /// The text and whether it is partial, or the code and its detail.
    pub fn outcome(&self) -> Result<(&str, bool), (Code, &str)> {
        match &self.answer {
            Answer::Available { text, partial } => Ok((text, *partial)),
            Answer::Unavailable { code, detail } => Err((*code, detail)),
        }
    }
}
