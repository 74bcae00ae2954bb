//! The HTTP proxy through which sandboxed commands reach the hosts of `--allow-domain`, and no others.
//!
//! It listens on the sandbox's private loopback, and connects from Bowline's own network. Commands have no other
//! way out, so one that ignores the proxy variables reaches nothing.

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use parking_lot::Mutex;
use reqwest::Url;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};

use crate::policy::domains::AllowedDomains;
use crate::policy::web::{host, literal_address};

const MAX_CONNECTIONS: usize = 256;
const MAX_HEAD_BYTES: u64 = 64 << 10;
const MAX_HEADERS: usize = 128;
/// The time to read a request's head and to connect to its host.
const CONNECT_TIME: Duration = Duration::from_secs(30);
const MAX_REFUSALS: usize = 8;
/// The headers that are meant for the proxy, or that it sets itself.
const OWN_HEADERS: [&str; 4] = ["connection", "host", "proxy-authorization", "proxy-connection"];

#[derive(Debug)]
pub(crate) struct DomainProxy {
    address: SocketAddr,
    shared: Arc<Shared>,
    task: AbortHandle,
}

#[derive(Debug)]
struct Shared {
    domains: AllowedDomains,
    /// The proxy that Bowline's own environment names, as on a company's network.
    upstream: Matcher,
    refusals: Mutex<BTreeSet<String>>,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("{0}")]
    Refused(String),
    #[error("the request is not one for an HTTP proxy")]
    Malformed,
    #[error(transparent)]
    Connection(#[from] io::Error),
}

impl DomainProxy {
    pub fn start(listener: std::net::TcpListener, domains: AllowedDomains) -> io::Result<Self> {
        let address = listener.local_addr()?;
        listener.set_nonblocking(true)?;
        let shared = Arc::new(Shared { domains, upstream: Matcher::from_env(), refusals: Mutex::default() });
        let task = tokio::spawn(serve(TcpListener::from_std(listener)?, shared.clone())).abort_handle();
        Ok(Self { address, shared, task })
    }

    /// The variables that send programs here.
    pub fn variables(&self) -> Vec<(String, String)> {
        let url = format!("http://{}", self.address);
        // Commands find their own servers on their loopback, and the allowed ports of the machine too.
        let direct = "localhost,127.0.0.1,::1,0.0.0.0".to_owned();
        let both_cases =
            [("http_proxy", &url), ("https_proxy", &url), ("all_proxy", &url), ("no_proxy", &direct)]
                .into_iter()
                .flat_map(|(name, value)| {
                    [(name.to_owned(), value.clone()), (name.to_uppercase(), value.clone())]
                });
        both_cases.chain([("NODE_USE_ENV_PROXY".into(), "1".into())]).collect()
    }

    /// Why connections were refused since the last call.
    pub fn take_refusals(&self) -> BTreeSet<String> {
        std::mem::take(&mut self.shared.refusals.lock())
    }
}

