//! Brings the journal up to date with a scan, and credits what changed to a person or to a turn.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tracing::info;

use super::blobs::Unread;
use super::{Journal, TurnKey};
use crate::error::{AtPath, Error, if_exists};
use crate::lock::HEARTBEAT;
use crate::repository::Repository;
use crate::scan::{ChangedFolder, Scanner};
use crate::snapshots::short_hash;
use crate::state::{Author, Entry, FileChange, Stamp, State, bytes_of, nanoseconds, path_of};
use crate::{RebuiltKind, Snapshots};

/// Which turn is writing. While one is, this is in a marker file, from which the next scan learns of a crash.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Writing {
    pub turn: TurnKey,
    pub author: Author,
    pub includes_installed: bool,
}

/// What a scan found besides changes. Paths are relative to the workspace.
#[derive(Clone, Debug, Default)]
pub(crate) struct Recorded {
    pub unrecorded: Vec<PathBuf>,
    pub rebuilt: Vec<(PathBuf, RebuiltKind)>,
}

impl Journal {
    pub fn marker_path(snapshots: &Snapshots, workspace: &Path, copy: Option<&str>) -> PathBuf {
        let name = format!("writing-{}", short_hash(Path::new(copy.unwrap_or_default())));
        snapshots.journal_folder(workspace).join(name)
    }

    /// Notes durably that a turn is about to write. The folder's lock keeps touching the marker.
    pub fn mark_writing(&self, copy: Option<&str>, writing: Writing) -> Result<(), Error> {
        let path = Self::marker_path(&self.snapshots, &self.workspace, copy);
        let encoded = postcard::to_stdvec(&writing)?;
        File::create(&path)
            .and_then(|mut file| {
                file.write_all(&encoded)
                    .and_then(|()| if self.is_durable() { file.sync_all() } else { Ok(()) })
            })
            .at(&path)
    }

    /// Records what has changed while no turn was writing. If a turn was killed as it wrote, it first gets the
    /// changes that are no later than its last sign of life.
    pub fn record_persons_changes(
        &mut self,
        copy: Option<&str>,
        includes_installed: bool,
    ) -> Result<Recorded, Error> {
        if self.recover_killed_turn(copy)? {
            info!("recorded the changes of a turn that was killed while it wrote");
        }
        // A repository that a turn has broken is no longer found, and must stay the one that an undo mends.
        let known = self.repository()?;
        let repository = Some(Repository::find(&self.workspace))
            .filter(|found| found.is_outside() || self.workspace.join(".git").is_dir());
        if let Some(repository) = repository.filter(|found| copy.is_none() && *found != known) {
            self.connection
                .execute("UPDATE workspace SET repository = ?", [postcard::to_stdvec(&repository)?])?;
        }
        self.record(copy, includes_installed, None, i64::MAX)
    }

    /// Returns whether there was such a turn.
    pub fn recover_killed_turn(&mut self, copy: Option<&str>) -> Result<bool, Error> {
        let path = Self::marker_path(&self.snapshots, &self.workspace, copy);
        let Some(mut marker) = if_exists(File::open(&path)).at(&path)? else { return Ok(false) };
        let mut encoded = Vec::new();
        let metadata = marker.read_to_end(&mut encoded).and_then(|_| marker.metadata()).at(&path)?;
        // A marker that cannot be decoded was being written, so the turn had not begun to write.
        if let Ok(writing) = postcard::from_bytes::<Writing>(&encoded) {
            let until =
                nanoseconds(metadata.mtime(), metadata.mtime_nsec()) + 2 * HEARTBEAT.as_nanos() as i64;
            self.record(copy, writing.includes_installed, Some(writing), until)?;
        }
        self.clear_marker(copy)?;
        Ok(true)
    }

    /// Records what has changed since the last scan as the turn's.
    pub fn record_turns_changes(&mut self, copy: Option<&str>, writing: Writing) -> Result<Recorded, Error> {
        self.record(copy, writing.includes_installed, Some(writing), i64::MAX)
    }

