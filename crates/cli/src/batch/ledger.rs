//! What a batch remembers from one run to the next: how each item ended, which were running, and what was spent.
//!
//! It is a file with one JSON line for each event, so a kill can cut off only the last.

use std::collections::{BTreeMap, HashMap};
use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bowline_runtime::Outcome;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Error;
use crate::report::replace_file;

const FILE: &str = "ledger.jsonl";
/// A child that a killed batch was just starting shares its lock for a moment, so the next run waits this long for it.
const LOCK_WAIT: Duration = Duration::from_secs(2);
const LOCK_RETRY_PAUSE: Duration = Duration::from_millis(10);

/// The SHA-256 of each file, by its path in the workspace.
pub type Hashes = BTreeMap<PathBuf, String>;

/// Lines are stored, so add variants and fields with defaults, and rename none.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    /// The batch's session was opened.
    Began(String),
    Started(Started),
    /// The item of this key ended without a verdict.
    Dropped(String),
    Ended(String, Box<Ended>),
    /// The spend changed by this much. A reservation counts until it is settled.
    Spent(f64),
    /// Every item has had its turn, so the next run is a new batch with a new budget.
    Finished,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Started {
    pub key: String,
    pub fingerprint: String,
    pub session: String,
    /// The number of the copy that it works in.
    pub copy: usize,
    /// Its outputs that existed when it started.
    pub existing: Hashes,
    /// Those of them that it edits in place.
    pub in_place: Vec<PathBuf>,
    /// If it runs on a server, what was set aside for it.
    pub reserved_usd: Option<f64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Ended {
    /// Its fingerprint when it ran.
    pub fingerprint: String,
    pub outcome: Outcome,
    pub session: String,
    pub cost_usd: Option<f64>,
    /// What it delivered when it last passed.
    pub outputs: Hashes,
    /// What was at its outputs' paths before that, which is what an undo brings back.
    pub replaced: Hashes,
    pub in_place: Vec<PathBuf>,
    /// Its answer, if the task has an output schema.
    pub answer: Option<Value>,
    /// Whether it ran under a `--redo` that is not finished yet.
    pub is_redone: bool,
}

impl Ended {
    pub fn has_passed(&self) -> bool {
        self.outcome == Outcome::Completed
    }
}

#[derive(Default)]
struct State {
    session: Option<String>,
    running: HashMap<String, Started>,
    ended: HashMap<String, Ended>,
    spent_usd: f64,
}

pub struct Ledger {
    path: PathBuf,
    state: Mutex<State>,
    /// The file to append to, and the lock that keeps a second process out. A dry run has neither.
    files: Option<(File, File)>,
}

impl State {
    fn apply(&mut self, line: Line) {
        match line {
            Line::Began(session) => self.session = Some(session),
            Line::Started(started) => drop(self.running.insert(started.key.clone(), started)),
            Line::Dropped(key) => drop(self.running.remove(&key)),
            Line::Ended(key, ended) => {
                self.running.remove(&key);
                self.ended.insert(key, *ended);
            }
            Line::Spent(usd) => self.spent_usd += usd,
            Line::Finished => {
                self.ended.values_mut().for_each(|ended| ended.is_redone = false);
                self.session = None;
                self.spent_usd = 0.0;
            }
        }
    }

    /// The fewest lines that give this state.
    fn text(&self) -> io::Result<Vec<u8>> {
        let ended = self.ended.iter().map(|(key, ended)| Line::Ended(key.clone(), Box::new(ended.clone())));
        let running = self.running.values().cloned().map(Line::Started);
        let lines = ended
            .chain(running)
            .chain(self.session.clone().map(Line::Began))
            .chain([Line::Spent(self.spent_usd)]);
        Ok(lines.map(|line| encode(&line)).collect::<io::Result<Vec<_>>>()?.concat())
    }
}

fn encode(line: &Line) -> io::Result<Vec<u8>> {
    Ok([serde_json::to_vec(line)?, vec![b'\n']].concat())
}

fn take_lock(folder: &Path) -> Result<File, Error> {
    let file = File::create(folder.join("lock"))?;
    let started = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(error.into()),
            Err(TryLockError::WouldBlock) if started.elapsed() < LOCK_WAIT => {
                std::thread::sleep(LOCK_RETRY_PAUSE)
            }
            Err(TryLockError::WouldBlock) => {
                return Err(Error::usage("this batch is running already; wait for it to end"));
            }
        }
    }
}

