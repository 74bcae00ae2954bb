//! Tells what a person does to protected paths during a command from what the command does.
//!
//! The kernel does not tell an ordinary user who made a file. It does tell whether a process has run, and what
//! changed while all of a command's processes slept is not the command's work. Beside a busy command, a path stays
//! if it would be harmless whoever made it, and neither the command nor its script names it.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::harmless;
use super::small_files::{MAX_ENTRIES, entries, small_file};
use crate::paths::command_words;

/// How many of a command's words are tried as the names of files.
const MAX_WORDS: usize = 64;

/// What is at and below a path. It is the default if nothing is.
#[derive(Default, PartialEq)]
struct State {
    /// The inode of the path itself, and its content if it is a file. A rename changes neither.
    top: Option<(u64, Vec<u8>)>,
    /// The relative path and stamp of each entry.
    below: Vec<(PathBuf, Stamp)>,
}

/// The protected paths that were absent when a command started.
pub(super) struct Arrivals {
    /// Each path with its state as a person left it, or `None` once the command may have had a hand in it.
    paths: Vec<(PathBuf, Option<State>)>,
    /// The command's text.
    script: String,
    /// Taken before the paths were last looked at.
    sleep_record: Option<String>,
}

impl Arrivals {
    pub fn new(absent: &[PathBuf], script: &str) -> Self {
        Self {
            paths: absent.iter().map(|path| (path.clone(), Some(State::default()))).collect(),
            script: script.to_owned(),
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

    /// Whether all that is at `path` is known to be a person's. It may since have been renamed to `found`.
    pub fn is_a_persons(&self, path: &Path, found: &Path) -> bool {
        let known = self.paths.iter().find(|(own, _)| own == path).and_then(|(_, known)| known.as_ref());
        known.is_some_and(|known| known.top.is_some() && state(found).as_ref() == Some(known))
    }

    /// Whether it is a person's, or may be and is harmless.
    pub fn may_stay(&self, path: &Path, found: &Path) -> bool {
        let is_harmless = |now: State| now.top.is_some() && now.is_harmless(path, found);
        self.is_a_persons(path, found)
            || (harmless::can_be(path) && state(found).is_some_and(is_harmless) && !self.names(path))
    }

    /// Whether the path's name is in the command's text, or in a file that the command names, such as its script.
    fn names(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let unquoted = self.script.replace(['\'', '"'], "");
        let words = command_words(&unquoted);
        let files = words.take(MAX_WORDS).map(|word| path.with_file_name("").join(word));
        let mut texts = files.filter(|file| file.is_file()).filter_map(|file| small_file(&file));
        self.script.contains(&*name) || texts.any(|text| String::from_utf8_lossy(&text).contains(&*name))
    }
}

impl State {
    fn is_harmless(&self, path: &Path, found: &Path) -> bool {
        let is_harmless = |name: &Path, at: &Path| {
            at.is_dir() || small_file(at).is_some_and(|content| harmless::is_file(name, &content))
        };
        is_harmless(path, found) && self.below.iter().all(|(name, _)| is_harmless(name, &found.join(name)))
    }
}

/// The paths that a command cannot write, each as it was when the command started.
pub(super) struct Frozen(Vec<(PathBuf, Vec<Stamp>)>);

/// An entry's inode and time of last change. No process can set that time.
type Stamp = (u64, i64, i64);

fn stamp(entry: &Metadata) -> Stamp {
    (entry.ino(), entry.ctime(), entry.ctime_nsec())
}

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

fn has_second_name(entry: &Metadata) -> bool {
    entry.is_file() && entry.nlink() > 1
}

/// The stamps of a path and of the nearest entries below it. `None` if a file has a second name, by which a command
/// may write it.
fn stamps(top: &Path) -> Option<Vec<Stamp>> {
    let found = entries(top).into_iter().filter_map(|(_, found)| found.ok());
    found.map(|entry| (!has_second_name(&entry)).then(|| stamp(&entry))).collect()
}

/// `None` if it cannot be told in full. A link is such a case, since the command may write the file by its other name.
fn state(top: &Path) -> Option<State> {
    let mut below = Vec::new();
    for (path, found) in entries(top) {
        match found {
            Err(error) if path == top && error.kind() == io::ErrorKind::NotFound => {
                return Some(State::default());
            }
            Ok(entry) if (entry.is_dir() || entry.is_file()) && !has_second_name(&entry) => {
                below.push((path.strip_prefix(top).ok()?.to_owned(), stamp(&entry)));
            }
            _ => return None,
        }
    }
    let (_, (inode, ..)) = below.remove(0);
    below.sort();
    let content = if top.is_dir() { Vec::new() } else { small_file(top)? };
    (below.len() < MAX_ENTRIES).then_some(State { top: Some((inode, content)), below })
}
