//! A session that this process is the writer of.

use std::sync::Arc;

use bowline_model::{Client, Model};
use tokio::sync::Mutex;

use crate::contract::Validators;
use crate::isolation::joined;
use crate::log::{Entry, Log, read_log};
use crate::store::{SessionInfo, Store, StoreError};
use crate::turn::Turn;
use crate::{Approver, Observer, Secrets, Shell, Task, TaskError, Tool, TurnReport};

/// What a session works with.
pub struct Equipment {
    pub system: String,
    pub client: Client,
    pub model: Model,
    /// Tried in order when the model before fails.
    pub fallbacks: Vec<Model>,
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
        Ok(Self(Arc::new(Shared { info, equipment, log })))
    }

    pub fn info(&self) -> &SessionInfo {
        &self.0.info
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
