//! Routes for the facts that sessions publish, the helper that answers questions on them, and grants to use it.

use axum::Json;
use axum::extract::State;
use bowline_agent::consult::{self, Advice, FactsReader, FactsReport, Question};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ApiError;
use super::extract::{JsonBody, PathSession, Query};
use super::sessions::Window;
use crate::hub::{Client, Hub};

#[derive(Serialize, ToSchema)]
pub struct AllFacts {
    facts: Vec<FactsReport>,
    /// How many sessions there are in all.
    total: usize,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Inquiry {
    /// The question, of up to 1,024 bytes.
    question: String,
    /// Agrees to the cost of this one question.
    #[serde(default)]
    allow_cost: bool,
    /// If given, the facts must still have this digest.
    digest: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Grants {
    grants: Vec<Grant>,
}

/// A session's permission to ask one model about one other session.
#[derive(Serialize, ToSchema)]
struct Grant {
    /// The id of the session that it may ask about.
    target: String,
    model: String,
}

#[derive(Serialize, ToSchema)]
pub struct Revoked {
    /// How many grants there were.
    revoked: usize,
}

/// See what a session has published
#[utoipa::path(get, path = "/v1/sessions/{id}/facts", tag = "consulting",
    responses((status = 200, description = "Its facts now. No model is called", body = FactsReport)))]
pub async fn get_facts(
    State(hub): State<Hub>,
    client: Client,
    PathSession(info): PathSession,
) -> Result<Json<FactsReport>, ApiError> {
    Ok(Json(facts_reader(&hub, &client).observe(&info).await?))
}

/// See what every session has published
#[utoipa::path(get, path = "/v1/facts", tag = "consulting", params(Window),
    responses((status = 200, description = "The most recently updated first, with subagents", body = AllFacts)))]
pub async fn list_facts(
    State(hub): State<Hub>,
    client: Client,
    Query(window): Query<Window>,
) -> Result<Json<AllFacts>, ApiError> {
    let (facts, total) = facts_reader(&hub, &client).page(window.offset(), window.limit()).await?;
    Ok(Json(AllFacts { facts, total }))
}

/// Have a model answer a question from a session's facts
#[utoipa::path(post, path = "/v1/sessions/{id}/consult", tag = "consulting", request_body = Inquiry,
    responses((status = 200, description = "Advice, or the code that says why there is none", body = Advice)))]
pub async fn consult_session(
    State(hub): State<Hub>,
    client: Client,
    PathSession(info): PathSession,
    JsonBody(Inquiry { question, allow_cost, digest }, _share): JsonBody<Inquiry>,
) -> Result<Json<Advice>, ApiError> {
    hub.sessions.ensure_running()?;
    let (helper, consent) =
        hub.backend.helper(hub.clients.helper_caller(&client), client.scope(), allow_cost)?;
    let question = Question { session: &info.id, text: &question, digest: digest.as_deref() };
    Ok(Json(helper.ask(question, &consent, hub.sessions.closing()).await))
}

/// List what a session may ask the helper about without approval
#[utoipa::path(get, path = "/v1/sessions/{id}/grants", tag = "consulting",
    responses((status = 200, description = "The oldest first", body = Grants)))]
pub async fn list_grants(
    State(hub): State<Hub>,
    PathSession(info): PathSession,
) -> Result<Json<Grants>, ApiError> {
    let grants = consult::grants(&**hub.store(), &info.id).await?;
    Ok(Json(Grants { grants: grants.into_iter().map(|(target, model)| Grant { target, model }).collect() }))
}

/// Revoke a session's grants
#[utoipa::path(delete, path = "/v1/sessions/{id}/grants", tag = "consulting",
    responses((status = 200, description = "Its next question needs a person again", body = Revoked)))]
pub async fn revoke_grants(
    State(hub): State<Hub>,
    PathSession(info): PathSession,
) -> Result<Json<Revoked>, ApiError> {
    Ok(Json(Revoked { revoked: consult::revoke(&**hub.store(), &info.id).await? }))
}

fn facts_reader(hub: &Hub, client: &Client) -> FactsReader {
    FactsReader { store: hub.store().clone(), scope: client.scope().clone() }
}
