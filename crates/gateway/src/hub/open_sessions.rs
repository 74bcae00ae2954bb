//! The sessions that this process is the writer of: opening them on demand, running commands, and closing them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bowline_core::store::{SessionInfo, StoreError};
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tracing::{debug, error, warn};

use super::HubOptions;
use super::approvals::FeedApprover;
use super::command::{Accepted, CommandOutput, LiveStatus, SessionCommand};
use super::directory::SessionDirectory;
use super::feed::Feed;
use super::peers::{Message, Peers};
use super::slot::{OpenSession, Slot, SlotGuard};
use super::subscription::Subscription;
use super::update::{AnswerOutcome, PendingApproval};
use crate::backend::{Backend, OpenOptions};
use crate::error::HubError;
use crate::metrics::{Gauges, Metrics};

/// How often idle and lost sessions are closed.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// How long a command that opens no session waits for one that is opening or closing here.
const TRANSITION_TIMEOUT: Duration = Duration::from_secs(1);

pub struct OpenSessions {
    backend: Backend,
    directory: Arc<SessionDirectory>,
    peers: Arc<Peers>,
    metrics: Arc<Metrics>,
    options: HubOptions,
    /// By session id.
    slots: Mutex<HashMap<String, Arc<Slot>>>,
    /// Each open session holds one permit.
    capacity: Arc<Semaphore>,
    closing: CancellationToken,
    closed: CancellationToken,
}

impl OpenSessions {
    /// Also starts the task that closes idle sessions.
    pub(super) fn start(
        backend: Backend,
        directory: Arc<SessionDirectory>,
        peers: Arc<Peers>,
        metrics: Arc<Metrics>,
        options: HubOptions,
    ) -> Arc<Self> {
        let sessions = Arc::new(Self {
            backend,
            directory,
            peers,
            metrics,
            capacity: Arc::new(Semaphore::new(options.max_open)),
            options,
            slots: Mutex::default(),
            closing: CancellationToken::new(),
            closed: CancellationToken::new(),
        });
        tokio::spawn(sessions.clone().keep_sweeping());
        sessions
    }

    /// Runs a command in this process. Fails with [`StoreError::Busy`] if another process is the session's writer.
    pub(super) async fn execute(
        self: &Arc<Self>,
        info: &SessionInfo,
        command: SessionCommand,
    ) -> Result<CommandOutput, HubError> {
        match command {
            SessionCommand::Open => {
                let (open, _guard) = self.open(info).await?;
                Ok(CommandOutput::Opened(open.startup))
            }
            SessionCommand::Submit(task) => {
                let (open, guard) = self.open(info).await?;
                let after = guard.feed.head();
                let submission = Some(open.session.submit(task.into_task()).await?);
                Ok(CommandOutput::Submitted(Accepted { after, submission }))
            }
            SessionCommand::Abort(turn) => {
                let (open, _guard) = self.open(info).await?;
                let aborted = open.session.abort(turn.as_deref()).await?;
                // Without the lease the abort was not stored, and the next writer would resume the turn.
                if open.session.is_lost() {
                    return Err(StoreError::LeaseLost(info.id.clone()).into());
                }
                Ok(CommandOutput::Aborted(aborted))
            }
            SessionCommand::Answer { approval, end } => {
                self.ensure_no_other_writer(&info.id).await?;
                Ok(CommandOutput::Answered(match self.slot(&info.id) {
                    Some(slot) if slot.is_writer() => slot.feed.resolve_approval(&approval, end),
                    _ => AnswerOutcome::NotPending,
                }))
            }
            SessionCommand::Status => {
                self.ensure_no_other_writer(&info.id).await?;
                if let Some(status) = self.status(&info.id).await {
                    return Ok(CommandOutput::Status(status));
                }
                // A session that is not open, or cannot be opened, may still have prompts that wait.
                let stored =
                    self.backend.store().documents::<bowline_agent::QueuedPrompt>(Some(&info.id)).await?;
                let mut status = LiveStatus::default();
                status.activity.queued = stored.into_iter().map(|stored| stored.key).collect();
                Ok(CommandOutput::Status(status))
            }
            SessionCommand::Judge(prompt) => {
                let (open, _guard) = self.open(info).await?;
                Ok(CommandOutput::Judged(open.session.objection_to(&prompt).await?))
            }
            SessionCommand::Delete => {
                self.delete(&info.id).await?;
                self.backend.forget_snapshots(info).await;
                Ok(CommandOutput::Deleted)
            }
        }
    }

