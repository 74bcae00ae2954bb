//! Takes a request that holds a conversation through the recovery loop.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bowline_model::recovery::{Recovery, Report, Upstream};
use bowline_model::{TransportError, detach};
use bowline_wire::Dialect;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Frame, Incoming};
use hyper::header::{ACCEPT_ENCODING, CONTENT_LENGTH, HeaderValue};
use hyper::{Request, StatusCode};

use crate::body;
use crate::client::{Client, Outlet, Piece};
use crate::forward::{Response, UPSTREAM_IDLE, end_to_end, own_error, respond};
use crate::route::Purpose;
use crate::server::{Connection, Shared};
use crate::totals::Ending;

/// Giving more back to the system would hold up a thread that serves others.
const MAX_FREED_INLINE_BYTES: usize = 8 << 20;

pub(crate) async fn generate(
    connection: Arc<Connection>,
    dialect: Dialect,
    purpose: Purpose,
    request: Request<Incoming>,
) -> Response {
    let shared = &connection.shared;
    let (url, mut headers, incoming) = {
        let (head, incoming) = request.into_parts();
        (shared.bases.url(dialect, &head.uri), head.headers, incoming)
    };
    detach(&mut headers);
    let reading = async {
        let original = body::read(incoming).await?;
        Ok::<_, body::BodyError>((
            body::decode(original.clone(), &headers, &shared.decoders).await?,
            original,
        ))
    };
    let (body, original) = match reading.await {
        Ok(bodies) => bodies,
        Err(error) => return own_error(dialect, error.status(), &error),
    };
    let mut headers = end_to_end(headers);
    headers.remove(CONTENT_LENGTH);
    // The reply has to be read on its way.
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    let upstream = Upstream {
        transport: connection.lane.transport.clone(),
        dialect,
        url,
        headers,
        original,
        idle: UPSTREAM_IDLE,
    };

    let bytes = body.len();
    let pieces = Outlet::default();
    let out = pieces.clone();
    let work = async move {
        let (shared, earlier) = (&connection.shared, connection.recent.take());
        let mut client = Client::new(dialect, shared.heartbeat, out);
        let mut tab = Tab { shared, purpose, report: Report::default(), ending: Ending::HungUp };
        let recovery = Recovery {
            upstream: &upstream,
            body,
            settings: &shared.settings,
            stream: shared.stream,
            compacts: purpose == Purpose::Compact,
            host: &mut client,
            report: &mut tab.report,
        };
        let outcome = recovery.run(earlier.as_ref().map(|kept| kept.request.clone())).await;
        tab.ending = if outcome.is_ok() { Ending::Answered } else { Ending::Failed };
        let plan = tab.report.plan.clone();
        drop(tab);
        // Its share comes free here, and its memory with the rest.
        let earlier = earlier.map(|kept| kept.request);
        plan.iter().for_each(|plan| connection.recent.keep(plan.request()));
        client.finish(outcome).await;
        free_later(bytes, (plan, earlier, upstream));
    };
    let mut exchange = Exchange { work: Some(Box::pin(work)), pieces };
    match poll_fn(|context| exchange.poll_piece(context)).await {
        Some(Piece::Whole(response)) => *response,
        Some(Piece::Head(status, headers)) => respond(status, headers, exchange.boxed_unsync()),
        _ => own_error(dialect, StatusCode::INTERNAL_SERVER_ERROR, &"the request ended with no reply"),
    }
}

/// Frees a request of this size after its reply has been written, since that takes a while.
fn free_later(bytes: usize, request: impl Send + 'static) {
    if bytes <= MAX_FREED_INLINE_BYTES {
        tokio::spawn(async { drop(request) });
    } else {
        tokio::task::spawn_blocking(|| drop(request));
    }
}

/// Adds a request to the totals however it ends.
struct Tab<'a> {
    shared: &'a Shared,
    purpose: Purpose,
    report: Report,
    ending: Ending,
}

impl Drop for Tab<'_> {
    fn drop(&mut self) {
        if self.purpose != Purpose::CountTokens {
            self.shared.totals().add(&self.report, self.ending);
        }
    }
}

/// The loop, run by whoever waits for its output. So it needs no task, and a hang-up drops it.
struct Exchange {
    work: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
    pieces: Outlet,
}

impl Exchange {
    fn poll_piece(&mut self, context: &mut Context<'_>) -> Poll<Option<Piece>> {
        self.work.take_if(|work| work.as_mut().poll(context).is_ready());
        // Without a piece, the loop has just arranged to be woken.
        match self.pieces.take() {
            None if self.work.is_some() => Poll::Pending,
            piece => Poll::Ready(piece),
        }
    }
}

impl hyper::body::Body for Exchange {
    type Data = Bytes;
    type Error = TransportError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, TransportError>>> {
        self.poll_piece(context).map(|piece| match piece {
            Some(Piece::Chunk(bytes)) => Some(Ok(Frame::data(bytes))),
            _ => None,
        })
    }
}