    /// Credits a turn with putting the files at these paths of `source` into the workspace, and returns those changes,
    /// sorted by path. It scans nothing, and leaves the workspace as it is.
    pub fn record_arrivals(
        &self,
        turn: TurnKey,
        source: &Path,
        paths: &BTreeSet<&Path>,
    ) -> Result<Vec<FileChange>, Error> {
        self.write(|| {
            let mut changes = Vec::new();
            for path in paths {
                let after = self.record_path(source, path)?;
                let before = self.record_path(&self.workspace, path)?;
                let keeps_folder = before.as_ref().is_some_and(State::is_folder)
                    && after.as_ref().is_none_or(State::is_folder);
                if before != after && !keeps_folder {
                    let change = FileChange { path: path.to_path_buf(), before, after, is_installed: false };
                    self.add_change(turn, None, change.clone(), Author::Call)?;
                    changes.push(change);
                }
            }
            self.note_write_time(turn)?;
            Ok(changes)
        })
    }

    /// What is at one path below `root`, with its content stored.
    fn record_path(&self, root: &Path, path: &Path) -> Result<Option<State>, Error> {
        let whole = root.join(path);
        let Some(metadata) = if_exists(whole.symlink_metadata()).at(&whole)? else { return Ok(None) };
        let mode = metadata.mode() & 0o7777;
        if metadata.is_dir() {
            return Ok(Some(State::Folder { mode }));
        }
        if metadata.is_symlink() {
            return Ok(Some(State::Link { target: bytes_of(&whole.read_link().at(&whole)?).to_vec() }));
        }
        let size = metadata.len();
        let state = State::Unrecorded {
            size,
            mode,
            modified_at: nanoseconds(metadata.mtime(), metadata.mtime_nsec()),
        };
        let name = bytes_of(Path::new(path.file_name().unwrap_or_default())).to_vec();
        let mut entry = Entry {
            name,
            state,
            stamp: Stamp { inode: metadata.ino(), ..Stamp::default() },
            is_recent: false,
        };
        if size <= self.snapshots.limits.file {
            self.store_contents(
                root,
                vec![Unread { folder: path.parent().unwrap_or(path), entry: &mut entry, size, mode }],
            )?;
        }
        Ok(Some(entry.state))
    }

    pub fn clear_marker(&self, copy: Option<&str>) -> Result<(), Error> {
        let path = Self::marker_path(&self.snapshots, &self.workspace, copy);
        if_exists(fs::remove_file(&path)).at(&path)?;
        Ok(())
    }

    /// Scans and stores, all or nothing. A file that changed after `until` is not credited to the turn.
    fn record(
        &self,
        copy: Option<&str>,
        includes_installed: bool,
        writing: Option<Writing>,
        until: i64,
    ) -> Result<Recorded, Error> {
        let root = self.tree(copy);
        let repository = if copy.is_none() { self.repository()? } else { Repository::default() };
        let scanner = Scanner {
            repository: &repository,
            root: &root,
            previous: &self.listings(copy, includes_installed)?,
            excluded: &self.snapshots.excluded_from(&root),
            is_after_turn: writing.is_some(),
            includes_installed,
        };
        let mut scan = scanner.scan()?;
        let persons = bowline_sandbox::take_persons_paths(&root);
        let is_turns =
            |change: &FileChange| !persons.iter().any(|path| root.join(&change.path).starts_with(path));
        let mut recorded = Recorded { unrecorded: Vec::new(), rebuilt: std::mem::take(&mut scan.rebuilt) };
        if scan.changed.is_empty() {
            return Ok(recorded);
        }
        self.write(|| {
            let room = self.snapshots.limits.workspace.saturating_sub(scan.unchanged_bytes);
            self.store_contents(&root, files_that_fit(&mut scan.changed, self.snapshots.limits.file, room))?;
            if let Some(writing) = writing {
                let changes = scan
                    .changed
                    .iter()
                    .flat_map(|folder| changes_in(folder, until))
                    .filter(is_turns)
                    .collect();
                for change in
                    self.without_others_work(self.with_refs_by_value(changes, &root)?, &repository)?
                {
                    self.add_change(writing.turn, copy, change, writing.author)?;
                }
            }
            for folder in &scan.changed {
                self.store_listing(copy, folder)?;
                let unrecorded = folder
                    .new
                    .iter()
                    .flatten()
                    .filter(|entry| matches!(entry.state, State::Unrecorded { .. }));
                if !folder.is_installed && !crate::is_git_path(&folder.path) {
                    recorded
                        .unrecorded
                        .extend(unrecorded.map(|entry| folder.path.join(path_of(&entry.name))));
                }
            }
            writing.map_or(Ok(()), |writing| self.note_write_time(writing.turn))
        })?;
        Ok(recorded)
    }