    /// Follows a session's events after the entry `after`, or with 0 from its start. This does not open the session.
    pub fn subscribe(&self, id: &str, after: u64) -> Subscription {
        let guard = self.guard(id);
        if !guard.is_writer() {
            self.peers.send(&Message::Watching(vec![id.to_owned()]));
        }
        Subscription::new(self.backend.store().clone(), guard, self.closed.clone(), self.peers.exist(), after)
    }

    /// The approvals that a session waits for, oldest first. They are known if it is open or has a subscriber here.
    pub fn approvals(&self, id: &str) -> Vec<Arc<PendingApproval>> {
        self.slot(id).map(|slot| slot.feed.approvals()).unwrap_or_default()
    }

    pub async fn gauges(&self) -> Gauges {
        let mut gauges = Gauges { sessions_open_limit: self.options.max_open, ..Gauges::default() };
        for slot in self.slots() {
            gauges.subscribers += slot.feed.subscribers();
            if let Some(status) = self.status(&slot.id).await {
                gauges.sessions_open += 1;
                gauges.turns_running += usize::from(status.activity.running.is_some());
                gauges.turns_queued += status.activity.queued.len();
                gauges.approvals_pending += status.approvals.len();
            }
        }
        gauges
    }

    /// What a session is doing, if this process is its writer.
    async fn status(&self, id: &str) -> Option<LiveStatus> {
        let slot = self.slot(id)?;
        let activity = slot.session()?.activity().await;
        Some(LiveStatus { activity, approvals: slot.feed.approvals() })
    }

    pub(super) fn slot(&self, id: &str) -> Option<Arc<Slot>> {
        self.slots.lock().get(id).cloned()
    }

    pub(super) fn slots(&self) -> Vec<Arc<Slot>> {
        self.slots.lock().values().cloned().collect()
    }

    /// Guards a session's slot, which is made if there is none.
    pub(super) fn guard(&self, id: &str) -> SlotGuard {
        let new_slot = || Arc::new(Slot::new(id, Feed::new(id, self.metrics.clone(), self.peers.clone())));
        SlotGuard::new(self.slots.lock().entry(id.to_owned()).or_insert_with(new_slot).clone())
    }

    async fn ensure_no_other_writer(&self, id: &str) -> Result<(), HubError> {
        let is_ours = || self.slot(id).is_some_and(|slot| slot.is_writer());
        let is_foreign =
            async || Ok::<_, HubError>(!is_ours() && self.backend.store().is_locked(id).await? && !is_ours());
        if !is_foreign().await? {
            return Ok(());
        }
        // The lock may be this process's own, if it is opening or deleting the session. Let it finish, and look again.
        if let Some(slot) = self.slot(id)
            && tokio::time::timeout(TRANSITION_TIMEOUT, slot.transition.lock()).await.is_ok()
            && !is_foreign().await?
        {
            return Ok(());
        }
        Err(StoreError::Busy(id.to_owned()).into())
    }

    /// Returns the session, and opens it first if need be. Fails if another process is its writer.
    pub(super) async fn open(
        self: &Arc<Self>,
        info: &SessionInfo,
    ) -> Result<(OpenSession, SlotGuard), HubError> {
        let sessions = self.clone();
        let info = info.clone();
        let guard = self.guard(&info.id);
        // Opening resumes stored turns. It runs in its own task, so that a client that disconnects cannot abort them.
        tokio::spawn(async move { Ok((sessions.open_in(&guard, info).await?, guard)) }).await?
    }

    async fn open_in(&self, slot: &Slot, mut info: SessionInfo) -> Result<OpenSession, HubError> {
        let _transition = slot.transition.lock().await;
        self.close_if_lost(slot).await;
        if let Some(open) = slot.contents() {
            return Ok(open);
        }
        // Check this first, because preparing a session is slow and may start programs.
        if self.backend.store().is_locked(&info.id).await? {
            return Err(StoreError::Busy(info.id).into());
        }
        self.ensure_running()?;
        let (workspace, scope) = self.directory.workspace(&info).await?;
        info.workspace = workspace;
        let permit = self.acquire_permit().await?;
        let feed = slot.feed.clone();
        let options = OpenOptions {
            model: self.directory.chosen_model(&info.id).await?,
            is_isolated: self.directory.is_isolated(&info.id).await?,
            scope,
            approver: Arc::new(FeedApprover { feed: feed.clone(), timeout: self.options.approval_time }),
            observer: Arc::new(move |event| feed.on_local_event(event)),
        };
        let (session, startup) = self.backend.open(info, options).await?;
        let open = OpenSession { session, startup: Arc::new(startup) };
        slot.fill(open.clone(), permit);
        slot.feed.set_remote_approvals(Vec::new());
        debug!(session = %slot.id, "opened a session");
        Ok(open)
    }

