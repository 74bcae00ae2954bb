//! Builds a [`Reply`] from a provider's events.

mod chat;
pub(crate) mod lenient;
mod messages;
mod responses;

use std::collections::HashSet;

use serde_json::Value;

use crate::{Dialect, Fault, Frame, Part, Reply, StopReason, Usage};

/// The most text, reasoning and arguments that one reply may hold.
pub const MAX_REPLY_BYTES: usize = 16 << 20;
/// The most blocks, items or calls that one reply may hold.
pub const MAX_REPLY_PARTS: usize = 1024;

/// A piece of a reply that can be shown while the rest is being written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delta<'a> {
    Text(&'a str),
    Reasoning(&'a str),
}

/// Why there is no reply.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the stream ended before the reply was complete")]
    Cut,
    #[error(transparent)]
    Provider(Fault),
    #[error("the reply is malformed: {0}")]
    Malformed(String),
    #[error("the reply is over the limit of {MAX_REPLY_BYTES} bytes or {MAX_REPLY_PARTS} parts")]
    TooLarge,
}

type Show<'a> = &'a mut dyn FnMut(Delta<'_>);

/// One dialect's way of building a reply's parts.
trait Assembler: Send {
    fn event(
        &mut self,
        kind: &str,
        event: &Value,
        state: &mut State,
        show: Show<'_>,
    ) -> Result<(), DecodeError>;
    fn whole(&mut self, reply: &Value, state: &mut State, show: Show<'_>) -> Result<(), DecodeError>;
    fn take_parts(&mut self) -> Vec<Part>;
    fn native(&self) -> Vec<Value> {
        Vec::new()
    }
}

/// What every dialect reports beside the parts.
struct State {
    dialect: Dialect,
    stop: Option<StopReason>,
    usage: Option<Usage>,
    model: Option<String>,
    began: bool,
    ended: bool,
    bytes: usize,
}

impl State {
    /// Notes the `model` and `usage` fields of an object.
    fn note(&mut self, object: &Value) {
        if let (None, Some(model)) = (&self.model, non_empty(&object["model"])) {
            self.model = Some(model.to_owned());
        }
        if object["usage"].as_object().is_some_and(|usage| !usage.is_empty()) {
            self.usage.get_or_insert_default().update(self.dialect, &object["usage"]);
        }
    }

    fn spend(&mut self, bytes: usize) -> Result<(), DecodeError> {
        self.bytes += bytes;
        if self.bytes > MAX_REPLY_BYTES { Err(DecodeError::TooLarge) } else { Ok(()) }
    }

    fn append(&mut self, to: &mut String, text: &str) -> Result<(), DecodeError> {
        self.spend(text.len())?;
        to.push_str(text);
        Ok(())
    }

    /// A copy of `value`, counted against the limit.
    fn keep(&mut self, value: &Value) -> Result<Value, DecodeError> {
        self.spend(value.to_string().len())?;
        Ok(value.clone())
    }
}

fn push_part<T>(parts: &mut Vec<T>, part: T) -> Result<usize, DecodeError> {
    if parts.len() == MAX_REPLY_PARTS {
        return Err(DecodeError::TooLarge);
    }
    parts.push(part);
    Ok(parts.len() - 1)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn non_empty(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

fn elements(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A call's arguments, which some servers send as an object where the dialect has a string.
fn arguments(value: &Value) -> std::borrow::Cow<'_, str> {
    if value.is_object() { value.to_string().into() } else { text(value).into() }
}

/// Tells a heartbeat, or the stump of a cut event, from a page of plain text.
fn could_be_an_event(raw: &[u8]) -> bool {
    let start = raw.iter().skip_while(|byte| !byte.is_ascii_graphic());
    [":", "data:", "event:", "id:", "retry:"]
        .iter()
        .any(|field| field.bytes().zip(start.clone()).all(|(a, b)| a == *b))
}

/// Decodes one reply, from frames or from a whole body.
pub struct ReplyDecoder {
    assembler: Box<dyn Assembler>,
    state: State,
}

impl ReplyDecoder {
    pub fn new(dialect: Dialect) -> Self {
        let assembler: Box<dyn Assembler> = match dialect {
            Dialect::Chat => Box::<chat::Chat>::default(),
            Dialect::Responses => Box::<responses::Responses>::default(),
            Dialect::Messages => Box::<messages::Messages>::default(),
        };
        Self {
            assembler,
            state: State {
                dialect,
                stop: None,
                usage: None,
                model: None,
                began: false,
                ended: false,
                bytes: 0,
            },
        }
    }

    /// Takes the stream's next frame. Unknown events are skipped.
    pub fn frame(&mut self, frame: &Frame, show: &mut dyn FnMut(Delta<'_>)) -> Result<(), DecodeError> {
        let data = frame.data.as_deref().unwrap_or_default().trim();
        let name = frame.event.as_deref().unwrap_or_default();
        if data.is_empty() && !self.state.began && !could_be_an_event(&frame.raw) {
            return Err(DecodeError::Malformed("it is neither events nor JSON".to_owned()));
        }
        self.state.began |= !data.is_empty();
        if data.is_empty() || self.state.ended || name == "ping" {
            return Ok(());
        }
        if data == "[DONE]" {
            self.state.ended = true;
            return Ok(());
        }
        let event = match lenient::parse(data) {
            Ok(event) => event,
            Err(_) if !frame.terminated => return Err(DecodeError::Cut),
            Err(_) if name == "error" => Value::from(data),
            Err(error) => return Err(DecodeError::Malformed(format!("an event is not JSON ({error})"))),
        };
        let kind = event["type"].as_str().unwrap_or(name);
        self.refuse_error(kind, &event)?;
        self.assembler.event(kind, &event, &mut self.state, show)
    }

    /// Takes a reply that was not streamed.
    pub fn whole(&mut self, body: &[u8], show: &mut dyn FnMut(Delta<'_>)) -> Result<(), DecodeError> {
        let reply = match lenient::parse(String::from_utf8_lossy(body).trim_start_matches('\u{feff}')) {
            Ok(reply) => reply,
            Err(error) if error.is_eof() => return Err(DecodeError::Cut),
            Err(error) => {
                return Err(DecodeError::Malformed(format!("it is neither events nor JSON ({error})")));
            }
        };
        self.refuse_error(text(&reply["type"]), &reply)?;
        let content = match self.state.dialect {
            Dialect::Chat => "choices",
            Dialect::Responses => "output",
            Dialect::Messages => "content",
        };
        if !reply[content].is_array() {
            return Err(DecodeError::Malformed(format!("it has no `{content}`")));
        }
        self.assembler.whole(&reply, &mut self.state, show)?;
        self.state.stop.get_or_insert(StopReason::Finished);
        self.state.ended = true;
        Ok(())
    }

    fn refuse_error(&mut self, kind: &str, event: &Value) -> Result<(), DecodeError> {
        if kind != "error" && !event["error"].is_object() && non_empty(&event["error"]).is_none() {
            return Ok(());
        }
        self.state.note(event);
        Err(DecodeError::Provider(Fault::from_json(None, event)))
    }

    /// Whether the dialect's last event has come.
    pub fn has_ended(&self) -> bool {
        self.state.ended
    }

    /// The usage reported so far, which a failed reply is billed for too.
    pub fn usage(&self) -> Option<Usage> {
        self.state.usage
    }

    /// The content blocks or output items so far, as the provider would have them back. Chat has none.
    pub fn native(&self) -> Vec<Value> {
        self.assembler.native()
    }

    /// Takes the last event as the end of a reply that gave no reason for stopping.
    pub fn forgive_missing_stop(&mut self) {
        if self.state.ended {
            self.state.stop.get_or_insert(StopReason::Finished);
        }
    }

    /// The reply, once the last event has come or the body has ended cleanly.
    pub fn finish(&mut self) -> Result<Reply, DecodeError> {
        // Some Chat servers send no `[DONE]`, and some gateways send one after a cut: the finish reason decides.
        let complete = self.state.ended || self.state.dialect == Dialect::Chat;
        let stop = self.state.stop.take().filter(|_| complete).ok_or(DecodeError::Cut)?;
        let mut parts = self.assembler.take_parts();
        parts.retain(|part| !matches!(part, Part::Text { text, .. } if text.is_empty()));
        let mut ids = HashSet::new();
        for part in &mut parts {
            let Part::Call(call) = part else { continue };
            let mut serial = ids.len();
            while call.id.is_empty() || !ids.insert(call.id.clone()) {
                serial += 1;
                call.id = format!("call_{serial}");
            }
            if call.arguments.trim().is_empty() && stop == StopReason::Finished {
                call.arguments = "{}".to_owned();
            }
        }
        Ok(Reply { parts, stop, usage: self.state.usage, model: self.state.model.take() })
    }
}
