//! What the encoder must know about a model and its endpoint.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Dialect, Reply, Request, StopReason};

/// Responses refuses a lower output limit.
const MIN_RESPONSES_OUTPUT: u32 = 16;

/// One way in which endpoints or models of the same dialect differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quirk {
    /// Takes images.
    Vision,
    /// Takes `temperature`.
    Temperature,
    /// Takes `metadata`.
    Metadata,
    /// Takes `cache_control` or, on Responses, `prompt_cache_breakpoint`.
    CacheMarkers,
    /// Takes `prompt_cache_key`.
    CacheKey,
    /// Takes `thinking`, which turns reasoning on and off.
    Thinking,
    /// Chat: takes `stream_options`, without which most servers report no usage.
    StreamUsage,
    /// Chat: wants `max_completion_tokens` in place of `max_tokens`.
    MaxCompletionTokens,
    /// Chat: wants `reasoning_content` on every assistant message.
    ReasoningContent,
    /// Chat: wants a thought signature on the first call of every assistant message.
    ThoughtSignatures,
    /// Responses: can return its reasoning encrypted.
    EncryptedReasoning,
}

/// A set of quirks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Quirks(u32);

impl Quirks {
    /// What nearly every server of a dialect accepts.
    pub fn usual(dialect: Dialect) -> Self {
        let common = Self::default().with(Quirk::Vision).with(Quirk::Temperature).with(Quirk::Metadata);
        match dialect {
            Dialect::Chat => common.with(Quirk::StreamUsage),
            Dialect::Responses => common.with(Quirk::CacheKey).with(Quirk::EncryptedReasoning),
            Dialect::Messages => common.with(Quirk::CacheMarkers),
        }
    }

    pub fn has(self, quirk: Quirk) -> bool {
        self.0 & (1 << quirk as u32) != 0
    }

    #[must_use]
    pub fn with(mut self, quirk: Quirk) -> Self {
        self.set(quirk, true);
        self
    }

    pub fn set(&mut self, quirk: Quirk, on: bool) {
        self.0 = (self.0 & !(1 << quirk as u32)) | (u32::from(on) << quirk as u32);
    }
}

/// The model that a request is encoded for.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub dialect: Dialect,
    /// The name that the endpoint knows it by.
    pub model: String,
    pub max_output_tokens: u32,
    pub quirks: Quirks,
    /// The reasoning effort to ask for; the provider's default when `None`.
    pub effort: Option<String>,
    /// The lowest effort that the model accepts, when known.
    pub least_effort: Option<String>,
    /// Merged over the request's settings, table by table.
    pub extra_body: Map<String, Value>,
}

impl Target {
    /// A model with its dialect's usual quirks.
    pub fn new(dialect: Dialect, model: impl Into<String>, max_output_tokens: u32) -> Self {
        Self {
            dialect,
            model: model.into(),
            max_output_tokens,
            quirks: Quirks::usual(dialect),
            effort: None,
            least_effort: None,
            extra_body: Map::new(),
        }
    }

    /// The output limit that is sent for `request`.
    pub fn output_limit(&self, request: &Request<'_>) -> u32 {
        let least = if self.dialect == Dialect::Responses { MIN_RESPONSES_OUTPUT } else { 1 };
        request.max_output_tokens.unwrap_or(u32::MAX).min(self.max_output_tokens).max(least)
    }

    /// Why `reply` stopped. llama-server's Responses says `completed` even at the output limit.
    pub fn stop_reason(&self, request: &Request<'_>, reply: &Reply) -> StopReason {
        let at_limit = reply.usage.is_some_and(|usage| usage.output == u64::from(self.output_limit(request)));
        match (self.dialect, reply.stop) {
            (Dialect::Responses, StopReason::Finished) if at_limit => StopReason::OutputLimit,
            (_, stop) => stop,
        }
    }

    pub(crate) fn has(&self, quirk: Quirk) -> bool {
        self.quirks.has(quirk)
    }
}