    /// Takes a permit for one more open session. If none is free, closes the session that has been idle longest.
    async fn acquire_permit(&self) -> Result<OwnedSemaphorePermit, HubError> {
        if let Ok(permit) = self.capacity.clone().try_acquire_owned() {
            return Ok(permit);
        }
        let mut slots = self.slots();
        slots.sort_by_cached_key(|slot| slot.feed.last_used());
        for slot in slots {
            if let Some(permit) = slot.close_if_idle().await {
                return Ok(permit);
            }
        }
        self.capacity.clone().try_acquire_owned().map_err(|_| HubError::Full(self.options.max_open))
    }

    /// Closes a session whatever it is doing. This is for a client that is the session's only user.
    pub async fn close(&self, id: &str) {
        if let Some(slot) = self.slot(id) {
            let _transition = slot.transition.lock().await;
            slot.close(Duration::ZERO).await;
        }
    }

    /// Closes a session without waiting for the idle timeout, if it has nothing to do and nobody is using it.
    pub async fn close_if_idle(&self, id: &str) {
        let Some(slot) = self.slot(id) else { return };
        // In its own task, so that it finishes even if the client disconnects.
        if let Err(error) = tokio::spawn(async move { slot.close_if_idle().await }).await {
            error!(session = %id, %error, "could not close a session");
        }
    }

    /// The caller must hold the slot's `transition` lock.
    async fn close_if_lost(&self, slot: &Slot) {
        if slot.contents().is_some_and(|open| open.session.is_lost()) {
            slot.close(Duration::ZERO).await;
            self.metrics.sessions_lost.inc();
            warn!(session = %slot.id, "stopped a session here, because this node lost its lease on it");
        }
    }

    async fn delete(&self, id: &str) -> Result<(), HubError> {
        let store = self.backend.store().clone();
        let slot = self.guard(id);
        // In its own task, so that it finishes even if the client disconnects.
        let deletion = tokio::spawn(async move {
            let _transition = slot.transition.lock().await;
            slot.close(Duration::ZERO).await;
            store.delete(&slot.id).await?;
            slot.feed.deleted.cancel();
            Ok(())
        });
        deletion.await?
    }

    /// Until shutdown, closes lost and idle sessions, and forgets the slots that nobody uses.
    async fn keep_sweeping(self: Arc<Self>) {
        while self.closing.run_until_cancelled(tokio::time::sleep(SWEEP_INTERVAL)).await.is_some() {
            let mut slots = self.slots();
            join_all(slots.iter().map(|slot| async {
                if let Ok(_transition) = slot.transition.try_lock() {
                    self.close_if_lost(slot).await;
                }
            }))
            .await;
            slots.retain(|slot| slot.feed.last_used().elapsed() >= self.options.idle_time);
            join_all(slots.iter().map(|slot| slot.close_if_idle())).await;
            self.slots.lock().retain(|_, slot| slot.is_guarded() || slot.contents().is_some());
        }
    }

    /// Starts no further turn, gives the running ones `grace` to end, and closes every session. A turn that outlasts
    /// `grace` is left to another node if there can be one, and is aborted otherwise. Stored prompts stay.
    /// Subscriptions end once they have given their last event.
    pub async fn shutdown(&self, grace: Duration) {
        self.closing.cancel();
        join_all(self.slots().iter().map(|slot| async move {
            // Wait for a session that is opening. Then release the lock, so that a client can still abort the turn.
            let open = {
                let _transition = slot.transition.lock().await;
                slot.contents()
            };
            let Some(open) = open else { return };
            if self.peers.exist() {
                open.session.hand_over(grace).await;
            }
            slot.close(grace).await;
        }))
        .await;
        self.closed.cancel();
    }

    pub fn ensure_running(&self) -> Result<(), HubError> {
        if self.closing.is_cancelled() { Err(HubError::ShuttingDown) } else { Ok(()) }
    }

    /// Cancelled when shutdown begins. No session opens after that.
    pub fn closing(&self) -> &CancellationToken {
        &self.closing
    }

    /// Cancelled when shutdown has closed every session.
    pub(super) fn closed(&self) -> &CancellationToken {
        &self.closed
    }
}
