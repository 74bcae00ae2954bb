//! Deletes old turns, and the contents that nothing refers to any more.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;
use std::time::SystemTime;
use std::{fs, io};

use super::{DATABASE, Journal, TurnKey};
use crate::copy::remove_tree;
use crate::error::{AtPath, Error, if_exists};
use crate::state::{Entry, Hash, State};

/// Garbage is looked for once a journal has grown by this much, and by a quarter.
const MIN_GROWTH_BYTES: u64 = 16 << 20;
/// The most turns that a workspace's journal keeps.
const MAX_TURNS: i64 = 1000;

pub(crate) struct DiskUsage {
    pub bytes: u64,
    pub used_at: SystemTime,
}

impl Journal {
    /// The room that the journal in `folder` takes.
    pub fn disk_usage(folder: &Path) -> io::Result<DiskUsage> {
        let database = folder.join(DATABASE).metadata()?;
        let mut bytes = database.len();
        for entry in if_exists(fs::read_dir(folder.join("large")))?.into_iter().flatten() {
            bytes += if_exists(entry?.metadata())?.map_or(0, |metadata| metadata.len());
        }
        Ok(DiskUsage { bytes, used_at: database.modified()? })
    }

    /// The journal's size now, and after its last cleanup.
    fn sizes(&self) -> Result<(u64, u64), Error> {
        let select = "SELECT page_count * page_size + large_bytes, bytes_after_cleanup FROM usage, pragma_page_count, pragma_page_size";
        let (now, earlier): (i64, i64) =
            self.connection.query_row(select, [], |row| Ok((row.get(0)?, row.get(1)?)))?;
        Ok((now.cast_unsigned(), earlier.cast_unsigned()))
    }

    /// Keeps the journal within its limits, by deleting the turns before `latest`, the oldest first. It is cheap unless
    /// the journal has grown.
    pub fn clean_up(&mut self, latest: TurnKey) -> Result<(), Error> {
        if latest > MAX_TURNS {
            self.delete_turns_before(latest - MAX_TURNS)?;
        }
        let (size, earlier) = self.sizes()?;
        let limit = self.snapshots.limits.total;
        if size <= limit && size < earlier + MIN_GROWTH_BYTES.max(earlier / 4) {
            return Ok(());
        }
        self.collect_garbage()?;
        let mut oldest: TurnKey =
            self.connection.query_row("SELECT coalesce(min(key), 0) FROM turns", [], |row| row.get(0))?;
        while self.sizes()?.0 > limit && oldest < latest {
            oldest += (latest - oldest + 1) / 2;
            self.delete_turns_before(oldest)?;
            self.collect_garbage()?;
        }
        self.snapshots.enforce_total_limit()
    }

    fn delete_turns_before(&self, key: TurnKey) -> Result<(), Error> {
        self.drop_outdated_suspects()?;
        self.delete_turns(&format!("key < {key} AND copy = '' AND NOT is_suspect"), [])
    }

    /// Deletes a session's turns, and returns whether the journal has none left. A failed turn stays for as long as
    /// files hold what it left, so that deleting its session does not make that the baseline.
    pub fn forget_session(&mut self, session: &str) -> Result<bool, Error> {
        self.forget_copy(session)?;
        self.connection.execute("UPDATE turns SET session = '', id = key WHERE session = ?", [session])?;
        self.drop_outdated_suspects()?;
        self.delete_turns("session = '' AND NOT is_suspect", [])?;
        Ok(self.connection.query_row("SELECT NOT EXISTS (SELECT 1 FROM turns)", [], |row| row.get(0))?)
    }

    /// Deletes a turn that has been undone for good.
    pub fn forget_turn(&self, turn: TurnKey) -> Result<(), Error> {
        self.delete_turns("key = ?", [turn])
    }

    /// Accepts the suspect turns, but for the latest of each live session, of whose changes none is left.
    fn drop_outdated_suspects(&self) -> Result<(), Error> {
        let remaining: HashSet<_> =
            self.baseline_changes(None, &[])?.into_iter().map(|change| change.path).collect();
        let select = "
            SELECT key FROM turns AS turn WHERE is_suspect AND copy = ''
            AND (session = '' OR key < (SELECT max(key) FROM turns WHERE session = turn.session))";
        let suspects: Vec<TurnKey> =
            self.connection.prepare(select)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
        let mut outdated = Vec::new();
        for turn in suspects {
            if !self.changes(turn, None)?.iter().any(|change| remaining.contains(&change.path)) {
                outdated.push(turn);
            }
        }
        self.accept(&outdated)
    }

    fn delete_turns(&self, condition: &str, params: impl rusqlite::Params) -> Result<(), Error> {
        let mut delete =
            self.connection.prepare(&format!("DELETE FROM turns WHERE {condition} RETURNING key"))?;
        let deleted: Vec<TurnKey> = delete.query_map(params, |row| row.get(0))?.collect::<Result<_, _>>()?;
        deleted.into_iter().try_for_each(|turn| remove_tree(&self.set_aside_folder(turn)))
    }

    pub fn collect_garbage(&mut self) -> Result<(), Error> {
        self.write(|| {
            let used = self.used_hashes()?;
            let all: Vec<Vec<u8>> =
                self.connection.prepare("SELECT hash FROM blobs")?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
            for hash in all.iter().filter(|hash| !Hash::try_from(hash.as_slice()).is_ok_and(|hash| used.contains(&hash))) {
                self.connection.prepare_cached("DELETE FROM blobs WHERE hash = ?")?.execute([hash])?;
            }
            // This also removes the partial copies that a crash left.
            let names: HashSet<OsString> = used.iter().map(|hash| self.large_blob_path(hash).into_os_string()).collect();
            let folder = self.large_blobs_folder();
            for entry in if_exists(fs::read_dir(&folder)).at(&folder)?.into_iter().flatten() {
                let path = entry.at(&folder)?.path();
                if !names.contains(path.as_os_str()) {
                    fs::remove_file(&path).at(&path)?;
                }
            }
            let count = "UPDATE usage SET large_bytes = (SELECT coalesce(sum(size), 0) FROM blobs WHERE content IS NULL)";
            Ok(self.connection.execute(count, [])?)
        })?;
        self.connection
            .execute("UPDATE usage SET bytes_after_cleanup = ?", [self.sizes()?.0.cast_signed()])?;
        Ok(())
    }

    fn used_hashes(&self) -> Result<HashSet<Hash>, Error> {
        let mut states = Vec::new();
        for (change, _) in self.select_changes("true", [])? {
            states.extend([change.before, change.after].into_iter().flatten());
        }
        let mut select = self.connection.prepare("SELECT entries FROM listings")?;
        for encoded in select.query_map([], |row| row.get::<_, Vec<u8>>(0))? {
            states
                .extend(postcard::from_bytes::<Vec<Entry>>(&encoded?)?.into_iter().map(|entry| entry.state));
        }
        Ok(states
            .into_iter()
            .filter_map(|state| if let State::File { hash, .. } = state { Some(hash) } else { None })
            .collect())
    }
}
