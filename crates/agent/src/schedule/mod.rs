//! Schedules: prompts that wake a session at set times.
//!
//! [`Schedules`] adds and removes them, for people and for the model's [`ScheduleTool`]. [`Scheduler`] fires
//! them.

mod scheduler;
mod timing;
mod tool;

use std::sync::Arc;

use jiff::Timestamp;
pub use scheduler::{DueSchedule, POLL, Scheduler, due_schedules, due_sessions, fire_due, schedule_of_turn};
use serde::{Deserialize, Serialize};
pub use tool::ScheduleTool;
use tracing::debug;

use bowline_core::store::{Document, DocumentKind, Store, StoreError, Stored, fresh_id};
use bowline_core::{Limits, Requirements, Secrets};

/// The most schedules in one session.
const MAX_SCHEDULES: usize = 32;
const MAX_PROMPT_BYTES: usize = 16 * 1024;

/// A schedule to be made. It has exactly one of `at`, `after` and `cron`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = NewSchedule))]
pub struct ScheduleRequest {
    /// The model is told that it comes from a schedule. Prompt hooks judge it when the schedule is made.
    pub prompt: String,
    /// Fires once, at a time such as `2030-01-31T09:00`, with or without an offset.
    pub at: Option<String>,
    /// Fires once, after a time such as `10m`.
    pub after: Option<String>,
    /// Fires repeatedly, by five fields such as `30 9 * * MON-FRI`.
    pub cron: Option<String>,
    /// An IANA name. The default is the zone of the machine that Bowline runs on.
    pub time_zone: Option<String>,
}

/// Who made a schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Author {
    Person,
    Model,
}

/// A stored schedule.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Schedule {
    pub id: String,
    pub session: String,
    pub prompt: String,
    /// The cron pattern, which a schedule that fires once does not have.
    pub cron: Option<String>,
    pub time_zone: String,
    /// The earliest due time that has not fired.
    #[cfg_attr(feature = "openapi", schema(value_type = String, format = DateTime))]
    pub next_at: Timestamp,
    pub author: Author,
    #[cfg_attr(feature = "openapi", schema(value_type = String, format = DateTime))]
    pub created_at: Timestamp,
    /// Whether each due time starts a new session, in the same folder.
    #[serde(default)]
    pub fresh: bool,
    /// The id of the latest of those sessions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_session: Option<String>,
    /// It is stored, and never listed, since it may hold hidden checks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(ignore, value_type = Option<Object>))]
    task: Option<ScheduledTask>,
}

/// What each turn of a schedule is held to. It is kept as it was when the schedule was made, so no turn can loosen it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ScheduledTask {
    pub requirements: Requirements,
    pub limits: Limits,
}

impl Schedule {
    /// The next due time, as text in the schedule's time zone.
    pub fn next_local(&self) -> String {
        let zone = jiff::tz::TimeZone::get(&self.time_zone).unwrap_or(jiff::tz::TimeZone::UTC);
        self.next_at.to_zoned_datetime(zone).strftime("%F %T %Q").to_string()
    }
}

impl Document for Schedule {
    const KIND: DocumentKind = DocumentKind::Schedules;
}

/// The schedule in a stored document. One that cannot be read is skipped but kept, since a later version of Bowline may
/// have written it.
fn readable(stored: &Stored<Schedule>) -> Option<&Schedule> {
    if stored.value.is_err() {
        debug!(session = %stored.session, schedule = %stored.key, "skipping a schedule that cannot be read");
    }
    stored.value.as_ref().ok()
}