    fn store_listing(&self, copy: Option<&str>, folder: &ChangedFolder) -> Result<(), Error> {
        let key = (copy.unwrap_or_default(), bytes_of(&folder.path));
        match &folder.new {
            Some(entries) => {
                let mut insert =
                    self.connection.prepare_cached("INSERT OR REPLACE INTO listings VALUES (?, ?, ?, ?)")?;
                insert.execute((key.0, key.1, folder.is_installed, postcard::to_stdvec(entries)?))?
            }
            None => self
                .connection
                .prepare_cached("DELETE FROM listings WHERE copy = ? AND path = ?")?
                .execute(key)?,
        };
        Ok(())
    }
}

/// The unread files that fit in `room` bytes. The workspace's own files go before installed ones, and small before
/// large.
fn files_that_fit(folders: &mut [ChangedFolder], max_file_bytes: u64, mut room: u64) -> Vec<Unread<'_>> {
    let mut files = Vec::new();
    for ChangedFolder { path, new, is_installed, .. } in folders {
        for entry in new.iter_mut().flatten() {
            if let State::Unrecorded { size, mode, .. } = entry.state
                && size <= max_file_bytes
            {
                files.push((*is_installed, Unread { folder: path, entry, size, mode }));
            }
        }
    }
    if files.iter().map(|(_, file)| file.size).sum::<u64>() > room {
        files.sort_by_key(|(is_installed, file)| (*is_installed, file.size));
    }
    let fits = |file: &Unread<'_>| room.checked_sub(file.size).map(|left| room = left).is_some();
    files.into_iter().map(|(_, file)| file).filter(fits).collect()
}

/// The entries that were written. That includes a file that got the same bytes again.
fn changes_in(folder: &ChangedFolder, until: i64) -> impl Iterator<Item = FileChange> {
    let mut pairs: BTreeMap<&[u8], (Option<&Entry>, Option<&Entry>)> = BTreeMap::new();
    for entry in &folder.old {
        pairs.entry(&entry.name).or_default().0 = Some(entry);
    }
    for entry in folder.new.iter().flatten() {
        pairs.entry(&entry.name).or_default().1 = Some(entry);
    }
    pairs.into_iter().filter_map(move |(name, (old, new))| {
        let is_untouched = old.zip(new).is_some_and(|(old, new)| {
            // An untouched file becomes recorded when there is room for it.
            let was_unrecorded = matches!(old.state, State::Unrecorded { .. });
            old.stamp == new.stamp && (old.state == new.state || was_unrecorded)
        });
        // A deletion has no time. It counts as the turn's, because restoring a file is the smaller harm.
        let is_too_late = new.is_some_and(|entry| entry.stamp.changed_at > until);
        (!is_untouched && !is_too_late).then(|| FileChange {
            path: folder.path.join(path_of(name)),
            before: old.map(|entry| entry.state.clone()),
            after: new.map(|entry| entry.state.clone()),
            is_installed: folder.is_installed,
        })
    })
}
