//! The long strings in a past call's arguments.

use std::borrow::Cow;
use std::ops::Range;

use bytes::Bytes;

use super::scanner::{Scanned, Scanner};
use super::text::{Text, quote};
use super::{Call, RequestIndex};

/// Some gateways carry a call's signature in its id, after this.
const SIGNED_ID: &str = "__thought__";

/// Whether a member of a call or of its message holds a provider's signature over the call.
pub(super) fn is_signature(key: &[u8]) -> bool {
    matches!(
        key,
        b"extra_content"
            | b"provider_specific_fields"
            | b"reasoning_details"
            | b"signature"
            | b"thought_signature"
            | b"thoughtSignature"
    )
}

/// The long string values of one call's arguments, at any depth, in the order written.
#[derive(Clone, Debug)]
pub struct LongArguments {
    json: Bytes,
    texts: Vec<Text>,
    /// Where the arguments lie in the request.
    pub(super) place: Range<usize>,
    /// The request holds them as JSON within a string.
    is_quoted: bool,
}

impl LongArguments {
    /// Those of at least `least` bytes in a JSON text. `None` if there is none, or it is not JSON.
    pub fn in_json(json: Bytes, least: usize) -> Option<Self> {
        let (mut scanner, mut texts) = (Scanner::new(&json), Vec::new());
        collect(&mut scanner, least, &mut texts).ok()?;
        scanner.peek();
        let is_whole = scanner.at == json.len();
        (is_whole && !texts.is_empty()).then_some(Self { json, texts, place: 0..0, is_quoted: false })
    }

    /// The bytes and the newlines of each, once decoded.
    pub fn sizes(&self) -> impl Iterator<Item = (usize, usize)> {
        self.texts.iter().map(|text| (text.len, text.newlines))
    }

    /// The decoded text of the one at `position`.
    pub fn text(&self, position: usize) -> Cow<'_, str> {
        self.texts[position].decode(&self.json)
    }

    /// Its [`super::spelling`].
    pub fn spelling(&self, position: usize) -> Cow<'_, [u8]> {
        self.texts[position].spelling(&self.json)
    }

    /// The arguments as JSON, with these texts in place of the long ones and every other byte as it was.
    pub fn with<'a>(&self, replacements: impl IntoIterator<Item = &'a str>) -> String {
        let (mut out, mut at) = (Vec::new(), 0);
        for (text, replacement) in self.texts.iter().zip(replacements) {
            out.extend_from_slice(&self.json[at..text.quoted().start]);
            out.extend_from_slice(quote(replacement).as_bytes());
            at = text.quoted().end;
        }
        out.extend_from_slice(&self.json[at..]);
        String::from_utf8_lossy(&out).into_owned()
    }

    /// `json` as the request holds it.
    pub(super) fn in_request<'a>(&self, json: &'a str) -> Cow<'a, str> {
        if self.is_quoted { quote(json).into() } else { json.into() }
    }
}

fn collect(scanner: &mut Scanner, least: usize, texts: &mut Vec<Text>) -> Scanned<()> {
    match scanner.peek() {
        b'"' => {
            let text = scanner.string()?;
            texts.extend((text.len >= least && !text.lone_surrogate).then_some(text));
            Ok(())
        }
        b'[' => scanner.array(|scanner| collect(scanner, least, texts)),
        b'{' => scanner.object(|scanner, _, _| collect(scanner, least, texts)),
        _ => scanner.skip().map(drop),
    }
}

impl RequestIndex {
    /// The call's strings of at least `least` bytes, if it has any and may be edited.
    pub fn long_arguments(&self, call: &Call, least: usize) -> Option<LongArguments> {
        if call.arguments_weight < least
            || call.is_signed
            || self.has_unread_calls
            || self.call_id(call).contains(SIGNED_ID)
        {
            return None;
        }
        let raw = self.body.slice(call.arguments.clone());
        let mut scanner = Scanner::new(&raw);
        let is_quoted = !call.is_input && scanner.peek() == b'"';
        let json = match is_quoted {
            true => {
                let text = scanner.string().ok().filter(|text| !text.lone_surrogate)?;
                text.bytes(&raw).into_owned().into()
            }
            false => raw,
        };
        Some(LongArguments {
            place: call.arguments.clone(),
            is_quoted,
            ..LongArguments::in_json(json, least)?
        })
    }
}
