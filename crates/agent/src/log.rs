//! The log of an open session.

use bowline_core::log::{Entry, OpenTurn, Record};
use bowline_core::store::{ApiToken, LogWriter, Store, StoreError, read_log};
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use crate::dynamic_context::DynamicContext;

/// A session's log in memory, with the right to append to it. An entry is added here only after the store has
/// it.
pub struct Log {
    writer: Box<dyn LogWriter>,
    /// All of the entries, unless the log has been [unloaded](Self::unload).
    entries: Vec<Entry>,
    head: u64,
    open_turn: Option<OpenTurn>,
    dynamic_context: DynamicContext,
}

impl Log {
    /// Becomes the session's writer, and reads its whole log.
    pub async fn open(store: &dyn Store, id: &str) -> Result<Self, StoreError> {
        let writer = store.lock(id).await?;
        let entries = read_log(store, id).await?;
        let mut dynamic_context = DynamicContext::default();
        for entry in &entries {
            dynamic_context.advance(entry);
        }
        let head = entries.last().map_or(0, |entry| entry.seq);
        Ok(Self { writer, open_turn: OpenTurn::of(&entries), dynamic_context, entries, head })
    }

    /// Takes the entries out of memory. The log can still be appended to, but must be reloaded before it is read.
    pub fn unload(&mut self) -> Vec<Entry> {
        std::mem::take(&mut self.entries)
    }

    /// Reads the entries again, if they were unloaded.
    pub async fn reload(&mut self, store: &dyn Store, id: &str) -> Result<(), StoreError> {
        if (self.entries.len() as u64) < self.head {
            self.entries = read_log(store, id).await?;
            // Whatever follows is from a later writer, so this one's next append will be refused.
            self.entries.truncate(self.head as usize);
        }
        Ok(())
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The turn that has started and not finished.
    pub fn open_turn(&self) -> Option<&OpenTurn> {
        self.open_turn.as_ref()
    }

    /// Cancelled once this process is no longer the session's writer.
    pub(crate) fn lost(&self) -> CancellationToken {
        self.writer.lost()
    }

    /// The API token that pays for the session, if one does.
    pub(crate) async fn payer(&self) -> Result<Option<ApiToken>, StoreError> {
        self.writer.payer().await
    }

    pub(crate) async fn release(self) {
        self.writer.release().await;
    }

    pub(crate) fn dynamic_context(&self) -> &DynamicContext {
        &self.dynamic_context
    }

    /// The number of the last entry, or 0 if there is none.
    pub fn head(&self) -> u64 {
        self.head
    }

    /// The entries that would continue the log with these records.
    pub fn next_entries(&self, records: Vec<Record>) -> Vec<Entry> {
        let at = Timestamp::now();
        (self.head() + 1..).zip(records).map(|(seq, record)| Entry { seq, at, record }).collect()
    }

    /// Stores the entries and moves them into the log. If that fails, all of them stay in `added`.
    pub async fn append(&mut self, added: &mut Vec<Entry>) -> Result<(), StoreError> {
        if !added.is_empty() {
            self.writer.append(added).await?;
        }
        for entry in added.iter() {
            OpenTurn::advance(&mut self.open_turn, entry);
            self.dynamic_context.advance(entry);
            self.head = entry.seq;
        }
        self.entries.append(added);
        Ok(())
    }
}
