//! JSON-RPC 2.0 messages. The protocol's own connection type is not used, because its queues have no bound.

use agent_client_protocol_schema::v1::{Error, ErrorCode, RequestId};
use bowline_core::store::StoreError;
use bowline_core::text::head;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::error::{HubError, Reason, Refusal};
use crate::json_size::count_values;

/// Errors can quote the client's own text, so they are cut at this length.
const MAX_ERROR_BYTES: usize = 2048;

/// One message from the client.
pub enum Incoming {
    Request {
        id: RequestId,
        method: String,
        params: Value,
    },
    Notification {
        method: String,
        params: Value,
    },
    /// The client's answer to a request. `result` is `None` if it answered with an error.
    Response {
        id: RequestId,
        result: Option<Value>,
    },
}

impl Incoming {
    /// Parses a frame. The error is the whole JSON-RPC message to send back.
    pub fn parse(frame: &[u8]) -> Result<Self, String> {
        let invalid = |id: &Option<RequestId>, cause: &str| {
            failure(id.as_ref().unwrap_or(&RequestId::Null), &error(ErrorCode::InvalidRequest, cause))
        };
        count_values(frame).map_err(|cause| invalid(&None, &cause.to_string()))?;
        let mut fields = match serde_json::from_slice(frame.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(frame)) {
            Ok(Value::Object(fields)) => fields,
            Ok(_) => return Err(invalid(&None, "a message must be one JSON object; batches are not taken")),
            Err(cause) => {
                let cause = error(ErrorCode::ParseError, format!("the message is not JSON: {cause}"));
                return Err(failure(&RequestId::Null, &cause));
            }
        };
        let id = fields.remove("id").map(serde_json::from_value).transpose();
        let id = id.map_err(|_| invalid(&None, "id must be a string or a whole number"))?;
        if fields.get("jsonrpc").and_then(Value::as_str) != Some("2.0") {
            return Err(invalid(&id, "jsonrpc must be \"2.0\""));
        }
        let params = fields.remove("params").filter(|params| !params.is_null()).unwrap_or_else(|| json!({}));
        match (fields.remove("method"), id) {
            (Some(Value::String(method)), Some(id)) => Ok(Self::Request { id, method, params }),
            (Some(Value::String(method)), None) => Ok(Self::Notification { method, params }),
            (None, Some(id)) if fields.contains_key("error") => Ok(Self::Response { id, result: None }),
            (None, Some(id)) if fields.contains_key("result") => {
                Ok(Self::Response { id, result: fields.remove("result") })
            }
            (_, id) => Err(invalid(&id, "method must be a string")),
        }
    }
}

/// Reads a method's parameters. The error names the field.
pub fn params<T: DeserializeOwned>(params: Value) -> Result<T, Error> {
    serde_path_to_error::deserialize(params).map_err(invalid_params)
}

pub fn error(code: ErrorCode, cause: impl ToString) -> Error {
    Error::new(code.into(), head(&cause.to_string(), MAX_ERROR_BYTES))
}

pub fn invalid_params(cause: impl ToString) -> Error {
    error(ErrorCode::InvalidParams, cause)
}

/// The protocol's error for a failure of the hub. It logs those that are the server's fault.
pub fn hub_error(cause: impl Into<HubError>) -> Error {
    let cause = cause.into();
    let code = match cause {
        HubError::Invalid { .. }
        | HubError::Forbidden { .. }
        | HubError::Refused(Refusal {
            reason: Reason::EmptyPrompt | Reason::PromptTooLong | Reason::Limit | Reason::Contract,
            ..
        }) => ErrorCode::InvalidParams,
        HubError::NoSession(_) => ErrorCode::ResourceNotFound,
        HubError::Internal(_)
        | HubError::Unreachable(_)
        | HubError::Store(
            StoreError::Unavailable { .. }
            | StoreError::Full { .. }
            | StoreError::Locked { .. }
            | StoreError::BadEntry { .. },
        ) => {
            tracing::warn!(error = cause.log_text(), "an ACP request failed");
            ErrorCode::InternalError
        }
        _ => ErrorCode::InternalError,
    };
    error(code, cause)
}

pub fn success(id: &RequestId, result: impl Serialize) -> String {
    json!({"jsonrpc": "2.0", "id": id, "result": result}).to_string()
}

pub fn failure(id: &RequestId, error: &Error) -> String {
    json!({"jsonrpc": "2.0", "id": id, "error": error}).to_string()
}

pub fn request(id: &str, method: &str, params: impl Serialize) -> String {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string()
}

pub fn notification(method: &str, params: impl Serialize) -> String {
    json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string()
}
