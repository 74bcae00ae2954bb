//! Routes that list and answer approvals.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ApiError;
use super::extract::{JsonBody, Params, PathSession};
use crate::hub::{AnswerOutcome, ApprovalEnd, Hub, PendingApproval};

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
    /// Also grants, for the rest of the session, what the approval's `standing` describes.
    #[serde(default)]
    for_session: bool,
}

/// List the calls that wait for a person
#[utoipa::path(get, path = "/v1/sessions/{id}/approvals", tag = "approvals",
    responses((status = 200, description = "The oldest first", body = Approvals)))]
pub async fn list_approvals(
    State(hub): State<Hub>,
    PathSession(info): PathSession,
) -> Result<Json<Approvals>, ApiError> {
    Ok(Json(Approvals { approvals: hub.router.status(&info).await?.unwrap_or_default().approvals }))
}

/// Grant or refuse a call
#[utoipa::path(post, path = "/v1/sessions/{id}/approvals/{approval}", tag = "approvals", request_body = Answer,
    responses((status = 204, description = "This answer is the one that counts")))]
pub async fn answer_approval(
    State(hub): State<Hub>,
    PathSession(info): PathSession,
    Params((_, approval)): Params<(String, String)>,
    JsonBody(Answer { approve, for_session }, _share): JsonBody<Answer>,
) -> Result<StatusCode, ApiError> {
    let not_for_session =
        || ApiError::invalid("forSession", "forSession can only grant an approval that has a standing");
    let end = match (approve, for_session) {
        (true, false) => ApprovalEnd::Granted,
        (false, false) => ApprovalEnd::Refused,
        (true, true) => ApprovalEnd::GrantedForSession,
        (false, true) => return Err(not_for_session()),
    };
    match hub.router.answer(&info, &approval, end).await? {
        AnswerOutcome::Accepted => Ok(StatusCode::NO_CONTENT),
        AnswerOutcome::OnlyOnce => Err(not_for_session()),
        AnswerOutcome::NotPending => {
            let cause = format!("{approval:?} is not pending: it may be answered, expired or withdrawn");
            Err(ApiError::not_found("approval", cause))
        }
    }
}
