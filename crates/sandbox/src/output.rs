//! Collects a command's output in bounded memory.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

/// This much is kept of the start of the output, and as much again of its end.
const KEPT_BYTES: usize = 512 << 10;
/// The most that a pipe can hold.
const MAX_PIPE_BYTES: u64 = 1 << 20;
const CHUNK_BYTES: usize = 64 << 10;

/// Reads a command's output from its pipe.
pub(super) struct Collector {
    pipe: pipe::Receiver,
    kept: UnreadOutput,
}

impl Collector {
    pub(super) fn new(reader: PipeReader, decode: Option<Decode>) -> io::Result<Self> {
        let kept = UnreadOutput { bytes: Arc::default(), decode };
        Ok(Self { pipe: pipe::Receiver::from_owned_fd(reader.into())?, kept })
    }

    pub(super) fn unread(&self) -> UnreadOutput {
        self.kept.clone()
    }

    /// Reads until every writer has closed the pipe. Nothing is lost if the future is dropped.
    pub(super) async fn read_to_end(&mut self) {
        let mut chunk = vec![0; CHUNK_BYTES];
        loop {
            match self.pipe.read(&mut chunk).await {
                Ok(0) => return,
                Ok(length) => self.kept.bytes.lock().push(&chunk[..length]),
                Err(error) => return tracing::warn!(%error, "could not read a command's output"),
            }
        }
    }

    /// Reads what is in the pipe, without waiting for a process that may still hold it open, and returns all
    /// the unread output.
    pub(super) fn finish(self) -> String {
        let mut rest = Vec::new();
        let pipe = self.pipe.into_nonblocking_fd();
        if let Err(error) = pipe.and_then(|pipe| File::from(pipe).take(MAX_PIPE_BYTES).read_to_end(&mut rest))
            && error.kind() != io::ErrorKind::WouldBlock
        {
            tracing::warn!(%error, "could not read the end of a command's output");
        }
        self.kept.bytes.lock().push(&rest);
        self.kept.peek()
    }
}

/// The output that nobody has taken yet.
#[derive(Clone)]
pub struct UnreadOutput {
    bytes: Arc<Mutex<HeadAndTail>>,
    decode: Option<Decode>,
}

/// Turns output that is not UTF-8 into text, or gives `None` if it is binary.
pub type Decode = fn(&[u8]) -> Option<String>;

impl UnreadOutput {
    fn text(&self, bytes: &[u8]) -> String {
        if let Ok(text) = str::from_utf8(bytes) {
            return text.to_owned();
        }
        // `head -c` and `cut` leave pieces of characters in what is UTF-8 all the same.
        let pieces = bytes.utf8_chunks().filter(|chunk| !chunk.invalid().is_empty()).count();
        let whole = || {
            bytes.utf8_chunks().flat_map(|chunk| chunk.valid().chars()).filter(|it| !it.is_ascii()).count()
        };
        let decode = self.decode.filter(|_| pieces > whole());
        decode.and_then(|decode| decode(bytes)).unwrap_or_else(|| String::from_utf8_lossy(bytes).into_owned())
    }

    /// Returns the output and leaves it unread.
    pub fn peek(&self) -> String {
        self.text(&self.bytes.lock().bytes())
    }

    /// Returns the output and marks it as read. Unless the output is complete, a character that has only
    /// partly arrived stays for the next call.
    pub fn take(&self, is_complete: bool) -> String {
        let mut kept = self.bytes.lock();
        let bytes = std::mem::take(&mut *kept).bytes();
        let partial_length = match bytes.utf8_chunks().last() {
            Some(chunk) if !is_complete => chunk.invalid().len(),
            _ => 0,
        };
        let (whole, part) = bytes.split_at(bytes.len() - partial_length);
        kept.push(part);
        self.text(whole)
    }
}

#[derive(Default)]
struct HeadAndTail {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    left_out: u64,
}

impl HeadAndTail {
    fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(KEPT_BYTES - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(KEPT_BYTES);
        self.tail.drain(..excess);
        self.left_out += excess as u64;
    }

    fn bytes(&self) -> Vec<u8> {
        let mut bytes = self.head.clone();
        if self.left_out > 0 {
            bytes.extend(format!("\n[… {} bytes of output left out …]\n", self.left_out).bytes());
        }
        bytes.extend(&self.tail);
        bytes
    }
}
