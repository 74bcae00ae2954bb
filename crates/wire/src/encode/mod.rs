//! Turns a [`Request`] into a body that the provider accepts.

mod chat;
mod draft;
mod history;
mod messages;
mod responses;
mod settings;
mod writer;

pub use self::draft::Draft;
use self::history::{Exchange, Piece};
use self::writer::Writer;
use crate::{Dialect, Item, Part, Request, Target};

/// The fields that [`Target::extra_body`] cannot set.
pub const RESERVED_FIELDS: [&str; 6] = ["model", "system", "instructions", "tools", "messages", "input"];

/// The JSON body of a streaming request.
pub fn encode_request(request: &Request<'_>, target: &Target) -> Vec<u8> {
    // The draft goes first, so that its body is taken over and not copied.
    let (body, _) = Draft::default().encode(request, &[], target);
    body.into()
}

/// All that comes before the first exchange.
fn head(request: &Request<'_>, target: &Target) -> Vec<u8> {
    let out = &mut Writer(b"{".to_vec());
    out.text("model", &target.model);
    for (key, value) in &settings::settings(request, target) {
        out.field(key, value);
    }
    match target.dialect {
        Dialect::Chat => chat::head(out, request, target),
        Dialect::Responses => responses::head(out, request),
        Dialect::Messages => messages::head(out, request, target),
    }
    std::mem::take(&mut out.0)
}

/// What closes the history and the body.
const TAIL: &[u8] = b"]}";

fn input(out: &mut Writer, exchange: &Exchange<'_>, target: &Target) {
    match target.dialect {
        Dialect::Chat => chat::input(out, exchange),
        Dialect::Responses => responses::input(out, exchange, target),
        Dialect::Messages => messages::input(out, exchange),
    }
}

fn output(out: &mut Writer, pieces: &[Piece<'_>], target: &Target) {
    match target.dialect {
        _ if pieces.is_empty() => {}
        Dialect::Chat => chat::output(out, pieces, target),
        Dialect::Responses => responses::output(out, pieces),
        Dialect::Messages => messages::output(out, pieces),
    }
}

/// Enough room for most bodies, so that a large one is not copied as it grows.
fn likely_size(items: &[Item<'_>]) -> usize {
    let part = |part: &Part| match part {
        Part::Text { text, .. } => text.len(),
        Part::Reasoning(reasoning) => 2 * reasoning.text.len(),
        Part::Call(call) => call.arguments.len(),
    };
    let item = |item: &Item<'_>| match *item {
        Item::User(text) => text.len(),
        Item::Assistant { parts, .. } => parts.iter().map(part).sum(),
        Item::ToolResult { text, images, .. } => {
            text.len() + images.iter().map(|image| image.base64.len()).sum::<usize>()
        }
    };
    let text: usize = items.iter().map(item).sum();
    text + text / 8 + 160 * items.len()
}

/// A tool's name, description and schema, the last under the dialect's name for it.
fn tool_fields(out: &mut Writer, tool: &crate::ToolSpec, schema_key: &str) {
    out.text("name", &tool.name).text("description", &tool.description).field(schema_key, &tool.parameters);
}
