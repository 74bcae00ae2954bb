//! Where a model's requests go, and the secrets that go with them.

use bowline_wire::Dialect;
use reqwest::Url;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, USER_AGENT};

use crate::is_placeholder_key;

/// Shorter secrets are not redacted. The dummy key `x` of a local server would match ordinary words.
const MIN_SECRET_LENGTH: usize = 6;

/// The URL and headers of a model's requests.
#[derive(Clone)]
pub struct Endpoint {
    url: Url,
    base_url: String,
    headers: HeaderMap,
    /// The credentials in `url` and `headers`, to be redacted from error messages.
    secrets: Vec<String>,
}

impl Endpoint {
    /// Adds the dialect's path to `base_url`, after `/v1` if the URL has no version. A URL that already ends in
    /// the dialect's path is kept as it is.
    pub(crate) fn new(base_url: &str, dialect: Dialect) -> Result<Self, EndpointError> {
        let mut url = Url::parse(base_url.trim()).map_err(|error| EndpointError::Url(error.to_string()))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(EndpointError::Scheme);
        }
        let path = url.path().trim_end_matches('/');
        let is_version = |segment: &str| matches!(segment.as_bytes(), [b'v', b'0'..=b'9', ..]);
        let base = match path.strip_suffix(dialect.path()) {
            Some(base) => base.to_owned(),
            None if path.split('/').any(is_version) => path.to_owned(),
            None => format!("{path}/v1"),
        };
        url.set_path(&format!("{base}{}", dialect.path()));

        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(USER_AGENT, HeaderValue::from_static(concat!("bowline/", env!("CARGO_PKG_VERSION"))));
        if dialect == Dialect::Messages {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        let in_query = url
            .query_pairs()
            .filter(|(name, _)| bowline_core::is_credential_name(name))
            .map(|(_, value)| value.into_owned());
        let secrets =
            in_query.chain(url.password().map(str::to_owned)).filter(|value| is_redactable(value)).collect();
        Ok(Self { base_url: format!("{}{base}", url.origin().ascii_serialization()), url, headers, secrets })
    }

    /// Points the endpoint at one of Anthropic's models on Vertex AI, whose base URL names a project and a location.
    pub(crate) fn use_vertex_route(&mut self, model: &str) {
        let base = self.url.path().trim_end_matches(Dialect::Messages.path()).to_owned();
        self.url.set_path(&format!("{base}/publishers/anthropic/models"));
        // An HTTP URL always has path segments. Adding the name as one escapes any slash in it.
        if let Ok(mut segments) = self.url.path_segments_mut() {
            segments.push(&format!("{model}:streamRawPredict"));
        }
        self.headers.remove("anthropic-version");
    }

    /// Puts `key` in the header named `header`, or else in the dialect's usual one.
    pub(crate) fn set_key(
        &mut self,
        key: &str,
        header: Option<&str>,
        dialect: Dialect,
    ) -> Result<(), EndpointError> {
        let header =
            header.unwrap_or(if dialect == Dialect::Messages { "x-api-key" } else { "authorization" });
        let scheme = if header.eq_ignore_ascii_case(AUTHORIZATION.as_str()) { "Bearer " } else { "" };
        self.add_secret(key);
        self.set_header(header, &format!("{scheme}{key}"))
    }

    pub(crate) fn set_header(&mut self, name: &str, text: &str) -> Result<(), EndpointError> {
        let header = HeaderName::try_from(name).map_err(|_| EndpointError::HeaderName(name.to_owned()))?;
        let mut value =
            HeaderValue::try_from(text).map_err(|_| EndpointError::HeaderValue(name.to_owned()))?;
        if bowline_core::is_credential_name(name) {
            value.set_sensitive(true);
            // Only the last word is secret in a value such as `Bearer abc123`.
            self.add_secret(text.split_whitespace().last().unwrap_or_default());
        }
        self.headers.insert(header, value);
        Ok(())
    }

    fn add_secret(&mut self, value: &str) {
        if is_redactable(value) {
            self.secrets.push(value.to_owned());
        }
    }

    /// The URL that requests are posted to. It may hold credentials.
    pub fn url(&self) -> &Url {
        &self.url
    }

    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    pub(crate) fn base_url(&self) -> &str {
        &self.base_url
    }

    pub(crate) fn secrets(&self) -> &[String] {
        &self.secrets
    }

    /// Replaces this endpoint's secrets in `text`.
    pub(crate) fn redact(&self, text: &str) -> String {
        self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[redacted]"))
    }
}

/// What is wrong with a base URL or a header. It never repeats the URL or the value, which may be secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EndpointError {
    #[error("the base URL is not valid ({0}); write it like http://localhost:8080/v1")]
    Url(String),
    #[error("the base URL must start with http:// or https://")]
    Scheme,
    #[error("{0:?} is not a valid header name")]
    HeaderName(String),
    #[error("the key or value for the header {0} holds a line break or control character")]
    HeaderValue(String),
}

pub(crate) fn is_redactable(value: &str) -> bool {
    value.len() >= MIN_SECRET_LENGTH && !is_placeholder_key(value)
}
