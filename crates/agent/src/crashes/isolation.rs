//! Decides when a stored prompt's turn may start, by how often it has crashed.
//!
//! | Crashes | It runs beside |
//! |---|---|
//! | 0 | Any turn |
//! | 1 | Few other turns that have crashed |
//! | 2 | No other turn that has crashed, and none that has only just started |
//!
//! A turn holds others back only until shortly after it has made progress.

use std::time::Duration;

use tokio::sync::{RwLock, Semaphore};
use tokio_util::task::AbortOnDropHandle;

use super::MAX_CRASHES;

/// How many turns that have crashed may run at once.
const MAX_SUSPECTS: u32 = 8;
/// The longest that a turn which has crashed holds back the others that have. It outlasts the longest command.
const SUSPECT_TIME: Duration = Duration::from_secs(15 * 60);
/// How long it still does after its first progress, which may come just before the work that kills the process.
const TIME_AFTER_PROGRESS: Duration = Duration::from_secs(10);
/// How long a turn counts as just started. A last attempt waits this long for others, and holds new ones back as long.
const START_TIME: Duration = Duration::from_secs(5);

/// A crash ends the whole process, so all of its sessions share this.
static PROCESS: Isolation = Isolation::new();

struct Isolation {
    suspects: Semaphore,
    /// Each turn that has just started reads, and a last attempt writes.
    starts: RwLock<()>,
}

/// A turn's hold on others. Dropping it lets them go.
pub(crate) struct Admission {
    suspect: Option<AbortOnDropHandle<()>>,
    start: Option<AbortOnDropHandle<()>>,
}

impl Admission {
    pub fn note_progress(&mut self) {
        if self.start.take().is_some() {
            self.suspect = self.suspect.take().map(|suspect| hold(suspect, TIME_AFTER_PROGRESS));
        }
    }
}

/// Waits until a turn with this many crashes may start.
pub(crate) async fn admit(crashes: usize) -> Admission {
    PROCESS.admit(crashes).await
}

impl Isolation {
    const fn new() -> Self {
        Self { suspects: Semaphore::const_new(MAX_SUSPECTS as usize), starts: RwLock::const_new(()) }
    }

    async fn admit(&'static self, crashes: usize) -> Admission {
        let is_last_attempt = crashes + 1 >= MAX_CRASHES;
        let mut suspect = None;
        if crashes > 0 {
            let permits = if is_last_attempt { MAX_SUSPECTS } else { 1 };
            suspect = Some(hold(self.suspects.acquire_many(permits).await, SUSPECT_TIME));
        }
        let start = Some(if is_last_attempt {
            hold(self.starts.write().await, START_TIME)
        } else {
            hold(self.starts.read().await, START_TIME)
        });
        Admission { suspect, start }
    }
}

/// Keeps a guard for `time`, or until the result is dropped.
fn hold(guard: impl Send + 'static, time: Duration) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(async move {
        tokio::time::sleep(time).await;
        drop(guard);
    }))
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_last_attempt_starts_alone_and_holds_others_back_for_a_limited_time() {
        static ISOLATION: Isolation = Isolation::new();
        let timed = async |crashes| {
            let asked = Instant::now();
            (ISOLATION.admit(crashes).await, asked.elapsed())
        };
        let (_new, waited) = timed(0).await;
        assert_eq!(waited, Duration::ZERO);
        let (_last, waited) = timed(2).await;
        assert_eq!(waited, START_TIME);
        assert_eq!(timed(0).await.1, START_TIME);
        let (suspect, waited) = timed(1).await;
        assert_eq!(waited, SUSPECT_TIME - 2 * START_TIME);
        assert_eq!(timed(1).await.1, Duration::ZERO);
        drop(suspect);
        assert_eq!(timed(2).await.1, Duration::ZERO);
    }
}
