//! The supervisor process. All of it runs after `fork` in a copy of a threaded program, so it may only make
//! system calls: it must not allocate, lock, log or panic.

#![expect(unsafe_code)]

use std::os::fd::RawFd;
use std::{io, mem, ptr};

use libc::{c_int, pid_t};

use super::deadline;
use super::sys::{self, check};

/// A way to start a child with fewer rights. Its methods may only make system calls.
pub(crate) trait Confinement: Send + Sync + 'static {
    /// Forks. Returns zero in the confined process. In the caller it returns the id of a process whose death
    /// also ends the confined one, and that passes SIGTERM on to it.
    fn fork(&mut self, reporter: Reporter) -> io::Result<pid_t>;

    /// Runs in the supervisor once every confined process is dead, even if Bowline is dead too.
    fn clean_up(&self);
}

/// The supervisor's end of the control socket. Bowline acts only on the first message that is sent on it.
#[derive(Clone, Copy)]
pub(crate) struct Reporter(pub(super) RawFd);

const STATUS: u8 = b'S';
/// Sent after the status if other processes outlived the child.
const ORPHANS: u8 = b'O';
const FAILED_STEP: u8 = b'F';

impl Reporter {
    /// Closes every other descriptor, so that this process holds none of Bowline's locks or pipes.
    pub(crate) fn close_others(self) -> Self {
        // SAFETY: takes no pointers.
        unsafe { libc::dup2(self.0, 0) };
        sys::close_from(1, false);
        Self(0)
    }

    pub(crate) fn send_status(self, status: c_int) {
        self.send(&[STATUS]);
        self.send(&status.to_ne_bytes());
    }

    /// Follows the status if other processes outlived the child.
    pub(crate) fn send_orphans(self) {
        self.send(&[ORPHANS]);
    }

    /// Returns `result` unchanged. If it is an error, first sends Bowline the name of the step that failed.
    #[cfg(target_os = "linux")]
    pub(crate) fn step<T>(self, name: &str, result: io::Result<T>) -> io::Result<T> {
        result.inspect_err(|_| {
            self.send(&[FAILED_STEP]);
            self.send(name.as_bytes());
            self.send(&[0]);
        })
    }

    fn send(self, bytes: &[u8]) {
        // SAFETY: the pointer and length come from one slice.
        unsafe { libc::write(self.0, bytes.as_ptr().cast(), bytes.len()) };
    }

    pub(super) fn status(report: &[u8]) -> Option<c_int> {
        report.strip_prefix(&[STATUS])?.first_chunk().copied().map(c_int::from_ne_bytes)
    }

    pub(super) fn killed_orphans(report: &[u8]) -> bool {
        report.get(1 + size_of::<c_int>()) == Some(&ORPHANS)
    }

    pub(super) fn failed_step(report: &[u8]) -> Option<&str> {
        std::ffi::CStr::from_bytes_until_nul(report.strip_prefix(&[FAILED_STEP])?).ok()?.to_str().ok()
    }
}

/// Forks the new process into a supervisor and its child. Returns only in the child, which goes on to `exec`.
pub(super) fn start(reporter: Reporter, mut confinement: Option<&mut dyn Confinement>) -> io::Result<()> {
    // Bowline's signal handlers must not run in its copies, and only SIGKILL may end a supervisor early.
    set_blocked(&all_signals());
    // SAFETY: the handler does nothing, and this process has one thread.
    let child = unsafe {
        libc::signal(libc::SIGCHLD, wake as *const () as libc::sighandler_t);
        check(libc::setsid())?;
        #[cfg(target_os = "linux")]
        sys::prctl(libc::PR_SET_CHILD_SUBREAPER, 1)?;
        match &mut confinement {
            Some(confinement) => confinement.fork(reporter)?,
            None => check(libc::fork())?,
        }
    };
    if child == 0 {
        return prepare_child();
    }
    let reporter = reporter.close_others();
    // With a name of its own the supervisor survives `killall -9 bowline`. It is made undumpable because its
    // memory holds Bowline's keys. If either call fails, it must still supervise the child.
    #[cfg(target_os = "linux")]
    {
        _ = sys::prctl(libc::PR_SET_NAME, c"supervisor".as_ptr() as usize);
        _ = sys::prctl(libc::PR_SET_DUMPABLE, 0);
    }
    let is_asked_to_stop = wait_for_end(child, reporter);
    let status = if is_asked_to_stop { stop(child) } else { kill(child) };
    #[cfg(target_os = "linux")]
    let had_orphans = kill_orphans();
    #[cfg(not(target_os = "linux"))]
    let had_orphans = false;
    if let Some(confinement) = confinement {
        confinement.clean_up();
    }
    if let Some(status) = status {
        reporter.send_status(status);
        if had_orphans {
            reporter.send_orphans();
        }
    }
    sys::exit()
}

