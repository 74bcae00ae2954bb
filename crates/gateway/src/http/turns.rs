//! Routes that submit, look up and abort turns.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bowline_core::log::Record;
use bowline_core::store::{Document, DocumentKind, SessionInfo, fresh_id};
use bowline_core::{DispatchStatus, EventKind, TurnReport};
use bowline_runtime::internal::RuntimeExt;
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use tracing::warn;
use utoipa::ToSchema;

use super::ApiError;
use super::events::event_stream;
use super::extract::{JsonBody, Params, PathSession};
use super::new_turn::NewTurn;
use crate::error::{HubError, Reason, Refusal};
use crate::hub::{Accepted, Client, Hub, Update};
use crate::json_size::work_on;

const KEY_HEADER: &str = "Idempotency-Key";
const MAX_KEY_BYTES: usize = 255;
/// How many hexadecimal digits of an idempotency key's hash make its turn's id.
const KEYED_ID_LENGTH: usize = 24;

/// The [fingerprint](NewTurn::fingerprint) of the first request with an idempotency key, stored under its turn's id.
#[derive(PartialEq, Serialize, Deserialize)]
struct RequestFingerprint(String);

impl Document for RequestFingerprint {
    const KIND: DocumentKind = DocumentKind::Requests;
}

/// The `metadata` of the request that made a turn, stored under the turn's id.
#[derive(Serialize, Deserialize)]
struct Metadata(BTreeMap<String, String>);

impl Document for Metadata {
    const KIND: DocumentKind = DocumentKind::TurnMetadata;
}

/// A turn. A finished one has the fields of its report as well.
#[derive(Serialize, ToSchema)]
pub struct Turn {
    id: String,
    state: TurnState,
    /// What the request attached to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<BTreeMap<String, String>>,
    #[serde(flatten)]
    #[schema(value_type = TurnReport)]
    report: Option<TurnReport>,
}

/// `interrupted` means that the process that ran the turn died. The turn goes on when the session is next opened.
#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum TurnState {
    Queued,
    Running,
    Interrupted,
    Finished,
}

impl Turn {
    fn unfinished(id: &str, state: TurnState) -> Self {
        Self { id: id.to_owned(), state, metadata: None, report: None }
    }

    fn finished(report: TurnReport) -> Self {
        Self { id: report.turn.clone(), state: TurnState::Finished, metadata: None, report: Some(report) }
    }

    async fn with_metadata(self, hub: &Hub, info: &SessionInfo) -> Result<Self, ApiError> {
        let stored = hub.store().document::<Metadata>(&info.id, &self.id).await?;
        Ok(Self {
            metadata: stored.and_then(|stored| stored.value_or_warn()).map(|Metadata(texts)| texts),
            ..self
        })
    }
}

/// Submit a person's prompt
///
/// It is stored before the answer is sent, and runs after the turns ahead of it, whether or not the caller stays.
#[utoipa::path(post, path = "/v1/sessions/{id}/turns", tag = "turns", request_body = NewTurn,
    params(("Idempotency-Key" = Option<String>, Header, nullable = false, min_length = 1, max_length = 255,
        description = "A request that repeats a key gets the first one's turn")),
    responses(
        (status = 200, description = "With `wait`: the turn has finished. With `stream`: its events, each a `StreamEvent`",
            content((Turn = "application/json"), (String = "text/event-stream"))),
        (status = 202, description = "The turn is stored. With `wait`: the server could not wait for it", body = Turn)))]