impl Drop for DomainProxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        if connections.len() >= MAX_CONNECTIONS {
            connections.join_next().await;
        }
        match listener.accept().await {
            Ok((client, _)) => drop(connections.spawn(relay(BufReader::new(client), shared.clone()))),
            Err(error) => {
                tracing::warn!(%error, "could not accept a command's connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn relay(mut client: BufReader<TcpStream>, shared: Arc<Shared>) {
    let connected = tokio::time::timeout(CONNECT_TIME, shared.connect(&mut client)).await;
    let outcome = match connected.unwrap_or_else(|elapsed| Err(io::Error::from(elapsed).into())) {
        Ok(mut server) => tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop),
        Err(failure) => {
            let status = match &failure {
                Failure::Refused(reason) => {
                    let mut refusals = shared.refusals.lock();
                    if refusals.len() < MAX_REFUSALS {
                        refusals.insert(reason.clone());
                    }
                    "403 Forbidden"
                }
                Failure::Malformed => "400 Bad Request",
                Failure::Connection(_) => "502 Bad Gateway",
            };
            let body = format!("{failure}\n");
            let response = format!(
                "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            );
            client.write_all(response.as_bytes()).await
        }
    };
    if let Err(error) = outcome {
        tracing::debug!(%error, "a command's connection broke");
    }
}

impl Shared {
    /// Reads one request's head, connects to its host and passes the head on. All that follows goes to that host.
    async fn connect(&self, client: &mut BufReader<TcpStream>) -> Result<TcpStream, Failure> {
        let head = read_head(client).await?;
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        request.parse(&head).map_err(|_| Failure::Malformed)?;
        let (method, target) = request.method.zip(request.path).ok_or(Failure::Malformed)?;
        let is_tunnel = method == "CONNECT";
        let url = if is_tunnel { Url::parse(&format!("https://{target}")) } else { Url::parse(target) };
        let url = url.ok().filter(|url| is_tunnel || url.scheme() == "http").ok_or(Failure::Malformed)?;
        // This comes before the name is looked up, because a DNS query alone would send data out.
        self.domains.check_name(&url).map_err(Failure::Refused)?;

        let port = url.port_or_known_default().unwrap_or_default();
        let name = url.host_str().unwrap_or_default();
        let origin = format!("{}://{name}:{port}", url.scheme());
        let upstream = origin.parse().ok().and_then(|origin| self.upstream.intercept(&origin));
        let mut server = match &upstream {
            Some(proxy) => connect_to_proxy(proxy).await?,
            None => {
                let addresses: Vec<_> = match literal_address(&url) {
                    Some(address) => vec![SocketAddr::new(address, port)],
                    None => tokio::net::lookup_host((host(&url), port)).await?.collect(),
                };
                self.domains
                    .check_addresses(&url, addresses.iter().map(SocketAddr::ip))
                    .map_err(Failure::Refused)?;
                TcpStream::connect(&addresses[..]).await?
            }
        };
        if is_tunnel && upstream.is_none() {
            client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
            return Ok(server);
        }

        let authority =
            if is_tunnel || url.port().is_some() { format!("{name}:{port}") } else { name.to_owned() };
        let path =
            url.query().map_or_else(|| url.path().to_owned(), |query| format!("{}?{query}", url.path()));
        let target = match &upstream {
            Some(_) if is_tunnel => authority.clone(),
            Some(_) => format!("http://{authority}{path}"),
            None => path,
        };
        let mut forwarded = format!("{method} {target} HTTP/1.1\r\nHost: {authority}\r\n").into_bytes();
        let mut add =
            |name: &str, value: &[u8]| forwarded.extend([name.as_bytes(), b": ", value, b"\r\n"].concat());
        if let Some(credentials) = upstream.as_ref().and_then(Intercept::basic_auth) {
            add("Proxy-Authorization", credentials.as_bytes());
        }
        if !is_tunnel {
            add("Connection", b"close");
            let is_passed_on = |name: &str| !OWN_HEADERS.iter().any(|own| own.eq_ignore_ascii_case(name));
            request
                .headers
                .iter()
                .filter(|header| is_passed_on(header.name))
                .for_each(|it| add(it.name, it.value));
        }
        forwarded.extend(b"\r\n");
        server.write_all(&forwarded).await?;
        if is_tunnel {
            // After a refusal the other proxy would take further requests, for any host.
            let mut answer = BufReader::with_capacity(1, server);
            let head = read_head(&mut answer).await?;
            if head.split(|&byte| byte == b' ').nth(1) != Some(b"200") {
                return Err(io::Error::other(
                    "the proxy of Bowline's own environment refused the connection",
                )
                .into());
            }
            client.write_all(&head).await?;
            return Ok(answer.into_inner());
        }
        Ok(server)
    }
}

async fn connect_to_proxy(proxy: &Intercept) -> io::Result<TcpStream> {
    let uri = proxy.uri();
    if uri.scheme_str() != Some("http") {
        return Err(io::Error::other("the proxy of Bowline's own environment is not an http:// one"));
    }
    TcpStream::connect((
        uri.host().unwrap_or_default().trim_matches(['[', ']']),
        uri.port_u16().unwrap_or(80),
    ))
    .await
}

/// Reads up to and including the empty line.
async fn read_head(stream: &mut BufReader<TcpStream>) -> Result<Vec<u8>, Failure> {
    let mut head = Vec::new();
    let mut limited = stream.take(MAX_HEAD_BYTES);
    while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") {
        if limited.read_until(b'\n', &mut head).await? == 0 {
            return Err(Failure::Malformed);
        }
    }
    Ok(head)
}
