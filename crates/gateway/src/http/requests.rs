//! Routes that show what a session sent to its model: the figures of every request, and any one request in full.

use std::future::ready;

use axum::Json;
use axum::extract::State;
use bowline_agent::{RequestInspection, inspect};
use bowline_core::log::{Record, ReplyRecord};
use futures_util::TryStreamExt;
use serde::Serialize;
use utoipa::ToSchema;

use super::ApiError;
use super::extract::{Params, PathSession, Query};
use super::history::After;
use crate::hub::Hub;

const PAGE_REQUESTS: usize = 5000;

#[derive(Serialize, ToSchema)]
pub struct Requests {
    requests: Vec<RequestFigures>,
    /// If there may be more, pass this as `after` to get them.
    next: Option<u64>,
}

/// The request behind one reply.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct RequestFigures {
    /// The `seq` of the reply.
    seq: u64,
    model: String,
    /// The request's size without projection.
    canonical_bytes: usize,
    projected_bytes: usize,
    receipts: usize,
    hidden_rounds: usize,
    /// Whether it was the first request of a fold.
    folded: bool,
    /// Whether the history was summarised since the request before.
    summarised: bool,
    /// Whether the projection was only planned, and not sent.
    shadow: bool,
    /// The estimated input bill without projection, in tokens at the uncached price.
    direct_bill: u64,
    projected_bill: u64,
    /// The difference between the two bills. It is negative for the first request of a fold.
    saved_usd: Option<f64>,
    /// What the reply and its hidden rounds cost. Null if a price or a token count is unknown.
    cost_usd: Option<f64>,
}

/// What the log holds between two replies.
#[derive(Default)]
struct SinceLastReply {
    hidden_costs: Vec<Option<f64>>,
    summarised: bool,
}

impl SinceLastReply {
    fn figures(self, seq: u64, reply: ReplyRecord) -> Option<RequestFigures> {
        let stats = reply.request?;
        Some(RequestFigures {
            seq,
            model: reply.model,
            canonical_bytes: stats.canonical_bytes,
            projected_bytes: stats.projected_bytes,
            receipts: stats.receipts,
            hidden_rounds: self.hidden_costs.len(),
            folded: stats.folded,
            summarised: self.summarised,
            shadow: stats.shadow,
            direct_bill: stats.direct_bill,
            projected_bill: stats.projected_bill,
            saved_usd: stats.saved_usd,
            cost_usd: self.hidden_costs.into_iter().chain([reply.cost_usd]).sum(),
        })
    }
}

/// List the size and cost of each request to the model, with and without projection
#[utoipa::path(get, path = "/v1/sessions/{id}/requests", tag = "requests", params(After),
    responses((status = 200, description = "The oldest first; up to 5,000", body = Requests)))]
pub async fn list_requests(
    State(hub): State<Hub>,
    PathSession(info): PathSession,
    Query(After { after }): Query<After>,
) -> Result<Json<Requests>, ApiError> {
    let mut entries = std::pin::pin!(hub.directory.entries(&info.id, after.into()));
    let mut page = Requests { requests: Vec::new(), next: None };
    let mut since_last_reply = SinceLastReply::default();
    while page.next.is_none()
        && let Some(entry) = entries.try_next().await?
    {
        match entry.record {
            Record::Hidden(round) => since_last_reply.hidden_costs.push(round.reply.cost_usd),
            Record::Summary(_) => since_last_reply.summarised = true,
            Record::Reply(reply) => {
                page.requests.extend(std::mem::take(&mut since_last_reply).figures(entry.seq, reply))
            }
            _ => {}
        }
        page.next = (page.requests.len() == PAGE_REQUESTS).then_some(entry.seq);
    }
    Ok(Json(page))
}

/// See what the model saw before the reply with this `seq`
#[utoipa::path(get, path = "/v1/sessions/{id}/requests/{reply}", tag = "requests",
    responses((status = 200, description = "As `bowline sessions show --request` prints it", body = Object, content_type = "application/json")))]
pub async fn get_request(
    State(hub): State<Hub>,
    PathSession(info): PathSession,
    Params((_, seq)): Params<(String, u32)>,
) -> Result<Json<RequestInspection>, ApiError> {
    let so_far =
        hub.directory.entries(&info.id, 0).try_take_while(|entry| ready(Ok(entry.seq <= seq.into())));
    let entries: Vec<_> = so_far.try_collect().await?;
    let seen = tokio::task::spawn_blocking(move || inspect(&entries, seq.into())).await?;
    seen.map(Json).ok_or_else(|| ApiError::not_found("reply", format!("event {seq} is not a reply")))
}

#[derive(Serialize, ToSchema)]
pub struct Original {
    tool: String,
    text: String,
}

/// Read the whole tool result with this `seq`, or the arguments of that reply's calls: what a receipt stands for
#[utoipa::path(get, path = "/v1/sessions/{id}/results/{result}", tag = "requests",
    responses((status = 200, description = "Its text as it is stored", body = Original)))]
pub async fn get_result(
    State(hub): State<Hub>,
    PathSession(info): PathSession,
    Params((_, seq)): Params<(String, u32)>,
) -> Result<Json<Original>, ApiError> {
    let entry = hub.store().read(&info.id, u64::from(seq).saturating_sub(1), 1).await?.pop();
    match entry.filter(|entry| entry.seq == u64::from(seq)).map(|entry| entry.record) {
        Some(Record::ToolResult(result)) => Ok(Json(Original { tool: result.tool, text: result.text })),
        Some(Record::Reply(reply)) if reply.calls().next().is_some() => {
            let (tools, arguments): (Vec<_>, Vec<_>) =
                reply.calls().map(|call| (&*call.name, &*call.arguments)).unzip();
            Ok(Json(Original { tool: tools.join(", "), text: arguments.join("\n\n") }))
        }
        _ => Err(ApiError::not_found("result", format!("event {seq} is not a tool's result"))),
    }
}
