//! The one way by which records reach a session's log, and their events reach observers.

use std::sync::Arc;

use bowline_core::EventKind;
use bowline_core::log::Record;
use bowline_core::store::StoreError;
use tracing::{debug, error};

use crate::config::SessionContext;
use crate::consult::StatusPublisher;
use crate::crashes::{Admission, is_progress};
use crate::log::Log;
use crate::outage::Retries;

/// Owns an open session's log. It redacts records, stores them, and only then reports them.
pub(crate) struct Recorder {
    session: Arc<SessionContext>,
    log: Log,
    status: StatusPublisher,
    /// Whether a write waits for a store that is full or locked. It is set during a stored prompt's turn, which
    /// nobody would start again. A caller who waits in this process gets the error at once.
    pub waits_for_store: bool,
    /// How the running turn holds others back.
    pub admission: Option<Admission>,
}

impl Recorder {
    pub fn new(session: Arc<SessionContext>, log: Log) -> Self {
        Self {
            session,
            status: StatusPublisher::new(log.entries()),
            log,
            waits_for_store: false,
            admission: None,
        }
    }

    pub fn log(&self) -> &Log {
        &self.log
    }

    /// Frees the memory of the log's entries, on a thread that may block.
    pub fn unload_log(&mut self) {
        let entries = self.log.unload();
        if !entries.is_empty() {
            debug!(session = %self.session.info.id, "took an idle session's log out of memory");
            tokio::task::spawn_blocking(|| drop(entries));
        }
    }

    pub async fn reload_log(&mut self) -> Result<(), StoreError> {
        self.log.reload(self.session.gate().store(), &self.session.info.id).await
    }

    pub fn into_log(self) -> Log {
        self.log
    }

    /// Stores all of the records or none, together with any spend that tools have reported since the last call.
    pub async fn record(&mut self, mut records: Vec<Record>) -> Result<(), StoreError> {
        let session = self.session.clone();
        for record in &mut records {
            session.secrets().redact_record(record);
            // Whatever a tool returns is outside text, and must not pass for a note from the runtime.
            if let Record::ToolResult(result) = record {
                result.text = bowline_core::text::escape_runtime_tags(&result.text);
            }
        }
        // Replies after a hidden round refer to it by the entry number that it is about to get, so nothing may be
        // inserted before it.
        let has_fixed_numbers = records.iter().any(|record| matches!(record, Record::Hidden(_)));
        let pending_spend = &session.config.pending_spend;
        let spend = if has_fixed_numbers { Vec::new() } else { pending_spend.drain_into(&mut records) };
        let head = self.log.head();
        let count_before = self.log.entries().len();
        if let Err(error) = self.append(records).await {
            error!(session = %session.info.id, %error, "could not append to the session's log");
            pending_spend.put_back(spend);
            return Err(error);
        }
        let entries = &self.log.entries()[count_before..];
        if let Some(admission) = &mut self.admission
            && entries.iter().any(|entry| is_progress(&entry.record))
        {
            admission.note_progress();
        }
        session.config.observers.trace_entries(entries);
        let background_jobs = session.gate().background().labels().len();
        self.status.publish(session.gate().store(), &session.info.id, entries, background_jobs).await;
        session.config.observers.emit_entries(self.log.entries(), head);
        Ok(())
    }

    async fn append(&mut self, records: Vec<Record>) -> Result<(), StoreError> {
        let mut added = self.log.next_entries(records);
        let mut retries = Retries::new(&self.session, self.log.lost());
        while let Err(error) = self.log.append(&mut added).await {
            if !self.waits_for_store {
                return Err(error);
            }
            retries.wait_after(error).await?;
        }
        retries.succeeded();
        Ok(())
    }

    /// Stores records between turns. There is no turn to fail, so an error is shown as a notice.
    pub async fn record_between_turns(&mut self, records: Vec<Record>) {
        if let Err(error) = self.record(records).await {
            self.session.config.observers.emit(EventKind::notice(error.to_string()));
        }
    }
}
