//! Works out how each session stands, from its log, a person's dismissals, and its files as they are now.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use bowline_agent::standing::{Dismissals, Item, ItemKind, ItemState, Standing};
use bowline_core::panics::blocking;
use bowline_core::store::{SessionInfo, Store, StoreError};
use futures_util::TryStreamExt;
use tokio::sync::Semaphore;

use super::directory::SessionDirectory;

/// A running turn's standing is stored again after this many entries.
const ENTRIES_PER_SAVE: u64 = 64;
/// Standings are stored in the background, so that a full or locked store holds up no reader.
static SAVES: Semaphore = Semaphore::const_new(64);

/// The session's standing, with its worst items first and otherwise its newest.
pub async fn standing_of(
    store: &Arc<dyn Store>,
    directory: &SessionDirectory,
    info: &SessionInfo,
) -> Result<Standing, StoreError> {
    let stored = store.document::<Standing>(&info.id, Standing::KEY).await?;
    let mut standing = stored.and_then(|stored| stored.value_or_warn()).unwrap_or_default();
    let known = standing.through;
    let mut entries = std::pin::pin!(directory.entries(&info.id, known));
    while let Some(entry) = entries.try_next().await? {
        standing.advance(&entry);
    }
    if standing.through - known >= if standing.open_turn.is_some() { ENTRIES_PER_SAVE } else { 1 } {
        save_soon(store.clone(), info.id.clone(), standing.clone());
    }
    // A running turn is entitled to change the files.
    if standing.open_turn.is_none() && standing.items.iter().any(|item| item.sha256.is_some()) {
        let workspace = info.workspace.clone();
        standing = blocking(move || {
            standing.items.iter_mut().for_each(|item| compare_with_file(item, &workspace));
            standing
        })
        .await;
    }
    if standing.items.iter().any(|item| item.state.is_open()) {
        let dismissals = Dismissals::read(&**store, &info.id).await?;
        standing.items.iter_mut().for_each(|item| dismissals.mark(item));
    }
    standing.items.reverse();
    standing.items.sort_by_key(|item| item.state);
    Ok(standing)
}

fn save_soon(store: Arc<dyn Store>, session: String, standing: Standing) {
    let Ok(permit) = SAVES.try_acquire() else { return };
    tokio::spawn(async move {
        if let Err(error) = store.put_document(&session, Standing::KEY, &standing).await {
            tracing::debug!(session, %error, "could not store a standing, so it is worked out again");
        }
        drop(permit);
    });
}

/// An undo, another session or a person may have changed a file since it was judged, or brought it back.
fn compare_with_file(item: &mut Item, workspace: &Path) {
    if item.kind != ItemKind::File || item.sha256.is_none() {
        return;
    }
    let judged_at = (item.judged_at.as_second(), item.judged_at.subsec_nanosecond().into());
    let path = workspace.join(&item.name);
    let file = path.metadata();
    let is_same = file.as_ref().is_ok_and(|file| {
        let is_untouched = (file.ctime(), file.ctime_nsec()) <= judged_at && item.state != ItemState::Changed;
        file.is_file()
            && Some(file.len()) == item.size
            && (is_untouched || bowline_runtime::internal::sha256_at(&path) == item.sha256)
    });
    match (item.state, is_same) {
        (ItemState::Failed, true) => {}
        (ItemState::Failed, false) => {
            item.reason = Some("it has changed since it failed, and has not been judged again".to_owned());
            (item.sha256, item.codes) = (None, Vec::new());
        }
        (_, true) => item.state = ItemState::Passed,
        (_, false) => item.state = if file.is_ok() { ItemState::Changed } else { ItemState::Deleted },
    }
}
