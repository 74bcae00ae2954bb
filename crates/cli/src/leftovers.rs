//! Stops the processes that a judged command leaves behind, since they could change the files after the verdict.
//!
//! While the command runs, this process adopts its orphans. That needs Linux; elsewhere none is found.

use std::collections::BTreeSet;
use std::io;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, waitpid};

/// They get a moment to end by themselves, then SIGTERM, and then SIGKILL.
const TERMINATE_AFTER: Duration = Duration::from_millis(500);
const KILL_AFTER: Duration = Duration::from_secs(3);
const GIVE_UP_AFTER: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(10);

pub struct Leftovers {
    /// The children that this process had before the command.
    own: Vec<Pid>,
}

impl Leftovers {
    pub fn watch() -> io::Result<Self> {
        adopt_orphans(true)?;
        Ok(Self { own: children() })
    }

    /// Returns the names of those that had to be stopped.
    pub async fn stop(self) -> io::Result<BTreeSet<String>> {
        let started = Instant::now();
        let mut names = BTreeSet::new();
        loop {
            let left: Vec<Pid> = children().into_iter().filter(|pid| !self.own.contains(pid)).collect();
            if left.is_empty() {
                return adopt_orphans(false).map(|()| names);
            }
            if started.elapsed() > GIVE_UP_AFTER {
                return Err(io::Error::other("it left processes that cannot be stopped"));
            }
            let is_running = |pid: &Pid| matches!(waitpid(Some(*pid), WaitOptions::NOHANG), Ok(None));
            for pid in left.into_iter().filter(is_running).filter(|_| started.elapsed() > TERMINATE_AFTER) {
                names.extend(
                    std::fs::read_to_string(format!("/proc/{}/comm", pid.as_raw_pid()))
                        .map(|name| name.trim().to_owned()),
                );
                if let Err(error) = kill_process(
                    pid,
                    if started.elapsed() > KILL_AFTER { Signal::KILL } else { Signal::TERM },
                ) {
                    tracing::debug!(%error, "could not signal a process that a command left");
                }
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

fn adopt_orphans(adopts: bool) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(adopts.then(getpid))?;
    #[cfg(not(target_os = "linux"))]
    let _ = adopts;
    Ok(())
}

/// A process that ends while it is being looked at is left out.
fn children() -> Vec<Pid> {
    let child = |entry: std::fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let status = std::fs::read(entry.path().join("stat")).ok()?;
        // After the name in parentheses come the state and the parent.
        let parent =
            String::from_utf8_lossy(&status).rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok()?;
        (Pid::from_raw(parent) == Some(getpid())).then_some(pid)
    };
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child).collect()
}
