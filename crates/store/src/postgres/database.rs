//! A pool of connections to PostgreSQL, which runs statements with a time limit.
//!
//! Every write is a single statement and not a longer transaction, so that a node that stalls holds no row lock.

use std::sync::Arc;
use std::time::Duration;

use bowline_core::store::StoreError;
use deadpool_postgres::{Hook, HookError, Manager, Object, Pool, Runtime};
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;
use tokio_postgres_rustls::MakeRustlsConnect;
use tracing::debug;

use super::PostgresAddress;
use super::failure::Failure;
use crate::diagnostics::WriteFailures;

/// The longest wait for a free connection, and also the longest wait for a new one to open.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(5);
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(30);
/// Makes the server end the transaction of a node that is paused, so that the node does not keep its locks.
const IDLE_TRANSACTION_SETTING: &str = "idle_in_transaction_session_timeout";

pub(super) type Params<'a> = &'a [&'a (dyn ToSql + Sync)];

/// Clones share their connections.
#[derive(Clone)]
pub(super) struct Database {
    pool: Pool,
    /// The address without credentials, for errors.
    place: Arc<str>,
    pub failures: Arc<WriteFailures>,
}

impl Database {
    pub fn new(address: &PostgresAddress, tls: MakeRustlsConnect, size: usize) -> Result<Self, Failure> {
        let mut builder = Pool::builder(Manager::new(address.config.clone(), tls));
        // PgBouncer refuses this setting as a startup option, so it is set after connecting.
        if !address.config.get_options().is_some_and(|options| options.contains(IDLE_TRANSACTION_SETTING)) {
            builder = builder.post_create(Hook::async_fn(|client, _| {
                Box::pin(async move {
                    let statement = format!("SET {IDLE_TRANSACTION_SETTING} = '30s'");
                    match tokio::time::timeout(CONNECTION_TIMEOUT, client.batch_execute(&statement)).await {
                        Ok(result) => result.map_err(HookError::Backend),
                        Err(_) => Err(HookError::message("a new connection did not answer")),
                    }
                })
            }));
        }
        let pool = builder
            .max_size(size)
            .runtime(Runtime::Tokio1)
            .wait_timeout(Some(CONNECTION_TIMEOUT))
            .create_timeout(Some(CONNECTION_TIMEOUT))
            .build()
            .map_err(|error| Failure::Refused(error.to_string()))?;
        Ok(Self { pool, place: address.to_string().into(), failures: Arc::default() })
    }

    pub async fn connection(&self) -> Result<Object, Failure> {
        Ok(self.pool.get().await?)
    }

    pub async fn query(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>, StoreError> {
        self.try_query(sql, params).await.map_err(|failure| self.error(failure))
    }

    /// Like [`query`](Self::query), for a caller that needs to know whether a failure is worth a retry.
    pub async fn try_query(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>, Failure> {
        self.try_query_within(STATEMENT_TIMEOUT, sql, params).await
    }

    pub async fn try_query_within(
        &self,
        timeout: Duration,
        sql: &str,
        params: Params<'_>,
    ) -> Result<Vec<Row>, Failure> {
        let connection = self.connection().await?;
        let query = async { connection.query(&connection.prepare_cached(sql).await?, params).await };
        let result = match tokio::time::timeout(timeout, query).await {
            Ok(result) => result.map_err(Failure::from),
            Err(_) => Err(Failure::timed_out(timeout)),
        };
        if let Err(Failure::Transient(error)) = &result {
            // Take the connection out of the pool. It may hang for good, or its server may have stopped being the primary.
            debug!(store = %self.place, %error, "closing a connection that failed; a new one will replace it");
            drop(Object::take(connection));
        }
        result
    }

    pub fn error(&self, failure: impl Into<Failure>) -> StoreError {
        failure.into().at(&self.place)
    }
}
