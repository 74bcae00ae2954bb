//! Routes about the server itself.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use bowline_core::store::Store;
use prometheus_client::encoding::prometheus_text;
use serde::Serialize;
use tokio::sync::Mutex;
use utoipa::ToSchema;

use super::ApiError;
use crate::hub::{Client, Hub};

/// How long the health check waits for a store that does not answer.
const READ_TIMEOUT: Duration = Duration::from_secs(5);
/// How long the result of a [`WriteCheck`] is reused.
const CHECK_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Serialize, ToSchema)]
pub struct Health {
    status: &'static str,
}

/// The last check of whether the store can be written, with its time and its error.
#[derive(Clone, Default)]
pub struct WriteCheck(Arc<Mutex<Option<CheckResult>>>);

struct CheckResult {
    at: Instant,
    failure: Option<String>,
}

impl WriteCheck {
    /// Why the store cannot be written, if it cannot. Anyone may ask, so callers share one check at a time.
    async fn failure(&self, store: &dyn Store) -> Option<String> {
        let mut last = self.0.lock().await;
        if last.as_ref().is_none_or(|result| result.at.elapsed() >= CHECK_INTERVAL) {
            let failure = store.check_writable().await.err().map(|error| error.to_string());
            *last = Some(CheckResult { at: Instant::now(), failure });
        }
        last.as_ref()?.failure.clone()
    }
}

/// Say whether the server takes work
#[utoipa::path(get, path = "/healthz", tag = "server", security(()), responses((status = 200, description = "It does", body = Health)))]
pub async fn health(
    State(hub): State<Hub>,
    Extension(check): Extension<WriteCheck>,
) -> Result<Json<Health>, ApiError> {
    hub.sessions.ensure_running()?;
    let read = tokio::time::timeout(READ_TIMEOUT, hub.store().find("")).await;
    read.map_err(ApiError::store_unreadable)?.map_err(ApiError::store_unreadable)?;
    match check.failure(&**hub.store()).await {
        Some(cause) => Err(ApiError::store_unwritable(cause)),
        None => Ok(Json(Health { status: "ok" })),
    }
}

/// Read the metrics
#[utoipa::path(get, path = "/metrics", tag = "server", responses((status = 200, description = "In Prometheus's text format", body = String)))]
pub async fn metrics(State(hub): State<Hub>, client: Client) -> Result<impl IntoResponse, ApiError> {
    if !client.is_operator() {
        return Err(ApiError::forbidden("Authorization", "the metrics need the server's own token"));
    }
    let text = hub
        .metrics
        .encode(&hub.sessions.gauges().await, hub.store().failed_writes())
        .map_err(ApiError::internal)?;
    Ok(([(header::CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text))
}

/// Read this document
#[utoipa::path(get, path = "/openapi.json", tag = "server", responses((status = 200, description = "OpenAPI 3.1", body = Object, content_type = "application/json")))]
pub async fn openapi() -> impl IntoResponse {
    Json(super::openapi::complete(super::private_routes().merge(super::public_routes()).into_openapi()))
}
