//! The gate: the queue in front of a session.
//!
//! Every prompt waits here for its turn, whether it comes from a person or from the runtime. One worker task takes
//! them out, so two turns never overlap. This file accepts and aborts prompts, [`queue`] decides their order, and
//! [`worker`] runs them.

mod queue;
mod queued_prompt;
#[cfg(test)]
mod tests;
mod worker;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use bowline_core::panics::{blocking, joined};
use bowline_core::store::{Store, StoreError, fresh_id};
use bowline_core::{
    Activity, BackgroundWork, BackgroundWorkSet, Dispatch, DispatchStatus, InternalPrompt, Limits, Phase,
    PromptQueue, Requirements, Secrets, Submission, SubmitError, TaskError, Waker, text,
};
pub(crate) use queue::MAX_INTERNAL_IN_A_ROW;
use queue::{Queue, Waiting};
pub use queued_prompt::QueuedPrompt;
pub(crate) use queued_prompt::{COMPACT_PROMPT, PARENT_SOURCE, Prompt};
use queued_prompt::{SpentId, WakeUp};
use tokio::sync::{Mutex, Notify};
use tokio_util::sync::CancellationToken;
use tracing::warn;
pub(crate) use worker::{PastTurns, TurnRunner};

/// The longest text of an internal prompt.
const MAX_INTERNAL_BYTES: usize = 64 * 1024;
/// The longest source of an internal prompt, and the longest label of background work.
const MAX_LABEL_BYTES: usize = 200;
/// A longer prompt is searched for secrets on a thread that may block.
const MAX_INLINE_REDACTION_BYTES: usize = 64 * 1024;

/// The queue of one session. Clones share it.
#[derive(Clone)]
pub struct Gate(Arc<GateState>);

struct GateState {
    store: Arc<dyn Store>,
    session: String,
    secrets: Secrets,
    /// The lock is held while a prompt is written to the store, so that the store and the queue always agree.
    queue: Mutex<Queue>,
    queue_changed: Notify,
    prompt_added: Notify,
    background: BackgroundWorkSet,
    /// Cancelled when no further prompt may be accepted or started.
    closing: CancellationToken,
    /// Cancelled when the gate is closing, and the running turn has had its time to end.
    past_grace: CancellationToken,
    /// Cancelled when the worker has ended and released the session's lock.
    closed: CancellationToken,
    /// Cancelled when this process stops being the session's writer. It is set when the gate opens.
    lost: OnceLock<CancellationToken>,
    is_handing_over: AtomicBool,
}

impl Gate {
    /// A gate that runs nothing until its session opens it.
    pub fn new(store: Arc<dyn Store>, session: &str, secrets: Secrets) -> Self {
        Self(Arc::new(GateState {
            store,
            session: session.to_owned(),
            secrets,
            queue: Mutex::new(Queue::new()),
            queue_changed: Notify::new(),
            prompt_added: Notify::new(),
            background: BackgroundWorkSet::default(),
            closing: CancellationToken::new(),
            past_grace: CancellationToken::new(),
            closed: CancellationToken::new(),
            lost: OnceLock::new(),
            is_handing_over: AtomicBool::new(false),
        }))
    }

    /// A handle that can queue internal prompts, but not a person's.
    pub fn waker(&self) -> Waker {
        Waker::new(&self.0.session, self.0.store.clone(), self.0.secrets.clone(), Arc::new(self.clone()))
    }

    pub(crate) fn session(&self) -> &str {
        &self.0.session
    }

    pub(crate) fn store(&self) -> &dyn Store {
        &*self.0.store
    }

    pub(crate) fn shared_store(&self) -> Arc<dyn Store> {
        self.0.store.clone()
    }

    pub(crate) fn secrets(&self) -> &Secrets {
        &self.0.secrets
    }

    pub(crate) fn background(&self) -> &BackgroundWorkSet {
        &self.0.background
    }

    pub(crate) fn is_closing(&self) -> bool {
        self.0.closing.is_cancelled()
    }

    /// Resolves once no further prompt may start.
    pub(crate) async fn closing(&self) {
        self.0.closing.cancelled().await;
    }

    /// Resolves once the gate is closing, and the running turn has had its time to end.
    pub(crate) async fn past_grace(&self) {
        self.0.past_grace.cancelled().await;
    }

