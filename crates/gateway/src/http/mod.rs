//! The HTTP API.
//!
//! To add a route, give its handler a `#[utoipa::path]` and list it in `private_routes`. It then requires a token, and
//! appears in the OpenAPI document with its errors. The doc comments of handlers and of their types become that
//! document's descriptions.

mod acp_socket;
mod approvals;
mod auth;
mod capacity;
mod changes;
mod connections;
mod console;
mod consult;
mod error;
mod event_schemas;
mod events;
mod extract;
mod files;
mod history;
mod new_turn;
mod openapi;
mod previews;
mod requests;
mod schedules;
mod service;
mod sessions;
mod standings;
pub(crate) mod task_scripts;
mod tasks;
mod turns;
mod workspace;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, Uri, header};
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::Response;
use tokio::net::{TcpListener, TcpSocket};
use tokio_util::sync::CancellationToken;
use tracing::{debug, info, warn};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::acp_socket::Sockets;
pub use self::auth::{Access, Invitation, Token, mint};
use self::capacity::Capacity;
use self::error::{ApiError, ServerFault};
pub use self::standings::BATCH_ITEM_INFIX;
use crate::hub::Hub;

/// How many connections may wait to be accepted.
const BACKLOG: u32 = 4096;
/// How long clients get to read their last bytes at shutdown.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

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
    let sockets = Sockets::new(drained.clone());
    let router = router(hub.clone(), access).layer(axum::Extension(sockets.clone()));
    let server = tokio::spawn(connections::accept(listener, router, drained.clone()));
    stop.cancelled().await;
    info!(?grace, "the server is stopping; running turns may finish");
    hub.sessions.shutdown(grace).await;
    drained.cancel();
    if tokio::time::timeout(FLUSH_TIMEOUT, async { tokio::join!(server, sockets.closed()) }).await.is_err() {
        debug!("some clients did not read their last response");
    }
    info!("the server stopped");
}

/// Binds the address, with a longer backlog than the default.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// The routes that require a token.
fn private_routes() -> OpenApiRouter<Hub> {
    OpenApiRouter::new()
        .routes(routes!(acp_socket::upgrade))
        .routes(routes!(sessions::create_session, sessions::list_sessions))
        .routes(routes!(sessions::get_session, sessions::delete_session))
        .routes(routes!(tasks::list_tasks))
        .routes(routes!(turns::submit_turn))
        .routes(routes!(turns::abort_turns))
        .routes(routes!(events::follow_events))
        .routes(routes!(approvals::list_approvals))
        .routes(routes!(approvals::answer_approval))
        .routes(routes!(consult::list_facts))
        .routes(routes!(consult::get_facts))
        .routes(routes!(consult::consult_session))
        .routes(routes!(consult::list_grants, consult::revoke_grants))
        .routes(routes!(schedules::create_schedule, schedules::list_schedules))
        .routes(routes!(schedules::remove_schedule))
        .routes(routes!(files::download_artifact))
        .routes(routes!(files::upload_file))
        .routes(routes!(service::metrics))
        .routes(routes!(service::openapi))
        .merge(heavy_routes())
        .merge(page_routes())
}

/// The private routes that work on whole files or a whole log.
fn heavy_routes() -> OpenApiRouter<Hub> {
    OpenApiRouter::new()
        .routes(routes!(changes::get_changes))
        .routes(routes!(changes::undo_turn))
        .routes(routes!(changes::redo_turn))
        .routes(routes!(requests::get_request))
        .routes(routes!(previews::preview_file))
        .routes(routes!(files::list_artifacts))
        .route_layer(from_fn(capacity::limit_heavy_requests))
}

/// The private routes that read a log a page at a time.
fn page_routes() -> OpenApiRouter<Hub> {
    OpenApiRouter::new()
        .routes(routes!(history::get_transcript))
        .routes(routes!(history::get_history))
        .routes(routes!(history::list_verdicts))
        .routes(routes!(requests::list_requests))
        .routes(routes!(requests::get_result))
        .routes(routes!(turns::get_turn))
        .routes(routes!(standings::list_standings))
        .routes(routes!(standings::get_standing))
        .route_layer(from_fn(capacity::limit_page_requests))
        // It takes its permit itself, once its body has arrived.
        .routes(routes!(standings::dismiss))
}

fn public_routes() -> OpenApiRouter<Hub> {
    OpenApiRouter::new().routes(routes!(service::health))
}

fn router(hub: Hub, access: Access) -> Router {
    let access = Arc::new(access);
    Router::from(private_routes())
        .fallback(no_route)
        .method_not_allowed_fallback(no_method)
        .layer(from_fn(capacity::limit_unread_responses))
        .layer(axum::Extension(Capacity::new()))
        .layer(from_fn_with_state((access.clone(), hub.clone()), auth::require_token))
        .merge(
            Router::from(public_routes())
                .method_not_allowed_fallback(no_method)
                .layer(axum::Extension(service::WriteCheck::default())),
        )
        .merge(console::routes(access.clone(), hub.clone()).method_not_allowed_fallback(no_method))
        .layer(from_fn_with_state(access, auth::require_same_site))
        .layer(from_fn_with_state(hub.clone(), finish_response))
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

/// Counts and logs every response, and adds the headers that keep a browser from running or caching it.
async fn finish_response(State(hub): State<Hub>, request: Request, next: Next) -> Response {
    let method = request.method().clone();
    let uri = request.uri().clone();
    let mut response = next.run(request).await;
    let status = response.status().as_u16();
    hub.metrics.count_response(status);
    match response.extensions().get::<ServerFault>() {
        // Refusing work during shutdown is no fault.
        Some(ServerFault { code, cause }) if *code != "shutting_down" => {
            hub.metrics.count_fault(code);
            warn!(%method, path = uri.path(), status, code, error = cause, "a request failed");
        }
        _ => debug!(%method, path = uri.path(), status, "answered a request"),
    }
    for (name, value) in [
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'; sandbox"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
