//! Finds the end of a JSON string, checking and measuring it on the way.
//!
//! Nearly all of a request is strings, so this is the proxy's inner loop.

use super::text::{Text, code_unit, surrogate_pair};

/// Scans the string whose first byte after the quote is at `start`. `None` if it is not valid JSON.
#[inline]
pub(super) fn scan(bytes: &[u8], start: usize) -> Option<Text> {
    if let Some(len) = bytes.get(start..).and_then(<[u8]>::first_chunk).and_then(short_len) {
        return Some(Text { start, end: start + len, len, ..Text::default() });
    }
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt") {
        #[allow(unsafe_code)]
        // SAFETY: the processor has the features that the function is compiled for.
        return unsafe { avx2::scan(bytes, start) };
    }
    portable(bytes, start, Tally::new(start))
}

/// The length of a string that ends within `bytes` and has no escape, as keys and tags do.
#[inline]
fn short_len(bytes: &[u8; 16]) -> Option<usize> {
    const ONES: u64 = u64::MAX / 255;
    for (half, word) in bytes.as_chunks().0.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        // Sets the top bit of the first byte that is below `limit`. Later bits may be wrong.
        let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word & (ONES << 7);
        let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        let special = equal(b'"') | equal(b'\\') | below(word, 0x20);
        if special != 0 {
            let len = 8 * half + special.trailing_zeros() as usize / 8;
            return (bytes[len] == b'"').then_some(len);
        }
    }
    None
}

/// What the escapes seen so far add up to.
struct Tally {
    text: Text,
    /// Raw bytes less decoded bytes.
    shrink: usize,
    /// Where the second half of the last surrogate pair has its `u`.
    low_half: usize,
}

impl Tally {
    fn new(start: usize) -> Self {
        Self { text: Text { start, ..Text::default() }, shrink: 0, low_half: 0 }
    }

    /// Accounts for the escaped letter at `at`, beyond the one byte that every escape loses.
    fn escape(&mut self, bytes: &[u8], at: usize) -> Option<()> {
        match *bytes.get(at)? {
            b'"' | b'\\' | b't' | b'r' | b'b' | b'f' => {}
            b'n' => self.text.newlines += 1,
            b'/' => self.text.respelled = true,
            b'u' if at == self.low_half => self.shrink += 3,
            b'u' if surrogate_pair(bytes, at - 1).is_some() => {
                self.low_half = at + 6;
                self.shrink += 3;
                self.text.respelled = true;
            }
            b'u' => {
                let unit = code_unit(bytes, at - 1)?;
                let character = char::from_u32(unit);
                let needed = unit < 0x20 && !matches!(unit, 8 | 9 | 10 | 12 | 13);
                self.text.respelled |= !needed || bytes[at + 4].is_ascii_uppercase();
                self.text.lone_surrogate |= character.is_none();
                self.text.newlines += usize::from(unit == 10);
                self.shrink += 5 - character.map_or(3, char::len_utf8);
            }
            _ => return None,
        }
        Some(())
    }

    fn finish(self, end: usize) -> Text {
        Text { end, len: end - self.text.start - self.shrink, ..self.text }
    }
}