    pub(crate) async fn activity(&self) -> Activity {
        let queue = self.0.queue.lock().await;
        let mut activity = Activity::default();
        activity.running = queue.running.as_ref().map(|running| running.id.clone());
        activity.queued = queue.pending().map(|queued| queued.id.clone()).collect();
        activity.background = self.0.background.labels();
        activity
    }

    /// Queues a prompt. If its `is_stored` is set, it is saved in the store first.
    pub(crate) async fn submit(
        &self,
        mut queued: QueuedPrompt,
        abort: CancellationToken,
    ) -> Result<Submission, SubmitError> {
        if let Prompt::Person(text) | Prompt::Parent(text) = &mut queued.prompt {
            *text = self.redacted(std::mem::take(text)).await;
        }
        let gate = self.clone();
        // In a task of its own, a caller that leaves halfway cannot leave a prompt stored but not queued.
        joined(tokio::spawn(async move { gate.enqueue(Waiting::new(queued, abort)).await })).await
    }

    /// Queues an internal prompt whose turn has the requirements and the limits that a person set for it.
    pub(crate) async fn wake_for_task(
        &self,
        prompt: InternalPrompt,
        requirements: Requirements,
        limits: Limits,
    ) -> Result<Submission, SubmitError> {
        let queued =
            QueuedPrompt { requirements, limits, ..queued_internal_prompt(prompt, &self.0.secrets)? };
        self.submit(queued, CancellationToken::new()).await
    }

    async fn redacted(&self, mut text: String) -> String {
        let is_short = text.len() <= MAX_INLINE_REDACTION_BYTES;
        let secrets = self.0.secrets.clone();
        let redact = move || {
            secrets.redact(&mut text);
            text
        };
        if is_short { redact() } else { blocking(redact).await }
    }

    async fn enqueue(&self, mut new: Waiting) -> Result<Submission, SubmitError> {
        let mut queue = self.0.queue.lock().await;
        queue.ensure_new_id(&new.queued.id)?;
        if let Prompt::Internal(text, WakeUp { key, .. }) = &new.queued.prompt {
            // A duplicate that is already waiting takes the newer text, and both submitters get its result.
            if let Some(duplicate) = queue.with_key(key) {
                let mut updated = duplicate.queued.clone();
                if let Prompt::Internal(old_text, _) = &mut updated.prompt {
                    old_text.clone_from(text);
                }
                self.put_stored(&updated).await?;
                duplicate.queued = updated;
                let submission = self.submission(duplicate);
                self.spend_id(&mut queue, &new.queued).await?;
                return Ok(submission);
            }
            if queue.has_just_completed(key) {
                self.spend_id(&mut queue, &new.queued).await?;
                new.settle(Dispatch::without_turn(DispatchStatus::Deduped, Phase::Queued));
                return Ok(self.submission(&new));
            }
        }
        if self.is_closing() {
            return Err(SubmitError::Closed);
        }
        queue.ensure_room_for(&new.queued.prompt)?;
        new.queued.queued_at = queue.running.is_some().then(jiff::Timestamp::now);
        if new.queued.is_stored {
            self.put_stored(&new.queued).await?;
        }
        let submission = self.submission(&new);
        queue.known_ids.insert(new.queued.id.clone());
        queue.waiting.push(new);
        self.0.prompt_added.notify_waiters();
        self.0.queue_changed.notify_one();
        Ok(submission)
    }

    /// Makes the session refuse a wake-up's chosen id from now on, although the wake-up gets no turn of its own.
    async fn spend_id(&self, queue: &mut Queue, queued: &QueuedPrompt) -> Result<(), StoreError> {
        if queued.prompt.has_chosen_id() {
            self.store_spent_id(&queued.id).await?;
            queue.known_ids.insert(queued.id.clone());
        }
        Ok(())
    }

    async fn store_spent_id(&self, id: &str) -> Result<(), StoreError> {
        self.0.store.put_document(&self.0.session, id, &SpentId).await
    }

    /// Removes a stored wake-up that will never run.
    async fn discard_stored(&self, queued: &QueuedPrompt) -> Result<(), StoreError> {
        if queued.prompt.has_chosen_id() {
            self.store_spent_id(&queued.id).await?;
        }
        self.delete_stored(&queued.id).await
    }

