//! Guesses the encoding of a file that has no byte order mark.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, ISO_2022_JP, SHIFT_JIS, UTF_8, WINDOWS_1252, WINDOWS_1254};

/// How far past its first byte that is not ASCII a file is looked at.
pub(super) const WINDOW_BYTES: usize = 64 * 1024;
/// How many bytes the detector is given. It scores each byte in every candidate encoding, which is too slow to
/// do for whole files.
const SAMPLE_BYTES: usize = 4 * 1024;
/// How far into a file a declaration of its encoding is looked for.
const DECLARATION_BYTES: usize = 1024;
/// The detector takes a top-level domain as a hint. A Western European one makes Windows-1252 win when there is
/// little evidence. Without it, a short file with `£5` would read as `Ł5`, and one with `5 µg` as Chinese.
const REGION_HINT: &[u8] = b"de";
/// With this many bytes that are not ASCII, the detector has enough evidence to do without the hint.
const AMPLE_EVIDENCE: usize = 8;

/// Guesses from the lines that are not ASCII. `declared` is what [`declared`] found at the file's start.
pub(super) fn guess(bytes: &[u8], declared: Option<&'static Encoding>) -> &'static Encoding {
    let rest = &bytes[window_start(bytes)..];
    let window = &rest[..rest.len().min(WINDOW_BYTES)];
    if window.is_ascii() {
        return declared.unwrap_or(UTF_8);
    }
    let is_cut = window.len() < rest.len();
    let is_utf8 = |line: &&[u8]| match str::from_utf8(line) {
        Ok(_) => true,
        Err(error) => is_cut && error.error_len().is_none(),
    };
    let lines = window.split_inclusive(|&byte| byte == b'\n').filter(|line| !line.is_ascii());
    let (utf8_lines, legacy_lines): (Vec<_>, Vec<_>) = lines.partition(is_utf8);
    if legacy_lines.is_empty() {
        return UTF_8;
    }
    let legacy =
        declared.filter(|it| it.is_ascii_compatible()).unwrap_or_else(|| detect(&legacy_lines.concat()));
    // A short line in a two-byte encoding can be valid UTF-8 by chance, so such a guess needs fewer votes.
    let weight = if legacy.is_single_byte() { 1 } else { 4 };
    if utf8_lines.len() >= legacy_lines.len() * weight { UTF_8 } else { legacy }
}

fn detect(lines: &[u8]) -> &'static Encoding {
    let sample = &lines[..lines.len().min(SAMPLE_BYTES)];
    if is_japanese(sample) {
        return SHIFT_JIS;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(sample, sample.len() == lines.len() && lines.len() < WINDOW_BYTES);
    let hinted = detector.guess(Some(REGION_HINT), Utf8Detection::Deny);
    let unhinted = detector.guess(None, Utf8Detection::Deny);
    let is_ample = sample.iter().filter(|byte| !byte.is_ascii()).count() >= AMPLE_EVIDENCE;
    let is_not_western = is_ample && has_misplaced_symbol(sample);
    if is_not_western || has_word_of_other_script(sample, unhinted) {
        unhinted
    } else if hinted == WINDOWS_1252 && is_turkish(sample) {
        WINDOWS_1254
    } else {
        hinted
    }
}

/// Whether the sample is valid Shift_JIS and has kana, whose bytes other encodings hardly use. The detector needs
/// more than a few words to tell.
fn is_japanese(sample: &[u8]) -> bool {
    let text = SHIFT_JIS.decode_without_bom_handling_and_without_replacement(sample);
    text.is_some_and(|text| text.contains(|letter| matches!(letter, 'ぁ'..='ん' | 'ァ'..='ン')))
}

/// Windows-1252 has the Icelandic `ý`, `þ` and `ð` where Turkish has `ı`, `ş` and `ğ`. Icelandic has no `ç` or `ü`.
fn is_turkish(sample: &[u8]) -> bool {
    [&[0xFD][..], &[0xFE, 0xF0], &[0xE7, 0xFC]]
        .iter()
        .all(|letters| letters.iter().any(|byte| sample.contains(byte)))
}

/// Whether the sample, read in this encoding, has a whole word that is not in Latin letters. Western text has its
/// accents one or two at a time, so misreading it gives no such word.
fn has_word_of_other_script(sample: &[u8], encoding: &'static Encoding) -> bool {
    let text = encoding.decode_without_bom_handling(sample).0;
    let mut words = text.split(|letter: char| !letter.is_alphabetic() || letter < '\u{370}');
    words.any(|word| {
        word.chars().count() >= 3
            || encoding.encode(word).0.iter().filter(|byte| !byte.is_ascii()).count() >= 4
    })
}

/// Whether Windows-1252 would put a symbol inside a word, as it does with the `³` of Polish `by³o`.
fn has_misplaced_symbol(sample: &[u8]) -> bool {
    let is_symbol =
        |byte: u8| matches!(byte, 0xA3 | 0xA5 | 0xAF | 0xB1 | 0xB3 | 0xB6 | 0xB9 | 0xBC | 0xBE | 0xBF);
    sample
        .windows(3)
        .any(|run| run[0].is_ascii_alphabetic() && is_symbol(run[1]) && run[2].is_ascii_lowercase())
}

/// Where the window starts. ASCII reads the same in every candidate encoding, so leading ASCII is skipped,
/// except for the two bytes that the detector uses as context.
pub(super) fn window_start(bytes: &[u8]) -> usize {
    Encoding::ascii_valid_up_to(bytes).saturating_sub(2)
}

/// The legacy encoding that a file declares, in the manner of XML, HTML, CSS, Python, Ruby or Emacs.
/// The escape sequences of ISO-2022-JP count as a declaration.
pub(super) fn declared(bytes: &[u8]) -> Option<&'static Encoding> {
    let start = &bytes[..bytes.len().min(WINDOW_BYTES)];
    let lines = &start[..memchr::memrchr(b'\n', start).unwrap_or(start.len())];
    let is_iso_2022_jp = || {
        start.is_ascii() && ISO_2022_JP.decode_without_bom_handling_and_without_replacement(lines).is_some()
    };
    // This encoding has only ASCII bytes, and announces each run of Japanese.
    if memchr::memmem::find(start, b"\x1b$B").is_some() && is_iso_2022_jp() {
        return Some(ISO_2022_JP);
    }
    let head = bytes[..bytes.len().min(DECLARATION_BYTES)].to_ascii_lowercase();
    let head = UTF_8.decode_without_bom_handling(&head).0;
    let is_markup = head.trim_start().starts_with('<');
    let rest =
        head.lines().take(if is_markup { usize::MAX } else { 2 }).enumerate().find_map(|(index, line)| {
            if index < 2 && (line.starts_with('#') || line.starts_with("<?xml") || line.contains("-*-")) {
                line.split_once("coding=").or_else(|| line.split_once("coding:")).map(|(_, rest)| rest)
            } else if is_markup {
                line.split_once("<meta")?.1.split_once("charset=").map(|(_, rest)| rest)
            } else {
                line.strip_prefix("@charset")
            }
        })?;
    let mut words = rest.split(|letter: char| !letter.is_ascii_alphanumeric() && !"-_".contains(letter));
    let label = match words.find(|word| !word.is_empty())? {
        "ascii" | "us-ascii" => return None,
        "latin-1" | "latin_1" => "latin1",
        "cp932" => "shift_jis",
        "euc_jp" => "euc-jp",
        label => label,
    };
    Encoding::for_label(label.as_bytes()).filter(|codec| codec.is_ascii_compatible() && *codec != UTF_8)
}
