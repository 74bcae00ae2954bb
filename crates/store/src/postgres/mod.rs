//! The store on PostgreSQL, shared by any number of processes on any number of machines.

mod address;
mod cluster;
mod database;
mod documents;
mod failure;
mod lease;
mod schema;
mod sessions;
mod thread;
mod tls;
mod tokens;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bowline_core::log::Entry;
use bowline_core::store::{
    Cluster, DocumentId, DocumentKind, EntryPage, FailedWrites, Holder, LogWriter, Page, RawDocument,
    SessionInfo, SessionPage, SessionQuery, Store, StoreError, Tokens,
};
use tokio_postgres_rustls::MakeRustlsConnect;

pub use self::address::{AddressError, PostgresAddress};
use self::database::Database;
use self::documents::Expected;
use self::failure::Failure;
use self::lease::LeaseKeeper;
use self::writer::Claims;
use crate::codec::decode_entry;
use crate::query::{Dialect, Statement};
use crate::{Bundle, Portable};

/// How long [`Store::check_writable`] waits for a lock.
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug)]
pub struct PostgresOptions {
    /// The most connections to open for queries. The lease uses one more, and so does a node's listener.
    pub pool_size: usize,
    /// How long a process that has died or stalled keeps its sessions.
    pub lease_time: Duration,
}

impl Default for PostgresOptions {
    fn default() -> Self {
        Self { pool_size: 16, lease_time: Duration::from_secs(15) }
    }
}

/// A store in a PostgreSQL database. Clones share their connections and their lease.
#[derive(Clone)]
pub struct PostgresStore {
    database: Database,
    leases: Arc<LeaseKeeper>,
    claims: Claims,
    address: Arc<PostgresAddress>,
    tls: MakeRustlsConnect,
    /// The name of the channel on which nodes notify each other.
    channel: Arc<str>,
}

impl PostgresStore {
    /// Connects to the database, and creates or migrates the tables.
    pub async fn open(address: &PostgresAddress, options: PostgresOptions) -> Result<Self, StoreError> {
        let open = async {
            let tls = address.tls.connector().map_err(Failure::Refused)?;
            let database = Database::new(address, tls.clone(), options.pool_size)?;
            let channel = schema::migrate(&mut database.connection().await?).await?.into();
            let leases =
                Arc::new(LeaseKeeper::new(Database::new(address, tls.clone(), 1)?, options.lease_time)?);
            Ok(Self {
                database,
                leases,
                claims: Claims::default(),
                address: address.clone().into(),
                tls,
                channel,
            })
        };
        open.await.map_err(|failure: Failure| failure.at(&address.to_string()))
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn create(&self, session: &SessionInfo, entries: &[Entry]) -> Result<(), StoreError> {
        self.import(Bundle::new(session, entries)?).await
    }

    async fn find(&self, id_or_name: &str) -> Result<Option<SessionInfo>, StoreError> {
        self.find_session(id_or_name).await
    }

    async fn sessions(&self, query: &SessionQuery, page: Page) -> Result<SessionPage, StoreError> {
        self.select_page(query, page).await
    }

    async fn count_sessions(&self, query: &SessionQuery) -> Result<usize, StoreError> {
        let rows = self.select(Statement::count(Dialect::Postgres, query)).await?;
        Ok(rows.first().map_or(0, |row| row.get::<_, i64>(0) as usize))
    }

    async fn read_page(
        &self,
        id: &str,
        after: u64,
        limit: usize,
        max_bytes: usize,
    ) -> Result<EntryPage, StoreError> {
        // A session with no matching entries gives one row of nulls, which tells it from a session that does not exist.
        const READ: &str = "
            SELECT seq, at, record FROM bowline_sessions s LEFT JOIN LATERAL (
                SELECT *, sum(length(record)) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING) - length(record) AS before
                FROM bowline_entries WHERE session = s.key AND seq > $2 ORDER BY seq LIMIT $3) page ON before <= $4
            WHERE id = $1 ORDER BY seq";
        let [start, most_rows, most_bytes] =
            [after, limit as u64, max_bytes as u64].map(|number| i64::try_from(number).unwrap_or(i64::MAX));
        let rows = self.database.query(READ, &[&id.as_bytes(), &start, &most_rows, &most_bytes]).await?;
        if rows.is_empty() {
            return Err(StoreError::NotFound(id.to_owned()));
        }
        let mut entries = Vec::new();
        let mut bytes = 0;
        for row in &rows {
            let Some(seq) = row.get(0) else { break };
            let record: &[u8] = row.get(2);
            entries.push(decode_entry(id, after + 1 + entries.len() as u64, seq, row.get(1), record)?);
            bytes += record.len();
        }
        Ok(EntryPage { is_full: entries.len() == limit || bytes > max_bytes, entries })
    }

