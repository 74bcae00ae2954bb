//! Works out each path's baseline, by taking back the changes that nobody has accepted.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use super::turns::read_change;
use super::{Journal, TurnKey};
use crate::error::Error;
use crate::state::{FileChange, State, bytes_of};

/// A change that lies between a path's baseline and what it holds now.
pub(super) struct Step {
    pub change: FileChange,
    /// When its turn last wrote.
    pub wrote_at: i64,
    /// False for the change of an accepted turn to a reference file that a failed turn had changed before.
    is_taken_back: bool,
    is_reference: bool,
}

impl Step {
    pub fn damages_reference(&self) -> bool {
        self.is_taken_back && self.is_reference
    }
}

/// How far one path has been followed into the past.
struct Trail {
    /// `before` is the baseline so far.
    change: FileChange,
    /// The state before the oldest step so far, whether or not that step is taken back.
    oldest: Option<State>,
}

impl Journal {
    /// How the last scan differs from the baseline, sorted by path. The baseline of a path is found by taking back, from
    /// the newest on, each change of `own_turns` or of a suspect turn that left what is there.
    ///
    /// A model that edits a damaged reference file again does not make it sound. Only a person's change ends that trail.
    pub fn baseline_changes(
        &self,
        copy: Option<&str>,
        own_turns: &[TurnKey],
    ) -> Result<Vec<FileChange>, Error> {
        let damaged = self.damaged_references()?;
        let mut steps = self.steps(copy, own_turns, &damaged)?;
        for related in self.related_steps(&damaged)? {
            let position = steps.iter().position(|step| step.wrote_at < related.wrote_at);
            steps.insert(position.unwrap_or(steps.len()), related);
        }
        let mut folders: HashMap<PathBuf, HashMap<Vec<u8>, State>> = HashMap::new();
        let mut trails: BTreeMap<PathBuf, Trail> = BTreeMap::new();
        for Step { change, is_taken_back, is_reference, .. } in steps {
            let Some((folder, name)) = change.path.parent().zip(change.path.file_name()) else { continue };
            if !folders.contains_key(folder) {
                let entries = self.listing(copy, folder)?.into_iter().flatten();
                folders.insert(folder.to_owned(), entries.map(|entry| (entry.name, entry.state)).collect());
            }
            let current = folders[folder].get(bytes_of(Path::new(name)));
            let trail = trails.entry(change.path.clone()).or_insert_with(|| Trail {
                change: FileChange { before: current.cloned(), after: current.cloned(), ..change.clone() },
                oldest: current.cloned(),
            });
            let continues_trail = has_left(&change, &trail.oldest);
            if is_taken_back && (has_left(&change, &trail.change.before) || (is_reference && continues_trail))
            {
                trail.change.before.clone_from(&change.before);
                trail.oldest = change.before;
            } else if continues_trail {
                trail.oldest = change.before;
            }
        }
        let changes = trails.into_values().map(|trail| trail.change);
        Ok(changes.filter(|change| change.before != change.after).collect())
    }

    /// The newest comes first. Accepted changes count for damaged reference files, among which are those that the absolute
    /// paths in `damaged` name.
    pub(super) fn steps(
        &self,
        copy: Option<&str>,
        own_turns: &[TurnKey],
        damaged: &[PathBuf],
    ) -> Result<Vec<Step>, Error> {
        let damaged = damaged.iter().filter_map(|path| path.strip_prefix(&self.workspace).ok());
        let damaged: Vec<String> =
            damaged.map(|path| bytes_of(path).iter().map(|byte| format!("{byte:02X}")).collect()).collect();
        let damaged: Vec<String> = damaged.iter().map(|digits| format!("x'{digits}'")).collect();
        let keys: Vec<String> = own_turns.iter().map(TurnKey::to_string).collect();
        let select = format!(
            "WITH unaccepted AS (SELECT key FROM turns WHERE is_suspect OR key IN ({}))
            SELECT path, before, after, is_installed, wrote_at, turn IN unaccepted, is_reference
            FROM changes JOIN turns ON turn = turns.key
            WHERE changes.copy IN ('', ?) AND before != after
            AND (turn IN unaccepted OR path IN ({}) OR path IN (SELECT path FROM changes WHERE is_reference AND turn IN unaccepted))
            ORDER BY changes.key DESC",
            keys.join(", "),
            damaged.join(", ")
        );
        let mut select = self.connection.prepare(&select)?;
        let mut rows = select.query([copy.unwrap_or_default()])?;
        let mut steps = Vec::new();
        while let Some(row) = rows.next()? {
            steps.push(Step {
                change: read_change(row)?,
                wrote_at: row.get(4)?,
                is_taken_back: row.get(5)?,
                is_reference: row.get(6)?,
            });
        }
        Ok(steps)
    }

    /// The changes of failed turns here and in related folders, the newest first, and whether each is to a reference file.
    pub fn unaccepted_steps(&self) -> Result<Vec<(FileChange, bool)>, Error> {
        let mut steps = self.steps(None, &[], &[])?;
        steps.extend(self.related_steps(&[])?);
        steps.sort_by_key(|step| std::cmp::Reverse(step.wrote_at));
        Ok(steps.into_iter().map(|step| (step.change, step.is_reference)).collect())
    }

    /// Marks these turns' changes of these paths as changes to reference files.
    pub fn mark_references(&self, turns: &[TurnKey], paths: &[PathBuf]) -> Result<(), Error> {
        self.write(|| {
            let mut update =
                self.connection.prepare("UPDATE changes SET is_reference = 1 WHERE turn = ? AND path = ?")?;
            for turn in turns {
                for path in paths {
                    update.execute((turn, bytes_of(path)))?;
                }
            }
            Ok(())
        })
    }

    /// Ends the trails of these paths, which a turn has changed with a person's leave.
    pub fn unmark_references<'a>(&self, paths: impl Iterator<Item = &'a Path>) -> Result<(), Error> {
        for path in paths.map(|path| self.workspace.join(path)) {
            for journal in self.related.iter().chain([self]) {
                let Ok(inner) = path.strip_prefix(&journal.workspace) else { continue };
                let update = "UPDATE changes SET is_reference = 0 WHERE is_reference AND path = ?";
                journal.connection.prepare_cached(update)?.execute([bytes_of(inner)])?;
            }
        }
        Ok(())
    }
}

/// Whether a path in this state holds what the change left. A `chmod` does not make the content a person's.
fn has_left(change: &FileChange, state: &Option<State>) -> bool {
    let content = |state: &Option<State>| match state {
        Some(State::File { hash, .. }) => Some(*hash),
        _ => None,
    };
    let has_same_content = content(state).is_some() && content(state) == content(&change.after);
    *state == change.after || (has_same_content && content(&change.before) != content(&change.after))
}
