//! What a person asks of a session.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::contract::{ContractError, Requirements};
use crate::{Check, Contract, Limits};

/// The longest prompt. Longer input belongs in a file that the model reads.
pub const MAX_PROMPT_BYTES: usize = 4 << 20;

/// A person's prompt, with the deliverables that it must produce and the limits of its turn.
#[derive(Clone, Debug)]
#[warn(missing_docs)]
pub struct Task {
    #[doc(hidden)]
    pub id: Option<String>,
    #[doc(hidden)]
    pub prompt: Option<String>,
    #[doc(hidden)]
    pub requirements: Requirements,
    #[doc(hidden)]
    pub limits: Limits,
    #[doc(hidden)]
    pub abort: CancellationToken,
    /// Whether the prompt joins a running turn before that turn's next call. If the turn ends first, it gets its own.
    #[doc(hidden)]
    pub interjects: bool,
}

#[warn(missing_docs)]
impl Task {
    /// A person's prompt. If a crash interrupted the session's last turn, the prompt joins that turn,
    /// which keeps its contracts.
    pub fn new(prompt: impl Into<String>) -> Self {
        Self { prompt: Some(prompt.into()), ..Self::resume() }
    }

    /// Resumes the turn that a crash interrupted. If instead the last turn ended before its task was done,
    /// this starts a new turn with that turn's contracts, baselines and limits.
    pub fn resume() -> Self {
        Self {
            id: None,
            prompt: None,
            requirements: Requirements::default(),
            limits: Limits::default(),
            abort: CancellationToken::new(),
            interjects: false,
        }
    }

    /// Chooses its turn's id. A session refuses an id that it has accepted before, so a caller who is
    /// unsure whether a submission arrived can safely repeat it.
    #[must_use]
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.id = Some(id.into());
        self
    }

    /// Requires a file. If a contract names it already, that contract becomes required.
    #[must_use]
    pub fn expect_file(mut self, path: impl Into<String>) -> Self {
        let path = path.into();
        match self.requirements.contracts.iter_mut().find(|contract| contract.path == path) {
            Some(described) => described.required = true,
            None => self.requirements.contracts.push(Contract::new(path)),
        }
        self
    }

    /// Adds a contract.
    #[must_use]
    pub fn contract(mut self, contract: Contract) -> Self {
        self.requirements.contracts.push(contract);
        self
    }

    /// Adds a command that must pass.
    #[must_use]
    pub fn check(mut self, check: Check) -> Self {
        self.requirements.checks.push(check);
        self
    }

    /// Requires that the files matching a glob stay as they are.
    #[must_use]
    pub fn protect(mut self, glob: impl Into<String>) -> Self {
        self.requirements.protect.push(glob.into());
        self
    }

    /// Lets the files that match a glob change, although they decide how a check judges, or are too large to record.
    /// They may also be deleted.
    #[must_use]
    pub fn allow_edit(mut self, glob: impl Into<String>) -> Self {
        self.requirements.allow_edit.push(glob.into());
        self
    }

    /// Keeps the files that match a glob from the model and from its checks. [Hidden](Check::hidden) checks see them.
    #[must_use]
    pub fn hide(mut self, glob: impl Into<String>) -> Self {
        self.requirements.hide.push(glob.into());
        self
    }

    /// Refuses the task if its checks pass before any work.
    #[must_use]
    pub fn must_fail_first(mut self) -> Self {
        self.requirements.must_fail_first = true;
        self
    }

    /// If the turn completes, commits the files that were checked to a new branch, and switches to it. The task is refused
    /// if the repository has uncommitted changes.
    #[must_use]
    pub fn branch(mut self, name: impl Into<String>) -> Self {
        self.requirements.branch = Some(name.into());
        self
    }

    /// Drops the contracts and checks that the session's earlier turns did not meet. Otherwise they hold for this task.
    #[must_use]
    pub fn drop_contracts(mut self) -> Self {
        self.requirements.drops_earlier = true;
        self
    }

    /// Requires that the model's answer is JSON that matches this schema. The report then has it as `output`.
    #[must_use]
    pub fn output_schema(mut self, schema: serde_json::Value) -> Self {
        self.requirements.output_schema = Some(schema);
        self
    }

    /// Has a reviewer judge the work by this criterion, once the contracts and checks have passed.
    #[must_use]
    pub fn review(mut self, criterion: impl Into<String>) -> Self {
        self.requirements.review.criteria.push(criterion.into());
        self
    }

    /// Chooses the reviewer's model. The default is the session's.
    #[must_use]
    pub fn review_model(mut self, model: impl Into<String>) -> Self {
        self.requirements.review.model = Some(model.into());
        self
    }

    /// Lets the turn start afresh after a failure, up to this many attempts in all. The session must be isolated.
    #[must_use]
    pub fn attempts(mut self, count: u32) -> Self {
        self.requirements.attempts.count = Some(count);
        self
    }

    /// Gives the next of the later attempts this model, or this effort.
    #[must_use]
    pub fn escalate(mut self, model: impl Into<String>) -> Self {
        self.requirements.attempts.escalate.push(model.into());
        self
    }

    /// Allows several attempts although each can have effects outside the workspace.
    #[must_use]
    pub fn repeat_effects(mut self) -> Self {
        self.requirements.attempts.repeats_effects = true;
        self
    }

    /// Limits the number of model replies in the turn. The default is 200.
    #[must_use]
    pub fn max_steps(mut self, steps: u32) -> Self {
        self.limits.steps = Some(steps);
        self
    }

    /// Sends no further request once the turn has cost this many US dollars.
    #[must_use]
    pub fn max_cost(mut self, usd: f64) -> Self {
        self.limits.cost_usd = Some(usd);
        self
    }

    /// Limits how long the turn may take.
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

/// A person's task in a form that one node can send to the node that holds the session.
///
/// It carries a person's authority, so it must be deserialised only from the store's own messages, never from
/// a request.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ForwardedTask {
    id: Option<String>,
    prompt: Option<String>,
    #[serde(rename = "demands")]
    requirements: Requirements,
    limits: Limits,
    #[serde(default)]
    interjects: bool,
}

impl ForwardedTask {
    pub fn new(Task { id, prompt, requirements, limits, interjects, .. }: Task) -> Self {
        Self { id, prompt, requirements, limits, interjects }
    }

    pub fn into_task(self) -> Task {
        let Self { id, prompt, requirements, limits, interjects } = self;
        Task { id, prompt, requirements, limits, interjects, abort: CancellationToken::new() }
    }
}

/// Why a task was refused. No model was called and nothing was logged.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[warn(missing_docs)]
pub enum TaskError {
    /// The prompt is empty, or only white space.
    #[error("the prompt is empty")]
    EmptyPrompt,
    /// The prompt is over the limit on its size.
    #[error("the prompt is longer than {MAX_PROMPT_BYTES} bytes; put the text in a file and name the file")]
    PromptTooLong,
    /// There is no prompt, and no interrupted turn either.
    #[error("this session has no interrupted turn to go on with; give a prompt")]
    NothingToResume,
    /// The named limit is not above zero.
    #[error("the {0} limit must be a number above zero")]
    InvalidLimit(&'static str),
    /// There is a cost limit, and this model has no known price.
    #[error(
        "a cost limit needs the price of {0}, which is unknown; set it under [models.{0:?}] in config.toml"
    )]
    UnknownPrice(String),
    /// The runtime itself failed.
    #[error("the turn could not run: {0}")]
    Internal(String),
    /// A contract, a check or a protected pattern was refused.
    #[error(transparent)]
    Contract(#[from] ContractError),
}