    async fn head(&self, id: &str) -> Result<u64, StoreError> {
        const HEAD: &str = "SELECT last_seq FROM bowline_sessions WHERE id = $1";
        let rows = self.database.query(HEAD, &[&id.as_bytes()]).await?;
        let head = rows.first().map(|row| row.get::<_, i64>(0).cast_unsigned());
        head.ok_or_else(|| StoreError::NotFound(id.to_owned()))
    }

    async fn move_workspace(&self, id: &str, workspace: &std::path::Path) -> Result<(), StoreError> {
        const MOVE: &str = "UPDATE bowline_sessions SET workspace = $1 WHERE id = $2 OR root = $2";
        self.database.query(MOVE, &[&workspace.as_os_str().as_encoded_bytes(), &id.as_bytes()]).await?;
        Ok(())
    }

    async fn lock(&self, id: &str) -> Result<Box<dyn LogWriter>, StoreError> {
        let lease = self.leases.acquire().await.map_err(|failure| self.database.error(failure))?;
        Ok(Box::new(self.claims.claim(&self.database, lease, id).await?))
    }

    async fn is_locked(&self, id: &str) -> Result<bool, StoreError> {
        Ok(self.holder(id).await? != Holder::Nobody)
    }

    async fn delete(&self, id: &str) -> Result<(), StoreError> {
        self.delete_family(id).await.inspect_err(|error| self.database.failures.record(id, error))
    }

    async fn write_raw_document(&self, id: DocumentId<'_>, body: Option<&str>) -> Result<(), StoreError> {
        let result = self.write_document(id, Expected::Anything, body).await;
        result.inspect_err(|error| self.database.failures.record(id.session, error))?;
        Ok(())
    }

    async fn write_raw_document_if(
        &self,
        id: DocumentId<'_>,
        expected: Option<&str>,
        body: Option<&str>,
    ) -> Result<bool, StoreError> {
        let result = self.write_document(id, expected.map_or(Expected::Nothing, Expected::Body), body).await;
        result.inspect_err(|error| self.database.failures.record(id.session, error))
    }

    async fn raw_document(&self, id: DocumentId<'_>) -> Result<Option<String>, StoreError> {
        self.read_document(id).await
    }

    async fn raw_documents(
        &self,
        kind: DocumentKind,
        session: Option<&str>,
    ) -> Result<Vec<RawDocument>, StoreError> {
        self.read_documents(kind, session).await
    }

    async fn check_writable(&self) -> Result<(), StoreError> {
        // This takes the locks that a turn's writes need, fails on a standby, and changes nothing.
        const PROBE: &str = "
            WITH sessions AS (DELETE FROM bowline_sessions WHERE false),
                 entries AS (DELETE FROM bowline_entries WHERE false)
            DELETE FROM bowline_documents WHERE false";
        self.database.failures.ensure_not_full()?;
        let probed = self.database.try_query_within(PROBE_TIMEOUT, PROBE, &[]).await;
        probed.map(drop).map_err(|failure| self.database.error(failure))
    }

    fn failed_writes(&self) -> FailedWrites {
        self.database.failures.counts()
    }

    fn tokens(&self) -> &dyn Tokens {
        self
    }

    fn cluster(&self) -> &dyn Cluster {
        self
    }
}
