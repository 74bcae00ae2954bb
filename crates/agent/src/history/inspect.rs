//! Rebuilding a past request from the log, so that a person can see what the model saw.

use bowline_model::recovery::settings_for;
use bowline_projection::{Mode, Plan, Receipt, Shown};
use bowline_wire::{Item, Part, Request, ToolCall, ToolSpec, encode_request};
use serde::Serialize;

use super::view::{Additions, View, summary};
use crate::dynamic_context::DynamicContext;
use bowline_core::log::ProjectionRecord;
use bowline_core::log::{Entry, HiddenRecord, Record, RequestStats};
use bowline_core::{Call, ContextEntry, RequestPatch};

/// The request that led to one reply.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RequestInspection {
    /// The number of the reply's entry.
    pub seq: u64,
    pub projection: ProjectionRecord,
    pub request: RequestStats,
    pub system: String,
    pub tools: Vec<ToolSpec>,
    pub items: Vec<InspectedItem>,
    /// The receipts that were planned. In shadow mode and after a restart, the model got the full text
    /// instead.
    pub receipts: Vec<InspectedReceipt>,
    pub context: Vec<InspectedContext>,
    pub patch: RequestPatch,
    /// The hidden rounds between the request and the reply.
    pub hidden: Vec<HiddenRecord>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct InspectedItem {
    pub kind: &'static str,
    /// The entry that the item comes from. It is `None` for the dynamic context that is sent with one request
    /// only.
    pub seq: Option<u64>,
    /// The text as the model saw it, which may be a receipt.
    pub text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Call>,
    pub images: usize,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct InspectedReceipt {
    /// The number of the entry that has the original text.
    pub seq: u64,
    #[serde(rename = "ref")]
    pub reference: String,
    pub kind: bowline_projection::ReceiptKind,
    pub tool: String,
    pub original_bytes: usize,
    pub shown_bytes: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct InspectedContext {
    pub seq: u64,
    pub source: String,
    pub entry: ContextEntry,
}

/// Rebuilds the request behind the reply at `reply_seq`. `None` if that entry is no reply.
pub fn inspect(entries: &[Entry], reply_seq: u64) -> Option<RequestInspection> {
    let record =
        |seq| entries.binary_search_by_key(&seq, |entry| entry.seq).ok().map(|at| &entries[at].record);
    let Record::Reply(reply) = record(reply_seq)? else { return None };
    let stats = reply.request.clone()?;
    let mut before = &entries[..entries.partition_point(|entry| entry.seq < reply_seq)];
    let mut hidden = Vec::new();
    while let [rest @ .., Entry { record: Record::Hidden(round), .. }] = before {
        hidden.insert(0, (**round).clone());
        before = rest;
    }
    let mut versions = &[][..];
    let mut system = None;
    let mut patch = RequestPatch::default();
    if let [rest @ .., Entry { record: Record::HookAdditions { context, system: more, patch: set }, .. }] =
        before
    {
        before = rest;
        versions = context;
        system = more.as_deref();
        patch = set.clone();
    }
    let mut dynamic_context = DynamicContext::default();
    for entry in before {
        dynamic_context.advance(entry);
    }
    let context = dynamic_context.select_versions(versions);
    let projection = super::projection::logged_projections(before).next_back()?;
    let reasoning = hidden.first().map_or(reply, |round| &round.reply).binding.follows.is_some();
    let view = View::new(before, projection, Additions { system, context: &context, reasoning });

    let trailing = context.trailing.as_deref();
    let request = Request {
        system: &view.system,
        tools: &view.tools,
        items: view.items.clone(),
        trailing,
        ..Request::default()
    };
    let settings =
        settings_for(&request, super::projection::planner_settings(projection, before, &view.fold_at));
    let plan = Plan::new(
        projection.api,
        encode_request(&request, &super::projection::encoding_target(projection)).into(),
        &settings,
        &|| false,
    )
    .inspect_err(|error| tracing::warn!(%error, "could not plan the projection of a stored request"))
    .ok();
    let mut items: Vec<_> =
        view.items.iter().zip(&view.seqs).map(|(item, &seq)| describe(item, seq, record(seq))).collect();
    let mut receipts = Vec::new();
    let positions = call_positions(&view.items);
    // The only results that a summary keeps are skills. Their calls are gone, so they are sent as plain
    // text.
    let through = summary(before).map_or(0, |(_, summary)| summary.through);
    for item in items.iter_mut().filter(|item| item.kind == "result" && item.seq <= Some(through)) {
        item.kind = "skill";
    }
    let was_sent = projection.mode != Mode::Shadow && stats.restart.is_none();
    for (receipt, shown) in plan.iter().flat_map(Plan::shown) {
        let index = match shown {
            Shown::Result { ordinal, text } => {
                let Some(index) = positions.get(ordinal).and_then(|call| call.result) else { continue };
                if was_sent {
                    items[index].kind = "receipt";
                    items[index].text = text.to_owned();
                }
                index
            }
            Shown::Call { ordinal, arguments } => {
                let Some(&CallPosition { call, reply, position, .. }) = positions.get(ordinal) else {
                    continue;
                };
                if was_sent {
                    let folded = ToolCall { arguments: arguments.to_owned(), ..call.clone() };
                    items[reply].calls[position] = Call::of(&folded);
                }
                reply
            }
        };
        let Receipt { reference, kind, tool, original_bytes, shown_bytes, .. } = receipt.clone();
        let seq = view.seqs[index];
        let reference = reference.to_string();
        receipts.push(InspectedReceipt { seq, reference, kind, tool, original_bytes, shown_bytes });
    }
    items.extend(trailing.map(|text| InspectedItem {
        seq: None,
        kind: "context",
        ..describe(&Item::User(text), 0, None)
    }));
    let context = versions.iter().filter_map(|&seq| match record(seq)? {
        Record::Context { source, entry } => {
            Some(InspectedContext { seq, source: source.clone(), entry: entry.clone() })
        }
        _ => None,
    });
    Some(RequestInspection {
        seq: reply_seq,
        projection: projection.clone(),
        request: stats,
        system: view.system.to_string(),
        tools: view.tools.to_vec(),
        items,
        receipts,
        context: context.collect(),
        patch,
        hidden,
    })
}

/// The indexes of the items that hold a call and its result.
struct CallPosition<'a> {
    call: &'a ToolCall,
    reply: usize,
    /// The call's position among the calls of its reply.
    position: usize,
    result: Option<usize>,
}

/// The positions of all calls, in the order in which the planner numbers them.
fn call_positions<'a>(items: &[Item<'a>]) -> Vec<CallPosition<'a>> {
    let mut positions = Vec::<CallPosition>::new();
    let mut open = 0;
    for (index, item) in items.iter().enumerate() {
        match *item {
            Item::Assistant { parts, .. } => {
                open = positions.len();
                let calls = parts.iter().filter_map(Part::call).enumerate();
                positions.extend(calls.map(|(position, call)| CallPosition {
                    call,
                    reply: index,
                    position,
                    result: None,
                }));
            }
            Item::ToolResult { call_id, .. } => {
                let is_unanswered = |candidate: &&mut CallPosition| {
                    candidate.call.id == call_id && candidate.result.is_none()
                };
                if let Some(candidate) = positions[open..].iter_mut().find(is_unanswered) {
                    candidate.result = Some(index);
                }
            }
            Item::User(_) => {}
        }
    }
    positions
}

fn describe(item: &Item<'_>, seq: u64, record: Option<&Record>) -> InspectedItem {
    let kind = match (record, item) {
        (Some(Record::Hidden(_)), Item::Assistant { .. }) => "hidden_reply",
        (Some(Record::Hidden(_)), _) => "hidden_result",
        (_, Item::Assistant { .. }) => "reply",
        (_, Item::ToolResult { .. }) => "result",
        (Some(Record::Context { .. }), _) => "context",
        (Some(Record::Summary(_)), _) => "summary",
        (Some(Record::TurnStarted { .. } | Record::TurnResumed { .. } | Record::Interjected { .. }), _) => {
            "prompt"
        }
        _ => "note",
    };
    let (text, calls, images) = match *item {
        Item::User(text) => (text.to_owned(), Vec::new(), 0),
        Item::Assistant { parts, .. } => {
            let calls = parts.iter().filter_map(Part::call).map(Call::of).collect();
            (parts.iter().filter_map(Part::text).collect(), calls, 0)
        }
        Item::ToolResult { text, images, .. } => (text.to_owned(), Vec::new(), images.len()),
    };
    InspectedItem { kind, seq: Some(seq), text, calls, images }
}
