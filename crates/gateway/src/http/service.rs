//! Routes about the server itself.

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use serde::Serialize;
use utoipa::ToSchema;

use super::ApiError;
use crate::{Client, Hub};

#[derive(Serialize, ToSchema)]
pub struct Health {
    status: &'static str,
}

/// Say whether the server takes work
#[utoipa::path(get, path = "/healthz", tag = "server", security(()), responses((status = 200, description = "It does", body = Health)))]
pub async fn health(State(hub): State<Hub>) -> Result<Json<Health>, ApiError> {
    hub.ensure_running()?;
    // Anyone may ask, so the answer does not say where the store is.
    let unavailable =
        |_| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "store_unavailable", "the store cannot be read");
    hub.host().store().find("").await.map_err(unavailable)?;
    Ok(Json(Health { status: "ok" }))
}

/// Read the metrics
#[utoipa::path(get, path = "/metrics", tag = "server", responses((status = 200, description = "In Prometheus's text format", body = String)))]
pub async fn metrics(State(hub): State<Hub>, client: Client) -> Result<impl IntoResponse, ApiError> {
    if client.token().is_some() {
        return Err(ApiError::forbidden("Authorization", "the metrics need the server's own token"));
    }
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], hub.exposition().await))
}

/// Read this document
#[utoipa::path(get, path = "/openapi.json", tag = "server", responses((status = 200, description = "OpenAPI 3.1", body = Object, content_type = "application/json")))]
pub async fn openapi() -> impl IntoResponse {
    Json(super::document::complete(super::private().merge(super::public()).into_openapi()))
}
