//! The one JSON shape of every error response, and the status and code for each kind of failure.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use bowline_core::store::{NoFunds, StoreError};
use serde::Serialize;
use utoipa::ToSchema;

use crate::error::{HubError, Reason, Refusal};

/// Messages can quote the client's own text, so they are cut at this length.
const MAX_MESSAGE_BYTES: usize = 2048;

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Error)]
pub struct ApiError {
    #[serde(skip)]
    status: StatusCode,
    error: Problem,
    /// What the diagnostic log says in place of the message, if that is unsafe to log or withholds the cause.
    #[serde(skip)]
    log_text: Option<String>,
}

/// Attached to a 5xx response, for the middleware that logs it together with the request's method and path.
#[derive(Clone)]
pub struct ServerFault {
    pub code: &'static str,
    pub cause: String,
}

#[derive(Debug, Serialize, ToSchema)]
struct Problem {
    /// A stable name for the kind of error, for programs.
    code: &'static str,
    /// What went wrong, for people.
    message: String,
    /// The field, parameter or header at fault, if one is.
    field: Option<String>,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &'static str, message: impl ToString) -> Self {
        let message = bowline_core::text::head(&message.to_string(), MAX_MESSAGE_BYTES).into_owned();
        Self { status, error: Problem { code, message, field: None }, log_text: None }
    }

    pub fn invalid(field: impl AsRef<str>, message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid", message).at(field)
    }

    pub fn forbidden(field: impl AsRef<str>, message: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, "forbidden", message).at(field)
    }

    pub fn not_found(field: impl AsRef<str>, message: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", message).at(field)
    }

    pub fn too_large(field: impl AsRef<str>, message: impl ToString) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message).at(field)
    }

    pub fn conflict(code: &'static str, message: impl ToString) -> Self {
        Self::new(StatusCode::CONFLICT, code, message)
    }

    pub fn internal(message: impl ToString) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", message)
    }

    /// For a client that may be anyone. Only the diagnostic log gets the cause, which holds the store's address.
    pub fn store_unreadable(error: impl ToString) -> Self {
        let response =
            Self::new(StatusCode::SERVICE_UNAVAILABLE, "store_unavailable", "the store cannot be read");
        Self { log_text: Some(error.to_string()), ..response }
    }

    /// Like [`Self::store_unreadable`].
    pub fn store_unwritable(cause: String) -> Self {
        let response =
            Self::new(StatusCode::SERVICE_UNAVAILABLE, "store_unavailable", "the store cannot be written");
        Self { log_text: Some(cause), ..response }
    }

    pub fn is_not_found(&self) -> bool {
        self.status == StatusCode::NOT_FOUND
    }

    pub fn is_forbidden(&self) -> bool {
        self.status == StatusCode::FORBIDDEN
    }

    pub fn is_server_error(&self) -> bool {
        self.status.is_server_error()
    }

    /// Names the field at fault.
    #[must_use]
    pub fn at(mut self, field: impl AsRef<str>) -> Self {
        self.error.field = Some(bowline_core::text::head(field.as_ref(), MAX_MESSAGE_BYTES).into_owned());
        self
    }
}

impl IntoResponse for ApiError {
    fn into_response(mut self) -> Response {
        let extra_header = match self.status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some((header::RETRY_AFTER, HeaderValue::from(1)))
            }
            _ => None,
        };
        let fault = self.status.is_server_error().then(|| {
            let cause = self.log_text.take().unwrap_or_else(|| self.error.message.clone());
            Extension(ServerFault { code: self.error.code, cause })
        });
        (self.status, extra_header.map(|header| [header]), fault, Json(self)).into_response()
    }
}

impl From<HubError> for ApiError {
    fn from(error: HubError) -> Self {
        let log_text = Some(error.log_text());
        let response = match error {
            HubError::Invalid { field, cause } => Self::invalid(field, cause),
            HubError::Forbidden { field, cause } => Self::forbidden(field, cause),
            HubError::NoSession(_) => Self::not_found("id", error),
            HubError::CannotOpen(_) => Self::conflict("cannot_open", error),
            HubError::Full(_) => Self::new(StatusCode::TOO_MANY_REQUESTS, "too_many_sessions", error),
            HubError::ShuttingDown => Self::new(StatusCode::SERVICE_UNAVAILABLE, "shutting_down", error),
            HubError::Internal(_) => Self::internal(error),
            HubError::Unreachable(_) => Self::new(StatusCode::SERVICE_UNAVAILABLE, "node_unreachable", error),
            HubError::NoFunds(NoFunds::Revoked(_)) => Self::conflict("token_revoked", error),
            HubError::NoFunds(_) => Self::new(StatusCode::PAYMENT_REQUIRED, "budget_spent", error),
            HubError::Refused(refusal) => refusal.into(),
            HubError::Store(StoreError::NotFound(id)) => HubError::NoSession(id).into(),
            HubError::Store(StoreError::NameTaken(_)) => Self::conflict("name_taken", error).at("name"),
            HubError::Store(StoreError::InvalidName(_)) => Self::invalid("name", error),
            HubError::Store(StoreError::Busy(_)) => Self::conflict("session_busy", error),
            HubError::Store(StoreError::BadEntry { .. }) => Self::internal(error),
            HubError::Store(_) => Self::new(StatusCode::SERVICE_UNAVAILABLE, "store_unavailable", error),
        };
        Self { log_text, ..response }
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        HubError::Store(error).into()
    }
}

impl From<Refusal> for ApiError {
    fn from(Refusal { reason, message }: Refusal) -> Self {
        match reason {
            Reason::QueueFull => Self::new(StatusCode::TOO_MANY_REQUESTS, "queue_full", message),
            Reason::Closed => Self::conflict("session_closed", message),
            Reason::EmptyPrompt => Self::invalid("prompt", message),
            Reason::PromptTooLong => Self::too_large("prompt", message),
            Reason::Limit => Self::invalid("limits.maxCostUsd", message),
            Reason::Contract => Self::invalid("contracts", message),
            Reason::StoreUnavailable => {
                Self::new(StatusCode::SERVICE_UNAVAILABLE, "store_unavailable", message)
            }
            Reason::Duplicate | Reason::Internal => Self::internal(message),
        }
    }
}

impl From<tokio::task::JoinError> for ApiError {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::internal(error)
    }
}
