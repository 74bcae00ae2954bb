//! A gate in front of scripted turns. A prompt `name 300` takes 300 ms; one that starts with `fail` fails.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::gate::{Gate, PastTurns, Prompt, QueuedPrompt, TurnRunner};
use bowline_core::PromptQueue;
use bowline_core::log::Entry;
use bowline_core::store::{
    DocumentId, DocumentKind, EntryPage, LogWriter, Page, RawDocument, SessionInfo, SessionPage,
    SessionQuery, Store, StoreError, fresh_id,
};
use bowline_core::{InternalPrompt, Submission, SubmitError};
use bowline_core::{Outcome, TaskError, TurnReport};

#[derive(Clone, Debug)]
pub struct FinishedTurn {
    pub prompt: String,
    pub from_ms: u64,
    pub until_ms: u64,
}

#[derive(Clone)]
pub struct Fixture {
    pub gate: Gate,
    pub store: Arc<MemoryStore>,
    pub ran: Arc<Mutex<Vec<FinishedTurn>>>,
    pub notices: Arc<Mutex<Vec<String>>>,
    epoch: Instant,
}

impl Fixture {
    pub async fn open() -> Self {
        Self::reopen(Arc::default(), PastTurns::default()).await
    }

    pub async fn reopen(store: Arc<MemoryStore>, past: PastTurns) -> Self {
        let gate = Gate::new(store.clone(), "session", Default::default());
        let fixture =
            Self { gate, store, ran: Arc::default(), notices: Arc::default(), epoch: Instant::now() };
        fixture.gate.open(fixture.clone(), past, true).await.unwrap();
        fixture
    }

    pub async fn try_person(&self, prompt: &str) -> Result<Submission, SubmitError> {
        let queued =
            QueuedPrompt { prompt: Prompt::Person(prompt.to_owned()), ..QueuedPrompt::resume(fresh_id()) };
        self.gate.submit(queued, CancellationToken::new()).await
    }

    pub async fn person(&self, prompt: &str) -> Submission {
        self.try_person(prompt).await.unwrap()
    }

    pub async fn wake(&self, prompt: InternalPrompt) -> Submission {
        self.gate.wake(prompt).await.unwrap()
    }

    pub fn now_ms(&self) -> u64 {
        self.epoch.elapsed().as_millis().try_into().unwrap()
    }

    /// Each turn as `prompt@start`.
    pub fn starts(&self) -> Vec<String> {
        self.ran.lock().unwrap().iter().map(|ran| format!("{}@{}", ran.prompt, ran.from_ms)).collect()
    }
}

#[async_trait]
impl TurnRunner for Fixture {
    async fn run(&mut self, queued: QueuedPrompt, abort: CancellationToken) -> Result<TurnReport, TaskError> {
        let prompt = queued.prompt.text().unwrap_or("resumed").to_owned();
        let from_ms = self.now_ms();
        let length = Duration::from_millis(prompt.rsplit(' ').next().unwrap().parse().unwrap_or(0));
        let work =
            tokio::time::timeout(queued.limits.time.unwrap_or(Duration::MAX), tokio::time::sleep(length));
        let outcome = match abort.run_until_cancelled(work).await {
            None => Outcome::Aborted,
            Some(Err(_)) => Outcome::LimitReached,
            Some(Ok(())) if prompt.starts_with("fail") => Outcome::Failed,
            Some(Ok(())) => Outcome::Completed,
        };
        self.ran.lock().unwrap().push(FinishedTurn { prompt, from_ms, until_ms: self.now_ms() });
        self.gate.delete_stored(&queued.id).await.unwrap();
        let mut report = bowline_core::unstarted_report("session", &queued.id);
        report.outcome = outcome;
        Ok(report)
    }

    async fn notify(&mut self, text: String) {
        self.notices.lock().unwrap().push(text);
    }

    async fn close(self) {}
}

/// The only part of a store that a gate uses.
#[derive(Default)]
pub struct MemoryStore {
    pub queue: Mutex<Vec<RawDocument>>,
    pub spent_ids: Mutex<Vec<RawDocument>>,
}

impl MemoryStore {
    fn documents_of(&self, kind: DocumentKind) -> MutexGuard<'_, Vec<RawDocument>> {
        if kind == DocumentKind::Queue { &self.queue } else { &self.spent_ids }.lock().unwrap()
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn write_raw_document(&self, id: DocumentId<'_>, body: Option<&str>) -> Result<(), StoreError> {
        tokio::task::yield_now().await;
        let mut all = self.documents_of(id.kind);
        let place = all.iter().position(|document| document.key == id.key).unwrap_or(all.len());
        all.retain(|document| document.key != id.key);
        if let Some(body) = body {
            all.insert(
                place,
                RawDocument { session: id.session.into(), key: id.key.into(), body: body.into() },
            );
        }
        Ok(())
    }

    async fn raw_documents(
        &self,
        kind: DocumentKind,
        _: Option<&str>,
    ) -> Result<Vec<RawDocument>, StoreError> {
        Ok(self.documents_of(kind).clone())
    }

    async fn move_workspace(&self, _: &str, _: &std::path::Path) -> Result<(), StoreError> {
        unreachable!()
    }

    async fn write_raw_document_if(
        &self,
        _: DocumentId<'_>,
        _: Option<&str>,
        _: Option<&str>,
    ) -> Result<bool, StoreError> {
        unreachable!()
    }

    async fn create(&self, _: &SessionInfo, _: &[Entry]) -> Result<(), StoreError> {
        unreachable!()
    }

    async fn find(&self, _: &str) -> Result<Option<SessionInfo>, StoreError> {
        unreachable!()
    }

    async fn sessions(&self, _: &SessionQuery, _: Page) -> Result<SessionPage, StoreError> {
        unreachable!()
    }

    async fn count_sessions(&self, _: &SessionQuery) -> Result<usize, StoreError> {
        unreachable!()
    }

    async fn raw_document(&self, _: DocumentId<'_>) -> Result<Option<String>, StoreError> {
        unreachable!()
    }

    async fn read_page(&self, _: &str, _: u64, _: usize, _: usize) -> Result<EntryPage, StoreError> {
        unreachable!()
    }

    async fn head(&self, _: &str) -> Result<u64, StoreError> {
        unreachable!()
    }

    async fn lock(&self, _: &str) -> Result<Box<dyn LogWriter>, StoreError> {
        unreachable!()
    }

    fn tokens(&self) -> &dyn bowline_core::store::Tokens {
        unreachable!()
    }

    fn cluster(&self) -> &dyn bowline_core::store::Cluster {
        unreachable!()
    }

    async fn is_locked(&self, _: &str) -> Result<bool, StoreError> {
        unreachable!()
    }

    async fn delete(&self, _: &str) -> Result<(), StoreError> {
        unreachable!()
    }
}
