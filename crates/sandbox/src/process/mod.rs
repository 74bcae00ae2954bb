//! Child processes that cannot outlive Bowline.
//!
//! Each child runs under a supervisor: a fork of this process that executes no program and holds one end of a
//! control socket. When Bowline's end closes, for whatever reason, the supervisor kills the child and all
//! that it started.

mod deadline;
mod supervisor;
pub(crate) mod sys;

use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

pub(crate) use supervisor::{Confinement, Reporter};
use tokio::io::AsyncReadExt;

/// How long to wait for killed processes, with the second that they get to tidy up. Only one that is stuck in the
/// kernel takes longer.
pub(crate) const KILL_WAIT: Duration = Duration::from_secs(3);

/// A running child. Dropping it kills the child and its descendants.
pub struct Supervised {
    supervisor: Child,
    control: UnixStream,
    /// The step of its confinement that failed while it ran, and so ended it.
    pub(crate) failed_step: Option<String>,
}

impl Supervised {
    /// Starts `command` unconfined, in a process session of its own, with only its three standard descriptors.
    pub fn spawn(command: Command) -> io::Result<Self> {
        Self::spawn_with(command, None)
    }

    /// Has every child killed at this time, even if this process is paused by then, unless a later call moves the time
    /// on. It holds for the children that are started after the first call.
    pub fn set_deadline(deadline: Instant) -> io::Result<()> {
        deadline::set(deadline)
    }

    pub(crate) fn spawn_with(
        mut command: Command,
        mut confinement: Option<Box<dyn Confinement>>,
    ) -> io::Result<Self> {
        let (control, supervisor_end) = UnixStream::pair()?;
        control.set_nonblocking(true)?;
        let start =
            move || supervisor::start(Reporter(supervisor_end.as_raw_fd()), confinement.as_deref_mut());
        #[expect(unsafe_code)]
        // SAFETY: `start` and every `Confinement` only make system calls: no allocation, no lock.
        unsafe {
            command.pre_exec(start)
        };
        match command.spawn() {
            Ok(supervisor) => Ok(Self { supervisor, control, failed_step: None }),
            Err(error) => Err(match Reporter::failed_step(&read_report(&control)) {
                Some(step) => io::Error::new(error.kind(), format!("{step}: {error}")),
                None => error,
            }),
        }
    }

    /// Waits until the child has ended and what it left running is dead. Dropping the future kills
    /// nothing.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        Ok(self.wait_for_all().await?.0)
    }

    /// Like [`Self::wait`], and also returns whether the child left processes running.
    pub async fn wait_for_all(&mut self) -> io::Result<(ExitStatus, bool)> {
        let mut report = Vec::new();
        tokio::net::UnixStream::from_std(self.control.try_clone()?)?.read_to_end(&mut report).await?;
        self.failed_step = Reporter::failed_step(&report).map(str::to_owned);
        // No report means that someone killed the supervisor, which takes the child with it.
        let status = ExitStatus::from_raw(Reporter::status(&report).unwrap_or(libc::SIGKILL));
        Ok((status, Reporter::killed_orphans(&report)))
    }

    pub(crate) fn supervisor_id(&self) -> u32 {
        self.supervisor.id()
    }

    /// Tells the supervisor to kill everything. [`Self::wait`] returns when that is done.
    pub(crate) fn kill(&self) {
        // This can fail only if the supervisor has already ended.
        _ = self.control.shutdown(Shutdown::Write);
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        self.kill();
        let deadline = Instant::now() + KILL_WAIT;
        while matches!(self.supervisor.try_wait(), Ok(None)) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}

/// Runs `command` confined, without an async runtime, and returns whether it succeeded.
#[cfg(target_os = "linux")]
pub(crate) fn run_blocking(command: Command, confinement: Box<dyn Confinement>) -> io::Result<bool> {
    let child = Supervised::spawn_with(command, Some(confinement))?;
    child.control.set_nonblocking(false)?;
    Ok(Reporter::status(&read_report(&child.control)) == Some(0))
}

fn read_report(mut control: &UnixStream) -> Vec<u8> {
    let mut report = Vec::new();
    // The read ends with an error if the socket would block. What arrived before that is kept.
    _ = control.read_to_end(&mut report);
    report
}
