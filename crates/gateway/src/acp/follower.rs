//! Sends a session's events to a client, at the client's pace.

use std::sync::Arc;

use agent_client_protocol_schema::v1::{
    AvailableCommand, AvailableCommandInput, AvailableCommandsUpdate, Error, SessionNotification,
    SessionUpdate, UnstructuredCommandInput,
};
use bowline_core::{Event, EventKind, EventReader};
use futures_util::TryStreamExt;

use super::attachment::Attachment;
use super::rpc::{self, hub_error};
use super::tool_calls;
use super::translator::Translator;
use crate::error::HubError;
use crate::hub::{ApprovalEnd, HubEvent, PendingApproval, Subscription, Update};

pub struct Follower {
    attachment: Arc<Attachment>,
    translator: Translator,
    /// The approval that the client was last asked for. A turn asks for one at a time.
    asked: Option<Arc<PendingApproval>>,
}

impl Follower {
    pub fn new(attachment: Arc<Attachment>, supports_notices: bool) -> Self {
        let translator = Translator::new(attachment.info.workspace.clone(), supports_notices);
        Self { attachment, translator, asked: None }
    }

    /// Sends the whole log, and subscribes to what follows it.
    pub async fn replay(&mut self) -> Result<Subscription, Error> {
        let attachment = self.attachment.clone();
        let mut cursor = 0;
        let mut reader = EventReader::default();
        let mut entries = std::pin::pin!(attachment.hub.directory.entries(attachment.id(), 0));
        while let Some(entry) = entries.try_next().await.map_err(hub_error)? {
            cursor = entry.seq;
            if let Some(event) = reader.read(&entry) {
                self.send_event(&event).await;
            }
        }
        Ok(attachment.hub.sessions.subscribe(attachment.id(), cursor))
    }

    /// Sends the session's warnings and slash commands, which a person should see before the first prompt.
    pub async fn send_startup_info(&self, has_unstarted_servers: bool) {
        let startup = &self.attachment.open.startup;
        let unstarted = has_unstarted_servers
            .then(|| "The editor's MCP servers are not started: a remote client cannot add any.".to_owned());
        for warning in startup.warnings.iter().chain(&unstarted) {
            self.send(self.translator.notice(warning)).await;
        }
        let commands = startup.commands.iter().map(|command| {
            let input = command.hint.clone().map(UnstructuredCommandInput::new);
            AvailableCommand::new(&command.name, &command.description)
                .input(input.map(AvailableCommandInput::Unstructured))
        });
        let commands = commands.chain(super::commands::available()).collect();
        self.send(SessionUpdate::AvailableCommandsUpdate(AvailableCommandsUpdate::new(commands))).await;
    }

    /// Sends updates until the subscription ends, and then fails the prompts that are still unanswered.
    pub async fn follow(mut self, mut subscription: Subscription) {
        let cause = loop {
            match subscription.next().await {
                Ok(Some(Update::Event(event))) => match &event.kind {
                    // The client shows its own prompts itself.
                    EventKind::TurnStarted { turn, .. } if self.attachment.owns(turn) => {}
                    _ => self.send_event(&event).await,
                },
                Ok(Some(Update::Hub(event))) => self.on_hub_event(event).await,
                Ok(None) => break "The session was deleted, or Bowline is shutting down.".to_owned(),
                Err(error) => {
                    let error = HubError::from(error);
                    tracing::warn!(session = %self.attachment.id(), error = error.log_text(), "stopped following a session, because the store failed");
                    break format!("The session cannot be read; load it again: {error}");
                }
            }
        };
        self.attachment.fail_prompts(&cause).await;
    }

    async fn send_event(&mut self, event: &Event) {
        for update in self.translator.translate(event) {
            self.send(update).await;
        }
        if let EventKind::TurnFinished(report) = &event.kind {
            self.attachment.respond_with_report(report).await;
        }
    }

    async fn on_hub_event(&mut self, event: HubEvent) {
        match event {
            HubEvent::ApprovalRequested(approval) => self.ask(approval).await,
            HubEvent::ApprovalResolved { id, result } => {
                self.attachment.withdraw_questions().await;
                if let Some(asked) = self.asked.take_if(|asked| asked.id == id)
                    && matches!(result, ApprovalEnd::Granted | ApprovalEnd::GrantedForSession)
                    && let Some(call) = asked.call_id.as_ref().and_then(|id| self.translator.open_call(id))
                {
                    self.send(SessionUpdate::ToolCallUpdate(tool_calls::running(call))).await;
                }
            }
            HubEvent::Lagged => {
                self.translator.stop_streaming();
                self.attachment.withdraw_questions().await;
            }
        }
    }

    async fn ask(&mut self, approval: Arc<PendingApproval>) {
        let attachment = &self.attachment;
        if attachment.is_pending(&approval.id) {
            let call = approval.call_id.as_ref().and_then(|id| self.translator.open_call(id));
            attachment.ask(&approval, tool_calls::awaiting_approval(call, &approval)).await;
            self.asked = Some(approval);
        }
    }

    async fn send(&self, update: SessionUpdate) {
        let notification = SessionNotification::new(self.attachment.id().to_owned(), update);
        self.attachment.outbox.send(rpc::notification("session/update", notification)).await;
    }
}
