//! Classifies a provider's error by its HTTP status and its wording, so that callers can decide whether to
//! retry.

use serde_json::Value;

/// A provider's message is truncated to this length.
const MAX_MESSAGE_CHARS: usize = 64 << 10;

/// An error that a provider returned, as an HTTP response or as a stream event. The message can quote an API
/// key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub kind: FaultKind,
    pub message: String,
    /// The `retryDelay` in a Google error's details, such as `1.5s`.
    pub retry_delay: Option<String>,
}

/// The kinds of provider error that call for different handling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FaultKind {
    Auth,
    RateLimited,
    /// The account is out of credit, so waiting will not help.
    Quota,
    /// The provider is overloaded or broken.
    Unavailable,
    /// The model or the route does not exist.
    NotFound,
    ContextOverflow,
    /// The provider rejected reasoning that was sent back to it: the reasoning belongs to another
    /// conversation, or its signature is invalid.
    ThinkingRejected,
    /// The model takes no images, or cannot use one of those in the request.
    ImagesRejected,
    /// The model's chat template needs user and assistant messages to alternate.
    RolesRejected,
    /// The provider will not give summaries of the model's reasoning.
    ReasoningSummaryRejected,
    /// The generation stopped for a reason that is not a success, or that is unknown.
    BadEnding,
    InvalidRequest,
}

// Phrases that identify each kind of error. They are in lower case, like the text that they are searched in.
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
    "reduce the length of the messages",
    "exceeded model token limit",
    "range of input length",
    "prompt token count of",
    "prompt exceeds max length",
    "maximum allowed input length",
    "model_context_window_exceeded",
    "too large for model with",
];
const IMAGES: &[&str] = &[
    "support image",
    "support vision",
    "support multimodal",
    "image input is not supported",
    "image inputs are not supported",
    "images are not supported",
    "image_url is only supported",
    "unknown variant `image_url`",
    "not a multimodal model",
    "missing data required for image input",
    "could not process image",
    "unable to process input image",
    "invalid_image",
    "invalid image",
    "unsupported image",
    "image exceeds",
    "image dimensions exceed",
];
const ROLES: &[&str] = &["roles must alternate", "role 'user' after role 'tool'"];
const REASONING_SUMMARY: &[&str] =
    &["reasoning summaries", "reasoning.summary", "thinking.display", "thinking.adaptive.display"];
const QUOTA: &[&str] = &[
    "insufficient_quota",
    "credit balance",
    "insufficient balance",
    "billing_error",
    "billing_hard_limit",
    "you have reached your specified",
];
const NOT_FOUND: &[&str] =
    &["not_found", "invalid model", "unknown model", "not a valid model", "model not exist"];
const AUTH: &[&str] =
    &["authentication_error", "permission_error", "invalid_api_key", "api key not valid", "valid api key"];

impl Fault {
    pub(crate) fn new(kind: FaultKind, message: String) -> Self {
        Self { kind, message, retry_delay: None }
    }

    /// Classifies a response whose status is not a success.
    pub fn from_response(status: u16, body: &[u8]) -> Self {
        match serde_json::from_slice(body) {
            Ok(json) => Self::from_json(Some(status), &json),
            Err(_) => Self::classify(Some(status), "", &String::from_utf8_lossy(body)),
        }
    }

    pub(crate) fn from_json(status: Option<u16>, json: &Value) -> Self {
        // Gemini wraps its error in an array.
        let json = json.get(0).unwrap_or(json);
        let error = json.get("error").filter(|error| !error.is_null()).unwrap_or(json);
        let text = [error, &error["message"], &error["detail"]].into_iter().find_map(Value::as_str);
        let mut message = text.map_or_else(|| error.to_string(), str::to_owned);
        // OpenRouter puts the message of the upstream provider here.
        if let Some(raw) = error["metadata"]["raw"].as_str() {
            message = format!("{message}: {raw}");
        }
        let code = error["code"].as_u64().and_then(|code| u16::try_from(code).ok());
        let labels = format!("{} {} {}", error["type"], error["code"], error["status"]);
        let mut details = error["details"].as_array().into_iter().flatten();
        let retry_delay = details.find_map(|detail| detail["retryDelay"].as_str()).map(str::to_owned);
        let status = status.or(code.filter(|code| (400..600).contains(code)));
        Self { retry_delay, ..Self::classify(status, &labels, &message) }
    }

