//! The SQL for sessions and their logs. Each function runs inside its caller's transaction.

use bowline_core::log::{Entry, own_cost};
use bowline_core::store::{EntryPage, Page, SessionInfo, SessionPage, StoreError};
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Connection, OptionalExtension, Row, ToSql, params, params_from_iter};

use super::documents;
use super::failure::Failure;
use crate::Bundle;
use crate::codec::{EntryRow, SessionRow, TurnState, bad_entry, decode_entry, encode_entries, nanoseconds};
use crate::query::{Param, Statement, into_page};

const ENTRIES: &str = "SELECT seq, at, record FROM entries WHERE session = ? AND seq > ? ORDER BY seq";

/// Defines `family` as the ids of the session `?1` and of all the subagents below it. Matching by `root` also finds
/// a subagent whose parent is gone.
const FAMILY: &str = "
    WITH RECURSIVE family (id) AS (
        SELECT id FROM sessions WHERE id = ?1 OR root = ?1
        UNION SELECT sessions.id FROM family JOIN sessions ON parent = family.id)";

/// No name is another session's id, so at most one session matches.
pub(super) fn find(db: &Connection, id_or_name: &str) -> Result<Option<SessionInfo>, Failure> {
    let mut query = db.prepare_cached("SELECT * FROM sessions WHERE id = ?1 OR name = ?1")?;
    let row = query.query_row([id_or_name], session_row).optional()?;
    Ok(row.map(SessionRow::into_info).transpose()?)
}

/// The number of the session's row, by which the other tables refer to it.
pub(super) fn key(db: &Connection, id: &str) -> Result<i64, Failure> {
    let key = db.prepare_cached("SELECT key FROM sessions WHERE id = ?")?.query_row([id], |row| row.get(0));
    Ok(key.optional()?.ok_or_else(|| StoreError::NotFound(id.to_owned()))?)
}

pub(super) fn page(db: &Connection, statement: &Statement, page: Page) -> Result<SessionPage, Failure> {
    let mut query = db.prepare_cached(&statement.sql)?;
    let rows = query
        .query_map(params_from_iter(&statement.params), |row| Ok((row.get("key")?, session_row(row)?)))?;
    Ok(into_page(rows.collect::<Result<_, _>>()?, page)?)
}

pub(super) fn count(db: &Connection, statement: &Statement) -> Result<usize, Failure> {
    let mut query = db.prepare_cached(&statement.sql)?;
    Ok(query.query_row(params_from_iter(&statement.params), |row| row.get::<_, i64>(0))? as usize)
}

