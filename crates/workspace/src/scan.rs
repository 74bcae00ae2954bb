//! Walks a workspace and finds the folders whose entries differ from the last scan. It reads no file's content.
//!
//! Folders are opened relative to their parent and never through a link, so a command that runs meanwhile cannot lead
//! the scan out of the workspace.

use std::collections::HashMap;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use rayon::prelude::*;
use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, Stat, openat, readlinkat, statat};
use rustix::io::Errno;

use crate::error::{AtPath, Error};
use crate::git;
use crate::rebuilt::{Candidate, RebuiltKind};
use crate::repository::Repository;
use crate::restore::TEMPORARY_NAME;
use crate::state::{Entry, Stamp, State, bytes_of, nanoseconds, now, path_of};

/// The most files, links and folders in a workspace.
const MAX_ENTRIES: usize = 2_000_000;
/// The deepest nesting of folders. Each level holds a file descriptor and some stack.
const MAX_DEPTH: usize = 128;
/// File times advance in ticks. These are upper bounds on a tick, for file systems with and without fractions of a
/// second.
const FINE_TICK_NANOS: i64 = 20_000_000;
const COARSE_TICK_NANOS: i64 = 2_000_000_000;

/// The encoded entries of each folder at the last scan, by the folder's path, and whether it holds installed packages.
pub(crate) type Listings = HashMap<Vec<u8>, (Vec<u8>, bool)>;

pub(crate) struct Scanner<'a> {
    pub root: &'a Path,
    pub previous: &'a Listings,
    /// Relative paths that are left out, such as Bowline's own state.
    pub excluded: &'a [PathBuf],
    /// Whether a turn made the changes that this scan finds.
    pub is_after_turn: bool,
    pub includes_installed: bool,
    pub repository: &'a Repository,
}

#[derive(Default)]
pub(crate) struct Scan {
    /// A file that has to be read is [`State::Unrecorded`] here.
    pub changed: Vec<ChangedFolder>,
    /// The size of the recorded files that have not changed.
    pub unchanged_bytes: u64,
    pub rebuilt: Vec<(PathBuf, RebuiltKind)>,
    visited: Vec<PathBuf>,
}

pub(crate) struct ChangedFolder {
    pub path: PathBuf,
    pub is_installed: bool,
    pub old: Vec<Entry>,
    /// Sorted by name, or `None` if the folder is gone.
    pub new: Option<Vec<Entry>>,
}

struct Walk<'a> {
    scanner: &'a Scanner<'a>,
    started_at: i64,
    entries: AtomicUsize,
    found: Mutex<Scan>,
}

/// A folder that is about to be read.
struct Folder<'a> {
    path: PathBuf,
    depth: usize,
    was: Option<&'a State>,
    is_in_installed: bool,
    is_beside_cargo_manifest: bool,
}

impl Scanner<'_> {
    pub fn scan(&self) -> Result<Scan, Error> {
        let walk =
            Walk { scanner: self, started_at: now(), entries: AtomicUsize::new(0), found: Mutex::default() };
        let root = Folder {
            path: PathBuf::new(),
            depth: 0,
            was: None,
            is_in_installed: false,
            is_beside_cargo_manifest: false,
        };
        walk.read_folder(&open_folder(CWD, self.root).at(self.root)?, &root)?;
        if self.repository.is_outside() {
            let path = self.repository.common().to_owned();
            match open_folder(CWD, &self.root.join(&path)) {
                Ok(descriptor) => drop(walk.read_folder(&descriptor, &Folder { path, ..root })?),
                Err(Errno::NOENT | Errno::ACCESS) => {}
                Err(error) => return Err(error).at(self.root.join(path)),
            }
        }
        let mut scan = walk.found.into_inner();
        let visited: std::collections::HashSet<&[u8]> =
            scan.visited.iter().map(|path| bytes_of(path)).collect();
        for (path, (encoded, is_installed)) in self.previous {
            if !visited.contains(path.as_slice()) {
                let old = postcard::from_bytes(encoded)?;
                let path = path_of(path).to_owned();
                scan.changed.push(ChangedFolder { path, is_installed: *is_installed, old, new: None });
            }
        }
        Ok(scan)
    }
}

