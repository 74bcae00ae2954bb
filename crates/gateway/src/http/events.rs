//! A session's events: live, and as a transcript.

use std::convert::Infallible;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::response::sse::{self, KeepAlive, Sse};
use bowline_agent::event_of;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use super::extract::{Query, Served};
use super::{ApiError, shapes};
use crate::{Client, Hub, Update};

const RESUME_HEADER: &str = "Last-Event-ID";
/// Well below the minute after which proxies commonly drop a silent connection.
const KEEP_ALIVE: Duration = Duration::from_secs(10);
/// A transcript's page ends with the event that takes it past this.
const PAGE_BYTES: usize = 4 << 20;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Position {
    /// The `seq` of the last event that the caller has. The default is the session's start.
    after: Option<u64>,
}

/// A place beyond the log's end is from another session or store, and starting there would skip events.
async fn checked(hub: &Hub, id: &str, after: u64, field: &str) -> Result<u64, ApiError> {
    let is_known = after == 0
        || i64::try_from(after).is_ok() && !hub.host().store().read(id, after - 1, 1).await?.is_empty();
    is_known
        .then_some(after)
        .ok_or_else(|| ApiError::invalid(field, format!("this session has no event {after}")))
}

/// Follow a session
///
/// Stored events come first, then live ones. A stored event's `id` is its `seq`.
#[utoipa::path(get, path = "/v1/sessions/{id}/events", tag = "events",
    params(Position, ("Last-Event-ID" = Option<u64>, Header, nullable = false, description = "As `after`, which it overrides")),
    responses((status = 200, description = "Server-sent events, each with one JSON object", body = String, content_type = "text/event-stream")))]
pub async fn follow_events(
    State(hub): State<Hub>,
    client: Client,
    Served(info): Served,
    Query(position): Query<Position>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, ApiError> {
    let after = match headers.get(RESUME_HEADER).filter(|id| !id.is_empty()) {
        Some(id) => {
            let id = id.to_str().ok().and_then(|id| id.parse().ok());
            let id = id.ok_or_else(|| ApiError::invalid(RESUME_HEADER, "an event's id is a whole number"))?;
            checked(&hub, &info.id, id, RESUME_HEADER).await?
        }
        None => checked(&hub, &info.id, position.after.unwrap_or_default(), "after").await?,
    };
    let frames = stream::unfold(Some(hub.subscribe(&info, after)), |updates| async {
        let mut updates = updates?;
        match updates.next().await.transpose()? {
            Ok(update) => Some((frame(&update), Some(updates))),
            Err(error) => {
                let mut last = json!(ApiError::from(error));
                last["type"] = json!("error");
                Some((sse::Event::default().event("error").data(last.to_string()), None))
            }
        }
    });
    let frames = frames.take_until(async move { hub.dismissal(&client).await });
    // The comment gets the headers through a proxy before there is an event.
    let frames = stream::iter([sse::Event::default().comment("")]).chain(frames).map(Ok::<_, Infallible>);
    Ok(([("X-Accel-Buffering", "no")], Sse::new(frames).keep_alive(KeepAlive::new().interval(KEEP_ALIVE))))
}

fn frame(update: &Update) -> sse::Event {
    let (data, mut frame) = (json!(update), sse::Event::default());
    if let Some(seq) = data["seq"].as_u64() {
        frame = frame.id(seq.to_string());
    }
    frame.event(data["type"].as_str().unwrap_or("message")).data(data.to_string())
}

#[derive(Serialize, ToSchema)]
pub struct Transcript {
    /// The stored events, each with its time in `at`.
    #[schema(value_type = Vec<shapes::Event>)]
    events: Vec<Box<RawValue>>,
    /// If there may be more, the `after` that gets them.
    next: Option<u64>,
}

/// Read what people have seen of a session
#[utoipa::path(get, path = "/v1/sessions/{id}/transcript", tag = "events", params(Position),
    responses((status = 200, description = "A page of about 4 MiB at most", body = Transcript)))]
pub async fn get_transcript(
    State(hub): State<Hub>,
    Served(info): Served,
    Query(position): Query<Position>,
) -> Result<Json<Transcript>, ApiError> {
    let after = checked(&hub, &info.id, position.after.unwrap_or_default(), "after").await?;
    let mut entries = std::pin::pin!(hub.entries(&info.id, after));
    let (mut page, mut bytes) = (Transcript { events: Vec::new(), next: None }, 0);
    while page.next.is_none()
        && let Some(entry) = entries.try_next().await?
    {
        let Some(mut event) = event_of(&entry).map(|event| json!(event)) else { continue };
        event["at"] = json!(entry.at);
        let event = serde_json::value::to_raw_value(&event).map_err(ApiError::internal)?;
        bytes += event.get().len();
        page.events.push(event);
        page.next = (bytes > PAGE_BYTES).then_some(entry.seq);
    }
    Ok(Json(page))
}
