//! Bytes as text, in the encodings that editors and spreadsheets save.

use std::borrow::Cow;
use std::io::{self, BufRead, Cursor, Read};

use encoding_rs::{UTF_16BE, UTF_16LE, WINDOWS_1252};

/// How much of a file's start tells text from binary, and how much a stream decodes at a time.
const CHUNK_BYTES: usize = 64 * 1024;

/// How a file stores its characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// Stray bytes, such as a line appended by an older program, are read as Windows-1252.
    Utf8,
    /// What Windows calls "Unicode".
    Utf16Le,
    /// The other byte order.
    Utf16Be,
    /// Also Latin-1, whose printable characters it shares.
    Windows1252,
}

impl Encoding {
    /// The encoding of a file that starts with `bytes` and the length of its BOM, or `None` for binary.
    pub fn detect(bytes: &[u8]) -> Option<(Self, usize)> {
        let head = &bytes[..bytes.len().min(CHUNK_BYTES)];
        let (encoding, bom) = match head {
            [0xEF, 0xBB, 0xBF, ..] => (Self::Utf8, 3),
            [0xFF, 0xFE, ..] => (Self::Utf16Le, 2),
            [0xFE, 0xFF, ..] => (Self::Utf16Be, 2),
            _ if head.contains(&0) => (Self::unmarked_utf16(head)?, 0),
            _ if is_mostly_utf8(bytes) => (Self::Utf8, 0),
            _ => (Self::Windows1252, 0),
        };
        let sample = encoding.decode(&head[bom..]);
        let controls =
            sample.bytes().filter(|byte| matches!(byte, 1..=6 | 0x0E..=0x1A | 0x1C..=0x1F)).count();
        // Any bytes decode as Windows-1252, so only valid UTF-8 earns the benefit of the doubt.
        let tolerated = if encoding == Self::Utf8 { sample.len() / 2 } else { sample.len() / 50 + 1 };
        (!sample.contains('\0') && controls <= tolerated).then_some((encoding, bom))
    }

    /// Without a BOM, UTF-16 shows in the zero high bytes of its ASCII characters.
    fn unmarked_utf16(head: &[u8]) -> Option<Self> {
        let zeros = |side: usize| head.chunks_exact(2).filter(|unit| unit[side] == 0).count();
        let (first, second) = (zeros(0), zeros(1));
        let is_lopsided = first.max(second) > head.len() / 4 && first.min(second) * 8 < first.max(second);
        (is_lopsided && head.len().is_multiple_of(2)).then_some(if second > first {
            Self::Utf16Le
        } else {
            Self::Utf16Be
        })
    }

    /// Its usual name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Utf8 => "UTF-8",
            Self::Utf16Le => "UTF-16LE",
            Self::Utf16Be => "UTF-16BE",
            Self::Windows1252 => "Windows-1252",
        }
    }

    /// The text of bytes that follow any BOM.
    pub fn decode(self, bytes: &[u8]) -> Cow<'_, str> {
        match self {
            Self::Utf8 => str::from_utf8(bytes).map(Cow::Borrowed).unwrap_or_else(|_| {
                let parts = bytes.utf8_chunks();
                parts
                    .map(|part| part.valid().to_owned() + &Self::Windows1252.decode(part.invalid()))
                    .collect()
            }),
            Self::Utf16Le => UTF_16LE.decode_without_bom_handling(bytes).0,
            Self::Utf16Be => UTF_16BE.decode_without_bom_handling(bytes).0,
            Self::Windows1252 => WINDOWS_1252.decode_without_bom_handling(bytes).0,
        }
    }

    /// The bytes of `text` without a BOM, or the first character that this encoding cannot hold.
    pub fn encode(self, text: &str) -> Result<Vec<u8>, char> {
        match self {
            Self::Utf8 => Ok(text.into()),
            Self::Utf16Le => Ok(text.encode_utf16().flat_map(u16::to_le_bytes).collect()),
            Self::Utf16Be => Ok(text.encode_utf16().flat_map(u16::to_be_bytes).collect()),
            Self::Windows1252 => text
                .chars()
                .map(|character| match WINDOWS_1252.encode(character.encode_utf8(&mut [0; 4])) {
                    (bytes, _, false) => Ok(bytes[0]),
                    _ => Err(character),
                })
                .collect(),
        }
    }

    /// How many of these bytes can be decoded without seeing the ones that follow.
    fn settled_length(self, bytes: &[u8]) -> usize {
        let even = bytes.len() & !1;
        let is_lead_surrogate = |back| even >= 2 && (0xD8..0xDC).contains(&bytes[even - back]);
        match self {
            Self::Utf8 => (bytes.len().saturating_sub(3)..bytes.len())
                .rfind(|&at| bytes[at] >= 0xC0)
                .unwrap_or(bytes.len()),
            Self::Utf16Le if is_lead_surrogate(1) => even - 2,
            Self::Utf16Be if is_lead_surrogate(2) => even - 2,
            Self::Utf16Le | Self::Utf16Be => even,
            Self::Windows1252 => bytes.len(),
        }
    }
}

