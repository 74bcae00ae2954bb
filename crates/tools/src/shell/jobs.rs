//! Commands that run in the background and wake their session when they end.
//!
//! While a job runs, the store holds a [`JobNote`] that says that it was lost. The note is removed when the
//! job's end has been reported. If Bowline dies first, the session's next writer finds the note with
//! [`LostJobs`].

use std::any::Any;
use std::sync::{Arc, OnceLock};

use bowline_core::store::{StoreError, Stored, fresh_id};
use bowline_core::{
    BackgroundWork, CancellationToken, InternalPrompt, JobNote, ShellCommand, Submission, SubmitError,
    ToolError, Waker, text,
};
use bowline_sandbox::{Running, UnreadOutput};
use tokio::sync::Mutex;
use tracing::{debug, warn};

use super::denial;
use super::messages::{cannot_start, describe_failure, first_line, with_last_line};
use crate::Policy;

pub(super) const MAX_JOB_TIMEOUT_MS: u64 = 86_400_000;
const MAX_RUNNING: usize = 8;
/// The most jobs that are remembered, running or ended. To make room, the oldest ended job is forgotten.
const MAX_REMEMBERED: usize = 32;
/// How much of a job's unread output its wake-up carries.
const TAIL_BYTES: usize = 4096;

/// One session's jobs.
pub(crate) struct Jobs {
    policy: Arc<Policy>,
    waker: Waker,
    all: Mutex<Vec<Arc<Job>>>,
}

struct Job {
    id: String,
    command: String,
    output: UnreadOutput,
    kill: CancellationToken,
    /// How the job ended. It is set once the job's processes are dead and the sandbox has reviewed its work.
    end: OnceLock<String>,
    ended: CancellationToken,
    notification: Mutex<Notification>,
}

/// Whether the model has been told that the job ended.
enum Notification {
    NotSent,
    /// A prompt that says so is in the session's queue, or has run.
    Queued(Submission),
    /// The model has read the job's status itself.
    Read,
}

impl Jobs {
    pub fn new(policy: Arc<Policy>, waker: Waker) -> Self {
        Self { policy, waker, all: Mutex::default() }
    }

    /// Starts a command that has been permitted, and returns its id. It keeps `activity` for as long as it can write.
    pub(super) async fn start(
        self: &Arc<Self>,
        request: ShellCommand,
        sandboxed: bool,
        activity: Option<Arc<dyn Any + Send + Sync>>,
    ) -> Result<String, ToolError> {
        let mut all = self.all.lock().await;
        let running = ids(all.iter().filter(|job| job.end.get().is_none()));
        if running.len() >= MAX_RUNNING {
            return Err(ToolError::Failed(format!(
                "{MAX_RUNNING} jobs are running already ({}); wait for one, or stop one with KillShell.",
                running.join(", ")
            )));
        }
        let id = format!("job-{}", &fresh_id()[..8]);
        let work = self.waker.start_background_work(format!("{id} ({})", first_line(&request.command)));
        let lost = format!(
            "Background job {} was lost: Bowline stopped unexpectedly while it ran. It is not running, and \
             may have done part of its work.",
            work.label()
        );
        put_note(&self.waker, &id, &lost).await.map_err(cannot_start)?;
        let running = match super::start(&self.policy, &request, sandboxed) {
            Ok(running) => running,
            Err(error) => {
                remove_note(&self.waker, &id).await;
                return Err(cannot_start(error));
            }
        };
        let job = Arc::new(Job {
            id: id.clone(),
            command: request.command.clone(),
            output: running.output(),
            kill: work.stop().child_token(),
            end: OnceLock::new(),
            ended: CancellationToken::new(),
            notification: Mutex::new(Notification::NotSent),
        });
        if all.len() >= MAX_REMEMBERED
            && let Some(oldest) = all.iter().position(|job| job.end.get().is_some())
        {
            all.remove(oldest);
        }
        all.push(job.clone());
        let jobs = self.clone();
        tokio::spawn(async move {
            let end = jobs.wait(&job, running, &request, sandboxed).await;
            drop(activity);
            jobs.announce(&job, &end, work).await;
        });
        Ok(id)
    }

    /// Waits for the job to end, and says how it did.
    async fn wait(&self, job: &Job, running: Running, request: &ShellCommand, sandboxed: bool) -> String {
        let finished = match running.finish(request, &job.kill).await {
            Ok(finished) => finished,
            Err(error) => return format!("Killed, because it could not be watched: {error}"),
        };
        self.policy.learn_project_secrets();
        let status = describe_failure(finished.output.exit, request.timeout, MAX_JOB_TIMEOUT_MS);
        let status = finished.stop_cause.clone().or(status).unwrap_or_else(|| "Exit status 0".into());
        if sandboxed && let Some(denial) = denial::explain(&self.policy, &request.command, &finished) {
            return with_last_line(status, &denial);
        }
        status
    }

