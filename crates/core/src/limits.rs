//! The limits of a turn.

use std::time::Duration;

use serde::{Deserialize, Serialize};

const DEFAULT_MAX_STEPS: u32 = 200;
const DEFAULT_MAX_CORRECTIONS: u32 = 2;

/// The limits of a turn. A limit that a task does not set is taken from the session's configuration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Limits {
    pub steps: Option<u32>,
    pub cost_usd: Option<f64>,
    pub time: Option<Duration>,
    /// How long the turn waits for background work after the model has stopped.
    pub background_wait: Option<Duration>,
    /// How many times in an attempt the model is asked to correct its deliverables.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub corrections: Option<u32>,
}

impl Limits {
    /// These limits, with each one that is not set taken from `other`.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self {
            steps: self.steps.or(other.steps),
            cost_usd: self.cost_usd.or(other.cost_usd),
            time: self.time.or(other.time),
            background_wait: self.background_wait.or(other.background_wait),
            corrections: self.corrections.or(other.corrections),
        }
    }

    pub fn max_corrections(self) -> u32 {
        self.corrections.unwrap_or(DEFAULT_MAX_CORRECTIONS)
    }

    pub fn max_steps(self) -> u32 {
        self.steps.unwrap_or(DEFAULT_MAX_STEPS)
    }
}
