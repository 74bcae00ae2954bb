//! Makes one reply for a client out of several generations, of which it may see only the last.
//!
//! Frames go on exactly as they came, unless a hidden generation forces a change of index, id or usage.

mod error;
mod event;
mod hidden;
mod rewrite;

use serde_json::{Value, json};

pub use error::error_body;
pub use hidden::{COPIED_RECEIPT, NOT_RUN, Output};

use crate::decode::lenient;
use crate::{Dialect, Frame};
use event::Role;
use rewrite::Rewriter;

/// The most of one generation's stream that is held back.
pub const MAX_HELD_BYTES: usize = 64 << 20;

/// How much of a generation may reach the client before it is known not to be hidden.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exposure {
    Nothing,
    /// All that comes before its first call.
    Text,
    /// It cannot be hidden.
    Everything,
}

/// How to pass one generation on.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    pub exposure: Exposure,
    /// Its thinking is bound to a history that the client does not have.
    pub withhold_thinking: bool,
    /// Output tokens of the generations before it, which its usage must include.
    pub earlier_output: u64,
    /// A tool that the client did not declare, and must not see listed.
    pub hidden_tool: Option<&'static str>,
}

/// A generation is too long to hold back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("more than {MAX_HELD_BYTES} bytes of a reply had to be held back")]
pub struct HeldTooMuch;

/// The client's side of one request.
pub struct Relay {
    dialect: Dialect,
    rewriter: Rewriter,
    held: Vec<Frame>,
    held_bytes: usize,
    /// All further frames of this generation are held.
    holding: bool,
    /// Frames wait until text begins.
    deferring: bool,
}

impl Relay {
    pub fn new(dialect: Dialect) -> Self {
        let rewriter = Rewriter::new(dialect);
        Self { dialect, rewriter, held: Vec::new(), held_bytes: 0, holding: false, deferring: false }
    }

    /// Starts a generation. The one before it, if any, must have been discarded.
    pub fn begin(&mut self, terms: Terms) {
        self.rewriter.begin(terms);
        (self.holding, self.deferring) = (terms.exposure == Exposure::Nothing, false);
    }

    pub fn frame(&mut self, frame: Frame) -> Result<(), HeldTooMuch> {
        if !self.holding && !self.must_wait(&frame) {
            self.accept();
            self.rewriter.send(&frame);
            return Ok(());
        }
        self.held_bytes += frame.raw.len() + size_of::<Frame>();
        self.held.push(frame);
        if self.held_bytes > MAX_HELD_BYTES { Err(HeldTooMuch) } else { Ok(()) }
    }

    fn must_wait(&mut self, frame: &Frame) -> bool {
        if self.rewriter.terms.exposure == Exposure::Everything {
            return false;
        }
        match event::role(self.dialect, frame, &parse(frame)) {
            Role::Call | Role::Closing => self.holding = true,
            // Replaying reasoning without the item that it led to is refused, and that may be a hidden call.
            Role::ReasoningStart => self.deferring = true,
            // If this generation is abandoned, half a thinking block would spoil the client's history.
            Role::ThinkingStart => self.deferring |= self.rewriter.is_later_generation(),
            Role::TextStart => self.deferring = false,
            Role::Other => {}
        }
        self.holding || self.deferring
    }

    /// The generation is the client's: all that is held goes out.
    pub fn accept(&mut self) {
        self.held_bytes = 0;
        self.held.drain(..).for_each(|frame| self.rewriter.send(&frame));
    }

    /// The generation is hidden or void. What went out stands, and is closed.
    pub fn discard(&mut self) {
        self.held_bytes = 0;
        self.rewriter.close(&std::mem::take(&mut self.held));
    }

    /// Sends an event that the dialect's clients count as activity, and that adds nothing to the reply.
    pub fn heartbeat(&mut self) {
        self.rewriter.open(&self.held);
        let head = self.rewriter.head();
        self.rewriter.emit(match self.dialect {
            Dialect::Chat => json!({
                "id": head["id"], "object": "chat.completion.chunk", "created": head["created"], "model": head["model"],
                "choices": [{"index": 0, "delta": {"content": ""}, "finish_reason": null}],
            }),
            Dialect::Responses => json!({"type": "response.in_progress", "response": head}),
            Dialect::Messages => json!({"type": "ping"}),
        });
    }

    /// Ends the stream with the provider's own error event. What is held is dropped.
    pub fn fail_with(&mut self, event: &Frame) {
        self.rewriter.open(&self.held);
        self.rewriter.send_failure(event);
    }

    /// Ends the stream with the dialect's error event, made from the body of an HTTP error.
    pub fn fail(&mut self, status: u16, body: &[u8]) {
        self.rewriter.open(&self.held);
        let head = self.rewriter.head();
        error::events(self.dialect, status, body, head)
            .into_iter()
            .for_each(|event| self.rewriter.emit(event));
    }

    /// The form for the client of an accepted reply that was not streamed, if that differs.
    pub fn document(&self, body: &[u8]) -> Option<Vec<u8>> {
        self.rewriter.document(body)
    }

    /// The bytes that are ready for the client.
    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.rewriter.out)
    }
}

/// Null for a comment, `[DONE]`, or anything else that is not JSON.
fn parse(frame: &Frame) -> Value {
    frame
        .data
        .as_deref()
        .and_then(|data| lenient::parse(data).ok())
        .filter(Value::is_object)
        .unwrap_or_default()
}
