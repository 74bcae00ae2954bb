//! Decodes the bytes of a file as text, and encodes text in a file's own encoding.
//!
//! A byte order mark (BOM) decides the encoding. Without one, it is guessed.

mod guess;
mod mixed;

use std::borrow::Cow;
use std::io::{self, BufRead, Cursor, Read};

use encoding_rs::{Decoder, ISO_2022_JP, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use guess::{WINDOW_BYTES, declared, guess, window_start};

/// How much of a file's start is examined to tell text from binary, and how much a stream decodes at a time.
const CHUNK_BYTES: usize = 64 * 1024;

/// A decoded file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Text<'a> {
    /// The text without the BOM. Line ends are unchanged.
    pub content: Cow<'a, str>,
    pub encoding: Encoding,
    /// The length of the BOM in bytes, or 0 if there is none.
    pub bom_length: usize,
}

/// Decodes a file, or returns `None` if it is binary.
pub fn decode_text(bytes: &[u8]) -> Option<Text<'_>> {
    let (encoding, bom_length) = Encoding::detect(bytes)?;
    Some(Text { content: encoding.decode(&bytes[bom_length..]), encoding, bom_length })
}

/// Returns a file's text without its BOM, or `None` if it is binary. Line ends are unchanged.
pub fn text_of(bytes: &[u8]) -> Option<String> {
    decode_text(bytes).map(|text| text.content.into_owned())
}

/// How a file stores its characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Utf8,
    /// The encoding that Windows calls "Unicode".
    Utf16Le,
    Utf16Be,
    /// This also covers Latin-1, which has the same printable characters.
    Windows1252,
    /// Any other legacy encoding, such as Shift_JIS, GBK or Windows-1251.
    Other(&'static encoding_rs::Encoding),
}

impl Encoding {
    /// Returns a file's encoding and the length of its BOM, or `None` if the file is binary.
    pub fn detect(bytes: &[u8]) -> Option<(Self, usize)> {
        let (codec, bom_length) =
            encoding_rs::Encoding::for_bom(bytes).unwrap_or_else(|| (guess(bytes, declared(bytes)), 0));
        let encoding = Self::from_codec(codec);
        let head = encoding.decode(&bytes[bom_length..bytes.len().min(CHUNK_BYTES)]);
        (!is_binary(head.as_bytes(), is_utf8(codec, &bytes[..bytes.len().min(CHUNK_BYTES)])))
            .then_some((encoding, bom_length))
    }

    fn from_codec(codec: &'static encoding_rs::Encoding) -> Self {
        let named = [Self::Utf8, Self::Utf16Le, Self::Utf16Be, Self::Windows1252];
        named.into_iter().find(|named| named.codec() == codec).unwrap_or(Self::Other(codec))
    }

    /// The encoding's name, for messages.
    pub fn name(self) -> &'static str {
        if self == Self::Windows1252 { "Windows-1252" } else { self.codec().name() }
    }

    /// Decodes the bytes that follow the BOM, if there is one. UTF-8 and Windows-1252 may be mixed. In other
    /// encodings, invalid sequences become U+FFFD.
    pub fn decode(self, bytes: &[u8]) -> Cow<'_, str> {
        match self {
            Self::Utf8 => mixed::decode_mostly_utf8(bytes),
            Self::Windows1252 => mixed::decode_mostly_windows_1252(bytes),
            _ => self.codec().decode_without_bom_handling(bytes).0,
        }
    }

    /// Encodes `text` without a BOM. The error is the first character that this encoding cannot represent.
    pub fn encode(self, text: &str) -> Result<Vec<u8>, char> {
        match self {
            Self::Utf8 => Ok(text.into()),
            // `encoding_rs` has no encoders for UTF-16.
            Self::Utf16Le => Ok(text.encode_utf16().flat_map(u16::to_le_bytes).collect()),
            Self::Utf16Be => Ok(text.encode_utf16().flat_map(u16::to_be_bytes).collect()),
            Self::Windows1252 | Self::Other(_) => {
                // Some encoders substitute a character without reporting it: Shift_JIS writes `¥` as `\`.
                // Decoding the result again finds every loss.
                let (bytes, ..) = self.codec().encode(text);
                let is_kept = |character: char| {
                    let original = character.to_string();
                    self.decode(&self.codec().encode(&original).0) == original
                };
                if self.codec().decode_without_bom_handling(&bytes).0 != text
                    && let Some(lost) = text.chars().find(|&character| !is_kept(character))
                {
                    return Err(lost);
                }
                Ok(bytes.into_owned())
            }
        }
    }

    /// Whether a match for encoded text that was found at offset `at` of `bytes` starts on a character.
    ///
    /// A search in bytes can match inside a character. In Shift_JIS, for example, the second byte of `表` is
    /// that of `\`.
    pub fn starts_character(self, bytes: &[u8], at: usize) -> bool {
        match self {
            Self::Utf16Le | Self::Utf16Be => at.is_multiple_of(2),
            Self::Other(codec) if codec == ISO_2022_JP => {
                // Only between the runs of Japanese is a byte a character.
                let escape = bytes[..at].iter().rposition(|&byte| byte == 0x1B);
                escape.is_none_or(|escape| at >= escape + 3 && bytes[escape + 1] == b'(')
            }
            Self::Other(codec) if !codec.is_single_byte() => {
                // In all of these encodings, a byte below the digits is a character by itself.
                let start = bytes[..at].iter().rposition(|&byte| byte < b'0').unwrap_or(0);
                codec.decode_without_bom_handling_and_without_replacement(&bytes[start..at]).is_some()
            }
            _ => true,
        }
    }

    fn codec(self) -> &'static encoding_rs::Encoding {
        match self {
            Self::Utf8 => UTF_8,
            Self::Utf16Le => UTF_16LE,
            Self::Utf16Be => UTF_16BE,
            Self::Windows1252 => WINDOWS_1252,
            Self::Other(codec) => codec,
        }
    }
}

