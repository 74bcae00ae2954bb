//! Listing, reading and deleting stored sessions, without opening them.

use std::path::PathBuf;

use bowline_core::events_of;
use bowline_core::store::{Cursor, Page, Relation, SessionInfo, SessionQuery, read_log};

use crate::{Error, Event, Outcome, Runtime, StoreError};

const DEFAULT_PAGE_SIZE: usize = 100;

/// Which sessions [`Runtime::list_sessions`] returns. By default, the latest 100 that are not subagents.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SessionFilter {
    workspace: Option<PathBuf>,
    parent: Option<String>,
    has_open_turn: Option<bool>,
    last_outcome: Option<Outcome>,
    limit: Option<usize>,
    after: Option<Cursor>,
}

impl SessionFilter {
    /// Only the sessions that work in this folder.
    pub fn workspace(mut self, folder: impl Into<PathBuf>) -> Self {
        self.workspace = Some(folder.into());
        self
    }

    /// Only the subagents that the session with this id started.
    pub fn subagents_of(mut self, id: impl Into<String>) -> Self {
        self.parent = Some(id.into());
        self
    }

    /// Only the sessions with a turn that is running or was interrupted, or with `false` only the others.
    pub fn has_open_turn(mut self, has_open_turn: bool) -> Self {
        self.has_open_turn = Some(has_open_turn);
        self
    }

    /// Only the sessions whose last finished turn ended in this way.
    pub fn last_outcome(mut self, outcome: Outcome) -> Self {
        self.last_outcome = Some(outcome);
        self
    }

    /// The most sessions in one page.
    pub fn limit(mut self, limit: usize) -> Self {
        self.limit = Some(limit);
        self
    }
}

/// One page of sessions.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SessionList {
    /// The sessions, the most recently updated first.
    pub sessions: Vec<SessionInfo>,
    /// The filter that gives the next page, or `None` if this page is the last.
    pub next: Option<SessionFilter>,
}

impl Runtime {
    /// Lists one page of the stored sessions.
    pub async fn list_sessions(&self, filter: SessionFilter) -> Result<SessionList, Error> {
        let query = SessionQuery {
            // Sessions store the real path of their workspace. A folder that is gone is looked up as it is.
            workspace: filter.workspace.clone().map(|folder| folder.canonicalize().unwrap_or(folder)),
            relation: filter.parent.clone().map_or(Relation::TopLevel, Relation::ChildOf),
            has_open_turn: filter.has_open_turn,
            last_outcome: filter.last_outcome,
            ..SessionQuery::new(self.settings.scope())
        };
        let page = Page { after: filter.after, ..Page::first(filter.limit.unwrap_or(DEFAULT_PAGE_SIZE)) };
        let page = self.services.store.sessions(&query, page).await?;
        let next = page.next.map(|cursor| SessionFilter { after: Some(cursor), ..filter });
        Ok(SessionList { sessions: page.sessions, next })
    }

    /// The stored events of the session with this name or id, oldest first. The session may be running.
    pub async fn read_session(&self, name_or_id: &str) -> Result<Vec<Event>, Error> {
        let session = self.find_session(name_or_id).await?;
        Ok(events_of(&read_log(&*self.services.store, &session.id).await?, 0).collect())
    }

    /// Deletes a session with its subagents and snapshots, for good. The files in its workspace stay. An open session is refused.
    pub async fn delete_session(&self, name_or_id: &str) -> Result<(), Error> {
        let session = self.find_session(name_or_id).await?;
        self.services.store.delete(&session.id).await?;
        self.settings.forget_snapshots(&session).await;
        Ok(())
    }

    pub(crate) async fn find_session(&self, name_or_id: &str) -> Result<SessionInfo, StoreError> {
        let found = self.settings.scope().find(&*self.services.store, name_or_id).await?;
        found.ok_or_else(|| StoreError::NotFound(name_or_id.to_owned()))
    }
}
