//! Routes that give a session's stored events in pages: from the start, from the end, or only the verdicts.

use axum::Json;
use axum::extract::State;
use bowline_core::EventReader;
use bowline_core::log::{Entry, Record};
use bowline_core::store::event_reader_after;
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};
use utoipa::{IntoParams, ToSchema};

use super::ApiError;
use super::event_schemas::Event;
use super::events::{Position, check_position};
use super::extract::{PathSession, Query};
use crate::hub::Hub;

/// A page ends once it has this many events or this many bytes.
const PAGE_EVENTS: usize = 200;
const PAGE_BYTES: usize = 1 << 20;
/// A page of the transcript route ends with the event that takes it past this size.
const TRANSCRIPT_PAGE_BYTES: usize = 4 << 20;
/// How many entries are read from the store at a time when reading backwards.
const READ_ENTRIES: u64 = 16;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Before {
    /// Only events with a lower `seq`. The default is the session's end.
    before: Option<u64>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct After {
    /// Only items with a higher `seq`.
    #[serde(default)]
    #[param(format = Int64, maximum = 4294967295u32)]
    pub after: u32,
}

#[derive(Serialize, ToSchema)]
pub struct History {
    /// The oldest first, each with its time in `at`. A call and its result are never on different pages.
    #[schema(value_type = Vec<Event>)]
    events: Vec<Box<RawValue>>,
    /// If there may be earlier ones, pass this as `before` to get them.
    earlier: Option<u64>,
}

#[derive(Serialize, ToSchema)]
pub struct Verdicts {
    /// `contracts_added`, `correction`, and each `turn_finished` that judged something.
    #[schema(value_type = Vec<Event>)]
    events: Vec<Box<RawValue>>,
    /// If there may be more, pass this as `after` to get them.
    next: Option<u64>,
}

#[derive(Default)]
struct Page {
    events: Vec<Box<RawValue>>,
    bytes: usize,
}

impl Page {
    /// Adds the event of the reader's next entry, if it has one.
    fn add(&mut self, reader: &mut EventReader, entry: &Entry) -> Result<(), ApiError> {
        if let Some(mut event) = reader.read(entry).map(|event| json!(event)) {
            event["at"] = json!(entry.at);
            let event = to_raw_value(&event).map_err(ApiError::internal)?;
            self.bytes += event.get().len();
            self.events.push(event);
        }
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.events.len() >= PAGE_EVENTS || self.bytes >= PAGE_BYTES
    }
}

#[derive(Serialize, ToSchema)]
pub struct Transcript {
    /// The stored events, each with its time in `at`.
    #[schema(value_type = Vec<Event>)]
    events: Vec<Box<RawValue>>,
    /// If there may be more, pass this as `after` to get them.
    next: Option<u64>,
}

/// Read what people have seen of a session
#[utoipa::path(get, path = "/v1/sessions/{id}/transcript", tag = "events", params(Position),
    responses((status = 200, description = "A page of about 4 MiB at most", body = Transcript)))]
pub async fn get_transcript(
    State(hub): State<Hub>,
    PathSession(info): PathSession,
    Query(position): Query<Position>,
) -> Result<Json<Transcript>, ApiError> {
    let after = check_position(&hub, &info.id, position.after.unwrap_or_default(), "after").await?;
    let mut reader = event_reader_after(&**hub.store(), &info.id, after).await?;
    let mut entries = std::pin::pin!(hub.directory.entries(&info.id, after));
    let mut page = Page::default();
    let mut next = None;
    while next.is_none()
        && let Some(entry) = entries.try_next().await?
    {
        page.add(&mut reader, &entry)?;
        next = (page.bytes > TRANSCRIPT_PAGE_BYTES).then_some(entry.seq);
    }
    Ok(Json(Transcript { events: page.events, next }))
}

/// Read a transcript from its end
#[utoipa::path(get, path = "/v1/sessions/{id}/history", tag = "events", params(Before),
    responses((status = 200, description = "About 200 events or 1 MiB", body = History)))]
pub async fn get_history(
    State(hub): State<Hub>,
    PathSession(info): PathSession,
    Query(Before { before }): Query<Before>,
) -> Result<Json<History>, ApiError> {
    let store = &**hub.store();
    let mut end = store.head(&info.id).await?.min(before.unwrap_or(u64::MAX).saturating_sub(1));
    // Find where the page starts, and then read it forwards, which is how events learn their turns.
    let mut entries = Vec::new();
    let mut measured = Page::default();
    let mut earlier = None;
    while end > 0 && earlier.is_none() {
        let start = end.saturating_sub(READ_ENTRIES);
        for entry in store.read(&info.id, start, (end - start) as usize).await?.into_iter().rev() {
            measured.add(&mut EventReader::default(), &entry)?;
            // A page starts only at a reply or a prompt, so that a call and its result stay together.
            let is_start =
                measured.is_full() && matches!(entry.record, Record::Reply(_) | Record::TurnStarted { .. });
            earlier = is_start.then_some(entry.seq);
            entries.push(entry);
            if is_start {
                break;
            }
        }
        end = start;
    }
    let mut reader = event_reader_after(store, &info.id, earlier.map_or(0, |first| first - 1)).await?;
    let mut page = Page::default();
    for entry in entries.iter().rev() {
        page.add(&mut reader, entry)?;
    }
    Ok(Json(History { events: page.events, earlier }))
}

/// Read every verdict on a session's deliverables, with those that led to a correction
#[utoipa::path(get, path = "/v1/sessions/{id}/verdicts", tag = "files", params(After),
    responses((status = 200, description = "The oldest first; about 200 events or 1 MiB", body = Verdicts)))]
pub async fn list_verdicts(
    State(hub): State<Hub>,
    PathSession(info): PathSession,
    Query(After { after }): Query<After>,
) -> Result<Json<Verdicts>, ApiError> {
    let after = hub.store().head(&info.id).await?.min(after.into());
    let mut reader = event_reader_after(&**hub.store(), &info.id, after).await?;
    let mut entries = std::pin::pin!(hub.directory.entries(&info.id, after));
    let mut page = Page::default();
    let mut next = None;
    while next.is_none()
        && let Some(entry) = entries.try_next().await?
    {
        let is_verdict = match &entry.record {
            Record::TurnFinished(report) => !report.artifacts.is_empty() || !report.checks.is_empty(),
            record => matches!(record, Record::Requirements(_) | Record::Verified(_)),
        };
        if is_verdict {
            page.add(&mut reader, &entry)?;
        } else {
            reader.read(&entry);
        }
        next = page.is_full().then_some(entry.seq);
    }
    Ok(Json(Verdicts { events: page.events, next }))
}
