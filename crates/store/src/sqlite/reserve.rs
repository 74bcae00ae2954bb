//! A file beside the database that holds some disk space back, because deleting a session needs room too.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{FallocateFlags, fallocate, statvfs};
use rustix::process::geteuid;
use tracing::{debug, warn};

use super::files::private_file;

const FILE: &str = "sessions.reserve";
const MAX_BYTES: u64 = 8 << 20;
/// On a small disk the reserve takes at most this part of the free space.
const FREE_SPACE_PARTS: u64 = 4;
/// A disk with less free space than this is nearly full.
const LOW_BYTES: u64 = 8 * MAX_BYTES;
/// A disk with less free space than this is full.
const MIN_FREE_BYTES: u64 = 64 << 10;

#[derive(Clone)]
pub(super) struct Reserve {
    folder: PathBuf,
}

impl Reserve {
    pub fn in_folder(folder: &Path) -> Self {
        Self { folder: folder.to_owned() }
    }

    /// Makes the file, or grows it if there is more room now. The store works without it.
    pub fn fill(&self) {
        if let Err(error) = self.try_fill() {
            debug!(%error, "could not hold disk space back for deleting sessions");
        }
    }

    fn try_fill(&self) -> io::Result<()> {
        let path = self.folder.join(FILE);
        let held = fs::metadata(&path).map_or(0, |file| file.len());
        let wanted = MAX_BYTES.min((self.free_bytes()? + held) / FREE_SPACE_PARTS);
        if wanted > held {
            fallocate(private_file().open(path)?, FallocateFlags::empty(), 0, wanted)?;
        }
        Ok(())
    }

    /// Gives the space back to the disk.
    pub fn release(&self) {
        if let Err(error) = fs::remove_file(self.folder.join(FILE))
            && error.kind() != io::ErrorKind::NotFound
        {
            warn!(%error, "could not free the store's reserve of disk space");
        }
    }

    pub fn is_disk_nearly_full(&self) -> bool {
        self.free_bytes().is_ok_and(|free| free < LOW_BYTES)
    }

    /// Fails if the disk is full. The database may still have room in its own files then, but a turn that went on
    /// would fail at its next snapshot, and so would each turn in its queue.
    pub fn ensure_disk_has_room(&self) -> io::Result<()> {
        let is_full = self.free_bytes().is_ok_and(|free| free < MIN_FREE_BYTES);
        if is_full { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn free_bytes(&self) -> io::Result<u64> {
        let disk = statvfs(&self.folder)?;
        if disk.f_blocks == 0 {
            return Err(io::Error::other("the file system does not give its size"));
        }
        let blocks = if geteuid().is_root() { disk.f_bfree } else { disk.f_bavail };
        Ok(blocks.saturating_mul(disk.f_frsize))
    }
}