pub async fn submit_turn(
    State(hub): State<Hub>,
    client: Client,
    PathSession(info): PathSession,
    headers: HeaderMap,
    JsonBody(asked, share): JsonBody<NewTurn>,
) -> Result<Response, ApiError> {
    hub.sessions.ensure_running()?;
    let keyed_id = keyed_turn_id(&headers, &info)?;
    asked.check_counts()?;
    let has_key = keyed_id.is_some();
    let (fingerprint, mut asked) = work_on(asked.prompt_bytes(), move || {
        (has_key.then(|| RequestFingerprint(asked.fingerprint())), asked)
    })
    .await;
    let id = keyed_id.unwrap_or_else(fresh_id);
    let streams = asked.stream;
    let waits = asked.wait && !streams;
    let metadata = std::mem::take(&mut asked.metadata);
    let contracts_field = asked.contracts_field();
    let task = asked.into_task(&hub.tasks, hub.backend.limits())?.id(&id);
    if task.requirements.attempts.limit() > 1 && !hub.directory.is_isolated(&info.id).await? {
        return Err(ApiError::invalid(
            "task",
            "it has several attempts, so it needs a session that was made with `isolate`",
        ));
    }

    super::task_scripts::check_workspace(&hub, &info, &task).await?;

    // Subscribing first catches the events that are not stored.
    let updates = if streams {
        Some(hub.sessions.subscribe(&info.id, hub.store().head(&info.id).await?))
    } else {
        None
    };
    let has_new_metadata = store_metadata(&hub, &info, &id, metadata).await?;
    let submitted = hub.router.submit(&info, task).await;
    drop(share);
    if has_new_metadata && matches!(submitted, Err(HubError::Refused(_) | HubError::NoFunds(_))) {
        hub.store().remove_document::<Metadata>(&info.id, &id).await?;
    }
    let is_repeat = match &submitted {
        Err(HubError::Refused(refusal)) => refusal.reason == Reason::Duplicate,
        // The first request with this key may be the one that spent the budget.
        Err(HubError::NoFunds(_)) if fingerprint.is_some() => match find_turn(&hub, &info, &id).await {
            Err(error) if error.is_server_error() => return Err(error),
            found => found.is_ok(),
        },
        _ => false,
    };
    let turn = match submitted {
        Ok(accepted) => {
            // The turn is accepted even if this fails. Then a different request with the same key goes unnoticed.
            if let Some(fingerprint) = &fingerprint
                && let Err(error) = hub.store().put_document(&info.id, &id, fingerprint).await
            {
                warn!(session = %info.id, turn = %id, %error, "could not store the fingerprint of a request");
            }
            let finished = if waits { wait_for_accepted(&hub, &info, &id, accepted).await } else { None };
            finished.unwrap_or_else(|| Turn::unfinished(&id, TurnState::Queued))
        }
        Err(_) if is_repeat => {
            let first = hub.store().document::<RequestFingerprint>(&info.id, &id).await?;
            if first.is_some_and(|first| first.value.ok() != fingerprint) {
                let message = format!("this key was used for turn {id}, which asked for something else");
                return Err(ApiError::conflict("key_reused", message).at(KEY_HEADER));
            }
            match find_turn(&hub, &info, &id).await? {
                turn if waits && turn.report.is_none() => {
                    wait_in_log(&hub, &info, &id, 0).await.unwrap_or(turn)
                }
                turn => turn,
            }
        }
        Err(error @ HubError::Refused(Refusal { reason: Reason::Contract, .. })) => {
            return Err(ApiError::invalid(contracts_field, error));
        }
        Err(error) => {
            // If shutdown began meanwhile, that is the cause to report.
            hub.sessions.ensure_running()?;
            return Err(error.into());
        }
    };
    let status = if waits && turn.report.is_some() { StatusCode::OK } else { StatusCode::ACCEPTED };
    let location = [(header::LOCATION, format!("/v1/sessions/{}/turns/{id}", info.id))];
    Ok(match updates {
        // The turn of a repeated request began earlier in the log.
        Some(_) if is_repeat => {
            (location, event_stream(hub.clone(), client, hub.sessions.subscribe(&info.id, 0), Some(id)))
                .into_response()
        }
        Some(updates) => (location, event_stream(hub, client, updates, Some(id))).into_response(),
        None => (status, location, Json(turn.with_metadata(&hub, &info).await?)).into_response(),
    })
}

/// Returns whether it stored any. The first request with an idempotency key decides.
async fn store_metadata(
    hub: &Hub,
    info: &SessionInfo,
    id: &str,
    mut texts: BTreeMap<String, String>,
) -> Result<bool, ApiError> {
    if texts.is_empty() {
        return Ok(false);
    }
    let secrets = hub.backend.0.settings().secrets();
    texts.values_mut().for_each(|text| secrets.redact(text));
    Ok(hub.store().insert_document(&info.id, id, &Metadata(texts)).await?)
}

/// The turn id for the request's idempotency key, if it has one. The id is derived from the key, and a session never
/// runs an id twice, so a key is honoured for as long as the log exists.
fn keyed_turn_id(headers: &HeaderMap, info: &SessionInfo) -> Result<Option<String>, ApiError> {
    let Some(key) = headers.get(KEY_HEADER) else { return Ok(None) };
    if key.is_empty() || key.len() > MAX_KEY_BYTES {
        return Err(ApiError::invalid(KEY_HEADER, format!("a key has 1 to {MAX_KEY_BYTES} bytes")));
    }
    let hash = blake3::Hasher::new().update(info.id.as_bytes()).update(key.as_bytes()).finalize();
    Ok(Some(hash.to_hex()[..KEYED_ID_LENGTH].to_owned()))
}

