//! Routes that create, list and delete sessions.

use std::path::PathBuf;

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use bowline_core::store::{Page, SessionInfo};
use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::ApiError;
use super::extract::{JsonBody, PathSession, Query};
use crate::hub::{Client, Hub};

pub(super) const MAX_LISTED: usize = 1000;
/// How many sessions are asked for their status at once. It is high, so that the waits for a slow node overlap.
pub(super) const CONCURRENT_STATUSES: usize = 128;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSession {
    /// It must be unique among the caller's sessions. It can stand for the id in any route.
    #[schema(min_length = 1, max_length = 128)]
    name: Option<String>,
    /// A folder in the caller's root, which is the default. It is made if it is missing.
    #[schema(value_type = Option<String>)]
    workspace: Option<PathBuf>,
    /// A configured model, as `provider/name`. The default is the server's.
    model: Option<String>,
    /// Have each turn work on a private copy, which reaches the workspace only if the turn completes.
    #[serde(default)]
    isolate: bool,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    pub(super) id: String,
    name: Option<String>,
    /// The name of the token that made it.
    owner: Option<String>,
    workspace: String,
    model: String,
    pub(super) state: SessionState,
    /// The id of the turn that is running.
    pub running: Option<String>,
    /// The ids of the turns that wait.
    pub(super) queued: Vec<String>,
    /// What is going on in the background.
    background: Vec<String>,
    #[schema(value_type = String, format = DateTime)]
    created_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    updated_at: Timestamp,
}

/// `held` means that the session can only be read, because its writer is not a server or does not answer.
#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum SessionState {
    Idle,
    Running,
    AwaitingApproval,
    Held,
}

#[derive(Serialize, ToSchema)]
pub struct Sessions {
    sessions: Vec<Session>,
    /// How many there are in all.
    total: usize,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Window {
    /// How many to skip.
    #[param(format = Int64)]
    offset: Option<usize>,
    /// The most to list. The default, and the most there can be, is 1,000.
    #[param(format = Int64)]
    limit: Option<usize>,
}

impl Window {
    pub fn offset(&self) -> usize {
        self.offset.unwrap_or_default()
    }

    pub fn limit(&self) -> usize {
        self.limit.unwrap_or(MAX_LISTED).min(MAX_LISTED)
    }
}

pub(super) async fn describe(hub: &Hub, info: SessionInfo) -> Result<Session, ApiError> {
    let status = hub.router.status(&info).await?;
    let state = match &status {
        Some(status) if !status.approvals.is_empty() => SessionState::AwaitingApproval,
        Some(status) if status.activity.running.is_some() => SessionState::Running,
        Some(_) => SessionState::Idle,
        None => SessionState::Held,
    };
    let activity = status.unwrap_or_default().activity;
    let model = match hub.directory.chosen_model(&info.id).await? {
        Some(model) => model,
        None => hub.backend.model(None)?.id().to_owned(),
    };
    Ok(Session {
        model,
        id: info.id,
        name: info.name,
        owner: info.owner,
        workspace: info.workspace.to_string_lossy().into_owned(),
        state,
        running: activity.running,
        queued: activity.queued,
        background: activity.background,
        created_at: info.created_at,
        updated_at: info.updated_at,
    })
}

/// Create a session
#[utoipa::path(post, path = "/v1/sessions", tag = "sessions", request_body = NewSession,
    responses((status = 201, description = "The new session", body = Session)))]
pub async fn create_session(
    State(hub): State<Hub>,
    client: Client,
    JsonBody(NewSession { name, workspace, model, isolate }, _share): JsonBody<NewSession>,
) -> Result<impl IntoResponse, ApiError> {
    hub.sessions.ensure_running()?;
    let info = hub
        .directory
        .create(&client, crate::hub::NewSession { name, workspace, model, is_isolated: isolate })
        .await?;
    let location = [(header::LOCATION, format!("/v1/sessions/{}", info.id))];
    Ok((StatusCode::CREATED, location, Json(describe(&hub, info).await?)))
}

/// List the sessions
#[utoipa::path(get, path = "/v1/sessions", tag = "sessions", params(Window),
    responses((status = 200, description = "The most recently updated first", body = Sessions)))]
pub async fn list_sessions(
    State(hub): State<Hub>,
    client: Client,
    Query(window): Query<Window>,
) -> Result<Json<Sessions>, ApiError> {
    let query = hub.directory.query(&client);
    let total = hub.store().count_sessions(&query).await?;
    let page =
        hub.store().sessions(&query, Page { offset: window.offset(), ..Page::first(window.limit()) }).await?;
    let sessions = stream::iter(page.sessions)
        .map(|info| describe(&hub, info))
        .buffered(CONCURRENT_STATUSES)
        .try_collect()
        .await?;
    Ok(Json(Sessions { sessions, total }))
}

/// See what a session is doing
#[utoipa::path(get, path = "/v1/sessions/{id}", tag = "sessions",
    responses((status = 200, description = "The session", body = Session)))]
pub async fn get_session(
    State(hub): State<Hub>,
    PathSession(info): PathSession,
) -> Result<Json<Session>, ApiError> {
    describe(&hub, info).await.map(Json)
}

/// Abort a session's turns and delete its log
#[utoipa::path(delete, path = "/v1/sessions/{id}", tag = "sessions",
    responses((status = 204, description = "It is gone; the files in its workspace stay")))]
pub async fn delete_session(
    State(hub): State<Hub>,
    PathSession(info): PathSession,
) -> Result<StatusCode, ApiError> {
    hub.router.delete(&info).await?;
    Ok(StatusCode::NO_CONTENT)
}
