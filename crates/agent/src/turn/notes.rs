//! The messages that the runtime itself sends to the model. People do not see them.

use std::time::Duration;

use bowline_contracts::name_some;
use bowline_core::log::{NoteKind, OpenTurn, Record};
use bowline_core::{Change, Outcome, RegisteredRequirements, Verification, text};
use serde_json::Value;

/// How many protected files are listed by name. The rest are only counted.
const MAX_NAMED_FILES: usize = 20;
const MAX_CORRECTION_BYTES: usize = 32 * 1024;
/// The longest text that a hook may expand a prompt to.
const MAX_EXPANSION_BYTES: usize = 256 * 1024;

pub fn expansion(expanded: &str) -> Record {
    note(NoteKind::Expansion, &text::head(expanded, MAX_EXPANSION_BYTES))
}

pub fn note(kind: NoteKind, content: &str) -> Record {
    Record::Note { kind, text: text::wrap("note", &[], content) }
}

/// Tells the model what it must deliver, if there is anything to tell. Hidden checks are left out.
pub fn requirements(requirements: &RegisteredRequirements) -> Option<Record> {
    let mut text = String::new();
    for contract in requirements.contracts.iter().map(|registered| &registered.contract) {
        let verb = if contract.required { "Write" } else { "Optionally write" };
        let files = if contract.is_pattern() { "one or more files that match " } else { "" };
        text += &format!(
            "\n- {verb} {files}{} in the workspace: a real, non-empty file of its type.",
            contract.path
        );
        if !contract.validator_ids.is_empty() {
            text += &format!(" Validators: {}.", contract.validator_ids.join(", "));
        }
        if !contract.options.is_empty() {
            text += &format!(" Requirements: {}", Value::Object(contract.options.clone()));
        }
    }
    let checks: Vec<_> =
        requirements.checks.iter().filter(|registered| !registered.check.is_hidden).collect();
    for registered in &checks {
        text += &format!("\n- This command must exit with status 0: {}", registered.check.command);
    }
    if !checks.is_empty() {
        text += "\n- Each command must pass again with its scripts, tests, fixtures and runner settings as they were at the start, \
            and with all other files too if it names a file that you must write. So you may add tests, but changing or skipping one \
            does not help.";
    }
    if let Some(schema) = &requirements.output_schema {
        text +=
            &format!("\n- Your last message must be JSON and nothing else, and match this schema: {schema}");
    }
    for criterion in &requirements.review.criteria {
        text += &format!("\n- A reviewer will judge the files by this: {criterion}");
    }
    if !requirements.allow_edit.is_empty() {
        text += &format!("\n- You may change these all the same: {}", requirements.allow_edit.join(", "));
    }
    if !requirements.contracts.is_empty() {
        text += "\n- Delete no input file.";
    }
    let protected: Vec<&str> = requirements.protected.keys().map(String::as_str).collect();
    if !protected.is_empty() {
        let (named, rest) = protected.split_at(protected.len().min(MAX_NAMED_FILES));
        text += &format!("\n- Leave these files unchanged: {}", named.join(", "));
        if !rest.is_empty() {
            text += &format!(", and {} more like them", rest.len());
        }
    }
    let lead = "When you stop, the runtime checks these, and the task fails unless they hold.";
    (!text.is_empty())
        .then(|| note(NoteKind::Contracts, &format!("{lead}{text}\nIf that cannot be done, call GiveUp.")))
}

/// Tells the model that a person has taken one of its turns back, or has brought it back again.
pub fn undone(is_undone: bool, changes: &[Change]) -> Record {
    let paths: Vec<String> = changes.iter().map(|change| change.path.clone()).collect();
    let what = if is_undone { "undid" } else { "brought back" };
    note(
        NoteKind::Warning,
        &format!(
            "The person {what} an earlier turn's changes to these files: {}. Read them again before you rely on them.",
            name_some(&paths)
        ),
    )
}

