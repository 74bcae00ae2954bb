//! The folder that a session's commands see as `/tmp`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use parking_lot::Mutex;

use super::create_folder;
use super::layout::{Layer, Layout};
use super::scratch::{ScratchFolder, remove_abandoned};
use crate::Profile;
use crate::paths::path_words;

const TMP: &str = "/tmp";
/// The largest file of the host's `/tmp` that is copied in for a command that names it.
const MAX_COPIED_BYTES: u64 = 64 << 20;
const MAX_HOST_FOLDERS: usize = 64;

/// A folder in the cache that is mounted at `/tmp`. It is removed when this is dropped.
#[derive(Debug)]
pub(super) struct PrivateTmp {
    path: PathBuf,
    /// The bytes that its disk had free.
    pub(super) free_at_creation: u64,
    _folder: ScratchFolder,
    /// The entries of `/tmp` at which commands see the host's files instead of this folder's.
    from_host: Mutex<BTreeSet<PathBuf>>,
}

impl PrivateTmp {
    pub(super) fn create(cache_dir: &Path) -> io::Result<Self> {
        remove_abandoned(cache_dir);
        let folder = ScratchFolder::create(cache_dir)?;
        let path = folder.path().join("tmp");
        create_folder(&path)?;
        Ok(Self {
            free_at_creation: super::watchdog::free_bytes(&path),
            path,
            _folder: folder,
            from_host: Mutex::default(),
        })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn host_path(&self, path: &Path) -> Option<PathBuf> {
        let entry = top_entry(path).filter(|entry| !self.from_host.lock().contains(entry))?;
        self.inside(&entry)?.symlink_metadata().ok()?;
        self.inside(path)
    }

    /// Adds the folder to a layout that is otherwise complete, and returns the value for `TMPDIR`.
    ///
    /// If `script` names something in the host's `/tmp`, the command gets a folder read-only, and a file as a
    /// copy.
    pub(super) fn provide(&self, profile: &Profile, script: &str, layout: &mut Layout) -> &Path {
        layout.add(&self.path, Layer::Writable(self.path.clone()));
        if profile.shares_tmp() {
            return &self.path;
        }
        let mut from_host = self.from_host.lock();
        from_host.extend(layout.layers.iter().filter_map(|(path, _)| top_entry(path)));
        for entry in named_entries(script).filter(|entry| profile.may_read(entry)) {
            let Some(own) = self.inside(&entry).filter(|own| own.symlink_metadata().is_err()) else {
                continue;
            };
            match entry.symlink_metadata() {
                Ok(host) if host.is_dir() && from_host.len() < MAX_HOST_FOLDERS => {
                    from_host.insert(entry);
                }
                Ok(host)
                    if host.is_file() && host.len() <= MAX_COPIED_BYTES && !from_host.contains(&entry) =>
                {
                    if let Err(error) = fs::copy(&entry, &own) {
                        tracing::debug!(?entry, %error, "could not copy a file into the private /tmp");
                        // The command must not find a partial copy. Removing it fails if none was made.
                        _ = fs::remove_file(&own);
                    }
                }
                _ => {}
            }
        }
        for entry in from_host.iter().filter(|entry| entry.is_dir()) {
            if layout.layers.iter().all(|(path, _)| path != entry) {
                layout.add(entry, if profile.may_read(entry) { Layer::Mirrored } else { Layer::Hidden });
            }
        }
        layout.add(TMP, Layer::Writable(self.path.clone()));
        Path::new(TMP)
    }

    fn inside(&self, path: &Path) -> Option<PathBuf> {
        Some(self.path.join(path.strip_prefix(TMP).ok()?))
    }
}

/// The entry of `/tmp` that holds `path`: `/tmp/a` for `/tmp/a/b`.
fn top_entry(path: &Path) -> Option<PathBuf> {
    let name = path.strip_prefix(TMP).ok()?.iter().next().filter(|name| *name != "..")?;
    Some(Path::new(TMP).join(name))
}

fn named_entries(script: &str) -> impl Iterator<Item = PathBuf> {
    path_words(script).filter_map(|word| top_entry(Path::new(word)))
}
