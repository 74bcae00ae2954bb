//! Reporting what happens in a session.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bowline_core::log::Entry;
use bowline_core::{Event, EventKind, Observer, TraceSink, events_of};
use parking_lot::Mutex;
use tracing::error;

/// The receivers of a session's events and traces.
#[derive(Clone, Default)]
pub struct Observers {
    events: Option<Observer>,
    pub(crate) traces: Option<Arc<dyn TraceSink>>,
    /// The id of the turn that is running, which progress events are given.
    turn: Arc<Mutex<Option<String>>>,
}

impl Observers {
    pub fn new(events: Option<Observer>, traces: Option<Arc<dyn TraceSink>>) -> Self {
        Self { events, traces, turn: Arc::default() }
    }

    pub(crate) fn set_turn(&self, id: Option<String>) {
        *self.turn.lock() = id;
    }

    /// Reports a progress event, which is not stored.
    pub(crate) fn emit(&self, kind: EventKind) {
        if let Some(traces) = &self.traces {
            traces.on_progress(&kind);
        }
        self.send_progress(kind);
    }

    /// An observer that reports a subagent's events as this session's progress, if anyone is listening.
    pub(crate) fn relay(&self) -> Option<Observer> {
        self.events.as_ref()?;
        let observers = self.clone();
        Some(Arc::new(move |event: &Event| observers.send_progress(event.kind.clone())))
    }

    pub(crate) fn trace_entries(&self, entries: &[Entry]) {
        if let Some(traces) = &self.traces {
            traces.on_stored(entries);
        }
    }

    /// Reports the events of the log's entries that follow the entry `after`.
    pub(crate) fn emit_entries(&self, log: &[Entry], after: u64) {
        self.send(events_of(log, after));
    }

    fn send_progress(&self, kind: EventKind) {
        let mut event = Event::progress(kind);
        event.turn.clone_from(&self.turn.lock());
        self.send([event]);
    }

    fn send(&self, events: impl IntoIterator<Item = Event>) {
        let Some(observer) = &self.events else { return };
        for event in events {
            // The observer may be an embedding program's code, and its panic must not end the turn.
            if catch_unwind(AssertUnwindSafe(|| observer(&event))).is_err() {
                error!("an event observer panicked");
            }
        }
    }
}
