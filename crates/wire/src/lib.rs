//! The JSON and event streams of Chat Completions, Responses and Messages.
//!
//! Internal to Bowline: only the `bowline` crate has a stable API.

mod conversation;
mod decode;
mod dialect;
mod encode;
mod escape;
mod fault;
pub mod index;
pub mod relay;
mod request;
mod sse;
mod target;
mod usage;

pub use conversation::{Image, Part, Reasoning, Reply, StopReason, ToolCall, ToolSpec};
pub use decode::{DecodeError, Delta, MAX_REPLY_BYTES, MAX_REPLY_PARTS, ReplyDecoder};
pub use dialect::{Dialect, UnknownDialect};
pub use encode::{Draft, RESERVED_FIELDS, encode_request};
pub use fault::{Fault, FaultKind};
pub use request::{Item, Replay, Request};
pub use sse::{Frame, FrameTooLarge, Framer, MAX_FRAME_BYTES};
pub use target::{Quirk, Quirks, Target};
pub use usage::Usage;
