//! Takes a request that holds a conversation through the recovery loop.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bowline_model::recovery::{Recovery, Report, Upstream};
use bowline_model::{TransportError, copy_header_values};
use bowline_wire::Dialect;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Frame, Incoming};
use hyper::header::{ACCEPT_ENCODING, CONTENT_LENGTH, HeaderValue};
use hyper::{Request, StatusCode};
use tracing::{debug, error, info, warn};

use crate::body::{self, BodyError};
use crate::forward::UPSTREAM_IDLE_TIMEOUT;
use crate::memory::Share;
use crate::relay_host::{Outbox, RelayHost, ResponsePart};
use crate::response::{self, Response, without_hop_by_hop};
use crate::route::Purpose;
use crate::state::Connection;
use crate::totals::Outcome;

/// Freeing a larger request would hold up a thread that serves other connections.
const MAX_FREED_INLINE_BYTES: usize = 8 << 20;

/// The memory of a body as it was sent, and of its decompressed form if it has one.
type Shares = (Share, Option<Share>);

/// Returns as soon as the response's head is known. If the response is a stream, its body runs the rest of
/// the loop.
pub(crate) async fn handle(
    connection: Arc<Connection>,
    dialect: Dialect,
    purpose: Purpose,
    request: Request<Incoming>,
) -> Response {
    let peer = connection.peer;
    let (upstream, body, shares) = match read_request(&connection, dialect, request).await {
        Ok(read) => read,
        Err(error) => {
            warn!(%peer, %error, "could not read a request");
            connection.proxy.totals.lock().refused_bodies += 1;
            return response::error(dialect, error.status(), error);
        }
    };
    let outbox = Outbox::default();
    let work = run_loop(connection, purpose, upstream, body, shares, outbox.clone());
    let mut running = RunningLoop { work: Some(Box::pin(work)), outbox };
    match poll_fn(|context| running.poll_part(context)).await {
        Some(ResponsePart::Whole(response)) => *response,
        Some(ResponsePart::Head(status, headers)) => response::new(status, headers, running.boxed_unsync()),
        _ => {
            error!(%peer, "a request ended with no reply");
            response::error(dialect, StatusCode::INTERNAL_SERVER_ERROR, "the request ended with no reply")
        }
    }
}

/// Reads the whole request. Returns where and how to send it, its decompressed body, and the memory that both hold.
async fn read_request(
    connection: &Connection,
    dialect: Dialect,
    request: Request<Incoming>,
) -> Result<(Upstream, Bytes, Shares), BodyError> {
    // The head points into the connection's read buffer. Let go of it before the body is read.
    let (url, mut headers, incoming) = {
        let (head, incoming) = request.into_parts();
        (connection.proxy.base_urls.url_for(dialect, &head.uri), head.headers, incoming)
    };
    copy_header_values(&mut headers);
    let (original, original_share) = body::read(incoming, &connection.proxy.body_memory).await?;
    let (body, decoded_share) = body::decompress(original.clone(), &headers, &connection.proxy).await?;

    let mut headers = without_hop_by_hop(headers);
    headers.remove(CONTENT_LENGTH);
    // The proxy has to read the reply to find recall calls, so it must not be compressed.
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    let transport = connection.worker.transport.clone();
    let upstream =
        Upstream { transport, dialect, url, headers, original, idle_timeout: UPSTREAM_IDLE_TIMEOUT };
    Ok((upstream, body, (original_share, decoded_share)))
}

/// Runs the recovery loop, and writes the whole response to `outbox`.
async fn run_loop(
    connection: Arc<Connection>,
    purpose: Purpose,
    upstream: Upstream,
    body: Bytes,
    shares: Shares,
    outbox: Outbox,
) {
    let proxy = &connection.proxy;
    let bytes = body.len();
    let kept = connection.last_request.take();
    let mut host = RelayHost::new(upstream.dialect, proxy.heartbeat, outbox);
    let mut recorder =
        Recorder { connection: &connection, purpose, report: Report::default(), outcome: Outcome::HungUp };
    let recovery = Recovery {
        upstream: &upstream,
        body,
        settings: &proxy.settings,
        stream: proxy.stream,
        is_compaction: purpose == Purpose::Compact,
        host: &mut host,
        report: &mut recorder.report,
    };
    let result = recovery.run(kept.as_ref().map(|kept| kept.request.clone())).await;
    recorder.outcome = match &result {
        Ok(_) => Outcome::Answered,
        Err(failure) => {
            warn!(peer = %connection.peer, api = %upstream.dialect, %failure, "the upstream failed");
            Outcome::Failed
        }
    };
    let plan = recorder.report.plan.clone();
    // Count the request before the client sees its end, so that `/metrics` is never behind.
    drop(recorder);

    // Give back the earlier request's share of the limit, so that this request can take it. Its memory is
    // freed later, with the rest.
    let earlier = kept.map(|kept| kept.request);
    if let Some(plan) = &plan {
        connection.last_request.keep(plan.request());
    }
    host.finish(result).await;
    free_later(bytes, (plan, earlier, upstream, shares));
}

/// Frees a request of `bytes` on another task, so that the end of its response is not kept waiting.
fn free_later(bytes: usize, request: impl Send + 'static) {
    if bytes <= MAX_FREED_INLINE_BYTES {
        tokio::spawn(async { drop(request) });
    } else {
        tokio::task::spawn_blocking(|| drop(request));
    }
}

/// Adds a request to the totals when it is dropped, so that one whose client hangs up is counted too.
struct Recorder<'a> {
    connection: &'a Connection,
    purpose: Purpose,
    report: Report,
    outcome: Outcome,
}

impl Drop for Recorder<'_> {
    fn drop(&mut self) {
        let peer = self.connection.peer;
        let report = &self.report;
        match self.outcome {
            Outcome::Answered => debug!(
                %peer,
                bytes = report.canonical_bytes,
                projected_bytes = report.projected_bytes,
                passthrough = report.passthrough.map(|reason| reason.label()),
                hidden_rounds = report.hidden_rounds,
                "answered a request"
            ),
            Outcome::HungUp => info!(%peer, "the connection was dropped before the reply ended"),
            // `run_loop` has logged the failure with its cause.
            Outcome::Failed => {}
        }
        if self.purpose != Purpose::CountTokens {
            self.connection.proxy.totals.lock().add(report, self.outcome);
        }
    }
}

/// The recovery loop of one request, polled by whoever waits for the response. So it needs no task of its own,
/// and when the client hangs up it is dropped together with its upstream request.
struct RunningLoop {
    /// `None` once the loop has finished.
    work: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
    outbox: Outbox,
}

impl RunningLoop {
    fn poll_part(&mut self, context: &mut Context<'_>) -> Poll<Option<ResponsePart>> {
        if let Some(work) = &mut self.work
            && work.as_mut().poll(context).is_ready()
        {
            self.work = None;
        }
        match self.outbox.take() {
            // The loop is waiting for something other than the outbox, and that will wake this task.
            None if self.work.is_some() => Poll::Pending,
            part => Poll::Ready(part),
        }
    }
}

impl hyper::body::Body for RunningLoop {
    type Data = Bytes;
    type Error = TransportError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, TransportError>>> {
        self.poll_part(context).map(|part| match part {
            Some(ResponsePart::Chunk(bytes)) => Some(Ok(Frame::data(bytes))),
            _ => None,
        })
    }
}
