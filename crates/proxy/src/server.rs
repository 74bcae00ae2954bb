//! Listens, hands each connection to a worker, dispatches its requests, and drains them all at the end.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bowline_projection::Settings;
use futures_util::TryFutureExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{Semaphore, oneshot};
use tokio::task::JoinSet;
use tracing::{debug, error, info, warn};

use crate::forward::forward;
use crate::last_request::{LastRequest, MAX_KEPT_BYTES};
use crate::memory::BodyMemory;
use crate::response::{self, Response};
use crate::route::{BaseUrls, Route, route};
use crate::socket::Socket;
use crate::state::{Connection, ProxyState};
use crate::workers::Workers;
use crate::{Options, ProxyError, Totals, conversation, metrics};

/// Further connections wait in the listener's queue.
const MAX_CONNECTIONS: usize = 8192;
const BACKLOG: u32 = 4096;
/// The most that a connection buffers. A request's head must fit in it.
const CONNECTION_BUFFER_BYTES: usize = 64 << 10;
/// The most bodies that are decompressed at once.
const MAX_DECODERS: usize = 4;
/// How long a connection may wait for its next request's head. Clients close idle connections sooner, so the
/// proxy does not close one that a client is about to use.
const HEAD_TIMEOUT: Duration = Duration::from_secs(620);
/// How long open requests get to finish at shutdown.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(600);
/// The pause after a failed accept, which usually means that file descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
const MIN_HEARTBEAT: Duration = Duration::from_millis(10);

/// A proxy that is serving. Dropping it cuts its connections; [`Proxy::shutdown`] lets them finish.
pub struct Proxy {
    address: SocketAddr,
    state: Arc<ProxyState>,
    /// Dropping this tells the accept loop to stop and drain.
    keep_accepting: oneshot::Sender<()>,
    /// Holds the one task that accepts connections, and aborts it when the proxy is dropped.
    accept_task: JoinSet<()>,
}

impl Proxy {
    /// Starts listening and serves in the background. Connections are accepted on the current runtime, and
    /// served on the proxy's own threads.
    pub async fn bind(options: Options) -> Result<Self, ProxyError> {
        let Options { listen, upstream, mode, policy, stream, keep_tools, prices, heartbeat } = options;
        let base_urls = BaseUrls::new(upstream.as_deref())?;
        let (address, listener) =
            listen_on(listen).map_err(|cause| ProxyError::Listen { address: listen, cause })?;
        if base_urls.point_at(address) {
            return Err(ProxyError::UpstreamIsSelf);
        }
        let state = Arc::new(ProxyState {
            base_urls,
            settings: Arc::new(Settings { mode, policy, keep_tools, prices, ..Settings::default() }),
            stream,
            heartbeat: heartbeat.max(MIN_HEARTBEAT),
            body_memory: BodyMemory::new(),
            decoder_permits: Arc::new(Semaphore::new(MAX_DECODERS)),
            kept_bytes: Arc::new(Semaphore::new(MAX_KEPT_BYTES)),
            totals: Mutex::default(),
        });
        let (keep_accepting, stopped) = oneshot::channel();
        let mut accept_task = JoinSet::new();
        accept_task.spawn(serve(listener, address, Arc::clone(&state), stopped));
        Ok(Self { address, state, keep_accepting, accept_task })
    }

    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// The totals over the requests that have ended so far.
    pub fn totals(&self) -> Totals {
        self.state.totals.lock().clone()
    }

    /// Stops listening, waits up to ten minutes for open requests, and returns the final totals.
    pub async fn shutdown(mut self) -> Totals {
        drop(self.keep_accepting);
        if let Some(Err(error)) = self.accept_task.join_next().await {
            error!(%error, "the task that accepts connections had failed");
        }
        let totals = self.state.totals.lock().clone();
        info!(
            requests = totals.requests,
            errors = totals.errors,
            hang_ups = totals.hang_ups,
            "the proxy stopped"
        );
        totals
    }
}

fn listen_on(address: SocketAddr) -> io::Result<(SocketAddr, TcpListener)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok((socket.local_addr()?, socket.listen(BACKLOG)?))
}

