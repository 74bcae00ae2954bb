//! The tables, and how a store gets from an older format to this one.

use rusqlite::{Connection, TransactionBehavior};

use super::failure::Failure;

/// A store's format is the number of these that it has had. Add to the end, and never edit one.
/// Times are nanoseconds since 1970.
pub(super) const MIGRATIONS: &[&str] = &[
    "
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
",
    "
    ALTER TABLE sessions ADD COLUMN owner TEXT;
    CREATE TABLE tokens (
        name       TEXT PRIMARY KEY,
        hash       TEXT,
        root       BLOB NOT NULL,
        budget     REAL,
        spent      REAL NOT NULL,
        created_at INTEGER NOT NULL
    ) STRICT;
",
];

/// The migrations that the store has yet to have. A store from a newer version is refused.
pub(super) fn pending<'a>(connection: &Connection, all: &'a [&'a str]) -> Result<&'a [&'a str], Failure> {
    let found: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    all.get(found as usize..).ok_or(Failure::TooNew { found, supported: all.len() as u32 })
}

pub(super) fn migrate(connection: &mut Connection, all: &[&str]) -> Result<(), Failure> {
    let current = pending(connection, all)?.is_empty();
    connection.pragma_update(None, "journal_mode", "wal")?;
    if current {
        return Ok(());
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Asked again, because another process may have migrated in the meantime.
    for migration in pending(&transaction, all)? {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "user_version", all.len() as u32)?;
    Ok(transaction.commit()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_new_migrations_run_and_all_of_them_or_none() {
        let folder = tempfile::tempdir().unwrap();
        let mut connection = Connection::open(folder.path().join("db")).unwrap();
        let (first, second) = ("CREATE TABLE t (a); INSERT INTO t VALUES (1);", "UPDATE t SET a = a + 1;");
        let value = |connection: &Connection| connection.query_row("SELECT a FROM t", [], |row| row.get(0));
        migrate(&mut connection, &[first]).unwrap();
        migrate(&mut connection, &[first, second, "nonsense"]).unwrap_err();
        assert_eq!(value(&connection), Ok(1));
        migrate(&mut connection, &[first, second]).unwrap();
        migrate(&mut connection, &[first, second]).unwrap();
        assert_eq!(value(&connection), Ok(2));
    }
}
