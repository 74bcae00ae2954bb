//! The verdicts on everything that a turn had to deliver.

use serde::{Deserialize, Serialize};

use super::{Contract, Issue, Severity, Status, Verdict};

/// The code of a validator's error when no validator has the id that a contract names.
pub const UNKNOWN_VALIDATOR: &str = "unknown_validator";
/// The code of an error for a command that could not be started.
pub const CANNOT_RUN: &str = "cannot_run";

/// The code of an error for a review that gave no verdict.
pub const NOT_REVIEWED: &str = "not_reviewed";

/// The result of judging a turn's contracts and checks once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Verification {
    pub artifacts: Vec<ArtifactReport>,
    pub checks: Vec<CheckReport>,
}

/// The verdict on one contract.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[warn(missing_docs)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Artifact))]
pub struct ArtifactReport {
    /// The contract's id.
    pub id: String,
    /// The file's path, relative to the workspace.
    pub path: String,
    /// Whether the turn fails if this contract does.
    pub required: bool,
    /// The combined status of all its verdicts.
    pub status: Status,
    /// The file's size in bytes, if it could be read.
    pub size: Option<u64>,
    /// The SHA-256 of the bytes that were judged, in hexadecimal.
    pub sha256: Option<String>,
    /// True if the file has byte for byte the content that it had before the turn.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unchanged: bool,
    /// The first verdict is named `file`, and says whether the file exists, has content and is new. One for
    /// each validator follows.
    pub verdicts: Vec<ValidatorReport>,
}

#[warn(missing_docs)]
impl ArtifactReport {
    /// What all of its validators found.
    pub fn issues(&self) -> impl Iterator<Item = &Issue> {
        self.verdicts.iter().flat_map(|verdict| &verdict.issues)
    }
}

/// One validator's verdict on one file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[warn(missing_docs)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Verdict))]
pub struct ValidatorReport {
    /// The validator's id.
    pub validator: String,
    /// How it ended.
    pub status: Status,
    /// What it found.
    pub issues: Vec<Issue>,
}

/// The verdict of one check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[warn(missing_docs)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Check))]
pub struct CheckReport {
    /// The command, `protected files`, `input files`, `answer`, or `review: ` and a criterion.
    pub name: String,
    /// How it ended.
    pub status: Status,
    /// What it found.
    pub issues: Vec<Issue>,
}

// These types are public and may gain fields, so other crates build them through constructors.
#[doc(hidden)]
impl ArtifactReport {
    /// `file` is the size and SHA-256 of the file, if it could be read.
    pub fn new(
        contract: &Contract,
        status: Status,
        file: Option<(u64, String)>,
        verdicts: Vec<ValidatorReport>,
    ) -> Self {
        let (size, sha256) = file.unzip();
        Self {
            id: contract.id.clone(),
            path: contract.path.clone(),
            required: contract.required,
            status,
            size,
            sha256,
            unchanged: false,
            verdicts,
        }
    }
}

#[doc(hidden)]
impl ValidatorReport {
    pub fn new(validator: &str, verdict: Verdict) -> Self {
        Self { validator: validator.to_owned(), status: verdict.status, issues: verdict.issues }
    }
}

#[doc(hidden)]
impl CheckReport {
    pub fn new(name: &str, verdict: Verdict) -> Self {
        Self { name: name.to_owned(), status: verdict.status, issues: verdict.issues }
    }
}

impl Verification {
    pub fn is_empty(&self) -> bool {
        self.artifacts.is_empty() && self.checks.is_empty()
    }

    pub fn passed(&self) -> bool {
        self.failures().next().is_none()
    }

    /// The names of the required contracts and the checks that did not pass, each with its errors.
    pub fn failures(&self) -> impl Iterator<Item = (&str, Vec<&Issue>)> {
        let is_error = |issue: &&Issue| issue.severity == Severity::Error;
        let artifacts = self.artifacts.iter().filter(|file| file.required && file.status != Status::Passed);
        let checks = self.checks.iter().filter(|check| check.status != Status::Passed);
        artifacts.map(move |file| (file.path.as_str(), file.issues().filter(is_error).collect())).chain(
            checks.map(move |check| (check.name.as_str(), check.issues.iter().filter(is_error).collect())),
        )
    }

    /// Whether the model could correct any of the failures. It cannot if a validator is unknown, a command
    /// cannot be started or the reviewer does not answer.
    pub fn is_correctable(&self) -> bool {
        let mut issues = self.failures().flat_map(|(_, issues)| issues);
        issues.any(|issue| ![UNKNOWN_VALIDATOR, CANNOT_RUN, NOT_REVIEWED].contains(&issue.code.as_str()))
    }
}
