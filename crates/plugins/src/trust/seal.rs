//! The state of some files at one moment, to be compared with their state later.

use std::collections::{HashMap, HashSet};
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;

use super::{Files, TrustError, differences};
use crate::Places;

pub const MAX_FILES: usize = 50_000;
pub const MAX_BYTES: u64 = 1 << 30;
/// A file that changed more recently than this could change again and keep its time stamp.
const SETTLED_SECONDS: i64 = 3;

/// Digests by device, inode, size and change time, which no program can set back.
type Digests = HashMap<(u64, u64, u64, i64, i64), String>;

#[derive(Debug)]
pub(crate) struct Seal {
    pub(super) files: Files,
    paths: Vec<PathBuf>,
    places: Places,
    digests: Mutex<Digests>,
}

impl Seal {
    pub fn new(paths: Vec<PathBuf>, places: &Places) -> Result<Self, TrustError> {
        let mut digests = Digests::new();
        let files = Walk::over(&paths, places, &mut digests)?.files;
        Ok(Self { files, paths, places: places.clone(), digests: Mutex::new(digests) })
    }

    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    pub fn verify(&self) -> Result<(), TrustError> {
        let mut digests = self.digests.lock();
        let walk = Walk::over(&self.paths, &self.places, &mut digests)?;
        let changed = differences(&self.files, &walk.files);
        if !changed.is_empty() {
            return Err(TrustError::Changed(changed));
        }
        // Python would run these in place of the trusted source, and does without them.
        walk.bytecode.iter().try_for_each(|file| match std::fs::remove_file(file) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(TrustError::at(file)(error)),
            _ => Ok(()),
        })
    }
}

struct Walk<'a> {
    places: &'a Places,
    digests: &'a mut Digests,
    files: Files,
    bytecode: Vec<PathBuf>,
    bytes: u64,
}

impl<'a> Walk<'a> {
    fn over(paths: &[PathBuf], places: &'a Places, digests: &'a mut Digests) -> Result<Self, TrustError> {
        let mut walk = Self { places, digests, files: Files::new(), bytecode: Vec::new(), bytes: 0 };
        // Bowline's own state changes all the time, wherever it lies.
        let mut entered: HashSet<_> = places.state.metadata().iter().map(identity).collect();
        let mut waiting = paths.to_vec();
        for _ in 0..MAX_FILES {
            let Some(path) = waiting.pop() else { return Ok(walk) };
            match walk.visit(&path, &mut entered) {
                Ok(inside) => waiting.extend(inside),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(TrustError::at(&path)(error)),
            }
            if walk.bytes > MAX_BYTES {
                return Err(TrustError::TooLarge(format!("{MAX_BYTES} bytes")));
            }
        }
        Err(TrustError::TooLarge(format!("{MAX_FILES} files and folders")))
    }

    /// Notes one path, following its link, and returns what a folder holds.
    fn visit(&mut self, path: &Path, entered: &mut HashSet<(u64, u64)>) -> io::Result<Vec<PathBuf>> {
        let name = path.strip_prefix(&self.places.workspace).unwrap_or(path);
        // Escaped, so that two names that are not UTF-8 stay two.
        let name = name.to_str().map_or_else(|| format!("{name:?}"), str::to_owned);
        let link = path.read_link().ok().map(|target| format!("link to {target:?} "));
        let (state, mut inside) = match path.metadata() {
            Err(_) if link.is_some() => ("nothing".to_owned(), Vec::new()),
            Err(error) => return Err(error),
            Ok(found) if found.is_dir() && entered.insert(identity(&found)) => {
                let entries = path.read_dir()?.take(MAX_FILES).map(|entry| Ok(entry?.path()));
                (String::new(), entries.collect::<io::Result<_>>()?)
            }
            Ok(found) if found.is_dir() => (String::new(), Vec::new()),
            Ok(found) if found.is_file() => (self.file_state(path, &found)?, Vec::new()),
            Ok(_) => ("special".to_owned(), Vec::new()),
        };
        let state = link.unwrap_or_default() + &state;
        if !state.is_empty() {
            self.files.insert(name, state);
        }
        if path.ends_with("__pycache__") {
            let is_bytecode = |file: &mut PathBuf| file.to_string_lossy().contains(".pyc") && !file.is_dir();
            self.bytecode.extend(inside.extract_if(.., is_bytecode));
        }
        inside.retain(|entry| !is_left_out(path, entry));
        inside.sort();
        Ok(inside)
    }

    fn file_state(&mut self, path: &Path, found: &Metadata) -> io::Result<String> {
        self.bytes = self.bytes.saturating_add(found.len());
        let key = (found.dev(), found.ino(), found.len(), found.ctime(), found.ctime_nsec());
        if let Some(state) = self.digests.get(&key) {
            return Ok(state.clone());
        }
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs().cast_signed();
        let content = File::open(path)?.take(found.len().min(MAX_BYTES));
        let digest = blake3::Hasher::new().update_reader(content)?.finalize();
        let state = format!("{:o} {digest}", found.mode() & 0o7777);
        if now - found.ctime() > SETTLED_SECONDS {
            self.digests.insert(key, state.clone());
        }
        Ok(state)
    }
}

fn identity(found: &Metadata) -> (u64, u64) {
    (found.dev(), found.ino())
}

/// What ordinary use keeps changing, and nothing runs.
fn is_left_out(folder: &Path, entry: &Path) -> bool {
    let name = entry.file_name().unwrap_or_default().to_string_lossy();
    let is_plain = || entry.symlink_metadata().map_or(true, |it| it.is_file() && it.mode() & 0o111 == 0);
    if folder.ends_with(".git") {
        return !["config", "hooks"].contains(&&*name);
    }
    let is_note = name.ends_with(".local.md") || name.contains(".local.md.tmp");
    (folder.ends_with(".claude") && (name == "worktrees" || is_note))
        || ((name == ".DS_Store" || name.ends_with(".log")) && is_plain())
}
