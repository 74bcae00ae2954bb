//! Turns a [`Request`] into a body that the provider accepts.

mod chat;
mod history;
mod messages;
mod responses;
mod settings;
mod writer;

use self::history::History;
use self::writer::Writer;
use crate::{Dialect, Item, Part, Request, Target};

/// The fields that [`Target::extra_body`] cannot set.
pub const RESERVED_FIELDS: [&str; 6] = ["model", "system", "instructions", "tools", "messages", "input"];

/// The JSON body of a streaming request.
pub fn encode_request(request: &Request<'_>, target: &Target) -> Vec<u8> {
    let history = History::new(request, target);
    let mut out = Writer::with_capacity(likely_size(request));
    out.object(|out| {
        out.field("model", &target.model);
        for (key, value) in &settings::settings(request, target) {
            out.field(key, value);
        }
        match target.dialect {
            Dialect::Chat => chat::write(out, request, &history, target),
            Dialect::Responses => responses::write(out, request, &history, target),
            Dialect::Messages => messages::write(out, request, &history, target),
        }
    });
    out.finish()
}

/// Enough room for most bodies, so that a large one is not copied as it grows.
fn likely_size(request: &Request<'_>) -> usize {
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
    let text = request.system.len() + request.items.iter().map(item).sum::<usize>();
    text + text / 8 + 160 * request.items.len() + 2048 * (request.tools.len() + 1)
}

/// A tool's name, description and schema, the last under the dialect's name for it.
fn tool_fields(out: &mut Writer, tool: &crate::ToolSpec, schema_key: &str) {
    out.field("name", &tool.name).field("description", &tool.description).field(schema_key, &tool.parameters);
}