#[derive(Debug, thiserror::Error)]
pub enum ScheduleError {
    #[error("`{field}` {problem}")]
    Invalid { field: &'static str, problem: String },
    #[error("a session holds at most {MAX_SCHEDULES} schedules; remove one first")]
    TooMany,
    #[error("there is no schedule {0:?}")]
    NotFound(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

fn invalid(field: &'static str, problem: impl Into<String>) -> ScheduleError {
    ScheduleError::Invalid { field, problem: problem.into() }
}

/// The schedules in a store. Any process may change them, without being the session's writer.
#[derive(Clone)]
pub struct Schedules {
    store: Arc<dyn Store>,
    secrets: Secrets,
}

impl Schedules {
    pub fn new(store: Arc<dyn Store>, secrets: Secrets) -> Self {
        Self { store, secrets }
    }

    /// Fails if the request is one that [`Self::add`] would refuse as invalid.
    pub async fn check(&self, session: &str, request: &ScheduleRequest) -> Result<(), ScheduleError> {
        if self.store.find(session).await?.is_some_and(|info| info.parent().is_some()) {
            return Err(invalid("session", "is a subagent, which only its parent can wake"));
        }
        if request.prompt.trim().is_empty() || request.prompt.len() > MAX_PROMPT_BYTES {
            return Err(invalid("prompt", format!("must hold 1 to {MAX_PROMPT_BYTES} bytes of text")));
        }
        timing::first(request, Timestamp::now()).map(drop)
    }

    pub async fn add(
        &self,
        session: &str,
        request: ScheduleRequest,
        author: Author,
    ) -> Result<Schedule, ScheduleError> {
        self.store_new(session, request, author, None, false).await
    }

    /// Adds a person's schedule whose turns are held to a task. With `fresh`, each has a new session.
    pub async fn add_task(
        &self,
        session: &str,
        request: ScheduleRequest,
        task: ScheduledTask,
        fresh: bool,
    ) -> Result<Schedule, ScheduleError> {
        self.store_new(session, request, Author::Person, Some(task), fresh).await
    }

    async fn store_new(
        &self,
        session: &str,
        mut request: ScheduleRequest,
        author: Author,
        task: Option<ScheduledTask>,
        fresh: bool,
    ) -> Result<Schedule, ScheduleError> {
        self.check(session, &request).await?;
        self.secrets.redact(&mut request.prompt);
        let created_at = Timestamp::now();
        let (time_zone, next_at) = timing::first(&request, created_at)?;
        let schedule = Schedule {
            id: fresh_id(),
            session: session.to_owned(),
            cron: timing::non_empty(&request.cron).map(str::to_owned),
            prompt: request.prompt,
            time_zone,
            next_at,
            author,
            created_at,
            fresh,
            last_session: None,
            task,
        };
        if self.list(Some(session)).await?.len() >= MAX_SCHEDULES {
            return Err(ScheduleError::TooMany);
        }
        self.store.put_document(session, &schedule.id, &schedule).await?;
        // Another caller may have added one at the same time. If that exceeded the limit, the newer one is
        // removed.
        if self.list(Some(session)).await?.iter().skip(MAX_SCHEDULES).any(|over| over.id == schedule.id) {
            self.store.remove_document::<Schedule>(&schedule.session, &schedule.id).await?;
            return Err(ScheduleError::TooMany);
        }
        Ok(Schedule { task: None, ..schedule })
    }

    /// The schedules of one session, or with `None` of all sessions, oldest first.
    pub async fn list(&self, session: Option<&str>) -> Result<Vec<Schedule>, StoreError> {
        let stored = self.store.documents(session).await?;
        Ok(stored
            .iter()
            .filter_map(readable)
            .map(|schedule| Schedule { task: None, ..schedule.clone() })
            .collect())
    }

    /// Removes a schedule. The model cannot remove one that a person made.
    pub async fn remove(&self, session: Option<&str>, id: &str, by: Author) -> Result<(), ScheduleError> {
        let found = self.list(session).await?.into_iter().find(|schedule| schedule.id == id);
        let schedule =
            found.ok_or_else(|| ScheduleError::NotFound(bowline_core::text::head(id, 60).into_owned()))?;
        if by == Author::Model && schedule.author == Author::Person {
            return Err(invalid("id", "names a person's schedule, which only a person can remove"));
        }
        Ok(self.store.remove_document::<Schedule>(&schedule.session, &schedule.id).await?)
    }
}
