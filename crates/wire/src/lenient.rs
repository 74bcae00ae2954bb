//! Parses JSON that may contain half of a surrogate pair. Servers written in Python or JavaScript can send
//! such JSON, and `serde_json` rejects it.

use serde_json::Value;

/// Parses `json`, reading each lone surrogate as U+FFFD.
pub fn parse(json: &str) -> serde_json::Result<Value> {
    serde_json::from_str(json).or_else(|_| serde_json::from_slice(&without_lone_surrogates(json)))
}

/// The same JSON, with U+FFFD for each lone surrogate.
pub fn without_lone_surrogates(json: &str) -> Vec<u8> {
    let unit = |at: usize| u16::from_str_radix(json.get(at..at + 6)?.strip_prefix(r"\u")?, 16).ok();
    let mut bytes = json.as_bytes().to_vec();
    let mut at = 0;
    while let Some(offset) = bytes.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += offset;
        at += match (unit(at), unit(at + 6)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => 12,
            (Some(0xD800..=0xDFFF), _) => {
                bytes[at..at + 6].copy_from_slice(br"\ufffd");
                6
            }
            _ => 2,
        };
    }
    bytes
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_lone_surrogates_are_replaced() {
        let parsed = super::parse(r#""\ud83d \ud83d\ude00 \\ud83d \ude00""#).unwrap();
        assert_eq!(parsed, "\u{fffd} 😀 \\ud83d \u{fffd}");
    }
}
