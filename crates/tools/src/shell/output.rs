//! Collects a command's output in bounded memory.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

/// Kept of the start, and again of the end.
const KEPT_BYTES: usize = 512 << 10;
/// The most that a pipe can hold.
const MAX_PIPE_BYTES: u64 = 1 << 20;
const CHUNK_BYTES: usize = 64 << 10;

pub(super) struct Collector {
    pipe: pipe::Receiver,
    kept: Unread,
}

impl Collector {
    pub(super) fn new(reader: PipeReader) -> io::Result<Self> {
        Ok(Self { pipe: pipe::Receiver::from_owned_fd(reader.into())?, kept: Unread::default() })
    }

    pub(super) fn unread(&self) -> Unread {
        self.kept.clone()
    }

    /// Nothing is lost if the future is dropped.
    pub(super) async fn read_to_end(&mut self) {
        let mut chunk = vec![0; CHUNK_BYTES];
        while let Ok(length @ 1..) = self.pipe.read(&mut chunk).await {
            self.kept.lock().push(&chunk[..length]);
        }
    }

    /// Takes what is in the pipe now, without waiting for a process that may still hold it open.
    pub(super) fn finish(self) -> String {
        let mut rest = Vec::new();
        _ = self
            .pipe
            .into_nonblocking_fd()
            .and_then(|pipe| File::from(pipe).take(MAX_PIPE_BYTES).read_to_end(&mut rest));
        self.kept.lock().push(&rest);
        self.kept.peek()
    }
}

/// The output that nobody has taken yet.
#[derive(Clone, Default)]
pub(super) struct Unread(Arc<Mutex<HeadAndTail>>);

impl Unread {
    fn lock(&self) -> MutexGuard<'_, HeadAndTail> {
        self.0.lock()
    }

    pub(super) fn peek(&self) -> String {
        String::from_utf8_lossy(&self.lock().bytes()).into_owned()
    }

    /// Unless the output is complete, a character that has only partly arrived stays for the next time.
    pub(super) fn take(&self, is_complete: bool) -> String {
        let mut kept = self.lock();
        let bytes = std::mem::take(&mut *kept).bytes();
        let last = bytes.utf8_chunks().last().filter(|_| !is_complete);
        let (whole, part) = bytes.split_at(bytes.len() - last.map_or(0, |chunk| chunk.invalid().len()));
        kept.push(part);
        String::from_utf8_lossy(whole).into_owned()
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
