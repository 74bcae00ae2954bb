//! Sends bytes and receives bytes or frames. It knows no dialect and never retries.

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bowline_wire::{Fault, Frame, Framer};
use bytes::Bytes;
use futures_util::FutureExt;
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Method, StatusCode, Url};
use tokio::time::{Instant, timeout};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(6);
/// The most that is read of an error.
const MAX_ERROR_BYTES: usize = 1 << 20;
/// Heartbeats defeat the idle time-out, so a response has a limit as a whole too.
const MAX_RESPONSE_TIME: Duration = Duration::from_secs(2 * 3600);
/// How long a finished response may take to close, so that its connection can be used again.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(1);

/// Why no response, or no more of one, arrived. It never holds the URL.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TransportError {
    #[error("cannot set up HTTP: {0}")]
    Setup(String),
    #[error("cannot connect: {0}")]
    Connect(String),
    #[error("cannot connect: no answer within {CONNECT_TIMEOUT:?}")]
    ConnectTimeout,
    #[error("the connection broke: {0}")]
    Broken(String),
    #[error("timed out: nothing arrived for {0:?}")]
    Idle(Duration),
    #[error("timed out: the response took more than {MAX_RESPONSE_TIME:?}")]
    Endless,
    #[error("the response or one of its events is larger than {0} bytes")]
    TooLarge(usize),
}

impl From<reqwest::Error> for TransportError {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        match (error.is_connect(), error.is_timeout()) {
            (true, true) => Self::ConnectTimeout,
            (true, false) => Self::Connect(cause),
            _ if error.is_builder() => Self::Setup(cause),
            _ => Self::Broken(cause),
        }
    }
}

type LazyPool = OnceLock<Result<reqwest::Client, TransportError>>;

/// Pools of connections, shared by its clones. It follows no redirect.
#[derive(Clone, Debug, Default)]
pub struct Transport {
    /// By whether the host is loopback, then by whether it uses TLS. Each is built at its first use,
    /// since loading the system's certificates takes longer than a whole local run.
    pools: Arc<[[LazyPool; 2]; 2]>,
}

impl Transport {
    /// Sends a request and waits for the response's head. `idle` bounds that wait and every later one.
    pub async fn send(
        &self,
        method: Method,
        url: Url,
        headers: HeaderMap,
        body: impl Into<reqwest::Body>,
        idle: Duration,
    ) -> Result<Response, TransportError> {
        let (loopback, tls) = (is_loopback(&url), url.scheme() == "https");
        let pool = self.pools[usize::from(loopback)][usize::from(tls)].get_or_init(|| pool(loopback, tls));
        let sending = pool.clone()?.request(method, url).headers(headers).body(body).send();
        let mut inner = timeout(idle, sending).await.map_err(|_| TransportError::Idle(idle))??;
        detach(inner.headers_mut());
        Ok(Response { inner, idle, began: Instant::now(), peeked: None, framer: Framer::default() })
    }
}

/// Gives each value memory of its own. As parsed, they keep a whole read buffer alive for as long as a stream lasts.
pub fn detach(headers: &mut HeaderMap) {
    for value in headers.values_mut() {
        if let Ok(own) = HeaderValue::from_bytes(value.as_bytes()) {
            *value = own;
        }
    }
}

fn pool(loopback: bool, tls: bool) -> Result<reqwest::Client, TransportError> {
    let builder = client_builder(tls);
    Ok(if loopback { builder.no_proxy() } else { builder }.build()?)
}

/// A client that follows no redirect. Without `tls` it loads no certificates.
pub fn client_builder(tls: bool) -> reqwest::ClientBuilder {
    // This fails only when the process has a provider already, which serves as well.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is small and quick to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = reqwest::Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT);
    if tls { builder } else { builder.tls_certs_only([]) }
}

/// Whether a URL names this machine, which no proxy should be asked for.
pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).trim_end_matches('.');
    match host.parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}

/// A response whose body is still to come. Dropping it hangs up.
#[derive(Debug)]
pub struct Response {
    inner: reqwest::Response,
    idle: Duration,
    began: Instant,
    peeked: Option<Bytes>,
    framer: Framer,
}

impl Response {
    pub fn status(&self) -> StatusCode {
        self.inner.status()
    }

    pub fn headers(&self) -> &HeaderMap {
        self.inner.headers()
    }

    /// The body's next bytes, or `None` at its end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, TransportError> {
        if self.began.elapsed() > MAX_RESPONSE_TIME {
            return Err(TransportError::Endless);
        }
        match self.peeked.take() {
            Some(chunk) => Ok(Some(chunk)),
            None => Ok(timeout(self.idle, self.inner.chunk())
                .await
                .map_err(|_| TransportError::Idle(self.idle))??),
        }
    }

    /// Whether the body is events, not one document. Servers mislabel both, so its first byte decides.
    /// Leading chunks that hold only white space or a BOM are dropped.
    pub async fn is_event_stream(&mut self) -> Result<bool, TransportError> {
        while let Some(chunk) = self.chunk().await? {
            if let Some(&first) = chunk.iter().find(|byte| byte.is_ascii_graphic()) {
                self.peeked = Some(chunk);
                return Ok(!matches!(first, b'{' | b'[' | b'<'));
            }
        }
        Ok(true)
    }

    /// The body's next server-sent event, or `None` at its end.
    pub async fn frame(&mut self) -> Result<Option<Frame>, TransportError> {
        let mut ended = false;
        loop {
            let frame = self.framer.next_frame().map_err(|error| TransportError::TooLarge(error.0))?;
            if frame.is_some() || ended {
                return Ok(frame);
            }
            match self.chunk().await? {
                Some(chunk) => self.framer.push(&chunk),
                None => {
                    self.framer.end();
                    ended = true;
                }
            }
        }
    }

    /// The whole body, if it has at most `limit` bytes.
    pub async fn body(&mut self, limit: usize) -> Result<Vec<u8>, TransportError> {
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            if body.len() + chunk.len() > limit {
                return Err(TransportError::TooLarge(limit));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    /// The body of a response whose status is not a success, and what it means.
    pub async fn fault(&mut self) -> (Vec<u8>, Fault) {
        // The status still tells enough when the body cannot be read.
        let body = self.body(MAX_ERROR_BYTES).await.unwrap_or_default();
        let fault = Fault::from_response(self.status().as_u16(), &body);
        (body, fault)
    }

    /// Returns the connection to its pool once the body has ended, without making the caller wait.
    pub fn release(mut self) {
        // Mostly it has, and a task would wake another thread for nothing.
        if !matches!(self.inner.chunk().now_or_never(), Some(Ok(None) | Err(_))) {
            tokio::spawn(timeout(
                RELEASE_TIMEOUT,
                async move { while let Ok(Some(_)) = self.chunk().await {} },
            ));
        }
    }
}
