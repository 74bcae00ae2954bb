//! Reads and decompresses a request's body, in bounded memory and time.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::{Body, Incoming};
use hyper::header::{CONTENT_ENCODING, HeaderMap};
use ruzstd::decoding::StreamingDecoder;
use tokio::sync::Semaphore;
use tokio::time::timeout;

/// The largest conversation request, as sent and as decoded.
const MAX_BODY_BYTES: usize = 64 << 20;
/// How long a client may take to send one.
const READ_TIMEOUT: Duration = Duration::from_secs(300);
/// How long the rest of an oversized body is read and dropped, so that its sender gets to see the 413.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum BodyError {
    #[error("the request body is over the proxy's limit of {MAX_BODY_BYTES} bytes, as sent or as decoded")]
    TooLarge,
    #[error("the request body did not arrive within {READ_TIMEOUT:?}")]
    TooSlow,
    #[error("the request body broke off")]
    Broken,
}

impl BodyError {
    pub fn status(self) -> StatusCode {
        match self {
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::Broken => StatusCode::BAD_REQUEST,
        }
    }
}

pub(crate) async fn read(mut body: Incoming) -> Result<Bytes, BodyError> {
    let outcome = timeout(READ_TIMEOUT, collect(&mut body)).await.unwrap_or(Err(BodyError::TooSlow));
    if matches!(outcome, Err(BodyError::TooLarge)) {
        let _ = timeout(DISCARD_TIMEOUT, async { while let Some(Ok(_)) = body.frame().await {} }).await;
    }
    outcome
}

async fn collect(body: &mut Incoming) -> Result<Bytes, BodyError> {
    let announced = usize::try_from(body.size_hint().lower()).ok().filter(|&bytes| bytes <= MAX_BODY_BYTES);
    let mut whole = Vec::with_capacity(size_class(announced.ok_or(BodyError::TooLarge)?));
    while let Some(frame) = body.frame().await {
        let Ok(chunk) = frame.map_err(|_| BodyError::Broken)?.into_data() else { continue };
        if whole.len() + chunk.len() > MAX_BODY_BYTES {
            return Err(BodyError::TooLarge);
        }
        whole.extend_from_slice(&chunk);
    }
    Ok(whole.into())
}

/// At most an eighth more than `bytes`. Each request of a conversation is a little longer than the last, so
/// at its exact size it would never fit the memory that the last one left, and would fault in new pages.
fn size_class(bytes: usize) -> usize {
    bytes.next_multiple_of((bytes.next_power_of_two() / 16).max(1))
}

/// The decoded body. One that cannot be decoded comes back as it is, for the provider to judge.
///
/// `decoders` bounds how many bombs can be going off at once.
pub(crate) async fn decode(
    body: Bytes,
    headers: &HeaderMap,
    decoders: &Arc<Semaphore>,
) -> Result<Bytes, BodyError> {
    let coding =
        headers.get(CONTENT_ENCODING).map(|coding| coding.as_bytes().trim_ascii().to_ascii_lowercase());
    let decoder = match coding.as_deref() {
        Some(b"gzip" | b"x-gzip") => gzip,
        Some(b"zstd") => zstd,
        _ => return Ok(body),
    };
    let (turn, encoded) = (Arc::clone(decoders).acquire_owned().await, body.clone());
    let decoding = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        let mut decoded = Vec::new();
        decoder(&encoded, &mut decoded).map(|()| decoded)
    });
    match decoding.await {
        Ok(Ok(decoded)) if decoded.len() > MAX_BODY_BYTES => Err(BodyError::TooLarge),
        Ok(Ok(decoded)) => Ok(decoded.into()),
        _ => Ok(body),
    }
}

/// Stops one byte past the limit.
fn fill(decoder: impl Read, out: &mut Vec<u8>) -> io::Result<()> {
    decoder.take((MAX_BODY_BYTES + 1 - out.len()) as u64).read_to_end(out).map(drop)
}

fn gzip(encoded: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    fill(flate2::bufread::MultiGzDecoder::new(encoded), out)
}

fn zstd(mut encoded: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    for _ in 0..MAX_ZSTD_FRAMES {
        if encoded.is_empty() || out.len() > MAX_BODY_BYTES {
            return Ok(());
        }
        // The decoder fills a frame's window before it gives anything out.
        if zstd_window(encoded).is_some_and(|bytes| bytes > 2 * MAX_BODY_BYTES as u64) {
            break;
        }
        fill(StreamingDecoder::new(&mut encoded).map_err(io::Error::other)?, out)?;
    }
    Err(io::ErrorKind::Unsupported.into())
}

/// Each frame costs a decoder, and clients write one.
const MAX_ZSTD_FRAMES: usize = 1024;

/// The memory that a frame's header asks for (RFC 8878, section 3.1.1.1).
fn zstd_window(frame: &[u8]) -> Option<u64> {
    let descriptor = *frame.get(4)?;
    if descriptor & 0x20 == 0 {
        let window = u64::from(*frame.get(5)?);
        let base = 1 << (10 + (window >> 3));
        return Some(base + base / 8 * (window & 7));
    }
    // A single segment's window is its content, whose size follows the dictionary id.
    let start = 5 + [0, 1, 2, 4][usize::from(descriptor & 3)];
    let size = frame.get(start..start + (1 << (descriptor >> 6)))?;
    Some(size.iter().rev().fold(0, |size, &byte| size << 8 | u64::from(byte)))
}
