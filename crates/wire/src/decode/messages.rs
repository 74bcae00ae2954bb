//! Messages events.

use serde_json::Value;

use super::{Assembler, DecodeError, Delta, Show, State, arguments, elements, non_empty, push_part, text};
use crate::{Part, Reasoning, StopReason, ToolCall};

#[derive(Default)]
pub(super) struct Messages {
    blocks: Vec<Block>,
}

struct Block {
    index: Option<u64>,
    /// The block as it was announced.
    start: Value,
    /// Its text, thinking or input so far.
    body: String,
    signature: String,
}

impl Assembler for Messages {
    fn event(
        &mut self,
        kind: &str,
        event: &Value,
        state: &mut State,
        show: Show<'_>,
    ) -> Result<(), DecodeError> {
        match kind {
            "message_start" if !self.blocks.is_empty() => {
                return Err(DecodeError::Malformed("a second message began inside the first".to_owned()));
            }
            "message_start" => self.whole(&event["message"], state, show)?,
            "content_block_start" => {
                self.start(event["index"].as_u64(), &event["content_block"], state, show)?
            }
            "content_block_delta" => self.delta(event["index"].as_u64(), &event["delta"], state, show)?,
            "message_delta" => {
                state.note(event);
                state.stop = stop_reason(&event["delta"]).or(state.stop);
            }
            "message_stop" => state.ended = true,
            _ => {}
        }
        Ok(())
    }

    fn whole(&mut self, message: &Value, state: &mut State, show: Show<'_>) -> Result<(), DecodeError> {
        state.note(message);
        state.stop = stop_reason(message);
        elements(&message["content"]).iter().try_for_each(|block| self.start(None, block, state, show))
    }

    fn native(&self) -> Vec<Value> {
        self.blocks.iter().map(Block::native).collect()
    }

    fn take_parts(&mut self) -> Vec<Part> {
        self.blocks.drain(..).filter_map(Block::into_part).collect()
    }
}

fn stop_reason(object: &Value) -> Option<StopReason> {
    Some(match non_empty(&object["stop_reason"])? {
        "max_tokens" | "model_context_window_exceeded" => StopReason::OutputLimit,
        "refusal" => StopReason::Refused,
        _ => StopReason::Finished,
    })
}

impl Messages {
    fn start(
        &mut self,
        index: Option<u64>,
        block: &Value,
        state: &mut State,
        show: Show<'_>,
    ) -> Result<(), DecodeError> {
        let body = shown(block, show).to_owned();
        let signature = text(&block["signature"]).to_owned();
        push_part(&mut self.blocks, Block { index, start: state.keep(block)?, body, signature }).map(drop)
    }

    fn delta(
        &mut self,
        index: Option<u64>,
        delta: &Value,
        state: &mut State,
        show: Show<'_>,
    ) -> Result<(), DecodeError> {
        let Some(block) = self.blocks.iter_mut().rfind(|block| index.is_none() || block.index == index)
        else {
            return Err(DecodeError::Malformed("a delta belongs to no content block".to_owned()));
        };
        state.append(&mut block.body, shown(delta, show))?;
        state.append(&mut block.body, text(&delta["partial_json"]))?;
        state.append(&mut block.signature, text(&delta["signature"]))
    }
}

/// Shows and returns the text or thinking of a block or delta.
fn shown<'a>(object: &'a Value, show: Show<'_>) -> &'a str {
    if let Some(text) = non_empty(&object["text"]) {
        show(Delta::Text(text));
        text
    } else if let Some(thinking) = non_empty(&object["thinking"]) {
        show(Delta::Reasoning(thinking));
        thinking
    } else {
        ""
    }
}

impl Block {
    fn native(&self) -> Value {
        let mut block = self.start.clone();
        match text(&self.start["type"]) {
            "text" => block["text"] = self.body.as_str().into(),
            "thinking" => {
                block["thinking"] = self.body.as_str().into();
                block["signature"] = self.signature.as_str().into();
            }
            kind if kind.ends_with("tool_use") => {
                let streamed = serde_json::from_str(&self.body).unwrap_or_else(|_| block["input"].take());
                block["input"] = if streamed.is_object() { streamed } else { serde_json::json!({}) };
            }
            _ => {}
        }
        block
    }

    fn into_part(self) -> Option<Part> {
        let native = (self.start["type"] == "thinking").then(|| self.native());
        let Self { start, body, .. } = self;
        Some(match start["type"].as_str()? {
            "text" => Part::Text { text: body, native: None },
            "thinking" => Part::Reasoning(Reasoning { text: body, native: native? }),
            "redacted_thinking" => Part::Reasoning(Reasoning { text: String::new(), native: start }),
            "tool_use" => Part::Call(ToolCall {
                id: text(&start["id"]).to_owned(),
                name: text(&start["name"]).to_owned(),
                arguments: if body.is_empty() { arguments(&start["input"]).into_owned() } else { body },
                native: None,
            }),
            _ => return None,
        })
    }
}
