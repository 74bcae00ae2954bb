//! Puts any list of items into the shape that every provider accepts.
//!
//! Each decision looks only backwards, so a longer history keeps the shape of a shorter one. Prompt
//! caches and bound thinking both depend on that.

use std::borrow::Cow;
use std::collections::HashSet;

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::{Dialect, Image, Item, Part, Quirk, Reasoning, Replay, Request, Target, ToolCall};

/// Stands where a provider needs a user turn and the history has none.
const CONTINUE: &str = "Continue.";
const NO_RESULT: &str = "No result was recorded for this call.";
const NO_OUTPUT: &str = "(no output)";
const NO_VISION: &str = "[An image is left out: this model cannot see images.]";
/// The shortest limit among the dialects, which is Chat's.
const MAX_ID_LENGTH: usize = 40;
/// The last marker writes this request's entry. The one before it stands exactly where the previous
/// request wrote, so that entry is found however many blocks have come since.
pub(super) const MARKED_EXCHANGES: usize = 2;

/// What the model is told, and what it then said. Only the last exchange has no `output`.
#[derive(Default)]
pub(super) struct Exchange<'a> {
    /// One for each call of the previous exchange, in the order of the calls.
    pub results: Vec<Outcome<'a>>,
    pub texts: Vec<Cow<'a, str>>,
    /// Whether a cache marker goes on the last of the results and texts.
    marked: bool,
    /// Follows the texts, for this request only.
    trailing: Option<&'a str>,
    pub output: Vec<Piece<'a>>,
    /// The item that `output` is of.
    pub reply: usize,
}

impl Exchange<'_> {
    /// The results, each with whether it carries the cache marker.
    pub fn marked_results(&self) -> impl Iterator<Item = (&Outcome<'_>, bool)> {
        mark_last(&self.results, self.marked && self.texts.is_empty())
    }

    /// The texts, each with whether it carries the cache marker.
    pub fn marked_texts(&self) -> impl Iterator<Item = (&str, bool)> {
        let texts = mark_last(&self.texts, self.marked).map(|(text, marked)| (&**text, marked));
        texts.chain(self.trailing.map(|text| (text, false)))
    }

    fn has_input(&self) -> bool {
        !self.results.is_empty() || !self.texts.is_empty()
    }
}

pub(super) fn mark_last<T>(all: &[T], marked: bool) -> impl Iterator<Item = (&T, bool)> {
    all.iter().enumerate().map(move |(index, one)| (one, marked && index + 1 == all.len()))
}

pub(super) struct Outcome<'a> {
    pub id: Cow<'a, str>,
    pub text: Cow<'a, str>,
    pub images: &'a [Image],
    pub is_error: bool,
    /// The call's id as the model wrote it, until a result has claimed it.
    awaits: Option<&'a str>,
}

pub(super) enum Piece<'a> {
    Text { text: &'a str, native: Option<&'a Value> },
    Reasoning(&'a Reasoning),
    Call(Call<'a>),
}

impl<'a> Piece<'a> {
    pub fn call(&self) -> Option<&Call<'a>> {
        if let Self::Call(call) = self { Some(call) } else { None }
    }
}

pub(super) struct Call<'a> {
    pub id: Cow<'a, str>,
    pub name: Cow<'a, str>,
    /// Always a JSON object.
    pub arguments: Cow<'a, str>,
    pub native: Option<&'a Value>,
    written_id: &'a str,
}

/// The call ids that are taken.
struct Ids<'a, 'e> {
    earlier: &'e HashSet<String>,
    new: HashSet<Cow<'a, str>>,
}

impl<'a> Ids<'a, '_> {
    fn take(&mut self, id: Cow<'a, str>) -> bool {
        !self.earlier.contains(&*id) && self.new.insert(id)
    }
}

/// The exchanges of the items from `first` on, after calls that have taken the `earlier` ids.
pub(super) fn exchanges<'a>(
    request: &Request<'a>,
    target: &Target,
    first: usize,
    earlier: &HashSet<String>,
) -> Vec<Exchange<'a>> {
    let mut exchanges = Vec::new();
    let mut open = Exchange::default();
    let mut ids = Ids { earlier, new: HashSet::new() };
    for (position, item) in request.items.iter().enumerate().skip(first) {
        match *item {
            Item::User(text) => open.texts.extend(non_blank(text).map(Cow::Borrowed)),
            Item::ToolResult { call_id, text, images, is_error } => {
                match open.results.iter_mut().find(|result| result.awaits == Some(call_id)) {
                    Some(result) => result.answer(text, images, is_error, target),
                    None => open.texts.push(format!("Result of tool call {call_id}:\n{text}").into()),
                }
            }
            Item::Assistant { parts, reasoning } => {
                (open.output, open.reply) = (pieces(parts, reasoning, target.dialect, &mut ids), position);
                if !open.output.is_empty() {
                    let results = open.output.iter().filter_map(Outcome::awaiting).collect();
                    exchanges.push(std::mem::replace(&mut open, Exchange { results, ..Exchange::default() }));
                }
            }
        }
    }
    open.trailing = request.trailing.and_then(non_blank);
    let trailing_alone = exchanges.is_empty() && open.trailing.is_some();
    exchanges.push(open);
    for exchange in exchanges.iter_mut().filter(|exchange| !trailing_alone && !exchange.has_input()) {
        exchange.texts.push(CONTINUE.into());
    }
    for exchange in exchanges.iter_mut().rev().take(MARKED_EXCHANGES) {
        exchange.marked = target.has(Quirk::CacheMarkers);
    }
    exchanges
}

