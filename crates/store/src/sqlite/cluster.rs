//! The cluster of one node. No message leaves the process, and file locks take the place of leases.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bowline_core::store::{Cluster, DocumentKind, Holder, Store, StoreError};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::SqliteStore;
use super::database::Access;

/// The ids of the sessions that had stored prompts or jobs when this process joined, or that it has given up since,
/// and that still have some.
///
/// This process resumes only these. Work that another process leaves unfinished later waits until its session is
/// next opened.
#[derive(Clone, Default)]
pub(super) struct InheritedSessions(Arc<Mutex<BTreeSet<String>>>);

impl InheritedSessions {
    pub fn add(&self, id: &str) {
        self.0.lock().insert(id.to_owned());
    }
}

#[async_trait]
impl Cluster for SqliteStore {
    fn has_peers(&self) -> bool {
        false
    }

    /// The kernel frees a file lock as soon as its holder dies.
    fn lease_time(&self) -> Duration {
        Duration::ZERO
    }

    async fn join(&self) -> Result<mpsc::Receiver<String>, StoreError> {
        let sessions = self.sessions_with_work().await?;
        *self.inherited.0.lock() = sessions;
        let (_no_sender, messages) = mpsc::channel(1);
        Ok(messages)
    }

    async fn broadcast(&self, _message: &str) -> Result<(), StoreError> {
        Ok(())
    }

    async fn holder(&self, id: &str) -> Result<Holder, StoreError> {
        Ok(if self.is_locked(id).await? { Holder::Standalone } else { Holder::Nobody })
    }

    async fn orphans(&self) -> Result<Vec<String>, StoreError> {
        let mut orphans = Vec::new();
        if self.inherited.0.lock().is_empty() {
            return Ok(orphans);
        }
        let with_work = self.sessions_with_work().await?;
        self.inherited.0.lock().retain(|id| with_work.contains(id));
        let sessions = self.inherited.0.lock().clone();
        for id in sessions {
            if !self.is_locked(&id).await? {
                orphans.push(id);
            }
        }
        Ok(orphans)
    }
}

impl SqliteStore {
    /// The ids of the sessions that have stored prompts or jobs.
    async fn sessions_with_work(&self) -> Result<BTreeSet<String>, StoreError> {
        const SQL: &str =
            "SELECT id FROM sessions WHERE key IN (SELECT session FROM documents WHERE kind IN (?, ?))";
        let query = |db: &rusqlite::Connection| {
            let mut statement = db.prepare_cached(SQL)?;
            let kinds = [DocumentKind::Queue.name(), DocumentKind::Jobs.name()];
            Ok(statement.query_map(kinds, |row| row.get(0))?.collect::<Result<_, _>>()?)
        };
        self.database.run(Access::Read, query).await
    }
}

#[cfg(test)]
mod tests {
    use bowline_core::store::{DocumentId, SessionInfo};

    use super::*;

    async fn set_queue(store: &SqliteStore, session: &str, body: Option<&str>) {
        let id = DocumentId { kind: DocumentKind::Queue, session, key: "turn" };
        store.write_raw_document(id, body).await.unwrap();
    }

    async fn session_with_work(store: &SqliteStore) -> String {
        let session = SessionInfo::new(None, "/").unwrap();
        store.create(&session, &[]).await.unwrap();
        set_queue(store, &session.id, Some("{}")).await;
        session.id
    }

    #[tokio::test]
    async fn only_work_from_before_joining_is_orphaned_and_only_while_it_has_no_writer() {
        let folder = tempfile::tempdir().unwrap();
        let store = SqliteStore::open(folder.path()).unwrap();
        let earlier = session_with_work(&store).await;
        let writer = store.lock(&earlier).await.unwrap();
        assert_eq!(store.join().await.unwrap().recv().await, None);
        session_with_work(&store).await;
        assert_eq!(store.holder(&earlier).await.unwrap(), Holder::Standalone);
        assert!(store.orphans().await.unwrap().is_empty());

        drop(writer);
        assert_eq!(store.holder(&earlier).await.unwrap(), Holder::Nobody);
        assert_eq!(store.orphans().await.unwrap(), [earlier.as_str()]);

        set_queue(&store, &earlier, None).await;
        assert!(store.orphans().await.unwrap().is_empty());
        set_queue(&store, &earlier, Some("{}")).await;
        assert!(store.orphans().await.unwrap().is_empty());
    }
}
