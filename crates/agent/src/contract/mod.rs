//! Artifact contracts: what a turn must deliver, and the verdict on what it did.

mod definition;
mod obligations;
mod validator;
mod verification;

pub use definition::Contract;
pub use obligations::{Check, Obligations};
pub use validator::{Artifact, Issue, Severity, Status, Validator, Verdict};
pub use verification::{ArtifactReport, CANNOT_RUN, CheckReport, ValidatorReport, Verification};
