//! The gate's worker: the one task that runs its prompts. This file also opens and closes the gate.

use std::collections::HashSet;
use std::sync::atomic::Ordering;
use std::time::Duration;

use async_trait::async_trait;
use bowline_core::store::{StoreError, Stored};
use bowline_core::{Dispatch, DispatchStatus, Phase, TaskError, TurnReport};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::{debug, error, warn};

use super::queue::{MAX_INTERNAL_IN_A_ROW, Next, Waiting};
use super::{Gate, Prompt, QueuedPrompt, SpentId};

const REST_AFTER: Duration = Duration::from_secs(10);

/// Runs the prompts that the gate lets through. It is a trait so that the gate can be tested without a model.
#[async_trait]
pub trait TurnRunner: Send + 'static {
    async fn run(&mut self, prompt: QueuedPrompt, abort: CancellationToken) -> Result<TurnReport, TaskError>;

    /// Shows a notice to the person between turns.
    async fn notify(&mut self, text: String);

    /// Called once no prompt has come for [`REST_AFTER`], so that the runner can free memory.
    fn rest(&mut self) {}

    /// Cancelled once another process may have become the session's writer.
    fn lost(&self) -> CancellationToken {
        CancellationToken::new()
    }

    async fn close(self);
}

/// What the gate needs to know about the turns that are already in the log.
#[derive(Default)]
pub struct PastTurns {
    /// The ids of all turns that have started, and of the wake-ups that a turn has answered itself.
    pub started: HashSet<String>,
    /// The id of the turn that has no outcome, if a crash left one.
    pub unfinished: Option<String>,
    pub internal_in_a_row: u32,
}

impl Gate {
    /// Loads the stored prompts and starts the worker. This process must already be the session's writer. Stored
    /// prompts run only if `runs_stored` is set.
    pub(crate) async fn open(
        &self,
        mut runner: impl TurnRunner,
        mut past: PastTurns,
        runs_stored: bool,
    ) -> Result<(), StoreError> {
        let mut queue = self.0.queue.lock().await;
        let spent_ids = self.0.store.documents::<SpentId>(Some(&self.0.session)).await?;
        past.started.extend(spent_ids.into_iter().map(|stored| stored.key));
        for Stored { key: id, value, .. } in
            self.0.store.documents::<QueuedPrompt>(Some(&self.0.session)).await?
        {
            // A hook or a job may have queued it between `new` and `open`.
            if queue.position(&id).is_some() {
                continue;
            }
            let is_unfinished = past.unfinished.as_ref() == Some(&id);
            // The last writer logged the outcome, and died before it could delete the prompt.
            if past.started.contains(&id) && !is_unfinished {
                self.delete_stored(&id).await?;
                continue;
            }
            let mut queued = match value {
                Ok(queued) => QueuedPrompt { is_stored: true, is_inherited: true, ..queued },
                Err(error) => {
                    error!(session = %self.0.session, turn = %id, "a stored prompt cannot be read, and will not run");
                    runner
                        .notify(format!("queued turn {id} cannot be read, and is left as it is: {error}"))
                        .await;
                    continue;
                }
            };
            // An interrupted turn goes first, whoever started it. Its prompt is in the log already.
            if is_unfinished {
                queued.prompt = Prompt::Resume;
            }
            let position = if is_unfinished { 0 } else { queue.waiting.len() };
            queue.waiting.insert(position, Waiting::new(queued, CancellationToken::new()));
            queue.known_ids.insert(id);
        }
        queue.known_ids.extend(past.started);
        queue.internal_in_a_row = past.internal_in_a_row;
        let lost = self.0.lost.get_or_init(|| runner.lost()).clone();
        tokio::spawn(self.clone().close_when_lost(lost));
        tokio::spawn(self.clone().work(runner, runs_stored));
        Ok(())
    }

    /// Stops accepting prompts, aborts the running turn after `grace`, and settles every prompt that waits.
    pub(crate) async fn close(&self, grace: Duration) {
        self.0.closing.cancel();
        if tokio::time::timeout(grace, self.0.closed.cancelled()).await.is_err() {
            self.0.past_grace.cancel();
            if let Some(running) = &self.0.queue.lock().await.running {
                running.abort.cancel();
            }
            self.0.closed.cancelled().await;
        }
    }

    /// Like `close`, but a turn that outlasts `grace`, and any background work, are left to the next writer. To that
    /// writer it looks as if this process had crashed.
    pub(crate) async fn hand_over(&self, grace: Duration) {
        self.0.is_handing_over.store(true, Ordering::Relaxed);
        self.0.closing.cancel();
        if tokio::time::timeout(grace, self.0.closed.cancelled()).await.is_err() {
            self.give_up_lease();
            self.0.closed.cancelled().await;
        }
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.0.lost.get().is_some_and(CancellationToken::is_cancelled)
    }

