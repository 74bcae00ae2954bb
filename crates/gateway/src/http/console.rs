//! Serves the web console's files, which are in `console/` beside `src/`, and lets a browser sign in.
//!
//! The files are public. All the data that the page shows comes from the API, to which it sends its pass.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};

use super::auth::Access;
use super::error::ApiError;
use crate::hub::Hub;

/// The content security policy: no inline script or style, nothing from another site, and no string may become markup.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
    img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! embedded {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../../console/", $name)))),*] };
}

const PAGE: &str = include_str!("../../console/index.html");
const FILES: &[(&str, &str)] = embedded!(
    "api.js" "approvals.js" "base.css" "batch.js" "calls.js" "changes.js" "chart.js" "composer.js" "context.js" "conversation.css"
    "conversation.js" "deliverables.js" "dialog.js" "diff.js" "dom.js" "drafts.js" "facts.js"
    "findings.js" "format.js" "home.js" "outcome.js" "standing.js"
    "icon.svg" "icons.js" "layout.css" "main.js" "markdown.js" "messages.js" "panels.css" "parts.css"
    "preview.js" "queue.js" "request.js" "roster.js" "session.js" "sidebar.js" "sign-in.js"
    "stream.js" "tabs.js" "verdicts.js"
);

pub fn routes(access: Arc<Access>, hub: Hub) -> Router<Hub> {
    Router::new()
        .route("/", get(|| async { file_response("text/html; charset=utf-8", PAGE) }))
        .route("/console/sign-in", post(sign_in))
        .route("/console/{name}", get(file))
        .with_state((access, hub))
}

async fn file(Path(name): Path<String>) -> Result<Response, ApiError> {
    let (_, text) = FILES
        .iter()
        .find(|(known, _)| *known == name)
        .ok_or_else(|| ApiError::not_found("path", "the console has no such file"))?;
    let content_type = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Ok(file_response(content_type, text))
}

fn file_response(content_type: &'static str, text: &'static str) -> Response {
    let headers = [
        ("content-type", content_type),
        ("content-security-policy", CONTENT_POLICY),
        ("referrer-policy", "no-referrer"),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
    ];
    (headers, text).into_response()
}

/// Exchanges a token or an invitation's code for a pass. A pass cannot be exchanged, or it would never expire.
async fn sign_in(
    State((access, hub)): State<(Arc<Access>, Hub)>,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    let pass = access.issue_pass(&hub, &headers).await?.ok_or_else(|| {
        let message = "that is not this server's token, or the link has been used or has expired";
        ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", message).at("Authorization")
    })?;
    Ok(Json(serde_json::json!({"pass": pass})).into_response())
}
