//! The tables, and the migrations that bring an older store up to date.

use rusqlite::{Connection, TransactionBehavior};
use tracing::info;

use super::failure::Failure;

/// A store's format is the number of migrations that have been applied to it. Add to the end, and never edit one that
/// has been released.
///
/// Every transaction checks the format, so a process of an earlier version that is still running can neither read nor
/// write once the store is migrated.
pub(super) const MIGRATIONS: &[&str] = &[FORMAT_1, FORMAT_2, FORMAT_3];

/// Times are nanoseconds since 1970.
const FORMAT_1: &str = "
    CREATE TABLE sessions (
        key        INTEGER PRIMARY KEY,
        id         TEXT NOT NULL UNIQUE,
        name       TEXT UNIQUE,
        workspace  BLOB NOT NULL,
        created_at INTEGER NOT NULL,
        updated_at INTEGER NOT NULL
    ) STRICT;
    CREATE TABLE entries (
        session INTEGER NOT NULL REFERENCES sessions (key) ON DELETE CASCADE,
        seq     INTEGER NOT NULL,
        at      INTEGER NOT NULL,
        record  TEXT NOT NULL,
        PRIMARY KEY (session, seq)
    ) STRICT;
    CREATE TABLE shelves (
        place   INTEGER PRIMARY KEY,
        session INTEGER NOT NULL REFERENCES sessions (key) ON DELETE CASCADE,
        shelf   TEXT NOT NULL,
        key     TEXT NOT NULL,
        body    TEXT NOT NULL,
        UNIQUE (session, shelf, key)
    ) STRICT;
";

/// Adds API tokens.
const FORMAT_2: &str = "
    ALTER TABLE sessions ADD COLUMN owner TEXT;
    CREATE TABLE tokens (
        name       TEXT PRIMARY KEY,
        hash       TEXT,
        root       BLOB NOT NULL,
        budget     REAL,
        spent      REAL NOT NULL,
        created_at INTEGER NOT NULL
    ) STRICT;
";

/// Adds the columns and indexes that queries need, and gives each type of document a kind of its own.
const FORMAT_3: &str = r#"
    ALTER TABLE sessions ADD COLUMN parent TEXT;
    ALTER TABLE sessions ADD COLUMN root TEXT;
    ALTER TABLE sessions ADD COLUMN depth INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE sessions ADD COLUMN has_open_turn INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE sessions ADD COLUMN last_outcome TEXT;

    -- In format 2, a subagent's id is its parent's id, a dash and a few letters, and no other id has a dash. The inner
    -- rtrim removes those letters, and the outer one the dash.
    UPDATE sessions SET
        parent = rtrim(rtrim(id, replace(id, '-', '')), '-'),
        root = substr(id, 1, instr(id, '-') - 1),
        depth = length(id) - length(replace(id, '-', ''))
    WHERE instr(id, '-');

    -- Every record starts with its type, and a finished turn's goes on with its outcome. Looking at that text, and not
    -- parsing the JSON, means that a damaged entry cannot stop the migration.
    UPDATE sessions SET
        has_open_turn = coalesce((
            SELECT substr(record, 1, 22) = '{"type":"turn_started"' FROM entries
            WHERE session = sessions.key AND substr(record, 1, 22) IN ('{"type":"turn_started"', '{"type":"turn_finished')
            ORDER BY seq DESC LIMIT 1), 0),
        last_outcome = (
            SELECT substr(record, 36, max(0, instr(substr(record, 36, 32), '"') - 1)) FROM entries
            WHERE session = sessions.key AND substr(record, 1, 35) = '{"type":"turn_finished","outcome":"'
            ORDER BY seq DESC LIMIT 1);
    UPDATE sessions SET last_outcome = NULL WHERE last_outcome = '' OR last_outcome GLOB '*[^a-z_]*';

    -- Each index ends with the row's key without naming it.
    CREATE INDEX sessions_by_time ON sessions (updated_at);
    CREATE INDEX sessions_by_workspace ON sessions (workspace, updated_at);
    CREATE INDEX sessions_by_owner ON sessions (owner, updated_at) WHERE owner IS NOT NULL;
    CREATE INDEX sessions_by_parent ON sessions (parent) WHERE parent IS NOT NULL;
    CREATE INDEX sessions_by_root ON sessions (root) WHERE root IS NOT NULL;
    CREATE INDEX sessions_by_open_turn ON sessions (updated_at) WHERE has_open_turn;
    CREATE INDEX sessions_by_outcome ON sessions (last_outcome, updated_at);

    ALTER TABLE shelves RENAME TO documents;
    ALTER TABLE documents RENAME shelf TO kind;
    ALTER TABLE documents RENAME place TO ordinal;
    UPDATE documents SET kind = CASE
        WHEN kind = 'facts' AND key = 'standing' THEN 'session_status'
        WHEN kind = 'facts' THEN 'notes'
        WHEN key = 'calls' THEN 'helper_calls'
        ELSE 'helper_grant' END
    WHERE kind IN ('facts', 'consent');
    CREATE INDEX documents_by_kind ON documents (kind);
"#;

/// The migrations that have not been applied yet. A store from a later version is an error.
pub(super) fn pending<'a>(connection: &Connection, all: &'a [&'a str]) -> Result<&'a [&'a str], Failure> {
    let found: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    all.get(found as usize..).ok_or(Failure::TooNew { found, supported: all.len() as u32 })
}

/// Applies the pending migrations, all or nothing.
pub(super) fn migrate(connection: &mut Connection, all: &[&str]) -> Result<(), Failure> {
    // This check comes first, so that a store from a later version is refused before anything is written.
    let pending_count = pending(connection, all)?.len();
    if pending_count == all.len() {
        // This lets the file shrink, and can be chosen only while it is empty.
        connection.pragma_update(None, "auto_vacuum", "incremental")?;
    }
    connection.pragma_update(None, "journal_mode", "wal")?;
    if pending_count == 0 {
        return Ok(());
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Ask again, because another process may have migrated while this one waited for the transaction.
    let migrations = pending(&transaction, all)?;
    transaction.execute_batch(&migrations.concat())?;
    transaction.pragma_update(None, "user_version", all.len() as u32)?;
    transaction.commit()?;
    let from = all.len() - migrations.len();
    if from > 0 && !migrations.is_empty() {
        info!(from, to = all.len(), "migrated the store's format");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_new_migrations_run_and_all_of_them_or_none() {
        let folder = tempfile::tempdir().unwrap();
        let mut connection = Connection::open(folder.path().join("db")).unwrap();
        let first = "CREATE TABLE t (a); INSERT INTO t VALUES (1);";
        let second = "UPDATE t SET a = a + 1;";
        let value = |connection: &Connection| connection.query_row("SELECT a FROM t", [], |row| row.get(0));
        migrate(&mut connection, &[first]).unwrap();
        migrate(&mut connection, &[first, second, "nonsense"]).unwrap_err();
        assert_eq!(value(&connection), Ok(1));
        migrate(&mut connection, &[first, second]).unwrap();
        migrate(&mut connection, &[first, second]).unwrap();
        assert_eq!(value(&connection), Ok(2));
    }
}