    fn submission(&self, waiting: &Waiting) -> Submission {
        Submission::new(waiting.queued.id.clone(), Arc::new(self.clone()), waiting.result.subscribe())
    }

    /// Aborts one turn. With `None`, aborts the running turn, all that wait, and background subagents. Returns false
    /// if there was nothing to abort. An error means that a prompt could still run after a restart.
    pub(crate) async fn abort(&self, turn: Option<&str>) -> Result<bool, StoreError> {
        let mut queue = self.0.queue.lock().await;
        let is_selected = |id: &str| turn.is_none_or(|turn| turn == id);
        let mut found = false;
        let mut to_mark = None;
        if let Some(running) = queue.running.as_mut().filter(|running| is_selected(&running.id)) {
            running.abort.cancel();
            found = true;
            to_mark = running.stored.as_mut().map(|queued| {
                queued.is_aborted = true;
                queued.clone()
            });
        }
        if turn.is_none() {
            found |= self.0.background.abort();
        }
        let waiting: Vec<_> = queue
            .waiting
            .iter()
            .map(|waiting| waiting.queued.id.clone())
            .filter(|id| is_selected(id))
            .collect();
        found |= queue.pending().any(|queued| is_selected(&queued.id));
        // The process may die before the running turn has logged its outcome.
        let mut stored = match &to_mark {
            Some(queued) => self.put_stored(queued).await.map(|()| found),
            None => Ok(found),
        };
        // Those that are aborted already are stored again, in case that failed the first time.
        for id in &waiting {
            if let Err(error) =
                self.try_settling(&mut queue, id, DispatchStatus::Aborted, stored.is_ok()).await
            {
                stored = Err(error);
            }
        }
        stored
    }

    /// Gives a waiting prompt its result at once, and makes sure that it never runs.
    async fn settle_without_running(&self, queue: &mut Queue, id: &str, status: DispatchStatus) {
        if let Err(error) = self.try_settling(queue, id, status, true).await {
            warn!(session = %self.0.session, turn = id, %error, "a withdrawn prompt is still stored, and may run after a restart");
        }
    }

    /// This process will not run the prompt, even if the store fails or is not tried.
    async fn try_settling(
        &self,
        queue: &mut Queue,
        id: &str,
        status: DispatchStatus,
        is_store_usable: bool,
    ) -> Result<(), StoreError> {
        let Some(position) = queue.position(id) else { return Ok(()) };
        let dispatch = Dispatch::without_turn(status, queue.phase(position));
        let waiting = &mut queue.waiting[position];
        // A person's stored prompt stays in the queue, marked as aborted, so that its outcome reaches the log.
        let stays = waiting.queued.is_stored && !waiting.queued.prompt.is_internal();
        waiting.queued.is_aborted = stays;
        let written = if !waiting.queued.is_stored || !is_store_usable {
            Ok(())
        } else if stays {
            self.put_stored(&waiting.queued).await
        } else {
            self.discard_stored(&waiting.queued).await
        };
        waiting.settle(dispatch);
        if !stays {
            queue.waiting.remove(position);
        }
        self.0.queue_changed.notify_one();
        written
    }

    /// Whether [`take_wake_ups`](Self::take_wake_ups) would return any.
    pub(crate) async fn has_wake_ups(&self) -> bool {
        self.0.queue.lock().await.pending().any(|queued| queued.prompt.is_unrequested())
    }

    /// The waiting internal prompts that a running turn may answer itself. One that a person arranged is left out,
    /// because it gets a turn of its own. They stay in the queue until they are marked as delivered, and a duplicate
    /// that arrives meanwhile is queued by itself, so that its newer text is not lost.
    pub(crate) async fn take_wake_ups(&self) -> Vec<QueuedPrompt> {
        let mut queue = self.0.queue.lock().await;
        let mut taken = Vec::new();
        for waiting in queue.waiting.iter_mut().filter(|waiting| waiting.queued.prompt.is_unrequested()) {
            waiting.is_taken = true;
            taken.push(waiting.queued.clone());
        }
        taken
    }

