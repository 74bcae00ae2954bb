//! Listing and answering approvals.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ApiError;
use super::extract::{JsonBody, Params, Served};
use crate::{ApprovalEnd, Hub, PendingApproval};

#[derive(Serialize, ToSchema)]
pub struct Approvals {
    #[schema(value_type = Vec<PendingApproval>)]
    approvals: Vec<Arc<PendingApproval>>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Answer {
    /// Whether this one call may run.
    approve: bool,
    /// Also agrees, for the rest of the session, to what the approval's `standing` describes.
    #[serde(default)]
    for_session: bool,
}

/// List the calls that wait for a person
#[utoipa::path(get, path = "/v1/sessions/{id}/approvals", tag = "approvals",
    responses((status = 200, description = "The oldest first", body = Approvals)))]
pub async fn list_approvals(State(hub): State<Hub>, Served(info): Served) -> Json<Approvals> {
    Json(Approvals { approvals: hub.approvals(&info.id) })
}

/// Grant or refuse a call
#[utoipa::path(post, path = "/v1/sessions/{id}/approvals/{approval}", tag = "approvals", request_body = Answer,
    responses((status = 204, description = "This answer is the one that counts")))]
pub async fn answer_approval(
    State(hub): State<Hub>,
    Served(info): Served,
    Params((_, approval)): Params<(String, String)>,
    JsonBody(Answer { approve, for_session }): JsonBody<Answer>,
) -> Result<StatusCode, ApiError> {
    let is_once_only = || hub.approvals(&info.id).iter().any(|it| it.id == approval && it.standing.is_none());
    let end = match (approve, for_session) {
        (true, false) => ApprovalEnd::Granted,
        (false, false) => ApprovalEnd::Refused,
        (true, true) if !is_once_only() => ApprovalEnd::GrantedForSession,
        _ => {
            return Err(ApiError::invalid(
                "forSession",
                "forSession can only grant an approval that has a standing",
            ));
        }
    };
    hub.answer(&info.id, &approval, end).then_some(StatusCode::NO_CONTENT).ok_or_else(|| {
        ApiError::not_found(
            "approval",
            format!("{approval:?} is not pending: it may be answered, expired or withdrawn"),
        )
    })
}
