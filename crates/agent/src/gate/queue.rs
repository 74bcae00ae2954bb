//! The order in which a session's prompts run. It does no I/O.

use std::collections::HashSet;
use std::time::Duration;

use bowline_core::{Dispatch, DispatchStatus, MAX_QUEUED, Phase, SubmitError};
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::queued_prompt::{Prompt, QueuedPrompt};

/// The pause before an internal turn. It lets duplicates be merged, and a person's prompt go first.
const SETTLE_DELAY: Duration = Duration::from_millis(250);
/// For this long after an internal prompt has completed, one with the same key is not run.
const DEDUPE_WINDOW: Duration = Duration::from_secs(30);
/// The most internal turns in a row that no person arranged. A person's prompt or schedule restarts the count.
pub const MAX_INTERNAL_IN_A_ROW: u32 = 32;
/// The most prompts in the queue, counting aborted ones that wait only to have their outcome logged.
const MAX_WITH_ABORTED: usize = 8 * MAX_QUEUED;
/// The most text that people's waiting prompts hold together. Internal prompts are short.
const MAX_WAITING_BYTES: usize = 16 << 20;

pub struct Queue {
    /// In order of arrival.
    pub waiting: Vec<Waiting>,
    pub running: Option<Running>,
    pub internal_in_a_row: u32,
    /// The id of every turn that the session has accepted.
    pub known_ids: HashSet<String>,
    idle_since: Instant,
    /// The keys that have completed within [`DEDUPE_WINDOW`], and when.
    completed_keys: Vec<(String, Instant)>,
}

/// A prompt in the queue, with the channel on which its submitter gets the result.
pub struct Waiting {
    pub queued: QueuedPrompt,
    pub abort: CancellationToken,
    pub result: watch::Sender<Option<Dispatch>>,
    /// Set once a running turn has taken the prompt's text, after which nothing may be merged into it.
    pub is_taken: bool,
    since: Instant,
}

pub struct Running {
    pub id: String,
    /// Its prompt, if that is in the store.
    pub stored: Option<QueuedPrompt>,
    pub abort: CancellationToken,
}

/// What the worker should do next.
pub enum Next {
    Run(Box<Waiting>),
    WaitUntil(Instant),
    Idle,
}

impl Waiting {
    pub fn new(queued: QueuedPrompt, abort: CancellationToken) -> Self {
        Self { queued, abort, is_taken: false, since: Instant::now(), result: watch::Sender::new(None) }
    }

    /// Gives the submitter its result, unless it has one already.
    pub fn settle(&self, dispatch: Dispatch) {
        if !self.is_settled() {
            self.result.send_replace(Some(dispatch));
        }
    }

    fn is_settled(&self) -> bool {
        self.result.borrow().is_some()
    }
}

impl Queue {
    pub fn new() -> Self {
        Self {
            waiting: Vec::new(),
            running: None,
            internal_in_a_row: 0,
            known_ids: HashSet::new(),
            idle_since: Instant::now(),
            completed_keys: Vec::new(),
        }
    }

    /// Takes the next prompt and marks it as running. People's prompts go first. An internal prompt goes only after
    /// [`SETTLE_DELAY`]. Stored prompts are skipped unless `runs_stored` is set.
    pub fn next(&mut self, runs_stored: bool) -> Next {
        let Some(position) = self.next_position(runs_stored) else { return Next::Idle };
        let Waiting { queued, since, .. } = &self.waiting[position];
        let earliest = self.idle_since.max(*since) + SETTLE_DELAY;
        if queued.prompt.is_internal() && Instant::now() < earliest {
            return Next::WaitUntil(earliest);
        }
        let next = self.waiting.remove(position);
        self.internal_in_a_row =
            if next.queued.prompt.is_unrequested() { self.internal_in_a_row + 1 } else { 0 };
        let stored = next.queued.is_stored.then(|| next.queued.clone());
        self.running = Some(Running { id: next.queued.id.clone(), stored, abort: next.abort.clone() });
        Next::Run(Box::new(next))
    }

    pub fn mark_idle(&mut self) {
        self.running = None;
        self.idle_since = Instant::now();
    }

    fn next_position(&self, runs_stored: bool) -> Option<usize> {
        let first = |is_wanted: &dyn Fn(&Prompt) -> bool| {
            let mut prompts = self.waiting.iter().map(|waiting| &waiting.queued);
            prompts.position(|queued| (runs_stored || !queued.is_stored) && is_wanted(&queued.prompt))
        };
        first(&|prompt| !prompt.is_internal()).or_else(|| first(&|prompt| !self.must_wait_for_person(prompt)))
    }

    fn must_wait_for_person(&self, prompt: &Prompt) -> bool {
        prompt.is_unrequested() && self.internal_in_a_row >= MAX_INTERNAL_IN_A_ROW
    }

