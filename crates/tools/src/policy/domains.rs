//! Which hosts sandboxed commands may reach with `--allow-domain`.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use reqwest::Url;

use super::PolicyError;
use super::address::non_public_kind;
use super::web::{HostPattern, host, literal_address};

/// A pattern without a port covers these.
const WEB_PORTS: [u16; 2] = [80, 443];

#[derive(Clone, Debug)]
pub(crate) struct AllowedDomains(Vec<HostPattern>);

impl AllowedDomains {
    pub fn parse(written: &[String]) -> Result<Self, PolicyError> {
        let parse = |text: &String| {
            HostPattern::try_from(text.clone())
                .map_err(|cause| PolicyError::Domain { written: text.clone(), cause })
        };
        written.iter().map(parse).collect::<Result<_, _>>().map(Self)
    }

    /// The allowed addresses on the machine's own loopback, by their port.
    pub fn loopback_addresses(&self) -> BTreeMap<u16, Vec<SocketAddr>> {
        let named_ports = self.0.iter().filter_map(|pattern| match pattern {
            HostPattern::Named { port, .. } => *port,
            HostPattern::Range(_) => None,
        });
        let is_allowed = |host: String| {
            Url::parse(&format!("http://{host}")).is_ok_and(|url| self.check_name(&url).is_ok())
        };
        let addresses = |port| {
            let all = [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()]
                .map(|it| SocketAddr::new(it, port));
            let allowed = all
                .into_iter()
                .filter(|it| is_allowed(format!("localhost:{port}")) || is_allowed(it.to_string()));
            (port, allowed.collect::<Vec<_>>())
        };
        named_ports.chain(WEB_PORTS).map(addresses).filter(|(_, allowed)| !allowed.is_empty()).collect()
    }

    /// Whether any port of this host is allowed.
    fn has_host(&self, wanted: &str) -> bool {
        self.0.iter().any(|pattern| match pattern {
            HostPattern::Named { name, .. } => name == wanted,
            HostPattern::Range(range) => {
                wanted.trim_matches(['[', ']']).parse().is_ok_and(|it: IpAddr| range.contains(&it))
            }
        })
    }

    /// Fails, with the flag that would help, unless the URL's host and port are allowed.
    pub fn check_name(&self, url: &Url) -> Result<(), String> {
        let port = url.port_or_known_default().unwrap_or_default();
        let is_web_port = WEB_PORTS.contains(&port);
        let has_port = |pattern: &HostPattern| matches!(pattern, HostPattern::Named { port: Some(_), .. });
        if self.0.iter().any(|pattern| pattern.names(url) && (is_web_port || has_port(pattern))) {
            return Ok(());
        }
        let name = bowline_core::text::head(host(url), 255);
        let entry = if is_web_port { name.into_owned() } else { format!("{name}:{port}") };
        Err(format!("The sandbox may not reach {entry}; --allow-domain {entry} allows it."))
    }

    /// Fails if an allowed name leads where the person cannot have meant. A host that they named in full may be on
    /// their private network, as a company's mirror is. One that a wildcard covers must be public.
    pub fn check_addresses(
        &self,
        url: &Url,
        addresses: impl IntoIterator<Item = IpAddr>,
    ) -> Result<(), String> {
        let name = host(url);
        let is_meant = |kind: &&str| match *kind {
            _ if literal_address(url).is_some() => true,
            "private" => self.has_host(name),
            "loopback" => name == "localhost",
            _ => false,
        };
        match addresses.into_iter().filter_map(non_public_kind).find(|kind| !is_meant(kind)) {
            Some(kind) => Err(format!("The sandbox may not reach {name}, which has a {kind} address.")),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_domain_covers_its_web_ports_and_the_addresses_that_were_meant() {
        let domains =
            AllowedDomains::parse(&["mirror.example", "*.cdn.example", "localhost:81"].map(String::from))
                .unwrap();
        for (url, address, expected) in [
            ("https://MIRROR.example.", "10.0.0.1", true),
            ("https://mirror.example:22", "11.0.0.1", false),
            ("https://a.mirror.example", "11.0.0.1", false),
            ("https://mirror.example", "127.0.0.1", false),
            ("https://mirror.example", "169.254.0.1", false),
            ("http://a.cdn.example", "11.0.0.1", true),
            ("http://a.cdn.example", "10.0.0.1", false),
            ("http://localhost:81", "127.0.0.1", true),
            ("http://localhost", "127.0.0.1", false),
        ] {
            let url = url.parse().unwrap();
            let checked =
                domains.check_name(&url).and_then(|()| domains.check_addresses(&url, address.parse()));
            assert_eq!(checked.is_ok(), expected, "{url} {address}");
        }
    }
}
