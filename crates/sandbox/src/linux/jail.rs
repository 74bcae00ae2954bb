//! Puts one command in its namespaces. Only [`Jail::new`] may allocate or log: the rest runs after `fork`.
//!
//! The supervisor enters the session's namespaces, and stays outside the command's own. Its child is process 1 inside
//! them. That process builds the mounts, starts the command and exits when the command does, and the kernel then kills
//! whatever is left.

#![expect(unsafe_code)]

use std::ffi::CString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use libc::pid_t;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::layout::Layout;
use super::mounts::Mounts;
use super::namespaces::{Namespaces, fork_into};
use super::review::Rename;
use super::{c_path, landlock, seccomp};
use crate::CommandLimits;
use crate::process::sys::{self, check, open, prctl};
use crate::process::{Confinement, Reporter};

/// The capabilities that root keeps inside: CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID and
/// NET_BIND_SERVICE. They let it work in a folder that another user owns, and none of them can undo a mount.
const KEPT_CAPABILITIES: [usize; 8] = [0, 1, 3, 4, 5, 6, 7, 10];

const THREADS_PER_PROCESS: u64 = 16;

/// Everything that confining one command takes, prepared before `fork`.
pub(super) struct Jail {
    namespaces: Arc<Namespaces>,
    /// The most threads that the kernel allows. It stops a runaway that is too quick for the watchdog.
    max_threads: u64,
    mounts: Mounts,
    workspace: CString,
    rules: landlock::Rules,
    filter: seccomp::Filter,
    renames: Vec<Rename>,
}

impl Jail {
    pub(super) fn new(
        layout: &Layout,
        workspace: &Path,
        namespaces: Arc<Namespaces>,
        limits: CommandLimits,
        renames: &[(PathBuf, PathBuf)],
    ) -> io::Result<Self> {
        Ok(Self {
            namespaces,
            max_threads: limits.processes().saturating_mul(THREADS_PER_PROCESS),
            mounts: Mounts::new(layout)?,
            workspace: c_path(workspace)?,
            rules: landlock::Rules::new(layout)?,
            filter: seccomp::Filter::new(landlock::guards_unix_sockets()),
            renames: renames.iter().map(|(from, to)| Rename::new(from, to)).collect::<io::Result<_>>()?,
        })
    }

    /// Runs as process 1. Returns only in the command's process, or with an error.
    fn run_init(&mut self, reporter: Reporter) -> io::Result<()> {
        prctl(libc::PR_SET_DUMPABLE, 0)?;
        self.mounts.apply(reporter)?;
        // SAFETY: the path is a C string.
        reporter.step("entering the workspace", check(unsafe { libc::chdir(self.workspace.as_ptr()) }))?;
        let command = fork_into(0)?;
        if command == 0 {
            return reporter.step("dropping rights", self.drop_rights());
        }
        let reporter = reporter.close_others();
        sys::handle(libc::SIGTERM, stop_all);
        // The kernel signals this file when a mount is lost. Without it, repairs wait for their interval.
        let mount_table = open(c"/proc/self/mountinfo", libc::O_RDONLY).ok();
        let mut repair = || repair_or_stop(&mut self.mounts, reporter);
        let mut due = Instant::now();
        while let Some((ended, status)) = sys::reap_and_meanwhile(mount_table.as_ref(), &mut due, &mut repair)
        {
            if ended != command {
                continue;
            }
            if IS_STOPPED.load(Ordering::Relaxed) {
                // A command that was stopped has failed, whatever status its own handler gave it.
                reporter.send_status(libc::SIGKILL);
            } else {
                reporter.send_status(status);
                if others_are_running() {
                    reporter.send_orphans();
                    stop_all(libc::SIGTERM);
                }
            }
            break;
        }
        sys::wait_briefly_until(|| !sys::has_children());
        sys::exit()
    }

    fn drop_rights(&self) -> io::Result<()> {
        for capability in (0..64).filter(|capability| !KEPT_CAPABILITIES.contains(capability)) {
            match prctl(libc::PR_CAPBSET_DROP, capability) {
                Err(error) if error.raw_os_error() == Some(libc::EINVAL) => break,
                other => other?,
            }
        }
        let inherited = getrlimit(Resource::Nproc);
        let threads = Some(self.max_threads.min(inherited.current.unwrap_or(u64::MAX)));
        setrlimit(Resource::Nproc, Rlimit { current: threads, maximum: threads })?;
        prctl(libc::PR_SET_NO_NEW_PRIVS, 1)?;
        self.rules.enforce()?;
        self.filter.enforce()
    }
}

impl Confinement for Jail {
    fn fork(&mut self, reporter: Reporter) -> io::Result<pid_t> {
        // If memory runs out between two looks of the watchdog, the kernel should pick the command. Where that cannot
        // be said, it picks the largest process.
        _ = open(c"/proc/self/oom_score_adj", libc::O_WRONLY).and_then(|mut file| file.write_all(b"900"));
        reporter.step("entering the session's namespaces", self.namespaces.enter())?;
        let own = libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWIPC;
        let init = reporter.step("creating namespaces", fork_into(own))?;
        if init == 0 {
            prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as usize)?;
            self.run_init(reporter)?;
        }
        Ok(init)
    }

    fn clean_up(&self) {
        for rename in &self.renames {
            rename.apply();
        }
    }
}

/// Set in process 1 once it has asked the others to end.
static IS_STOPPED: AtomicBool = AtomicBool::new(false);

/// Passes a signal on to all the command's processes. It must run only in process 1.
extern "C" fn stop_all(signal: libc::c_int) {
    IS_STOPPED.store(true, Ordering::Relaxed);
    // SAFETY: takes no pointers, and reaches only the processes of this namespace.
    unsafe { libc::kill(-1, signal) };
}

/// A command must not go on beside a path that is no longer closed to it.
fn repair_or_stop(mounts: &mut Mounts, reporter: Reporter) -> Duration {
    mounts.repair(reporter).unwrap_or_else(|_| {
        stop_all(libc::SIGKILL);
        Duration::from_secs(1)
    })
}

/// Whether process 1 still has children, after a moment for those that are just ending.
fn others_are_running() -> bool {
    const TRIES: u32 = 10;
    (0..TRIES).all(|_| {
        let has_children = sys::has_children();
        if has_children {
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        has_children
    })
}
