//! Who is waiting, who is running, and who goes next. It does no I/O.

use std::collections::HashSet;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{Dispatch, DispatchStatus, Phase, SubmitError, Ticket};

/// The pause before an internal turn, in which like prompts join it and a person can go first.
pub const SETTLE_DELAY: Duration = Duration::from_millis(250);
/// How long a completed key is not run again.
pub const DEDUPE_WINDOW: Duration = Duration::from_secs(30);
/// Internal turns in a row, with no person's prompt between.
pub const MAX_CHAIN: u32 = 32;

pub struct Waiting {
    pub ticket: Ticket,
    pub abort: CancellationToken,
    pub since: Instant,
    pub result: watch::Sender<Option<Dispatch>>,
}

impl Waiting {
    pub fn new(ticket: Ticket, abort: CancellationToken) -> Self {
        Self { ticket, abort, since: Instant::now(), result: watch::Sender::new(None) }
    }

    /// The first result stands.
    pub fn settle(&self, dispatch: Dispatch) {
        self.result.send_if_modified(|result| result.is_none() && result.replace(dispatch).is_none());
    }

    pub fn key(&self) -> Option<&str> {
        self.ticket.wake.as_ref().map(|wake| wake.key.as_str())
    }
}

pub struct Queue {
    pub waiting: Vec<Waiting>,
    /// The running turn's id, and what aborts it. This is the session's busy state.
    pub running: Option<(String, CancellationToken)>,
    pub idle_since: Instant,
    pub chain: u32,
    /// Keys that completed within the window.
    completed: Vec<(String, Instant)>,
    /// Of every turn that has been accepted.
    pub ids: HashSet<String>,
    /// Nothing more is accepted or started.
    pub is_closing: bool,
}

pub enum Next {
    Run(Box<Waiting>),
    At(Instant),
    Nothing,
}

impl Queue {
    pub fn new() -> Self {
        let (waiting, completed, ids) = Default::default();
        Self {
            waiting,
            running: None,
            idle_since: Instant::now(),
            chain: 0,
            completed,
            ids,
            is_closing: false,
        }
    }

    /// A person's prompt, else the oldest internal one once it has settled. Without `is_autonomous`,
    /// only prompts whose caller is waiting in this process.
    pub fn next(&mut self, is_autonomous: bool) -> Next {
        let Some(position) = self.first(is_autonomous) else { return Next::Nothing };
        let Waiting { ticket, since, .. } = &self.waiting[position];
        let settled = self.idle_since.max(*since) + SETTLE_DELAY;
        if ticket.wake.is_some() && Instant::now() < settled {
            return Next::At(settled);
        }
        let next = self.waiting.remove(position);
        self.chain = if next.ticket.is_chained() { self.chain + 1 } else { 0 };
        self.running = Some((next.ticket.id.clone(), next.abort.clone()));
        Next::Run(Box::new(next))
    }

    pub fn first(&self, is_autonomous: bool) -> Option<usize> {
        let position = |wanted: &dyn Fn(&Ticket) -> bool| {
            self.waiting
                .iter()
                .position(|waiting| (is_autonomous || !waiting.ticket.is_stored) && wanted(&waiting.ticket))
        };
        position(&|ticket| ticket.wake.is_none()).or_else(|| position(&|ticket| !self.holds_back(ticket)))
    }

    fn holds_back(&self, ticket: &Ticket) -> bool {
        ticket.is_chained() && self.chain >= MAX_CHAIN
    }

    /// Tells those who wait on a chain at its limit that only a person can release them.
    pub fn defer_held_back(&self) -> bool {
        let held = self
            .waiting
            .iter()
            .filter(|waiting| self.holds_back(&waiting.ticket) && waiting.result.borrow().is_none());
        held.map(|waiting| waiting.settle(Dispatch::without_turn(DispatchStatus::Deferred, Phase::Queued)))
            .count()
            > 0
    }

    pub fn phase(&self, position: usize) -> Phase {
        let is_next = self.running.is_none() && self.first(true) == Some(position);
        if is_next && self.waiting[position].ticket.wake.is_some() { Phase::Settling } else { Phase::Queued }
    }

    pub fn ensure_new(&self, id: &str) -> Result<(), SubmitError> {
        if self.ids.contains(id) { Err(SubmitError::Duplicate(id.to_owned())) } else { Ok(()) }
    }

    pub fn position(&self, id: &str) -> Option<usize> {
        self.waiting.iter().position(|waiting| waiting.ticket.id == id)
    }

    pub fn has_just_completed(&self, key: &str) -> bool {
        self.completed.iter().any(|(completed, at)| completed == key && at.elapsed() < DEDUPE_WINDOW)
    }

    pub fn note_completed(&mut self, key: &str) {
        self.completed.retain(|(_, at)| at.elapsed() < DEDUPE_WINDOW);
        self.completed.push((key.to_owned(), Instant::now()));
    }
}
