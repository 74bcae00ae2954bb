//! What the reports say of one turn.

use bowline_core::text;
use bowline_runtime::{FileDiff, Issue, Outcome, Severity, Status, TurnReport};

use super::junit::{Case, Ending};
use super::{Block, Page};
use crate::output::{counted, dollars};
use crate::summary;

const MAX_TASK_BYTES: usize = 8 << 10;
/// With these, a report fits the 1 MiB that GitHub allows for a step's summary.
const MAX_FILE_DIFF_BYTES: usize = 32 << 10;
const MAX_DIFF_BYTES: usize = 300 << 10;
const MAX_FINDINGS: usize = 200;
/// The codes of warnings that say what was left unjudged.
const UNJUDGED: &[&str] = &["not_checked", "not_computed", "own_tests", "own_packages", "skipped"];

/// One deliverable or check.
struct Judged<'a> {
    class: &'static str,
    name: &'a str,
    status: Status,
    is_required: bool,
    issues: Vec<&'a Issue>,
}

fn judged(report: &TurnReport) -> Vec<Judged<'_>> {
    let files = report.artifacts.iter().map(|file| Judged {
        class: "deliverable",
        name: &file.path,
        status: file.status,
        is_required: file.required,
        issues: file.issues().collect(),
    });
    let checks = report.checks.iter().map(|check| Judged {
        class: "check",
        name: &check.name,
        status: check.status,
        is_required: true,
        issues: check.issues.iter().collect(),
    });
    let mut all: Vec<_> = files.chain(checks).collect();
    all.sort_by_key(|item| item.status == Status::Passed);
    all
}

pub fn page(task: &str, report: &TurnReport, diffs: &[FileDiff]) -> Page {
    let judged = judged(report);
    let mut blocks = Vec::from_iter(report.reason.clone().map(Block::Paragraph));
    blocks.extend([
        Block::Heading("Task".to_owned()),
        Block::Verbatim(text::head(task, MAX_TASK_BYTES).into_owned()),
    ]);
    let mut section = |heading: &str, content: Vec<Block>| {
        if !content.is_empty() {
            blocks.push(Block::Heading(heading.to_owned()));
            blocks.extend(content);
        }
    };
    let verdicts = judged.iter().take(MAX_FINDINGS).map(|item| {
        let optional = if item.is_required { "" } else { " (optional)" };
        vec![format!("{:?}{optional}", item.status), item.name.to_owned()]
    });
    section(
        "Verdicts",
        [table(&["Verdict", "Deliverable or check"], verdicts), left_out(judged.len(), "verdict")]
            .into_iter()
            .flatten()
            .collect(),
    );
    section("Findings", findings(&judged));
    section("Not checked", vec![Block::List(unjudged(report, &judged))]);
    let denials = report.denied.iter().map(|call| format!("{} was denied: {}", call.tool, call.reason));
    let notes: Vec<String> = denials
        .chain(report.remarks.clone())
        .chain(report.commit.iter().map(|id| format!("Committed as {id}")))
        .collect();
    section("Notes", Vec::from_iter((!notes.is_empty()).then_some(Block::List(notes))));
    section("What changed", changes(report, diffs));
    let attempts = report.attempts.iter().map(|attempt| {
        let outcome = attempt.reason.clone().unwrap_or_else(|| attempt.outcome.to_string());
        vec![
            attempt.number.to_string(),
            attempt.model.clone().unwrap_or_default(),
            outcome,
            dollars(attempt.cost_usd),
        ]
    });
    section("Attempts", Vec::from_iter(table(&["Attempt", "Model", "Outcome", "Cost"], attempts)));
    let answer = Some(report.answer.trim()).filter(|answer| !answer.is_empty());
    section(
        "The model's own account",
        Vec::from_iter(answer.map(|answer| Block::Verbatim(text::head(answer, MAX_TASK_BYTES).into_owned()))),
    );
    let mut cost = vec![Block::Paragraph(
        report.model.iter().cloned().chain([summary::usage(report)]).collect::<Vec<_>>().join(" · "),
    )];
    if report.model.is_none() && report.cost_usd.is_none() {
        cost.push(Block::Paragraph("Another agent did the work, so its cost is not known.".to_owned()));
    }
    section("Cost", cost);
    Page {
        title: summary::headline(report).to_owned(),
        has_passed: report.outcome == Outcome::Completed,
        blocks,
    }
}

