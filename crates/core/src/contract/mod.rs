//! What a turn must deliver, and the verdict on what it did deliver. The `contracts` crate does the judging.

mod definition;
mod error;
mod requirements;
mod validator;
mod verification;

pub use definition::Contract;
pub use error::{ContractError, MAX_BATCH, MAX_CONTRACTS};
pub use requirements::{
    Attempts, Baseline, Branch, Check, RegisteredCheck, RegisteredContract, RegisteredRequirements,
    Requirements, Review,
};
pub use validator::{Artifact, Issue, Severity, StartingFiles, Status, Validator, Verdict};
pub use verification::{
    ArtifactReport, CANNOT_RUN, CheckReport, NOT_REVIEWED, UNKNOWN_VALIDATOR, ValidatorReport, Verification,
};
