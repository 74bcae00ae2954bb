//! Takes over an earlier request's map of the history, as far as the bytes are the same.

use std::sync::Arc;

use bytes::Bytes;

use super::scanner::{Scanned, Scanner};
use super::{MarkerPlace, RequestIndex};

/// Bytes that are compared at a time. What is left of the last stretch is simply read.
const STRETCH_BYTES: usize = 1024;

/// The index of a request that the next one may go on from.
#[derive(Clone, Debug)]
pub struct Earlier {
    index: Arc<RequestIndex>,
    /// How many bytes the two bodies start with alike, where they are not to be compared.
    vouched: Option<usize>,
}

impl Earlier {
    /// For a next request that may be anything.
    pub fn new(index: Arc<RequestIndex>) -> Self {
        Self { index, vouched: None }
    }

    /// For a caller who writes the next body over this one, and so needs it let go of first. `write` returns
    /// what it wrote and how many bytes it left as they were.
    pub fn overwrite(
        index: Option<Arc<RequestIndex>>,
        write: impl FnOnce() -> (Bytes, usize),
    ) -> (Bytes, Option<Self>) {
        let map = index.and_then(Arc::into_inner).map(|index| RequestIndex { body: Bytes::new(), ..index });
        let (body, unchanged) = write();
        (body, map.map(|map| Self { index: Arc::new(map), vouched: Some(unchanged) }))
    }

    fn same_until(&self, body: &[u8]) -> usize {
        self.vouched.unwrap_or_else(|| {
            let history = &self.index.history;
            let theirs = self.index.body[history.clone()].chunks(STRETCH_BYTES);
            let stretches = theirs.zip(body[history.start..].chunks(STRETCH_BYTES));
            history.start + STRETCH_BYTES * stretches.take_while(|(theirs, ours)| theirs == ours).count()
        })
    }
}

/// The end of a message or item, and how much had been mapped by then.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stop {
    pub end: usize,
    blocks: usize,
    texts: usize,
    /// Since the history's start.
    objects: usize,
}

impl RequestIndex {
    pub(super) fn add_stop(&mut self, end: usize, objects: usize) {
        self.stops.push(Stop { end, blocks: self.blocks.len(), texts: self.texts.len(), objects });
    }

    /// Called at each stop of the history that begins at `start`. At one of them it moves the scanner on.
    pub(super) fn catch_up(&mut self, known: &Earlier, start: usize, scanner: &mut Scanner) -> Scanned<()> {
        let (earlier, passed) = (&*known.index, self.stops.len());
        // Items that declare tools leave more behind than blocks, so those are read again.
        if passed != earlier.declaring_stops.max(1)
            || (earlier.dialect, earlier.history.start) != (self.dialect, start)
        {
            return Ok(());
        }
        let same_until = known.same_until(&self.body);
        let shared = &earlier.stops[..earlier.stops.partition_point(|stop| stop.end < same_until)];
        let Some(stops @ [from, .., to]) = shared.get(passed - 1..) else { return Ok(()) };

        let blocks = from.blocks..to.blocks;
        let markers = earlier
            .markers
            .iter()
            .filter(|(place, _)| matches!(place, MarkerPlace::Block(at) if blocks.contains(at)));
        self.markers.extend(markers.cloned());
        self.thinking_cuts
            .extend(earlier.thinking_cuts.iter().filter(|(at, _)| blocks.contains(at)).cloned());
        self.blocks.extend_from_slice(&earlier.blocks[blocks]);
        self.texts.extend_from_slice(&earlier.texts[from.texts..to.texts]);
        self.stops.extend_from_slice(&stops[1..]);
        scanner.at = to.end;
        scanner.count_objects(to.objects - from.objects)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::BlockKind;
    use super::*;
    use crate::Dialect;

    fn body(dialect: Dialect, steps: usize) -> Vec<u8> {
        let (text, marker) = ("line\n".repeat(60), json!({"type": "ephemeral"}));
        let step = |n: usize| match dialect {
            Dialect::Chat => [
                json!({"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "f", "arguments": "{}"}}]}),
                json!({"role": "tool", "tool_call_id": "a", "content": text}),
            ],
            Dialect::Responses => [
                if n % 4 == 1 {
                    json!({"type": "additional_tools", "tools": [{"name": "f"}]})
                } else {
                    json!(n)
                },
                json!({"type": "function_call_output", "call_id": "a", "output": text}),
            ],
            Dialect::Messages => [
                json!({"role": "assistant", "content": [{"type": "thinking", "thinking": "Hmm"}]}),
                json!({"role": "user", "content": [{"type": "tool_result", "content": text, "cache_control": marker}]}),
            ],
        };
        let key = if dialect == Dialect::Responses { "input" } else { "messages" };
        let history: Vec<_> = (0..steps).flat_map(step).collect();
        json!({key: history, "tools": [{"name": "g", "cache_control": marker}]}).to_string().into_bytes()
    }

    #[test]
    fn the_index_or_its_error_is_the_same_after_any_earlier_one() {
        let mut random = fastrand::Rng::with_seed(4);
        for round in 0..900 {
            let (dialect, other) =
                (Dialect::ALL[round % 3], Dialect::ALL[(round + usize::from(round % 10 == 0)) % 3]);
            let earlier = Earlier::new(
                RequestIndex::new(other, body(other, random.usize(..14)).into()).unwrap().into(),
            );
            let mut later = body(dialect, random.usize(..14));
            if random.bool() {
                let at = random.usize(..later.len());
                later
                    .splice(at..(at + random.usize(..3)).min(later.len()), random.choice(*b"{}[]\",0 a\xff"));
            }
            let later = Bytes::from(later);
            let index = |earlier| format!("{:?}", RequestIndex::after(earlier, dialect, later.clone()));
            assert_eq!(index(Some(&earlier)), index(None));
        }
    }

    #[test]
    fn what_was_known_of_the_shared_start_carries_over() {
        let digests = |index: &RequestIndex, hash| -> Vec<u64> {
            let digest = |kind: &BlockKind| match kind {
                BlockKind::Result(result) => Some(index.result_digest(result, hash)),
                _ => None,
            };
            index.blocks.iter().filter_map(|block| digest(&block.kind)).collect()
        };
        let earlier = RequestIndex::new(Dialect::Chat, body(Dialect::Chat, 20).into()).unwrap();
        digests(&earlier, |_| 1);
        let earlier = Earlier::new(earlier.into());
        let later =
            RequestIndex::after(Some(&earlier), Dialect::Chat, body(Dialect::Chat, 21).into()).unwrap();
        let digests = digests(&later, |_| 2);
        assert_eq!((&digests[..17], digests[20]), (&[1; 17][..], 2));
    }
}
