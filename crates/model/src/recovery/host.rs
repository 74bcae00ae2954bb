//! The trait through which the recovery loop hands its generations to whoever runs it.

use std::str::FromStr;
use std::sync::Arc;

use bowline_projection::{Plan, UnknownChoice, parse_choice};
use bowline_wire::index::Spliced;
use bowline_wire::relay::{NativeReply, RelayBufferFull, RelayOptions};
use bowline_wire::{DecodeError, Delta, FaultKind, Frame, Reply, Usage};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};

use super::Failure;
use crate::Response;

/// Receives the loop's generations as they arrive.
pub trait Host: Send {
    /// Whether the host keeps hidden rounds in its history. If so, the thinking that follows them stays valid.
    const KEEPS_HIDDEN_ROUNDS: bool;
    /// Whether a reply that the decoder does not understand is still passed on.
    const FAILS_OPEN: bool;
    /// Whether a send that ends before the provider has reported its usage is counted by an estimate.
    const ESTIMATES_USAGE: bool = false;
    /// The errors that the host handles by changing its own history. The loop returns them without a restart.
    const HANDLED_FAULTS: &'static [FaultKind] = &[];

    /// Waits until a body of this many bytes may be sent.
    fn before_send(&mut self, _bytes: usize) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// A send has ended, and was billed for this usage, if for any.
    fn after_send(&mut self, _usage: Option<Usage>, _has_succeeded: bool) {}

    /// The provider has accepted a request, and a new generation begins. It replaces any earlier one.
    fn begin(&mut self, terms: RelayOptions, response: &Response, is_stream: bool);

    /// Receives the next piece of decoded text or reasoning.
    fn on_delta(&mut self, _delta: Delta<'_>) {}

    /// Receives the next event of a stream, as the provider wrote it.
    fn on_frame(&mut self, _frame: Frame) -> impl Future<Output = Result<(), RelayBufferFull>> + Send {
        async { Ok(()) }
    }

    /// When the host's client must next be sent a heartbeat, if it needs any.
    fn next_heartbeat(&self) -> Option<Instant> {
        None
    }

    fn send_heartbeat(&mut self) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Adds `generation` to the history as a hidden round, and returns the next request with its plan. Recall
    /// calls get `answers` in order, and every other call gets `not_run`. `None` causes a restart.
    fn add_hidden_round(
        &mut self,
        plan: Arc<Plan>,
        generation: Generation,
        answers: Vec<String>,
        not_run: &'static str,
    ) -> impl Future<Output = Option<(Arc<Plan>, Spliced)>> + Send;

    /// Returns true, after any wait, if the same request should be sent again. It is not called for a failure
    /// that directly follows a hidden round, which causes a restart instead.
    fn wait_to_retry(&mut self, _failure: &Failure) -> impl Future<Output = bool> + Send {
        async { false }
    }
}

/// What the model returned for one send, read to its end.
pub struct Generation {
    /// The decoded reply. It can be an error only if the host has [`Host::FAILS_OPEN`].
    pub reply: Result<Reply, DecodeError>,
    /// The reply in the provider's own JSON. It is kept only if the request had the recall tool.
    pub output: Option<NativeReply>,
    /// The response's body, if it was not a stream.
    pub document: Option<Vec<u8>>,
    /// The reply's thinking is bound to a form of the history that no later request will have.
    pub withhold_thinking: bool,
}

/// When a generation's text reaches the caller. Its calls always wait until it is known not to recall.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StreamMode {
    /// Text is held back while the model sees receipts, and is passed on at once otherwise.
    #[default]
    Auto,
    /// Text is always passed on at once, so the caller also sees the text of hidden rounds.
    Eager,
    /// Text is always held back until the generation ends.
    Hold,
}

impl FromStr for StreamMode {
    type Err = UnknownChoice;

    fn from_str(name: &str) -> Result<Self, UnknownChoice> {
        parse_choice(name)
    }
}

/// Waits for `work`, and meanwhile sends the host's heartbeats when they are due.
pub(super) async fn with_heartbeats<T>(host: &mut impl Host, work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    while let Some(due) = host.next_heartbeat() {
        // Check the clock first: a time-out never fires on work that is always ready.
        if Instant::now() < due
            && let Ok(output) = timeout_at(due, &mut work).await
        {
            return output;
        }
        host.send_heartbeat().await;
    }
    work.await
}
