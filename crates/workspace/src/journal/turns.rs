//! The turns in a journal, and their changes.

use std::path::Path;

use rusqlite::{OptionalExtension, Params};

use super::Journal;
use crate::error::{AtPath, Error, if_exists};
use crate::state::{Author, FileChange, bytes_of, now, path_of};

/// A turn's row number.
pub(crate) type TurnKey = i64;

/// Whether a turn's changes are in the workspace. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    InPlace = 0,
    /// An undo or a redo has begun, and may have been killed.
    Moving = 1,
    Undone = 2,
}

#[derive(Clone, Debug)]
pub(crate) struct TurnRow {
    pub key: TurnKey,
    /// Set while the turn's changes are only in its session's private copy.
    pub copy: Option<String>,
    pub progress: Progress,
    /// When its changes were last recorded.
    pub wrote_at: i64,
}

impl Journal {
    /// Adds the turn unless it is there. A turn with requirements is suspect until it is accepted.
    pub fn add_turn(
        &self,
        session: &str,
        id: &str,
        copy: Option<&str>,
        is_judged: bool,
    ) -> Result<TurnKey, Error> {
        let upsert = "
            INSERT INTO turns (session, id, copy, is_suspect) VALUES (?, ?, ?, ?)
            ON CONFLICT DO UPDATE SET is_suspect = max(is_suspect, excluded.is_suspect), copy = excluded.copy RETURNING key";
        self.write(|| {
            Ok(self.connection.query_row(
                upsert,
                (session, id, copy.unwrap_or_default(), is_judged),
                |row| row.get(0),
            )?)
        })
    }

    pub fn turn(&self, session: &str, id: &str) -> Result<Option<TurnRow>, Error> {
        self.select_turn("session = ? AND id = ?", (session, id))
    }

    /// The turn with this id. If there is none, the session's last turn takes the id, unless it has been undone.
    pub fn continue_turn(&self, session: &str, id: &str) -> Result<Option<TurnRow>, Error> {
        let rename = "
            UPDATE OR IGNORE turns SET id = ?2
            WHERE key = (SELECT max(key) FROM turns WHERE session = ?1) AND progress = 0 AND id != ?2";
        self.connection.execute(rename, (session, id))?;
        self.turn(session, id)
    }

