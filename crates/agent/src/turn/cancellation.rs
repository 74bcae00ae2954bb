//! Stopping a turn from outside: by an abort, or at its time limit.

use std::time::Duration;

use bowline_core::Outcome;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::ending::Ending;

/// A turn's clock, and the tokens that stop its work.
pub struct Cancellation {
    started: Instant,
    time_limit: Option<Duration>,
    abort: CancellationToken,
    stop: CancellationToken,
    stop_subagents: CancellationToken,
}

impl Cancellation {
    pub fn new(abort: CancellationToken, time_limit: Option<Duration>) -> Self {
        Self {
            started: Instant::now(),
            time_limit,
            stop: abort.child_token(),
            abort,
            stop_subagents: CancellationToken::new(),
        }
    }

    /// Cancelled when a person aborts the turn.
    pub fn abort(&self) -> &CancellationToken {
        &self.abort
    }

    /// Cancelled when a person aborts the turn, and at its time limit.
    pub fn stop(&self) -> &CancellationToken {
        &self.stop
    }

    /// Cancelled at the end of a turn that was stopped. Otherwise background subagents may outlive their turn.
    pub fn stop_subagents(&self) -> &CancellationToken {
        &self.stop_subagents
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// Waits for the future, unless the turn is stopped first.
    pub async fn unless_stopped<T>(&self, future: impl Future<Output = T>) -> Result<T, Ending> {
        self.stop.run_until_cancelled(future).await.ok_or_else(|| self.ending())
    }

    /// The ending of a turn that has been stopped.
    pub fn ending(&self) -> Ending {
        match self.time_limit {
            Some(time) if !self.abort.is_cancelled() => {
                Ending::new(Outcome::LimitReached, format!("the time limit of {time:?} was reached"))
            }
            _ => Ending::new(Outcome::Aborted, "the turn was aborted"),
        }
    }
}

/// Runs `work` to its end. If it takes longer than `limit`, which may grow meanwhile, `token` is cancelled to tell it to stop.
pub async fn with_deadline<T>(
    limit: impl Fn() -> Option<Duration>,
    token: &CancellationToken,
    work: impl Future<Output = T>,
) -> T {
    let mut work = std::pin::pin!(work);
    let started = Instant::now();
    while let Some(left) = limit().map(|limit| limit.saturating_sub(started.elapsed())) {
        if left.is_zero() {
            token.cancel();
            break;
        }
        if let Ok(result) = tokio::time::timeout(left, &mut work).await {
            return result;
        }
    }
    work.await
}

pub fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