    /// The ids and texts of the waiting prompts that are to join the running turn.
    pub(crate) async fn interjections(&self) -> Vec<(String, String)> {
        let queue = self.0.queue.lock().await;
        let joining = queue.pending().filter(|queued| queued.interjects);
        joining.filter_map(|queued| Some((queued.id.clone(), queued.text()?.to_owned()))).collect()
    }

    /// Resolves when the next prompt is queued.
    pub(crate) fn prompt_added(&self) -> impl Future<Output = ()> {
        self.0.prompt_added.notified()
    }

    /// Settles a prompt that the running turn has put in its own log.
    pub(crate) async fn mark_delivered(&self, id: &str) {
        let mut queue = self.0.queue.lock().await;
        if let Some(position) = queue.position(id) {
            let waiting = queue.waiting.remove(position);
            if let Some(key) = waiting.queued.prompt.key() {
                queue.mark_completed(key);
            }
            waiting.settle(Dispatch::without_turn(DispatchStatus::Completed, Phase::Running));
        }
        if let Err(error) = self.delete_stored(id).await {
            // It will not run again: the next writer finds its id in the log, and deletes it then.
            warn!(session = %self.0.session, turn = id, %error, "could not delete a delivered prompt");
        }
    }

    async fn put_stored(&self, queued: &QueuedPrompt) -> Result<(), StoreError> {
        self.0.store.put_document(&self.0.session, &queued.id, queued).await
    }

    pub(crate) async fn delete_stored(&self, id: &str) -> Result<(), StoreError> {
        self.0.store.remove_document::<QueuedPrompt>(&self.0.session, id).await
    }
}

#[async_trait]
impl PromptQueue for Gate {
    async fn wake(&self, prompt: InternalPrompt) -> Result<Submission, SubmitError> {
        let wait_timeout = prompt.wait_timeout;
        let submission =
            self.submit(queued_internal_prompt(prompt, &self.0.secrets)?, CancellationToken::new()).await?;
        if let Some(timeout) = wait_timeout {
            let waiting = submission.clone();
            let gate = self.clone();
            tokio::spawn(async move {
                if tokio::time::timeout(timeout, waiting.settled()).await.is_err() {
                    let mut queue = gate.0.queue.lock().await;
                    gate.settle_without_running(&mut queue, waiting.id(), DispatchStatus::TimedOut).await;
                }
            });
        }
        Ok(submission)
    }

    async fn withdraw(&self, turn: &str) {
        let mut queue = self.0.queue.lock().await;
        self.settle_without_running(&mut queue, turn, DispatchStatus::Aborted).await;
    }

    async fn abort_turn(&self, turn: &str) {
        if let Err(error) = self.abort(Some(turn)).await {
            warn!(session = %self.0.session, turn, %error, "an aborted prompt is still stored, and may run after a restart");
        }
    }

    fn start_background_work(&self, label: String) -> BackgroundWork {
        self.0.background.start(text::head(&label, MAX_LABEL_BYTES).into_owned(), self.0.closed.child_token())
    }
}

fn queued_internal_prompt(prompt: InternalPrompt, secrets: &Secrets) -> Result<QueuedPrompt, TaskError> {
    let InternalPrompt { source, mut text, key, id, turn_timeout, is_standing_order, .. } = prompt;
    if text.trim().is_empty() {
        return Err(TaskError::EmptyPrompt);
    }
    secrets.redact(&mut text);
    let key = key.or_else(|| id.clone()).unwrap_or_else(|| {
        let words: Vec<_> = text.split_whitespace().collect();
        format!("{source}\0{}", words.join(" ").to_lowercase())
    });
    let wake_up = WakeUp {
        source: text::head(&source, MAX_LABEL_BYTES).into_owned(),
        key: blake3::hash(key.as_bytes()).to_hex().to_string(),
        is_standing_order,
        has_chosen_id: id.is_some(),
    };
    Ok(QueuedPrompt {
        id: id.unwrap_or_else(fresh_id),
        prompt: Prompt::Internal(text::head(&text, MAX_INTERNAL_BYTES).into_owned(), wake_up),
        requirements: Requirements::default(),
        limits: Limits { time: turn_timeout, ..Limits::default() },
        is_aborted: false,
        queued_at: None,
        interjects: false,
        is_stored: true,
        is_inherited: false,
    })
}
