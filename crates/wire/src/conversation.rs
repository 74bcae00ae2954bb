//! The pieces of a conversation, in no particular dialect.
//!
//! Session logs store these, so their serialised form is part of the stored format.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Usage;

/// A tool as the model is told about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[warn(missing_docs)]
pub struct ToolSpec {
    /// The name that calls use.
    pub name: String,
    /// What it does and when to use it.
    pub description: String,
    /// A JSON Schema for its input.
    pub parameters: Value,
}

/// An image in a tool's result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[warn(missing_docs)]
pub struct Image {
    /// Such as `image/png`.
    pub media_type: String,
    /// The file's bytes.
    pub base64: String,
}

/// A model's request to run a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Unique within its reply, but some providers repeat ids across replies.
    pub id: String,
    pub name: String,
    /// The text that the model wrote, which may not be valid JSON.
    pub arguments: String,
    /// Provider fields that must come back with the call, such as Gemini's thought signature.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub native: Option<Value>,
}

/// A model's reasoning.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reasoning {
    /// What a person may read of it; often empty.
    pub text: String,
    /// The provider's own form, replayed unchanged and only to the model that wrote it.
    pub native: Value,
}

/// One piece of a reply, in the order that the model produced it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Part {
    Text {
        text: String,
        /// Provider fields that must come back with the text, such as a Responses item's `phase`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        native: Option<Value>,
    },
    Reasoning(Reasoning),
    Call(ToolCall),
}

impl Part {
    pub fn text(&self) -> Option<&str> {
        if let Self::Text { text, .. } = self { Some(text) } else { None }
    }

    pub fn call(&self) -> Option<&ToolCall> {
        if let Self::Call(call) = self { Some(call) } else { None }
    }
}

/// Why a model stopped writing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    /// It finished, with or without tool calls.
    Finished,
    /// It ran out of output tokens, so its last call may be incomplete.
    OutputLimit,
    /// The model or the provider's filter declined.
    Refused,
}

/// One whole generation.
#[derive(Clone, Debug, PartialEq)]
pub struct Reply {
    pub parts: Vec<Part>,
    pub stop: StopReason,
    /// `None` when the provider reported none.
    pub usage: Option<Usage>,
    /// The model that the provider says answered.
    pub model: Option<String>,
}
