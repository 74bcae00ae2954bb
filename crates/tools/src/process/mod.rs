//! Child processes that cannot outlive their owner.
//!
//! Each child runs under a supervisor: a fork of this process that executes nothing and holds one end
//! of a socket. When the other end closes, for whatever reason, the supervisor kills the child and all
//! that it started.

mod captured;
mod environment;
mod supervisor;
pub(crate) mod sys;

use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

pub use captured::{Captured, Program};
pub(crate) use environment::{scrubbed_command, without_secrets};
pub(crate) use supervisor::{Confinement, Reporter};
use tokio::io::AsyncReadExt;

/// How long killed processes are waited for. Only one that is stuck in the kernel takes longer.
pub(crate) const KILL_WAIT: Duration = Duration::from_secs(2);

/// A running child. Dropping it kills the child and its descendants.
pub(crate) struct Supervised {
    supervisor: Child,
    lifeline: UnixStream,
}

impl Supervised {
    /// Starts `command` in a session of its own, with no descriptor but its three standard ones.
    pub(crate) fn spawn(
        mut command: Command,
        mut confinement: Option<Box<dyn Confinement>>,
    ) -> io::Result<Self> {
        let (lifeline, far_end) = UnixStream::pair()?;
        lifeline.set_nonblocking(true)?;
        let start = move || supervisor::start(Reporter(far_end.as_raw_fd()), confinement.as_deref_mut());
        #[expect(unsafe_code)]
        // SAFETY: `start` and every `Confinement` only make system calls: no allocation, no lock.
        unsafe {
            command.pre_exec(start)
        };
        match command.spawn() {
            Ok(supervisor) => Ok(Self { supervisor, lifeline }),
            Err(error) => Err(match Reporter::failed_step(&received(&lifeline)) {
                Some(step) => io::Error::new(error.kind(), format!("{step}: {error}")),
                None => error,
            }),
        }
    }

    /// Waits until the child has ended and what it left running is dead. Dropping the future kills
    /// nothing.
    pub(crate) async fn wait(&mut self) -> io::Result<ExitStatus> {
        Ok(self.wait_for_all().await?.0)
    }

    /// Also says whether an unconfined child left anything running.
    async fn wait_for_all(&mut self) -> io::Result<(ExitStatus, bool)> {
        let mut report = Vec::new();
        tokio::net::UnixStream::from_std(self.lifeline.try_clone()?)?.read_to_end(&mut report).await?;
        // No report means that someone killed the supervisor, which takes the child with it.
        let status = ExitStatus::from_raw(Reporter::status(&report).unwrap_or(libc::SIGKILL));
        Ok((status, Reporter::killed_orphans(&report)))
    }

    /// Has the supervisor kill everything. [`Self::wait`] returns when that is done.
    pub(crate) fn kill(&self) {
        _ = self.lifeline.shutdown(Shutdown::Write);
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

/// Runs `command`, confined, to its end, without an async runtime.
#[cfg(target_os = "linux")]
pub(crate) fn run_blocking(command: Command, confinement: Box<dyn Confinement>) -> io::Result<bool> {
    let child = Supervised::spawn(command, Some(confinement))?;
    child.lifeline.set_nonblocking(false)?;
    Ok(Reporter::status(&received(&child.lifeline)) == Some(0))
}

fn received(mut lifeline: &UnixStream) -> Vec<u8> {
    let mut report = Vec::new();
    // What arrived before an error is kept.
    _ = lifeline.read_to_end(&mut report);
    report
}
