//! One subscriber's view of a session: stored events from the log, merged with transient updates from the feed.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bowline_core::EventReader;
use bowline_core::log::Entry;
use bowline_core::store::{Store, StoreError, event_reader_after};
use tokio_util::sync::CancellationToken;

use super::directory::{PAGE_BYTES, PAGE_ENTRIES};
use super::inbox::Inbox;
use super::slot::SlotGuard;
use super::update::Update;

/// How often the log is read while no writer reports its progress. A writer such as `bowline run` never does.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Gives every stored event once and in order, with the transient updates in their places between them.
/// While it lasts, an open session stays open.
pub struct Subscription {
    store: Arc<dyn Store>,
    slot: SlotGuard,
    inbox: Arc<Inbox>,
    hub_closed: CancellationToken,
    /// Whether a session that is open here can pass to another node, after which the log must be polled.
    can_change_writer: bool,
    /// The number of the last entry that was given or skipped. Not every entry is an event.
    cursor: u64,
    /// The number of the last entry that was given.
    last_given: u64,
    page: VecDeque<Entry>,
    /// Knows the turn that is open at the cursor. It is `None` until the first call to [`Self::next`].
    reader: Option<EventReader>,
    /// Whether the log may hold entries that the feed does not know of.
    must_read: bool,
    /// Whether the hub has shut down, so that the subscription ends once it has caught up.
    is_ending: bool,
}

impl Subscription {
    pub(super) fn new(
        store: Arc<dyn Store>,
        slot: SlotGuard,
        hub_closed: CancellationToken,
        can_change_writer: bool,
        after: u64,
    ) -> Self {
        Self {
            store,
            inbox: slot.feed.subscribe(),
            slot,
            hub_closed,
            can_change_writer,
            cursor: after,
            last_given: after,
            page: VecDeque::new(),
            reader: None,
            must_read: true,
            is_ending: false,
        }
    }

    /// The id of the session that is followed.
    pub fn session(&self) -> &str {
        &self.slot.id
    }

    /// The id of the turn that is open after the last update that was given.
    pub fn turn(&self) -> Option<&str> {
        self.reader.as_ref()?.turn()
    }

    /// Returns `None` once the session is deleted or the hub has shut down. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Option<Update>, StoreError> {
        if self.reader.is_none() {
            match event_reader_after(&*self.store, &self.slot.id, self.cursor).await {
                Err(StoreError::NotFound(_)) => return Ok(None),
                reader => self.reader = Some(reader?),
            }
        }
        while !self.slot.feed.deleted.is_cancelled() {
            if let Some(queued) = self.inbox.pop(self.cursor) {
                let is_outdated = queued.is_remote && queued.after < self.last_given;
                if !is_outdated {
                    return Ok(Some(queued.update));
                }
            } else if let Some(entry) = self.page.pop_front() {
                self.cursor = entry.seq;
                if let Some(event) = self.reader.get_or_insert_default().read(&entry) {
                    self.last_given = entry.seq;
                    return Ok(Some(Update::Event(Arc::new(event))));
                }
            } else if self.must_read || self.cursor < self.slot.feed.head() {
                match self.read_page().await {
                    Err(StoreError::NotFound(_)) => break,
                    result => result?,
                }
            } else if self.is_ending {
                break;
            } else {
                self.wait_for_change().await;
            }
        }
        Ok(None)
    }

    async fn read_page(&mut self) -> Result<(), StoreError> {
        // Read no further than the feed has come, so that the updates that it has yet to bring keep their places.
        let known = self.slot.feed.head().saturating_sub(self.cursor).min(PAGE_ENTRIES as u64) as usize;
        let limit = if self.must_read { PAGE_ENTRIES } else { known };
        let page = self.store.read_page(&self.slot.id, self.cursor, limit, PAGE_BYTES).await?;
        self.page = page.entries.into();
        if !self.must_read && self.page.is_empty() {
            let cause = "the store has lost it".to_owned();
            return Err(StoreError::BadEntry { session: self.slot.id.clone(), seq: self.cursor + 1, cause });
        }
        self.must_read &= page.is_full;
        Ok(())
    }

    async fn wait_for_change(&mut self) {
        let slot = &self.slot;
        tokio::select! {
            () = self.inbox.changed.notified() => {}
            () = slot.feed.deleted.cancelled() => {}
            () = self.hub_closed.cancelled() => self.is_ending = true,
            () = tokio::time::sleep(POLL_INTERVAL), if !slot.is_writer() || self.can_change_writer => {
                self.must_read = !slot.is_writer() && !slot.feed.has_live_remote_writer();
            }
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.slot.feed.unsubscribe(&self.inbox);
    }
}
