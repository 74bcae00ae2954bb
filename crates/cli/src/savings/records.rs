//! Reads a file as JSON values, whatever its compression, encoding and layout.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::ControlFlow;

use bowline_wire::lenient;
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde_json::Value;

/// The longest line, and the longest document that is spread over lines.
pub const MAX_RECORD_BYTES: usize = 64 << 20;
/// The most that is read of one file after decompression.
const MAX_FILE_BYTES: u64 = 8 << 30;

const GZIP: &[u8] = b"\x1f\x8b";
const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";

/// Calls `visit` with the number and the value of each line that is not blank. A broken line has no value.
pub fn read(file: impl Read, mut visit: impl FnMut(u64, Option<Value>) -> ControlFlow<()>) -> io::Result<()> {
    let mut file = BufReader::new(file);
    let unpacked: Box<dyn Read> = match file.fill_buf()? {
        start if start.starts_with(GZIP) => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        start if start.starts_with(ZSTD) => {
            Box::new(ruzstd::decoding::StreamingDecoder::new(file).map_err(io::Error::other)?)
        }
        _ => Box::new(file),
    };
    let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(unpacked);
    let mut text = BufReader::new(decoded.take(MAX_FILE_BYTES));

    let mut start = Vec::new();
    while start.trim_ascii().is_empty() && read_line(&mut text, &mut start)? {}
    if parse(&start).is_err_and(|error| error.is_eof() || start.trim_ascii().contains(&b'\r')) {
        let room = MAX_RECORD_BYTES.saturating_sub(start.len());
        text.by_ref().take(room as u64).read_to_end(&mut start)?;
        let repaired = lenient::without_lone_surrogates(&String::from_utf8_lossy(&start));
        let documents = || serde_json::Deserializer::from_slice(&repaired).into_iter::<Value>();
        // The file is either JSON that spans lines or, if that does not parse, JSON Lines with a broken first
        // line.
        if documents().next().is_some_and(|first| first.is_ok()) {
            for document in documents() {
                if visit(1, document.ok()).is_break() {
                    break;
                }
            }
            return within_limit(text.fill_buf()?.is_empty(), MAX_RECORD_BYTES as u64);
        }
    }

    let mut lines = io::Cursor::new(start).chain(&mut text);
    let mut line = Vec::new();
    for number in 1.. {
        line.clear();
        if !read_line(&mut lines, &mut line)? {
            break;
        }
        if line.len() >= MAX_RECORD_BYTES && !line.ends_with(b"\n") {
            lines.skip_until(b'\n')?;
        }
        if !line.trim_ascii().is_empty() && visit(number, parse(&line).ok()).is_break() {
            break;
        }
    }
    within_limit(text.get_ref().limit() > 0, MAX_FILE_BYTES)
}

fn within_limit(is_within: bool, limit: u64) -> io::Result<()> {
    if is_within { Ok(()) } else { Err(io::Error::other(format!("only its first {limit} bytes were read"))) }
}

/// Appends the next line to `line`, up to [`MAX_RECORD_BYTES`] in all, and returns whether anything was
/// added.
fn read_line(text: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    let room = MAX_RECORD_BYTES.saturating_sub(line.len());
    Ok(text.take(room as u64).read_until(b'\n', line)? > 0)
}

fn parse(line: &[u8]) -> serde_json::Result<Value> {
    lenient::parse(&String::from_utf8_lossy(line))
}
