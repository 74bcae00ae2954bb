//! Routes that show what a turn changed, and take it back.

use axum::Json;
use axum::extract::State;
use bowline_agent::QueuedPrompt;
use bowline_core::store::SessionInfo;
use bowline_core::{FileDiff, Restored};
use bowline_runtime::internal::{TurnHistory, TurnName};
use serde::Serialize;
use utoipa::ToSchema;

use super::ApiError;
use super::extract::{Params, PathSession};
use crate::hub::Hub;

#[derive(Serialize, ToSchema)]
pub struct Changes {
    /// Sorted by path.
    changes: Vec<FileDiff>,
    /// Whether they have been undone.
    undone: bool,
}

async fn find_turn(hub: &Hub, info: &SessionInfo, turn: &str) -> Result<(TurnHistory, TurnName), ApiError> {
    let history = hub.directory.history(info).await?;
    let is_queued = hub.store().document::<QueuedPrompt>(&info.id, turn).await?.is_some();
    let name = history.find(&info.id, Some(turn)).await.map_err(|error| match error {
        bowline_runtime::Error::Store(error) => error.into(),
        _ if is_queued => {
            ApiError::conflict("not_started", format!("turn {turn} has not started")).at("turn")
        }
        error => ApiError::not_found("turn", error),
    })?;
    Ok((history, name))
}

fn cannot_restore(error: bowline_runtime::Error) -> ApiError {
    ApiError::conflict("cannot_restore", error)
}

/// See how each file that a turn changed differs from before
#[utoipa::path(get, path = "/v1/sessions/{id}/turns/{turn}/changes", tag = "changes",
    responses((status = 200, description = "Text by line, workbooks by cell, documents by paragraph", body = Changes)))]
pub async fn get_changes(
    State(hub): State<Hub>,
    PathSession(info): PathSession,
    Params((_, turn)): Params<(String, String)>,
) -> Result<Json<Changes>, ApiError> {
    let (history, name) = find_turn(&hub, &info, &turn).await?;
    let no_snapshot = |error| ApiError::conflict("no_snapshot", error);
    let changes = history.diff(&name).await.map_err(no_snapshot)?;
    Ok(Json(Changes { changes, undone: history.is_undone(&name).await.map_err(no_snapshot)? }))
}

/// Put back what a turn changed
#[utoipa::path(post, path = "/v1/sessions/{id}/turns/{turn}/undo", tag = "changes",
    responses((status = 200, description = "What was put back, and what was left alone", body = Restored)))]
pub async fn undo_turn(
    State(hub): State<Hub>,
    PathSession(info): PathSession,
    Params((_, turn)): Params<(String, String)>,
) -> Result<Json<Restored>, ApiError> {
    let (history, name) = find_turn(&hub, &info, &turn).await?;
    history.undo(&name).await.map(Json).map_err(cannot_restore)
}

/// Take an undo back
#[utoipa::path(post, path = "/v1/sessions/{id}/turns/{turn}/redo", tag = "changes",
    responses((status = 200, description = "What was brought back, and what was left alone", body = Restored)))]
pub async fn redo_turn(
    State(hub): State<Hub>,
    PathSession(info): PathSession,
    Params((_, turn)): Params<(String, String)>,
) -> Result<Json<Restored>, ApiError> {
    let (history, name) = find_turn(&hub, &info, &turn).await?;
    history.redo(&name).await.map(Json).map_err(cannot_restore)
}
