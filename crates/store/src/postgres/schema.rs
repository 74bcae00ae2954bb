//! The tables, and how a database gets from an older format to this one.

use deadpool_postgres::{GenericClient, Object};

use super::failure::Failure;

/// A database's format is the number of these that it has had. Add to the end, and never edit one.
/// Times are nanoseconds since 1970. Users' text is `bytea`, since `text` cannot hold NUL.
pub(super) const MIGRATIONS: &[&str] = &["
    CREATE TABLE bowline_format (version integer NOT NULL, channel text NOT NULL);
    -- Any role may use any channel, so its name is a secret of those who can read this table.
    INSERT INTO bowline_format VALUES (0, 'bowline_' || replace(gen_random_uuid()::text, '-', ''));
    CREATE TABLE bowline_leases (
        id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        is_node    boolean NOT NULL,
        expires_at timestamptz NOT NULL
    );
    CREATE TABLE bowline_sessions (
        key        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        id         bytea NOT NULL UNIQUE,
        name       bytea,
        owner      bytea,
        workspace  bytea NOT NULL,
        created_at bigint NOT NULL,
        updated_at bigint NOT NULL,
        head       bigint NOT NULL,
        lease      bigint,
        fence      bigint NOT NULL DEFAULT 0
    ) WITH (fillfactor = 70);
    -- Ids and names share one key, so that no name can be another session's id.
    CREATE TABLE bowline_labels (
        label   bytea PRIMARY KEY,
        session bigint NOT NULL REFERENCES bowline_sessions ON DELETE CASCADE
    );
    CREATE INDEX ON bowline_labels (session);
    CREATE TABLE bowline_entries (
        session bigint NOT NULL REFERENCES bowline_sessions ON DELETE CASCADE,
        seq     bigint NOT NULL,
        at      bigint NOT NULL,
        record  bytea NOT NULL,
        PRIMARY KEY (session, seq)
    );
    CREATE TABLE bowline_shelves (
        place   bigint GENERATED ALWAYS AS IDENTITY,
        session bigint NOT NULL REFERENCES bowline_sessions ON DELETE CASCADE,
        shelf   text NOT NULL,
        key     bytea NOT NULL,
        body    bytea NOT NULL,
        PRIMARY KEY (session, shelf, key)
    );
    CREATE INDEX ON bowline_shelves (shelf);
    CREATE TABLE bowline_tokens (
        name       bytea PRIMARY KEY,
        hash       text,
        root       bytea NOT NULL,
        budget     double precision,
        spent      double precision NOT NULL,
        created_at bigint NOT NULL
    );
"];

/// Of the advisory lock under which one node at a time migrates: "bowline" in ASCII.
const MIGRATION_LOCK: i64 = 0x0062_6f77_6c69_6e65;

/// Brings the database to this format, and gives the name of its channel. One from a newer version is
/// refused before anything is written.
pub(super) async fn migrate(connection: &mut Object) -> Result<String, Failure> {
    let encoding: String = connection.query_one("SHOW server_encoding", &[]).await?.get(0);
    if encoding != "UTF8" {
        return Err(Failure::Refused(format!("its encoding is {encoding}, and UTF8 is needed")));
    }
    if !pending(connection).await?.is_empty() {
        let transaction = connection.transaction().await?;
        transaction.execute("SELECT pg_advisory_xact_lock($1)", &[&MIGRATION_LOCK]).await?;
        // Asked again, because another node may have migrated in the meantime.
        for migration in pending(&transaction).await? {
            transaction.batch_execute(migration).await?;
        }
        transaction.execute("UPDATE bowline_format SET version = $1", &[&version()]).await?;
        transaction.commit().await?;
    }
    Ok(connection.query_one("SELECT channel FROM bowline_format", &[]).await?.get(0))
}

pub(super) fn version() -> i32 {
    MIGRATIONS.len() as i32
}

pub(super) async fn pending(client: &impl GenericClient) -> Result<&'static [&'static str], Failure> {
    // `to_regclass` could answer from a cache that is older than the lock.
    const EXISTS: &str = "SELECT FROM pg_tables WHERE tablename = 'bowline_format' AND schemaname = ANY (current_schemas(false))";
    let found: i32 = match client.query(EXISTS, &[]).await?.is_empty() {
        true => 0,
        false => client.query_one("SELECT version FROM bowline_format", &[]).await?.get(0),
    };
    let (found, supported) = (found.cast_unsigned(), version().cast_unsigned());
    MIGRATIONS.get(found as usize..).ok_or(Failure::TooNew { found, supported })
}
