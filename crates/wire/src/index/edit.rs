//! The edits that a projection makes, in each dialect's JSON.

use std::ops::Range;

use super::text::quote;
use super::{LongArguments, MarkSite, MarkerPlace, RequestIndex, Spliced, ToolResult};
use crate::Dialect;
use crate::escape::push_quoted;

/// The most cache markers that Messages accepts.
const MAX_MARKERS: usize = 4;

/// A function tool whose JSON is fixed to the byte.
#[derive(Clone, Copy, Debug)]
pub struct ToolDefinition {
    pub name: &'static str,
    pub description: &'static str,
    /// A JSON Schema, as JSON text.
    pub parameters: &'static str,
}

impl ToolDefinition {
    /// The entry in a request's tool list.
    pub fn to_json(&self, dialect: Dialect) -> String {
        let head = format!(r#""name":{},"description":{}"#, quote(self.name), quote(self.description));
        let schema = self.parameters;
        match dialect {
            Dialect::Chat => format!(r#"{{"type":"function","function":{{{head},"parameters":{schema}}}}}"#),
            Dialect::Responses => {
                format!(r#"{{"type":"function",{head},"parameters":{schema},"strict":false}}"#)
            }
            Dialect::Messages => format!(r#"{{{head},"input_schema":{schema}}}"#),
        }
    }
}

/// Edits to one indexed request, which every method must be given. The request itself never changes.
#[derive(Clone, Debug, Default)]
pub struct Editor {
    /// What goes from the body, and what of `insertions` takes its place.
    edits: Vec<(Range<usize>, Range<usize>)>,
    insertions: Vec<u8>,
}

impl Editor {
    fn replace(&mut self, range: Range<usize>, text: &str) {
        let start = self.insertions.len();
        self.insertions.extend_from_slice(text.as_bytes());
        self.edits.push((range, start..self.insertions.len()));
    }

    fn insert(&mut self, at: usize, text: &str) {
        self.replace(at..at, text);
    }

    /// Gives a plain result another text, keeping its shape and its cache marker. Others are left alone.
    pub fn replace_result(&mut self, result: &ToolResult, text: &str) {
        if !result.is_plain {
            return;
        }
        if let Some(part) = &result.kept_part {
            self.replace(result.content.start + 1..part.start, "");
            self.replace(part.end..result.content.end - 1, "");
        }
        let start = self.insertions.len();
        push_quoted(&mut self.insertions, text);
        self.edits.push((result.kept_text.quoted(), start..self.insertions.len()));
    }

    /// Gives a call the arguments that [`LongArguments::with`] wrote.
    pub fn replace_arguments(&mut self, arguments: &LongArguments, json: &str) {
        self.replace(arguments.place.clone(), &arguments.in_request(json));
    }

    /// Declares one more tool, after the client's own.
    pub fn add_tool(&mut self, index: &RequestIndex, tool: &ToolDefinition) {
        if let Some(list) = &index.tool_list {
            let comma = if list.is_empty { "" } else { "," };
            self.insert(list.close, &format!("{comma}{}", tool.to_json(index.dialect)));
        }
    }

    /// Leaves out the Messages thinking that comes before block `before`.
    pub fn drop_thinking(&mut self, index: &RequestIndex, before: usize) {
        for (_, cut) in index.thinking_cuts.iter().take_while(|(block, _)| *block < before) {
            self.replace(cut.clone(), "");
        }
    }

    /// Puts a Messages cache marker just before each of up to two blocks, moving the client's to make room.
    ///
    /// Each takes the lifetime of the client's next marker, which keeps long lifetimes ahead of short
    /// ones. Where no marker follows, the client is not caching that far and none is added.
    pub fn mark_cache_before(&mut self, index: &RequestIndex, frontiers: [Option<usize>; 2]) {
        if index.dialect != Dialect::Messages {
            return;
        }
        let markable = |before: usize| {
            index.blocks[..before].iter().rposition(|block| !matches!(block.mark, MarkSite::None))
        };
        let mut wanted: Vec<usize> = frontiers.into_iter().flatten().filter_map(markable).collect();
        wanted.dedup();
        let mut count = index.markers.len();
        for &block in &wanted {
            let here = MarkerPlace::Block(block);
            let next = index.markers.iter().find(|(place, _)| *place >= here);
            let Some((_, next)) = next.filter(|(place, _)| *place != here) else { continue };
            let ttl = next.ttl.map(|ttl| format!(r#","ttl":{}"#, quote(&ttl.decode(&index.body))));
            let member = format!(r#""cache_control":{{"type":"ephemeral"{}}}"#, ttl.unwrap_or_default());
            match &index.blocks[block].mark {
                MarkSite::None => continue,
                MarkSite::Object(span) => self.insert(span.end - 1, &format!(",{member}")),
                MarkSite::Bare(span) => {
                    self.insert(span.start, r#"[{"type":"text","text":"#);
                    self.insert(span.end, &format!(",{member}}}]"));
                }
            }
            count += 1;
        }
        // The last marker writes this request's entry, so it stays. Others in the history go first: the
        // fold has voided what they would read. Then the earliest, which the later ones cover.
        let mut spare: Vec<_> = index.markers.iter().rev().skip(1).collect();
        spare.retain(|(place, _)| !wanted.iter().any(|&block| *place == MarkerPlace::Block(block)));
        spare.sort_by_key(|(place, marker)| {
            (!matches!(place, MarkerPlace::Block(_)), *place, marker.member.start)
        });
        for (_, marker) in spare.into_iter().take(count.saturating_sub(MAX_MARKERS)) {
            self.replace(with_comma(&index.body, marker.member.clone()), "");
        }
    }

    /// Adds messages or items, as JSON joined by commas, to the end of the history.
    pub fn append_history(&mut self, index: &RequestIndex, items: &str) {
        let Range { start, end } = index.history;
        if index.body.get(start) == Some(&b'"') {
            self.insert(start, r#"[{"role":"user","content":"#);
            self.insert(end, &format!("}},{items}]"));
        } else if start < end {
            let is_empty = index.body[start + 1..end - 1].trim_ascii().is_empty();
            self.insert(end - 1, &format!("{}{items}", if is_empty { "" } else { "," }));
        }
    }

    /// The edited request.
    pub fn apply(&self, index: &RequestIndex) -> Spliced {
        let mut edits = self.edits.clone();
        edits.sort_by_key(|(range, _)| (range.start, range.end));
        Spliced::new(index.body.clone(), self.insertions.clone().into(), &edits)
    }
}

/// An object's member with the comma that joins it to a neighbour.
fn with_comma(body: &[u8], member: Range<usize>) -> Range<usize> {
    let (before, after) = (body[..member.start].trim_ascii_end(), body[member.end..].trim_ascii_start());
    match (before.last(), after.first()) {
        (Some(b','), _) => before.len() - 1..member.end,
        (_, Some(b',')) => member.start..body.len() - after.len() + 1,
        _ => member,
    }
}
