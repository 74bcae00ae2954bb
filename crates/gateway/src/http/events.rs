//! The route that streams a session's events, as server-sent events.

use std::convert::Infallible;
use std::time::Duration;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::response::sse::{self, KeepAlive, Sse};
use bowline_core::EventKind;
use bowline_core::store::StoreError;
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde_json::json;
use tracing::warn;
use utoipa::IntoParams;

use super::ApiError;
use super::extract::{PathSession, Query};
use crate::error::HubError;
use crate::hub::{Client, Hub, Subscription, Update};

const RESUME_HEADER: &str = "Last-Event-ID";
/// How often a silent stream sends a comment. It is well below the minute after which proxies commonly drop a silent connection.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Position {
    /// The `seq` of the last event that the caller has. The default is the session's start.
    pub after: Option<u64>,
}

/// Returns `after`, unless it lies beyond the log's end. Such a position comes from another session or store, and
/// starting there would skip events.
pub async fn check_position(hub: &Hub, id: &str, after: u64, field: &str) -> Result<u64, ApiError> {
    if after > 0 && after > hub.store().head(id).await? {
        return Err(ApiError::invalid(field, format!("this session has no event {after}")));
    }
    Ok(after)
}

/// Follow a session
///
/// Stored events come first, then live ones. A stored event's `id` is its `seq`.
#[utoipa::path(get, path = "/v1/sessions/{id}/events", tag = "events",
    params(Position, ("Last-Event-ID" = Option<u64>, Header, nullable = false, description = "As `after`, which it overrides")),
    responses((status = 200, description = "Server-sent events. The `data` of each is one `StreamEvent`", body = String, content_type = "text/event-stream")))]
pub async fn follow_events(
    State(hub): State<Hub>,
    client: Client,
    PathSession(info): PathSession,
    Query(position): Query<Position>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, ApiError> {
    let after = match headers.get(RESUME_HEADER).filter(|id| !id.is_empty()) {
        Some(id) => {
            let id = id.to_str().ok().and_then(|id| id.parse().ok());
            let id = id.ok_or_else(|| ApiError::invalid(RESUME_HEADER, "an event's id is a whole number"))?;
            check_position(&hub, &info.id, id, RESUME_HEADER).await?
        }
        None => check_position(&hub, &info.id, position.after.unwrap_or_default(), "after").await?,
    };
    let updates = hub.sessions.subscribe(&info.id, after);
    Ok(event_stream(hub, client, updates, None))
}

/// The response that streams the updates. With `only_turn`, it has that turn's alone, and ends with it.
pub fn event_stream(
    hub: Hub,
    client: Client,
    updates: Subscription,
    only_turn: Option<String>,
) -> impl IntoResponse + use<> {
    let frames = stream::unfold(Some((updates, only_turn)), |state| async {
        let (mut updates, only_turn) = state?;
        match next_of_turn(&mut updates, only_turn.as_deref()).await.transpose()? {
            Ok(update) => {
                let is_end = matches!(&update, Update::Event(event) if matches!(event.kind, EventKind::TurnFinished(_)));
                let goes_on = !is_end || only_turn.is_none();
                Some((frame(&update, updates.turn()), goes_on.then_some((updates, only_turn))))
            }
            Err(error) => {
                let error = HubError::from(error);
                warn!(session = %updates.session(), error = error.log_text(), "an event stream ended, because the store failed");
                let mut last = json!(ApiError::from(error));
                last["type"] = json!("error");
                Some((sse::Event::default().event("error").data(last.to_string()), None))
            }
        }
    });
    let frames = frames.take_until(async move { hub.clients.revoked(&client).await });
    // An empty comment comes first, so that a proxy passes the headers on without waiting for an event.
    let frames = stream::iter([sse::Event::default().comment("")]).chain(frames).map(Ok::<_, Infallible>);
    ([("X-Accel-Buffering", "no")], Sse::new(frames).keep_alive(KeepAlive::new().interval(KEEP_ALIVE)))
}

async fn next_of_turn(updates: &mut Subscription, turn: Option<&str>) -> Result<Option<Update>, StoreError> {
    while let Some(update) = updates.next().await? {
        let own = match &update {
            Update::Event(event) => event.turn.as_deref(),
            Update::Hub(_) => updates.turn(),
        };
        if turn.is_none() || own == turn {
            return Ok(Some(update));
        }
    }
    Ok(None)
}

/// `turn` is the turn that is open, which the hub's own events do not name themselves.
fn frame(update: &Update, turn: Option<&str>) -> sse::Event {
    let mut data = json!(update);
    if let (Update::Hub(_), Some(turn)) = (update, turn) {
        data["turn"] = json!(turn);
    }
    let mut frame = sse::Event::default();
    if let Some(seq) = data["seq"].as_u64() {
        frame = frame.id(seq.to_string());
    }
    frame.event(data["type"].as_str().unwrap_or("message")).data(data.to_string())
}
