//! The receipts of one plan: writing them into the request, and finding what they stand for.

use std::borrow::Cow;

use bowline_wire::index::{BlockKind, Editor, LongArguments, RequestIndex, ToolResult};

use crate::policy::Rules;
use crate::walk::{Content, Entry};
use crate::{Receipt, ReceiptKind, Reference, receipt};

/// Where a receipt stands, counting the request's results or its calls from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shown<'a> {
    Result {
        ordinal: usize,
        text: &'a str,
    },
    /// `arguments` is the call's JSON, with all its receipts.
    Call {
        ordinal: usize,
        arguments: &'a str,
    },
}

/// A text that is decoded only when it is needed.
pub(crate) enum Source<'a> {
    Decoded(Cow<'a, str>),
    Result(&'a RequestIndex, &'a ToolResult),
    Argument(&'a LongArguments, usize),
}

impl<'a> Source<'a> {
    pub fn text(self) -> Cow<'a, str> {
        match self {
            Self::Decoded(text) => text,
            Self::Result(index, result) => index.result_text(result),
            Self::Argument(arguments, position) => arguments.text(position),
        }
    }
}

#[derive(Debug)]
enum Site {
    Result {
        text: String,
    },
    /// Which of the folded calls, and which of its long strings.
    Argument {
        call: usize,
        position: usize,
    },
}

#[derive(Debug)]
pub(crate) struct Shortened {
    receipts: Vec<Receipt>,
    /// The block of each receipt, and its place there.
    sites: Vec<(usize, Site)>,
    /// Each folded call, and the JSON that it now has.
    calls: Vec<(Box<LongArguments>, String)>,
}

impl Shortened {
    pub fn with_capacity(entries: usize) -> Self {
        Self { receipts: Vec::with_capacity(entries), sites: Vec::with_capacity(entries), calls: Vec::new() }
    }

    /// Writes the entry's receipts, if the walk gave it any.
    pub fn add(&mut self, entry: Entry<'_>, index: &RequestIndex, rules: &Rules, editor: &mut Editor) {
        let Some(kind) = entry.receipt else { return };
        let tool = index.call_name(entry.call);
        let mut note = |reference, original_bytes, shown_bytes| {
            let (tool, call_id) = (tool.to_string(), index.call_id(entry.call).into_owned());
            self.receipts.push(Receipt { reference, kind, tool, call_id, original_bytes, shown_bytes });
        };
        match entry.content {
            Content::Result(result) => {
                let reference =
                    entry.reference.unwrap_or_else(|| Reference::of_spelling(&index.result_spelling(result)));
                let text = match kind {
                    ReceiptKind::Duplicate => receipt::duplicate(reference, &tool, entry.occurrence),
                    ReceiptKind::Large => {
                        receipt::large(reference, &index.result_text(result), rules.excerpt)
                    }
                    _ => receipt::folded(reference, result.len, result.newlines),
                };
                editor.replace_result(result, &text);
                note(reference, result.len, text.len());
                self.sites.push((entry.block, Site::Result { text }));
            }
            Content::Arguments(long) => {
                let mut texts = Vec::new();
                for (position, (bytes, newlines)) in long.sizes().enumerate() {
                    let reference = Reference::of_spelling(&long.spelling(position));
                    let text = texts.push_mut(receipt::argument(reference, &long.text(position), newlines));
                    note(reference, bytes, text.len());
                    self.sites.push((entry.block, Site::Argument { call: self.calls.len(), position }));
                }
                let json = long.with(texts.iter().map(String::as_str));
                editor.replace_arguments(&long, &json);
                self.calls.push((long, json));
            }
        }
    }

    pub fn receipts(&self) -> &[Receipt] {
        &self.receipts
    }

    pub fn has_arguments(&self) -> bool {
        !self.calls.is_empty()
    }

    pub fn shown<'a>(&'a self, index: &'a RequestIndex) -> impl Iterator<Item = (&'a Receipt, Shown<'a>)> {
        let (mut counted, mut results, mut calls) = (0, 0, 0);
        self.receipts.iter().zip(&self.sites).map(move |(receipt, (block, site))| {
            for earlier in &index.blocks[std::mem::replace(&mut counted, *block)..*block] {
                results += usize::from(matches!(earlier.kind, BlockKind::Result(_)));
                calls += usize::from(matches!(earlier.kind, BlockKind::Call(_)));
            }
            let shown = match site {
                Site::Result { text } => Shown::Result { ordinal: results, text },
                Site::Argument { call, .. } => {
                    Shown::Call { ordinal: calls, arguments: &self.calls[*call].1 }
                }
            };
            (receipt, shown)
        })
    }

    pub fn sources<'a>(
        &'a self,
        index: &'a RequestIndex,
    ) -> impl DoubleEndedIterator<Item = (&'a Receipt, Source<'a>)> {
        self.receipts.iter().zip(&self.sites).filter_map(|(receipt, (block, site))| {
            match (site, &index.blocks[*block].kind) {
                (Site::Argument { call, position }, _) => {
                    Some((receipt, Source::Argument(&self.calls[*call].0, *position)))
                }
                (Site::Result { .. }, BlockKind::Result(result)) => {
                    Some((receipt, Source::Result(index, result)))
                }
                _ => None,
            }
        })
    }
}
