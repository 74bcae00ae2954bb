//! Where a model's requests go, and the secrets that go with them.

use bowline_wire::Dialect;
use reqwest::Url;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, USER_AGENT};

/// A shorter value, such as the key `x` of a local server, would match ordinary words.
const MIN_SECRET_LENGTH: usize = 6;

/// The URL and headers of a model's requests.
#[derive(Clone)]
pub struct Endpoint {
    url: Url,
    base_url: String,
    headers: HeaderMap,
    secrets: Vec<String>,
}

impl Endpoint {
    /// The error says what is wrong with the URL without repeating it, since it may hold a password.
    pub(crate) fn new(base_url: &str, dialect: Dialect) -> Result<Self, String> {
        let mut url = Url::parse(base_url.trim()).map_err(|error| {
            format!("the base URL is not valid ({error}); write it like http://localhost:8080/v1")
        })?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err("the base URL must start with http:// or https://".to_owned());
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
        let in_query =
            url.query_pairs().filter(|(name, _)| names_a_secret(name)).map(|(_, value)| value.into_owned());
        let secrets =
            in_query.chain(url.password().map(str::to_owned)).filter(|value| is_secret(value)).collect();
        Ok(Self { base_url: format!("{}{base}", url.origin().ascii_serialization()), url, headers, secrets })
    }

    /// Sends `key` in `header`, or in the dialect's usual one.
    pub(crate) fn set_key(
        &mut self,
        key: &str,
        header: Option<&str>,
        dialect: Dialect,
    ) -> Result<(), String> {
        let header =
            header.unwrap_or(if dialect == Dialect::Messages { "x-api-key" } else { "authorization" });
        let scheme = if header.eq_ignore_ascii_case(AUTHORIZATION.as_str()) { "Bearer " } else { "" };
        self.secrets.extend(is_secret(key).then(|| key.to_owned()));
        self.set_header(header, &format!("{scheme}{key}"))
    }

    pub(crate) fn set_header(&mut self, name: &str, text: &str) -> Result<(), String> {
        let header =
            HeaderName::try_from(name).map_err(|_| format!("{name:?} is not a valid header name"))?;
        let mut value = HeaderValue::try_from(text).map_err(|_| {
            format!("the key or value for the header {name} holds a line break or control character")
        })?;
        if names_a_secret(name) {
            value.set_sensitive(true);
            self.secrets
                .extend(text.split_whitespace().last().filter(|value| is_secret(value)).map(str::to_owned));
        }
        self.headers.insert(header, value);
        Ok(())
    }

    /// The generation endpoint. It may hold credentials.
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

    /// `text` without this endpoint's secrets.
    pub fn scrub(&self, text: &str) -> String {
        self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[redacted]"))
    }
}

pub(crate) fn is_secret(value: &str) -> bool {
    value.len() >= MIN_SECRET_LENGTH
}

fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["auth", "key", "token", "secret", "cookie", "password", "sig"].iter().any(|word| name.contains(word))
}
