//! Waiting for another process, within a limit.

use std::time::{Duration, Instant};

use super::failure::Failure;

/// How long an operation waits for a lock before it reports the store as locked.
pub(super) const BUSY_LIMIT: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_millis(1);

/// Repeats `attempt`, which is told how much time is left, while it finds something busy.
pub(super) fn while_busy<T>(mut attempt: impl FnMut(Duration) -> Result<T, Failure>) -> Result<T, Failure> {
    let start = Instant::now();
    loop {
        match attempt(BUSY_LIMIT.saturating_sub(start.elapsed())) {
            Err(failure) if failure.is_busy() && start.elapsed() < BUSY_LIMIT => {
                std::thread::sleep(RETRY_INTERVAL);
            }
            outcome => return outcome,
        }
    }
}