/// Kills the child and its process group, and returns the child's status.
fn kill(child: pid_t) -> Option<c_int> {
    // SAFETY: takes no pointers. The child is not reaped yet, so its id names no other process.
    unsafe {
        libc::kill(child, libc::SIGKILL);
        libc::kill(-child, libc::SIGKILL);
    }
    sys::reap(child).map(|(_, status)| status)
}

/// Like [`kill`], but first sends SIGTERM, on which git and others remove their lock files. The status is always that
/// of a killed process.
fn stop(child: pid_t) -> Option<c_int> {
    let mut is_reaped = false;
    let mut has_group = true;
    // SAFETY: the only pointer is null. The id is used only while the child is unreaped or its group exists, so it
    // names no other process.
    unsafe {
        if libc::kill(-child, libc::SIGTERM) == -1 {
            libc::kill(child, libc::SIGTERM);
        }
        sys::wait_briefly_until(|| {
            while let reaped @ 1.. = libc::waitpid(-1, ptr::null_mut(), libc::WNOHANG) {
                is_reaped |= reaped == child;
            }
            has_group = libc::kill(-child, 0) == 0;
            is_reaped && !has_group
        });
        if !is_reaped {
            kill(child);
        } else if has_group {
            libc::kill(-child, libc::SIGKILL);
        }
    }
    Some(libc::SIGKILL)
}

fn prepare_child() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    sys::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as usize)?;
    sys::close_from(3, true);
    // SAFETY: takes no pointers, and all zeros is the empty signal set.
    unsafe {
        check(libc::setpgid(0, 0))?;
        set_blocked(&mem::zeroed());
    }
    Ok(())
}

/// Does nothing. SIGCHLD needs a handler in order to interrupt `pselect`.
extern "C" fn wake(_signal: c_int) {}

/// Returns when the child has ended, Bowline has closed its end of the control socket, or its deadline has passed.
/// The result is true in the second case. After the deadline, the child gets no time to tidy up.
fn wait_for_end(child: pid_t, control: Reporter) -> bool {
    let mut all_but_child = all_signals();
    // SAFETY: every pointer is null or to a local, and all zeros is valid for these structures.
    unsafe {
        libc::sigdelset(&mut all_but_child, libc::SIGCHLD);
        loop {
            let mut ended: libc::siginfo_t = mem::zeroed();
            let peek = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
            if libc::waitid(libc::P_ALL, 0, &mut ended, peek) == -1 || ended.si_pid() == child {
                return false;
            }
            if ended.si_pid() != 0 {
                sys::reap(ended.si_pid());
                continue;
            }
            let time_left = deadline::time_left();
            if time_left.is_some_and(|time| time.is_zero()) {
                return false;
            }
            let timeout = time_left.map(|time| libc::timespec {
                tv_sec: time.as_secs() as _,
                tv_nsec: time.subsec_nanos().into(),
            });
            let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
            let mut readable: libc::fd_set = mem::zeroed();
            libc::FD_SET(control.0, &mut readable);
            let none = ptr::null_mut();
            if libc::pselect(control.0 + 1, &mut readable, none, none, timeout, &all_but_child) > 0 {
                return true;
            }
        }
    }
}

/// Kills the descendants that left the process group, which the kernel has made children of this process.
/// Returns whether any of them was still running.
#[cfg(target_os = "linux")]
fn kill_orphans() -> bool {
    use std::io::Read;
    const MAX_ORPHANS: usize = 100_000;
    let mut killed = false;
    for _ in 0..MAX_ORPHANS {
        let mut list = [0; 16];
        // If the list cannot be read it stays empty, which ends the loop.
        _ = sys::open(c"/proc/thread-self/children", libc::O_RDONLY)
            .and_then(|mut file| file.read(&mut list));
        let first = str::from_utf8(&list).ok().and_then(|list| list.split_once(' ')?.0.parse().ok());
        // SAFETY: takes no pointers. An unreaped child's id names no other process.
        let Some(orphan) = first.filter(|&orphan| unsafe { libc::kill(orphan, libc::SIGKILL) } == 0) else {
            break;
        };
        killed |= sys::reap(orphan).is_some_and(|(_, status)| status == libc::SIGKILL);
    }
    killed
}

fn all_signals() -> libc::sigset_t {
    // SAFETY: all zeros is a valid set, and the pointer is to a local.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigfillset(&mut set);
        set
    }
}

fn set_blocked(signals: &libc::sigset_t) {
    // SAFETY: the set outlives the call.
    unsafe { libc::sigprocmask(libc::SIG_SETMASK, signals, ptr::null_mut()) };
}
