//! The right to write one session: a claim on its row, which lasts as long as this process's lease.
//!
//! Each claim puts a new random number, the *fence*, in the session's row. Each write checks its fence and the lease
//! in the same statement that makes the change. So a writer that was paused past the end of its lease cannot write,
//! even before it has noticed.

use std::collections::{HashMap, hash_map};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bowline_core::log::{Entry, own_cost};
use bowline_core::store::{ApiToken, LogWriter, StoreError};
use parking_lot::Mutex;
use tokio_postgres::Row;
use tokio_util::sync::CancellationToken;
use tracing::{debug, info, warn};

use super::database::{Database, Params};
use super::failure::Failure;
use super::lease::{IS_HELD, Lease, RETRY_PAUSE};
use super::tokens::{COLUMNS, token};
use crate::codec::{TurnState, encode_entries, nanoseconds, out_of_order};

/// How long one statement is retried. The lease usually ends the retries sooner, but it stays alive if the statement
/// only waits for somebody's row lock.
const RETRY_LIMIT: Duration = Duration::from_secs(300);

/// A session's writer. Dropping it releases its claim.
pub(super) struct Writer {
    claim: Arc<Claim>,
    claims: Claims,
    /// Whether the session's row may still hold this claim's fence.
    must_release: bool,
}

/// This process's claims, by session id.
#[derive(Clone, Default)]
pub(super) struct Claims(Arc<Mutex<HashMap<String, Arc<Claim>>>>);

pub(super) struct Claim {
    database: Database,
    session: String,
    pub fence: i64,
    /// Set once the database has confirmed that the row holds the fence. Until then no write may use the claim.
    is_confirmed: AtomicBool,
    /// Set once the loss of the claim is in the diagnostic log.
    is_loss_logged: AtomicBool,
    lease: Arc<Lease>,
    lost: CancellationToken,
}

impl Claims {
    /// This process's confirmed claim on a session.
    pub fn get(&self, id: &str) -> Option<Arc<Claim>> {
        self.0.lock().get(id).filter(|claim| claim.is_confirmed.load(Ordering::SeqCst)).cloned()
    }

    pub async fn claim(
        &self,
        database: &Database,
        lease: Arc<Lease>,
        id: &str,
    ) -> Result<Writer, StoreError> {
        // If two processes race, the second waits for the row's lock and then finds that the fence has changed. A retry
        // may find its own fence, if the answer to an earlier try was lost.
        let sql = format!(
            "WITH free AS MATERIALIZED (
                 SELECT key, fence FROM bowline_sessions s WHERE id = $1 AND (lease = $2 OR NOT {IS_HELD})),
             claimed AS (
                 UPDATE bowline_sessions s SET lease = $2, fence = $3 FROM free
                 WHERE s.key = free.key AND s.fence IN (free.fence, $3) RETURNING 1)
             SELECT EXISTS (SELECT FROM claimed) FROM bowline_sessions WHERE id = $1"
        );
        let claim = Arc::new(Claim {
            database: database.clone(),
            session: id.to_owned(),
            fence: fastrand::i64(1..),
            is_confirmed: false.into(),
            is_loss_logged: false.into(),
            lost: lease.lost.child_token(),
            lease,
        });
        match self.0.lock().entry(id.to_owned()) {
            hash_map::Entry::Occupied(_) => return Err(StoreError::Busy(id.to_owned())),
            hash_map::Entry::Vacant(entry) => entry.insert(claim.clone()),
        };
        // The writer is made before the statement is sent, so that the claim is released even if no answer comes.
        let mut writer = Writer { claim: claim.clone(), claims: self.clone(), must_release: true };
        let rows = claim.query_with_retry(&sql, &[&id.as_bytes(), &claim.lease.id, &claim.fence]).await?;
        let is_claimed = rows.first().map(|row| row.get::<_, bool>(0));
        writer.must_release = is_claimed == Some(true);
        claim.is_confirmed.store(writer.must_release, Ordering::SeqCst);
        match is_claimed {
            Some(true) => Ok(writer),
            Some(false) => Err(StoreError::Busy(id.to_owned())),
            None => Err(StoreError::NotFound(id.to_owned())),
        }
    }
}

