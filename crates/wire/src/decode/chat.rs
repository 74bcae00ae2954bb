//! Assembles a reply from the chunks of a Chat Completions stream.

use serde_json::{Value, json};

use super::ending::Ending;
use super::{Assembler, DecodeError, Delta, OnDelta, State, arguments, elements, non_empty, push_part, text};
use crate::{Fault, Part, Reasoning, StopReason, ToolCall};

#[derive(Default)]
pub(super) struct Chat {
    text: String,
    reasoning: String,
    /// The name of the field in which the reasoning arrived.
    reasoning_field: Option<&'static str>,
    /// OpenRouter's `reasoning_details`.
    details: Vec<Value>,
    /// Each call with the `index` that the server gave it.
    calls: Vec<(Option<u64>, ToolCall)>,
    refused: bool,
}

impl Assembler for Chat {
    fn event(
        &mut self,
        _: &str,
        chunk: &Value,
        state: &mut State,
        on_delta: OnDelta<'_>,
    ) -> Result<(), DecodeError> {
        self.read_choice(chunk, "delta", state, on_delta)
    }

    fn whole(&mut self, reply: &Value, state: &mut State, on_delta: OnDelta<'_>) -> Result<(), DecodeError> {
        if !reply["choices"][0]["message"].is_object() {
            return Err(DecodeError::Malformed("it has no message".to_owned()));
        }
        self.read_choice(reply, "message", state, on_delta)
    }

    fn take_parts(&mut self) -> Vec<Part> {
        let Self { text, reasoning, reasoning_field, details, calls, .. } = std::mem::take(self);
        let native = if details.is_empty() {
            reasoning_field.map(|field| json!({ "field": field }))
        } else {
            Some(json!({ "reasoning_details": details }))
        };
        let reasoning = native.map(|native| Part::Reasoning(Reasoning { text: reasoning, native }));
        let calls = calls.into_iter().map(|(_, call)| Part::Call(call));
        reasoning.into_iter().chain([Part::Text { text, native: None }]).chain(calls).collect()
    }
}

impl Chat {
    /// Reads the first choice. Its content is under `key`: `delta` in a stream, and `message` otherwise.
    fn read_choice(
        &mut self,
        chunk: &Value,
        key: &str,
        state: &mut State,
        on_delta: OnDelta<'_>,
    ) -> Result<(), DecodeError> {
        state.read_model_and_usage(chunk);
        let choice = &chunk["choices"][0];
        let delta = &choice[key];
        let field =
            ["reasoning_content", "reasoning"].into_iter().find(|field| non_empty(&delta[field]).is_some());
        if let Some(field) = field {
            self.reasoning_field = Some(field);
            state.append(&mut self.reasoning, text(&delta[field]))?;
            on_delta(Delta::Reasoning(text(&delta[field])));
        }
        for detail in elements(&delta["reasoning_details"]) {
            self.read_reasoning_detail(detail, state)?;
        }
        self.refused |= non_empty(&delta["refusal"]).is_some();
        let blocks = elements(&delta["content"]).iter().map(|block| &block["text"]);
        for piece in blocks.chain([&delta["content"], &delta["refusal"]]).filter_map(non_empty) {
            state.append(&mut self.text, piece)?;
            on_delta(Delta::Text(piece));
        }
        for call in elements(&delta["tool_calls"]) {
            self.read_call(call, state)?;
        }
        match non_empty(&choice["finish_reason"]) {
            None => {}
            Some(reason @ ("error" | "insufficient_system_resource" | "network_error" | "abort")) => {
                let fallback = json!(format!("the generation ended with `{reason}`"));
                return Err(DecodeError::Provider(Fault::from_json(
                    None,
                    choice.get("error").unwrap_or(&fallback),
                )));
            }
            Some(reason) => {
                state.end_with(reason);
                // OpenRouter gives `stop` for some failures, and the upstream's reason here. Upstreams have too
                // many names for success for an unknown one to count as a failure.
                let native = text(&choice["native_finish_reason"]);
                if Ending::named(native) != Ending::Unknown {
                    state.end_with(native);
                }
                if self.refused && state.stop == Some(StopReason::Finished) {
                    state.end_with("refusal");
                }
            }
        }
        Ok(())
    }

    fn read_call(&mut self, delta: &Value, state: &mut State) -> Result<(), DecodeError> {
        let index = delta["index"].as_u64();
        let id = text(&delta["id"]);
        let name = text(&delta["function"]["name"]);
        let more = arguments(&delta["function"]["arguments"]);
        let latest = self.calls.iter().rposition(|(known, _)| index.is_none() || *known == index);
        // Some servers give every call the same index, or none. A delta with a name and a new id then starts
        // a new call. So does one with no id, if the open call is of another tool or has all its arguments.
        let continued = latest.filter(|&at| {
            let call = &self.calls[at].1;
            let is_whole =
                || call.arguments.ends_with('}') && serde_json::from_str::<Value>(&call.arguments).is_ok();
            let is_same = match id {
                "" => name == call.name && (more.is_empty() || !is_whole()),
                id => id == call.id,
            };
            name.is_empty() || call.name.is_empty() || (index.is_some() && is_same)
        });
        let blank =
            ToolCall { id: String::new(), name: String::new(), arguments: String::new(), native: None };
        let at = match continued {
            Some(at) => at,
            None => push_part(&mut self.calls, (index, blank))?,
        };
        let call = &mut self.calls[at].1;
        for (current, received) in [(&mut call.id, id), (&mut call.name, name)] {
            if current.is_empty() {
                state.append(current, received)?;
            }
        }
        if delta["extra_content"].is_object() {
            call.native = Some(json!({ "extra_content": state.clone_counted(&delta["extra_content"])? }));
        }
        state.append(&mut call.arguments, &more)
    }

    /// OpenRouter streams each reasoning detail in fragments but expects it back whole, so this joins them.
    fn read_reasoning_detail(&mut self, fragment: &Value, state: &mut State) -> Result<(), DecodeError> {
        let body = match text(&fragment["type"]) {
            "reasoning.text" => "text",
            "reasoning.summary" => "summary",
            _ => "",
        };
        let open = self.details.last_mut().filter(|last| {
            let same = last["type"] == fragment["type"] && last["index"] == fragment["index"];
            same && !body.is_empty() && non_empty(&last["signature"]).is_none()
        });
        let (Some(Value::Object(open)), Some(fields)) = (open, fragment.as_object()) else {
            push_part(&mut self.details, state.clone_counted(fragment)?)?;
            return Ok(());
        };
        for (key, value) in fields {
            match open.get_mut(key) {
                Some(Value::String(current)) if key == body => state.append(current, text(value))?,
                Some(current) if value.is_null() || current == value => {}
                _ => {
                    state.count_bytes(key.len())?;
                    open.insert(key.clone(), state.clone_counted(value)?);
                }
            }
        }
        Ok(())
    }
}
