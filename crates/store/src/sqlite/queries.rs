//! The SQL. Each function runs inside its caller's transaction.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use bowline_agent::log::Entry;
use bowline_agent::store::{SessionInfo, StoreError};
use rusqlite::{Connection, OptionalExtension, Row, params};

use super::failure::Failure;
use crate::codec::{bad_entry, decode, encode, nanoseconds, timestamp};

pub(super) fn create(db: &Connection, session: &SessionInfo, entries: &[Entry]) -> Result<(), Failure> {
    let SessionInfo { id, name, workspace, created_at, updated_at, .. } = session;
    for label in name.iter().chain([id]) {
        if find(db, label)?.is_some() {
            return Err(StoreError::NameTaken(label.clone()).into());
        }
    }
    db.execute(
        "INSERT INTO sessions (id, name, workspace, created_at, updated_at) VALUES (?, ?, ?, ?, ?)",
        params![
            id,
            name,
            workspace.as_os_str().as_bytes(),
            nanoseconds(*created_at),
            nanoseconds(*updated_at)
        ],
    )?;
    insert(db, db.last_insert_rowid(), id, entries)
}

/// No name is another session's id, so at most one session matches.
pub(super) fn find(db: &Connection, id_or_name: &str) -> Result<Option<SessionInfo>, Failure> {
    let mut query = db.prepare_cached("SELECT * FROM sessions WHERE id = ?1 OR name = ?1")?;
    query.query_and_then([id_or_name], session)?.next().transpose()
}

pub(super) fn list(db: &Connection) -> Result<Vec<SessionInfo>, Failure> {
    let mut query = db.prepare_cached("SELECT * FROM sessions ORDER BY updated_at DESC, key DESC")?;
    query.query_and_then([], session)?.collect()
}

pub(super) fn read(db: &Connection, id: &str, after: u64, limit: usize) -> Result<Vec<Entry>, Failure> {
    let mut query =
        db.prepare_cached("SELECT seq, at, record FROM entries WHERE session = ? AND seq > ? ORDER BY seq")?;
    let mut rows = query.query([key(db, id)?, i64::try_from(after).unwrap_or(i64::MAX)])?;
    let mut entries = Vec::new();
    while entries.len() < limit
        && let Some(row) = rows.next()?
    {
        let seq = after + 1 + entries.len() as u64;
        if row.get::<_, i64>(0)? as u64 != seq {
            return Err(bad_entry(id, seq, "it is missing").into());
        }
        let record = row.get_ref(2)?.as_bytes().map_err(|cause| bad_entry(id, seq, cause))?;
        entries.push(decode(id, seq, row.get(1)?, record)?);
    }
    Ok(entries)
}

pub(super) fn append(db: &Connection, id: &str, entries: &[Entry]) -> Result<(), Failure> {
    let (key, Some(last)) = (key(db, id)?, entries.last()) else { return Ok(()) };
    insert(db, key, id, entries)?;
    db.prepare_cached("UPDATE sessions SET updated_at = ? WHERE key = ?")?
        .execute([nanoseconds(last.at), key])?;
    Ok(())
}

pub(super) fn delete(db: &Connection, id: &str) -> Result<(), Failure> {
    db.execute("DELETE FROM sessions WHERE key = ?", [key(db, id)?])?;
    Ok(())
}

pub(super) fn key(db: &Connection, id: &str) -> Result<i64, Failure> {
    let key = db.prepare_cached("SELECT key FROM sessions WHERE id = ?")?.query_row([id], |row| row.get(0));
    Ok(key.optional()?.ok_or_else(|| StoreError::NotFound(id.to_owned()))?)
}

fn insert(db: &Connection, key: i64, id: &str, entries: &[Entry]) -> Result<(), Failure> {
    let mut last = db.prepare_cached("SELECT coalesce(max(seq), 0) FROM entries WHERE session = ?")?;
    let last: i64 = last.query_row([key], |row| row.get(0))?;
    let mut insert =
        db.prepare_cached("INSERT INTO entries (session, seq, at, record) VALUES (?, ?, ?, ?)")?;
    for (seq, entry) in (last + 1..).zip(entries) {
        let row = encode(id, entry)?;
        if row.seq != seq as u64 {
            return Err(Failure::Unusable(format!("session {id} needs entry {seq} next, not {}", row.seq)));
        }
        insert.execute(params![key, seq, row.at, row.record])?;
    }
    Ok(())
}

fn session(row: &Row) -> Result<SessionInfo, Failure> {
    let workspace = OsString::from_vec(row.get("workspace")?);
    let mut session = SessionInfo::new(None, workspace)?;
    session.id = row.get("id")?;
    session.name = row.get("name")?;
    session.created_at = timestamp(row.get("created_at")?);
    session.updated_at = timestamp(row.get("updated_at")?);
    Ok(session)
}
