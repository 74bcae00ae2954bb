//! The HTTP client: sends a request, and reads the response as bytes or as server-sent events.
//!
//! It knows nothing of the providers' APIs, and never retries.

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
/// The most that is read of an error response's body.
const MAX_ERROR_BYTES: usize = 1 << 20;
/// A provider's heartbeats keep the idle time-out from firing, so the whole response has a time limit too.
const MAX_RESPONSE_TIME: Duration = Duration::from_secs(2 * 3600);
/// How long a finished response may take to close, so that its connection can be used again.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(1);

type LazyPool = OnceLock<Result<reqwest::Client, TransportError>>;

/// Pools of HTTP connections, which its clones share. It follows no redirect.
#[derive(Clone, Debug, Default)]
pub struct Transport {
    /// Indexed by whether the host is loopback, and then by whether it uses TLS. Each pool is built at its first
    /// use, since loading the system's certificates takes longer than a whole run against a local model.
    pools: Arc<[[LazyPool; 2]; 2]>,
}

impl Transport {
    /// Sends a request and waits for the response's head. `idle` limits that wait, and each wait for
    /// more of the body.
    pub async fn send(
        &self,
        method: Method,
        url: Url,
        headers: HeaderMap,
        body: impl Into<reqwest::Body>,
        idle: Duration,
    ) -> Result<Response, TransportError> {
        let loopback = is_loopback(&url);
        let tls = url.scheme() == "https";
        let pool =
            self.pools[usize::from(loopback)][usize::from(tls)].get_or_init(|| build_pool(loopback, tls));
        let sending = pool.clone()?.request(method, url).headers(headers).body(body).send();
        let mut inner = timeout(idle, sending).await.map_err(|_| TransportError::Idle(idle))??;
        copy_header_values(inner.headers_mut());
        Ok(Response { inner, idle, began: Instant::now(), peeked: None, framer: Framer::default() })
    }
}

/// Copies each header value into memory of its own. As parsed, the values point into the connection's read
/// buffer, and would keep all of it alive for as long as a stream lasts.
pub fn copy_header_values(headers: &mut HeaderMap) {
    for value in headers.values_mut() {
        // A value that cannot be copied is still usable where it is.
        if let Ok(copy) = HeaderValue::from_bytes(value.as_bytes()) {
            *value = copy;
        }
    }
}

fn build_pool(loopback: bool, tls: bool) -> Result<reqwest::Client, TransportError> {
    let builder = client_builder(tls);
    Ok(if loopback { builder.no_proxy() } else { builder }.build()?)
}

/// Chooses the cryptography that HTTP clients use. Call it before one is built.
pub fn install_crypto_provider() {
    // This fails only if the process already has a crypto provider, which serves just as well.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is small and quick to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// Starts building an HTTP client that follows no redirect. Without `tls` it loads no certificates.
pub fn client_builder(tls: bool) -> reqwest::ClientBuilder {
    install_crypto_provider();
    let builder = reqwest::Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT);
    if tls { builder } else { builder.tls_certs_only([]) }
}

/// Whether a URL names this machine. Requests to such a URL must not go through an HTTP proxy.
pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).trim_end_matches('.');
    match host.parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}

/// A response whose body has yet to be read. Dropping it closes the connection.
#[derive(Debug)]
pub struct Response {
    inner: reqwest::Response,
    idle: Duration,
    began: Instant,
    /// A chunk that `is_event_stream` has looked at, and that the next read returns.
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
        if let Some(chunk) = self.peeked.take() {
            return Ok(Some(chunk));
        }
        Ok(timeout(self.idle, self.inner.chunk()).await.map_err(|_| TransportError::Idle(self.idle))??)
    }

    /// Whether the body is a stream of events and not one document. Servers send the wrong content type for
    /// both, so the first visible byte decides. Leading chunks of only white space or a BOM are dropped.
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

    /// Reads the whole body, and fails if it has more than `limit` bytes.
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

    /// Reads the body of a response whose status is not a success, and classifies the error.
    pub(crate) async fn read_fault(&mut self) -> (Vec<u8>, Fault) {
        let body = self.body(MAX_ERROR_BYTES).await.unwrap_or_else(|error| {
            tracing::debug!(%error, "could not read an error's body; going by its status alone");
            Vec::new()
        });
        let fault = Fault::from_response(self.status().as_u16(), &body);
        (body, fault)
    }

    /// Returns the connection to its pool once the body has ended, without making the caller wait.
    pub(crate) fn release(mut self) {
        // Usually the body has ended already, and spawning a task would wake another thread for nothing.
        if matches!(self.inner.chunk().now_or_never(), Some(Ok(None) | Err(_))) {
            return;
        }
        // The reply is complete, so an error or a time-out here costs only the reuse of the connection.
        let drain = async move { while let Ok(Some(_)) = self.chunk().await {} };
        tokio::spawn(timeout(RELEASE_TIMEOUT, drain));
    }
}

/// Why a response did not arrive, or stopped arriving. It never holds the URL, which may have credentials.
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
        if error.is_connect() {
            if error.is_timeout() { Self::ConnectTimeout } else { Self::Connect(cause) }
        } else if error.is_builder() {
            Self::Setup(cause)
        } else {
            Self::Broken(cause)
        }
    }
}
