//! Routes that say how sessions stand, and let a person dismiss a failure.

use axum::Json;
use axum::extract::State;
use bowline_agent::QueuedPrompt;
use bowline_agent::consult::{Notes, published_notes};
use bowline_agent::standing::{BatchMark, Dismissal, Item, ItemState};
use bowline_core::store::{Page, Relation, SessionInfo, SessionQuery};
use bowline_core::{Outcome, text};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::ApiError;
use super::extract::{JsonBody, PathSession, Query};
use super::sessions::{CONCURRENT_STATUSES, MAX_LISTED, Session, SessionState, describe};
use crate::hub::{Client, Hub};

/// How many of the most recently updated sessions a search or a batch looks at.
const MAX_SEARCHED: usize = 10_000;
const DEFAULT_LIMIT: usize = 50;
/// How many items a session has in a list.
const LISTED_ITEMS: usize = 4;
const MAX_QUEUED_BYTES: usize = 200;
/// In the name of a session, this stands between the id of a batch and that of its item on a server.
pub const BATCH_ITEM_INFIX: &str = "-item-";

/// A session with its standing.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionStanding {
    #[serde(flatten)]
    session: Session,
    /// Its name, a subagent's description, or else the start of its first prompt.
    title: Option<String>,
    /// One word for all of it. During a turn it is `running`, `awaiting_approval`, `held` or `interrupted`. Otherwise
    /// it is the outcome of the turn behind the newest failure; or `changed` if a file that passed has changed; or
    /// `dismissed` if the last turn failed and a person has dismissed that; or the last outcome; or `idle`.
    standing: String,
    /// Its deliverables, checks and failed turns, the worst first. A list has the first four.
    items: Vec<Item>,
    item_count: usize,
    /// The codes that a dismissal cannot name. A list leaves them out.
    unacceptable_codes: Vec<&'static str>,
    /// The cost of all its requests, with those of summaries and subagents. Null if a price is unknown.
    cost_usd: Option<f64>,
    notes: Notes,
    /// The id of the session that started it.
    parent: Option<String>,
    /// The id of the batch that it holds or belongs to.
    batch: Option<String>,
    /// The start of each prompt that waits, in the order of `queued`.
    queued_prompts: Vec<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Standings {
    sessions: Vec<SessionStanding>,
    /// Whether a higher `limit` would give more.
    has_more: bool,
    /// How many of all the caller's sessions wait for an approval.
    awaiting_approval: usize,
    /// For `of`: how many sessions have each standing.
    counts: std::collections::BTreeMap<String, usize>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Selection {
    /// The most to list, up to 1,000. The default is 50.
    #[param(format = Int64)]
    limit: Option<usize>,
    /// Only the sessions that have this text in their title, id or objective, or that have one of the `standings`.
    text: Option<String>,
    /// Words for `standing`, between commas.
    standings: Option<String>,
    /// The id of a session or a batch, to list its subagents or items, failures first.
    of: Option<String>,
}

impl Selection {
    fn includes(&self, found: &SessionStanding) -> bool {
        let words =
            [found.title.as_deref(), Some(found.session.id.as_str()), found.notes.objective.as_deref()];
        let has_text =
            |text: &String| words.iter().flatten().any(|it| it.to_lowercase().contains(&text.to_lowercase()));
        let has_standing =
            |standings: &String| standings.split(',').any(|standing| standing == found.standing);
        (self.text.is_none() && self.standings.is_none())
            || self.text.iter().any(has_text)
            || self.standings.iter().any(has_standing)
    }
}

async fn with_standing(hub: &Hub, info: SessionInfo, max_items: usize) -> Result<SessionStanding, ApiError> {
    let store = hub.store();
    let session = describe(hub, info.clone()).await?;
    let mut standing = hub.standing(&info).await?;
    let notes = published_notes(&**store, &info.id).await?;
    let is_batch =
        async |id: &str| store.document::<BatchMark>(id, BatchMark::KEY).await.map(|mark| mark.is_some());
    let batch = match info.name.as_ref().and_then(|name| name.split_once(BATCH_ITEM_INFIX)) {
        Some((batch, _)) if info.workspace.parent().is_some_and(|folder| folder.ends_with("batch")) => {
            Some(batch)
        }
        _ => is_batch(info.root()).await?.then(|| info.root()),
    };
    let word = match (session.state, standing.items.first(), standing.last_outcome) {
        (SessionState::AwaitingApproval, ..) => "awaiting_approval".to_owned(),
        // The writer goes on naming a turn for a moment after it has logged the outcome.
        (SessionState::Running, ..)
            if session.running != standing.last_turn || !session.queued.is_empty() =>
        {
            "running".to_owned()
        }
        (SessionState::Held, ..) if standing.open_turn.is_some() => "held".to_owned(),
        // A turn that has only just started was not there yet when its writer was asked.
        _ if standing.open_turn.is_some() && store.is_locked(&info.id).await? => "running".to_owned(),
        _ if standing.open_turn.is_some() => "interrupted".to_owned(),
        (_, Some(worst), _) if worst.state == ItemState::Failed => worst.outcome.to_string(),
        (_, Some(worst), _) if worst.state.is_open() => "changed".to_owned(),
        (_, _, Some(outcome @ (Outcome::Completed | Outcome::Aborted))) => outcome.to_string(),
        (_, _, Some(_)) => "dismissed".to_owned(),
        (_, _, None) => "idle".to_owned(),
    };
    let mut queued_prompts = Vec::new();
    for id in session.queued.iter().filter(|_| max_items > LISTED_ITEMS) {
        let stored =
            store.document::<QueuedPrompt>(&info.id, id).await?.and_then(|stored| stored.value_or_warn());
        let words = stored.as_ref().and_then(QueuedPrompt::text).unwrap_or_default();
        queued_prompts.push(text::head(words, MAX_QUEUED_BYTES).into_owned());
    }
    let title = match (info.parent(), batch) {
        (Some(_), None) => notes.objective.clone(),
        (None, None) => info.name.clone(),
        (_, Some(_)) => None,
    };
    let item_count = standing.items.len();
    standing.items.truncate(max_items);
    Ok(SessionStanding {
        session,
        title: title.or(standing.title),
        standing: word,
        items: standing.items,
        item_count,
        cost_usd: (!standing.has_unknown_cost).then_some(standing.cost_usd),
        notes,
        parent: info.parent().map(str::to_owned),
        batch: batch.map(str::to_owned),
        queued_prompts,
        unacceptable_codes: if max_items > LISTED_ITEMS {
            Dismissal::UNACCEPTABLE_CODES.to_vec()
        } else {
            Vec::new()
        },
    })
}

/// A session that is deleted meanwhile is left out.
fn standings_of(
    hub: &Hub,
    sessions: Vec<SessionInfo>,
) -> impl Stream<Item = Result<SessionStanding, ApiError>> {
    let all = stream::iter(sessions)
        .map(|info| with_standing(hub, info, LISTED_ITEMS))
        .buffered(CONCURRENT_STATUSES);
    all.filter(|found| std::future::ready(!found.as_ref().is_err_and(ApiError::is_not_found)))
}

async fn count_awaiting_approval(hub: &Hub, client: &Client) -> Result<usize, ApiError> {
    let query = SessionQuery { has_open_turn: Some(true), ..hub.directory.query(client) };
    let working = hub.store().sessions(&query, Page::first(MAX_SEARCHED)).await?.sessions;
    let statuses = stream::iter(working).map(|info| async move { hub.router.status(&info).await });
    let count = |sum, status: Option<crate::hub::LiveStatus>| {
        std::future::ready(Ok(sum + usize::from(status.is_some_and(|status| !status.approvals.is_empty()))))
    };
    Ok(statuses.buffer_unordered(CONCURRENT_STATUSES).try_fold(0, count).await?)
}

/// List sessions with their standing
#[utoipa::path(get, path = "/v1/standings", tag = "sessions", params(Selection),
    responses((status = 200, description = "The most recently updated first. A search covers the latest 10,000", body = Standings)))]