impl Claim {
    /// Sends a statement again and again, until it is answered or the claim is lost. It must be safe to repeat.
    ///
    /// This lets the writer outlast a short outage, and means that it never goes on unsure of what it has written.
    pub async fn query_with_retry(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>, StoreError> {
        let started = Instant::now();
        let mut failures = 0;
        while !self.lease.check_lost() && !self.lost.is_cancelled() && started.elapsed() < RETRY_LIMIT {
            match self.lost.run_until_cancelled(self.database.try_query(sql, params)).await {
                Some(Ok(rows)) => {
                    if failures > 0 {
                        info!(session = %self.session, failures, "the store answers again");
                    }
                    return Ok(rows);
                }
                Some(Err(Failure::Transient(error))) => {
                    if failures == 0 {
                        warn!(session = %self.session, %error, "the store failed; retrying while the lease lasts");
                    }
                    failures += 1;
                    self.database
                        .failures
                        .record(&self.session, &self.database.error(Failure::Transient(error)));
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
                Some(Err(failure)) => return Err(self.database.error(failure)),
                None => break,
            }
        }
        Err(self.mark_lost())
    }

    /// Stops all further writes under this claim, and returns the error that says so.
    pub fn mark_lost(&self) -> StoreError {
        self.log_loss();
        self.lost.cancel();
        StoreError::LeaseLost(self.session.clone())
    }

    fn log_loss(&self) {
        if !self.is_loss_logged.swap(true, Ordering::Relaxed) {
            warn!(session = %self.session, lease = self.lease.id, "lost the lease on the session");
        }
    }

    async fn release(&self) -> Result<(), Failure> {
        const RELEASE: &str = "UPDATE bowline_sessions SET lease = NULL WHERE id = $1 AND fence = $2";
        self.database.try_query(RELEASE, &[&self.session.as_bytes(), &self.fence]).await?;
        Ok(())
    }

    async fn release_with_retry(self: Arc<Self>) {
        loop {
            match self.release().await {
                Ok(()) => return,
                Err(Failure::Transient(_)) if !self.lease.check_lost() => {
                    tokio::time::sleep(RETRY_PAUSE).await
                }
                Err(failure) => {
                    let error = self.database.error(failure);
                    warn!(session = %self.session, %error, "could not free the session; it is free once the lease ends");
                    return;
                }
            }
        }
    }

    async fn append(&self, entries: &[Entry]) -> Result<(), StoreError> {
        let Some((first, last)) = entries.first().zip(entries.last()) else { return Ok(()) };
        let sql = format!(
            "WITH held AS (
                 UPDATE bowline_sessions s
                 SET last_seq = last_seq + cardinality($4::bigint[]), updated_at = $6,
                     has_open_turn = coalesce($8, has_open_turn), last_outcome = coalesce($9, last_outcome)
                 WHERE id = $1 AND fence = $2 AND last_seq = $3 AND {IS_HELD} RETURNING key, owner),
             added AS (
                 INSERT INTO bowline_entries (session, seq, at, record)
                 SELECT key, $3 + n, at, record
                 FROM held, unnest($4, $5::bytea[]) WITH ORDINALITY AS new (at, record, n)),
             charged AS (
                 UPDATE bowline_tokens SET spent = spent + $7
                 WHERE $7::float8 > 0 AND name IN (SELECT owner FROM held))
             SELECT FROM held"
        );
        let id = self.session.as_bytes();
        let head = first.seq.saturating_sub(1);
        let rows = encode_entries(&self.session, head, entries)?;
        let (times, records): (Vec<_>, Vec<_>) = rows.iter().map(|row| (row.at, &*row.record)).unzip();
        let state = TurnState::after(entries);
        let params: Params = &[
            &id,
            &self.fence,
            &head.cast_signed(),
            &times,
            &records,
            &nanoseconds(last.at),
            &own_cost(entries),
            &state.has_open_turn,
            &state.last_outcome,
        ];
        if !self.query_with_retry(&sql, params).await?.is_empty() {
            return Ok(());
        }

        // Nothing was changed. Find out why: an earlier try succeeded and only its answer was lost, or the entries do
        // not continue the log, or the claim is lost.
        let sql = format!(
            "SELECT ARRAY(SELECT record FROM bowline_entries WHERE session = s.key AND seq > $3 ORDER BY seq) = $4
                 AS is_stored, last_seq
             FROM bowline_sessions s WHERE id = $1 AND fence = $2 AND {IS_HELD}"
        );
        match self.query_with_retry(&sql, &[&id, &self.fence, &head.cast_signed(), &records]).await?.first() {
            Some(row) if row.get("is_stored") => Ok(()),
            Some(row) => {
                Err(out_of_order(&self.session, first.seq, row.get::<_, i64>("last_seq").cast_unsigned()))
            }
            None => Err(self.mark_lost()),
        }
    }
}

#[async_trait]
impl LogWriter for Writer {
    async fn append(&mut self, entries: &[Entry]) -> Result<(), StoreError> {
        self.claim
            .append(entries)
            .await
            .inspect_err(|error| self.claim.database.failures.record(&self.claim.session, error))
    }

    async fn payer(&self) -> Result<Option<ApiToken>, StoreError> {
        let sql = format!(
            "SELECT {COLUMNS} FROM bowline_tokens WHERE name = (SELECT owner FROM bowline_sessions WHERE id = $1)"
        );
        Ok(self.claim.query_with_retry(&sql, &[&self.claim.session.as_bytes()]).await?.first().map(token))
    }

    fn lost(&self) -> CancellationToken {
        self.claim.lease.check_lost();
        self.claim.lost.clone()
    }

    async fn release(mut self: Box<Self>) {
        match self.claim.release().await {
            Ok(()) => self.must_release = false,
            Err(failure) => {
                let error = self.claim.database.error(failure);
                debug!(session = %self.claim.session, %error, "could not free the session; retrying in the background");
            }
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.claims.0.lock().remove(&self.claim.session);
        // A session that was idle when the lease ended has had no failed write to report the loss.
        if self.claim.lease.lost.is_cancelled() {
            self.claim.log_loss();
        }
        // Without a runtime the process is ending, and its lease will run out.
        if self.must_release
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(self.claim.clone().release_with_retry());
        }
    }
}
