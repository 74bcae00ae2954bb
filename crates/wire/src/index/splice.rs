//! A body made of slices of another and the insertions between them.

use std::ops::Range;

use bytes::{Bytes, BytesMut};

/// A shorter slice is copied in beside its neighbours, which costs less than writing it separately.
const MIN_SHARED_BYTES: usize = 16 * 1024;

/// A body in pieces, ready for a vectored write.
#[derive(Clone, Debug, Default)]
pub struct Spliced {
    pieces: Vec<Bytes>,
}

impl Spliced {
    /// Applies replacements that are sorted by position. One that starts inside an earlier one is void.
    pub(super) fn new<'a>(body: &Bytes, edits: impl Iterator<Item = (Range<usize>, &'a [u8])>) -> Self {
        let (mut runs, mut at) = (Vec::new(), 0);
        for (range, text) in edits.chain([(body.len()..body.len(), &[][..])]) {
            if range.start >= at {
                runs.push((&body[at..range.start], text));
                at = range.end;
            }
        }
        let is_shared = |kept: &[u8]| kept.len() >= MIN_SHARED_BYTES;
        let copied =
            runs.iter().map(|(kept, text)| text.len() + if is_shared(kept) { 0 } else { kept.len() });
        let (mut pieces, mut small) = (Vec::new(), BytesMut::with_capacity(copied.sum()));
        for (kept, text) in runs {
            if is_shared(kept) {
                pieces.extend([small.split().freeze(), body.slice_ref(kept)]);
            } else {
                small.extend_from_slice(kept);
            }
            small.extend_from_slice(text);
        }
        pieces.push(small.freeze());
        pieces.retain(|piece| !piece.is_empty());
        Self { pieces }
    }

    pub fn len(&self) -> usize {
        self.pieces.iter().map(Bytes::len).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn into_pieces(self) -> Vec<Bytes> {
        self.pieces
    }

    /// The whole body in one buffer.
    pub fn to_bytes(&self) -> Bytes {
        match &self.pieces[..] {
            [only] => only.clone(),
            pieces => pieces.concat().into(),
        }
    }
}

impl From<Bytes> for Spliced {
    fn from(body: Bytes) -> Self {
        Self { pieces: vec![body] }
    }
}
