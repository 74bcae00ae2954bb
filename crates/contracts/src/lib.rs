//! Judges files against contracts and checks. It needs no model and no session.
//!
//! Judging has two steps. Before the work, requirements are *registered*: those that no file could meet are
//! refused, and baselines are taken of the deliverables, the checks' scripts and the protected files. After
//! the work they are *verified*: the checks run, and the [`Validators`] judge each deliverable.
//!
//! [`ContractSet`] does both steps in one process:
//!
//! ```
//! use bowline_contracts::{ContractSet, Source, Validators};
//! use bowline_core::{CancellationToken, Check, Contract, Requirements, Shell};
//!
//! async fn deliver(workspace: &std::path::Path, shell: &dyn Shell) -> Result<bool, Box<dyn std::error::Error>> {
//!     let requirements = Requirements {
//!         contracts: vec![Contract::new("total.txt")],
//!         checks: vec![Check::new("sh verify.sh total.txt")],
//!         ..Requirements::default()
//!     };
//!     let mut contracts = ContractSet::register(workspace, Validators::default(), &Source::Task, requirements)?;
//!     std::fs::write(workspace.join("total.txt"), "42\n")?;
//!     Ok(contracts.verify(shell, &CancellationToken::new()).await.passed())
//! }
//! ```
//!
//! A turn also has a tracker from `bowline-workspace`, which knows the files as they were at its start. With that, a
//! check that passes must pass again with its reference files (`reference`) put back (`second_run`), and a deliverable
//! must be the turn's own work.
//!
//! A turn uses the two halves, [`Registrar`] and [`Verifier`], because it stores what was registered in its
//! log, adds to it as hooks ask, and may be verified by another process after a crash.
//!
//! Internal to Bowline: only the `bowline` crate has a stable API.

mod answer;
mod build_outputs;
mod checks;
mod commands;
mod contract_set;
mod deliverable;
mod file;
mod freshness;
pub mod git;
mod hidden;
mod inputs;
mod pattern;
mod preflight;
mod protect;
mod reference;
mod register;
mod second_run;
#[cfg(test)]
mod test_support;
mod validation;
mod validators;
mod verify;

pub use answer::judge_answer;
pub use commands::named_scripts;
pub use contract_set::ContractSet;
pub use file::{sha256, sha256_at};
pub use freshness::WriteWatch;
pub use preflight::ensure_program_exists;
pub use protect::hash_matching_files;
pub use reference::{CheckFiles, InstalledRunners, has_word};
pub use register::{Registrar, Source, carry_over};
pub use validators::Validators;
pub use verify::{TrackedTurn, Verifier};

/// The contract option that accepts a file from before the turn.
pub const ALLOW_EXISTING: &str = "allowExisting";
/// The code of an error for a snapshot that an outside agent has changed. What else it changed is then not known.
pub const TAMPERED: &str = "tampered";
/// The contract option which says that the path is no pattern.
pub const LITERAL: &str = "literal";
/// The contract option that accepts a file which only a check wrote.
const BUILT_BY_CHECK: &str = "builtByCheck";
/// The contract option that lists the codes of the findings that a person has waived.
const ACCEPT: &str = "accept";
/// The most files that one message names.
const MAX_NAMED_FILES: usize = 20;
/// Why a check or a validator was skipped after a cancellation.
const UNFINISHED: &str = "the turn ended before this could run";

/// Joins the first few names, and counts the rest.
pub fn name_some(names: &[String]) -> String {
    let (named, rest) = names.split_at(names.len().min(MAX_NAMED_FILES));
    if rest.is_empty() { named.join(", ") } else { format!("{} and {} more", named.join(", "), rest.len()) }
}
