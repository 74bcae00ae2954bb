//! What a person asks of a session.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::contract::{ContractError, Demands};
use crate::{Check, Contract};

/// The longest prompt. Longer input belongs in a file that the model reads.
pub const MAX_PROMPT_BYTES: usize = 4 << 20;
const DEFAULT_MAX_STEPS: u32 = 200;

/// A prompt, what it must lead to, and its bounds.
#[derive(Clone, Debug)]
pub struct Task {
    pub(crate) prompt: Option<String>,
    pub(crate) demands: Demands,
    pub(crate) limits: Limits,
    pub(crate) abort: CancellationToken,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub steps: u32,
    pub cost_usd: Option<f64>,
    pub time: Option<Duration>,
}

impl Task {
    /// A person's prompt. If a crash interrupted the session's last turn, the prompt joins that turn,
    /// which keeps its contracts.
    pub fn new(prompt: impl Into<String>) -> Self {
        Self { prompt: Some(prompt.into()), ..Self::resume() }
    }

    /// Goes on with the turn that a crash interrupted.
    pub fn resume() -> Self {
        let limits = Limits { steps: DEFAULT_MAX_STEPS, cost_usd: None, time: None };
        Self { prompt: None, demands: Demands::default(), limits, abort: CancellationToken::new() }
    }

    /// Requires a file.
    #[must_use]
    pub fn expect_file(self, path: impl Into<String>) -> Self {
        self.contract(Contract::new(path))
    }

    /// Adds a contract.
    #[must_use]
    pub fn contract(mut self, contract: Contract) -> Self {
        self.demands.contracts.push(contract);
        self
    }

    /// Adds a command that must pass.
    #[must_use]
    pub fn check(mut self, check: Check) -> Self {
        self.demands.checks.push(check);
        self
    }

    /// Requires that the files matching a glob stay as they are.
    #[must_use]
    pub fn protect(mut self, glob: impl Into<String>) -> Self {
        self.demands.protect.push(glob.into());
        self
    }

    /// Bounds the model's replies in the turn. The default is 200.
    #[must_use]
    pub fn max_steps(mut self, steps: u32) -> Self {
        self.limits.steps = steps;
        self
    }

    /// Sends no further request once the turn has cost this many US dollars.
    #[must_use]
    pub fn max_cost(mut self, usd: f64) -> Self {
        self.limits.cost_usd = Some(usd);
        self
    }

    /// Bounds the turn's time.
    #[must_use]
    pub fn timeout(mut self, time: Duration) -> Self {
        self.limits.time = Some(time);
        self
    }

    /// Aborts the turn when the token is cancelled.
    #[must_use]
    pub fn abort_on(mut self, token: &CancellationToken) -> Self {
        self.abort = token.child_token();
        self
    }
}

/// Why a task was refused. No model was called and nothing was logged.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message is its variant's documentation")]
pub enum TaskError {
    #[error("the prompt is empty")]
    EmptyPrompt,
    #[error("the prompt is longer than {MAX_PROMPT_BYTES} bytes; put the text in a file and name the file")]
    PromptTooLong,
    #[error("this session has no interrupted turn to go on with; give a prompt")]
    NothingToResume,
    #[error("the {0} limit must be a number above zero")]
    InvalidLimit(&'static str),
    #[error(
        "a cost limit needs the price of {0}, which is unknown; set it under [models.{0:?}] in config.toml"
    )]
    UnknownPrice(String),
    #[error(transparent)]
    Contract(#[from] ContractError),
}
