//! The one error of a model call.

use std::fmt;
use std::time::Duration;

use bowline_wire::{DecodeError, Fault, FaultKind, Usage};

use crate::{Model, TransportError};

/// The most that an error shows of a provider's words.
const MAX_DETAIL_CHARS: usize = 600;

/// What went wrong, as far as it changes what to do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The key is missing, wrong or not allowed this model.
    Auth,
    RateLimited,
    /// The account is out of credit.
    Quota,
    /// The provider is overloaded or broken.
    Unavailable,
    /// No connection, a silent one, or a stream that was cut.
    Network,
    /// No such model or route.
    NotFound,
    /// The request does not fit the model's window.
    ContextOverflow,
    /// The provider refuses the reasoning that was replayed.
    ThinkingRejected,
    InvalidRequest,
    /// The answer is not the dialect's, or is over a limit.
    Protocol,
}

/// A failed attempt to get a reply. It holds no key.
#[derive(Clone, Debug)]
pub struct ModelError(Box<Failure>);

#[derive(Clone, Debug)]
struct Failure {
    kind: ErrorKind,
    model: String,
    detail: String,
    status: Option<u16>,
    retry_after: Option<Duration>,
    usage: Option<Usage>,
    attempts: u32,
    connect_timed_out: bool,
}

impl ModelError {
    pub(crate) fn new(kind: ErrorKind, model: &Model, detail: &str) -> Self {
        // Scrubbing comes before cutting, which could leave half a key; control characters could steer a terminal.
        let scrubbed = model.endpoint().scrub(detail).replace(char::is_control, " ");
        let mut detail = scrubbed.split_whitespace().collect::<Vec<_>>().join(" ");
        if let Some((end, _)) = detail.char_indices().nth(MAX_DETAIL_CHARS) {
            detail.replace_range(end.., "…");
        }
        Self(Box::new(Failure {
            kind,
            model: model.id().to_owned(),
            detail,
            status: None,
            retry_after: None,
            usage: None,
            attempts: 1,
            connect_timed_out: false,
        }))
    }

    /// The provider said no, with an HTTP status or inside its stream.
    pub fn from_fault(model: &Model, fault: &Fault) -> Self {
        let kind = match fault.kind {
            FaultKind::Auth => ErrorKind::Auth,
            FaultKind::RateLimited => ErrorKind::RateLimited,
            FaultKind::Quota => ErrorKind::Quota,
            FaultKind::Unavailable => ErrorKind::Unavailable,
            FaultKind::NotFound => ErrorKind::NotFound,
            FaultKind::ContextOverflow => ErrorKind::ContextOverflow,
            FaultKind::ThinkingRejected => ErrorKind::ThinkingRejected,
            FaultKind::InvalidRequest => ErrorKind::InvalidRequest,
        };
        Self::new(kind, model, &fault.message)
    }

    pub fn from_transport(model: &Model, error: &TransportError) -> Self {
        let lasting = matches!(error, TransportError::TooLarge(_) | TransportError::Setup(_));
        let kind = if lasting { ErrorKind::Protocol } else { ErrorKind::Network };
        let mut this = Self::new(kind, model, &format!("{}: {error}", model.base_url()));
        this.0.connect_timed_out = matches!(error, TransportError::ConnectTimeout);
        this
    }

    pub fn from_decode(model: &Model, error: &DecodeError) -> Self {
        match error {
            DecodeError::Provider(fault) => Self::from_fault(model, fault),
            DecodeError::Cut => Self::new(ErrorKind::Network, model, &error.to_string()),
            DecodeError::Malformed(_) | DecodeError::TooLarge => {
                let detail = format!("{error}; expected the {} API at {}", model.dialect(), model.base_url());
                Self::new(ErrorKind::Protocol, model, &detail)
            }
        }
    }

    pub(crate) fn with_status(mut self, status: u16, retry_after: Option<Duration>) -> Self {
        (self.0.status, self.0.retry_after) = (Some(status), retry_after);
        self
    }

    pub(crate) fn billed(mut self, usage: Option<Usage>) -> Self {
        if let Some(usage) = usage {
            *self.0.usage.get_or_insert_default() += usage;
        }
        self
    }

    pub(crate) fn after_attempts(mut self, attempts: u32) -> Self {
        self.0.attempts = attempts;
        self
    }

    pub(crate) fn connect_timed_out(&self) -> bool {
        self.0.connect_timed_out
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The HTTP status, when that is what failed.
    pub fn status(&self) -> Option<u16> {
        self.0.status
    }

    /// How long the provider asked us to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    /// The tokens reported by this attempt and the failed ones before it.
    pub fn usage(&self) -> Option<Usage> {
        self.0.usage
    }

    /// Whether the same request to the same model may yet succeed.
    pub fn is_retryable(&self) -> bool {
        matches!(self.kind(), ErrorKind::RateLimited | ErrorKind::Unavailable | ErrorKind::Network)
    }

    /// Whether the fault lies with the model or its provider, not with the request.
    pub fn warrants_failover(&self) -> bool {
        !matches!(
            self.kind(),
            ErrorKind::ContextOverflow | ErrorKind::ThinkingRejected | ErrorKind::InvalidRequest
        )
    }
}

impl fmt::Display for ModelError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Failure { kind, model, detail, status, attempts, .. } = &*self.0;
        let what = match kind {
            ErrorKind::Auth => "refused access; check the API key",
            ErrorKind::RateLimited => "is rate limited",
            ErrorKind::Quota => "has no credit or quota left",
            ErrorKind::Unavailable => "is unavailable",
            ErrorKind::Network => "had a connection failure",
            ErrorKind::NotFound => "was not found; check the model's name, the base URL and the API",
            ErrorKind::ContextOverflow => "has too small a context window for this request",
            ErrorKind::ThinkingRejected => "refused its earlier reasoning",
            ErrorKind::InvalidRequest => "refused the request",
            ErrorKind::Protocol => "gave no usable answer",
        };
        write!(f, "{model} {what}")?;
        match (status, attempts) {
            (Some(status), 1) => write!(f, " (HTTP {status})")?,
            (Some(status), _) => write!(f, " (HTTP {status}, {attempts} attempts)")?,
            (None, 1) => {}
            (None, _) => write!(f, " ({attempts} attempts)")?,
        }
        if detail.is_empty() { Ok(()) } else { write!(f, ": {detail}") }
    }
}

impl std::error::Error for ModelError {}
