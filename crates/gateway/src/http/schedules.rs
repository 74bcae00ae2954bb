//! Routes that create, list and remove a session's schedules.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use bowline_agent::schedule::{Author, Schedule, ScheduleError, ScheduleRequest};
use serde::Serialize;
use utoipa::ToSchema;

use super::ApiError;
use super::extract::{JsonBody, Params, PathSession};
use crate::hub::Hub;

#[derive(Serialize, ToSchema)]
pub struct Schedules {
    schedules: Vec<Schedule>,
}

/// Wake the session at set times
#[utoipa::path(post, path = "/v1/sessions/{id}/schedules", tag = "schedules", request_body = ScheduleRequest,
    responses((status = 201, description = "It is stored", body = Schedule)))]
pub async fn create_schedule(
    State(hub): State<Hub>,
    PathSession(info): PathSession,
    JsonBody(request, _share): JsonBody<ScheduleRequest>,
) -> Result<(StatusCode, Json<Schedule>), ApiError> {
    hub.backend.schedules().check(&info.id, &request).await?;
    if let Some(reason) = hub.router.judge(&info, request.prompt.clone()).await? {
        return Err(ApiError::new(
            StatusCode::FORBIDDEN,
            "blocked",
            format!("a hook blocked the prompt: {reason}"),
        ));
    }
    Ok((StatusCode::CREATED, Json(hub.backend.schedules().add(&info.id, request, Author::Person).await?)))
}

/// List the session's schedules
#[utoipa::path(get, path = "/v1/sessions/{id}/schedules", tag = "schedules",
    responses((status = 200, description = "The oldest first", body = Schedules)))]
pub async fn list_schedules(
    State(hub): State<Hub>,
    PathSession(info): PathSession,
) -> Result<Json<Schedules>, ApiError> {
    Ok(Json(Schedules { schedules: hub.backend.schedules().list(Some(&info.id)).await? }))
}

/// Remove a schedule
#[utoipa::path(delete, path = "/v1/sessions/{id}/schedules/{schedule}", tag = "schedules",
    responses((status = 204, description = "It will not fire again")))]
pub async fn remove_schedule(
    State(hub): State<Hub>,
    PathSession(info): PathSession,
    Params((_, schedule)): Params<(String, String)>,
) -> Result<StatusCode, ApiError> {
    hub.backend.schedules().remove(Some(&info.id), &schedule, Author::Person).await?;
    Ok(StatusCode::NO_CONTENT)
}

impl From<ScheduleError> for ApiError {
    fn from(error: ScheduleError) -> Self {
        match error {
            ScheduleError::Invalid { field, .. } => Self::invalid(field, error),
            ScheduleError::TooMany => Self::new(StatusCode::TOO_MANY_REQUESTS, "too_many_schedules", error),
            ScheduleError::NotFound(_) => Self::not_found("schedule", error),
            ScheduleError::Store(error) => error.into(),
        }
    }
}
