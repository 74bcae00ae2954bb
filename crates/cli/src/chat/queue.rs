//! The bounded queue from a session to the chat. A turn never waits for the screen, so when the screen falls behind,
//! events are left out: streamed text first, and a turn's outcome last.

use bowline_core::{Event, EventKind};
use tokio::sync::mpsc;

use super::SessionMessage;

const CAPACITY: usize = 4096;
/// Streamed text needs this much room left. Leaving it out loses nothing, because the reply repeats it.
const ROOM_FOR_DELTAS: usize = CAPACITY / 2;
/// Any other event needs this much room left, except an outcome.
const ROOM_FOR_EVENTS: usize = 256;

pub fn channel() -> (mpsc::Sender<SessionMessage>, mpsc::Receiver<SessionMessage>) {
    mpsc::channel(CAPACITY)
}

/// Puts one session's events in the queue.
pub struct EventSender {
    messages: mpsc::Sender<SessionMessage>,
    /// Set from the first piece of a reply that is left out until the reply ends, so that what is shown has no gap.
    is_skipping_deltas: bool,
    /// How many events have been left out that the person has not been told of.
    skipped: usize,
}

impl EventSender {
    pub fn new(messages: mpsc::Sender<SessionMessage>) -> Self {
        Self { messages, is_skipping_deltas: false, skipped: 0 }
    }

    pub fn send(&mut self, event: &Event) {
        let room = self.messages.capacity();
        match event.kind {
            EventKind::TextDelta { .. } | EventKind::ReasoningDelta { .. } => {
                self.is_skipping_deltas |= room < ROOM_FOR_DELTAS;
                if self.is_skipping_deltas {
                    return;
                }
            }
            EventKind::TurnFinished(_) => {}
            _ if room < ROOM_FOR_EVENTS => return self.skipped += 1,
            EventKind::RequestStarted { .. } | EventKind::Retrying { .. } => self.is_skipping_deltas = false,
            _ => {}
        }
        if let skipped @ 1.. = std::mem::take(&mut self.skipped) {
            let text =
                format!("the screen fell behind by {skipped} events; `bowline sessions show` prints them");
            self.push(Event::progress(EventKind::notice(text)));
        }
        self.push(event.clone());
    }

    fn push(&mut self, event: Event) {
        if self.messages.try_send(SessionMessage::Event(event)).is_err() {
            self.skipped += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_screen_that_reads_nothing_gets_text_without_a_gap_and_the_outcome() {
        let (messages, mut unread) = channel();
        let mut sender = EventSender::new(messages);
        let delta = Event::progress(EventKind::text_delta("x".into()));
        (0..2 * CAPACITY).for_each(|_| sender.send(&delta));
        let shown = unread.len();
        while unread.try_recv().is_ok() {}
        sender.send(&delta);
        assert_eq!((shown, unread.len()), (CAPACITY - ROOM_FOR_DELTAS + 1, 0));

        (0..2 * CAPACITY).for_each(|_| sender.send(&Event::progress(EventKind::verifying())));
        sender
            .send(&Event::progress(EventKind::TurnFinished(bowline_core::unstarted_report("s", "t").into())));
        let mut kinds = Vec::new();
        while let Ok(SessionMessage::Event(event)) = unread.try_recv() {
            kinds.push(event.kind);
        }
        assert!(matches!(kinds[..], [.., EventKind::Notice { .. }, EventKind::TurnFinished(_)]));
    }
}