    /// Records the job's end, and wakes the session unless the job was killed.
    async fn announce(&self, job: &Job, end: &str, work: BackgroundWork) {
        // The lock is held until the wake-up is queued, so that a `read` that sees the end can withdraw the
        // wake-up.
        let mut notification = job.notification.lock().await;
        job.end.get_or_init(|| end.to_owned());
        job.ended.cancel();
        if job.kill.is_cancelled() {
            return remove_note(&self.waker, &job.id).await;
        }
        let mut text = format!("Background job {} has ended: {end}", work.label());
        let mut output = self.to_show(job, job.output.peek());
        // A secret that is cut in two could not be masked later.
        self.policy.secrets().redact(&mut output);
        if !output.is_empty() {
            text += &format!("\nIts last output:\n{}", text::tail(&output, TAIL_BYTES));
        }
        match self.waker.wake(wake_up(&job.id, &text)).await {
            Ok(submission) => {
                *notification = Notification::Queued(submission);
                remove_note(&self.waker, &job.id).await;
            }
            Err(error) => {
                let session = self.waker.session();
                debug!(session, job = job.id, %error, "could not wake the session; leaving a note for its next writer");
                if let Err(error) = put_note(&self.waker, &job.id, &text).await {
                    warn!(session, job = job.id, %error, "could not store how a job ended; it will be reported as lost");
                }
            }
        }
    }

    /// Returns the job's output since the last read, and its status. With `kill`, it ends the job first.
    pub(super) async fn read(&self, id: &str, kill: bool) -> Result<String, ToolError> {
        let job = self.find(id).await?;
        if kill {
            job.kill.cancel();
            job.ended.cancelled().await;
        }
        let take = |is_complete| self.to_show(&job, job.output.take(is_complete));
        let Some(end) = job.end.get() else {
            return Ok(with_last_line(take(false), "Still running"));
        };
        match std::mem::replace(&mut *job.notification.lock().await, Notification::Read) {
            Notification::Queued(submission) => self.waker.withdraw(&submission).await,
            Notification::NotSent => remove_note(&self.waker, id).await,
            Notification::Read => {}
        }
        Ok(with_last_line(take(true), end))
    }

    /// Leaves out what a rule closes, and learns the secrets of the files that the output names.
    fn to_show(&self, job: &Job, output: String) -> String {
        self.policy.learn_secrets_named_by(&output);
        self.policy.without_closed_history(&job.command, output)
    }

    async fn find(&self, id: &str) -> Result<Arc<Job>, ToolError> {
        let all = self.all.lock().await;
        all.iter().find(|job| job.id == id).cloned().ok_or_else(|| {
            let known = if all.is_empty() { "none".into() } else { ids(all.iter()).join(", ") };
            ToolError::Failed(format!(
                "There is no job {:?}; jobs end when their session closes. Known jobs: {known}.",
                text::head(id, 60)
            ))
        })
    }
}

fn ids<'a>(jobs: impl Iterator<Item = &'a Arc<Job>>) -> Vec<&'a str> {
    jobs.map(|job| job.id.as_str()).collect()
}

/// The prompt that reports a job's end. Its turn has the job's id, so the gate lets each job wake a session
/// only once.
fn wake_up(id: &str, text: &str) -> InternalPrompt {
    InternalPrompt::new("job", text).id(id)
}

/// Stores what the session's next writer must tell the model about a job.
async fn put_note(waker: &Waker, id: &str, text: &str) -> Result<(), StoreError> {
    waker.store().put_document(waker.session(), id, &JobNote { text: waker.redacted(text) }).await
}

/// If the note cannot be removed, the job may later be reported as lost, which errs on the safe side.
async fn remove_note(waker: &Waker, id: &str) {
    if let Err(error) = waker.store().remove_document::<JobNote>(waker.session(), id).await {
        warn!(session = waker.session(), job = id, %error, "could not remove a job's note");
    }
}

/// The notes about jobs that a session's previous writer left in the store.
pub struct LostJobs(Vec<Stored<JobNote>>);

impl LostJobs {
    /// Must be called before the session is opened, while none of its own jobs can be running.
    pub async fn find(waker: &Waker) -> Result<Self, StoreError> {
        waker.store().documents(Some(waker.session())).await.map(Self)
    }

    /// Wakes the session, which must be open, with each note. A note that cannot be delivered stays in the store
    /// for the next writer.
    pub async fn report(self, waker: &Waker) {
        let session = waker.session();
        for stored in self.0 {
            let job = stored.key.as_str();
            let damaged = JobNote {
                text: format!("Background job {job} is not running, and how it ended is unknown."),
            };
            let note = stored.value.as_ref().unwrap_or(&damaged);
            // The previous writer may have seen the job end after `find`, and changed or removed the note.
            match waker.store().replace_document(&stored, Some(note)).await {
                Ok(true) => {}
                Ok(false) => continue,
                Err(error) => {
                    warn!(session, job, %error, "could not check a lost job's note");
                    continue;
                }
            }
            match waker.wake(wake_up(job, &note.text)).await {
                Ok(_) | Err(SubmitError::Duplicate(_)) => remove_note(waker, job).await,
                Err(error) => warn!(session, job, %error, "could not report a lost job"),
            }
        }
    }
}
