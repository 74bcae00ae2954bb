//! Artifact contracts: what a turn must deliver, and the verdict on what it did.

mod checks;
mod definition;
mod file;
mod freshness;
mod obligations;
mod protect;
mod register;
mod registry;
mod scripts;
mod validator;
mod verification;
mod verify;
pub(crate) mod wording;

pub use definition::Contract;
pub(crate) use freshness::WriteWatch;
pub use obligations::{Check, Obligations};
pub use protect::snapshot as protected_files;
pub use register::ContractError;
pub(crate) use register::{Demands, Registrar};
pub use registry::Validators;
pub use scripts::{named_scripts, simple_commands};
pub use validator::{Artifact, Issue, Severity, Status, Validator, Verdict};
pub use verification::{ArtifactReport, CANNOT_RUN, CheckReport, ValidatorReport, Verification};
pub(crate) use verify::Verifier;

/// The most contracts, checks or validators that are registered at once.
const MAX_BATCH: usize = 32;
/// The option that accepts a file from before the turn.
const ALLOW_EXISTING: &str = "allowExisting";