/// Whether a file is binary, judging by the control characters in `head`, which is its start decoded to UTF-8.
fn is_binary(head: &[u8], is_utf8: bool) -> bool {
    // Counting in single bytes lets the compiler look at many at once.
    let is_control = |byte: &u8| u8::from(matches!(byte, 1..=6 | 0x0E..=0x1A | 0x1C..=0x1F));
    let count = |part: &[u8]| usize::from(part.iter().map(is_control).sum::<u8>());
    let controls: usize = head.chunks(128).map(count).sum();
    // Binary data is rarely valid UTF-8, but it decodes in a legacy encoding, so those get a stricter limit.
    let limit = if is_utf8 { head.len() / 2 } else { head.len() / 50 + 1 };
    memchr::memchr(0, head).is_some() || controls > limit
}

/// Whether the start of a file is UTF-8 throughout, but for a character that is cut at its end.
fn is_utf8(codec: &encoding_rs::Encoding, head: &[u8]) -> bool {
    codec == UTF_8 && encoding_rs::Encoding::utf8_valid_up_to(head) + 3 >= head.len()
}

/// Converts a file of any size to UTF-8 as it is read. It gives the same text as [`decode_text`].
pub struct TextReader<R> {
    source: R,
    declared: Option<&'static encoding_rs::Encoding>,
    /// `None` while the file has been ASCII, so that there is nothing to guess from.
    decoder: Option<Decoder>,
    undecoded: Vec<u8>,
    decoded: Cursor<Vec<u8>>,
    source_ended: bool,
}

impl<R: Read> TextReader<R> {
    /// Reads the start of `source`, and returns `None` if it is binary.
    pub fn new(mut source: R) -> io::Result<Option<Self>> {
        let mut undecoded = Vec::new();
        source.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut undecoded)?;
        let head = undecoded.clone();
        let declared = declared(&head);
        let bom = encoding_rs::Encoding::for_bom(&head);
        undecoded.drain(..bom.map_or(0, |(_, length)| length));
        let known = bom.map(|(codec, _)| codec).or(declared.filter(|codec| *codec == ISO_2022_JP));
        let decoder = known.map(encoding_rs::Encoding::new_decoder_without_bom_handling);
        let mut reader =
            Self { source, declared, decoder, undecoded, decoded: Cursor::default(), source_ended: false };
        let text = reader.decode_chunk()?;
        let codec = reader.decoder.as_ref().map_or(UTF_8, Decoder::encoding);
        let is_text = !is_binary(&text[..text.len().min(CHUNK_BYTES)], is_utf8(codec, &head));
        reader.decoded = Cursor::new(text);
        Ok(is_text.then_some(reader))
    }

    fn decode_chunk(&mut self) -> io::Result<Vec<u8>> {
        let added = self.source.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut self.undecoded)?;
        self.source_ended = added < CHUNK_BYTES;
        let decoder = match &mut self.decoder {
            Some(decoder) => decoder,
            None => {
                // Until a whole window has been read, pass on the ASCII that comes before it.
                let start = window_start(&self.undecoded);
                if !self.source_ended && self.undecoded.len() - start <= WINDOW_BYTES {
                    return Ok(self.undecoded.drain(..start).collect());
                }
                self.decoder.insert(guess(&self.undecoded, self.declared).new_decoder_without_bom_handling())
            }
        };
        if let encoding @ (Encoding::Utf8 | Encoding::Windows1252) = Encoding::from_codec(decoder.encoding())
        {
            let end = if self.source_ended { self.undecoded.len() } else { whole_part(&self.undecoded) };
            let text = encoding.decode(&self.undecoded[..end]).into_owned();
            self.undecoded.drain(..end);
            return Ok(text.into_bytes());
        }
        let capacity =
            decoder.max_utf8_buffer_length(self.undecoded.len()).ok_or(io::ErrorKind::OutOfMemory)?;
        let mut text = String::with_capacity(capacity);
        // With this capacity the decoder consumes all of its input. It keeps an incomplete character for later.
        let (_, consumed, _) = decoder.decode_to_string(&self.undecoded, &mut text, self.source_ended);
        self.undecoded.drain(..consumed);
        Ok(text.into_bytes())
    }
}

/// The length of the whole lines in `bytes`. Within one long line, it is that of the whole UTF-8 characters.
fn whole_part(bytes: &[u8]) -> usize {
    let after_line = bytes.iter().rposition(|&byte| byte == b'\n').map(|end| end + 1);
    let last_character =
        || (bytes.len().saturating_sub(4)..bytes.len()).rfind(|&at| bytes[at] & 0xC0 != 0x80);
    after_line.or_else(last_character).unwrap_or(bytes.len())
}

impl<R: Read> BufRead for TextReader<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while !self.source_ended && self.decoded.fill_buf()?.is_empty() {
            self.decoded = Cursor::new(self.decode_chunk()?);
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
