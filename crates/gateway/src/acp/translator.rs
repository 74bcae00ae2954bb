//! Turns a session's events into the protocol's updates. A replayed log and a live turn go through the same code.

use std::collections::HashMap;
use std::path::PathBuf;

use agent_client_protocol_schema::v1::{ContentChunk, Notice, NoticeSeverity, SessionUpdate, ToolCall};
use bowline_core::log::Origin;
use bowline_core::{Event, EventKind};

use super::markdown::aside;
use super::{outcome, tool_calls};

pub struct Translator {
    workspace: PathBuf,
    /// Whether the client has a place for notices outside the conversation.
    supports_notices: bool,
    /// The text that has been sent of the reply that is being written.
    streamed: String,
    /// Whether `streamed` is the start of that reply with no gap, so that the next delta can be sent.
    is_streaming: bool,
    /// The calls that have no result yet, by the provider's id.
    open_calls: HashMap<String, ToolCall>,
}

impl Translator {
    pub fn new(workspace: PathBuf, supports_notices: bool) -> Self {
        Self {
            workspace,
            supports_notices,
            streamed: String::new(),
            is_streaming: false,
            open_calls: HashMap::new(),
        }
    }

    pub fn open_call(&self, id: &str) -> Option<&ToolCall> {
        self.open_calls.get(id)
    }

    /// Stops sending deltas of the current reply, because some were lost. The rest is sent when the reply is whole.
    pub fn stop_streaming(&mut self) {
        self.is_streaming = false;
    }

    pub fn notice(&self, text: &str) -> SessionUpdate {
        if self.supports_notices {
            SessionUpdate::Notice(Notice::new(NoticeSeverity::Warning, text))
        } else {
            agent_message(aside("notice", text))
        }
    }

    pub fn translate(&mut self, event: &Event) -> Vec<SessionUpdate> {
        match &event.kind {
            EventKind::TurnStarted { origin: Origin::User, prompt, .. }
            | EventKind::Interjected { prompt, .. }
            | EventKind::TurnResumed { prompt: Some(prompt), .. } => {
                vec![SessionUpdate::UserMessageChunk(ContentChunk::new(prompt.into()))]
            }
            EventKind::TurnStarted { source, prompt, .. } => {
                vec![woken(source.as_deref().unwrap_or("runtime"), prompt)]
            }
            EventKind::Woken { source, text, .. } => vec![woken(source, text)],
            EventKind::Waiting { work, .. } => {
                vec![agent_message(aside("waiting for background work", &work.join("\n")))]
            }
            EventKind::RequestStarted { .. } => Vec::from_iter(self.restart_reply()),
            EventKind::Retrying { error, .. } => {
                let notice = self.notice(&format!("The request failed and is sent again: {error}"));
                self.restart_reply().into_iter().chain([notice]).collect()
            }
            EventKind::TextDelta { text, .. } if self.is_streaming => {
                self.streamed += text;
                vec![agent_message(text)]
            }
            EventKind::ReasoningDelta { text, .. } => {
                vec![SessionUpdate::AgentThoughtChunk(ContentChunk::new(text.into()))]
            }
            EventKind::Reply { text, calls, .. } => {
                let mut updates = self.rest_of_reply(text);
                for call in calls {
                    let shown = tool_calls::announce(call, event.seq.unwrap_or_default(), &self.workspace);
                    self.open_calls.insert(call.id.clone(), shown.clone());
                    updates.push(SessionUpdate::ToolCall(shown));
                }
                updates
            }
            EventKind::ToolStarted { call_id, .. } => Vec::from_iter(
                self.open_call(call_id).map(tool_calls::running).map(SessionUpdate::ToolCallUpdate),
            ),
            EventKind::ToolFinished { call_id, status, text, .. } => {
                let update =
                    self.open_calls.remove(call_id).map(|call| tool_calls::finished(call, *status, text));
                Vec::from_iter(update.map(SessionUpdate::ToolCallUpdate))
            }
            EventKind::Correction { artifacts, checks, .. } => {
                vec![agent_message(outcome::correction(artifacts, checks))]
            }
            EventKind::Notice { text, .. } => vec![self.notice(text)],
            EventKind::TurnFinished(report) => {
                self.streamed.clear();
                self.open_calls.clear();
                Vec::from_iter(outcome::verdict(report).map(agent_message))
            }
            _ => Vec::new(),
        }
    }

    /// What the client still lacks of a reply: nothing if it followed the stream, and all of it in a replay.
    fn rest_of_reply(&mut self, reply: &str) -> Vec<SessionUpdate> {
        let streamed = std::mem::take(&mut self.streamed);
        match reply.strip_prefix(&streamed) {
            Some("") => Vec::new(),
            Some(rest) => vec![agent_message(rest)],
            None => vec![agent_message(aside("the whole reply follows", "")), agent_message(reply)],
        }
    }

    /// Starts a new reply. The protocol cannot take back the text of one that broke off, so a note about it is returned.
    fn restart_reply(&mut self) -> Option<SessionUpdate> {
        self.is_streaming = true;
        let broke_off = !std::mem::take(&mut self.streamed).is_empty();
        broke_off.then(|| agent_message(aside("the reply above broke off, and does not count", "")))
    }
}

fn agent_message(text: impl Into<String>) -> SessionUpdate {
    SessionUpdate::AgentMessageChunk(ContentChunk::new(text.into().into()))
}

fn woken(source: &str, text: &str) -> SessionUpdate {
    agent_message(aside("woken by the runtime, not by a person", &format!("{source}: {text}")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Starts a reply, and streams `delta` of it.
    fn streaming(delta: &str) -> Translator {
        let mut translator = Translator::new(PathBuf::new(), false);
        assert_eq!(translator.restart_reply(), None);
        let delta_event = serde_json::from_value(json!({"type": "text_delta", "text": delta})).unwrap();
        assert_eq!(translator.translate(&delta_event), [agent_message(delta)]);
        translator
    }

    #[test]
    fn a_finished_reply_adds_only_what_was_not_streamed() {
        assert_eq!(streaming("Hello").rest_of_reply("Hello"), []);
        assert_eq!(streaming("Hel").rest_of_reply("Hello"), [agent_message("lo")]);
        assert_eq!(streaming("Bye").rest_of_reply("Hello").last(), Some(&agent_message("Hello")));
    }

    #[test]
    fn a_reply_that_broke_off_is_noted_once() {
        let mut translator = streaming("Hel");
        assert!(translator.restart_reply().is_some());
        assert_eq!(translator.restart_reply(), None);
    }
}
