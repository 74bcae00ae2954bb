//! Copying one store into another, to move it or to back it up.

use bowline_core::store::{ApiToken, SessionInfo, StoreError};

use crate::Portable;

/// Copies the tokens and sessions that `to` lacks, and reads each session back to check it.
///
/// It changes nothing that either store already holds, so it can be repeated.
pub async fn copy(from: &dyn Portable, to: &dyn Portable, in_use: InUse) -> Result<Copied, StoreError> {
    let mut report = Copied::default();
    // A session must not pass to a different token that happens to have its owner's name.
    let mut conflicting_owners = Vec::new();
    for token in from.tokens().all().await? {
        let is_same = |other: ApiToken| other.created_at == token.created_at;
        if to.tokens().add(&token).await? {
            report.tokens += 1;
        } else if !to.tokens().named(&token.name).await?.is_some_and(is_same) {
            let name = token.name;
            report.left.push(format!("token {name} and its sessions: the target has another of that name"));
            conflicting_owners.push(Some(name));
        }
    }
    for id in from.session_ids().await? {
        // A session that is not found, here or below, has been deleted since the copy began.
        let Some(session) = from.find(&id).await? else { continue };
        if conflicting_owners.contains(&session.owner) {
            continue;
        }
        let result = match in_use {
            InUse::Leave if !from.is_read_only() => report.lock_and_copy_session(from, to, &session).await,
            InUse::Leave | InUse::Copy => report.copy_session(from, to, &session).await,
        };
        match result {
            Ok(()) | Err(StoreError::NotFound(_)) => {}
            Err(StoreError::Busy(_)) => report.skip(&session, "it is in use"),
            Err(StoreError::NameTaken(_)) => report.skip(&session, "the target has another of that name"),
            Err(error) => return Err(error),
        }
    }
    Ok(report)
}

/// What to do with a session that has a writer in the source.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum InUse {
    /// Skip it. A move does this, because whatever the writer added after the copy would be lost.
    Leave,
    /// Copy it as it is at one instant. A backup does this.
    Copy,
}

/// What a [`copy`] did.
#[derive(Debug, Default)]
pub struct Copied {
    pub sessions: usize,
    pub entries: usize,
    pub tokens: usize,
    /// How many sessions the target already had, each with at least the source's entries.
    pub present: usize,
    /// A message for each session or token that was not copied, with the reason.
    pub left: Vec<String>,
}

impl Copied {
    async fn lock_and_copy_session(
        &mut self,
        from: &dyn Portable,
        to: &dyn Portable,
        session: &SessionInfo,
    ) -> Result<(), StoreError> {
        let writer = from.lock(&session.id).await?;
        let result = self.copy_session(from, to, session).await;
        writer.release().await;
        result
    }

    async fn copy_session(
        &mut self,
        from: &dyn Portable,
        to: &dyn Portable,
        session: &SessionInfo,
    ) -> Result<(), StoreError> {
        let source = from.export(&session.id).await?;
        match to.export(&session.id).await {
            // Documents are compared only if the logs are equal. Where the target's log has grown, its queued prompts
            // and schedules may have run and been removed.
            Ok(target) if target.entries == source.entries && !target.has_documents_of(&source) => {
                self.skip(
                    session,
                    "the target's copy lacks a queued prompt or a schedule; delete that one to copy it again",
                );
            }
            Ok(target) if target.entries.starts_with(&source.entries) => self.present += 1,
            Ok(_) => self.skip(session, "the target's copy lacks entries; delete that one to copy it again"),
            Err(StoreError::NotFound(_)) => {
                to.import(source.clone()).await?;
                // A node of the target may have resumed the session already, so its log can be longer.
                if to.export(&session.id).await?.entries.starts_with(&source.entries) {
                    self.sessions += 1;
                    self.entries += source.entries.len();
                } else {
                    self.skip(session, "it did not read back as it was written");
                }
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn skip(&mut self, session: &SessionInfo, reason: &str) {
        self.left.push(format!("session {}: {reason}", session.label()));
    }
}