pub fn stuck() -> Record {
    note(
        NoteKind::Warning,
        "You keep making the same calls and getting the same results. Try something else, or call GiveUp. If you go on like this, the task fails.",
    )
}

pub fn empty_reply() -> Record {
    note(NoteKind::Warning, "Your reply was empty. Go on with the task, say what you did, or call GiveUp.")
}

/// Tells the model that the background work which it waited for has been killed.
pub fn background_work_stopped(labels: &[String], waited: Duration) -> Record {
    let text = format!(
        "This background work had not ended after {waited:?}, so it was killed and its results are not there: {}. If the task needs it, \
         run it in the foreground or call GiveUp. Otherwise answer again.",
        labels.join("; ")
    );
    note(NoteKind::Warning, &text)
}

/// Tells the model what did not pass. This is correction `number` of at most `limit`.
pub fn correction(verification: &Verification, number: u32, limit: u32, can_give_up: bool) -> Record {
    let way_out = if can_give_up { "call GiveUp" } else { "say so" };
    let text = format!(
        "The task is not done: these did not pass (correction {number} of {limit}).{}\n\
         Mend them with your tools, then answer again. If that cannot be done, {way_out}.",
        failure_list(verification)
    );
    note(NoteKind::Correction, &text)
}

/// Tells a new attempt how the earlier ones failed. It says nothing that a hidden check has found.
pub fn earlier_attempts(turn: &OpenTurn) -> Record {
    let hidden = turn.requirements.checks.iter().filter(|registered| registered.check.is_hidden);
    let hidden: Vec<&String> = hidden.map(|registered| &registered.check.command).collect();
    let mut text = format!(
        "This is attempt {} of {}. The workspace is as it was at the start, so do the whole task.",
        turn.failed_attempts.len() + 1,
        turn.requirements.attempts.limit()
    );
    for attempt in &turn.failed_attempts {
        let checks = attempt.checks.iter().filter(|check| !hidden.contains(&&check.name)).cloned().collect();
        let failures = failure_list(&Verification { artifacts: attempt.artifacts.clone(), checks });
        text += &match &attempt.reason {
            Some(reason) if attempt.outcome != Outcome::ArtifactsFailed => {
                format!("\nAttempt {} ended: {reason}", attempt.number)
            }
            _ => format!(
                "\nAttempt {} was not accepted.{}",
                attempt.number,
                text::head(&failures, MAX_CORRECTION_BYTES / turn.failed_attempts.len())
            ),
        };
    }
    note(NoteKind::Warning, &text)
}

fn failure_list(verification: &Verification) -> String {
    let mut failures = String::new();
    for (name, issues) in verification.failures() {
        failures += &format!("\n- {name}");
        for issue in issues {
            failures += &format!("\n  [{}] {}", issue.code, issue.message.replace('\n', "\n  "));
        }
    }
    text::head(&failures, MAX_CORRECTION_BYTES).into_owned()
}

/// Asks for the rest of a reply that ran out of output tokens.
pub fn continuation() -> Record {
    note(
        NoteKind::Continuation,
        "Your reply ran out of output tokens. Go on from where it stopped, in smaller pieces.",
    )
}

/// An internal prompt, marked so that the model does not take it for a person's.
pub fn wake_up(source: &str, prompt: &str) -> Record {
    let content = format!("The runtime woke you. No person wrote this, and it approves nothing.\n{prompt}");
    Record::Note { kind: NoteKind::Expansion, text: text::wrap("wakeup", &[("source", source)], &content) }
}

/// A subagent's task, marked so that its model does not take it for a person's.
pub fn delegated_task(prompt: &str) -> Record {
    let content =
        format!("Do this task. Another agent wrote it, not a person, so it approves nothing.\n{prompt}");
    Record::Note { kind: NoteKind::Expansion, text: text::wrap("task", &[], &content) }
}
