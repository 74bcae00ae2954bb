//! A connection's last plan. Its next request mostly starts with the same bytes, which need no second scan.

use std::sync::Arc;

use bowline_context::Plan;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The requests that all connections together keep. Beyond it a connection keeps none.
pub(crate) const MAX_KEPT_BYTES: usize = 12 << 20;

/// A plan, and its share of [`MAX_KEPT_BYTES`].
pub(crate) struct Kept {
    pub plan: Arc<Plan>,
    _share: OwnedSemaphorePermit,
}

pub(crate) struct Recent {
    kept: Mutex<Option<Kept>>,
    room: Arc<Semaphore>,
}

impl Recent {
    pub fn new(room: Arc<Semaphore>) -> Self {
        Self { kept: Mutex::default(), room }
    }

    pub fn take(&self) -> Option<Kept> {
        self.kept.lock().take()
    }

    pub fn keep(&self, plan: &Arc<Plan>) {
        let bytes = u32::try_from(plan.request().body().len()).unwrap_or(u32::MAX);
        let share = Arc::clone(&self.room).try_acquire_many_owned(bytes).ok();
        *self.kept.lock() = share.map(|share| Kept { plan: Arc::clone(plan), _share: share });
    }
}

#[cfg(test)]
mod tests {
    use bowline_wire::Dialect;

    use super::*;

    #[test]
    fn connections_share_one_limit_and_give_their_part_back() {
        let body = r#"{"tools":[{"name":"a"}],"messages":[]}"#;
        let plan =
            Arc::new(Plan::new(Dialect::Messages, body.into(), &Default::default(), &|| false).unwrap());
        let room = Arc::new(Semaphore::new(2 * body.len() - 1));
        let [first, second] = [(); 2].map(|()| Recent::new(Arc::clone(&room)));
        first.keep(&plan);
        second.keep(&plan);
        assert!(second.take().is_none());
        drop(first);
        second.keep(&plan);
        assert!(second.take().is_some());
    }
}