    /// Settles as deferred the prompts that cannot run until a person has given one. They stay in the queue. Returns
    /// false if there was no new one.
    pub fn defer_until_person(&self) -> bool {
        let mut found = false;
        for waiting in &self.waiting {
            if self.must_wait_for_person(&waiting.queued.prompt) && !waiting.is_settled() {
                waiting.settle(Dispatch::without_turn(DispatchStatus::Deferred, Phase::Queued));
                found = true;
            }
        }
        found
    }

    pub fn phase(&self, position: usize) -> Phase {
        let is_next = self.running.is_none() && self.next_position(true) == Some(position);
        if is_next && self.waiting[position].queued.prompt.is_internal() {
            Phase::Settling
        } else {
            Phase::Queued
        }
    }

    /// The waiting prompts that have not been aborted.
    pub fn pending(&self) -> impl Iterator<Item = &QueuedPrompt> {
        self.waiting.iter().map(|waiting| &waiting.queued).filter(|queued| !queued.is_aborted)
    }

    pub fn position(&self, id: &str) -> Option<usize> {
        self.waiting.iter().position(|waiting| waiting.queued.id == id)
    }

    /// The waiting internal prompt with this key, if there is one.
    pub fn with_key(&mut self, key: &str) -> Option<&mut Waiting> {
        self.waiting.iter_mut().find(|waiting| !waiting.is_taken && waiting.queued.prompt.key() == Some(key))
    }

    pub fn ensure_new_id(&self, id: &str) -> Result<(), SubmitError> {
        if self.known_ids.contains(id) { Err(SubmitError::Duplicate(id.to_owned())) } else { Ok(()) }
    }

    /// Internal prompts and people's have separate limits, so that neither can keep the other out.
    pub fn ensure_room_for(&self, prompt: &Prompt) -> Result<(), SubmitError> {
        let alike = self.pending().filter(|queued| queued.prompt.is_internal() == prompt.is_internal());
        let prompts = self.waiting.iter().map(|waiting| &waiting.queued.prompt).chain([prompt]);
        let bytes: usize =
            prompts.filter(|prompt| !prompt.is_internal()).filter_map(Prompt::text).map(str::len).sum();
        if alike.count() >= MAX_QUEUED || self.waiting.len() >= MAX_WITH_ABORTED || bytes > MAX_WAITING_BYTES
        {
            return Err(SubmitError::QueueFull);
        }
        Ok(())
    }

    pub fn has_just_completed(&self, key: &str) -> bool {
        self.completed_keys.iter().any(|(completed, at)| completed == key && at.elapsed() < DEDUPE_WINDOW)
    }

    pub fn mark_completed(&mut self, key: &str) {
        self.completed_keys.retain(|(_, at)| at.elapsed() < DEDUPE_WINDOW);
        self.completed_keys.push((key.to_owned(), Instant::now()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gate::queued_prompt::WakeUp;

    fn internal(is_standing_order: bool) -> Prompt {
        Prompt::Internal("text".into(), WakeUp { is_standing_order, ..WakeUp::default() })
    }

    fn queue_of(prompts: impl IntoIterator<Item = Prompt>) -> Queue {
        let mut queue = Queue::new();
        for (number, prompt) in prompts.into_iter().enumerate() {
            let queued = QueuedPrompt { prompt, ..QueuedPrompt::resume(number.to_string()) };
            queue.waiting.push(Waiting::new(queued, CancellationToken::new()));
        }
        queue
    }

    #[test]
    fn a_person_goes_before_internal_prompts_that_came_earlier() {
        let queue = queue_of([
            internal(false),
            internal(true),
            Prompt::Person("a".into()),
            Prompt::Person("b".into()),
        ]);
        assert_eq!(queue.next_position(true), Some(2));
        assert_eq!(queue.next_position(false), None, "all of them are stored");
    }

    #[test]
    fn after_too_many_internal_turns_only_what_a_person_arranged_runs() {
        let mut queue = queue_of([internal(false), internal(true)]);
        assert_eq!(queue.next_position(true), Some(0));
        queue.internal_in_a_row = MAX_INTERNAL_IN_A_ROW;
        assert_eq!(queue.next_position(true), Some(1));
        assert!(queue.defer_until_person());
        assert!(!queue.defer_until_person(), "each prompt is deferred once");
    }

    #[test]
    fn long_prompts_fill_the_queue_sooner() {
        let queue = queue_of(vec![Prompt::Person("x".repeat(MAX_WAITING_BYTES / 4)); 4]);
        assert!(matches!(queue.ensure_room_for(&Prompt::Person("a".into())), Err(SubmitError::QueueFull)));
        assert!(queue.ensure_room_for(&internal(false)).is_ok());
    }

    #[test]
    fn internal_prompts_cannot_fill_the_queue_for_people() {
        let queue = queue_of(vec![internal(false); MAX_QUEUED]);
        assert!(matches!(queue.ensure_room_for(&internal(true)), Err(SubmitError::QueueFull)));
        assert!(queue.ensure_room_for(&Prompt::Person("a".into())).is_ok());
    }
}