    fn give_up_lease(&self) {
        if let Some(lost) = self.0.lost.get() {
            lost.cancel();
        }
    }

    /// Kills everything that runs for the session as soon as its lease is lost. The store accepts no more writes by
    /// then, so the next writer finds the session as it would after a crash.
    async fn close_when_lost(self, lost: CancellationToken) {
        if self.0.closed.run_until_cancelled(lost.cancelled()).await.is_some() {
            debug!(session = %self.0.session, "stopping the session's work, since its lease has ended");
            self.0.closing.cancel();
            self.0.background.cancel();
            self.close(Duration::ZERO).await;
        }
    }

    async fn work(self, mut runner: impl TurnRunner, runs_stored: bool) {
        let _mark_closed_on_drop = self.0.closed.clone().drop_guard();
        while !self.is_closing() && !runner.lost().is_cancelled() {
            let mut queue = self.0.queue.lock().await;
            let next = queue.next(runs_stored);
            let has_deferred = matches!(next, Next::Idle) && runs_stored && queue.defer_until_person();
            drop(queue);
            if has_deferred {
                warn!(session = %self.0.session, "too many internal turns in a row; waiting for a person's prompt");
                let notice = format!(
                    "after {MAX_INTERNAL_IN_A_ROW} internal turns in a row, further wake-ups wait for a person's prompt"
                );
                runner.notify(notice).await;
            }
            match next {
                Next::Run(waiting) => self.run(&mut runner, *waiting).await,
                Next::WaitUntil(time) => self.wait_for_change(tokio::time::sleep_until(time)).await,
                Next::Idle => {
                    let rest = async {
                        tokio::time::sleep(REST_AFTER).await;
                        runner.rest();
                        std::future::pending().await
                    };
                    self.wait_for_change(rest).await;
                }
            }
        }
        self.shut_down(runner).await;
    }

    async fn wait_for_change(&self, timer: impl Future<Output = ()>) {
        tokio::select! {
            () = self.0.queue_changed.notified() => {}
            () = self.0.closing.cancelled() => {}
            () = timer => {}
        }
    }

    async fn run(&self, runner: &mut impl TurnRunner, waiting: Waiting) {
        let queued = &waiting.queued;
        if queued.is_aborted {
            waiting.abort.cancel();
        }
        let started = Instant::now();
        let result = runner.run(queued.clone(), waiting.abort.clone()).await;
        let has_outcome = result.is_ok() && !self.is_lost();
        let dispatch = if queued.is_stored && self.is_lost() {
            // The next writer may resume the turn, so its real outcome is not known here.
            Dispatch::without_turn(DispatchStatus::Deferred, Phase::Running)
        } else {
            let is_overdue = queued.limits.time.is_some_and(|time| started.elapsed() >= time);
            Dispatch::of_turn(result, is_overdue)
        };
        let mut queue = self.0.queue.lock().await;
        // An abort may have stored the prompt again just after its turn deleted it.
        let was_marked =
            queue.running.iter().flat_map(|running| &running.stored).any(|stored| stored.is_aborted);
        if was_marked
            && has_outcome
            && let Err(error) = self.delete_stored(&queued.id).await
        {
            debug!(session = %self.0.session, %error, "an aborted prompt stays stored until the session is next opened");
        }
        queue.mark_idle();
        if dispatch.status == DispatchStatus::Completed
            && let Some(key) = queued.prompt.key()
        {
            queue.mark_completed(key);
            // A duplicate may have arrived while the turn ran.
            if let Some(duplicate) = queue.with_key(key).map(|duplicate| duplicate.queued.id.clone()) {
                self.settle_without_running(&mut queue, &duplicate, DispatchStatus::Deduped).await;
            }
        }
        waiting.settle(dispatch);
    }

    async fn shut_down(&self, mut runner: impl TurnRunner) {
        // `enqueue` checks this while it holds the queue's lock, so no prompt can be added after the loop below.
        self.0.closing.cancel();
        let mut queue = self.0.queue.lock().await;
        for (position, waiting) in queue.waiting.iter().enumerate() {
            let status =
                if waiting.queued.is_stored { DispatchStatus::Deferred } else { DispatchStatus::Aborted };
            waiting.settle(Dispatch::without_turn(status, queue.phase(position)));
        }
        queue.waiting.clear();
        drop(queue);
        // Stopping a job deletes its record, but only while the lease is held. So give up the lease first: the
        // records stay, and the node that takes over tells the model that those jobs were lost.
        if self.0.is_handing_over.load(Ordering::Relaxed) && !self.0.background.labels().is_empty() {
            self.give_up_lease();
        }
        if let Some(notice) = self.0.background.stop().await
            && !self.is_lost()
        {
            runner.notify(notice).await;
        }
        runner.close().await;
    }
}