    /// `labels` holds the error's type, code and status fields, which are searched along with the message.
    fn classify(status: Option<u16>, labels: &str, message: &str) -> Self {
        let message: String = message.trim().chars().take(MAX_MESSAGE_CHARS).collect();
        let haystack = format!("{labels} {message}").to_ascii_lowercase();
        let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| haystack.contains(phrase));
        let kind = match status {
            _ if mentions(QUOTA) => FaultKind::Quota,
            Some(402) => FaultKind::Quota,
            Some(401 | 403) => FaultKind::Auth,
            // One request is larger than a whole minute's allowance, so waiting cannot help.
            Some(429) if mentions(&["request too large for"]) => FaultKind::ContextOverflow,
            Some(429) => FaultKind::RateLimited,
            _ if mentions(&["rate_limit", "resource_exhausted"]) => FaultKind::RateLimited,
            _ if mentions(THINKING) => FaultKind::ThinkingRejected,
            _ if mentions(OVERFLOW) => FaultKind::ContextOverflow,
            _ if mentions(IMAGES) => FaultKind::ImagesRejected,
            _ if mentions(ROLES) => FaultKind::RolesRejected,
            _ if mentions(REASONING_SUMMARY) => FaultKind::ReasoningSummaryRejected,
            Some(413) => FaultKind::ContextOverflow,
            Some(404 | 405) => FaultKind::NotFound,
            Some(408 | 409 | 425 | 500..) => FaultKind::Unavailable,
            _ if mentions(AUTH) => FaultKind::Auth,
            _ if mentions(NOT_FOUND) => FaultKind::NotFound,
            Some(_) => FaultKind::InvalidRequest,
            None if mentions(&["invalid_request", "invalid_prompt", "policy"]) => FaultKind::InvalidRequest,
            // Without a status the error came in a stream. The request was accepted, so the provider is at
            // fault.
            None => FaultKind::Unavailable,
        };
        Self::new(kind, message)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_status_and_the_wording_decide_the_kind() {
        for (status, body, kind) in [
            (429, r#"{"error":{"message":"Slow down"}}"#, FaultKind::RateLimited),
            (429, r#"{"error":{"message":"No","code":"insufficient_quota"}}"#, FaultKind::Quota),
            (429, "Too many tokens for your context window", FaultKind::RateLimited),
            (400, r#"{"error":{"message":"Prompt is too long"}}"#, FaultKind::ContextOverflow),
            (500, "the maximum context length is 8192", FaultKind::ContextOverflow),
            (400, "Invalid `signature` in `thinking` block", FaultKind::ThinkingRejected),
            (400, r#"[{"error":{"message":"API key not valid"}}]"#, FaultKind::Auth),
            (400, "Please reduce the length of the messages or completion.", FaultKind::ContextOverflow),
            (400, "Your request exceeded model token limit: 262144", FaultKind::ContextOverflow),
            (400, "Range of input length should be [1, 129024]", FaultKind::ContextOverflow),
            (400, "prompt token count of 140000 exceeds the limit of 128000", FaultKind::ContextOverflow),
            (400, "Prompt exceeds max length", FaultKind::ContextOverflow),
            (400, "Input length 9 exceeds the maximum allowed input length of 8", FaultKind::ContextOverflow),
            (429, "Request too large for gpt-4o on tokens per min (TPM)", FaultKind::ContextOverflow),
            (400, "You have reached your specified API usage limits.", FaultKind::Quota),
            (400, "this model does not support image input", FaultKind::ImagesRejected),
            (404, "No endpoints found that support image input", FaultKind::ImagesRejected),
            (500, "image input is not supported - hint: provide the mmproj", FaultKind::ImagesRejected),
            (500, "Conversation roles must alternate user/assistant", FaultKind::RolesRejected),
            (400, "Unexpected role 'user' after role 'tool'", FaultKind::RolesRejected),
            (403, "", FaultKind::Auth),
            (404, "<html>", FaultKind::NotFound),
            (400, "acme/large is not a valid model ID", FaultKind::NotFound),
            (529, "Overloaded", FaultKind::Unavailable),
            (422, r#"{"detail":"Unknown field"}"#, FaultKind::InvalidRequest),
        ] {
            assert_eq!(Fault::from_response(status, body.as_bytes()).kind, kind, "{status} {body}");
        }
    }

    #[test]
    fn an_error_in_a_stream_is_temporary_unless_it_says_otherwise() {
        let kind = |error| Fault::from_json(None, &json!({ "error": error })).kind;
        assert_eq!(kind(json!({"message": "Oops"})), FaultKind::Unavailable);
        assert_eq!(kind(json!({"message": "Oops", "code": 402})), FaultKind::Quota);
        assert_eq!(kind(json!({"type": "invalid_request_error"})), FaultKind::InvalidRequest);
    }

    #[test]
    fn the_message_includes_that_of_the_upstream_provider() {
        let body = br#"{"error":{"message":"Provider returned error","metadata":{"raw":"busy"}}}"#;
        assert_eq!(Fault::from_response(502, body).message, "Provider returned error: busy");
    }
}
