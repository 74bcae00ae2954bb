//! The HTTP API. To add a route, give its handler a `#[utoipa::path]` and list it in `private`: it then
//! needs the token and is in the OpenAPI document, with its errors.

mod access;
mod approvals;
mod connections;
mod consult;
mod document;
mod error;
mod events;
pub(crate) mod extract;
mod files;
mod history;
mod named;
mod previews;
mod requests;
mod schedules;
mod service;
mod sessions;
mod shapes;
mod task;
mod token;
mod turns;
mod workspace;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderValue, Method, StatusCode, Uri, header};
use axum::middleware::{from_fn_with_state, map_response_with_state};
use axum::response::Response;
use tokio::net::{TcpListener, TcpSocket};
use tokio_util::sync::CancellationToken;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use access::Access;
pub use error::ApiError;
pub use named::mint;
pub use token::Token;

use crate::Hub;
use crate::acp::socket::{self, Sockets};
use crate::metrics::Counter;

/// Connections that may wait to be accepted.
const BACKLOG: u32 = 4096;
/// How long callers get to read their last bytes at shutdown.
const FAREWELL: Duration = Duration::from_secs(3);

/// The routes that need the token.
fn private() -> OpenApiRouter<Hub> {
    OpenApiRouter::new()
        .routes(routes!(socket::upgrade))
        .routes(routes!(sessions::create_session, sessions::list_sessions))
        .routes(routes!(sessions::get_session, sessions::delete_session))
        .routes(routes!(turns::submit_turn))
        .routes(routes!(turns::get_turn))
        .routes(routes!(turns::abort_turns))
        .routes(routes!(events::follow_events))
        .routes(routes!(history::get_transcript))
        .routes(routes!(history::get_history))
        .routes(routes!(history::list_verdicts))
        .routes(routes!(requests::list_requests))
        .routes(routes!(requests::get_request))
        .routes(routes!(requests::get_result))
        .routes(routes!(previews::preview_file))
        .routes(routes!(approvals::list_approvals))
        .routes(routes!(approvals::answer_approval))
        .routes(routes!(consult::list_facts))
        .routes(routes!(consult::get_facts))
        .routes(routes!(consult::consult_session))
        .routes(routes!(consult::list_grants, consult::revoke_grants))
        .routes(routes!(schedules::create_schedule, schedules::list_schedules))
        .routes(routes!(schedules::remove_schedule))
        .routes(routes!(files::list_artifacts))
        .routes(routes!(files::download_artifact))
        .routes(routes!(files::upload_file))
        .routes(routes!(service::metrics))
        .routes(routes!(service::openapi))
}

fn public() -> OpenApiRouter<Hub> {
    OpenApiRouter::new().routes(routes!(service::health))
}

fn router(hub: Hub, access: Access) -> Router {
    let access = Arc::new(access);
    Router::from(private())
        .fallback(no_route)
        .method_not_allowed_fallback(no_method)
        .layer(from_fn_with_state((access.clone(), hub.clone()), access::bearer))
        .merge(Router::from(public()).method_not_allowed_fallback(no_method))
        .merge(crate::console::routes(access.clone(), hub.clone()).method_not_allowed_fallback(no_method))
        .layer(from_fn_with_state(access, access::same_site))
        .layer(map_response_with_state(hub.clone(), finish))
        .with_state(hub)
}

async fn no_route(uri: Uri) -> ApiError {
    ApiError::new(
        StatusCode::NOT_FOUND,
        "no_route",
        format!("there is no route {}; see /openapi.json", uri.path()),
    )
}

async fn no_method(method: Method) -> ApiError {
    ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "no_method", format!("this route does not take {method}"))
}

async fn finish(State(hub): State<Hub>, mut response: Response) -> Response {
    hub.metrics().add(Counter::Requests, format!("{{status=\"{}\"}}", response.status().as_u16()), 1.0);
    for (name, value) in [
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'; sandbox"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Serves until `stop`, then shuts the hub down. It goes on answering while turns drain, so that they
/// can still be followed, approved and aborted.
pub async fn serve(
    listener: TcpListener,
    hub: Hub,
    access: Access,
    stop: CancellationToken,
    grace: Duration,
) {
    let drained = CancellationToken::new();
    let sockets = Sockets::until(drained.clone());
    let router = router(hub.clone(), access).layer(axum::Extension(sockets.clone()));
    let server = tokio::spawn(connections::accept(listener, router, drained.clone()));
    stop.cancelled().await;
    hub.shutdown(grace).await;
    drained.cancel();
    let _ = tokio::time::timeout(FAREWELL, async { tokio::join!(server, sockets.closed()) }).await;
}
