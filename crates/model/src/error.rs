//! The error of a model call, worded for the person who has to fix it.

use std::fmt;
use std::time::Duration;

use bowline_wire::{DecodeError, Fault, FaultKind, Usage};
use reqwest::header::{HeaderMap, LOCATION};

use crate::{Model, TransportError, requested_wait};

/// The most that an error shows of a provider's message.
const MAX_DETAIL_CHARS: usize = 600;

/// A failed attempt to get a reply. Its text holds no key, but quotes the provider, who may quote the prompt.
/// So do not log the text at `info` or above: log [`ModelError::kind`] and [`ModelError::status`].
#[derive(Clone, Debug)]
pub struct ModelError(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    model: String,
    detail: String,
    status: Option<u16>,
    retry_after: Option<Duration>,
    /// The `x-should-retry` header, which outranks the status.
    should_retry: Option<bool>,
    usage: Option<Usage>,
    attempts: u32,
    connect_timed_out: bool,
}

/// The kinds of failure that call for different handling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The key is missing or wrong, or may not use this model.
    Auth,
    RateLimited,
    /// The account is out of credit.
    Quota,
    /// The provider is overloaded or broken.
    Unavailable,
    /// There was no connection, it fell silent, or the stream was cut.
    Network,
    /// The provider has no such model or route.
    NotFound,
    /// The request does not fit the model's window.
    ContextOverflow,
    /// The provider refuses the reasoning that was replayed.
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
    /// The answer is not in the format of the model's API, or is over a limit.
    Protocol,
}

impl ModelError {
    fn new(kind: ErrorKind, model: &Model, detail: &str) -> Self {
        // Redact before cutting, because a cut could leave half a key that no longer matches. Control characters
        // go too, because they could send commands to a terminal.
        let redacted = model.endpoint().redact(detail).replace(char::is_control, " ");
        let mut detail = redacted.split_whitespace().collect::<Vec<_>>().join(" ");
        if let Some((end, _)) = detail.char_indices().nth(MAX_DETAIL_CHARS) {
            detail.replace_range(end.., "…");
        }
        Self(Box::new(Details {
            kind,
            model: model.id().to_owned(),
            detail,
            status: None,
            retry_after: None,
            should_retry: None,
            usage: None,
            attempts: 1,
            connect_timed_out: false,
        }))
    }

    /// The provider answered with an error document, or with a redirect.
    pub(crate) fn from_status(model: &Model, status: u16, headers: &HeaderMap, fault: &Fault) -> Self {
        let mut this = if (300..400).contains(&status) {
            // The query is left out because it may hold credentials.
            let location = header(headers, LOCATION.as_str()).and_then(|url| url.split('?').next());
            let place = location.unwrap_or("another address");
            let detail =
                format!("it redirects to {place}, and keys follow no redirect; correct the base URL");
            Self::new(ErrorKind::Protocol, model, &detail)
        } else {
            Self::from_fault(model, fault)
        };
        this.0.status = Some(status);
        this.0.retry_after = requested_wait::in_headers(headers).or(this.0.retry_after);
        this.0.should_retry =
            header(headers, "x-should-retry").and_then(|value| value.to_lowercase().parse().ok());
        this
    }

    /// The provider reported an error, in a document or inside its stream.
    pub(crate) fn from_fault(model: &Model, fault: &Fault) -> Self {
        let kind = match fault.kind {
            FaultKind::Auth => ErrorKind::Auth,
            FaultKind::RateLimited => ErrorKind::RateLimited,
            FaultKind::Quota => ErrorKind::Quota,
            FaultKind::Unavailable => ErrorKind::Unavailable,
            FaultKind::NotFound => ErrorKind::NotFound,
            FaultKind::ContextOverflow => ErrorKind::ContextOverflow,
            FaultKind::ThinkingRejected => ErrorKind::ThinkingRejected,
            FaultKind::ImagesRejected => ErrorKind::ImagesRejected,
            FaultKind::RolesRejected => ErrorKind::RolesRejected,
            FaultKind::ReasoningSummaryRejected => ErrorKind::ReasoningSummaryRejected,
            FaultKind::BadEnding => ErrorKind::BadEnding,
            FaultKind::InvalidRequest => ErrorKind::InvalidRequest,
        };
        let mut this = Self::new(kind, model, &fault.message);
        this.0.retry_after = requested_wait::in_fault(fault);
        this
    }

