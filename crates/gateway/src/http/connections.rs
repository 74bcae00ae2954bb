//! Accepts connections, within limits that axum's own loop lacks.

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

/// Further ones wait in the listener's queue.
const MAX_CONNECTIONS: usize = 16_384;
/// How long a connection may take over its next request's head. Longer than proxies keep idle ones.
const HEAD_TIMEOUT: Duration = Duration::from_secs(120);

/// Serves until `stop`, and then until the requests under way have been answered.
pub(super) async fn accept(mut listener: TcpListener, router: Router, stop: CancellationToken) {
    let mut open = JoinSet::new();
    loop {
        tokio::select! {
            () = stop.cancelled() => break,
            Some(_) = open.join_next() => {}
            (socket, _) = Listener::accept(&mut listener), if open.len() < MAX_CONNECTIONS => {
                open.spawn(converse(socket, router.clone(), stop.clone()));
            }
        }
    }
    drop(listener);
    while open.join_next().await.is_some() {}
}

async fn converse(socket: TcpStream, router: Router, stop: CancellationToken) {
    // Without it, deltas are merely a little late.
    let _ = socket.set_nodelay(true);
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
    let mut connection =
        pin!(http.serve_connection(TokioIo::new(socket), TowerToHyperService::new(router)).with_upgrades());
    if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        // An error is the client's own to see.
        let _ = connection.await;
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn a_head_that_never_ends_is_hung_up_on() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        client.write_all(b"GET / HTTP/1.1\r\n").await.unwrap();
        let (socket, _) = listener.accept().await.unwrap();
        socket.readable().await.unwrap();
        tokio::time::pause();
        let serving = converse(socket, Router::new(), CancellationToken::new());
        tokio::time::timeout(2 * HEAD_TIMEOUT, serving).await.unwrap();
        assert_eq!(client.read(&mut [0]).await.unwrap(), 0);
    }
}
