//! An entry as a database row, whichever the database.

use bowline_agent::log::{Entry, Record};
use bowline_agent::store::StoreError;
use jiff::Timestamp;

pub(crate) struct Row {
    pub seq: u64,
    /// Nanoseconds since 1970.
    pub at: i64,
    /// JSON, which has an escape for NUL.
    pub record: String,
}

pub(crate) fn bad_entry(session: &str, seq: u64, cause: impl ToString) -> StoreError {
    StoreError::BadEntry { session: session.to_owned(), seq, cause: cause.to_string() }
}

/// Refuses an entry that could not be read back, such as one nested too deeply: it would end its session.
pub(crate) fn encode(session: &str, entry: &Entry) -> Result<Row, StoreError> {
    let unreadable = |cause| bad_entry(session, entry.seq, format!("{cause}; it was not stored"));
    let record = serde_json::to_string(&entry.record).map_err(unreadable)?;
    serde_json::from_str::<Record>(&record).map_err(unreadable)?;
    Ok(Row { seq: entry.seq, at: nanoseconds(entry.at), record })
}

pub(crate) fn decode(session: &str, seq: u64, at: i64, record: &[u8]) -> Result<Entry, StoreError> {
    let record = serde_json::from_slice(record).map_err(|cause| bad_entry(session, seq, cause))?;
    Ok(Entry { seq, at: timestamp(at), record })
}

/// Exact from 1678 to 2261. A clock that is further off is clamped rather than allowed to stop a run.
pub(crate) fn nanoseconds(time: Timestamp) -> i64 {
    time.as_nanosecond().clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

pub(crate) fn timestamp(nanoseconds: i64) -> Timestamp {
    Timestamp::from_nanosecond(nanoseconds.into()).unwrap_or_default()
}
