//! Passes headers, and routes that the proxy does not know, straight through.

use std::time::Duration;

use bowline_model::TransportError;
use bowline_wire::Dialect;
use bowline_wire::relay::error_body;
use bytes::Bytes;
use futures_util::stream;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Body as _, Frame, Incoming};
use hyper::header::{CONNECTION, CONTENT_TYPE, HeaderMap, HeaderValue};
use hyper::{Request, StatusCode};

use crate::server::Connection;

/// How long the upstream may send nothing. A reply that is not streamed is silent until it is whole.
pub(crate) const UPSTREAM_IDLE: Duration = Duration::from_secs(3600);

/// Headers that belong to one connection.
const HOP_BY_HOP: [&str; 12] = [
    "connection",
    "expect",
    "host",
    "http2-settings",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

pub(crate) type Body = UnsyncBoxBody<Bytes, TransportError>;
pub(crate) type Response = hyper::Response<Body>;

pub(crate) fn end_to_end(mut headers: HeaderMap) -> HeaderMap {
    let listed: Vec<HeaderValue> = headers.get_all(CONNECTION).iter().cloned().collect();
    let listed = listed.iter().filter_map(|names| names.to_str().ok()).flat_map(|names| names.split(','));
    for name in listed.map(str::trim).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
    headers
}

pub(crate) fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed_unsync()
}

pub(crate) fn respond(status: StatusCode, headers: HeaderMap, body: Body) -> Response {
    let mut response = Response::new(body);
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    response
}

/// A response of the proxy's own.
pub(crate) fn own(status: StatusCode, content_type: &'static str, body: String) -> Response {
    respond(
        status,
        HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(content_type))]),
        whole(body),
    )
}

pub(crate) fn own_error(dialect: Dialect, status: StatusCode, cause: &dyn std::fmt::Display) -> Response {
    own(status, "application/json", error_body(dialect, status.as_u16(), &format!("bowline proxy: {cause}")))
}

/// The status and words for an upstream that gave no answer.
pub(crate) fn gateway_error(error: &TransportError) -> (StatusCode, String) {
    let timed_out =
        matches!(error, TransportError::ConnectTimeout | TransportError::Idle(_) | TransportError::Endless);
    let status = if timed_out { StatusCode::GATEWAY_TIMEOUT } else { StatusCode::BAD_GATEWAY };
    (status, format!("the upstream failed: {error}"))
}

/// Streams both bodies, so neither has a size limit.
pub(crate) async fn forward(
    connection: &Connection,
    dialect: Dialect,
    request: Request<Incoming>,
) -> Response {
    let (head, body) = request.into_parts();
    let body = if body.is_end_stream() { Bytes::new().into() } else { reqwest::Body::wrap(body) };
    let (url, headers) = (connection.shared.bases.url(dialect, &head.uri), end_to_end(head.headers));
    match connection.lane.transport.send(head.method, url, headers, body, UPSTREAM_IDLE).await {
        Ok(response) => {
            let (status, headers) = (response.status(), end_to_end(response.headers().clone()));
            let chunks = stream::try_unfold(response, |mut response| async {
                Ok(response.chunk().await?.map(|chunk| (Frame::data(chunk), response)))
            });
            respond(status, headers, StreamBody::new(chunks).boxed_unsync())
        }
        Err(error) => {
            let (status, cause) = gateway_error(&error);
            own_error(dialect, status, &cause)
        }
    }
}
