//! A session that this process is the writer of.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bowline_model::{Catalog, Client, Model};
use tokio::sync::Mutex;

use crate::contract::Validators;
use crate::isolation::joined;
use crate::log::{Entry, Log, Record, read_log};
use crate::store::{SessionInfo, Store, StoreError};
use crate::turn::Turn;
use crate::{Approver, Hook, HookEvent, Observer, Secrets, Shell, Task, TaskError, Tool, TurnReport};

/// What a session works with.
pub struct Equipment {
    pub system: String,
    pub client: Client,
    pub model: Model,
    /// Tried in order when the model before fails.
    pub fallbacks: Vec<Model>,
    /// Where a hook's choice of model is looked up.
    pub catalog: Arc<Catalog>,
    pub hooks: Vec<Arc<dyn Hook>>,
    pub tools: Vec<Arc<dyn Tool>>,
    pub validators: Validators,
    pub shell: Arc<dyn Shell>,
    pub approver: Option<Arc<dyn Approver>>,
    pub observer: Option<Observer>,
    pub secrets: Secrets,
}

impl Equipment {
    pub(crate) fn models(&self) -> impl Iterator<Item = &Model> {
        std::iter::once(&self.model).chain(&self.fallbacks)
    }
}

/// A conversation, open for writing until its last clone is dropped.
#[derive(Clone)]
pub struct Session(Arc<Shared>);

pub(crate) struct Shared {
    pub info: SessionInfo,
    pub equipment: Equipment,
    /// Whether SessionStart has run, and SessionEnd not yet.
    pub is_greeted: AtomicBool,
    /// Held for the whole of a turn, so turns never overlap.
    log: Mutex<Log>,
}

impl Session {
    /// Becomes the writer of a stored session.
    pub async fn open(
        store: &dyn Store,
        info: SessionInfo,
        equipment: Equipment,
    ) -> Result<Self, StoreError> {
        let log = Mutex::new(Log::open(store, &info.id).await?);
        Ok(Self(Arc::new(Shared { info, equipment, is_greeted: AtomicBool::new(false), log })))
    }

    pub fn info(&self) -> &SessionInfo {
        &self.0.info
    }

    /// Ends the session's context and tells its hooks, once the turns that are ahead have ended.
    pub async fn close(&self) -> Result<(), StoreError> {
        let log = &mut *self.0.log.lock().await;
        if !self.0.is_greeted.swap(false, Ordering::Relaxed) {
            return Ok(());
        }
        let answers =
            self.0.consult(&HookEvent::SessionEnd { reason: "other".to_owned() }, log.entries()).await;
        let mut records: Vec<_> = answers.iter().flat_map(|answer| answer.notices()).collect();
        // A turn that a failing store left open keeps its context, like one that crashed.
        records.extend((!log.context().is_empty() && log.open_turn().is_none()).then_some(Record::Closed));
        self.0.record(log, records).await
    }

    /// Runs one turn, after any that are ahead of it. Dropping the future aborts the turn.
    pub async fn run(&self, task: Task) -> Result<TurnReport, TaskError> {
        let mut task = task;
        task.abort = task.abort.child_token();
        let _abort_on_drop = task.abort.clone().drop_guard();
        let shared = self.0.clone();
        // A task of its own, so that the turn reaches its exit even when the caller has gone.
        joined(tokio::spawn(async move { Turn::run(&shared, &mut *shared.log.lock().await, task).await }))
            .await
    }
}

/// Copies a session, as it stands, under a new id.
pub async fn fork(
    store: &dyn Store,
    source: &SessionInfo,
    name: Option<String>,
) -> Result<SessionInfo, StoreError> {
    let entries: Vec<Entry> = read_log(store, &source.id).await?;
    let copy = SessionInfo::new(name, &source.workspace)?;
    store.create(&copy, &entries).await?;
    Ok(copy)
}
