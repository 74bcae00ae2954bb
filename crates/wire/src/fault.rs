//! What a provider's error means.

use serde_json::Value;

/// The most that is kept of a provider's message.
const MAX_MESSAGE_CHARS: usize = 64 << 10;

/// The kinds of provider error that call for different handling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FaultKind {
    Auth,
    RateLimited,
    /// The account is out of credit, so waiting will not help.
    Quota,
    /// The provider is overloaded or broken.
    Unavailable,
    /// No such model or route.
    NotFound,
    ContextOverflow,
    /// Replayed reasoning is bound to another conversation, or its signature is refused.
    ThinkingRejected,
    InvalidRequest,
}

/// An error from a provider, as a response or as an event. The message may echo a key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub kind: FaultKind,
    pub message: String,
}

const THINKING: &[&str] = &[
    "bound to a different conversation",
    "invalid `signature` in `thinking`",
    "invalid signature in thinking",
    "`redacted_thinking` block",
    "thought signature",
    "thought_signature",
    "invalid_encrypted_content",
];
const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "maximum context length",
    "maximum prompt length",
    "context window",
    "context limit",
    "context size",
    "context length",
    "exceeds the maximum number of tokens",
    "request_too_large",
];
const QUOTA: &[&str] =
    &["insufficient_quota", "credit balance", "insufficient balance", "billing_error", "billing_hard_limit"];
const AUTH: &[&str] =
    &["authentication_error", "permission_error", "invalid_api_key", "api key not valid", "valid api key"];

impl Fault {
    /// Reads the body of a response whose status is not a success.
    pub fn from_response(status: u16, body: &[u8]) -> Self {
        match serde_json::from_slice(body) {
            Ok(json) => Self::from_json(Some(status), &json),
            Err(_) => Self::new(Some(status), "", &String::from_utf8_lossy(body)),
        }
    }

    pub(crate) fn from_json(status: Option<u16>, json: &Value) -> Self {
        // Gemini wraps its error in an array.
        let json = json.get(0).unwrap_or(json);
        let error = json.get("error").filter(|error| !error.is_null()).unwrap_or(json);
        let said = [error, &error["message"], &error["detail"]].into_iter().find_map(Value::as_str);
        let mut message = said.map_or_else(|| error.to_string(), str::to_owned);
        // OpenRouter puts the words of the provider behind it here.
        if let Some(raw) = error["metadata"]["raw"].as_str() {
            message = format!("{message}: {raw}");
        }
        let code = error["code"].as_u64().and_then(|code| u16::try_from(code).ok());
        let labels = format!("{} {} {}", error["type"], error["code"], error["status"]);
        Self::new(status.or(code.filter(|code| (400..600).contains(code))), &labels, &message)
    }

    fn new(status: Option<u16>, labels: &str, message: &str) -> Self {
        let message: String = message.trim().chars().take(MAX_MESSAGE_CHARS).collect();
        let words = format!("{labels} {message}").to_ascii_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
        let kind = match status {
            _ if says(QUOTA) => FaultKind::Quota,
            Some(402) => FaultKind::Quota,
            Some(401 | 403) => FaultKind::Auth,
            Some(429) => FaultKind::RateLimited,
            _ if says(&["rate_limit", "resource_exhausted"]) => FaultKind::RateLimited,
            _ if says(THINKING) => FaultKind::ThinkingRejected,
            _ if says(OVERFLOW) => FaultKind::ContextOverflow,
            Some(413) => FaultKind::ContextOverflow,
            Some(404 | 405) => FaultKind::NotFound,
            Some(408 | 409 | 425 | 500..) => FaultKind::Unavailable,
            _ if says(AUTH) => FaultKind::Auth,
            _ if says(&["not_found"]) => FaultKind::NotFound,
            Some(_) => FaultKind::InvalidRequest,
            None if says(&["invalid_request", "invalid_prompt", "policy"]) => FaultKind::InvalidRequest,
            // The request had been accepted, so the trouble is the provider's.
            None => FaultKind::Unavailable,
        };
        Self { kind, message }
    }
}
