//! Ends a turn: sums up what it changed, and accepts or applies that if it passed.

use std::path::{Path, PathBuf};

use bowline_core::{Change, Restored};
use tracing::warn;

use super::{Shared, Tracker, TurnSettings};
use crate::error::Error;
use crate::recorded_turn::summarise;
use crate::state::State;

/// What a turn changed.
#[derive(Debug, Default)]
pub struct TurnChanges {
    pub changes: Vec<Change>,
    /// The changed files that were too large to record, and so cannot be put back.
    pub unrecorded: Vec<PathBuf>,
    /// The branches, tags and stash that the turn deleted from the workspace's repository.
    pub deleted_refs: Vec<String>,
    /// Whether it deleted objects of that repository.
    pub has_deleted_objects: bool,
    /// Whether it deleted that repository's HEAD, without which there is none.
    pub has_deleted_repository: bool,
    /// Whether the changes are only in a private copy.
    pub is_unapplied: bool,
    /// If a passed turn's private copy could not be applied, the paths at which the workspace has changed too.
    pub conflicts: Vec<String>,
}

impl Tracker {
    /// Records the turn's last changes and returns all of them. A turn that passed becomes the baseline of later ones,
    /// and its private copy, if it has one, is applied.
    pub async fn end_turn(&self, has_passed: bool) -> Result<TurnChanges, Error> {
        self.run_blocking(move |tracker, recording| {
            let shared = &*tracker.0;
            let mut turn = shared.turn.lock();
            turn.number += 1;
            turn.left_over += std::mem::take(&mut turn.running);
            let id = turn.settings.id.clone();
            drop(turn);
            let settled = tracker.settle(recording);
            let has_written = recording.row.take().is_some();
            let ended = settled.and_then(|()| shared.close_turn(&id, has_passed, has_written));
            // A subagent that outlives the turn goes on writing in its name, but nothing judges that.
            shared.turn.lock().settings = TurnSettings { id, ..TurnSettings::default() };
            ended
        })
        .await
    }
}

impl Shared {
    fn close_turn(&self, id: &str, has_passed: bool, has_written: bool) -> Result<TurnChanges, Error> {
        // The turn may have written before a crash, even if it has not since.
        let Some(mut recorded) = self.snapshots.recorded_turn(&self.workspace, &self.session, id)? else {
            return Ok(TurnChanges::default());
        };
        let mut journal = self.journal()?;
        let own_turns = self.own_turns(&journal)?;
        let Some(&key) = own_turns.first() else { return Ok(TurnChanges::default()) };
        let changes = journal.changes(key, self.copy())?;
        if changes.iter().any(|change| matches!(change.after, Some(State::Rebuilt(_)))) {
            // The last checks may have written only in caches, which no scan notices.
            journal.note_write_time(key)?;
        }
        let lost = changes.iter().filter(|change| matches!(change.before, Some(State::Unrecorded { .. })));
        let repository = if self.is_isolated { Default::default() } else { journal.repository()? };
        let mut ended = TurnChanges {
            changes: summarise(&changes),
            unrecorded: lost.map(|change| change.path.clone()).collect(),
            deleted_refs: crate::git::deleted_refs(&changes, repository.common()),
            has_deleted_objects: !self.is_isolated
                && journal.git_objects()?.count_lost()? > self.turn.lock().missing_objects,
            has_deleted_repository: changes
                .iter()
                .any(|change| change.path == repository.own().join("HEAD") && change.after.is_none()),
            ..TurnChanges::default()
        };
        let settings = self.turn.lock().settings.clone();
        ended.has_deleted_repository |=
            ended.has_deleted_objects && journal.git_objects()?.has_lost_history()?;
        ended.has_deleted_repository &= !settings.may_change.matches(Path::new(".git"));
        let has_passed = has_passed && !ended.has_deleted_repository;
        if self.is_isolated && !journal.has_unapplied_changes(&self.session)? {
            journal.forget_copy(&self.session)?;
        } else if self.is_isolated && !changes.is_empty() {
            if has_passed {
                let Restored { conflicts, .. } = recorded.apply(false, &settings.deliverables)?;
                ended.conflicts = conflicts;
            }
            ended.is_unapplied = recorded.is_unapplied();
        }
        if has_passed && !ended.is_unapplied {
            journal.accept(&own_turns)?;
            let paths = changes.iter().map(|change| change.path.as_path());
            let allowed: Vec<&Path> = paths.filter(|path| settings.may_change.matches(path)).collect();
            if !allowed.is_empty() {
                journal.open_related()?;
                journal.unmark_references(allowed.into_iter())?;
            }
        } else {
            journal.mark_failed(key)?;
        }
        if has_written && let Err(error) = journal.clean_up(key) {
            warn!(%error, "could not delete old snapshots");
        }
        Ok(ended)
    }
}
