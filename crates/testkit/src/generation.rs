//! A reply fitted to its request: ids, signatures and usage filled in.

use std::collections::HashSet;

use crate::{
    Dialect, Received, Reply, Usage,
    options::Options,
    received::tokens,
    reply::Part,
    signature::{Chain, seal},
};

/// The most deltas that one text is streamed in, unless it is paced.
const MAX_DELTAS: usize = 16;
const MIN_DELTA_CHARS: usize = 8;

pub(crate) struct Generation<'a> {
    pub request: &'a Received,
    pub options: &'a Options,
    pub parts: Vec<Part>,
    pub usage: Usage,
    pub output_limit: bool,
}

impl<'a> Generation<'a> {
    pub fn new(reply: &Reply, request: &'a Received, options: &'a Options) -> Self {
        let taken: HashSet<&str> = request.calls().iter().map(|call| call.id.as_str()).collect();
        let stem = if request.dialect == Dialect::Messages { "toolu" } else { "call" };
        let ids = (0..).map(|n| format!("{stem}_{}_{n}", request.index));
        let mut ids = ids.filter(|id| !taken.contains(id.as_str()));
        let thinks = matches!(reply.parts.first(), Some(Part::Thinking { .. }));
        let signs_prefix = thinks && request.dialect == Dialect::Messages;
        let mut chain = signs_prefix.then(|| Chain::follow(request, false).ok()).flatten();
        let (mut parts, mut output, mut reasoning) = (reply.parts.clone(), 0, 0);
        for (position, part) in parts.iter_mut().enumerate() {
            match part {
                Part::Thinking { text, signature, .. } => {
                    reasoning += tokens(text.len());
                    *signature = match &mut chain {
                        Some(chain) => chain.sign(text),
                        None => seal(&format!("gAAAA{}+{position}", request.index), ""),
                    };
                }
                Part::Text(text) => output += tokens(text.len()),
                Part::Call(call) => {
                    output += tokens(call.name.len() + call.arguments.len());
                    if call.id.is_empty() {
                        call.id = ids.next().unwrap_or_default();
                    }
                }
            }
        }
        let derived = || Usage { reasoning, ..Usage::new(request.input_tokens(), output + reasoning) };
        let usage = reply.usage.unwrap_or_else(derived);
        Self { request, options, parts, usage, output_limit: reply.output_limit }
    }

    /// Picks the dialect's word for why the generation ended.
    pub fn stop_reason(&self, [finished, calls, limit]: [&'static str; 3]) -> &'static str {
        match self.parts.iter().any(|part| matches!(part, Part::Call(_))) {
            _ if self.output_limit => limit,
            true => calls,
            false => finished,
        }
    }

    pub fn text_deltas<'t>(&self, text: &'t str) -> Vec<&'t str> {
        if self.options.pace.is_some() { text.split_inclusive(' ').collect() } else { deltas(text) }
    }
}

/// Splits text between characters, in at least two pieces if it has two characters.
pub(crate) fn deltas(mut text: &str) -> Vec<&str> {
    let chars = text.chars().count();
    let size = chars.div_ceil(MAX_DELTAS).max(MIN_DELTA_CHARS).min(chars.div_ceil(2));
    let mut pieces = Vec::new();
    while !text.is_empty() {
        let (piece, rest) = text.split_at(text.char_indices().nth(size).map_or(text.len(), |(at, _)| at));
        pieces.push(piece);
        text = rest;
    }
    pieces
}
