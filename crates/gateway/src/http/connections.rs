//! The accept loop. Unlike axum's own, it limits the number of connections and the time for a request's headers.

use std::pin::pin;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::debug;

/// Further connections wait in the listener's queue.
const MAX_CONNECTIONS: usize = 16_384;
/// The most that a connection buffers. A request's headers must fit in it.
const CONNECTION_BUFFER_BYTES: usize = 64 << 10;
/// How long a connection may take to send its next request's headers. It is longer than proxies keep an idle
/// connection, so that the proxy closes it first.
const HEAD_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a client may leave a response unread, and so keep its memory in use.
#[cfg(target_os = "linux")]
const UNREAD_TIMEOUT: Duration = Duration::from_secs(300);

/// Serves until `stop`, and then until the requests under way have been answered.
pub(super) async fn accept(mut listener: TcpListener, router: Router, stop: CancellationToken) {
    let mut open = JoinSet::new();
    loop {
        tokio::select! {
            () = stop.cancelled() => break,
            Some(_) = open.join_next() => {}
            (socket, _) = Listener::accept(&mut listener), if open.len() < MAX_CONNECTIONS => {
                open.spawn(serve_connection(socket, router.clone(), stop.clone()));
            }
        }
    }
    drop(listener);
    while open.join_next().await.is_some() {}
}

async fn serve_connection(socket: TcpStream, router: Router, stop: CancellationToken) {
    if let Err(error) = socket.set_nodelay(true) {
        debug!(%error, "could not set TCP_NODELAY, so streamed text may arrive a little late");
    }
    #[cfg(target_os = "linux")]
    if let Err(error) = socket2::SockRef::from(&socket).set_tcp_user_timeout(Some(UNREAD_TIMEOUT)) {
        debug!(%error, "could not set TCP_USER_TIMEOUT, so a client that stops reading keeps its response");
    }
    let mut http = http1::Builder::new();
    http.max_buf_size(CONNECTION_BUFFER_BYTES).timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
    let mut connection =
        pin!(http.serve_connection(TokioIo::new(socket), TowerToHyperService::new(router)).with_upgrades());
    let result = match stop.run_until_cancelled(connection.as_mut()).await {
        Some(result) => result,
        None => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    if let Err(error) = result {
        debug!(%error, "a connection ended with an error");
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn a_connection_whose_headers_never_end_is_closed() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        client.write_all(b"GET / HTTP/1.1\r\n").await.unwrap();
        let (socket, _) = listener.accept().await.unwrap();
        socket.readable().await.unwrap();
        tokio::time::pause();
        let serving = serve_connection(socket, Router::new(), CancellationToken::new());
        tokio::time::timeout(2 * HEAD_TIMEOUT, serving).await.unwrap();
        assert_eq!(client.read(&mut [0]).await.unwrap(), 0);
    }
}
