//! The sandboxed commands that are running in this process, in any session.
//!
//! A protected path that has appeared since one of them started may have been made by it. The next command's
//! layout, the file tools and hooks must not mistake such a path for one that a person made.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bowline_core::CancellationToken;
use parking_lot::Mutex;

use super::arrivals::{Arrivals, Frozen};
use super::git::RepositoryScan;
use super::layout::Layout;
use super::private_tmp::PrivateTmp;

static ACTIVE: Mutex<Vec<Arc<ActiveCommand>>> = Mutex::new(Vec::new());

/// The protected paths that a person made or changed during commands that have ended, until they are asked for.
static PERSONS_PATHS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
const MAX_PERSONS_PATHS: usize = 256;

/// A running command, with the state of the files that it will be reviewed against.
pub(super) struct ActiveCommand {
    /// The protected paths that did not exist when it started.
    pub absent: Vec<PathBuf>,
    pub arrivals: Mutex<Arrivals>,
    pub frozen: Mutex<Frozen>,
    pub scan: RepositoryScan,
    /// The folder that it sees as `/tmp`, and the free bytes of that folder's disk.
    pub tmp: PathBuf,
    pub free_at_start: u64,
    pub free_at_session_start: u64,
    /// Cancelled to make the command end at once.
    pub stop: CancellationToken,
    /// Cancelled when its review is over.
    reviewed: CancellationToken,
}

impl ActiveCommand {
    pub fn register(layout: &Layout, scan: RepositoryScan, script: &str, tmp: &PrivateTmp) -> Arc<Self> {
        let command = Arc::new(Self {
            arrivals: Mutex::new(Arrivals::new(&layout.absent, script)),
            frozen: Mutex::new(Frozen::new(layout.wholly_frozen())),
            tmp: tmp.path().to_owned(),
            free_at_start: super::watchdog::free_bytes(tmp.path()),
            free_at_session_start: tmp.free_at_creation,
            absent: layout.absent.clone(),
            scan,
            stop: CancellationToken::new(),
            reviewed: CancellationToken::new(),
        });
        ACTIVE.lock().push(command.clone());
        command
    }

    pub fn unregister(self: &Arc<Self>) {
        ACTIVE.lock().retain(|other| !Arc::ptr_eq(other, self));
        self.reviewed.cancel();
    }

    /// The protected paths that were absent at its start, apart from those that have appeared since and may stay.
    pub fn suspect_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.absent.iter().filter(|path| !self.arrivals.lock().may_stay(path, path))
    }

    fn has_violated(&self) -> bool {
        self.suspect_paths().any(|path| path.symlink_metadata().is_ok()) || self.scan.finds_risks()
    }
}

/// The running commands that can write inside `folder` or in a folder that holds it.
pub(super) fn overlapping(folder: &Path) -> Vec<Arc<ActiveCommand>> {
    ACTIVE.lock().iter().filter(|command| command.scan.overlaps(folder)).cloned().collect()
}

pub(super) fn note_persons_path(path: PathBuf) {
    let mut paths = PERSONS_PATHS.lock();
    if paths.len() == MAX_PERSONS_PATHS {
        paths.remove(0);
    }
    paths.push(path);
}

/// The protected paths in `folder` that a person has made or changed during commands since the last call.
pub fn take_persons_paths(folder: &Path) -> Vec<PathBuf> {
    PERSONS_PATHS.lock().extract_if(.., |path| path.starts_with(folder)).collect()
}

/// Says that Bowline writes this path for a turn, so that no running command's review takes the change for a person's.
pub fn note_own_write(path: &Path) {
    ACTIVE.lock().iter().for_each(|command| command.frozen.lock().forget(path));
}

/// Whether this is, or lies in, a protected path that a running command could create. That command's review
/// would move away anything that was written there.
pub fn is_watched(path: &Path) -> bool {
    ACTIVE.lock().iter().flat_map(|command| &command.absent).any(|absent| path.starts_with(absent))
}

/// Stops the commands that can write in or around `folder` and may have made a protected path, and waits for
/// their reviews.
pub async fn stop_violating_commands(folder: &Path) {
    let mut commands = overlapping(folder);
    if commands.is_empty() {
        return;
    }
    let violators = tokio::task::spawn_blocking(move || {
        commands.retain(|command| command.has_violated());
        commands
    });
    let violators = violators.await.unwrap_or_else(|error| {
        tracing::error!(%error, "could not check the running commands, so all of them are stopped");
        overlapping(folder)
    });
    for command in &violators {
        command.stop.cancel();
    }
    for command in violators {
        command.reviewed.cancelled().await;
    }
}
