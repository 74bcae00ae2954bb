//! Tells what a person does to protected paths during a command from what the command does.
//!
//! The kernel does not tell an ordinary user who made a file. It does tell whether a process has run, and what
//! changed while all of a command's processes slept is not the command's work.

use std::collections::VecDeque;
use std::fs::{File, Metadata};
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// A protected folder with more entries than this is never taken for a person's.
const MAX_ENTRIES: usize = 1000;
const MAX_FILE_BYTES: u64 = 1 << 20;

/// What is at and below a path. It is the default if nothing is.
#[derive(Default, PartialEq)]
struct State {
    /// The inode of the path itself, and its content if it is a file. A rename changes neither.
    top: Option<(u64, Vec<u8>)>,
    /// The relative path, inode and time of last change of each entry. No process can set that time.
    below: Vec<(PathBuf, u64, i64, i64)>,
}

/// The protected paths that were absent when a command started.
pub(super) struct Arrivals {
    /// Each path with its state as a person left it, or `None` once the command may have had a hand in it.
    paths: Vec<(PathBuf, Option<State>)>,
    /// Taken before the paths were last looked at.
    sleep_record: Option<String>,
}

impl Arrivals {
    pub fn new(absent: &[PathBuf]) -> Self {
        Self {
            paths: absent.iter().map(|path| (path.clone(), Some(State::default()))).collect(),
            sleep_record: None,
        }
    }

    /// Looks at the paths. `sleep_record` gives equal texts if the command has not run between two calls.
    pub fn observe(&mut self, sleep_record: impl Fn() -> Option<String>) {
        if self.paths.is_empty() {
            return;
        }
        let earlier = std::mem::replace(&mut self.sleep_record, sleep_record());
        for (path, known) in self.paths.iter_mut().filter(|(_, known)| known.is_some()) {
            let now = state(path);
            if now != *known {
                *known = now.filter(|_| earlier.is_some() && earlier == sleep_record());
            }
        }
    }

    /// Whether all that is at `path` is a person's. It may since have been renamed to `found`.
    pub fn is_a_persons(&self, path: &Path, found: &Path) -> bool {
        let known = self.paths.iter().find(|(own, _)| own == path).and_then(|(_, known)| known.as_ref());
        known.is_some_and(|known| known.top.is_some() && state(found).as_ref() == Some(known))
    }
}

/// The paths that a command cannot write, each as it was when the command started.
pub(super) struct Frozen(Vec<(PathBuf, Vec<Stamp>)>);

/// An entry's inode and time of last change.
type Stamp = (u64, i64, i64);

impl Frozen {
    pub fn new<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> Self {
        Self(paths.filter_map(|path| Some((path.clone(), stamps(path)?))).collect())
    }

    /// Stops looking at a path that Bowline itself writes in.
    pub fn forget(&mut self, written: &Path) {
        self.0.retain(|(path, _)| !written.starts_with(path) && !path.starts_with(written));
    }

    /// Those that have changed since, which the command cannot have done.
    pub fn changed(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.iter().filter(|(path, before)| stamps(path).as_ref() != Some(before)).map(|(path, _)| path)
    }
}

/// The stamps of a path and of the nearest entries below it. `None` if a file has a second name, by which a command
/// may write it.
fn stamps(top: &Path) -> Option<Vec<Stamp>> {
    let mut waiting = VecDeque::from([top.to_owned()]);
    let mut stamps = Vec::new();
    while let Some(path) = waiting.pop_front() {
        let Ok(found) = path.symlink_metadata() else { continue };
        if found.is_file() && found.nlink() > 1 {
            return None;
        }
        stamps.push((found.ino(), found.ctime(), found.ctime_nsec()));
        if found.is_dir() {
            let room = MAX_ENTRIES.saturating_sub(stamps.len() + waiting.len());
            waiting.extend(path.read_dir().into_iter().flatten().flatten().take(room).map(|it| it.path()));
        }
    }
    Some(stamps)
}

/// `None` if it cannot be told in full. A link is such a case, since the command may write the file by its other name.
fn state(top: &Path) -> Option<State> {
    let is_link = |found: &Metadata| found.is_symlink() || (found.is_file() && found.nlink() > 1);
    let found = match top.symlink_metadata() {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Some(State::default()),
        found => found.ok().filter(|found| !is_link(found))?,
    };
    if found.is_file() && found.len() <= MAX_FILE_BYTES {
        // The command may have put a pipe there since, which must not block this.
        let file =
            File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOFOLLOW).open(top).ok()?;
        let mut content = Vec::new();
        file.take(MAX_FILE_BYTES + 1).read_to_end(&mut content).ok()?;
        return Some(State { top: Some((found.ino(), content)), below: Vec::new() });
    }
    let mut folders = vec![found.is_dir().then(PathBuf::new)?];
    let mut below = Vec::new();
    while let Some(folder) = folders.pop() {
        for entry in top.join(&folder).read_dir().ok()? {
            let entry = entry.ok()?;
            let inner = entry.metadata().ok().filter(|inner| !is_link(inner) && below.len() < MAX_ENTRIES)?;
            let relative = folder.join(entry.file_name());
            folders.extend(inner.is_dir().then(|| relative.clone()));
            below.push((relative, inner.ino(), inner.ctime(), inner.ctime_nsec()));
        }
    }
    below.sort();
    Some(State { top: Some((found.ino(), Vec::new())), below })
}
