//! Forwarding a subagent's approval requests and progress to the person who is using its parent.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::Mutex;

use bowline_core::log::CallStatus;
use bowline_core::{Approval, ApprovalRequest, Approver, Event, EventKind, Observer, text};

const MAX_PROGRESS_BYTES: usize = 1024;

/// Wraps an approver so that a session and its subagents ask one question at a time. Otherwise the person's
/// answer to one question could be taken for the answer to another.
pub fn one_at_a_time(approver: Arc<dyn Approver>) -> Arc<dyn Approver> {
    Arc::new(OneAtATime(Mutex::new(approver)))
}

struct OneAtATime(Mutex<Arc<dyn Approver>>);

#[async_trait]
impl Approver for OneAtATime {
    async fn approve(&self, request: &ApprovalRequest) -> Approval {
        let approver = self.0.lock().await;
        approver.approve(request).await
    }
}

/// An approver that asks the parent's approver, and names the subagent in each request.
pub(super) fn approvals(approver: Arc<dyn Approver>, kind: &str) -> Arc<dyn Approver> {
    Arc::new(SubagentApprover { approver, kind: kind.to_owned() })
}

struct SubagentApprover {
    approver: Arc<dyn Approver>,
    kind: String,
}

#[async_trait]
impl Approver for SubagentApprover {
    async fn approve(&self, request: &ApprovalRequest) -> Approval {
        let mut request = request.clone();
        request.action = format!("Subagent {}: {}", self.kind, request.action);
        // The id belongs to the child's log. In the parent's log it could be the id of a different call.
        request.call_id = None;
        self.approver.approve(&request).await
    }
}

/// An observer that turns a child's events into `SubagentProgress` events for the parent's observer.
pub(crate) fn progress(observer: Observer, id: &str, kind: &str, description: &str) -> Observer {
    let id = id.to_owned();
    let kind = kind.to_owned();
    let description = description.to_owned();
    Arc::new(move |event: &Event| {
        let line = match &event.kind {
            EventKind::SubagentProgress { .. } => return observer(event),
            EventKind::TurnStarted { .. } => "started".to_owned(),
            EventKind::ToolStarted { tool, summary, .. } => format!("{tool} {summary}"),
            EventKind::ToolFinished { status: CallStatus::Denied, text, .. } => {
                text.trim().lines().next_back().unwrap_or_default().to_owned()
            }
            EventKind::Correction { .. } => "sent back to its deliverables".to_owned(),
            EventKind::Notice { text, .. } => text.clone(),
            EventKind::TurnFinished(report) => report.outcome.to_string(),
            _ => return,
        };
        observer(&Event::progress(EventKind::subagent_progress(
            id.clone(),
            kind.clone(),
            description.clone(),
            text::head(&line, MAX_PROGRESS_BYTES).into_owned(),
        )));
    })
}
