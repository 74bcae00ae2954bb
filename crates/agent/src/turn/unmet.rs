//! Finds the requirements that a session's earlier turns have not met. They hold for a person's next prompts.

use bowline_core::log::{Entry, OpenTurn, Origin, Record};
use bowline_core::{Outcome, RegisteredRequirements, TurnReport, Verification};

pub struct Unmet<'a> {
    pub requirements: RegisteredRequirements,
    /// The report of the last turn that had them.
    pub report: &'a TurnReport,
    /// The ids of the turns since, which were wake-ups or refused prompts, oldest first.
    pub later_turns: Vec<String>,
}

/// A scheduled task's own requirements count only if no person's are unmet, and never end those.
///
/// With `resumes`, requirements that held at the end count too, because the task was cut short all the same.
pub fn find(entries: &[Entry], resumes: bool) -> Option<Unmet<'_>> {
    let mut later_turns = Vec::new();
    // What the latest wake-up with requirements left unmet, once such a turn has been found.
    let mut of_wake_up = None;
    for (end, entry) in entries.iter().enumerate().rev() {
        let report = match &entry.record {
            Record::RequirementsDropped => break,
            Record::TurnFinished(report) => report,
            _ => continue,
        };
        let requirements = OpenTurn::of(&entries[..end])?.requirements;
        if requirements == RegisteredRequirements::default() {
            later_turns.insert(0, report.turn.clone());
            continue;
        }
        let verification =
            Verification { artifacts: report.artifacts.clone(), checks: report.checks.clone() };
        // These are judged only when a turn is about to complete.
        let has_final_checks = requirements.checks.iter().any(|registered| registered.check.is_hidden)
            || !requirements.review.criteria.is_empty();
        let has_held = !verification.is_empty() && verification.passed() && !has_final_checks;
        let is_met =
            report.outcome == Outcome::Completed || (!resumes && (has_held || requirements.is_empty()));
        let unmet = (!is_met).then(|| Unmet { requirements, report, later_turns: later_turns.clone() });
        if resumes || is_persons(&entries[..end]) {
            return unmet.or(of_wake_up.flatten());
        }
        of_wake_up.get_or_insert(unmet);
        later_turns.insert(0, report.turn.clone());
    }
    of_wake_up.flatten()
}

/// Whether a person started the last turn of these entries.
fn is_persons(entries: &[Entry]) -> bool {
    let origin = entries.iter().rev().find_map(|entry| match &entry.record {
        Record::TurnStarted { origin, .. } => Some(origin),
        _ => None,
    });
    origin == Some(&Origin::User)
}