fn table(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Option<Block> {
    let all: Vec<Vec<String>> =
        [header.iter().map(|name| (*name).to_owned()).collect()].into_iter().chain(rows).collect();
    (all.len() > 1).then_some(Block::Table(all))
}

fn left_out(count: usize, noun: &str) -> Option<Block> {
    (count > MAX_FINDINGS)
        .then(|| Block::Paragraph(format!("Left out: {}.", counted((count - MAX_FINDINGS) as u64, noun))))
}

/// A finding's first line goes in the table. A check's output follows it whole.
fn findings(judged: &[Judged<'_>]) -> Vec<Block> {
    let all = judged.iter().flat_map(|item| item.issues.iter().map(|issue| (item.name, *issue)));
    let all: Vec<_> = all.filter(|(_, issue)| !UNJUDGED.contains(&issue.code.as_str())).collect();
    let shown = || all.iter().take(MAX_FINDINGS);
    let rows = shown().map(|(name, issue)| {
        let first = issue.message.lines().next().unwrap_or_default();
        let code = if issue.severity == Severity::Error {
            issue.code.clone()
        } else {
            format!("{} (warning)", issue.code)
        };
        vec![(*name).to_owned(), place_in(first).unwrap_or_default(), code, first.to_owned()]
    });
    let outputs = shown().filter_map(|(name, issue)| Some((name, issue.message.split_once('\n')?.1)));
    let outputs = outputs.flat_map(|(name, output)| {
        [Block::Paragraph(format!("From {name}:")), Block::Verbatim(output.to_owned())]
    });
    table(&["In", "At", "Kind", "Finding"], rows)
        .into_iter()
        .chain(left_out(all.len(), "finding"))
        .chain(outputs)
        .collect()
}

/// The first cell, line, row, page or slide that a message names.
fn place_in(message: &str) -> Option<String> {
    let words: Vec<&str> =
        message.split(' ').map(|word| word.trim_matches(['(', ')', ',', ':', ';', '.'])).collect();
    words.iter().enumerate().find_map(|(at, word)| {
        let is_cell = word.rsplit_once('!').is_some_and(|(sheet, cell)| {
            !sheet.starts_with(['=', '#'])
                && cell.starts_with(|first: char| first.is_ascii_uppercase())
                && cell.ends_with(|last: char| last.is_ascii_digit())
        });
        if is_cell {
            // A sheet's name with spaces is in quotes.
            let start = if word.contains("'!") {
                words[..=at].iter().rposition(|word| word.starts_with('\'')).unwrap_or(at)
            } else {
                at
            };
            return Some(words[start..=at].join(" "));
        }
        let number = words.get(at + 1).filter(|next| next.parse::<u64>().is_ok())?;
        ["line", "row", "page", "paragraph", "slide"]
            .contains(&word.to_lowercase().as_str())
            .then(|| format!("{} {number}", word.to_lowercase()))
    })
}

fn unjudged(report: &TurnReport, judged: &[Judged<'_>]) -> Vec<String> {
    if judged.is_empty() {
        return vec!["Nothing was checked.".to_owned()];
    }
    let warnings = judged.iter().flat_map(|item| {
        item.issues
            .iter()
            .filter(|issue| UNJUDGED.contains(&issue.code.as_str()))
            .map(|issue| format!("{}: {}", item.name, issue.message))
    });
    let mut lines: Vec<String> = warnings.take(MAX_FINDINGS).collect();
    let others =
        report.changes.iter().filter(|change| report.artifacts.iter().all(|file| file.path != change.path));
    let others: Vec<String> = others.map(|change| change.path.clone()).collect();
    if !others.is_empty() {
        lines.push(format!(
            "These changed files have no contract of their own: {}",
            bowline_contracts::name_some(&others)
        ));
    }
    lines.push("Whatever the verdicts above do not cover.".to_owned());
    lines
}

fn changes(report: &TurnReport, diffs: &[FileDiff]) -> Vec<Block> {
    if !summary::knows_changes(report) {
        return Vec::new();
    }
    let rows = report.changes.iter().map(|change| vec![change.kind.name().to_owned(), change.path.clone()]);
    let mut blocks = vec![
        table(&["Change", "File"], rows).unwrap_or_else(|| Block::Paragraph("No file changed.".to_owned())),
    ];
    let mut bytes = 0;
    for file in diffs {
        if bytes > MAX_DIFF_BYTES {
            blocks.push(Block::Paragraph(format!(
                "The rest is left out. `bowline diff {}` shows all.",
                report.session
            )));
            break;
        }
        let text = text::head(&file.diff, MAX_FILE_DIFF_BYTES).into_owned();
        bytes += text.len() + file.path.len();
        blocks.push(Block::Diff { title: file.path.clone(), text });
    }
    blocks
}

/// One case for each deliverable and check, and one for the outcome, so that no failed turn has a report without a failure.
pub fn cases(report: &TurnReport) -> Vec<Case> {
    let case = |item: Judged<'_>| {
        let details = item
            .issues
            .iter()
            .map(|issue| format!("[{}] {}", issue.code, issue.message))
            .collect::<Vec<_>>()
            .join("\n");
        let result = match item.status {
            Status::Passed => Ending::Passed(details),
            Status::Failed if item.is_required => Ending::Failed(details),
            Status::Error if item.is_required => Ending::Error(details),
            _ => Ending::Skipped(details),
        };
        Case { class: item.class, name: item.name.to_owned(), result }
    };
    let result = match report.outcome {
        Outcome::Completed => Ending::Passed(report.remarks.join("\n")),
        outcome => Ending::Failed(format!("{outcome}: {}", report.reason.as_deref().unwrap_or_default())),
    };
    judged(report)
        .into_iter()
        .map(case)
        .chain([Case { class: "turn", name: "outcome".to_owned(), result }])
        .collect()
}

/// Why a turn did not complete, in one line: its first error, or else its reason.
pub fn failure_text(report: &TurnReport) -> String {
    let judged = judged(report);
    let mut errors = judged
        .iter()
        .filter(|item| item.is_required && report.outcome == Outcome::ArtifactsFailed)
        .filter_map(|item| {
            let issue = item.issues.iter().find(|issue| issue.severity == Severity::Error)?;
            Some(format!("{}: {}", item.name, issue.message))
        });
    errors.next().or(report.reason.clone()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_findings_place_is_its_first_cell_or_line() {
        for (message, place) in [
            ("Budget!B7 gives #REF! (=Gone!A1)", Some("Budget!B7")),
            ("the formula in 'Q1 sales'!C12: it is stale", Some("'Q1 sales'!C12")),
            ("Line 3 has 2 fields", Some("line 3")),
            ("it holds #REF! and a line of text", None),
        ] {
            assert_eq!(place_in(message).as_deref(), place);
        }
    }
}
