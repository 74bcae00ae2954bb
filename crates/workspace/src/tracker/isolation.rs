//! Prepares the private copy in which an isolated turn works.

use std::collections::HashSet;
use std::path::PathBuf;

use super::{Shared, Tracker};
use crate::RebuiltKind;
use crate::copy::{copy_tree, remove_tree};
use crate::error::{AtPath, Error};
use crate::lock::{Claim, FolderLock};

impl Tracker {
    /// Creates an isolated session's folder, still empty, and returns its real path.
    pub fn create_copy_folder(&self) -> Result<PathBuf, Error> {
        let tree = self.tree();
        self.0.snapshots.create_folder(&tree)?;
        tree.canonicalize().at(&tree)
    }

    /// If the session is isolated, copies the workspace, unless there is a copy with changes that have not been applied.
    /// With `keeps_unchanged`, a copy without changes is kept too.
    pub async fn prepare_copy(&self, keeps_unchanged: bool) -> Result<(), Error> {
        if !self.0.is_isolated {
            return Ok(());
        }
        self.run_blocking(move |tracker, _| {
            let shared = &*tracker.0;
            let mut journal = shared.journal()?;
            journal.recover_killed_turn(shared.copy())?;
            let is_copied = journal.listing(shared.copy(), "".as_ref())?.is_some();
            if is_copied && (keeps_unchanged || journal.has_unapplied_changes(&shared.session)?) {
                return Ok(());
            }
            journal.forget_copy(&shared.session)?;
            shared.copy_workspace()?;
            journal.record_persons_changes(shared.copy(), true)?;
            Ok(())
        })
        .await
    }

    /// Throws away all changes in a private copy, for the running turn to start again.
    pub async fn start_over(&self) -> Result<(), Error> {
        self.run_blocking(|tracker, recording| {
            let shared = &*tracker.0;
            tracker.settle(recording)?;
            recording.row = None;
            let settings = shared.turn.lock().settings.clone();
            let mut journal = shared.journal()?;
            if shared.is_isolated {
                journal.forget_copy(&shared.session)?;
                shared.copy_workspace()?;
                journal.record_persons_changes(shared.copy(), true)?;
            } else if !shared.snapshots.discard_turn(&shared.workspace, &shared.session, &settings.id)? {
                return Err(Error::NotUndone);
            }
            shared.store_turn(&journal, recording, &settings).map(drop)
        })
        .await
    }

    /// Whether turns work on a private copy, so that they can start over.
    pub fn can_start_over(&self) -> bool {
        self.0.is_isolated || self.0.snapshots.is_scratch
    }

    /// If the session is isolated, makes the changes that earlier turns have left in its copy the running turn's own.
    pub async fn adopt_copy(&self) -> Result<(), Error> {
        if !self.0.is_isolated {
            return Ok(());
        }
        self.run_blocking(|tracker, recording| {
            let shared = &*tracker.0;
            let journal = shared.journal()?;
            let settings = shared.turn.lock().settings.clone();
            journal.inherit_changes(&shared.session, shared.store_turn(&journal, recording, &settings)?)
        })
        .await
    }

    /// Removes an isolated session's copy, unless it has changes that have not been applied.
    pub async fn remove_unchanged_copy(&self) -> Result<(), Error> {
        if !self.0.is_isolated {
            return Ok(());
        }
        self.run_blocking(|tracker, _| {
            let journal = tracker.0.journal()?;
            if journal.has_unapplied_changes(&tracker.0.session)? {
                return Ok(());
            }
            journal.forget_copy(&tracker.0.session)?;
            remove_tree(&tracker.tree())
        })
        .await
    }
}

impl Shared {
    /// Caches are left out. A build tool in the copy would otherwise trust results that belong to other files.
    fn copy_workspace(&self) -> Result<(), Error> {
        let _lock =
            FolderLock::acquire_soon(&self.snapshots, &Claim::writer(&self.workspace, &self.session))?;
        let scan = self.journal()?.record_persons_changes(None, true)?;
        let caches = scan
            .rebuilt
            .into_iter()
            .filter(|(_, kind)| *kind != RebuiltKind::Installed)
            .map(|(path, _)| path);
        let left_out: HashSet<_> = caches
            .chain(self.snapshots.excluded_from(&self.workspace))
            .map(|path| self.workspace.join(path))
            .collect();
        let copy = self.snapshots.copy_folder(&self.session);
        self.snapshots.create_folder(&copy)?;
        copy_tree(&self.workspace, &copy, &|path| left_out.contains(path))
    }
}
