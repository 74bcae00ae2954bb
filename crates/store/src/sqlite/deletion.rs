//! Deleting a session, also when the disk is full.

use std::sync::Arc;

use bowline_core::store::StoreError;
use rusqlite::Connection;
use tracing::{info, warn};

use super::database::run_blocking;
use super::failure::Failure;
use super::reserve::Reserve;
use super::{SqliteStore, sessions};

/// How many entries one transaction deletes, and how many pages one moves, when room is short.
const ENTRIES_PER_STEP: u32 = 16;
const PAGES_PER_STEP: u32 = 32;

impl SqliteStore {
    /// Deletes a session and its subagents in one transaction. If the disk has no room for that, it frees the reserve.
    /// If that is not enough either, it first shortens their logs from the end, so they stay readable until they go.
    pub(super) async fn delete_making_room(&self, id: &str) -> Result<(), StoreError> {
        let is_full = |result: &Result<(), StoreError>| matches!(result, Err(StoreError::Full { .. }));
        let mut deleted = self.delete_family(id).await;
        if is_full(&deleted) {
            info!(session = id, "the disk is full; freeing the store's reserve to delete a session");
            self.with_reserve(Reserve::release).await?;
            deleted = self.delete_family(id).await;
        }
        if is_full(&deleted) {
            self.delete_entries_in_steps(id).await?;
            deleted = self.delete_family(id).await;
        }
        deleted?;
        if self.with_reserve(Reserve::is_disk_nearly_full).await? {
            self.with_reserve(Reserve::release).await?;
            if let Err(error) = self.shrink().await {
                warn!(%error, "could not give a deleted session's space back to the disk; the store will reuse it");
            }
        }
        self.with_reserve(Reserve::fill).await
    }

    async fn delete_family(&self, id: &str) -> Result<(), StoreError> {
        let lock = self.claim(id).await?;
        let locks = Arc::clone(&self.locks);
        let session = id.to_owned();
        let delete = move |db: &_| {
            let descendants = sessions::descendants(db, &session)?;
            // Subagents are only tested for a writer, because holding all their locks could use up the process's file
            // handles. None can start meanwhile: only its parent's writer starts one.
            for descendant in &descendants {
                if locks.is_taken(descendant)? {
                    return Err(StoreError::Busy(descendant.clone()).into());
                }
            }
            sessions::delete_family(db, &session)?;
            Ok((lock, descendants))
        };
        let (lock, descendants) = self.database.write(id, delete).await?;
        self.with_locks(id, move |locks, id| {
            locks.remove(id, Some(lock));
            for descendant in &descendants {
                locks.remove(descendant, None);
            }
            Ok(())
        })
        .await
    }

    async fn delete_entries_in_steps(&self, id: &str) -> Result<(), StoreError> {
        let _lock = self.claim(id).await?;
        loop {
            self.database.empty_wal().await;
            let session = id.to_owned();
            let step = move |db: &_| sessions::delete_last_entries(db, &session, ENTRIES_PER_STEP);
            if self.database.write(id, step).await? == 0 {
                return Ok(());
            }
        }
    }

    /// Gives the file's unused pages back to the disk. A store that an earlier version created cannot, and reuses them.
    async fn shrink(&self) -> Result<(), StoreError> {
        loop {
            self.database.empty_wal().await;
            if !self.database.write("", free_some_pages).await? {
                return Ok(());
            }
        }
    }

    async fn with_reserve<T: Send + 'static>(&self, work: fn(&Reserve) -> T) -> Result<T, StoreError> {
        let reserve = self.reserve.clone();
        run_blocking(self.path(), move || Ok(work(&reserve))).await
    }
}

/// Returns false if there were none to free.
fn free_some_pages(db: &Connection) -> Result<bool, Failure> {
    let mut has_freed = false;
    // The statement gives a row for each page that it frees.
    db.pragma(None, "incremental_vacuum", PAGES_PER_STEP, |_| {
        has_freed = true;
        Ok(())
    })?;
    Ok(has_freed)
}