async fn find_turn(hub: &Hub, info: &SessionInfo, id: &str) -> Result<Turn, ApiError> {
    // Read the queue before the log. A turn leaves the queue only after the log has its outcome, so none is missed.
    let store = hub.store();
    let queued = store.document::<bowline_agent::QueuedPrompt>(&info.id, id).await?;
    let mut entries = std::pin::pin!(hub.directory.entries(&info.id, 0));
    let mut id = id.to_owned();
    let mut open_turn = String::new();
    let mut has_started = false;
    let is_aborted =
        queued.as_ref().is_some_and(|stored| stored.value.as_ref().is_ok_and(|queued| queued.is_aborted));
    while let Some(entry) = entries.try_next().await? {
        match entry.record {
            Record::TurnStarted { turn, dropped, .. } => {
                // A prompt that was taken back is finished. It must not read as running while its outcome is logged.
                has_started |= turn == id && !(dropped && is_aborted);
                open_turn = turn;
            }
            // A message that has joined a turn stands for that turn.
            Record::Interjected { id: message, .. } if message == id => {
                (id, has_started) = (open_turn.clone(), true)
            }
            Record::TurnFinished(report) if report.turn == id => return Ok(Turn::finished(*report)),
            _ => {}
        }
    }
    let id = id.as_str();
    match queued {
        _ if has_started && store.is_locked(&info.id).await? => Ok(Turn::unfinished(id, TurnState::Running)),
        _ if has_started => Ok(Turn::unfinished(id, TurnState::Interrupted)),
        Some(_) if is_aborted => Ok(Turn::finished(bowline_core::unstarted_report(&info.id, id))),
        Some(_) => Ok(Turn::unfinished(id, TurnState::Queued)),
        None => Err(ApiError::not_found("turn", format!("this session has no turn {id:?}"))),
    }
}

/// Waits for a turn that has just been accepted. Returns `None` if this server cannot see it to its end. That is not
/// an error, because the turn is stored and will still run.
async fn wait_for_accepted(hub: &Hub, info: &SessionInfo, id: &str, accepted: Accepted) -> Option<Turn> {
    if let Some(submission) = accepted.submission {
        let dispatch = submission.settled().await;
        if let Some(report) = dispatch.report {
            return Some(Turn::finished(report));
        }
        if dispatch.status == DispatchStatus::Aborted {
            return Some(Turn::finished(bowline_core::unstarted_report(&info.id, id)));
        }
    }
    if hub.peers.exist() { wait_in_log(hub, info, id, accepted.after).await } else { None }
}

/// Follows the log until it has the turn's outcome, whichever node writes it. Returns `None` if the session is deleted,
/// the server shuts down or the store fails first.
async fn wait_in_log(hub: &Hub, info: &SessionInfo, id: &str, after: u64) -> Option<Turn> {
    let mut updates = hub.sessions.subscribe(&info.id, after);
    loop {
        match updates.next().await.map_err(HubError::from) {
            Ok(Some(Update::Event(event))) => {
                if let EventKind::TurnFinished(report) = &event.kind
                    && report.turn == id
                {
                    return Some(Turn::finished(TurnReport::clone(report)));
                }
            }
            Ok(Some(Update::Hub(_))) => {}
            Ok(None) => return None,
            Err(error) => {
                warn!(session = %info.id, turn = %id, error = error.log_text(), "could not wait for a turn");
                return None;
            }
        }
    }
}

/// See a turn's state, and then its outcome, artifacts and cost
#[utoipa::path(get, path = "/v1/sessions/{id}/turns/{turn}", tag = "turns",
    responses((status = 200, description = "The turn", body = Turn)))]
pub async fn get_turn(
    State(hub): State<Hub>,
    PathSession(info): PathSession,
    Params((_, turn)): Params<(String, String)>,
) -> Result<Json<Turn>, ApiError> {
    find_turn(&hub, &info, &turn).await?.with_metadata(&hub, &info).await.map(Json)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Abort {
    /// The id of the turn to abort. The default is the running turn and all that wait.
    turn: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Aborted {
    /// False if there was nothing to abort.
    aborted: bool,
}

/// Abort one turn, or all
#[utoipa::path(post, path = "/v1/sessions/{id}/abort", tag = "turns", request_body = Abort,
    responses((status = 200, description = "The turns are told to stop", body = Aborted)))]
pub async fn abort_turns(
    State(hub): State<Hub>,
    PathSession(info): PathSession,
    JsonBody(Abort { turn }, _share): JsonBody<Abort>,
) -> Result<Json<Aborted>, ApiError> {
    Ok(Json(Aborted { aborted: hub.router.abort(&info, turn).await? }))
}
