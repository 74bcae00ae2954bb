//! The JSON and event streams of the three provider APIs: Chat Completions, Responses and Messages. Each API
//! is a [`Dialect`]. Nothing here does I/O.
//!
//! To call a model, describe the call as a [`Request`] and the model as a [`Target`], and turn the two into a
//! body with [`encode_request`]. Split the response into [`Frame`]s with a [`Framer`], and pass them to a
//! [`ReplyDecoder`], which builds a [`Reply`].
//!
//! ```text
//! let request = Request { items: vec![Item::User("Hello")], ..Request::default() };
//! let body = encode_request(&request, &Target::new(Dialect::Chat, "some-model", 4096));
//!
//! let mut framer = Framer::default();
//! let mut decoder = ReplyDecoder::new(Dialect::Chat);
//! for chunk in send(body) {
//!     framer.push(&chunk);
//!     while let Some(frame) = framer.next_frame()? {
//!         decoder.frame(&frame, &mut |delta| println!("{delta:?}"))?;
//!     }
//! }
//! let reply = decoder.finish()?;
//! ```
//!
//! Two modules work on bytes that are already encoded, so that the proxy can pass on fields that Bowline does
//! not understand. [`index`] locates the parts of a request and edits them in place. [`relay`] joins several
//! generations into one response for a client.
//!
//! Internal to Bowline: only the `bowline` crate has a stable API.

mod conversation;
mod decode;
mod dialect;
mod effort;
mod encode;
mod escape;
pub mod index;
pub mod lenient;
mod placeholder_key;
mod printed_call;
mod provider_error;
pub mod relay;
mod request;
mod sse;
mod target;
mod think_tags;
mod usage;

pub use conversation::{Image, Part, Reasoning, Reply, StopReason, ToolCall, ToolSpec};
pub use decode::{DecodeError, Delta, MAX_REPLY_BYTES, MAX_REPLY_PARTS, ReplyDecoder};
pub use dialect::{Dialect, UnknownDialect};
pub use effort::{Effort, UnknownEffort};
pub use encode::{IncrementalEncoder, RESERVED_FIELDS, encode_request};
pub use placeholder_key::is_placeholder_key;
pub use printed_call::has_printed_call;
pub use provider_error::{Fault, FaultKind};
pub use request::{Item, Replay, Request};
pub use sse::{Frame, FrameTooLarge, Framer, MAX_FRAME_BYTES};
pub use target::{Quirk, Quirks, Target};
pub use think_tags::ThinkTags;
pub use usage::Usage;
