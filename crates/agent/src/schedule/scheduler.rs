//! Firing schedules when they are due.
//!
//! A due schedule is first given to the session's gate, under a turn id made from the schedule and the due time. Only
//! then is the schedule advanced. After a crash in between, the same id is submitted again and the gate refuses it, so
//! each due time fires exactly once.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use bowline_core::store::{MAX_NAME_BYTES, SessionInfo, Store, StoreError, Stored};
use bowline_core::{InternalPrompt, SubmitError};
use jiff::Timestamp;
use parking_lot::Mutex;
use tracing::{debug, warn};

use super::{Author, Schedule, ScheduledTask, readable, timing};
use crate::gate::{Gate, QueuedPrompt};

/// How often the store is checked for due schedules. Sleeping until the next one would not do, because any process may
/// add a schedule and the clock may jump.
pub const POLL: Duration = Duration::from_secs(1);
const TURN_PREFIX: &str = "schedule-";

/// Fires the schedules of the sessions that this process has open. It runs a task only while there are any.
#[derive(Clone)]
pub struct Scheduler {
    store: Arc<dyn Store>,
    gates: Arc<Mutex<HashMap<String, Gate>>>,
}

impl Scheduler {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store, gates: Arc::default() }
    }

    /// Fires the schedules of an open session until it closes.
    pub fn watch_session(&self, gate: &Gate) {
        let mut gates = self.gates.lock();
        if gates.is_empty() {
            tokio::spawn(self.clone().run());
        }
        gates.insert(gate.session().to_owned(), gate.clone());
    }

    /// Forgets the sessions that have closed, and returns whether any is left.
    fn prune(&self) -> bool {
        let mut gates = self.gates.lock();
        gates.retain(|_, gate| !gate.is_closing());
        !gates.is_empty()
    }

    /// A schedule that fails to fire stays due, and is tried again at the next poll.
    async fn run(self) {
        while self.prune() {
            let due = due_sessions(&*self.store).await.unwrap_or_else(|error| {
                warn!(%error, "could not read the schedules");
                BTreeSet::new()
            });
            for session in due {
                let gate = self.gates.lock().get(&session).cloned();
                if let Some(gate) = gate
                    && let Err(error) = fire_due(&gate).await
                {
                    warn!(%session, %error, "could not fire a schedule");
                }
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

/// The ids of the sessions that have a due schedule.
pub async fn due_sessions(store: &dyn Store) -> Result<BTreeSet<String>, StoreError> {
    let stored = store.documents(None).await?;
    let now = Timestamp::now();
    let due = stored.iter().filter_map(readable).filter(|schedule| schedule.next_at <= now);
    Ok(due.map(|schedule| schedule.session.clone()).collect())
}

/// Queues a prompt for each due schedule of an open session. It is safe to call from several tasks at once. A schedule
/// that starts fresh sessions is left for a server.
pub async fn fire_due(gate: &Gate) -> Result<(), SubmitError> {
    for due in due_schedules(gate).await?.into_iter().filter(|due| !due.schedule.fresh) {
        due.fire(gate).await?;
    }
    Ok(())
}

/// A schedule that can fire now.
pub struct DueSchedule {
    stored: Stored<Schedule>,
    pub schedule: Schedule,
    /// When it is due after this time, if ever.
    next_at: Option<Timestamp>,
}

/// While its last prompt still waits, or its last fresh session still works, a schedule does not fire. The times that it
/// misses become one.
pub async fn due_schedules(gate: &Gate) -> Result<Vec<DueSchedule>, StoreError> {
    let now = Timestamp::now();
    let queued = gate.activity().await.queued;
    let mut all = Vec::new();
    for stored in gate.store().documents(Some(gate.session())).await? {
        let Some(schedule) = readable(&stored).filter(|schedule| schedule.next_at <= now).cloned() else {
            continue;
        };
        let mut unfinished = queued.clone();
        if let Some(last) = &schedule.last_session {
            unfinished.extend(
                gate.store()
                    .documents::<QueuedPrompt>(Some(last))
                    .await?
                    .into_iter()
                    .map(|prompt| prompt.key),
            );
        }
        if unfinished.iter().any(|turn| schedule_of_turn(turn) == Some(&schedule.id)) {
            continue;
        }
        match schedule.cron.as_ref().map_or(Ok(None), |cron| timing::next(cron, &schedule.time_zone, now)) {
            Ok(next_at) => all.push(DueSchedule { stored, schedule, next_at }),
            // Another node may have the time zone that this one lacks.
            Err(error) => {
                warn!(session = gate.session(), schedule = %schedule.id, %error, "a schedule cannot fire on this machine")
            }
        }
    }
    Ok(all)
}

/// The id of the schedule that started the turn with this id, if one did.
pub fn schedule_of_turn(turn: &str) -> Option<&str> {
    Some(turn.strip_prefix(TURN_PREFIX)?.rsplit_once('-')?.0)
}

impl DueSchedule {
    /// The name of the fresh session for this due time. It is the same after a crash.
    pub fn session_name(&self, holder: &SessionInfo) -> String {
        let label = holder.label();
        let suffix = format!(
            "-{}-{}",
            self.schedule.next_at.strftime("%Y%m%d-%H%M%S"),
            self.schedule.id.get(..4).unwrap_or_default()
        );
        format!("{}{suffix}", &label[..label.floor_char_boundary(MAX_NAME_BYTES - suffix.len())])
    }

    pub fn has_several_attempts(&self) -> bool {
        self.schedule.task.as_ref().is_some_and(|task| task.requirements.attempts.limit() > 1)
    }

    /// Queues the prompt at the gate of its own session or of a fresh one, and advances the schedule.
    pub async fn fire(self, gate: &Gate) -> Result<(), SubmitError> {
        let Self { stored, schedule, next_at } = self;
        let turn = format!("{TURN_PREFIX}{}-{}", schedule.id, schedule.next_at.as_second());
        debug!(session = gate.session(), %turn, "firing a schedule");
        let ScheduledTask { requirements, limits } = schedule.task.clone().unwrap_or_default();
        match gate.wake_for_task(prompt_for(&schedule).id(turn), requirements, limits).await {
            Ok(_) | Err(SubmitError::Duplicate(_)) => {}
            Err(error) => return Err(error),
        }
        let last_session = schedule.fresh.then(|| gate.session().to_owned());
        let advanced = next_at.map(|next_at| Schedule { next_at, last_session, ..schedule });
        // This changes nothing if the schedule has been removed or advanced in the meantime.
        gate.store().replace_document(&stored, advanced.as_ref()).await?;
        Ok(())
    }
}

fn prompt_for(schedule: &Schedule) -> InternalPrompt {
    let Schedule { id, prompt, author, .. } = schedule;
    let maker = if *author == Author::Person { "the user" } else { "you" };
    let text = format!("{prompt}\n\n(Schedule {id}, which {maker} made, was due {}.)", schedule.next_local());
    let prompt = InternalPrompt::new("schedule", text);
    if *author == Author::Person { prompt.standing_order() } else { prompt }
}
