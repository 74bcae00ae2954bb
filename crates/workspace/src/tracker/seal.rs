//! Guards the snapshot while a command runs that could reach it.

use super::Tracker;
use crate::Seal;
use crate::error::Error;
use crate::state::State;

impl Tracker {
    /// See [`Snapshots::distrust`](crate::Snapshots::distrust). It blocks, briefly.
    pub fn distrust(&self, cause: &str) -> Result<(), Error> {
        self.0.snapshots.distrust(&self.0.workspace, &format!("in {}, {cause}", self.0.workspace.display()))
    }

    pub fn cause_of_distrust(&self) -> Result<Option<String>, Error> {
        self.0.snapshots.cause_of_distrust(&self.0.workspace)
    }

    /// Takes a seal of the snapshot. An activity must be running.
    pub async fn seal(&self) -> Result<Seal, Error> {
        self.run_blocking(|tracker, recording| {
            let (_, writing) =
                recording.writing.as_ref().filter(|(lock, _)| !lock.is_lost()).ok_or(Error::Tampered)?;
            let mut journal = tracker.0.journal()?;
            journal.open_related()?;
            journal.seal(writing.turn)
        })
        .await
    }

    /// Records the changes since `seal` was taken, in the same activity. It fails if the snapshot is no longer as it was,
    /// or could not put those changes back.
    pub async fn record_if_intact(&self, seal: Seal) -> Result<(), Error> {
        let now = self
            .seal()
            .await
            .inspect_err(|error| tracing::warn!(%error, "could not read the snapshot again"));
        if !now.is_ok_and(|now| now == seal) {
            return Err(Error::Tampered);
        }
        self.run_blocking(|tracker, recording| {
            let (_, writing) = recording.writing.as_ref().ok_or(Error::Tampered)?;
            let mut journal = tracker.0.journal()?;
            recording.last_scan = journal.record_turns_changes(None, *writing)?;
            for change in journal.changes(writing.turn, None)? {
                for state in [change.before, change.after] {
                    if let Some(State::File { hash, .. }) = state {
                        journal.copy_content(&hash, std::io::sink())?;
                    }
                }
            }
            Ok(())
        })
        .await
    }
}
