//! How a session's last turn ended, what the session has cost, and how long ago that was, for lists of sessions.

use bowline_core::log::Record;
use bowline_core::store::{SessionInfo, Store};
use bowline_runtime::StoreError;
use serde::Serialize;

use crate::output::dollars;

/// Few entries follow a turn's end. If it is not among this many, the turn is open.
const CLOSING_ENTRIES: u64 = 8;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LastTurn {
    /// An outcome, or `running` or `interrupted`. A session without a turn has none.
    pub outcome: Option<String>,
    /// The cost of all the session's turns. It is `None` during a turn, or if a price is unknown.
    pub cost_usd: Option<f64>,
}

impl LastTurn {
    /// A session whose log cannot be read is still listed, as `unknown`.
    pub async fn of(store: &dyn Store, session: &str) -> Self {
        Self::read(store, session).await.unwrap_or_else(|error| {
            tracing::debug!(session, %error, "could not read the end of a session's log");
            Self { outcome: Some("unknown".to_owned()), cost_usd: None }
        })
    }

    async fn read(store: &dyn Store, session: &str) -> Result<Self, StoreError> {
        let head = store.head(session).await?;
        let entries =
            store.read(session, head.saturating_sub(CLOSING_ENTRIES), CLOSING_ENTRIES as usize).await?;
        let mut records = entries.into_iter().rev().map(|entry| entry.record);
        Ok(
            match records
                .find(|record| matches!(record, Record::TurnStarted { .. } | Record::TurnFinished(_)))
            {
                Some(Record::TurnFinished(report)) => {
                    let cost_usd =
                        report.session_total.as_ref().map_or(report.cost_usd, |total| total.cost_usd);
                    Self { outcome: Some(report.outcome.to_string()), cost_usd }
                }
                None if head <= CLOSING_ENTRIES => Self::default(),
                _ => Self {
                    outcome: Some(
                        if store.is_locked(session).await? { "running" } else { "interrupted" }.to_owned(),
                    ),
                    cost_usd: None,
                },
            },
        )
    }

    pub fn cost(&self) -> String {
        if self.cost_usd.is_some() { dollars(self.cost_usd) } else { "-".to_owned() }
    }
}

/// The time since the session's last entry, in its largest unit.
pub fn age(session: &SessionInfo) -> String {
    let seconds = (jiff::Timestamp::now().as_second() - session.updated_at.as_second()).max(0);
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (length, unit) = units.into_iter().find(|(length, _)| seconds >= *length).unwrap_or((1, 's'));
    format!("{}{unit}", seconds / length)
}
