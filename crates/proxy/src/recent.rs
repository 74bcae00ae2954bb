//! A connection's last request. Its next one mostly starts with the same bytes, which need no second scan.

use std::sync::Arc;

use bowline_wire::index::{Earlier, RequestIndex};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The requests that all connections together keep, with their indexes. Beyond it a connection keeps none.
pub(crate) const MAX_KEPT_BYTES: usize = 12 << 20;

/// A request, and its share of [`MAX_KEPT_BYTES`].
pub(crate) struct Kept {
    pub request: Earlier,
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

    pub fn keep(&self, request: &Arc<RequestIndex>) {
        let bytes = u32::try_from(request.footprint()).unwrap_or(u32::MAX);
        let share = Arc::clone(&self.room).try_acquire_many_owned(bytes).ok();
        *self.kept.lock() =
            share.map(|share| Kept { request: Earlier::new(Arc::clone(request)), _share: share });
    }
}

#[cfg(test)]
mod tests {
    use bowline_wire::Dialect;

    use super::*;

    #[test]
    fn connections_share_one_limit_and_give_their_part_back() {
        let body = r#"{"tools":[{"name":"a"}],"messages":[]}"#;
        let request = Arc::new(RequestIndex::new(Dialect::Messages, body.into()).unwrap());
        let room = Arc::new(Semaphore::new(2 * request.footprint() - 1));
        let [first, second] = [(); 2].map(|()| Recent::new(Arc::clone(&room)));
        first.keep(&request);
        second.keep(&request);
        assert!(second.take().is_none());
        drop(first);
        second.keep(&request);
        assert!(second.take().is_some());
    }

    #[test]
    fn an_index_counts_towards_the_limit() {
        let messages = [r#"{"role":"user","content":"a"}"#; 100].join(",");
        let body = format!(r#"{{"tools":[{{"name":"a"}}],"messages":[{messages}]}}"#);
        let recent = Recent::new(Arc::new(Semaphore::new(2 * body.len())));
        recent.keep(&Arc::new(RequestIndex::new(Dialect::Messages, body.into()).unwrap()));
        assert!(recent.take().is_none());
    }
}