impl<'a> Outcome<'a> {
    fn awaiting(piece: &Piece<'a>) -> Option<Self> {
        let call = piece.call()?;
        let awaits = Some(call.written_id);
        Some(Self { id: call.id.clone(), text: NO_RESULT.into(), images: &[], is_error: true, awaits })
    }

    fn answer(&mut self, text: &'a str, images: &'a [Image], is_error: bool, target: &Target) {
        self.awaits = None;
        self.is_error = is_error;
        self.text = non_blank(text).unwrap_or(NO_OUTPUT).into();
        if target.has(Quirk::Vision) {
            self.images = images;
        } else if !images.is_empty() {
            self.text = format!("{text}\n{NO_VISION}").into();
        }
    }
}

pub(super) fn non_blank(text: &str) -> Option<&str> {
    (!text.trim_start().is_empty()).then_some(text)
}

fn pieces<'a>(parts: &'a [Part], replay: Replay, dialect: Dialect, ids: &mut Ids<'a, '_>) -> Vec<Piece<'a>> {
    let piece = |part: &'a Part| match part {
        Part::Text { text, native } => Some(Piece::Text {
            text: non_blank(text)?,
            native: native.as_ref().filter(|_| replay != Replay::Foreign),
        }),
        Part::Reasoning(reasoning) => (replay == Replay::Native).then_some(Piece::Reasoning(reasoning)),
        Part::Call(call) => Some(Piece::Call(Call::new(call, replay, dialect, ids))),
    };
    let mut pieces: Vec<_> = parts.iter().filter_map(piece).collect();
    // Reasoning that led to nothing is refused on replay.
    while matches!(pieces.last(), Some(Piece::Reasoning(_))) {
        pieces.pop();
    }
    pieces
}

impl<'a> Call<'a> {
    fn new(call: &'a ToolCall, replay: Replay, dialect: Dialect, ids: &mut Ids<'a, '_>) -> Self {
        // Some models read meaning into their own ids, so those stay as they are where the dialect allows.
        let own = replay != Replay::Foreign && dialect != Dialect::Messages && !call.id.is_empty();
        let mut id = if own { Cow::Borrowed(call.id.as_str()) } else { identifier(&call.id, MAX_ID_LENGTH) };
        let mut serial = ids.earlier.len() + ids.new.len();
        while !ids.take(id.clone()) {
            id = format!("{}_{serial}", identifier(&call.id, MAX_ID_LENGTH - 12)).into();
            serial += 1;
        }
        Self {
            id,
            name: identifier(&call.name, 64),
            arguments: as_object(&call.arguments),
            native: call.native.as_ref().filter(|_| replay == Replay::Native),
            written_id: &call.id,
        }
    }
}

/// `text` made to match `[A-Za-z0-9_-]{1,limit}`.
fn identifier(text: &str, limit: usize) -> Cow<'_, str> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    if text.is_empty() {
        "unnamed".into()
    } else if text.len() <= limit && text.chars().all(allowed) {
        text.into()
    } else {
        text.chars().take(limit).map(|c| if allowed(c) { c } else { '_' }).collect()
    }
}

/// The arguments if they are a JSON object; else an object that shows the model what it wrote.
fn as_object(arguments: &str) -> Cow<'_, str> {
    let Some(arguments) = non_blank(arguments) else { return "{}".into() };
    // Skipping over JSON does not notice half a surrogate pair, which providers refuse.
    let valid = if memchr::memmem::find(arguments.as_bytes(), br"\u").is_some() {
        serde_json::from_str::<Value>(arguments).is_ok()
    } else {
        serde_json::from_str::<IgnoredAny>(arguments).is_ok()
    };
    if valid && arguments.trim_start().starts_with('{') {
        arguments.into()
    } else {
        json!({ "invalid_arguments": arguments }).to_string().into()
    }
}
