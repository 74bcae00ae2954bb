//! Remembers which version of each file the model has seen, so that it replaces nothing unseen.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use parking_lot::Mutex;

use super::disk;

/// The most files that are remembered. Beyond that all are forgotten, and must be read again.
const MAX_FILES: usize = 50_000;

/// The hash of a file's content, or `None` if there is no file.
pub(super) type Version = Option<blake3::Hash>;

/// The file's present version. It fails for a file that is too large to change.
pub(super) fn version(path: &Path) -> io::Result<Version> {
    if disk::inspect(path)?.is_none() {
        return Ok(None);
    }
    Ok(Some(blake3::hash(&disk::load_file(path)?)))
}

/// What one model has seen. A subagent has its own.
#[derive(Default)]
pub(super) struct SeenFiles {
    read: Mutex<HashMap<PathBuf, Seen>>,
    /// The file and the version that a person was last shown a change to.
    proposed: Mutex<Option<(PathBuf, Version)>>,
}

struct Seen {
    version: Version,
    /// The parts that were shown, in order. None touches the next.
    parts: Vec<Range<Place>>,
}

/// A place in a file's text. Both numbers count from 1.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub line: usize,
    pub column: usize,
}

impl Place {
    /// Beyond the end of any file.
    pub const END: Self = Self::line(usize::MAX);

    pub const fn line(line: usize) -> Self {
        Self { line, column: 1 }
    }
}

/// The input with which Read starts here.
impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.column {
            1 => write!(out, "offset={}", self.line),
            column => write!(out, "offset={} limit=1 column={column}", self.line),
        }
    }
}

impl SeenFiles {
    pub fn record_read(&self, path: &Path, version: Version, parts: impl IntoIterator<Item = Range<Place>>) {
        let mut read = self.read.lock();
        if read.len() >= MAX_FILES {
            read.clear();
        }
        let earlier = read.remove(path).filter(|seen| seen.version == version);
        let mut seen = earlier.unwrap_or(Seen { version, parts: Vec::new() });
        seen.parts.extend(parts);
        seen.parts.sort_by_key(|part| part.start);
        seen.parts.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        read.insert(path.to_owned(), seen);
    }

    /// The model knows a file after its own change if it knew all of it before.
    pub fn record_change(&self, path: &Path, before: Version, after: &[u8]) {
        let was_empty = before.is_none_or(|hash| hash == blake3::hash(b""));
        if was_empty || self.why_unseen(path, before).is_none() {
            self.record_read(path, Some(blake3::hash(after)), Some(Place::line(1)..Place::END));
        }
    }

    /// Why the model does not know all of this version of the file, or `None` if it does.
    pub fn why_unseen(&self, path: &Path, version: Version) -> Option<String> {
        let read = self.read.lock();
        let Some(seen) = read.get(path) else {
            return Some("it exists, and you have not read it. Read it first".into());
        };
        if seen.version != version {
            return Some("it has changed since you read it. Read it again".into());
        }
        let start = Place::line(1);
        let next = seen.parts.first().filter(|part| part.start == start).map_or(start, |part| part.end);
        (next != Place::END).then(|| format!("you have read only part of it. Read on from {next}"))
    }

    pub fn record_proposal(&self, path: &Path, version: Version) {
        *self.proposed.lock() = Some((path.to_owned(), version));
    }

    /// Whether the file has changed since a person was shown a change to it.
    pub fn take_is_proposal_stale(&self, path: &Path, version: Version) -> bool {
        self.proposed.lock().take().is_some_and(|(proposed, shown)| proposed == path && shown != version)
    }
}
