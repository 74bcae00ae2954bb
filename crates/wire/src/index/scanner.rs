//! A forward-only JSON reader that builds nothing.

use std::ops::Range;

use super::text::Text;
use super::{IndexError, MAX_DEPTH, MAX_OBJECTS, string};

pub(super) type Scanned<T> = Result<T, IndexError>;

/// What a number, a literal, a bracket or a key's punctuation weighs, however it is written.
const TOKEN_WEIGHT: usize = 3;

pub(super) struct Scanner<'a> {
    pub bytes: &'a [u8],
    pub at: usize,
    depth: usize,
    pub objects: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: 0, depth: 0, objects: 0 }
    }

    /// The next byte that is not white space, or 0 at the end.
    #[inline(always)]
    pub fn peek(&mut self) -> u8 {
        match self.bytes.get(self.at) {
            Some(&byte) if byte > b' ' => byte,
            _ => self.peek_past_space(),
        }
    }

    #[inline(never)]
    fn peek_past_space(&mut self) -> u8 {
        loop {
            match self.bytes.get(self.at) {
                Some(b' ' | b'\n' | b'\r' | b'\t') => self.at += 1,
                other => return other.copied().unwrap_or(0),
            }
        }
    }

    pub fn fault(&self) -> IndexError {
        IndexError::Syntax { offset: self.at }
    }

    /// Counts objects that the index may remember.
    pub fn count_objects(&mut self, count: usize) -> Scanned<()> {
        self.objects += count;
        if self.objects > MAX_OBJECTS { Err(IndexError::TooMany) } else { Ok(()) }
    }

    #[inline(always)]
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == byte;
        self.at += usize::from(found);
        found
    }

    #[inline(always)]
    fn expect(&mut self, byte: u8) -> Scanned<()> {
        if self.eat(byte) { Ok(()) } else { Err(self.fault()) }
    }

    #[inline(always)]
    pub fn string(&mut self) -> Scanned<Text> {
        self.expect(b'"')?;
        self.rest_of_string()
    }

    #[inline(always)]
    fn rest_of_string(&mut self) -> Scanned<Text> {
        let text = string::scan(self.bytes, self.at).ok_or_else(|| self.fault())?;
        self.at = text.end + 1;
        Ok(text)
    }

    /// The next value if it is a string. Any other is skipped.
    pub fn maybe_string(&mut self) -> Scanned<Option<Text>> {
        if self.peek() == b'"' { self.string().map(Some) } else { self.skip().map(|_| None) }
    }

    #[inline]
    fn sequence(&mut self, ends: [u8; 2], mut each: impl FnMut(&mut Self) -> Scanned<()>) -> Scanned<()> {
        self.expect(ends[0])?;
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(IndexError::TooDeep);
        }
        if !self.eat(ends[1]) {
            each(self)?;
            while self.eat(b',') {
                each(self)?;
            }
            self.expect(ends[1])?;
        }
        self.depth -= 1;
        Ok(())
    }

    /// Calls `each` at every element, which it must consume.
    pub fn array(&mut self, each: impl FnMut(&mut Self) -> Scanned<()>) -> Scanned<()> {
        self.sequence(*b"[]", each)
    }

    /// Calls `each` at every member's value, which it must consume, with the key and the member's offset.
    pub fn object(&mut self, mut each: impl FnMut(&mut Self, &[u8], usize) -> Scanned<()>) -> Scanned<()> {
        self.sequence(*b"{}", |scanner| {
            scanner.expect(b'"')?;
            let (bytes, start, decoded) = (scanner.bytes, scanner.at, &mut None);
            let key = match string::short_len(bytes, start) {
                Some(len) => {
                    scanner.at += len + 1;
                    &bytes[start..start + len]
                }
                None => decoded.insert(scanner.rest_of_string()?.bytes(bytes)),
            };
            scanner.expect(b':')?;
            each(scanner, key, start - 1)
        })
    }

    /// Skips a value and returns its weight: about its bytes, whatever its spacing, order and escapes.
    pub fn skip(&mut self) -> Scanned<usize> {
        let mut weight = TOKEN_WEIGHT;
        match self.peek() {
            b'"' => weight += self.string()?.len,
            b'[' => self.array(|scanner| scanner.skip().map(|inner| weight += inner))?,
            b'{' => self.object(|scanner, key, _| scanner.skip().map(|inner| weight += key.len() + inner))?,
            _ => self.scalar()?,
        }
        Ok(weight)
    }

    /// Skips a value and returns where it lies.
    pub fn span(&mut self) -> Scanned<Range<usize>> {
        self.peek();
        let start = self.at;
        self.skip()?;
        Ok(start..self.at)
    }

    /// Skips a value and returns it as written.
    pub fn raw(&mut self) -> Scanned<&'a [u8]> {
        self.span().map(|span| &self.bytes[span])
    }

    fn scalar(&mut self) -> Scanned<()> {
        let rest = &self.bytes[self.at..];
        let width =
            rest.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte)).count();
        if !matches!(&rest[..width], b"null" | b"true" | b"false") {
            serde_json::from_slice::<serde::de::IgnoredAny>(&rest[..width]).map_err(|_| self.fault())?;
        }
        self.at += width;
        Ok(())
    }
}