pub async fn list_standings(
    State(hub): State<Hub>,
    client: Client,
    Query(selection): Query<Selection>,
) -> Result<Json<Standings>, ApiError> {
    let limit = selection.limit.unwrap_or(DEFAULT_LIMIT).min(MAX_LISTED);
    let top_level = hub.directory.query(&client);
    let latest = async |query: &SessionQuery, count| {
        hub.store().sessions(query, Page::first(count)).await.map(|page| page.sessions)
    };
    let candidates = match &selection.of {
        None if selection.text.is_none() && selection.standings.is_none() => {
            latest(&top_level, limit + 1).await?
        }
        None => latest(&top_level, MAX_SEARCHED).await?,
        Some(id) if client.scope().find(&**hub.store(), id).await?.is_some() => {
            latest(&SessionQuery { relation: Relation::ChildOf(id.clone()), ..top_level }, MAX_SEARCHED)
                .await?
        }
        Some(id) => {
            let prefix = format!("{id}{BATCH_ITEM_INFIX}");
            let mut all = latest(&top_level, MAX_SEARCHED).await?;
            all.retain(|info| info.name.as_ref().is_some_and(|name| name.starts_with(&prefix)));
            all
        }
    };
    let matching =
        standings_of(&hub, candidates).try_filter(|found| std::future::ready(selection.includes(found)));
    let mut sessions: Vec<_> =
        matching.take(if selection.of.is_some() { MAX_SEARCHED } else { limit + 1 }).try_collect().await?;
    let mut counts = std::collections::BTreeMap::new();
    if selection.of.is_some() {
        sessions.iter().for_each(|found| *counts.entry(found.standing.clone()).or_default() += 1);
        let has_failed =
            |found: &SessionStanding| found.items.first().is_some_and(|worst| worst.state.is_open());
        sessions.sort_by_key(|found| (!has_failed(found), found.standing == "completed"));
    }
    let has_more = sessions.len() > limit;
    sessions.truncate(limit);
    Ok(Json(Standings {
        sessions,
        has_more,
        awaiting_approval: count_awaiting_approval(&hub, &client).await?,
        counts,
    }))
}

