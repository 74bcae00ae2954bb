//! JSON strings, measured where they lie.

use std::borrow::Cow;
use std::ops::Range;

/// A JSON string in a body. Its measures describe the decoded text, so escaping does not alter them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Text {
    /// Just after the opening quote.
    pub start: usize,
    /// The closing quote.
    pub end: usize,
    /// Bytes of UTF-8 once decoded.
    pub len: usize,
    pub newlines: usize,
    /// It escapes something that JSON does not require, or does so the long way.
    pub respelled: bool,
    pub lone_surrogate: bool,
}

impl Text {
    pub fn quoted(&self) -> Range<usize> {
        self.start - 1..self.end + 1
    }

    #[inline]
    pub fn bytes<'a>(&self, body: &'a [u8]) -> Cow<'a, [u8]> {
        let raw = &body[self.start..self.end];
        if raw.len() == self.len { Cow::Borrowed(raw) } else { Cow::Owned(unescape(raw)) }
    }

    pub fn decode<'a>(&self, body: &'a [u8]) -> Cow<'a, str> {
        match self.bytes(body) {
            Cow::Borrowed(bytes) => Cow::Borrowed(str::from_utf8(bytes).unwrap_or_default()),
            Cow::Owned(bytes) => Cow::Owned(String::from_utf8(bytes).unwrap_or_default()),
        }
    }

    /// The text with the fewest escapes. Most clients write just that, so it is usually a borrow.
    pub fn spelling<'a>(&self, body: &'a [u8]) -> Cow<'a, [u8]> {
        if self.respelled {
            Cow::Owned(spelling(&self.decode(body)))
        } else {
            Cow::Borrowed(&body[self.start..self.end])
        }
    }
}

/// `text` as the inside of a JSON string with the fewest escapes: equal texts have equal spellings.
pub fn spelling(text: &str) -> Vec<u8> {
    let mut spelled = Vec::with_capacity(text.len() + text.len() / 8);
    crate::escape::push_escaped(&mut spelled, text);
    spelled
}

pub(super) fn quote(text: &str) -> String {
    serde_json::to_string(text).unwrap_or_else(|_| "\"\"".into())
}

/// The code unit of the `\uXXXX` escape whose backslash is at `at`.
pub(super) fn code_unit(bytes: &[u8], at: usize) -> Option<u32> {
    let digits = bytes.get(at..at + 6)?.strip_prefix(b"\\u")?;
    digits.iter().try_fold(0, |unit, &digit| Some(unit * 16 + char::from(digit).to_digit(16)?))
}

/// The character made by the surrogate pair whose first backslash is at `at`.
pub(super) fn surrogate_pair(bytes: &[u8], at: usize) -> Option<char> {
    let high = code_unit(bytes, at).filter(|unit| (0xD800..0xDC00).contains(unit))?;
    let low = code_unit(bytes, at + 6).filter(|unit| (0xDC00..0xE000).contains(unit))?;
    char::from_u32(0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00))
}

/// Decodes escapes that the scanner has accepted. A lone surrogate becomes U+FFFD.
pub(super) fn unescape(mut raw: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(raw.len());
    while let Some(at) = memchr::memchr(b'\\', raw) {
        out.extend_from_slice(&raw[..at]);
        let (character, width) = match raw.get(at + 1).copied().unwrap_or(b'\\') {
            b'n' => ('\n', 2),
            b't' => ('\t', 2),
            b'r' => ('\r', 2),
            b'b' => ('\u{8}', 2),
            b'f' => ('\u{c}', 2),
            b'u' => match surrogate_pair(raw, at) {
                Some(character) => (character, 12),
                None => (code_unit(raw, at).and_then(char::from_u32).unwrap_or('\u{fffd}'), 6),
            },
            other => (char::from(other), 2),
        };
        out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        raw = raw.get(at + width..).unwrap_or_default();
    }
    out.extend_from_slice(raw);
    out
}
