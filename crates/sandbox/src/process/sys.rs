//! System calls for the time between `fork` and `exec`, when nothing may allocate, lock or log.

#![expect(unsafe_code)]

use std::io;
use std::time::{Duration, Instant};

use libc::{c_int, pid_t};

/// Where the kernel cannot close a range of descriptors, they are tried one by one up to this number.
const MAX_DESCRIPTORS: libc::c_long = 65_536;

/// How long processes have between SIGTERM and SIGKILL, to remove their locks and temporary files.
const GRACE: Duration = Duration::from_secs(1);

/// Turns a result of -1 into the current error.
pub(crate) fn check<T: From<i8> + PartialEq>(result: T) -> io::Result<T> {
    if result == T::from(-1) { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Closes every descriptor from `first` on, now or at the next `exec`.
pub(crate) fn close_from(first: c_int, at_exec: bool) {
    // SAFETY: the calls take no pointers, and callers never use the closed descriptors again.
    unsafe {
        #[cfg(target_os = "linux")]
        {
            let flags = if at_exec { libc::CLOSE_RANGE_CLOEXEC } else { 0 };
            if libc::syscall(libc::SYS_close_range, first, c_int::MAX, flags) == 0 {
                return;
            }
        }
        let limit = libc::sysconf(libc::_SC_OPEN_MAX);
        let limit = if limit < 0 { MAX_DESCRIPTORS } else { limit.min(MAX_DESCRIPTORS) };
        for descriptor in first..limit as c_int {
            // The call fails for each number that is not an open descriptor.
            _ = if at_exec {
                libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC)
            } else {
                libc::close(descriptor)
            };
        }
    }
}

/// Waits for one child, or for any if `pid` is -1. Returns its id and raw status.
pub(crate) fn reap(pid: pid_t) -> Option<(pid_t, c_int)> {
    let mut status = 0;
    loop {
        // SAFETY: `status` outlives the call.
        match check(unsafe { libc::waitpid(pid, &mut status, 0) }) {
            Ok(reaped) => return Some((reaped, status)),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(_) => return None,
        }
    }
}

/// Like [`reap`] for any child, but until one ends it calls `meanwhile` when that is `due`, and when `watched` has
/// news. `meanwhile` returns the time until it is due again. SIGCHLD must be blocked, and have a handler.
#[cfg(target_os = "linux")]
pub(crate) fn reap_and_meanwhile(
    watched: Option<&std::fs::File>,
    due: &mut Instant,
    mut meanwhile: impl FnMut() -> Duration,
) -> Option<(pid_t, c_int)> {
    use std::os::fd::AsRawFd;
    let mut news =
        libc::pollfd { fd: watched.map_or(-1, AsRawFd::as_raw_fd), events: libc::POLLPRI, revents: 0 };
    let mut status = 0;
    // SAFETY: the pointers are null or to locals, and all zeros is the empty signal set.
    unsafe {
        let mut while_waiting = std::mem::zeroed();
        libc::sigprocmask(libc::SIG_BLOCK, std::ptr::null(), &mut while_waiting);
        libc::sigdelset(&mut while_waiting, libc::SIGCHLD);
        loop {
            if std::mem::take(&mut news.revents) != 0 || Instant::now() >= *due {
                *due = Instant::now() + meanwhile();
            }
            if let reaped @ 1.. = check(libc::waitpid(-1, &mut status, libc::WNOHANG)).ok()? {
                return Some((reaped, status));
            }
            let left = due.saturating_duration_since(Instant::now());
            let timeout = libc::timespec { tv_sec: left.as_secs() as _, tv_nsec: left.subsec_nanos() as _ };
            // Whatever ends this wait, the next round finds out what happened.
            libc::ppoll(&mut news, 1, &timeout, &while_waiting);
        }
    }
}

/// Reaps the children that have ended, and returns whether any is left.
#[cfg(target_os = "linux")]
pub(crate) fn has_children() -> bool {
    loop {
        // SAFETY: a null status is allowed.
        match unsafe { libc::waitpid(-1, std::ptr::null_mut(), libc::WNOHANG) } {
            -1 => return false,
            0 => return true,
            _ => {}
        }
    }
}

/// Waits for processes that have been sent SIGTERM, at most for [`GRACE`].
pub(crate) fn wait_briefly_until(mut have_ended: impl FnMut() -> bool) {
    let start = Instant::now();
    while !have_ended() && start.elapsed() < GRACE {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Sets a signal's handler, and unblocks the signal.
#[cfg(target_os = "linux")]
pub(crate) fn handle(signal: c_int, handler: extern "C" fn(c_int)) {
    // SAFETY: the pointers are null or to a local, and all zeros is the empty signal set.
    unsafe {
        libc::signal(signal, handler as libc::sighandler_t);
        let mut set = std::mem::zeroed();
        libc::sigaddset(&mut set, signal);
        libc::sigprocmask(libc::SIG_UNBLOCK, &set, std::ptr::null_mut());
    }
}

/// Ends the process without running the exit handlers that it inherited.
pub(crate) fn exit() -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(0) }
}

/// `prctl` with one argument. The kernel insists that the others are zero in their whole width.
#[cfg(target_os = "linux")]
pub(crate) fn prctl(option: c_int, value: usize) -> io::Result<()> {
    // SAFETY: no option used in this crate writes to memory.
    check(unsafe { libc::prctl(option, value, 0_usize, 0_usize, 0_usize) }).map(drop)
}

/// Opens a path with `O_CLOEXEC` added.
#[cfg(target_os = "linux")]
pub(crate) fn open(path: &std::ffi::CStr, flags: c_int) -> io::Result<std::fs::File> {
    use std::os::fd::FromRawFd;
    // SAFETY: the path is a C string, and the new descriptor has no other owner.
    unsafe { Ok(std::fs::File::from_raw_fd(check(libc::open(path.as_ptr(), flags | libc::O_CLOEXEC))?)) }
}
