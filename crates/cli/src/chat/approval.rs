//! Shows a session's requests for approval and the model's questions in the chat, and sends back the person's answers.

use std::io;
use std::sync::Arc;

use bowline_runtime::{Approval, ApprovalRequest, Approver, async_trait};
use tokio::sync::{Mutex, mpsc, oneshot};

use super::question::Question;
use super::{Chat, SessionMessage};
use crate::approve::{describe_request, parse_answer, question};

/// A shorter answer that is neither yes nor no is taken for a typing slip.
const MIN_MESSAGE_BYTES: usize = 4;

pub enum Request {
    Approval(ApprovalRequest),
    Question(Arc<Question>),
}

pub struct PendingApproval {
    request: Request,
    /// Takes the line that the person types.
    answer: oneshot::Sender<String>,
    /// False while the request waits for a pause in the typing.
    is_shown: bool,
}

/// Asks the person one thing at a time.
#[derive(Clone)]
pub struct Asker(pub Arc<Mutex<mpsc::Sender<SessionMessage>>>);

impl Asker {
    /// Returns `None` if the chat has ended, or cannot ask.
    pub async fn ask(&self, request: Request) -> Option<String> {
        let messages = self.0.lock().await;
        let (answer, answered) = oneshot::channel();
        messages
            .send(SessionMessage::Approval(PendingApproval { request, answer, is_shown: false }))
            .await
            .ok()?;
        answered.await.ok()
    }
}

#[async_trait]
impl Approver for Asker {
    async fn approve(&self, request: &ApprovalRequest) -> Approval {
        let line = self.ask(Request::Approval(request.clone())).await;
        line.and_then(|line| parse_answer(&line, request)).unwrap_or(Approval::Unavailable)
    }
}

impl Request {
    fn lines(&self) -> Vec<String> {
        match self {
            Self::Approval(request) => describe_request(request),
            Self::Question(question) => question.lines(),
        }
    }

    fn prompt(&self) -> String {
        match self {
            Self::Approval(request) => question(request),
            Self::Question(_) => "  Your answer: ".to_owned(),
        }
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
                let mut lines = open.request.lines();
                let reason = lines.pop();
                for line in &lines {
                    self.screen.print_exactly(line);
                }
                if let Some(reason) = reason {
                    self.screen.print(&reason);
                }
                self.reader.ask(Some(open.request.prompt())).await
            }
            _ => Ok(()),
        }
    }

    pub(super) async fn answer_approval(&mut self, line: &str) -> io::Result<()> {
        let Some(open) = &self.approval else { return Ok(()) };
        if let Request::Approval(request) = &open.request {
            if parse_answer(line, request).is_none() && line.trim().len() >= MIN_MESSAGE_BYTES {
                // The turn withdraws its request when it gets a message.
                let session = self.session.clone();
                let mut task = bowline_runtime::Task::new(line.trim());
                task.interjects = true;
                self.turns.spawn(async move {
                    session.run(task).await.map_err(|error| (error.into(), Default::default()))
                });
                self.screen.hint("The call does not run, and the model gets your message.");
                return Ok(());
            }
            if parse_answer(line, request).is_none() {
                self.screen.hint("Answer y or n. Ctrl-C aborts the turn.");
                return self.reader.ask(Some(open.request.prompt())).await;
            }
            self.view.show_action(&request.action);
        }
        if let Some(PendingApproval { answer, .. }) = self.take_approval().await? {
            // Sending fails only if the turn has just ended, and then no answer is needed.
            let _ = answer.send(line.to_owned());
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
