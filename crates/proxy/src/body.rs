//! Reads and decompresses a request's body, in bounded memory and time.

use std::io::{self, Read, Write};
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
use tracing::{debug, error, info};

use crate::memory::{BodyMemory, Share};
use crate::state::ProxyState;

/// The largest body of a conversation request, both as it is sent and when it is decompressed.
const MAX_BODY_BYTES: usize = 64 << 20;
/// The most that is kept of a body that is decompressed before its length is known.
const MAX_UNMEASURED_BYTES: usize = 8 << 20;
/// How long a client may take to send a body.
const READ_TIMEOUT: Duration = Duration::from_secs(300);
/// How long the rest of an oversized body is read and dropped, so that its sender gets to see the 413.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(5);
/// Each zstd frame needs a decoder of its own, and real clients write only one frame.
const MAX_ZSTD_FRAMES: usize = 1024;

/// Why a request's body is refused.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum BodyError {
    #[error("the request body is over the proxy's limit of {MAX_BODY_BYTES} bytes, as sent or as decoded")]
    TooLarge,
    #[error("the request body did not arrive within {READ_TIMEOUT:?}")]
    TooSlow,
    #[error("the request body broke off")]
    Broken,
    #[error("other requests hold all the memory for bodies; try again")]
    NoRoom,
}

