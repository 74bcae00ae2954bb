//! What a request is for, and where it goes.

use std::net::{IpAddr, SocketAddr};

use bowline_wire::Dialect;
use hyper::header::{HeaderMap, UPGRADE};
use hyper::{Method, Uri};
use reqwest::Url;

use crate::ProxyError;

const OPENAI: &str = "https://api.openai.com/v1";
const ANTHROPIC: &str = "https://api.anthropic.com/v1";

/// What a request that holds a conversation asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Generate,
    CountTokens,
    Compact,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    Health,
    Metrics,
    WebSocket,
    Conversation(Purpose),
    Other,
}

/// The route, and the dialect: for any other route a guess, good for choosing a vendor and an error shape.
pub(crate) fn route(method: &Method, path: &str, headers: &HeaderMap) -> (Route, Dialect) {
    let path = path.trim_end_matches('/');
    // OpenAI's threads have a `/messages` too, further down.
    let messages = |rest: &str| {
        let base = path.strip_suffix(rest).and_then(|path| path.strip_suffix(Dialect::Messages.path()));
        base.is_some_and(|base| base.is_empty() || base.ends_with("/v1"))
    };
    let known = match path {
        _ if path.ends_with(Dialect::Chat.path()) => Some((Purpose::Generate, Dialect::Chat)),
        _ if path.ends_with(Dialect::Responses.path()) => Some((Purpose::Generate, Dialect::Responses)),
        _ if path.ends_with("/responses/compact") => Some((Purpose::Compact, Dialect::Responses)),
        _ if messages("") => Some((Purpose::Generate, Dialect::Messages)),
        _ if messages("/count_tokens") => Some((Purpose::CountTokens, Dialect::Messages)),
        _ => None,
    };
    let anthropic = headers.contains_key("anthropic-version") || headers.contains_key("x-api-key");
    let guess = if anthropic { Dialect::Messages } else { Dialect::Chat };
    let route = match (method, path, known) {
        _ if headers.get(UPGRADE).is_some_and(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket")) => {
            Route::WebSocket
        }
        (&Method::GET | &Method::HEAD, "/healthz", _) => Route::Health,
        (&Method::GET | &Method::HEAD, "/metrics", _) => Route::Metrics,
        (&Method::POST, _, Some((purpose, _))) => Route::Conversation(purpose),
        _ => Route::Other,
    };
    (route, known.map_or(guess, |(_, dialect)| dialect))
}

/// The base URLs that requests go to.
#[derive(Debug)]
pub(crate) struct Bases {
    openai: Url,
    anthropic: Url,
}

impl Bases {
    pub fn new(upstream: Option<&str>) -> Result<Self, ProxyError> {
        let parse = |vendor| match Url::parse(upstream.unwrap_or(vendor).trim()) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
            Ok(_) => Err(ProxyError::Upstream("it must start with http:// or https://".into())),
            Err(error) => Err(ProxyError::Upstream(error.to_string())),
        };
        Ok(Self { openai: parse(OPENAI)?, anthropic: parse(ANTHROPIC)? })
    }

    /// Whether a request would come straight back to `address`.
    pub fn lead_to(&self, address: SocketAddr) -> bool {
        let host = self.openai.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let ip = host.replace("localhost", "127.0.0.1").parse::<IpAddr>();
        let same = |ip: IpAddr| ip == address.ip() || (ip.is_loopback() && address.ip().is_unspecified());
        ip.is_ok_and(same) && self.openai.port_or_known_default() == Some(address.port())
    }

    pub fn url(&self, dialect: Dialect, uri: &Uri) -> Url {
        let mut url = if dialect == Dialect::Messages { &self.anthropic } else { &self.openai }.clone();
        let base = url.path().trim_end_matches('/');
        let is_version = |segment: &str| matches!(segment.as_bytes(), [b'v', b'0'..=b'9', ..]);
        // Anthropic's clients add `/v1` to their base URL. OpenAI's have the version somewhere in theirs.
        let versioned = match dialect {
            Dialect::Messages => base.rsplit('/').next().is_some_and(is_version),
            Dialect::Chat | Dialect::Responses => base.split('/').any(is_version),
        };
        let rest = uri.path().strip_prefix("/v1").filter(|rest| versioned && rest.starts_with('/'));
        let path = format!("{base}{}", rest.unwrap_or(uri.path()));
        let query = [url.query(), uri.query()].into_iter().flatten().collect::<Vec<_>>().join("&");
        url.set_path(&path);
        url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
        url
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_base_url_works_with_or_without_its_version() {
        for (upstream, path, expected) in [
            (None, "/v1/messages?beta=true", "https://api.anthropic.com/v1/messages?beta=true"),
            (None, "/responses", "https://api.openai.com/v1/responses"),
            (None, "/v1/threads/t/messages", "https://api.openai.com/v1/threads/t/messages"),
            (Some("http://h"), "/v1/chat/completions", "http://h/v1/chat/completions"),
            (Some("http://h/v1/"), "/v1/chat/completions", "http://h/v1/chat/completions"),
            (Some("http://h/v1"), "/chat/completions", "http://h/v1/chat/completions"),
            (
                Some("http://h/v1beta/openai?k=1"),
                "/v1/chat/completions?a=2",
                "http://h/v1beta/openai/chat/completions?k=1&a=2",
            ),
            (Some("http://h/v1/team/anthropic"), "/v1/messages", "http://h/v1/team/anthropic/v1/messages"),
            (Some("http://h/backend/codex"), "/responses", "http://h/backend/codex/responses"),
        ] {
            let uri: Uri = path.parse().unwrap();
            let (_, dialect) = route(&Method::POST, uri.path(), &HeaderMap::new());
            assert_eq!(Bases::new(upstream).unwrap().url(dialect, &uri).as_str(), expected);
        }
    }
}