fn is_mostly_utf8(bytes: &[u8]) -> bool {
    let (mut sequences, mut strays) = (0, 0);
    for part in bytes.utf8_chunks() {
        sequences += part.valid().bytes().filter(|&byte| byte >= 0xC0).count();
        strays += usize::from(!part.invalid().is_empty());
    }
    sequences >= strays
}

/// A decoded file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Text<'a> {
    /// Without the BOM, and with line ends as they were.
    pub content: Cow<'a, str>,
    /// How it was stored.
    pub encoding: Encoding,
    /// The length in bytes of its BOM, or 0.
    pub bom_length: usize,
}

/// Decodes a file, or returns `None` if it is binary.
pub fn decode_text(bytes: &[u8]) -> Option<Text<'_>> {
    let (encoding, bom_length) = Encoding::detect(bytes)?;
    Some(Text { content: encoding.decode(&bytes[bom_length..]), encoding, bom_length })
}

/// A file's text without its BOM, or `None` if it is binary. Line ends stay as they are.
pub fn text_of(bytes: &[u8]) -> Option<String> {
    decode_text(bytes).map(|text| text.content.into_owned())
}

/// Turns a file of any size into UTF-8 as it is read.
#[derive(Debug)]
pub struct TextReader<R> {
    source: R,
    encoding: Encoding,
    undecoded: Vec<u8>,
    decoded: Cursor<Vec<u8>>,
}

impl<R: Read> TextReader<R> {
    /// Looks at the start of `source`, and returns `None` if it is binary.
    pub fn new(mut source: R) -> io::Result<Option<Self>> {
        let mut head = Vec::new();
        source.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut head)?;
        let is_whole = head.len() < CHUNK_BYTES;
        Ok(Encoding::detect(&head).map(|(mut encoding, bom)| {
            // The only stray may be a character that the end of the sample cut in two.
            if !is_whole
                && str::from_utf8(&head).is_err_and(|error| error.error_len().is_none())
                && encoding == Encoding::Windows1252
            {
                encoding = Encoding::Utf8;
            }
            Self { source, encoding, undecoded: head.split_off(bom), decoded: Cursor::default() }
        }))
    }
}

impl<R: Read> BufRead for TextReader<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.decoded.fill_buf()?.is_empty() {
            let added = self.source.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut self.undecoded)?;
            let is_last = added < CHUNK_BYTES;
            let end =
                if is_last { self.undecoded.len() } else { self.encoding.settled_length(&self.undecoded) };
            self.decoded =
                Cursor::new(self.encoding.decode(&self.undecoded[..end]).into_owned().into_bytes());
            self.undecoded.drain(..end);
        }
        self.decoded.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        self.decoded.consume(amount);
    }
}

impl<R: Read> Read for TextReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.decoded.read(buffer)
    }
}