    /// The turns of other sessions that have written in the workspace itself since this time.
    pub fn turns_that_wrote_since(&self, time: i64, session: &str) -> Result<Vec<TurnKey>, Error> {
        let mut select = self
            .connection
            .prepare("SELECT key FROM turns WHERE wrote_at > ? AND session != ? AND copy = ''")?;
        Ok(select.query_map((time, session), |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    pub fn has_unapplied_changes(&self, session: &str) -> Result<bool, Error> {
        let select = "SELECT EXISTS (SELECT 1 FROM changes WHERE copy = ? AND before != after)";
        Ok(self.connection.query_row(select, [session], |row| row.get(0))?)
    }

    fn select_turn(&self, condition: &str, params: impl Params) -> Result<Option<TurnRow>, Error> {
        let select =
            format!("SELECT key, copy, progress, wrote_at FROM turns WHERE {condition} ORDER BY key DESC");
        let row = self.connection.query_row(&select, params, |row| {
            let progress = match row.get(2)? {
                0 => Progress::InPlace,
                2 => Progress::Undone,
                _ => Progress::Moving,
            };
            let copy = Some(row.get::<_, String>(1)?).filter(|copy| !copy.is_empty());
            Ok(TurnRow { key: row.get(0)?, copy, progress, wrote_at: row.get(3)? })
        });
        Ok(row.optional()?)
    }

    pub fn note_write_time(&self, turn: TurnKey) -> Result<(), Error> {
        self.connection.execute("UPDATE turns SET wrote_at = ? WHERE key = ?", (now(), turn))?;
        Ok(())
    }

    pub fn set_progress(&self, turn: TurnKey, progress: Progress) -> Result<(), Error> {
        self.connection.execute("UPDATE turns SET progress = ? WHERE key = ?", (progress as i64, turn))?;
        if progress == Progress::InPlace {
            self.note_write_time(turn)?;
        }
        Ok(())
    }

    /// The session's turns that were undone or redone since its model was last told, and whether each is undone now.
    pub fn unreported_turns(&self, session: &str) -> Result<Vec<(TurnKey, bool)>, Error> {
        let select =
            "SELECT key, progress != 0 FROM turns WHERE session = ? AND progress != reported ORDER BY key";
        let mut select = self.connection.prepare(select)?;
        let rows = select.query_map([session], |row| Ok((row.get(0)?, row.get(1)?)))?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    pub fn mark_reported(&self, session: &str) -> Result<(), Error> {
        self.connection.execute("UPDATE turns SET reported = progress WHERE session = ?", [session])?;
        Ok(())
    }

    /// Makes these turns' changes the baseline of later turns.
    pub fn accept(&self, turns: &[TurnKey]) -> Result<(), Error> {
        self.write(|| {
            for turn in turns {
                self.connection
                    .execute("UPDATE turns SET is_suspect = 0 WHERE key = ? AND is_suspect", [turn])?;
            }
            Ok(())
        })
    }

    pub fn accept_all(&self) -> Result<(), Error> {
        self.write(|| {
            self.connection.execute("UPDATE turns SET is_suspect = 0 WHERE copy = ''", [])?;
            self.connection.execute("UPDATE workspace SET accepted_at = ?", [now()])?;
            Ok(())
        })
    }

    /// Notes that a turn has failed, so that it stays suspect until someone accepts it.
    pub fn mark_failed(&self, turn: TurnKey) -> Result<(), Error> {
        self.connection.execute("UPDATE turns SET has_ended = 1 WHERE key = ? AND is_suspect", [turn])?;
        Ok(())
    }

    /// Joins a change to the turn's earlier one of the same path. If someone else has changed the file in between, the
    /// earlier change is forgotten, so that an undo goes back to their version and no further.
    pub(super) fn add_change(
        &self,
        turn: TurnKey,
        copy: Option<&str>,
        mut change: FileChange,
        author: Author,
    ) -> Result<(), Error> {
        let mut is_by_call = author == Author::Call;
        if let Some((earlier, was_by_call)) = self.change(turn, copy, &change.path)?
            && earlier.after == change.before
        {
            change.before = earlier.before;
            is_by_call |= was_by_call;
        }
        // The turn of a session that was deleted meanwhile is gone, and then nothing is inserted.
        let insert = "
            INSERT OR REPLACE INTO changes (turn, copy, path, before, after, is_installed, is_by_call)
            SELECT key, ?, ?, ?, ?, ?, ? FROM turns WHERE key = ?";
        self.connection.prepare_cached(insert)?.execute((
            copy.unwrap_or_default(),
            bytes_of(&change.path),
            postcard::to_stdvec(&change.before)?,
            postcard::to_stdvec(&change.after)?,
            change.is_installed,
            is_by_call,
            turn,
        ))?;
        Ok(())
    }

    /// The turn's write to one path, and whether a call had a part in it.
    pub fn change(
        &self,
        turn: TurnKey,
        copy: Option<&str>,
        path: &Path,
    ) -> Result<Option<(FileChange, bool)>, Error> {
        let params = (turn, copy.unwrap_or_default(), bytes_of(path));
        Ok(self.select_changes("turn = ? AND copy = ? AND path = ?", params)?.pop())
    }

    /// What a turn changed, sorted by path.
    pub fn changes(&self, turn: TurnKey, copy: Option<&str>) -> Result<Vec<FileChange>, Error> {
        let rows = self
            .select_changes("turn = ? AND copy = ? AND before != after", (turn, copy.unwrap_or_default()))?;
        let mut changes: Vec<_> = rows.into_iter().map(|(change, _)| change).collect();
        changes.sort_by(|left, right| left.path.cmp(&right.path));
        Ok(changes)
    }

    /// The newest first.
    pub(super) fn select_changes(
        &self,
        condition: &str,
        params: impl Params,
    ) -> Result<Vec<(FileChange, bool)>, Error> {
        let select = format!(
            "SELECT path, before, after, is_installed, is_by_call FROM changes WHERE {condition} ORDER BY key DESC"
        );
        let mut select = self.connection.prepare_cached(&select)?;
        let mut rows = select.query(params)?;
        let mut changes = Vec::new();
        while let Some(row) = rows.next()? {
            changes.push((read_change(row)?, row.get(4)?));
        }
        Ok(changes)
    }

    /// Hands all changes in a session's private copy to the turn that goes on working there.
    pub fn inherit_changes(&self, session: &str, turn: TurnKey) -> Result<(), Error> {
        self.connection.execute("UPDATE OR IGNORE changes SET turn = ? WHERE copy = ?", (turn, session))?;
        Ok(())
    }

    /// Forgets a session's private copy, once its changes are in the workspace or are not wanted.
    pub fn forget_copy(&self, session: &str) -> Result<(), Error> {
        self.write(|| {
            self.connection.execute("DELETE FROM listings WHERE copy = ?", [session])?;
            self.connection.execute("DELETE FROM changes WHERE copy = ?", [session])?;
            self.connection
                .execute("UPDATE turns SET copy = '', is_suspect = 0 WHERE copy = ?", [session])?;
            Ok(())
        })?;
        self.clear_marker(Some(session))?;
        // The folder itself stays, because the session's MCP servers may be running in it.
        let tree = self.tree(Some(session));
        for entry in if_exists(std::fs::read_dir(&tree)).at(&tree)?.into_iter().flatten() {
            crate::copy::remove_tree(&entry.at(&tree)?.path())?;
        }
        Ok(())
    }
}

/// The row must begin with a change's `path`, `before`, `after` and `is_installed`.
pub(super) fn read_change(row: &rusqlite::Row<'_>) -> Result<FileChange, Error> {
    Ok(FileChange {
        path: path_of(&row.get::<_, Vec<u8>>(0)?).to_owned(),
        before: postcard::from_bytes(&row.get::<_, Vec<u8>>(1)?)?,
        after: postcard::from_bytes(&row.get::<_, Vec<u8>>(2)?)?,
        is_installed: row.get(3)?,
    })
}