/// For any processor (`memchr` picks its own vector instructions), and for a body's last bytes.
fn portable(bytes: &[u8], mut at: usize, mut tally: Tally) -> Option<Text> {
    loop {
        let stop = at + memchr::memchr2(b'"', b'\\', bytes.get(at..)?)?;
        if bytes[at..stop].iter().fold(false, |control, &byte| control | (byte < 0x20)) {
            return None;
        }
        if bytes[stop] == b'"' {
            return Some(tally.finish(stop));
        }
        tally.shrink += 1;
        tally.escape(bytes, stop + 1)?;
        at = stop + 2;
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::{
        __m256i, _mm256_cmpeq_epi8, _mm256_min_epu8, _mm256_movemask_epi8, _mm256_or_si256, _mm256_set1_epi8,
    };

    use super::{Tally, Text, portable};

    const ODD_BITS: u64 = 0xAAAA_AAAA_AAAA_AAAA;

    /// Takes 64 bytes a turn, as bit masks, with no branch for the common escapes.
    #[target_feature(enable = "avx2,popcnt")]
    pub(super) fn scan(bytes: &[u8], start: usize) -> Option<Text> {
        let mut tally = Tally::new(start);
        let mut at = start;
        // 1 when the previous block ended in a backslash that escapes this block's first byte.
        let mut carry = 0;
        while let Some(block) = bytes.get(at..).and_then(<[u8]>::first_chunk::<64>) {
            #[allow(unsafe_code)]
            // SAFETY: both types are 64 bytes, and every bit pattern is a valid vector.
            let [low, high] = unsafe { std::mem::transmute::<[u8; 64], [__m256i; 2]>(*block) };
            let bits = |low, high| {
                u64::from(_mm256_movemask_epi8(low) as u32)
                    | u64::from(_mm256_movemask_epi8(high) as u32) << 32
            };
            let is = |half, byte: u8| _mm256_cmpeq_epi8(half, _mm256_set1_epi8(byte as i8));
            let find = |byte| bits(is(low, byte), is(high, byte));
            let control = |half| _mm256_cmpeq_epi8(_mm256_min_epu8(half, _mm256_set1_epi8(0x1f)), half);
            let blank = |half| _mm256_or_si256(is(half, b't'), is(half, b'r'));
            let (quotes, backslashes, n) = (find(b'"'), find(b'\\'), find(b'n'));

            // The subtraction borrows through each run of backslashes, which tells odd runs from even.
            let openers = backslashes & !carry;
            let runs = ((openers << 1) | ODD_BITS).wrapping_sub(openers) ^ ODD_BITS;
            let escaped = runs ^ (backslashes | carry);
            carry = (runs & backslashes) >> 63;

            let ends = quotes & !escaped;
            let inside = ends.wrapping_sub(1) & !ends;
            if bits(control(low), control(high)) & inside != 0 {
                return None;
            }
            let escaped = escaped & inside;
            tally.shrink += escaped.count_ones() as usize;
            tally.text.newlines += (escaped & n).count_ones() as usize;
            let mut rare = escaped & !(quotes | backslashes | n | bits(blank(low), blank(high)));
            while rare != 0 {
                tally.escape(bytes, at + rare.trailing_zeros() as usize)?;
                rare &= rare - 1;
            }
            if ends != 0 {
                return Some(tally.finish(at + ends.trailing_zeros() as usize));
            }
            at += 64;
        }
        portable(bytes, at - carry as usize, tally)
    }
}

#[cfg(test)]
mod tests {
    use super::super::text::spelling;
    use super::*;

    #[test]
    fn both_scanners_agree_with_serde_at_every_alignment() {
        let good = [
            "a",
            "n",
            "u",
            "é",
            "😀",
            r"\\",
            r#"\""#,
            r"\n",
            r"\t",
            r"\r",
            r"\b",
            r"\/",
            r"\u000a",
            r"\u001b",
            r"\u001B",
            r"\u00e9",
            r"\u20ac",
            r"\ud83d\ude00",
            r"\\\\\\",
            "plain words here",
        ];
        let bad = ["\n", r"\x", r"\u12g4", r"\u"];
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..4000 {
            let kinds = random.usize(1..=good.len());
            let mut inner: String = (0..random.usize(..70)).map(|_| good[random.usize(..kinds)]).collect();
            if random.u8(..8) == 0 {
                inner.push_str(bad[random.usize(..bad.len())]);
            }
            let expected = serde_json::from_str::<String>(&format!("\"{inner}\"")).ok();
            let body = format!("\"{inner}\"{}", "\n\\x\"".repeat(random.usize(..24)));
            let found = scan(body.as_bytes(), 1);
            assert_eq!(found, portable(body.as_bytes(), 1, Tally::new(1)), "{body}");
            assert_eq!(found.map(|text| text.decode(body.as_bytes()).into_owned()), expected, "{body}");
            if let (Some(text), Some(expected)) = (found, expected) {
                assert_eq!((text.len, text.newlines), (expected.len(), expected.matches('\n').count()));
                assert_eq!(text.spelling(body.as_bytes()), spelling(&expected));
            }
        }
    }

    #[test]
    fn a_lone_surrogate_is_noted_and_an_open_string_refused() {
        let body = br#""a\ud83d\ud83d\ude00\udc00""#;
        let text = scan(body, 1).unwrap();
        assert!(text.lone_surrogate);
        assert_eq!((text.decode(body).as_ref(), text.len), ("a\u{fffd}😀\u{fffd}", 11));
        assert_eq!(scan(format!("\"{}\\", "a".repeat(63)).as_bytes(), 1), None);
    }
}
