//! A time at which every supervisor kills its child, unless this process has moved it on by then.
//!
//! A process that is paused cannot stop its commands, but their supervisors run on. They read the deadline from memory
//! that they share with this process.

#![expect(unsafe_code)]

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{io, ptr};

static SHARED: OnceLock<Deadline> = OnceLock::new();

struct Deadline {
    origin: Instant,
    /// Milliseconds after `origin`.
    millis: &'static AtomicU64,
}

pub(super) fn set(deadline: Instant) -> io::Result<()> {
    let shared = match SHARED.get() {
        Some(shared) => shared,
        None => {
            let millis = shared_number(u64::MAX)?;
            SHARED.get_or_init(|| Deadline { origin: Instant::now(), millis })
        }
    };
    let millis = deadline.saturating_duration_since(shared.origin).as_millis();
    shared.millis.store(millis.try_into().unwrap_or(u64::MAX), Ordering::Relaxed);
    Ok(())
}

/// A number in memory that a fork shares with this process, and does not copy.
fn shared_number(value: u64) -> io::Result<&'static AtomicU64> {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let sharing = libc::MAP_SHARED | libc::MAP_ANON;
    // SAFETY: a new anonymous mapping touches no existing memory.
    let page = unsafe { libc::mmap(ptr::null_mut(), size_of::<AtomicU64>(), access, sharing, -1, 0) };
    if page == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the page is aligned and zeroed, is never unmapped, and is only used through this reference.
    let number = unsafe { AtomicU64::from_ptr(page.cast()) };
    number.store(value, Ordering::Relaxed);
    Ok(number)
}

/// The time until the deadline, or `None` if there is no deadline. It neither allocates nor locks.
pub(super) fn time_left() -> Option<Duration> {
    let shared = SHARED.get()?;
    Some(Duration::from_millis(shared.millis.load(Ordering::Relaxed)).saturating_sub(shared.origin.elapsed()))
}
