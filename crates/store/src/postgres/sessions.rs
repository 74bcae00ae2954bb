//! The SQL that finds, lists, deletes and copies whole sessions.

use std::time::Duration;

use async_trait::async_trait;
use bowline_core::store::{Page, SessionInfo, SessionPage, SessionQuery, StoreError};
use tokio_postgres::types::ToSql;
use tokio_postgres::{IsolationLevel, Row};

use super::PostgresStore;
use super::database::Params;
use super::failure::Failure;
use super::lease::IS_HELD;
use crate::bundle::DocumentRow;
use crate::codec::{EntryRow, SessionRow, TurnState, text};
use crate::query::{Dialect, Param, Statement, into_page};
use crate::{Bundle, Portable};

/// The time limit for exporting or importing one session, however large it is.
const COPY_TIMEOUT: Duration = Duration::from_secs(600);

impl PostgresStore {
    pub(super) async fn find_session(&self, id_or_name: &str) -> Result<Option<SessionInfo>, StoreError> {
        const FIND: &str =
            "SELECT s.* FROM bowline_sessions s JOIN bowline_labels ON session = s.key WHERE label = $1";
        let rows = self.database.query(FIND, &[&id_or_name.as_bytes()]).await?;
        rows.first().map(|row| session_row(row).into_info()).transpose()
    }

    pub(super) async fn select_page(
        &self,
        query: &SessionQuery,
        page: Page,
    ) -> Result<SessionPage, StoreError> {
        let rows = self.select(Statement::page(Dialect::Postgres, query, page)).await?;
        into_page(rows.iter().map(|row| (row.get("key"), session_row(row))).collect(), page)
    }

    pub(crate) async fn select(&self, statement: Statement) -> Result<Vec<Row>, StoreError> {
        let to_sql = |param| -> Box<dyn ToSql + Send + Sync> {
            match param {
                Param::Text(text) => Box::new(text.into_bytes()),
                Param::Bytes(bytes) => Box::new(bytes),
                Param::Integer(number) => Box::new(number),
            }
        };
        let values: Vec<_> = statement.params.into_iter().map(to_sql).collect();
        let params: Vec<_> = values.iter().map(|value| &**value as &(dyn ToSql + Sync)).collect();
        self.database.query(&statement.sql, &params).await
    }

    pub(super) async fn delete_family(&self, id: &str) -> Result<(), StoreError> {
        // `family` is read from the statement's snapshot; matching by `root` also finds a subagent whose parent is
        // gone. `locked` then waits for each row and sees its latest version, so a claim that was made in between
        // shows as a changed fence.
        let sql = format!(
            "WITH RECURSIVE family AS (
                 SELECT key, id, fence, {IS_HELD} AS is_held FROM bowline_sessions s WHERE id = $1 OR root = $1
                 UNION
                 SELECT s.key, s.id, s.fence, {IS_HELD} FROM family JOIN bowline_sessions s ON s.parent = family.id),
             locked AS MATERIALIZED (
                 SELECT s.key, s.id, s.depth, is_held OR s.fence != family.fence AS is_busy
                 FROM bowline_sessions s JOIN family ON s.key = family.key ORDER BY s.key FOR UPDATE OF s),
             deleted AS (
                 DELETE FROM bowline_sessions WHERE key IN (SELECT key FROM locked)
                 AND (SELECT bool_or(id = $1) AND NOT bool_or(is_busy) FROM locked))
             SELECT id, is_busy FROM locked ORDER BY depth"
        );
        let rows = self.database.query(&sql, &[&id.as_bytes()]).await?;
        if !rows.iter().any(|row| text(row.get("id")) == id) {
            return Err(StoreError::NotFound(id.to_owned()));
        }
        match rows.iter().find(|row| row.get("is_busy")) {
            Some(row) => Err(StoreError::Busy(text(row.get("id")))),
            None => Ok(()),
        }
    }

    /// Reads a session's row, entries and documents from one snapshot of the database.
    async fn read_whole_session(&self, id: &str) -> Result<Option<(Row, Vec<Row>, Vec<Row>)>, Failure> {
        const SESSION: &str = "SELECT * FROM bowline_sessions WHERE id = $1";
        const ENTRIES: &str = "SELECT seq, at, record FROM bowline_entries WHERE session = $1 ORDER BY seq";
        const DOCUMENTS: &str =
            "SELECT kind, key, body FROM bowline_documents WHERE session = $1 ORDER BY ordinal";
        let mut connection = self.database.connection().await?;
        let builder = connection.build_transaction().isolation_level(IsolationLevel::RepeatableRead);
        let snapshot = builder.read_only(true).start().await?;
        let Some(session) = snapshot.query_opt(SESSION, &[&id.as_bytes()]).await? else { return Ok(None) };
        let key: i64 = session.get("key");
        let entries = snapshot.query(ENTRIES, &[&key]).await?;
        let documents = snapshot.query(DOCUMENTS, &[&key]).await?;
        Ok(Some((session, entries, documents)))
    }
}

