//! Notices a session that kills its process as it opens, as one does whose log does not fit in memory. Its turn cannot
//! be failed, since that takes the log, so a server stops opening it unasked for a while.

use bowline_core::store::{StoreError, fresh_id};
use jiff::{SignedDuration, Timestamp};

use super::{Attempt, Attempts, MAX_CRASHES};

/// How long a crash at opening counts.
const REMEMBERED_FOR: SignedDuration = SignedDuration::from_hours(1);

impl Attempts {
    /// Stores an attempt at opening the session, and returns its key for [`survived`](Self::survived). Returns `None`
    /// if too many have lately ended with their process.
    pub async fn begin_opening(&self) -> Result<Option<String>, StoreError> {
        let now = Timestamp::now();
        let mut crashes = 0;
        for stored in self.store.documents::<Attempt>(Some(&self.session)).await? {
            match stored.value {
                Ok(Attempt::Opening { at }) if now.duration_since(at) < REMEMBERED_FOR => crashes += 1,
                Ok(Attempt::Opening { .. }) => {
                    self.store.remove_document::<Attempt>(&self.session, &stored.key).await?;
                }
                _ => {}
            }
        }
        if crashes >= MAX_CRASHES {
            return Ok(None);
        }
        let key = fresh_id();
        self.begin(&key, &Attempt::Opening { at: now }).await?;
        Ok(Some(key))
    }
}
