//! Decides whether traces are sent and where, from `[traces]` in `config.toml` and OpenTelemetry's standard
//! environment variables.

use http::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use url::Url;

const DEFAULT_ENDPOINT: &str = "http://localhost:4318";
const TRACES_PATH: &str = "/v1/traces";
const CONTENT_VARIABLE: &str = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT";
/// A header's value is redacted if its name suggests a secret, or if it is too long to be an ordinary word.
const LONG_VALUE_BYTES: usize = 20;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TracesConfig {
    /// Turns traces on or off, whatever the environment says.
    enabled: Option<bool>,
    /// The collector's address, such as `http://localhost:4318`.
    endpoint: Option<Address>,
    /// Adds prompts, replies and tool results to spans.
    content: Option<bool>,
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
struct Address(Url);

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(Self).ok_or_else(|| format!("give a collector's address, as in {DEFAULT_ENDPOINT}"))
    }
}

impl Address {
    /// Adds the path for traces to a collector's base address, unless it already ends in that path.
    fn for_traces(self) -> Url {
        let mut url = self.0;
        let base = url.path().trim_end_matches('/').trim_end_matches(TRACES_PATH).to_owned();
        url.set_path(&(base + TRACES_PATH));
        url
    }
}

/// Where and how spans are sent.
pub struct Destination {
    pub url: Url,
    /// Whether the protocol is `http/json`, as opposed to `http/protobuf`.
    pub is_json: bool,
    pub headers: HeaderMap,
    pub has_content: bool,
}

impl TracesConfig {
    /// Whether traces were asked for. An endpoint in the environment is not enough, since
    /// it is often inherited and meant for other programs.
    pub fn is_on(&self) -> bool {
        let lowercase = |name| variable(name).map(|value| value.to_lowercase());
        let exporters = lowercase("OTEL_TRACES_EXPORTER").unwrap_or_default();
        let names = |exporter| exporters.split(',').any(|named| named.trim() == exporter);
        let is_disabled =
            names("none") || lowercase("OTEL_SDK_DISABLED").is_some_and(|value| value == "true");
        !is_disabled && self.enabled.unwrap_or(self.endpoint.is_some() || names("otlp"))
    }

    /// Says where traces go, for `bowline doctor`. It is `None` if they are off.
    pub fn describe(&self) -> Option<Result<String, String>> {
        let describe = |Destination { url, has_content, .. }| {
            let content = if has_content { "with" } else { "without" };
            format!("to {}, {content} content", url.origin().ascii_serialization())
        };
        self.is_on().then(|| self.destination().map(describe))
    }

    pub fn destination(&self) -> Result<Destination, String> {
        let inherited = otlp_variable("ENDPOINT");
        let inherited_url = inherited.map(|(name, value)| {
            let address = Address::try_from(value).map_err(|problem| format!("{name}: {problem}"))?;
            Ok::<_, String>(if name.contains("TRACES") { address.0 } else { address.for_traces() })
        });
        let url = match (self.endpoint.clone(), inherited_url.clone()) {
            (Some(configured), _) => configured.for_traces(),
            (None, Some(inherited)) => inherited?,
            (None, None) => Address::try_from(DEFAULT_ENDPOINT.to_owned())?.for_traces(),
        };
        // Variables that describe one collector must not send its keys to another.
        let is_same_collector =
            inherited_url.is_none_or(|other| other.is_ok_and(|other| other.origin() == url.origin()));
        let setting = |suffix| if is_same_collector { otlp_variable(suffix) } else { None };
        let is_json = match setting("PROTOCOL") {
            Some((_, value)) if value.eq_ignore_ascii_case("http/json") => true,
            Some((name, value)) if !value.eq_ignore_ascii_case("http/protobuf") => {
                return Err(format!("{name} is {value:?}, and Bowline speaks http/protobuf and http/json"));
            }
            _ => false,
        };
        let headers = setting("HEADERS").map(|(name, list)| header_map(&name, &list)).transpose()?;
        let asks_for_content = variable(CONTENT_VARIABLE)
            .is_some_and(|value| matches!(&*value.to_lowercase(), "true" | "span_only" | "span_and_event"));
        let has_content = self.content.unwrap_or(asks_for_content);
        Ok(Destination { url, is_json, headers: headers.unwrap_or_default(), has_content })
    }
}

fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The name and value of each OTLP variable with this suffix that is set: first the one for traces, then the
/// one for every signal.
fn otlp_variables(suffix: &str) -> impl Iterator<Item = (String, String)> {
    let names = ["TRACES_", ""].map(|signal| format!("OTEL_EXPORTER_OTLP_{signal}{suffix}"));
    names.into_iter().filter_map(|name| variable(&name).map(|value| (name, value)))
}

fn otlp_variable(suffix: &str) -> Option<(String, String)> {
    otlp_variables(suffix).next()
}

/// Splits a list of headers into names and undecoded values. A malformed entry is `None`.
fn entries(list: &str) -> impl Iterator<Item = Option<(&str, &str)>> {
    let entries = list.split(',').filter(|entry| !entry.trim().is_empty());
    entries.map(|entry| entry.split_once('=').map(|(name, value)| (name.trim(), value.trim())))
}

fn decoded(value: &str) -> String {
    percent_encoding::percent_decode_str(value).decode_utf8_lossy().into_owned()
}

/// Parses a list of headers. An error never quotes the list, which may hold a key.
fn header_map(variable: &str, list: &str) -> Result<HeaderMap, String> {
    let header = |(name, value): (&str, &str)| {
        let mut value = HeaderValue::try_from(decoded(value)).ok()?;
        value.set_sensitive(true);
        Some((HeaderName::try_from(name).ok()?, value))
    };
    let parsed = entries(list).zip(1..).map(|(entry, number)| {
        entry
            .and_then(header)
            .ok_or_else(|| format!("entry {number} of {variable} is no header, written as name=value"))
    });
    parsed.collect()
}

/// The credentials in the exporter's headers, whether or not traces are on.
pub fn header_secrets() -> Vec<String> {
    let mut secrets = Vec::new();
    for (_, list) in otlp_variables("HEADERS") {
        for (name, value) in entries(&list).flatten() {
            if value.len() >= LONG_VALUE_BYTES || bowline_core::is_credential_name(name) {
                // The credential is also redacted by itself, without a scheme such as `Bearer`.
                secrets.extend(decoded(value).split_whitespace().next_back().map(str::to_owned));
                secrets.push(value.to_owned());
            }
        }
    }
    secrets
}