impl BodyError {
    pub fn status(self) -> StatusCode {
        match self {
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::Broken => StatusCode::BAD_REQUEST,
            Self::NoRoom => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

/// Reads a whole body as it was sent, once there is room for it.
pub(crate) async fn read(mut body: Incoming, memory: &BodyMemory) -> Result<(Bytes, Share), BodyError> {
    let outcome = timeout(READ_TIMEOUT, collect(&mut body, memory)).await.unwrap_or(Err(BodyError::TooSlow));
    if matches!(outcome, Err(BodyError::TooLarge | BodyError::NoRoom)) {
        let discard = async { while let Some(Ok(_)) = body.frame().await {} };
        if timeout(DISCARD_TIMEOUT, discard).await.is_err() {
            debug!("stopped reading a refused body; its sender may not see the error");
        }
    }
    outcome
}

async fn collect(body: &mut Incoming, memory: &BodyMemory) -> Result<(Bytes, Share), BodyError> {
    let announced = body.size_hint().lower();
    if announced > MAX_BODY_BYTES as u64 {
        return Err(BodyError::TooLarge);
    }
    let mut share = memory.take(announced as usize).await.ok_or(BodyError::NoRoom)?;
    let mut whole = Vec::with_capacity(size_class(announced as usize));
    while let Some(frame) = body.frame().await {
        // A frame that is not data holds trailers, which are not passed on.
        let Ok(chunk) = frame.map_err(|_| BodyError::Broken)?.into_data() else { continue };
        let length = whole.len() + chunk.len();
        if length > MAX_BODY_BYTES {
            return Err(BodyError::TooLarge);
        }
        // A body of unknown length takes more room as it grows.
        if length > share.num_permits() {
            share = memory.take(length.next_power_of_two()).await.ok_or(BodyError::NoRoom)?;
        }
        whole.extend_from_slice(&chunk);
    }
    Ok((whole.into(), share))
}

/// Rounds `bytes` up by at most an eighth, so that successive requests can reuse one allocation.
///
/// Each request of a conversation is a little longer than the last. At its exact size it would never fit the
/// memory that the last one freed, and the allocator would have to fault in new pages every time.
fn size_class(bytes: usize) -> usize {
    bytes.next_multiple_of((bytes.next_power_of_two() / 16).max(1))
}

/// Decompresses a gzip or zstd body. Any other body, and one that cannot be decompressed, is returned as it is
/// for the provider to judge.
///
/// A small body can expand to the full limit, so one that turns out long is only measured at first. It is decompressed
/// again once there is room for it.
pub(crate) async fn decompress(
    body: Bytes,
    headers: &HeaderMap,
    proxy: &ProxyState,
) -> Result<(Bytes, Option<Share>), BodyError> {
    let coding =
        headers.get(CONTENT_ENCODING).map(|coding| coding.as_bytes().trim_ascii().to_ascii_lowercase());
    let decoder = match coding.as_deref() {
        Some(b"gzip" | b"x-gzip") => gzip,
        Some(b"zstd") => zstd,
        _ => return Ok((body, None)),
    };
    let permits = &proxy.decoder_permits;
    let Some(first) = decode(decoder, &body, MAX_UNMEASURED_BYTES, permits).await else {
        return Ok((body, None));
    };
    let length = first.length;
    if length > MAX_BODY_BYTES {
        return Err(BodyError::TooLarge);
    }
    if first.kept.len() == length
        && let Some(share) = proxy.body_memory.try_take(length)
    {
        return Ok((first.kept.into(), Some(share)));
    }
    drop(first);
    let share = proxy.body_memory.take(length).await.ok_or(BodyError::NoRoom)?;
    Ok(match decode(decoder, &body, length, permits).await {
        Some(whole) => (whole.kept.into(), Some(share)),
        None => (body, None),
    })
}

/// Takes a decoder's output. It counts all of it, and keeps it only up to a limit.
struct Decoded {
    kept: Vec<u8>,
    most_kept: usize,
    length: usize,
}

impl Write for Decoded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.length += bytes.len();
        if self.length <= self.most_kept {
            self.kept.extend_from_slice(bytes);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Runs a decoder on a thread that may block. Returns `None` if it fails.
async fn decode(
    decoder: fn(&[u8], &mut Decoded) -> io::Result<()>,
    encoded: &Bytes,
    most_kept: usize,
    permits: &Arc<Semaphore>,
) -> Option<Decoded> {
    let permit = Arc::clone(permits).acquire_owned().await;
    let encoded = encoded.clone();
    let decoding = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        let measured_bytes = if most_kept > MAX_UNMEASURED_BYTES { most_kept } else { 0 };
        let mut decoded = Decoded { kept: Vec::with_capacity(measured_bytes), most_kept, length: 0 };
        decoder(&encoded, &mut decoded).map(|()| decoded)
    });
    match decoding.await {
        Ok(Ok(decoded)) => return Some(decoded),
        // The decoder's own message can quote bytes of the body.
        Ok(Err(error)) => {
            info!(error = %error.kind(), "could not decompress a request; forwarding it as it is")
        }
        Err(_) => error!("the decompressor panicked; forwarding the request as it is"),
    }
    None
}

/// Writes what `decoder` gives to `out`. It stops one byte past the limit, so the caller can tell an overrun.
fn read_limited(decoder: impl Read, out: &mut Decoded) -> io::Result<()> {
    io::copy(&mut decoder.take((MAX_BODY_BYTES + 1 - out.length) as u64), out)?;
    Ok(())
}

fn gzip(encoded: &[u8], out: &mut Decoded) -> io::Result<()> {
    read_limited(flate2::bufread::MultiGzDecoder::new(encoded), out)
}

fn zstd(mut encoded: &[u8], out: &mut Decoded) -> io::Result<()> {
    for _ in 0..MAX_ZSTD_FRAMES {
        if encoded.is_empty() || out.length > MAX_BODY_BYTES {
            return Ok(());
        }
        // The decoder fills a frame's window before it gives anything out, so the limit on its output does not
        // bound its memory.
        if zstd_window(encoded).is_some_and(|bytes| bytes > 2 * MAX_BODY_BYTES as u64) {
            break;
        }
        read_limited(StreamingDecoder::new(&mut encoded).map_err(io::Error::other)?, out)?;
    }
    Err(io::ErrorKind::Unsupported.into())
}

/// The window size in bytes that a frame's header asks for (RFC 8878, section 3.1.1.1).
fn zstd_window(frame: &[u8]) -> Option<u64> {
    let descriptor = *frame.get(4)?;
    let is_single_segment = descriptor & 0x20 != 0;
    if !is_single_segment {
        let window = u64::from(*frame.get(5)?);
        let base = 1 << (10 + (window >> 3));
        return Some(base + base / 8 * (window & 7));
    }
    // A single segment's window is as large as its content, whose size comes after the dictionary id.
    let start = 5 + [0, 1, 2, 4][usize::from(descriptor & 3)];
    let size = frame.get(start..start + (1 << (descriptor >> 6)))?;
    Some(size.iter().rev().fold(0, |size, &byte| size << 8 | u64::from(byte)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_class_adds_at_most_an_eighth_and_is_shared_by_close_sizes() {
        for bytes in [0, 1, 17, 1000, 65_537, MAX_BODY_BYTES] {
            assert!((bytes..=bytes + bytes / 8).contains(&size_class(bytes)), "{bytes}");
        }
        assert_eq!(size_class(1_000_000), size_class(1_040_000));
    }

    #[test]
    fn a_zstd_window_is_read_from_either_kind_of_header() {
        let window = |header: &[u8]| zstd_window(&[&[0x28, 0xB5, 0x2F, 0xFD], header].concat());
        assert_eq!(window(&[0x00, 0x58]), Some(2 << 20));
        assert_eq!(window(&[0x00, 0x5C]), Some(3 << 20));
        assert_eq!(window(&[0xA1, 7, 0, 0, 0, 1]), Some(1 << 24));
        assert_eq!(window(&[0xA0, 0]), None);
    }
}