pub(super) fn ids(db: &Connection) -> Result<Vec<String>, Failure> {
    let mut query = db.prepare("SELECT id FROM sessions ORDER BY key")?;
    Ok(query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

/// The ids of the subagents at every depth below a session.
pub(super) fn descendants(db: &Connection, id: &str) -> Result<Vec<String>, Failure> {
    let mut query = db.prepare_cached(&format!("{FAMILY} SELECT id FROM family WHERE id != ?1"))?;
    Ok(query.query_map([id], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

pub(super) fn delete_family(db: &Connection, id: &str) -> Result<(), Failure> {
    db.prepare_cached(&format!("{FAMILY} DELETE FROM sessions WHERE id IN family"))?.execute([id])?;
    Ok(())
}

/// Deletes the last `count` entries of one session of the family that still has some, and returns how many that was.
pub(super) fn delete_last_entries(db: &Connection, id: &str, count: u32) -> Result<usize, Failure> {
    let sql = format!(
        "{FAMILY},
         chosen AS (SELECT key FROM sessions WHERE id IN family AND EXISTS (SELECT 1 FROM entries WHERE session = key) LIMIT 1)
         DELETE FROM entries WHERE rowid IN
             (SELECT rowid FROM entries WHERE session = (SELECT key FROM chosen) ORDER BY seq DESC LIMIT ?2)"
    );
    Ok(db.prepare_cached(&sql)?.execute(params![id, count])?)
}

pub(super) fn read(
    db: &Connection,
    id: &str,
    after: u64,
    limit: usize,
    max_bytes: usize,
) -> Result<EntryPage, Failure> {
    let mut query = db.prepare_cached(ENTRIES)?;
    let mut rows = query.query([key(db, id)?, i64::try_from(after).unwrap_or(i64::MAX)])?;
    let mut entries = Vec::new();
    let mut bytes = 0;
    while entries.len() < limit
        && bytes <= max_bytes
        && let Some(row) = rows.next()?
    {
        let seq = after + 1 + entries.len() as u64;
        let record = row.get_ref(2)?.as_bytes().map_err(|cause| bad_entry(id, seq, cause))?;
        entries.push(decode_entry(id, seq, row.get(0)?, row.get(1)?, record)?);
        bytes += record.len();
    }
    Ok(EntryPage { is_full: entries.len() == limit || bytes > max_bytes, entries })
}

pub(super) fn head(db: &Connection, key: i64) -> Result<u64, Failure> {
    let mut query = db.prepare_cached("SELECT coalesce(max(seq), 0) FROM entries WHERE session = ?")?;
    Ok(query.query_row([key], |row| row.get::<_, i64>(0))?.cast_unsigned())
}

pub(super) fn append(db: &Connection, id: &str, entries: &[Entry]) -> Result<(), Failure> {
    const UPDATE: &str = "
        UPDATE sessions
        SET updated_at = ?, has_open_turn = coalesce(?, has_open_turn), last_outcome = coalesce(?, last_outcome)
        WHERE key = ?";
    const CHARGE: &str = "
        UPDATE tokens SET spent = spent + ?1 WHERE ?1 > 0 AND name = (SELECT owner FROM sessions WHERE key = ?2)";
    let key = key(db, id)?;
    let Some(last) = entries.last() else { return Ok(()) };
    insert_entries(db, key, &encode_entries(id, head(db, key)?, entries)?)?;
    let TurnState { has_open_turn, last_outcome } = TurnState::after(entries);
    db.prepare_cached(UPDATE)?.execute(params![nanoseconds(last.at), has_open_turn, last_outcome, key])?;
    db.prepare_cached(CHARGE)?.execute(params![own_cost(entries), key])?;
    Ok(())
}

/// Sets the folder of a session and of its subagents.
pub(super) fn move_workspace(db: &Connection, id: &str, workspace: &std::path::Path) -> Result<(), Failure> {
    const MOVE: &str = "UPDATE sessions SET workspace = ?1 WHERE id = ?2 OR root = ?2";
    db.prepare_cached(MOVE)?.execute(params![workspace.as_os_str().as_encoded_bytes(), id])?;
    Ok(())
}

pub(super) fn import(db: &Connection, bundle: &Bundle) -> Result<(), Failure> {
    const INSERT: &str = "
        INSERT INTO sessions
            (id, name, owner, workspace, created_at, updated_at, parent, root, depth, has_open_turn, last_outcome)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, coalesce(?, false), ?)";
    let row = SessionRow::of(&bundle.info);
    if let Some(name) = &row.stored_name
        && find(db, name)?.is_some()
    {
        return Err(StoreError::NameTaken(bundle.info.label().to_owned()).into());
    }
    if find(db, &row.id)?.is_some() {
        return Err(StoreError::NameTaken(row.id).into());
    }
    db.prepare_cached(INSERT)?.execute(params![
        row.id,
        row.stored_name,
        row.owner,
        row.workspace,
        row.created_at,
        row.updated_at,
        row.parent,
        row.root,
        row.depth,
        bundle.state.has_open_turn,
        bundle.state.last_outcome,
    ])?;
    let key = db.last_insert_rowid();
    insert_entries(db, key, &bundle.entries)?;
    for document in &bundle.documents {
        documents::put(db, key, &document.kind, &document.key, &document.body)?;
    }
    Ok(())
}

pub(super) fn export(db: &Connection, id: &str) -> Result<Bundle, Failure> {
    let key = key(db, id)?;
    let (session, state) =
        db.prepare_cached("SELECT * FROM sessions WHERE key = ?")?.query_row([key], |row| {
            let state = TurnState {
                has_open_turn: row.get("has_open_turn")?,
                last_outcome: row.get("last_outcome")?,
            };
            Ok((session_row(row)?, state))
        })?;
    let mut query = db.prepare_cached(ENTRIES)?;
    let entries = query.query_map([key, 0], |row| {
        Ok(EntryRow { seq: row.get(0)?, at: row.get(1)?, record: row.get_ref(2)?.as_bytes()?.to_vec() })
    })?;
    let entries = entries.collect::<Result<_, _>>()?;
    Ok(Bundle { info: session.into_info()?, state, entries, documents: documents::export(db, key)? })
}

fn insert_entries(db: &Connection, key: i64, rows: &[EntryRow]) -> Result<(), Failure> {
    let mut insert =
        db.prepare_cached("INSERT INTO entries (session, seq, at, record) VALUES (?, ?, ?, ?)")?;
    for row in rows {
        insert.execute(params![key, row.seq, row.at, ValueRef::Text(&row.record)])?;
    }
    Ok(())
}

fn session_row(row: &Row) -> rusqlite::Result<SessionRow> {
    Ok(SessionRow {
        id: row.get("id")?,
        stored_name: row.get("name")?,
        owner: row.get("owner")?,
        workspace: row.get("workspace")?,
        created_at: row.get("created_at")?,
        updated_at: row.get("updated_at")?,
        parent: row.get("parent")?,
        root: row.get("root")?,
        depth: row.get("depth")?,
    })
}

impl ToSql for Param {
    fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Text(text) => text.to_sql(assign),
            Self::Bytes(bytes) => bytes.to_sql(assign),
            Self::Integer(number) => number.to_sql(assign),
        }
    }
}