    pub(crate) fn from_transport(model: &Model, error: &TransportError) -> Self {
        let is_permanent = matches!(error, TransportError::TooLarge(_) | TransportError::Setup(_));
        let kind = if is_permanent { ErrorKind::Protocol } else { ErrorKind::Network };
        let mut this = Self::new(kind, model, &format!("{}: {error}", model.base_url()));
        this.0.connect_timed_out = matches!(error, TransportError::ConnectTimeout);
        this
    }

    pub(crate) fn from_decode(model: &Model, error: &DecodeError) -> Self {
        match error {
            DecodeError::Provider(fault) => Self::from_fault(model, fault),
            DecodeError::Truncated => Self::new(ErrorKind::Network, model, &error.to_string()),
            DecodeError::Malformed(_) | DecodeError::TooLarge => {
                let detail = format!("{error}; expected the {} API at {}", model.dialect(), model.base_url());
                Self::new(ErrorKind::Protocol, model, &detail)
            }
        }
    }

    pub(crate) fn with_usage(mut self, usage: Usage) -> Self {
        self.0.usage = Some(usage);
        self
    }

    pub(crate) fn with_attempts(mut self, attempts: u32) -> Self {
        self.0.attempts = attempts;
        self
    }

    pub(crate) fn connect_timed_out(&self) -> bool {
        self.0.connect_timed_out
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The HTTP status, if the provider answered with an error document.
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
        use ErrorKind::{BadEnding, Network, RateLimited, Unavailable};
        self.0.should_retry.unwrap_or(matches!(self.kind(), RateLimited | Unavailable | Network | BadEnding))
    }

    /// Whether the provider is only too busy, so that waiting is likely to help.
    pub fn is_busy(&self) -> bool {
        match self.kind() {
            ErrorKind::RateLimited => true,
            ErrorKind::Unavailable => {
                // An overload that interrupts a stream has no status.
                let says_so = self.0.detail.to_ascii_lowercase().contains("overloaded");
                matches!(self.status(), Some(503 | 529)) || says_so
            }
            _ => false,
        }
    }

    /// The number in OpenRouter's `can only afford N`.
    pub(crate) fn affordable_output_tokens(&self) -> Option<u32> {
        let (_, rest) = self.0.detail.split_once("can only afford ")?;
        rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    }

    /// Whether the fault lies with the model or its provider, not with the request.
    pub fn warrants_failover(&self) -> bool {
        !FAULTS_OF_REQUEST.contains(&self.kind())
    }

    /// Whether a text that quotes a model's error, such as a failed turn's reason, blames the request itself.
    pub fn blames_request(text: &str) -> bool {
        FAULTS_OF_REQUEST.iter().any(|kind| text.contains(kind.words()))
    }
}

const FAULTS_OF_REQUEST: [ErrorKind; 4] = [
    ErrorKind::ContextOverflow,
    ErrorKind::ThinkingRejected,
    ErrorKind::ImagesRejected,
    ErrorKind::InvalidRequest,
];

impl ErrorKind {
    /// What follows the name of the model in an error.
    fn words(self) -> &'static str {
        match self {
            Self::Auth => "refused access; check the API key",
            Self::RateLimited => "is rate limited",
            Self::Quota => "has no credit or quota left",
            Self::Unavailable => "is unavailable",
            Self::Network => "had a connection failure",
            Self::NotFound => "was not found; check the model's name, the base URL and the API",
            Self::ContextOverflow => "has too small a context window for this request",
            Self::ThinkingRejected => "refused its earlier reasoning",
            Self::ImagesRejected => "refused an image",
            Self::RolesRejected => "refused the order of the messages",
            Self::ReasoningSummaryRejected => "refused to summarise its reasoning",
            Self::BadEnding => "did not finish its reply",
            Self::InvalidRequest => "refused the request",
            Self::Protocol => "gave no usable answer",
        }
    }
}

impl fmt::Display for ModelError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { kind, model, detail, status, attempts, .. } = &*self.0;
        write!(f, "{model} {}", kind.words())?;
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

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}
