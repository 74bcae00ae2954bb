//! Parts of a transcript, for a reader who does not want all of a long one.

use axum::Json;
use axum::extract::State;
use bowline_agent::event_of;
use bowline_agent::log::{Entry, Record};
use bowline_agent::store::{Store, StoreError};
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::{IntoParams, ToSchema};

use super::extract::{Query, Served};
use super::{ApiError, shapes};
use crate::Hub;

/// A page ends once it has this many events or this many bytes.
const PAGE_EVENTS: usize = 200;
const PAGE_BYTES: usize = 1 << 20;
/// Entries read from the store at a time.
const STRIDE: u64 = 64;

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
    /// Only what has a higher `seq`.
    #[serde(default)]
    pub after: u32,
}

#[derive(Serialize, ToSchema)]
pub struct History {
    /// The oldest first, each with its time in `at`. A call and its result are never on different pages.
    #[schema(value_type = Vec<shapes::Event>)]
    events: Vec<Value>,
    /// If there may be earlier ones, the `before` that gets them.
    earlier: Option<u64>,
}

#[derive(Serialize, ToSchema)]
pub struct Verdicts {
    /// `contracts_added`, `correction`, and each `turn_finished` that judged something.
    #[schema(value_type = Vec<shapes::Event>)]
    events: Vec<Value>,
    /// If there may be more, the `after` that gets them.
    next: Option<u64>,
}

#[derive(Default)]
struct Page {
    events: Vec<Value>,
    bytes: usize,
}

impl Page {
    fn add(&mut self, entry: &Entry) {
        if let Some(mut event) = event_of(entry).map(|event| json!(event)) {
            event["at"] = json!(entry.at);
            self.bytes += event.to_string().len();
            self.events.push(event);
        }
    }

    fn is_full(&self) -> bool {
        self.events.len() >= PAGE_EVENTS || self.bytes >= PAGE_BYTES
    }
}

/// The number of a log's last entry. Entries are numbered without gaps, so a search finds it in a few reads.
async fn last_seq(store: &dyn Store, id: &str) -> Result<u64, StoreError> {
    let has = async |seq: u64| store.read(id, seq - 1, 1).await.map(|found| !found.is_empty());
    let (mut present, mut absent) = (0, STRIDE);
    while has(absent).await? {
        (present, absent) = (absent, absent * 2);
    }
    while absent - present > 1 {
        let middle = present.midpoint(absent);
        *(if has(middle).await? { &mut present } else { &mut absent }) = middle;
    }
    Ok(present)
}

/// Read a transcript from its end
#[utoipa::path(get, path = "/v1/sessions/{id}/history", tag = "events", params(Before),
    responses((status = 200, description = "About 200 events or 1 MiB", body = History)))]
pub async fn get_history(
    State(hub): State<Hub>,
    Served(info): Served,
    Query(Before { before }): Query<Before>,
) -> Result<Json<History>, ApiError> {
    let store = &**hub.host().store();
    let mut end = last_seq(store, &info.id).await?.min(before.unwrap_or(u64::MAX).saturating_sub(1));
    let (mut page, mut earlier) = (Page::default(), None);
    while end > 0 && earlier.is_none() {
        let start = end.saturating_sub(STRIDE);
        for entry in store.read(&info.id, start, (end - start) as usize).await?.iter().rev() {
            page.add(entry);
            if page.is_full() && matches!(entry.record, Record::Reply(_) | Record::TurnStarted { .. }) {
                earlier = Some(entry.seq);
                break;
            }
        }
        end = start;
    }
    page.events.reverse();
    Ok(Json(History { events: page.events, earlier }))
}

/// Read every verdict on a session's deliverables, with those that led to a correction
#[utoipa::path(get, path = "/v1/sessions/{id}/verdicts", tag = "files", params(After),
    responses((status = 200, description = "The oldest first; about 200 events or 1 MiB", body = Verdicts)))]
pub async fn list_verdicts(
    State(hub): State<Hub>,
    Served(info): Served,
    Query(After { after }): Query<After>,
) -> Result<Json<Verdicts>, ApiError> {
    let mut entries = std::pin::pin!(hub.entries(&info.id, after.into()));
    let (mut page, mut next) = (Page::default(), None);
    while next.is_none()
        && let Some(entry) = entries.try_next().await?
    {
        match &entry.record {
            Record::TurnFinished(report) if report.artifacts.is_empty() && report.checks.is_empty() => {}
            Record::Obligations(_) | Record::Verified(_) | Record::TurnFinished(_) => page.add(&entry),
            _ => {}
        }
        next = page.is_full().then_some(entry.seq);
    }
    Ok(Json(Verdicts { events: page.events, next }))
}
