//! Errors in each dialect's own shape.

use serde_json::{Value, json};

use crate::{Dialect, Fault};

/// The body of an HTTP error.
pub fn error_body(dialect: Dialect, status: u16, message: &str) -> String {
    let error = error(dialect, status, message);
    match dialect {
        Dialect::Messages => json!({"type": "error", "error": error}),
        Dialect::Chat | Dialect::Responses => json!({"error": error}),
    }
    .to_string()
}

fn error(dialect: Dialect, status: u16, message: &str) -> Value {
    let (anthropic, openai, code) = match status {
        401 => ("authentication_error", "invalid_request_error", "invalid_api_key"),
        403 => ("permission_error", "invalid_request_error", "permission_denied"),
        413 => ("request_too_large", "invalid_request_error", "request_too_large"),
        429 => ("rate_limit_error", "rate_limit_error", "rate_limit_exceeded"),
        529 => ("overloaded_error", "server_error", "server_error"),
        500.. => ("api_error", "server_error", "server_error"),
        _ => ("invalid_request_error", "invalid_request_error", "invalid_request"),
    };
    match dialect {
        Dialect::Messages => json!({"type": anthropic, "message": message}),
        Dialect::Chat | Dialect::Responses => {
            json!({"message": message, "type": openai, "param": null, "code": code})
        }
    }
}

/// The events that carry an HTTP error once a stream has begun. Clients match on the provider's wording.
pub(super) fn events(dialect: Dialect, status: u16, body: &[u8], mut head: Value) -> Vec<Value> {
    let given = serde_json::from_slice::<Value>(body).unwrap_or_default();
    let usual = || error(dialect, status, &Fault::from_response(status, body).message);
    let error = if given["error"]["message"].is_string() { given["error"].clone() } else { usual() };
    match dialect {
        Dialect::Chat => vec![json!({"error": error})],
        Dialect::Messages => vec![json!({"type": "error", "error": error})],
        // The SDKs raise on the first of these, and Codex reads the second.
        Dialect::Responses => {
            let code = if error["code"].is_string() { error["code"].clone() } else { usual()["code"].take() };
            head["status"] = "failed".into();
            head["error"] = json!({"code": code, "message": error["message"]});
            vec![
                json!({"type": "error", "code": code, "message": error["message"], "param": null, "error": error}),
                json!({"type": "response.failed", "response": head}),
            ]
        }
    }
}
