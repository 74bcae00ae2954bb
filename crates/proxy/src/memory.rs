//! Limits the memory that the bodies of all open requests hold together.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Bodies above this size have a limit of their own, so that a few of them cannot keep the usual ones waiting.
const LARGE_BYTES: usize = 8 << 20;
const MAX_USUAL_BYTES: usize = 512 << 20;
const MAX_LARGE_BYTES: usize = 192 << 20;
/// How long a request waits for room.
const MAX_WAIT: Duration = Duration::from_secs(60);

/// What is free of the two limits. A permit is a byte.
pub(crate) struct BodyMemory {
    usual: Arc<Semaphore>,
    large: Arc<Semaphore>,
}

/// One body's part of a limit, until it is dropped.
pub(crate) type Share = OwnedSemaphorePermit;

impl BodyMemory {
    pub fn new() -> Self {
        Self {
            usual: Arc::new(Semaphore::new(MAX_USUAL_BYTES)),
            large: Arc::new(Semaphore::new(MAX_LARGE_BYTES)),
        }
    }

    /// Waits for room for a body. Returns `None` if there is none in time.
    pub async fn take(&self, bytes: usize) -> Option<Share> {
        let permit = self.limit_for(bytes).acquire_many_owned(u32::try_from(bytes).ok()?);
        tokio::time::timeout(MAX_WAIT, permit).await.ok()?.ok()
    }

    /// Returns `None` if there is no room now.
    pub fn try_take(&self, bytes: usize) -> Option<Share> {
        self.limit_for(bytes).try_acquire_many_owned(u32::try_from(bytes).ok()?).ok()
    }

    fn limit_for(&self, bytes: usize) -> Arc<Semaphore> {
        Arc::clone(if bytes > LARGE_BYTES { &self.large } else { &self.usual })
    }
}
