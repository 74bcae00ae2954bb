//! Which hosts WebFetch may reach.

use std::net::IpAddr;

use ipnet::IpNet;
use reqwest::Url;
use serde::Deserialize;

use super::address::{destination, non_public_kind};

/// Top-level domains that only a private network resolves.
const LOCAL_DOMAINS: [&str; 8] =
    ["arpa", "corp", "home", "internal", "lan", "local", "localdomain", "localhost"];

/// The `[web_fetch]` table of the person's `config.toml`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WebSettings {
    /// Hosts that may be fetched without `--allow-net`.
    allow_hosts: Vec<HostPattern>,
    /// Hosts that may be fetched even though their addresses are not public.
    allow_private: Vec<HostPattern>,
    /// Honours the proxy variables, such as `HTTPS_PROXY`.
    pub(crate) use_proxy: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum HostPattern {
    Range(IpNet),
    /// A name that begins with a dot stands for all of its subdomains.
    Named {
        name: String,
        port: Option<u16>,
    },
}

impl TryFrom<String> for HostPattern {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let written = written.trim();
        if let Some(range) = written.parse().ok().or_else(|| written.parse::<IpAddr>().ok().map(IpNet::from))
        {
            return Ok(Self::Range(range));
        }
        let (dot, rest) = written.strip_prefix("*.").map_or(("", written), |rest| (".", rest));
        let url = match Url::parse(&format!("http://{rest}")) {
            Ok(url) if !rest.contains(['/', '*', '@', '?', '#']) => url,
            _ => {
                return Err(
                    "expected a host such as docs.rs, *.example.org, localhost:3000 or 10.0.0.0/8".into()
                );
            }
        };
        let port = rest.rsplit_once(':').and_then(|(_, port)| port.parse().ok());
        Ok(Self::Named { name: format!("{dot}{}", host(&url)), port })
    }
}

impl HostPattern {
    /// Whether the pattern covers the URL, judging by its text alone.
    pub(crate) fn names(&self, url: &Url) -> bool {
        self.matches(url, literal_address(url))
    }

    fn matches(&self, url: &Url, address: Option<IpAddr>) -> bool {
        match self {
            Self::Range(range) => address.is_some_and(|address| range.contains(&destination(address))),
            Self::Named { name, port } => {
                (host(url) == name || name.starts_with('.') && host(url).ends_with(name))
                    && port.is_none_or(|port| url.port_or_known_default() == Some(port))
            }
        }
    }
}

pub(crate) fn host(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_end_matches('.')
}

/// The URL's host, if it is an IP address. The URL parser has already turned every other spelling, such as
/// `0x7f.1`, into the usual one.
pub(crate) fn literal_address(url: &Url) -> Option<IpAddr> {
    host(url).trim_matches(['[', ']']).parse().ok()
}

impl WebSettings {
    pub(crate) fn allows_host(&self, url: &Url) -> bool {
        self.allow_hosts.iter().any(|pattern| pattern.names(url))
    }

    /// Why the URL's host may not be reached at these addresses, or `None` if it may. One non-public address
    /// is enough to refuse it. An empty list means that only a proxy can look the name up.
    pub(crate) fn refusal(&self, url: &Url, addresses: &[IpAddr]) -> Option<String> {
        let is_listed = |address| self.allow_private.iter().any(|pattern| pattern.matches(url, address));
        let name = host(url);
        let cause = if addresses.is_empty() {
            let is_local = name.rsplit_once('.').is_none_or(|(_, top)| LOCAL_DOMAINS.contains(&top));
            (is_local && !is_listed(None)).then(|| "is a local name".to_owned())
        } else {
            let mut unlisted = addresses.iter().filter(|address| !is_listed(Some(**address)));
            unlisted.find_map(|address| Some(format!("has a {} address", non_public_kind(*address)?)))
        }?;
        let entry = url.port().map_or(name.to_owned(), |port| format!("{name}:{port}"));
        Some(format!(
            "{name} {cause}; allow_private = [{entry:?}] under [web_fetch] in config.toml allows it"
        ))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_exception_covers_what_it_names_and_no_more() {
        let listed = ["Wiki.Corp", "*.team.example", "localhost:80", "10.1.0.0/16", "[::1]:3000"];
        let settings: WebSettings = serde_json::from_value(json!({"allow_private": listed})).unwrap();
        for (url, addresses, passes) in [
            ("http://wiki.corp.:8080", "192.168.0.1", true),
            ("http://xwiki.corp", "192.168.0.1", false),
            ("http://a.b.team.example", "192.168.0.1", true),
            ("http://steam.example", "192.168.0.1", false),
            ("http://localhost", "127.0.0.1 ::1", true),
            ("https://localhost", "127.0.0.1", false),
            ("http://[0:0::1]:3000", "::1", true),
            ("http://[::1]:3001", "::1", false),
            ("http://a.example", "10.1.2.3 ::ffff:10.1.2.4 11.0.0.1", true),
            ("http://a.example", "11.0.0.1 10.2.0.0", false),
            ("http://a.example", "", true),
            ("http://wiki.corp", "", true),
            ("http://a.internal", "", false),
            ("http://printer", "", false),
        ] {
            let addresses: Vec<_> = addresses.split_whitespace().map(|it| it.parse().unwrap()).collect();
            assert_eq!(
                settings.refusal(&url.parse().unwrap(), &addresses).is_none(),
                passes,
                "{url} {addresses:?}"
            );
        }
        for bad in ["https://a.example", "*", "", "a.example/path", "10.0.0.0/99", "a:port"] {
            assert!(HostPattern::try_from(bad.to_owned()).is_err(), "{bad}");
        }
    }
}
