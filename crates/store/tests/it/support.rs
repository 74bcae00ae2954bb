//! Sessions, entries and stores to test with.

use std::ops::RangeInclusive;

use bowline_agent::log::{Entry, Record, read_log};
use bowline_agent::store::{SessionInfo, Store};
use bowline_store::SqliteStore;
use jiff::Timestamp;
use tempfile::TempDir;

pub fn entry(seq: u64, text: &str) -> Entry {
    let at = Timestamp::new(1_800_000_000 + seq as i64, 123_456_789).unwrap();
    Entry { seq, at, record: Record::Notice { text: text.to_owned() } }
}

pub fn entries(numbers: RangeInclusive<u64>) -> Vec<Entry> {
    numbers.map(|seq| entry(seq, &format!("entry {seq}"))).collect()
}

pub fn named(name: &str) -> SessionInfo {
    SessionInfo::new(Some(name.to_owned()), "/project").unwrap()
}

/// Stores a session with `count` entries, and returns its id.
pub async fn add(store: &dyn Store, count: u64) -> String {
    let session = SessionInfo::new(None, "/project").unwrap();
    store.create(&session, &entries(1..=count)).await.unwrap();
    session.id
}

pub async fn assert_log(store: &dyn Store, id: &str, count: u64) {
    assert_eq!(read_log(store, id).await.unwrap(), entries(1..=count));
}

pub fn sqlite() -> (TempDir, SqliteStore) {
    let folder = tempfile::tempdir().unwrap();
    let store = SqliteStore::open(folder.path()).unwrap();
    (folder, store)
}

pub fn sqlite_pair() -> (TempDir, SqliteStore, SqliteStore) {
    let (folder, store) = sqlite();
    let other = SqliteStore::open(folder.path()).unwrap();
    (folder, store, other)
}
