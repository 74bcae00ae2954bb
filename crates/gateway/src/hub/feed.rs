//! From a session to its subscribers. Stored events are not carried, since subscribers read them from
//! the log at their own pace. Passing ones wait in a bounded inbox.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use bowline_agent::{Event, EventKind};
use serde::Serialize;
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;

use super::{ApprovalEnd, PendingApproval, locked};
use crate::metrics::{Counter, Metrics};

/// The passing events that may wait for one subscriber. Beyond that, it loses them.
const MAX_INBOX_BYTES: usize = 1 << 20;
/// What an update counts as, besides any streamed text.
const UPDATE_BYTES: usize = 256;

/// What a subscriber hears. Its JSON has a `type`.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Update {
    Event(Arc<Event>),
    Hub(Tidings),
}

/// What the hub has to say itself.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Tidings {
    /// Also told to those who subscribe later, while it is pending.
    ApprovalRequested(Arc<PendingApproval>),
    ApprovalResolved {
        id: String,
        result: ApprovalEnd,
    },
    /// Passing events were lost. No stored one was, and pending approvals are announced again.
    Lagged,
}

impl Update {
    fn bytes(&self) -> usize {
        let Self::Event(event) = self else { return UPDATE_BYTES };
        match &event.kind {
            EventKind::TextDelta { text, .. } | EventKind::ReasoningDelta { text, .. } => {
                UPDATE_BYTES + text.len()
            }
            _ => UPDATE_BYTES,
        }
    }
}

#[derive(Default)]
pub(super) struct Inbox {
    waiting: Mutex<Waiting>,
    pub changed: Notify,
}

#[derive(Default)]
struct Waiting {
    /// Each with the number of the stored event that it follows.
    updates: VecDeque<(u64, Update)>,
    bytes: usize,
}

impl Inbox {
    fn push(&self, after: u64, update: Update) {
        let mut waiting = locked(&self.waiting);
        waiting.bytes += update.bytes();
        waiting.updates.push_back((after, update));
        self.changed.notify_one();
    }

    /// The next update, unless a stored event beyond `cursor` comes before it.
    pub fn pop(&self, cursor: u64) -> Option<Update> {
        let mut waiting = locked(&self.waiting);
        let (_, update) = waiting.updates.pop_front_if(|(after, _)| *after <= cursor)?;
        waiting.bytes -= update.bytes();
        Some(update)
    }

    /// Empties it if it is full, and says whether it was.
    fn overflows(&self) -> bool {
        let mut waiting = locked(&self.waiting);
        let is_full = waiting.bytes > MAX_INBOX_BYTES;
        if is_full {
            *waiting = Waiting::default();
        }
        is_full
    }
}

pub(super) struct Feed {
    state: Mutex<State>,
    metrics: Arc<Metrics>,
    pub deleted: CancellationToken,
}

struct State {
    /// The number of the last stored event seen here.
    head: u64,
    inboxes: Vec<Arc<Inbox>>,
    approvals: Vec<(Arc<PendingApproval>, oneshot::Sender<ApprovalEnd>)>,
    last_used: Instant,
}

impl State {
    fn announce_approvals(&self, inbox: &Inbox) {
        for (approval, _) in &self.approvals {
            inbox.push(self.head, Update::Hub(Tidings::ApprovalRequested(approval.clone())));
        }
    }
}

impl Feed {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        let state = State { head: 0, inboxes: Vec::new(), approvals: Vec::new(), last_used: Instant::now() };
        Self { state: Mutex::new(state), metrics, deleted: CancellationToken::new() }
    }

    pub fn observe(&self, event: &Event) {
        self.metrics.observe(event);
        let mut state = locked(&self.state);
        if let Some(seq) = event.seq {
            (state.head, state.last_used) = (seq, Instant::now());
            state.inboxes.iter().for_each(|inbox| inbox.changed.notify_one());
        } else if !state.inboxes.is_empty() {
            self.send(&state, &Update::Event(Arc::new(event.clone())));
        }
    }

    fn send(&self, state: &State, update: &Update) {
        for inbox in &state.inboxes {
            if inbox.overflows() {
                self.metrics.add(Counter::Lags, "", 1.0);
                inbox.push(state.head, Update::Hub(Tidings::Lagged));
                state.announce_approvals(inbox);
            }
            inbox.push(state.head, update.clone());
        }
    }

    pub fn join(&self) -> Arc<Inbox> {
        let (mut state, inbox) = (locked(&self.state), Arc::new(Inbox::default()));
        state.announce_approvals(&inbox);
        state.inboxes.push(inbox.clone());
        inbox
    }

    pub fn leave(&self, inbox: &Arc<Inbox>) {
        locked(&self.state).inboxes.retain(|other| !Arc::ptr_eq(other, inbox));
    }

    pub fn ask(&self, approval: PendingApproval) -> oneshot::Receiver<ApprovalEnd> {
        let (mut state, approval) = (locked(&self.state), Arc::new(approval));
        let (sender, answer) = oneshot::channel();
        self.send(&state, &Update::Hub(Tidings::ApprovalRequested(approval.clone())));
        state.approvals.push((approval, sender));
        answer
    }

    /// False if the approval is not pending.
    pub fn resolve(&self, id: &str, result: ApprovalEnd) -> bool {
        let mut state = locked(&self.state);
        let Some(position) = state.approvals.iter().position(|(approval, _)| approval.id == id) else {
            return false;
        };
        let (_, asker) = state.approvals.remove(position);
        self.send(&state, &Update::Hub(Tidings::ApprovalResolved { id: id.to_owned(), result }));
        asker.send(result).is_ok()
    }

    pub fn approvals(&self) -> Vec<Arc<PendingApproval>> {
        locked(&self.state).approvals.iter().map(|(approval, _)| approval.clone()).collect()
    }

    pub fn subscribers(&self) -> usize {
        locked(&self.state).inboxes.len()
    }

    pub fn head(&self) -> u64 {
        locked(&self.state).head
    }

    pub fn touch(&self) {
        locked(&self.state).last_used = Instant::now();
    }

    pub fn last_used(&self) -> Instant {
        locked(&self.state).last_used
    }
}
