//! A turn's requirements: its contracts, checks and protected files.
//!
//! A task or a hook gives [`Requirements`]. Registering them records what is on disk at that moment, which
//! gives the [`RegisteredRequirements`] that the log stores and that the turn is judged by.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Contract;

/// How long a check may run unless it says otherwise.
const CHECK_TIMEOUT: Duration = Duration::from_secs(600);

/// What a task or a hook requires of a turn.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Requirements {
    pub contracts: Vec<Contract>,
    pub checks: Vec<Check>,
    /// Globs of files that must not change.
    pub protect: Vec<String>,
    /// Globs of files that may change although they decide how a check judges, or could not be put back.
    pub allow_edit: Vec<String>,
    /// Globs of files that the model must not see.
    pub hide: Vec<String>,
    /// Whether to refuse the task if its checks pass before any work.
    pub must_fail_first: bool,
    /// The branch to commit the checked files to.
    pub branch: Option<String>,
    /// Whether the requirements that the session's earlier turns did not meet end here.
    pub drops_earlier: bool,
    /// The JSON Schema that the model's answer must match.
    pub output_schema: Option<Value>,
    pub review: Review,
    pub attempts: Attempts,
}

/// What a reviewer judges, after all else that the model can see has passed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Review {
    pub criteria: Vec<String>,
    /// The name of the reviewer's model, if it is not the session's.
    pub model: Option<String>,
}

/// How often a turn may start afresh, and on which models.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attempts {
    /// The model or the effort of the first attempt, if it is not the session's.
    pub model: Option<String>,
    /// Without a number, there is one attempt and one more for each of `escalate`.
    pub count: Option<u32>,
    /// The model or the effort of the second attempt, of the third, and so on. The last serves for the rest.
    pub escalate: Vec<String>,
    /// Whether the person accepts that effects outside the workspace may happen once in each attempt.
    pub repeats_effects: bool,
}

impl Attempts {
    /// The most attempts.
    pub fn limit(&self) -> usize {
        self.count.map_or(self.escalate.len() + 1, |count| count as usize)
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A command that must exit with status 0 in the workspace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[warn(missing_docs)]
pub struct Check {
    #[doc(hidden)]
    pub command: String,
    #[doc(hidden)]
    pub timeout: Duration,
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_hidden: bool,
}

#[warn(missing_docs)]
impl Check {
    /// A shell command line, with ten minutes to run.
    pub fn new(command: impl Into<String>) -> Self {
        Self { command: command.into(), timeout: CHECK_TIMEOUT, is_hidden: false }
    }

    /// Makes it run once, after all else has passed. The model never sees its command, its output or its scripts.
    #[must_use]
    pub fn hidden(mut self) -> Self {
        self.is_hidden = true;
        self
    }

    /// Sets its time limit.
    #[must_use]
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }
}

/// The requirements that a turn is judged by, with the state of their files at the start.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RegisteredRequirements {
    pub contracts: Vec<RegisteredContract>,
    pub checks: Vec<RegisteredCheck>,
    /// The files that must not change: the SHA-256 of each, by its path in the workspace.
    pub protected: BTreeMap<String, String>,
    /// The globs that `protected` was made from.
    pub protect: Vec<String>,
    pub allow_edit: Vec<String>,
    /// The paths that the model must not see. Those in the workspace are relative to it.
    pub hidden: Vec<String>,
    pub branch: Option<Branch>,
    /// The ids of the earlier turns that did not meet these requirements, oldest first. The baseline is from before the
    /// first.
    pub earlier_turns: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub review: Review,
    #[serde(skip_serializing_if = "is_default")]
    pub attempts: Attempts,
}

/// The branch that a turn's checked files are committed to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Branch {
    pub name: String,
    /// The commit that HEAD was at when the turn began. It is empty if there was none.
    pub base: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RegisteredContract {
    pub contract: Contract,
    /// `user`, or the name of the hook that gave the contract. Only the same source may replace it.
    pub source: String,
    /// The file at the start of the turn, or `None` if it did not exist.
    pub baseline: Option<Baseline>,
    /// The SHA-256 with which the file passed in an earlier turn that had this contract.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub passed_as: Option<String>,
}

/// A file as it was at the start of a turn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Baseline {
    pub sha256: String,
    pub inode: u64,
    /// The file's creation time. A new file can get a deleted file's inode, and this tells the two apart.
    pub born: Option<jiff::Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RegisteredCheck {
    pub check: Check,
    /// The SHA-256 of each script that the command runs by name, or `None` if it did not exist.
    pub scripts: BTreeMap<String, Option<String>>,
}

impl RegisteredRequirements {
    /// Whether there is nothing to judge.
    pub fn is_empty(&self) -> bool {
        self.contracts.is_empty()
            && self.checks.is_empty()
            && self.protected.is_empty()
            && self.protect.is_empty()
            && self.output_schema.is_none()
            && self.review.criteria.is_empty()
    }

    /// Adds more requirements. A contract replaces the one with the same id. A protected file keeps its first
    /// hash.
    pub fn extend(&mut self, added: Self) {
        for contract in added.contracts {
            match self.contracts.iter_mut().find(|old| old.contract.id == contract.contract.id) {
                Some(old) => *old = contract,
                None => self.contracts.push(contract),
            }
        }
        self.checks.extend(added.checks);
        self.protect.extend(added.protect);
        self.allow_edit.extend(added.allow_edit);
        self.hidden.extend(added.hidden);
        self.earlier_turns.extend(added.earlier_turns);
        self.output_schema = added.output_schema.or(self.output_schema.take());
        self.review.criteria.extend(added.review.criteria);
        self.review.model = added.review.model.or(self.review.model.take());
        if !is_default(&added.attempts) {
            self.attempts = added.attempts;
        }
        self.branch = added.branch.or(self.branch.take());
        for (path, sha256) in added.protected {
            self.protected.entry(path).or_insert(sha256);
        }
    }
}
