//! Measures a running command against its limits.
//!
//! The kernel's own limits do not serve: control groups need privileges, and a limit on address space breaks Go,
//! Java and the sanitisers, which reserve far more than they use.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::active::ActiveCommand;
use super::{Review, processes};
use crate::CommandLimits;

const INTERVAL: Duration = Duration::from_millis(100);
const MIB: u64 = 1 << 20;
const DEFAULT_TMP_BYTES: u64 = 16 << 30;
/// What stays free for the store, unless the disk had less than four times as much to begin with.
const RESERVED_BYTES: u64 = 512 * MIB;
/// The private `/tmp` is measured whenever its disk has lost this much.
const REMEASURE_BYTES: u64 = 16 * MIB;
/// The most entries of the private `/tmp` that are measured. The reserve guards the disk beyond that.
const MAX_TMP_ENTRIES: usize = 200_000;

#[derive(Clone)]
pub(crate) struct Watchdog {
    supervisor: u32,
    limits: CommandLimits,
    /// `None` for a command outside the sandbox.
    confined: Option<Confined>,
}

#[derive(Clone)]
struct Confined {
    command: Arc<ActiveCommand>,
    tmp: PathBuf,
    free_at_start: u64,
    free_when_measured: u64,
}

impl Watchdog {
    pub(crate) fn new(supervisor: u32, limits: CommandLimits, review: Option<&Review>) -> Self {
        let confined = review.and_then(Review::command).map(|command| {
            let free = command.free_at_start;
            Confined { tmp: command.tmp.clone(), command, free_at_start: free, free_when_measured: free }
        });
        Self { supervisor, limits, confined }
    }

    /// Returns once the command has passed a limit, with a sentence that says which.
    pub(crate) async fn wait_for_excess(mut self) -> String {
        loop {
            tokio::time::sleep(INTERVAL).await;
            match tokio::task::spawn_blocking(move || (self.measure(), self)).await {
                Ok((Some(excess), _)) => return excess,
                Ok((None, watchdog)) => self = watchdog,
                Err(error) => {
                    return format!(
                        "Stopped, because its use of the machine could not be measured: {error}."
                    );
                }
            }
        }
    }

    fn measure(&mut self) -> Option<String> {
        // The sandbox's first process is a copy of Bowline, and not the command's.
        let own = usize::from(self.confined.is_some());
        let max_processes = self.limits.processes() as usize;
        let list = || processes::descendants(self.supervisor, max_processes.saturating_add(own));
        let all = list();
        let counted = all.get(own..).unwrap_or_default();
        if counted.len() > max_processes {
            return Some(excess(
                &format!("it ran more than {max_processes} processes at once"),
                "max_processes",
            ));
        }
        let default = || processes::available_memory() / 4 * 3;
        let max_bytes = self.limits.max_memory_mib.map_or_else(default, |mib| mib.get().saturating_mul(MIB));
        let exceeds =
            |size: fn(u32) -> u64| counted.iter().map(|&process| size(process)).sum::<u64>() > max_bytes;
        // Files in the command's own /dev/shm take memory too, but belong to no process.
        let shared = counted.first().filter(|_| own > 0).map_or(0, |&process| shared_memory_bytes(process));
        if shared > max_bytes
            || (exceeds(processes::resident_bytes) && exceeds(processes::proportional_bytes))
        {
            return Some(excess(
                &format!("it used more than {} MiB of memory", max_bytes / MIB),
                "max_memory_mib",
            ));
        }
        let confined = self.confined.as_mut()?;
        confined.command.arrivals.lock().observe(|| processes::sleep_record(list().get(own..)?));
        let free = free_bytes(&confined.tmp);
        if free < RESERVED_BYTES.min(confined.free_at_start / 4) {
            return Some(format!("Stopped, because the disk is nearly full: {} MiB are left.", free / MIB));
        }
        if free.saturating_add(REMEASURE_BYTES) > confined.free_when_measured {
            confined.free_when_measured = confined.free_when_measured.max(free);
            return None;
        }
        confined.free_when_measured = free;
        let max_bytes = confined.max_tmp_bytes(self.limits);
        (files_in(&confined.tmp).iter().map(|(size, _)| size).sum::<u64>() > max_bytes)
            .then(|| tmp_excess(max_bytes))
    }

    /// Once the command is dead, deletes the largest files of a private `/tmp` that is over its limit, and says so.
    pub(crate) fn trim_tmp(&self) -> Option<String> {
        let confined = self.confined.as_ref()?;
        let max_bytes = confined.max_tmp_bytes(self.limits);
        let mut files = files_in(&confined.tmp);
        let mut total: u64 = files.iter().map(|(size, _)| size).sum();
        if total <= max_bytes {
            return None;
        }
        files.sort();
        // Another command may still run, and must not be able to lead this elsewhere through a link.
        let folder = cap_std::fs::Dir::open_ambient_dir(&confined.tmp, cap_std::ambient_authority()).ok()?;
        while total > max_bytes / 2
            && let Some((size, path)) = files.pop()
        {
            match folder.remove_file(path.strip_prefix(&confined.tmp).unwrap_or(&path)) {
                Ok(()) => total -= size,
                Err(error) => tracing::debug!(?path, %error, "could not delete a file of a full /tmp"),
            }
        }
        Some(tmp_excess(max_bytes) + " The largest files there were deleted.")
    }
}

impl Confined {
    fn max_tmp_bytes(&self, limits: CommandLimits) -> u64 {
        let default = DEFAULT_TMP_BYTES.min(self.command.free_at_session_start / 2);
        limits.max_tmp_mib.map_or(default, |mib| mib.get().saturating_mul(MIB))
    }
}

fn excess(cause: &str, setting: &str) -> String {
    format!("Stopped, because {cause}; {setting} under [commands] in config.toml raises the limit.")
}

fn tmp_excess(max_bytes: u64) -> String {
    excess(&format!("/tmp held more than {} MiB", max_bytes / MIB), "max_tmp_mib")
}

/// It is 0 if the process has just ended.
fn shared_memory_bytes(process: u32) -> u64 {
    let own = format!("/proc/{process}/root/dev/shm");
    let device = |path: &str| fs::metadata(path).ok().map(|found| found.dev());
    let disk = rustix::fs::statvfs(&own).ok().filter(|_| device(&own) != device("/dev/shm"));
    disk.map_or(0, |disk| disk.f_blocks.saturating_sub(disk.f_bfree).saturating_mul(disk.f_frsize))
}

/// The free space of the disk that holds `path`. A disk that does not tell counts as endless.
pub(super) fn free_bytes(path: &Path) -> u64 {
    let disk = rustix::fs::statvfs(path).ok().filter(|disk| disk.f_blocks > 0);
    disk.map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// The files below a folder, each with the space that it takes.
fn files_in(top: &Path) -> Vec<(u64, PathBuf)> {
    let mut folders = vec![top.to_owned()];
    let mut files = Vec::new();
    let mut entries_left = MAX_TMP_ENTRIES;
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(entries_left) {
            entries_left -= 1;
            match entry.metadata() {
                Ok(found) if found.is_dir() => folders.push(entry.path()),
                Ok(found) => files.push((found.blocks() * 512 / found.nlink().max(1), entry.path())),
                // The command has removed it meanwhile.
                Err(_) => {}
            }
        }
    }
    files
}
