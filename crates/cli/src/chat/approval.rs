//! Shows a session's requests for approval in the chat, and sends back the person's answers.

use std::io;

use bowline_runtime::{Approval, ApprovalRequest, Approver, async_trait};
use tokio::sync::{mpsc, oneshot};

use super::{Chat, SessionMessage};
use crate::approve::{describe_request, parse_answer, question};

pub struct PendingApproval {
    request: ApprovalRequest,
    answer: oneshot::Sender<Approval>,
    /// False while the request waits for a pause in the typing.
    is_shown: bool,
}

pub struct ChatApprover(pub mpsc::Sender<SessionMessage>);

#[async_trait]
impl Approver for ChatApprover {
    async fn approve(&self, request: &ApprovalRequest) -> Approval {
        let (answer, answered) = oneshot::channel();
        let pending = PendingApproval { request: request.clone(), answer, is_shown: false };
        if self.0.send(SessionMessage::Approval(pending)).await.is_err() {
            // The chat has ended.
            return Approval::Unavailable;
        }
        answered.await.unwrap_or(Approval::Unavailable)
    }
}

impl Chat {
    /// Accepts a new request. A session asks one thing at a time, so any earlier request has lapsed.
    pub(super) async fn queue_approval(&mut self, approval: PendingApproval) -> io::Result<()> {
        self.take_approval().await?;
        if self.screen.can_ask() {
            self.view.show_waiting_for_answer();
            self.approval = Some(approval);
        }
        Ok(())
    }

    /// Withdraws a request whose turn has ended, or shows a new one. A new one waits for a pause in the
    /// typing, so that the end of a sentence is not taken for its answer.
    pub(super) async fn update_approval(&mut self) -> io::Result<()> {
        match &mut self.approval {
            Some(open) if open.answer.is_closed() => {
                self.take_approval().await?;
                Ok(())
            }
            Some(open) if !open.is_shown && !self.screen.is_typing() => {
                open.is_shown = true;
                let mut lines = describe_request(&open.request);
                let reason = lines.pop();
                for line in &lines {
                    self.screen.print_exactly(line);
                }
                if let Some(reason) = reason {
                    self.screen.print(&reason);
                }
                self.reader.ask(Some(question(&open.request))).await
            }
            _ => Ok(()),
        }
    }

    pub(super) async fn answer_approval(&mut self, line: &str) -> io::Result<()> {
        let Some(open) = &self.approval else { return Ok(()) };
        let Some(approval) = parse_answer(line, &open.request) else {
            self.screen.hint("Answer y or n. Ctrl-C aborts the turn.");
            return self.reader.ask(Some(question(&open.request))).await;
        };
        if let Some(PendingApproval { request, answer, .. }) = self.take_approval().await? {
            self.view.show_action(&request.action);
            // Sending fails only if the turn has just ended, and then no answer is needed.
            let _ = answer.send(approval);
        }
        Ok(())
    }

    async fn take_approval(&mut self) -> io::Result<Option<PendingApproval>> {
        let dropped = self.approval.take();
        if dropped.as_ref().is_some_and(|approval| approval.is_shown) {
            self.reader.ask(None).await?;
        }
        Ok(dropped)
    }
}
