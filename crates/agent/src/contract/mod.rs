//! Artifact contracts: what a turn must deliver, and the verdict on what it did.

mod definition;
mod validator;

pub use definition::Contract;
pub use validator::{Artifact, Issue, Severity, Status, Validator, Verdict};