impl Walk<'_> {
    /// Reads a folder and those below it. Returns its kind if a tool rebuilds it.
    fn read_folder(&self, descriptor: &OwnedFd, folder: &Folder<'_>) -> Result<Option<RebuiltKind>, Error> {
        let mut names = self.names_in(descriptor, &folder.path)?;
        let previous = self.scanner.previous.get(bytes_of(&folder.path));
        let old: Vec<Entry> =
            previous.map(|(encoded, _)| postcard::from_bytes(encoded)).transpose()?.unwrap_or_default();
        let kind = self.rebuilt_kind(folder, &names, &old);
        if let Some(kind) = kind {
            self.found.lock().rebuilt.push((folder.path.clone(), kind));
            if kind != RebuiltKind::Installed || !self.scanner.includes_installed {
                return Ok(Some(kind));
            }
        }
        if self.entries.fetch_add(names.len(), Ordering::Relaxed) > MAX_ENTRIES {
            return Err(Error::TooManyFiles(MAX_ENTRIES));
        }
        names.sort_unstable();
        let is_installed = folder.is_in_installed || kind.is_some();
        let has_cargo_manifest = names.iter().any(|name| name == b"Cargo.toml");
        let read_entry = |name: Vec<u8>| {
            let earlier =
                old.binary_search_by(|entry| entry.name.cmp(&name)).ok().map(|position| &old[position]);
            let subfolder = |name: &[u8]| Folder {
                path: folder.path.join(path_of(name)),
                depth: folder.depth + 1,
                was: earlier.map(|entry| &entry.state),
                is_in_installed: is_installed,
                is_beside_cargo_manifest: has_cargo_manifest,
            };
            self.read_entry(descriptor.as_fd(), &folder.path, name, earlier, subfolder).transpose()
        };
        let new: Vec<Entry> = names.into_par_iter().filter_map(read_entry).collect::<Result<_, _>>()?;

        let recorded_size = |entry: &Entry| if let State::File { size, .. } = entry.state { size } else { 0 };
        let unchanged_bytes: u64 = new.iter().map(recorded_size).sum();
        let is_same = previous.is_some_and(|(_, was_installed)| *was_installed == is_installed)
            && new == old
            && !new.iter().any(|entry| matches!(entry.state, State::Unrecorded { .. }));
        let mut found = self.found.lock();
        found.unchanged_bytes += unchanged_bytes;
        found.visited.push(folder.path.clone());
        if !is_same {
            found.changed.push(ChangedFolder {
                path: folder.path.clone(),
                is_installed,
                old,
                new: Some(new),
            });
        }
        Ok(kind)
    }

    /// The names in a folder, without those that are never recorded.
    fn names_in(&self, descriptor: &OwnedFd, path: &Path) -> Result<Vec<Vec<u8>>, Error> {
        let in_git = git::git_folder(path).and_then(|git_folder| path.strip_prefix(git_folder).ok());
        let excluded: Vec<_> =
            self.scanner.excluded.iter().filter(|other| other.parent() == Some(path)).collect();
        let mut names = Vec::new();
        for entry in Dir::read_from(descriptor).at(self.scanner.root.join(path))? {
            let entry = entry.at(self.scanner.root.join(path))?;
            let name = entry.file_name().to_bytes();
            let is_left_out = [b".".as_slice(), b"..", TEMPORARY_NAME.as_bytes()].contains(&name)
                || excluded.iter().any(|other| other.ends_with(path_of(name)))
                || if path.starts_with("..") {
                    !self.scanner.repository.is_recorded(&path.join(path_of(name)))
                } else {
                    in_git.is_some_and(|inner| !git::is_recorded(&inner.join(path_of(name))))
                };
            if !is_left_out {
                names.push(name.to_vec());
            }
        }
        Ok(names)
    }

    /// A turn cannot change whether an existing folder is recorded, by adding a marker or by removing one.
    fn rebuilt_kind(&self, folder: &Folder<'_>, names: &[Vec<u8>], old: &[Entry]) -> Option<RebuiltKind> {
        let is_after_turn = self.scanner.is_after_turn;
        let name = bytes_of(Path::new(folder.path.file_name()?));
        let kind_with = |entries: Vec<&[u8]>| {
            let candidate = Candidate {
                name,
                entries: &entries,
                is_made_by_turn: is_after_turn,
                is_beside_cargo_manifest: folder.is_beside_cargo_manifest,
                is_in_installed: folder.is_in_installed,
            };
            candidate.kind()
        };
        let kind_now = || kind_with(names.iter().map(Vec::as_slice).collect());
        match folder.was {
            Some(State::Rebuilt(kind)) if is_after_turn => Some(*kind),
            Some(State::Folder { .. }) if is_after_turn => None,
            // If the marker was there at the last scan and the folder was recorded all the same, a turn added it.
            Some(State::Folder { .. }) => kind_now()
                .filter(|_| kind_with(old.iter().map(|entry| entry.name.as_slice()).collect()).is_none()),
            _ => kind_now(),
        }
    }

    /// Returns `None` for an entry that has just been removed, and for a special file.
    fn read_entry<'a>(
        &self,
        parent: BorrowedFd<'_>,
        parent_path: &Path,
        name: Vec<u8>,
        earlier: Option<&Entry>,
        subfolder: impl FnOnce(&[u8]) -> Folder<'a>,
    ) -> Result<Option<Entry>, Error> {
        let whole_path = || self.scanner.root.join(parent_path).join(path_of(&name));
        let stat = match statat(parent, name.as_slice(), AtFlags::SYMLINK_NOFOLLOW) {
            Ok(stat) => stat,
            Err(Errno::NOENT | Errno::ACCESS) => return Ok(None),
            Err(error) => return Err(error).at(whole_path()),
        };
        let (size, mode, stamp) = summary(&stat);
        let state =
            match FileType::from_raw_mode(stat.st_mode) {
                FileType::RegularFile => match earlier {
                    Some(Entry {
                        state: state @ State::File { .. }, stamp: old, is_recent: false, ..
                    }) if *old == stamp => state.clone(),
                    _ => State::Unrecorded { size, mode, modified_at: stamp.modified_at },
                },
                FileType::Symlink => match readlinkat(parent, name.as_slice(), Vec::new()) {
                    Ok(target) => State::Link { target: target.into_bytes() },
                    Err(Errno::NOENT | Errno::INVAL) => return Ok(None),
                    Err(error) => return Err(error).at(whole_path()),
                },
                FileType::Directory => {
                    let folder = subfolder(&name);
                    let kind = match open_folder(parent, path_of(&name)) {
                        Ok(_) if folder.depth > MAX_DEPTH => return Err(Errno::NAMETOOLONG).at(whole_path()),
                        Ok(descriptor) => self.read_folder(&descriptor, &folder)?,
                        // A folder that cannot be entered counts as empty.
                        Err(Errno::ACCESS) => None,
                        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => return Ok(None),
                        Err(error) => return Err(error).at(whole_path()),
                    };
                    let state = kind.map_or(State::Folder { mode }, State::Rebuilt);
                    return Ok(Some(Entry { name, state, stamp: Stamp::default(), is_recent: false }));
                }
                _ => return Ok(None),
            };
        let tick = if stamp.changed_at % 1_000_000_000 == 0 { COARSE_TICK_NANOS } else { FINE_TICK_NANOS };
        let is_recent =
            matches!(state, State::Unrecorded { .. }) && stamp.changed_at > self.started_at - tick;
        Ok(Some(Entry { name, state, stamp, is_recent }))
    }
}

fn open_folder(parent: BorrowedFd<'_>, name: &Path) -> Result<OwnedFd, Errno> {
    openat(
        parent,
        name,
        OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC,
        Mode::empty(),
    )
}

/// A file's size, permissions and stamp.
#[allow(clippy::unnecessary_cast, reason = "the fields' types differ between platforms")]
fn summary(stat: &Stat) -> (u64, u32, Stamp) {
    let stamp = Stamp {
        inode: stat.st_ino as u64,
        modified_at: nanoseconds(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
        changed_at: nanoseconds(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
    };
    (stat.st_size as u64, stat.st_mode as u32 & 0o7777, stamp)
}