/// See the last verdict on each of a session's deliverables and checks
#[utoipa::path(get, path = "/v1/sessions/{id}/standing", tag = "sessions",
    responses((status = 200, description = "The session, with up to 200 items", body = SessionStanding)))]
pub async fn get_standing(
    State(hub): State<Hub>,
    PathSession(info): PathSession,
) -> Result<Json<SessionStanding>, ApiError> {
    with_standing(&hub, info, usize::MAX).await.map(Json)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewDismissal {
    /// The item's `name`.
    name: String,
    /// The item's `turn`, so that a verdict which you have not seen is never dismissed.
    turn: String,
    /// One of the item's `codes`, to accept only that kind of finding.
    code: Option<String>,
}

/// Dismiss a failure, or accept one kind of finding in it
///
/// The next turn is not held to what was dismissed.
#[utoipa::path(post, path = "/v1/sessions/{id}/dismissals", tag = "sessions", request_body = NewDismissal,
    responses((status = 200, description = "How the session stands now", body = SessionStanding)))]
pub async fn dismiss(
    State(hub): State<Hub>,
    PathSession(info): PathSession,
    axum::Extension(capacity): axum::Extension<super::capacity::Capacity>,
    JsonBody(NewDismissal { name, turn, code }, _share): JsonBody<NewDismissal>,
) -> Result<Json<SessionStanding>, ApiError> {
    let _permit = capacity.page_permit().await?;
    let is_meant = |item: &Item| {
        item.name == name
            && item.turn == turn
            && item.state.is_open()
            && code.iter().all(|code| item.codes.contains(code))
    };
    let Some(state) = hub.standing(&info).await?.items.into_iter().find(is_meant).map(|item| item.state)
    else {
        return Err(ApiError::conflict("not_failing", "the session has no such failure now").at("name"));
    };
    if code.as_deref().is_some_and(|code| Dismissal::UNACCEPTABLE_CODES.contains(&code)) {
        let message =
            "with this finding accepted, any content would pass; dismiss the whole file, or try again";
        return Err(ApiError::conflict("not_acceptable", message).at("code"));
    }
    Dismissal { turn, name, code, state }.store(&**hub.store(), &info.id).await?;
    with_standing(&hub, info, usize::MAX).await.map(Json)
}
