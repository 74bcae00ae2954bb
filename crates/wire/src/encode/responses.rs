//! The prompt of a Responses request.

use serde_json::Value;

use super::history::{Exchange, Outcome, Piece, mark_last, non_blank};
use super::tool_fields;
use super::writer::Writer;
use crate::{Quirk, Reasoning, Request, Target};

pub(super) fn head(out: &mut Writer, request: &Request<'_>) {
    if !request.tools.is_empty() {
        out.key("tools").array(|out| {
            for tool in request.tools {
                // Left strict, the provider would make every optional parameter required.
                out.typed("function", |out| tool_fields(out.field("strict", &false), tool, "parameters"));
            }
        });
    }
    if let Some(system) = non_blank(request.system) {
        out.text("instructions", system);
    }
    out.open_history("input");
}

pub(super) fn input(out: &mut Writer, exchange: &Exchange<'_>, target: &Target) {
    exchange.marked_results().for_each(|(outcome, marked)| result(out, outcome, marked, target));
    exchange.marked_texts().for_each(|(text, marked)| user(out, text, marked));
}

fn breakpoint(out: &mut Writer, marked: bool) {
    if marked {
        out.key("prompt_cache_breakpoint").raw(r#"{"mode":"explicit"}"#);
    }
}

fn input_text(out: &mut Writer, text: &str, marked: bool) {
    out.typed("input_text", |out| breakpoint(out.text("text", text), marked));
}

fn user(out: &mut Writer, text: &str, marked: bool) {
    out.typed("message", |out| {
        out.text("role", "user").key("content").array(|out| input_text(out, text, marked))
    });
}

fn result(out: &mut Writer, outcome: &Outcome<'_>, marked: bool, target: &Target) {
    out.typed("function_call_output", |out| {
        out.text("call_id", &outcome.id).key("output");
        // A result keeps its form when the breakpoint moves on.
        if outcome.images.is_empty() && !target.has(Quirk::CacheMarkers) {
            return out.string(&outcome.text);
        }
        out.array(|out| {
            input_text(out, &outcome.text, marked && outcome.images.is_empty());
            for (image, marked) in mark_last(outcome.images, marked) {
                out.typed("input_image", |out| {
                    out.text("detail", "auto").key("image_url").data_url(image);
                    breakpoint(out, marked);
                });
            }
        });
    });
}

/// With `store: false`, an item that carries nothing but its id cannot be found again.
fn is_self_contained(reasoning: &Reasoning) -> bool {
    reasoning.native["encrypted_content"].is_string() || reasoning.native["content"].get(0).is_some()
}

pub(super) fn output(out: &mut Writer, pieces: &[Piece<'_>]) {
    // An item's id ties it to the reasoning before it, so the two are sent together or not at all.
    let mut after_reasoning = false;
    let copy = |out: &mut Writer, native: Option<&Value>, key: &str| {
        if let Some(value) = native.and_then(|native| native.get(key)) {
            out.field(key, value);
        }
    };
    for piece in pieces {
        match piece {
            Piece::Reasoning(reasoning) => {
                after_reasoning = is_self_contained(reasoning);
                if after_reasoning {
                    out.value(&reasoning.native);
                }
            }
            Piece::Text { text, native } => out.typed("message", |out| {
                copy(out, native.filter(|_| after_reasoning), "id");
                copy(out, *native, "phase");
                out.text("role", "assistant").text("status", "completed").key("content").array(|out| {
                    out.typed("output_text", |out| out.text("text", text).key("annotations").raw("[]"));
                });
            }),
            Piece::Call(call) => out.typed("function_call", |out| {
                copy(out, call.native.filter(|_| after_reasoning), "id");
                out.text("call_id", &call.id).text("name", &call.name).text("arguments", &call.arguments);
            }),
        }
    }
}
