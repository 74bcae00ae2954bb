//! The session's own `/tmp`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use parking_lot::Mutex;
use tempfile::TempDir;

use super::create_folder;
use super::layout::{Layer, Layout};
use crate::Policy;

const TMP: &str = "/tmp";
/// The largest file of the host's `/tmp` that is copied in for a command that names it.
const MAX_COPIED_BYTES: u64 = 64 << 20;
const MAX_HOST_FOLDERS: usize = 64;
/// A folder that no live session holds is removed at this age.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

/// Removed when dropped.
#[derive(Debug)]
pub(super) struct Scratch {
    path: PathBuf,
    _folder: TempDir,
    /// Tells other sessions that the folder is in use.
    _lock: fs::File,
    /// The entries of `/tmp` that stand for the host's.
    from_host: Mutex<BTreeSet<PathBuf>>,
}

impl Scratch {
    pub(super) fn create(cache_dir: &Path) -> io::Result<Self> {
        let parent = cache_dir.join("tmp");
        create_folder(&parent)?;
        remove_abandoned(&parent);
        let folder = tempfile::Builder::new().prefix("").tempdir_in(parent)?;
        let lock = fs::File::open(folder.path())?;
        // Where locks do not work, nothing is taken for abandoned either.
        _ = lock.try_lock();
        let path = folder.path().join("tmp");
        create_folder(&path)?;
        Ok(Self { path, _folder: folder, _lock: lock, from_host: Mutex::default() })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn redirect(&self, path: &Path) -> Option<PathBuf> {
        let entry = top_entry(path).filter(|entry| !self.from_host.lock().contains(entry))?;
        self.inside(&entry)?.symlink_metadata().ok()?;
        self.inside(path)
    }

    /// Adds the folder to a layout that is otherwise complete, and gives the value for `TMPDIR`.
    pub(super) fn provide(&self, policy: &Policy, script: &str, layout: &mut Layout) -> &Path {
        layout.add(&self.path, Layer::Writable(self.path.clone()));
        if policy.shares_tmp() {
            return &self.path;
        }
        let mut from_host = self.from_host.lock();
        from_host.extend(layout.layers.iter().filter_map(|(path, _)| top_entry(path)));
        for entry in named_entries(script).filter(|entry| policy.unreadable(entry).is_none()) {
            let Some(own) = self.inside(&entry).filter(|own| own.symlink_metadata().is_err()) else {
                continue;
            };
            match entry.symlink_metadata() {
                Ok(host) if host.is_dir() && from_host.len() < MAX_HOST_FOLDERS => {
                    _ = from_host.insert(entry)
                }
                Ok(host)
                    if host.is_file() && host.len() <= MAX_COPIED_BYTES && !from_host.contains(&entry) =>
                {
                    // On failure the command finds no such file, or a part that is removed here.
                    _ = fs::copy(entry, &own).inspect_err(|_| _ = fs::remove_file(&own));
                }
                _ => {}
            }
        }
        for entry in from_host.iter().filter(|entry| entry.is_dir()) {
            if layout.layers.iter().all(|(path, _)| path != entry) {
                layout.add(
                    entry,
                    if policy.unreadable(entry).is_none() { Layer::Mirrored } else { Layer::Hidden },
                );
            }
        }
        layout.add(TMP, Layer::Writable(self.path.clone()));
        Path::new(TMP)
    }

    fn inside(&self, path: &Path) -> Option<PathBuf> {
        Some(self.path.join(path.strip_prefix(TMP).ok()?))
    }
}

/// `/tmp/a` for `/tmp/a/b`.
fn top_entry(path: &Path) -> Option<PathBuf> {
    let name = path.strip_prefix(TMP).ok()?.iter().next().filter(|name| *name != "..")?;
    Some(Path::new(TMP).join(name))
}

fn named_entries(script: &str) -> impl Iterator<Item = PathBuf> {
    crate::shell::path_words(script).filter_map(|word| top_entry(Path::new(word)))
}

/// Clears up after sessions that were killed.
fn remove_abandoned(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let age =
            entry.metadata().and_then(|folder| folder.modified()).ok().and_then(|time| time.elapsed().ok());
        if age > Some(ABANDONED_AFTER)
            && fs::File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok())
        {
            _ = fs::remove_dir_all(entry.path());
        }
    }
}
