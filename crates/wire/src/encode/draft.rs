//! Keeps one request's body, so that the next only has to write its own end.

use std::collections::HashSet;

use bytes::Bytes;

use super::history::{MARKED_EXCHANGES, Piece, exchanges};
use super::writer::Writer;
use super::{TAIL, head, input, likely_size, output};
use crate::{Dialect, Item, Quirks, Replay, Request, Target};

/// The last body that was encoded for a conversation.
#[derive(Debug, Default)]
pub struct Draft {
    body: Bytes,
    head_len: usize,
    form: Option<(Dialect, Quirks)>,
    /// The items up to the last reply. While a request starts with these, its body starts with `settled`.
    known: Vec<Identity>,
    settled: Settled,
}

/// The start of a body, up to a reply. No cache marker is in it, since those move on.
#[derive(Debug, Default)]
struct Settled {
    bytes: usize,
    /// The item of that reply.
    reply: usize,
    call_ids: HashSet<String>,
}

/// An item's stamp, and all that may differ between items with one stamp.
#[derive(Debug, PartialEq)]
enum Identity {
    User(u64),
    Assistant(u64, Replay),
    ToolResult(u64, usize),
}

fn identity((item, &stamp): (&Item<'_>, &u64)) -> Identity {
    match *item {
        Item::User(_) => Identity::User(stamp),
        Item::Assistant { reasoning, .. } => Identity::Assistant(stamp, reasoning),
        Item::ToolResult { images, .. } => Identity::ToolResult(stamp, images.len()),
    }
}

impl Draft {
    /// The JSON body of a streaming request, whatever was encoded before, and how many of its first bytes
    /// are those of the last one.
    ///
    /// `stamps` has a number for each item, which at one place must always stand for the same text. With none,
    /// all is written afresh. The last body is written over, unless somebody still holds it.
    pub fn encode(&mut self, request: &Request<'_>, stamps: &[u64], target: &Target) -> (Bytes, usize) {
        let (head, form) = (head(request, target), Some((target.dialect, target.quirks)));
        let identities = || request.items.iter().zip(stamps).map(identity);
        let goes_on = !self.known.is_empty()
            && (self.form, &self.body[..self.head_len]) == (form, &head[..])
            && identities().zip(&self.known).filter(|(new, known)| new == *known).count() == self.known.len();
        let mut out = Writer(if goes_on {
            let mut body = Vec::from(std::mem::take(&mut self.body));
            body.truncate(self.settled.bytes);
            body
        } else {
            *self = Self { head_len: head.len(), form, ..Self::default() };
            head
        });
        let unchanged = self.settled.bytes;
        out.0.reserve(likely_size(&request.items[self.settled.reply..]));

        let exchanges = exchanges(request, target, self.settled.reply, &self.settled.call_ids);
        let unmarked = if stamps.len() == request.items.len() {
            exchanges.len().saturating_sub(MARKED_EXCHANGES)
        } else {
            0
        };
        for (position, exchange) in exchanges.iter().enumerate() {
            if position > 0 || !goes_on {
                input(&mut out, exchange, target);
            }
            if position + 1 < unmarked {
                let calls = exchange.output.iter().filter_map(Piece::call);
                self.settled.call_ids.extend(calls.map(|call| call.id.to_string()));
            } else if position + 1 == unmarked {
                (self.settled.bytes, self.settled.reply) = (out.0.len(), exchange.reply);
                let known = self.known.len();
                self.known.extend(identities().take(exchanges[unmarked].reply + 1).skip(known));
            }
            output(&mut out, &exchange.output, target);
        }
        out.0.extend_from_slice(TAIL);
        let body = Bytes::from(out.0);
        self.body = body.clone();
        (body, unchanged)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::index::{Earlier, RequestIndex};
    use crate::{Image, Part, Quirk, Reasoning, ToolCall, encode_request};

    fn call(id: &str) -> Part {
        Part::Call(ToolCall { id: id.into(), name: "Read".into(), arguments: "{}".into(), native: None })
    }

    #[test]
    fn a_body_is_the_same_whatever_was_encoded_before() {
        let text = || Part::Text { text: "Words".into(), native: None };
        let native = serde_json::json!({"encrypted_content": "x", "field": "reasoning"});
        let thought = || Part::Reasoning(Reasoning { text: "Hmm".into(), native: native.clone() });
        let replies = [
            vec![],
            vec![thought()],
            vec![text()],
            vec![thought(), call("a")],
            vec![call("a"), call("a_1"), text()],
        ];
        let images = [Image { media_type: "image/png".into(), base64: "AAAA".into() }];
        let (mut random, mut continued) = (fastrand::Rng::with_seed(11), 0);
        for _ in 0..36 {
            let (mut draft, mut stamps, mut request) = (Draft::default(), Vec::new(), Request::default());
            let mut index = None;
            let mut target = Target::new(random.choice(Dialect::ALL).unwrap(), "m", 99);
            target.quirks.set(Quirk::CacheMarkers, true);
            for stamp in 0..80 {
                let item = match random.u8(..5) {
                    0 => Item::User(random.choice([" ", "Go", "Stop"]).unwrap()),
                    1 | 2 => {
                        Item::ToolResult { call_id: "a", text: "1\n2", images: &images, is_error: false }
                    }
                    _ => {
                        Item::Assistant { parts: random.choice(&replies).unwrap(), reasoning: Replay::Native }
                    }
                };
                let place = random.usize(..=stamps.len());
                request.items.push(item);
                stamps.push(stamp);
                match (random.u8(..60), &mut request.items[place]) {
                    (0..4, Item::Assistant { reasoning, .. }) => *reasoning = Replay::Omit,
                    (0..4, Item::ToolResult { images, .. }) => *images = &[],
                    (4, earlier) => (*earlier, stamps[place]) = (item, stamp),
                    (5 | 6, _) => {
                        stamps.truncate(stamps.len().saturating_sub(random.usize(..6)));
                        request.items.truncate(stamps.len());
                    }
                    (7, _) => request.system = random.choice(["", "Be brief"]).unwrap(),
                    (8, _) => target.quirks.set(Quirk::Vision, random.bool()),
                    (9..15, _) => request.trailing = random.bool().then_some("Now"),
                    _ => {}
                }
                let (body, earlier) = Earlier::overwrite(index.take(), || {
                    let (body, unchanged) = draft.encode(&request, &stamps, &target);
                    continued += usize::from(unchanged > 0);
                    (body, unchanged)
                });
                assert_eq!(str::from_utf8(&body), str::from_utf8(&encode_request(&request, &target)));
                let [fresh, later] = [None, earlier.as_ref()]
                    .map(|earlier| RequestIndex::after(earlier, target.dialect, body.clone()).unwrap());
                assert_eq!(format!("{:?}", later.blocks), format!("{:?}", fresh.blocks));
                index = Some(later.into());
            }
        }
        assert!(continued > 1000, "{continued}");
    }

    #[test]
    fn the_start_of_a_history_is_not_read_again() {
        let (reply, target) = ([call("a")], Target::new(Dialect::Chat, "m", 99));
        let request = |first| {
            let replies = [Item::Assistant { parts: &reply, reasoning: Replay::Native }; 3];
            Request { items: [&[Item::User(first)][..], &replies].concat(), ..Request::default() }
        };
        let mut draft = Draft::default();
        let first = draft.encode(&request("One"), &[1, 2, 3, 4], &target).0;
        assert_eq!(draft.encode(&request("Two"), &[1, 2, 3, 4], &target).0, first);
        assert_ne!(draft.encode(&request("Two"), &[5, 2, 3, 4], &target).0, first);
    }
}