impl Ledger {
    pub fn exists(folder: &Path) -> bool {
        folder.join(FILE).exists()
    }

    pub fn open(folder: &Path, will_write: bool) -> Result<Self, Error> {
        let path = folder.join(FILE);
        let lock = will_write.then(|| take_lock(folder)).transpose()?;
        let bytes = match std::fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read?,
        };
        let mut state = State::default();
        for (number, line) in
            (1..).zip(bytes.split_inclusive(|byte| *byte == b'\n')).filter(|(_, line)| line.ends_with(b"\n"))
        {
            let damaged = |error| {
                Error::file(
                    &path,
                    format!(
                        "line {number} cannot be read ({error}); delete this file to run every item again"
                    ),
                )
            };
            state.apply(serde_json::from_slice(line).map_err(damaged)?);
        }
        let files = match lock {
            Some(lock) => {
                replace_file(&path, &state.text()?)?;
                Some((File::options().append(true).open(&path)?, lock))
            }
            None => None,
        };
        Ok(Self { path, state: Mutex::new(state), files })
    }

    fn append(&self, line: Line) -> Result<(), Error> {
        let mut state = self.state.lock();
        if let Some((file, _)) = &self.files {
            let mut file: &File = file;
            let length = file.metadata()?.len();
            // Half a line, as on a full disk, would spoil the next.
            let written =
                file.write_all(&encode(&line)?).or_else(|error| file.set_len(length).and(Err(error)));
            written.map_err(|error| Error::other(format!("{}: {error}", self.path.display())))?;
        }
        state.apply(line);
        Ok(())
    }

    pub fn begin(&self, session: &str) -> Result<(), Error> {
        self.append(Line::Began(session.to_owned()))
    }

    pub fn start(&self, started: Started) -> Result<(), Error> {
        self.append(Line::Started(started))
    }

    pub fn drop_item(&self, key: &str) -> Result<(), Error> {
        self.append(Line::Dropped(key.to_owned()))
    }

    pub fn end(&self, key: &str, ended: Ended) -> Result<(), Error> {
        self.append(Line::Ended(key.to_owned(), Box::new(ended)))
    }

    pub fn spend(&self, usd: f64) -> Result<(), Error> {
        self.append(Line::Spent(usd))
    }

    pub fn finish(&self) -> Result<(), Error> {
        self.append(Line::Finished)
    }

    /// The session of the batch that is not finished yet.
    pub fn session(&self) -> Option<String> {
        self.state.lock().session.clone()
    }

    pub fn spent_usd(&self) -> f64 {
        self.state.lock().spent_usd
    }

    pub fn ended(&self, key: &str) -> Option<Ended> {
        self.state.lock().ended.get(key).cloned()
    }

    pub fn running(&self, key: &str) -> Option<Started> {
        self.state.lock().running.get(key).cloned()
    }

    /// The items that have started and not ended. Before any work, a kill has interrupted them.
    pub fn interrupted(&self) -> Vec<Started> {
        self.state.lock().running.values().cloned().collect()
    }

    /// The files that items have delivered, apart from those that they edited in place.
    pub fn new_outputs(&self) -> Vec<PathBuf> {
        let state = self.state.lock();
        state
            .ended
            .values()
            .flat_map(|ended| ended.outputs.keys().filter(|path| !ended.in_place.contains(path)))
            .cloned()
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_that_is_about_to_be_freed_is_waited_for() {
        let folder = tempfile::tempdir().unwrap();
        let held = take_lock(folder.path()).unwrap();
        std::thread::spawn(move || {
            std::thread::sleep(5 * LOCK_RETRY_PAUSE);
            drop(held);
        });
        assert!(Ledger::open(folder.path(), true).is_ok());
    }
}
