//! This process's lease: a row that says until when the process counts as alive. One lease covers all of the sessions
//! that the process writes.
//!
//! Only the database's clock decides when a lease has ended. The process gives the lease up a little earlier by its
//! own clock, so that its commands are dead before another node takes over.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use bowline_core::panics::joined;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tracing::{debug, info, warn};

use super::database::{Database, Params};
use super::failure::Failure;
use super::schema;
use super::thread::RuntimeThread;

/// How many times a lease is renewed within its duration. It is given up one such interval before its end.
const RENEWALS_PER_LEASE: u32 = 5;
/// The pause between two tries while the database cannot be reached.
pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// An SQL condition that is true if the session with the alias `s` has a writer.
pub(super) const IS_HELD: &str =
    "EXISTS (SELECT FROM bowline_leases WHERE id = s.lease AND expires_at > clock_timestamp())";

/// One lease, from its start until it is lost. A lost lease is never renewed; the process starts a new one.
pub(super) struct Lease {
    pub id: i64,
    /// When this process gives the lease up, unless it has been renewed by then.
    deadline: Mutex<Instant>,
    pub lost: CancellationToken,
    /// Keeps the renewals going for a writer that outlives its store.
    _thread: Arc<RuntimeThread>,
}

impl Lease {
    /// Cancels `lost` if the deadline has passed, and returns whether the lease is lost.
    pub fn check_lost(&self) -> bool {
        if Instant::now() >= *self.deadline.lock() {
            self.lost.cancel();
        }
        self.lost.is_cancelled()
    }
}

/// Starts a lease when one is needed, and keeps it renewed.
pub(super) struct LeaseKeeper {
    /// A connection of its own, so that a busy pool cannot delay a renewal.
    database: Database,
    /// Drives that connection and the renewals, so that busy threads cannot delay them either.
    thread: Arc<RuntimeThread>,
    pub duration: Duration,
    /// Whether this process is a server that other nodes can forward requests to.
    pub is_node: AtomicBool,
    current: Mutex<Option<Arc<Lease>>>,
    /// Held while a lease is started.
    starting: tokio::sync::Mutex<()>,
}

impl LeaseKeeper {
    pub fn new(database: Database, duration: Duration) -> Result<Self, Failure> {
        let thread = RuntimeThread::start("lease").map_err(|error| {
            Failure::Refused(format!("no thread could be started for its lease: {error}"))
        })?;
        Ok(Self {
            database,
            thread: Arc::new(thread),
            duration,
            is_node: AtomicBool::new(false),
            current: Mutex::default(),
            starting: Default::default(),
        })
    }

    /// Returns the current lease, or starts a new one if there is none or it is lost.
    pub async fn acquire(self: &Arc<Self>) -> Result<Arc<Lease>, Failure> {
        if let Some(lease) = self.live_lease() {
            return Ok(lease);
        }
        let keeper = self.clone();
        joined(self.thread.handle.spawn(async move { keeper.start().await })).await
    }

    /// When the current lease is given up unless it is renewed, if there is one.
    pub fn deadline(&self) -> Option<Instant> {
        self.live_lease().map(|lease| *lease.deadline.lock())
    }

    fn live_lease(&self) -> Option<Arc<Lease>> {
        self.current.lock().clone().filter(|lease| !lease.check_lost())
    }

    /// This must run on the keeper's thread, so that the connection and the renewals belong to that thread.
    async fn start(&self) -> Result<Arc<Lease>, Failure> {
        const START: &str = "
            WITH ended AS (DELETE FROM bowline_leases WHERE id IN
                (SELECT id FROM bowline_leases WHERE expires_at < now() - interval '1 hour' FOR UPDATE SKIP LOCKED))
            INSERT INTO bowline_leases (is_node, expires_at)
            SELECT $1, clock_timestamp() + make_interval(secs => $2) FROM bowline_format WHERE version = $3
            RETURNING id";
        let _starting = self.starting.lock().await;
        if let Some(lease) = self.live_lease() {
            return Ok(lease);
        }
        // Connect first, so that the time it takes to log in is not taken from the lease.
        drop(self.database.connection().await?);
        let sent_at = Instant::now();
        let is_node = self.is_node.load(Ordering::Relaxed);
        let params: Params = &[&is_node, &self.duration.as_secs_f64(), &schema::VERSION];
        let rows = self.database.try_query(START, params).await?;
        let Some(row) = rows.first() else {
            // The format is not this version's. If it is a later one, this call fails with the more helpful error.
            schema::pending(&self.database.connection().await?).await?;
            return Err(Failure::Refused("its format has changed; start Bowline again".to_owned()));
        };
        let deadline = Mutex::new(deadline(sent_at, self.duration));
        let lease = Arc::new(Lease {
            id: row.get(0),
            deadline,
            lost: CancellationToken::new(),
            _thread: self.thread.clone(),
        });
        debug!(lease = lease.id, "started a lease");
        tokio::spawn(keep_renewing(self.database.clone(), Arc::downgrade(&lease), self.duration));
        Ok(self.current.lock().insert(lease).clone())
    }
}

/// When to give up a lease whose last successful start or renewal was sent at `sent_at`.
fn deadline(sent_at: Instant, duration: Duration) -> Instant {
    sent_at + duration - duration / RENEWALS_PER_LEASE
}

/// Renews the lease until it is lost or its store is dropped.
async fn keep_renewing(database: Database, lease: Weak<Lease>, duration: Duration) {
    // The version check ends this lease once a later version of Bowline has migrated the database.
    const RENEW: &str = "
        UPDATE bowline_leases SET expires_at = clock_timestamp() + make_interval(secs => $2)
        WHERE id = $1 AND expires_at > clock_timestamp() AND (SELECT version FROM bowline_format) = $3
        RETURNING id";
    let interval = duration / RENEWALS_PER_LEASE;
    let mut pause = interval;
    let mut failures = 0;
    loop {
        tokio::time::sleep(pause).await;
        let Some(lease) = lease.upgrade() else { return };
        let give_up = |reason: &str| {
            warn!(
                lease = lease.id,
                reason, "lost the lease, and with it every session that this process writes"
            );
            lease.lost.cancel();
        };
        if lease.check_lost() {
            return give_up("it was not renewed in time");
        }
        let sent_at = Instant::now();
        let old_deadline = *lease.deadline.lock();
        let params: Params = &[&lease.id, &duration.as_secs_f64(), &schema::VERSION];
        let renewal = database.try_query_within(2 * interval, RENEW, params);
        match tokio::time::timeout_at(old_deadline.into(), renewal).await {
            Ok(Ok(rows)) if rows.is_empty() => {
                return give_up("it has expired, or a later version of Bowline has migrated the store");
            }
            Ok(Ok(_)) if !lease.check_lost() => {
                *lease.deadline.lock() = deadline(sent_at, duration);
                if failures > 0 {
                    info!(lease = lease.id, failures, "renewed the lease after failed tries");
                }
                failures = 0;
                pause = interval.saturating_sub(sent_at.elapsed());
            }
            Ok(Err(failure)) => {
                if failures == 0 {
                    warn!(lease = lease.id, error = %database.error(failure), "could not renew the lease; retrying");
                }
                failures += 1;
                pause = RETRY_PAUSE;
            }
            Ok(Ok(_)) | Err(_) => return give_up("it was not renewed in time"),
        }
    }
}
