//! Chat Completions chunks.

use serde_json::{Value, json};

use super::{Assembler, DecodeError, Delta, Show, State, arguments, elements, non_empty, push_part, text};
use crate::{Fault, Part, Reasoning, StopReason, ToolCall};

#[derive(Default)]
pub(super) struct Chat {
    text: String,
    reasoning: String,
    /// The field that the reasoning came in.
    reasoning_field: Option<&'static str>,
    details: Vec<Value>,
    calls: Vec<(Option<u64>, ToolCall)>,
    refused: bool,
}

impl Assembler for Chat {
    fn event(
        &mut self,
        _: &str,
        chunk: &Value,
        state: &mut State,
        show: Show<'_>,
    ) -> Result<(), DecodeError> {
        self.choice(chunk, "delta", state, show)
    }

    fn whole(&mut self, reply: &Value, state: &mut State, show: Show<'_>) -> Result<(), DecodeError> {
        if !reply["choices"][0]["message"].is_object() {
            return Err(DecodeError::Malformed("it has no message".to_owned()));
        }
        self.choice(reply, "message", state, show)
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
    fn choice(
        &mut self,
        chunk: &Value,
        key: &str,
        state: &mut State,
        show: Show<'_>,
    ) -> Result<(), DecodeError> {
        state.note(chunk);
        let choice = &chunk["choices"][0];
        let delta = &choice[key];
        let field =
            ["reasoning_content", "reasoning"].into_iter().find(|field| non_empty(&delta[field]).is_some());
        if let Some(field) = field {
            self.reasoning_field = Some(field);
            state.append(&mut self.reasoning, text(&delta[field]))?;
            show(Delta::Reasoning(text(&delta[field])));
        }
        for detail in elements(&delta["reasoning_details"]) {
            self.detail(detail, state)?;
        }
        self.refused |= non_empty(&delta["refusal"]).is_some();
        let blocks = elements(&delta["content"]).iter().map(|block| &block["text"]);
        for piece in blocks.chain([&delta["content"], &delta["refusal"]]).filter_map(non_empty) {
            state.append(&mut self.text, piece)?;
            show(Delta::Text(piece));
        }
        for call in elements(&delta["tool_calls"]) {
            self.call(call, state)?;
        }
        state.stop = match non_empty(&choice["finish_reason"]) {
            None => state.stop,
            Some(reason @ ("error" | "insufficient_system_resource" | "network_error" | "abort")) => {
                let said = json!(format!("the generation ended with `{reason}`"));
                return Err(DecodeError::Provider(Fault::from_json(
                    None,
                    choice.get("error").unwrap_or(&said),
                )));
            }
            Some("length") => Some(StopReason::OutputLimit),
            Some(reason) if self.refused || reason.starts_with("content_filter") => Some(StopReason::Refused),
            Some(_) => state.stop.or(Some(StopReason::Finished)),
        };
        Ok(())
    }

    fn call(&mut self, delta: &Value, state: &mut State) -> Result<(), DecodeError> {
        let (index, id) = (delta["index"].as_u64(), text(&delta["id"]));
        let (name, more) = (text(&delta["function"]["name"]), arguments(&delta["function"]["arguments"]));
        let latest = self.calls.iter().rposition(|(known, _)| index.is_none() || *known == index);
        // Some servers give every call the same index, or none: then a new name and id start a new call.
        let continued = latest.filter(|&at| {
            let call = &self.calls[at].1;
            name.is_empty() || call.name.is_empty() || (index.is_some() && (id.is_empty() || id == call.id))
        });
        let blank =
            ToolCall { id: String::new(), name: String::new(), arguments: String::new(), native: None };
        let at = continued.map_or_else(|| push_part(&mut self.calls, (index, blank)), Ok)?;
        let call = &mut self.calls[at].1;
        for (ours, theirs) in [(&mut call.id, id), (&mut call.name, name)] {
            if ours.is_empty() {
                state.append(ours, theirs)?;
            }
        }
        if delta["extra_content"].is_object() {
            call.native = Some(json!({ "extra_content": state.keep(&delta["extra_content"])? }));
        }
        state.append(&mut call.arguments, &more)
    }

    /// OpenRouter streams a detail in fragments, and wants it back whole.
    fn detail(&mut self, fragment: &Value, state: &mut State) -> Result<(), DecodeError> {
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
            return push_part(&mut self.details, state.keep(fragment)?).map(drop);
        };
        for (key, value) in fields {
            match open.get_mut(key) {
                Some(Value::String(ours)) if key == body => state.append(ours, text(value))?,
                Some(ours) if value.is_null() || ours == value => {}
                _ => {
                    state.spend(key.len())?;
                    open.insert(key.clone(), state.keep(value)?);
                }
            }
        }
        Ok(())
    }
}