/// Accepts connections until `stopped` resolves, and then waits for the open ones to finish.
async fn serve(
    listener: TcpListener,
    address: SocketAddr,
    state: Arc<ProxyState>,
    mut stopped: oneshot::Receiver<()>,
) {
    let Settings { mode, policy, .. } = *state.settings;
    info!(%address, upstream = state.base_urls.origins(), ?mode, ?policy, "the proxy started");
    let mut connections = Connections {
        state,
        workers: Workers::new(),
        tasks: JoinSet::new(),
        graceful: GracefulShutdown::new(),
    };
    let mut is_failing = false;
    loop {
        let accepted = tokio::select! {
            _ = &mut stopped => break,
            Some(joined) = connections.tasks.join_next() => {
                // A panic's message can quote a request, so it is not logged.
                if joined.is_err() {
                    error!("a connection's task panicked");
                }
                continue;
            }
            accepted = listener.accept(), if connections.tasks.len() < MAX_CONNECTIONS => accepted,
        };
        match accepted.and_then(|(socket, peer)| connections.spawn(socket, peer)) {
            Ok(()) => is_failing = false,
            Err(error) => {
                // Log only the first of a run of failures, which can repeat twenty times a second.
                if !is_failing {
                    warn!(%error, open = connections.tasks.len(), "could not accept a connection; retrying");
                }
                is_failing = true;
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
    drop(listener);
    if tokio::time::timeout(DRAIN_TIMEOUT, connections.graceful.shutdown()).await.is_err() {
        warn!(waited = ?DRAIN_TIMEOUT, "cutting the requests that are still open");
    }
}

/// The open connections. Dropping this cuts them.
struct Connections {
    state: Arc<ProxyState>,
    tasks: JoinSet<()>,
    workers: Workers,
    graceful: GracefulShutdown,
}

impl Connections {
    /// Moves an accepted socket to a worker, and serves it there.
    fn spawn(&mut self, socket: TcpStream, peer: SocketAddr) -> io::Result<()> {
        let worker = self.workers.pick()?;
        let socket = socket.into_std()?;
        // While this guard lives, the socket and the task are registered with the worker's runtime.
        let _in_worker = worker.runtime.enter();
        let socket = Socket::new(TcpStream::from_std(socket)?);
        let connection = Arc::new(Connection {
            proxy: Arc::clone(&self.state),
            peer,
            worker: Arc::clone(&worker),
            last_request: LastRequest::new(Arc::clone(&self.state.kept_bytes)),
        });
        let service = service_fn(move |request| dispatch(Arc::clone(&connection), request));
        let serving = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_buf_size(CONNECTION_BUFFER_BYTES)
            .serve_connection(TokioIo::new(socket), service);
        // An `async` block here would hold the connection's future twice, which costs memory for each one.
        let serving =
            self.graceful.watch(serving).unwrap_or_else(move |error| log_connection_error(peer, &error));
        self.tasks.spawn(serving);
        Ok(())
    }
}

fn log_connection_error(peer: SocketAddr, error: &hyper::Error) {
    if error.is_parse() {
        warn!(%peer, %error, "dropped a connection whose request is not valid HTTP");
    } else {
        // Clients often reset a connection that they have finished with. If a conversation's request was lost
        // with it, its handler has logged that.
        debug!(%peer, %error, "a connection ended abruptly");
    }
}

async fn dispatch(connection: Arc<Connection>, request: Request<Incoming>) -> Result<Response, Infallible> {
    let (route, dialect) = route(request.method(), request.uri().path(), request.headers());
    Ok(match route {
        Route::Conversation(purpose) => conversation::handle(connection, dialect, purpose, request).await,
        Route::Other => forward(&connection, dialect, request).await,
        Route::Health => response::text(StatusCode::OK, "text/plain", "ok\n".into()),
        Route::Metrics => {
            let totals = connection.proxy.totals.lock().clone();
            match metrics::render(totals) {
                Ok(page) => response::text(StatusCode::OK, metrics::CONTENT_TYPE, page),
                Err(error) => response::error(dialect, StatusCode::INTERNAL_SERVER_ERROR, error),
            }
        }
        Route::WebSocket => {
            response::error(dialect, StatusCode::UPGRADE_REQUIRED, "WebSockets are not supported; use HTTP")
        }
    })
}
