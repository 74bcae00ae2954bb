//! This process's lease, under which it holds all of its sessions.
//!
//! The database's clock alone decides when a lease has ended. The process gives it up a little earlier
//! by its own clock, so that its commands are dead before another node takes over.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use tokio_util::sync::CancellationToken;

use super::database::Database;
use super::failure::Failure;
use super::schema;

/// A lease is renewed after one such part of its time, and given up one part before its end.
const PARTS: u32 = 5;
/// Between two tries, while the database is away.
pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// In SQL: whether the session `s` has a writer.
pub(super) const IS_HELD: &str =
    "EXISTS (SELECT FROM bowline_leases WHERE id = s.lease AND expires_at > clock_timestamp())";

/// One lease, from its start until it is lost. It is never taken up again.
pub(super) struct Lease {
    pub id: i64,
    deadline: Mutex<Instant>,
    pub lost: CancellationToken,
}

impl Lease {
    pub fn is_lost(&self) -> bool {
        if Instant::now() >= *self.deadline() {
            self.lost.cancel();
        }
        self.lost.is_cancelled()
    }

    fn deadline(&self) -> MutexGuard<'_, Instant> {
        self.deadline.lock()
    }
}

pub(super) struct Keeper {
    /// A connection of its own, so that a busy pool cannot cost the lease.
    database: Database,
    pub time: Duration,
    pub is_node: AtomicBool,
    current: tokio::sync::Mutex<Option<Arc<Lease>>>,
}

impl Keeper {
    pub fn new(database: Database, time: Duration) -> Self {
        Self { database, time, is_node: AtomicBool::new(false), current: Default::default() }
    }

    /// The lease, which is begun first if there is none.
    pub async fn lease(&self) -> Result<Arc<Lease>, Failure> {
        const BEGIN: &str = "
            WITH ended AS (DELETE FROM bowline_leases WHERE id IN
                (SELECT id FROM bowline_leases WHERE expires_at < now() - interval '1 hour' FOR UPDATE SKIP LOCKED))
            INSERT INTO bowline_leases (is_node, expires_at)
            SELECT $1, clock_timestamp() + make_interval(secs => $2) FROM bowline_format WHERE version = $3
            RETURNING id";
        let mut current = self.current.lock().await;
        if let Some(lease) = current.as_ref().filter(|lease| !lease.is_lost()) {
            return Ok(lease.clone());
        }
        // Logging in must not count towards the lease.
        drop(self.database.connection().await?);
        let (asked, is_node) = (Instant::now(), self.is_node.load(Ordering::Relaxed));
        let rows =
            self.database.try_rows(BEGIN, &[&is_node, &self.time.as_secs_f64(), &schema::version()]).await?;
        let Some(row) = rows.first() else {
            schema::pending(&self.database.connection().await?).await?;
            return Err(Failure::Refused("its format has changed; start Bowline again".to_owned()));
        };
        let deadline = Mutex::new(asked + safe_part(self.time));
        let lease = Arc::new(Lease { id: row.get(0), deadline, lost: CancellationToken::new() });
        tokio::spawn(keep(self.database.clone(), Arc::downgrade(&lease), self.time));
        Ok(current.insert(lease).clone())
    }
}

fn safe_part(time: Duration) -> Duration {
    time - time / PARTS
}

/// Renews the lease until it is lost or its store is dropped.
async fn keep(database: Database, lease: Weak<Lease>, time: Duration) {
    // A newer version's migration ends every older node's lease.
    const RENEW: &str = "
        UPDATE bowline_leases SET expires_at = clock_timestamp() + make_interval(secs => $2)
        WHERE id = $1 AND expires_at > clock_timestamp() AND (SELECT version FROM bowline_format) = $3
        RETURNING id";
    let mut pause = time / PARTS;
    loop {
        tokio::time::sleep(pause).await;
        let Some(lease) = lease.upgrade().filter(|lease| !lease.is_lost()) else { return };
        let (asked, deadline) = (Instant::now(), *lease.deadline());
        let (seconds, version) = (time.as_secs_f64(), schema::version());
        let params: super::database::Params = &[&lease.id, &seconds, &version];
        let renewal = database.rows_within(2 * time / PARTS, RENEW, params);
        pause = match tokio::time::timeout_at(deadline.into(), renewal).await {
            Ok(Ok(rows)) if !rows.is_empty() && !lease.is_lost() => {
                *lease.deadline() = asked + safe_part(time);
                (time / PARTS).saturating_sub(asked.elapsed())
            }
            Ok(Err(_)) => RETRY_PAUSE,
            _ => return lease.lost.cancel(),
        };
    }
}
