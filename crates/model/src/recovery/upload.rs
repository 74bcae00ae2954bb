//! A request's body on its way out, piece by piece under one `content-length`.

use std::convert::Infallible;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bowline_wire::index::{Pieces, Spliced};
use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

/// What one connection writes before the others get their turn.
pub(super) const TURN_BYTES: usize = 1 << 20;

pub(super) struct Upload {
    pieces: Pieces,
    /// What is left of the last piece.
    rest: Bytes,
    turn_left: usize,
}

impl Upload {
    pub fn new(body: &Spliced) -> Self {
        Self { pieces: body.pieces(), rest: Bytes::new(), turn_left: TURN_BYTES }
    }

    fn remaining(&self) -> usize {
        self.rest.len() + self.pieces.remaining()
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let this = self.get_mut();
        if this.rest.is_empty() {
            let Some(piece) = this.pieces.next() else { return Poll::Ready(None) };
            this.rest = piece;
        }
        if this.turn_left == 0 {
            this.turn_left = TURN_BYTES;
            // Its first poll has the task woken once the runtime has looked at its sockets.
            ready!(pin!(tokio::task::yield_now()).poll(context));
        }
        let part = this.rest.split_to(this.rest.len().min(this.turn_left));
        this.turn_left -= part.len();
        Poll::Ready(Some(Ok(Frame::data(part))))
    }

    fn is_end_stream(&self) -> bool {
        self.remaining() == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.remaining() as u64)
    }
}
