//! The prompt of a Messages request.

use super::history::{Exchange, Outcome, Piece, mark_last, non_blank};
use super::tool_fields;
use super::writer::Writer;
use crate::{Quirk, Request, Target};

pub(super) fn head(out: &mut Writer, request: &Request<'_>, target: &Target) {
    let markers = target.has(Quirk::CacheMarkers);
    let system = non_blank(request.system);
    if !request.tools.is_empty() {
        out.key("tools").array(|out| {
            for (tool, marked) in mark_last(request.tools, markers && system.is_none()) {
                out.object(|out| {
                    tool_fields(out, tool, "input_schema");
                    out.cache_control(marked);
                });
            }
        });
    }
    if let Some(system) = system {
        out.key("system").array(|out| out.text_block(system, markers));
    }
    out.open_history("messages");
}

pub(super) fn input(out: &mut Writer, exchange: &Exchange<'_>) {
    message(out, "user", |out| {
        exchange.marked_results().for_each(|(outcome, marked)| result(out, outcome, marked));
        exchange.marked_texts().for_each(|(text, marked)| out.text_block(text, marked));
    });
}

pub(super) fn output(out: &mut Writer, pieces: &[Piece<'_>]) {
    message(out, "assistant", |out| pieces.iter().for_each(|piece| block(out, piece)));
}

fn message(out: &mut Writer, role: &str, blocks: impl FnOnce(&mut Writer)) {
    out.message(role, |out| out.key("content").array(blocks));
}

fn result(out: &mut Writer, outcome: &Outcome<'_>, marked: bool) {
    out.typed("tool_result", |out| {
        out.text("tool_use_id", &outcome.id).key("content");
        if outcome.images.is_empty() {
            out.string(&outcome.text);
        } else {
            out.array(|out| {
                out.text_block(&outcome.text, false);
                for image in outcome.images {
                    out.typed("image", |out| {
                        out.key("source").typed("base64", |out| {
                            out.field("media_type", &image.media_type).field("data", &image.base64);
                        });
                    });
                }
            });
        }
        if outcome.is_error {
            out.field("is_error", &true);
        }
        out.cache_control(marked);
    });
}

fn block(out: &mut Writer, piece: &Piece<'_>) {
    match piece {
        Piece::Text { text, .. } => out.text_block(text, false),
        Piece::Reasoning(reasoning) => out.value(&reasoning.native),
        Piece::Call(call) => out.typed("tool_use", |out| {
            out.text("id", &call.id).text("name", &call.name).key("input").raw(&call.arguments);
        }),
    }
}
