//! Temporary folders in the cache, and the removal of those that a killed session left behind.

use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use tempfile::TempDir;

use crate::paths::create_folder;

/// The folder in the cache that holds them.
const PARENT: &str = "tmp";
/// A folder that no running session has locked is removed at this age.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

/// A temporary folder that is removed when this is dropped.
#[derive(Debug)]
pub(super) struct ScratchFolder {
    folder: TempDir,
    /// Tells other sessions that the folder is in use.
    _lock: fs::File,
}

impl ScratchFolder {
    pub(super) fn create(cache_dir: &Path) -> io::Result<Self> {
        let parent = cache_dir.join(PARENT);
        create_folder(&parent)?;
        let folder = tempfile::Builder::new().prefix("").tempdir_in(parent)?;
        let lock = fs::File::open(folder.path())?;
        // On a file system without locks this fails, but so does the lock that `remove_abandoned` needs.
        _ = lock.try_lock();
        Ok(Self { folder, _lock: lock })
    }

    pub(super) fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// Removes the folders of sessions that were killed.
pub(super) fn remove_abandoned(cache_dir: &Path) {
    for entry in fs::read_dir(cache_dir.join(PARENT)).into_iter().flatten().flatten() {
        let age =
            entry.metadata().and_then(|folder| folder.modified()).ok().and_then(|time| time.elapsed().ok());
        if age > Some(ABANDONED_AFTER)
            && fs::File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok())
            && let Err(error) = fs::remove_dir_all(entry.path())
        {
            tracing::debug!(folder = ?entry.path(), %error, "could not remove an abandoned folder");
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn an_old_folder_is_removed_only_if_it_is_not_in_use() {
        let cache = tempfile::tempdir().unwrap();
        let in_use = ScratchFolder::create(cache.path()).unwrap();
        let abandoned = in_use.path().with_file_name("abandoned");
        fs::create_dir(&abandoned).unwrap();
        for path in [in_use.path(), &abandoned] {
            fs::File::open(path).unwrap().set_modified(SystemTime::now() - 2 * ABANDONED_AFTER).unwrap();
        }
        remove_abandoned(cache.path());
        assert!(in_use.path().exists());
        assert!(!abandoned.exists());
    }
}