#[async_trait]
impl Portable for PostgresStore {
    async fn session_ids(&self) -> Result<Vec<String>, StoreError> {
        let rows = self.database.query("SELECT id FROM bowline_sessions ORDER BY key", &[]).await?;
        Ok(rows.iter().map(|row| text(row.get(0))).collect())
    }

    async fn export(&self, id: &str) -> Result<Bundle, StoreError> {
        let (session, entries, documents) = tokio::time::timeout(COPY_TIMEOUT, self.read_whole_session(id))
            .await
            .unwrap_or_else(|_| Err(Failure::timed_out(COPY_TIMEOUT)))
            .map_err(|failure| self.database.error(failure))?
            .ok_or_else(|| StoreError::NotFound(id.to_owned()))?;
        let entry = |row: Row| EntryRow { seq: row.get(0), at: row.get(1), record: row.get(2) };
        let document =
            |row: Row| DocumentRow { kind: row.get(0), key: text(row.get(1)), body: text(row.get(2)) };
        Ok(Bundle {
            info: session_row(&session).into_info()?,
            state: TurnState {
                has_open_turn: session.get("has_open_turn"),
                last_outcome: session.get("last_outcome"),
            },
            entries: entries.into_iter().map(entry).collect(),
            documents: documents.into_iter().map(document).collect(),
        })
    }

    async fn import(&self, Bundle { info, state, entries, documents }: Bundle) -> Result<(), StoreError> {
        const IMPORT: &str = "
            WITH created AS (
                INSERT INTO bowline_sessions (
                    id, name, owner, workspace, created_at, updated_at, parent, root, depth,
                    has_open_turn, last_outcome, last_seq)
                VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, coalesce($10, false), $11, $12) RETURNING key, id, name),
            labels AS (
                INSERT INTO bowline_labels
                SELECT DISTINCT label, key FROM created, unnest(ARRAY[id, name]) AS label WHERE label IS NOT NULL),
            entries AS (
                INSERT INTO bowline_entries SELECT key, new.*
                FROM created, unnest($13::bigint[], $14::bigint[], $15::bytea[]) AS new)
            INSERT INTO bowline_documents (session, kind, key, body)
            SELECT created.key, kind, new.key, body
            FROM created, unnest($16::text[], $17::bytea[], $18::bytea[]) WITH ORDINALITY AS new (kind, key, body, n)
            ORDER BY n";
        let row = SessionRow::of(&info);
        let (numbers, times, records): (Vec<_>, Vec<_>, Vec<_>) =
            entries.iter().map(|entry| (entry.seq, entry.at, &*entry.record)).collect();
        let (kinds, keys, bodies): (Vec<_>, Vec<_>, Vec<_>) =
            documents.iter().map(|row| (&*row.kind, row.key.as_bytes(), row.body.as_bytes())).collect();
        let params: Params = &[
            &row.id.as_bytes(),
            &row.stored_name.as_deref().map(str::as_bytes),
            &row.owner.as_deref().map(str::as_bytes),
            &row.workspace,
            &row.created_at,
            &row.updated_at,
            &row.parent.as_deref().map(str::as_bytes),
            &row.root.as_deref().map(str::as_bytes),
            &row.depth,
            &state.has_open_turn,
            &state.last_outcome,
            &numbers.last().copied().unwrap_or(0),
            &numbers,
            &times,
            &records,
            &kinds,
            &keys,
            &bodies,
        ];
        match self.database.try_query_within(COPY_TIMEOUT, IMPORT, params).await {
            Ok(_) => Ok(()),
            Err(Failure::UniqueViolation) => {
                let is_id_taken = self.find_session(&info.id).await?.is_some();
                Err(StoreError::NameTaken(if is_id_taken { &info.id } else { info.label() }.to_owned()))
            }
            Err(failure) => {
                let error = self.database.error(failure);
                self.database.failures.record(&info.id, &error);
                Err(error)
            }
        }
    }
}

fn session_row(row: &Row) -> SessionRow {
    let optional_text = |column| row.get::<_, Option<&[u8]>>(column).map(text);
    SessionRow {
        id: text(row.get("id")),
        stored_name: optional_text("name"),
        owner: optional_text("owner"),
        workspace: row.get("workspace"),
        created_at: row.get("created_at"),
        updated_at: row.get("updated_at"),
        parent: optional_text("parent"),
        root: optional_text("root"),
        depth: row.get("depth"),
    }
}
