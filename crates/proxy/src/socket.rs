//! A client's socket, read so that its buffer stays small beside its requests.
//!
//! hyper doubles a connection's buffer whenever a read fills it, and keeps it until the connection closes.
//! Left alone, that makes it about as large as the request.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

/// Just short of hyper's first buffer.
const MIN_READ_BYTES: usize = (8 << 10) - 1;
/// Beyond that, a read takes at most this fraction of the connection's largest request so far.
const FRACTION: usize = 8;

pub(crate) struct Socket {
    stream: TcpStream,
    /// Bytes read since the last write, and so of one request.
    received: usize,
    read_limit: usize,
}

impl Socket {
    pub fn new(stream: TcpStream) -> Self {
        let _ = stream.set_nodelay(true);
        Self { stream, received: 0, read_limit: MIN_READ_BYTES }
    }

    fn writer(&mut self) -> Pin<&mut TcpStream> {
        self.received = 0;
        Pin::new(&mut self.stream)
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (before, limit) = (buffer.filled().len(), self.read_limit);
        let stream = Pin::new(&mut self.stream);
        if buffer.remaining() <= limit {
            ready!(stream.poll_read(context, buffer))?;
        } else {
            let mut part = ReadBuf::new(buffer.initialize_unfilled_to(limit));
            ready!(stream.poll_read(context, &mut part))?;
            let read = part.filled().len();
            buffer.advance(read);
        }
        self.received = self.received.saturating_add(buffer.filled().len() - before);
        self.read_limit = limit.max(self.received / FRACTION);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.writer().poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.writer().poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
