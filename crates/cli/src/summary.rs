//! Formats a turn's verdicts and its closing summary for a person.

use bowline_runtime::{
    ArtifactReport, Attempt, Change, ChangeKind, CheckReport, Issue, Outcome, Severity, Status, TurnReport,
    Usage,
};
use indicatif::{HumanBytes, HumanCount};

use crate::output::{counted, dollars, elapsed, one_line, paint, printable};

/// How many lines of one issue are shown. An issue can hold a check's whole output.
const MAX_ISSUE_LINES: usize = 8;

/// How many changed files are named. The rest are counted.
const MAX_CHANGE_LINES: usize = 20;

pub fn verdicts(artifacts: &[ArtifactReport], checks: &[CheckReport]) -> Vec<String> {
    let mut lines = Vec::new();
    for artifact in artifacts {
        let mut details = Vec::new();
        if !artifact.required {
            details.push("optional".to_owned());
        }
        if artifact.unchanged {
            details.push("byte for byte as it was".to_owned());
        }
        if let (Some(size), Some(sha256)) = (artifact.size, &artifact.sha256) {
            details.extend([HumanBytes(size).to_string(), format!("sha256 {}", one_line(sha256, 13))]);
        }
        let line = format!(
            "  {} {}  {}",
            mark(artifact.status),
            printable(&artifact.path),
            paint(details.join(" · ")).dim()
        );
        lines.push(line.trim_end().to_owned());
        lines.extend(artifact.issues().flat_map(issue_lines));
    }
    for check in checks {
        lines.push(format!("  {} {}", mark(check.status), one_line(&check.name, 100)));
        lines.extend(check.issues.iter().flat_map(issue_lines));
    }
    lines
}

fn mark(status: Status) -> impl std::fmt::Display {
    match status {
        Status::Passed => paint("✓").green(),
        Status::Skipped => paint("–").dim(),
        _ => paint("✗").red(),
    }
}

/// A long message is cut in the middle, since its first line says what happened and its last lines say why.
fn issue_lines(issue: &Issue) -> Vec<String> {
    let message = printable(&issue.message);
    let mut lines: Vec<&str> = message.lines().collect();
    if lines.len() > MAX_ISSUE_LINES {
        lines.splice(1..=lines.len() - MAX_ISSUE_LINES + 1, ["…"]);
    }
    let style = |line| if issue.severity == Severity::Error { paint(line) } else { paint(line).yellow() };
    lines.into_iter().map(|line| format!("      {}", style(line))).collect()
}

pub fn closing(report: &TurnReport) -> Vec<String> {
    let total = report.session_total.map(|total| {
        let used = tokens_and_cost(total.usage, total.cost_usd);
        format!("  {}", paint(format!("the session so far: {} · {used}", counted(total.turns, "turn"))).dim())
    });
    let attempts =
        report.attempts.iter().map(|attempt| format!("  {}", paint(attempt_line(attempt)).dim())).collect();
    [outcome(report), attempts, usage_lines(report), Vec::from_iter(total)].concat()
}

pub fn attempt_line(Attempt { number, model, outcome, cost_usd, .. }: &Attempt) -> String {
    let model = model.as_deref().map(|model| format!(" on {}", printable(model))).unwrap_or_default();
    format!(
        "attempt {number}{model}: {} · cost {}",
        outcome.to_string().replace('_', " "),
        dollars(*cost_usd)
    )
}

/// `bowline verify` alone records nothing, and has no session. A snapshot that was tampered with shows nothing either.
pub fn knows_changes(report: &TurnReport) -> bool {
    let mut issues = report.checks.iter().flat_map(|check| &check.issues);
    !report.session.is_empty() && !issues.any(|issue| issue.code == bowline_contracts::TAMPERED)
}

/// The outcome in a word or two.
pub fn headline(report: &TurnReport) -> &'static str {
    match report.outcome {
        Outcome::Completed => "Completed",
        Outcome::ArtifactsFailed
            if report.artifacts.iter().all(|file| file.status == Status::Passed || !file.required) =>
        {
            "Checks failed"
        }
        Outcome::ArtifactsFailed => "Deliverables failed",
        Outcome::LimitReached => "Limit reached",
        Outcome::Aborted => "Aborted",
        Outcome::Blocked => "Blocked",
        Outcome::GaveUp => "Gave up",
        _ => "Failed",
    }
}

/// The lines that say how a turn ended, with its verdicts.
pub fn outcome(report: &TurnReport) -> Vec<String> {
    let marked = |mark| paint(format!("{mark} {}", headline(report)));
    let headline = match report.outcome {
        Outcome::Completed => marked("✓").green(),
        Outcome::LimitReached | Outcome::Aborted | Outcome::Blocked => marked("■").yellow(),
        _ => marked("✗").red(),
    };
    let reason =
        report.reason.as_deref().map(|reason| format!(": {}", printable(reason))).unwrap_or_default();
    let mut lines = vec![format!("{}{reason}", headline.bold())];
    lines.extend(verdicts(&report.artifacts, &report.checks));
    if report.artifacts.is_empty() && report.checks.is_empty() {
        lines.push(format!("  {}", paint("Nothing was checked.").yellow()));
    }
    lines.extend(effects(report));
    if report.changes.is_empty() && knows_changes(report) {
        lines.push(format!("  {}", paint("No file changed.").dim()));
    }
    lines
}

/// The lines that say what a turn changed, and what it was not allowed to do.
pub fn effects(report: &TurnReport) -> Vec<String> {
    let mut lines = change_lines(&report.changes);
    lines.extend(report.commit.iter().map(|commit| format!("  committed as {commit}")));
    let denials = report.denied.iter().map(|call| format!("{} was denied: {}", call.tool, call.reason));
    lines.extend(
        denials
            .chain(report.remarks.clone())
            .map(|text| format!("  {} {}", paint("!").yellow().bold(), printable(&text))),
    );
    lines
}

/// Deletions come first, so that a long list cannot hide them.
pub fn change_lines(changes: &[Change]) -> Vec<String> {
    let mut sorted: Vec<&Change> = changes.iter().collect();
    sorted.sort_by_key(|change| {
        [ChangeKind::Deleted, ChangeKind::Modified, ChangeKind::Added]
            .iter()
            .position(|kind| *kind == change.kind)
    });
    let line =
        |change: &&Change| format!("  {:8} {}", paint(change.kind.name()).dim(), one_line(&change.path, 200));
    let mut lines: Vec<String> = sorted.iter().take(MAX_CHANGE_LINES).map(line).collect();
    if changes.len() > MAX_CHANGE_LINES {
        lines.push(format!("  … and {} more", changes.len() - MAX_CHANGE_LINES));
    }
    lines
}

/// Whether the summary is shown even with `--quiet`.
pub fn needs_attention(report: &TurnReport) -> bool {
    let has_warnings = report.checks.iter().any(|check| !check.issues.is_empty());
    report.outcome != Outcome::Completed
        || has_warnings
        || !report.denied.is_empty()
        || !report.remarks.is_empty()
}

/// Steps, tokens, money and time. Of an outside agent's, Bowline knows only the time.
pub fn usage(report: &TurnReport) -> String {
    let has_asked_model = report.steps > 0 || report.usage != Usage::default();
    let mut details = Vec::from_iter(has_asked_model.then(|| counted(report.steps, "step")));
    details.extend((report.corrections > 0).then(|| counted(report.corrections, "correction")));
    details.extend(has_asked_model.then(|| tokens_and_cost(report.usage, report.cost_usd)));
    details.push(elapsed(report.duration_ms));
    details.join(" · ")
}

/// The lines that say what a turn used: steps, tokens, money and time.
pub fn usage_lines(report: &TurnReport) -> Vec<String> {
    let mut lines = vec![format!("  {}", paint(usage(report)).dim())];
    if let Some(saving) = report.estimated_saving {
        let verb = if saving.shadow { "would have saved" } else { "saved" };
        let worth = saving.cost_usd.map(|usd| format!(" ({})", dollars(Some(usd)))).unwrap_or_default();
        let line = format!("projection {verb} an estimated {}% of the input bill{worth}", saving.percent);
        lines.push(format!("  {}", paint(line).dim()));
    }
    lines
}

pub fn tokens_and_cost(usage: Usage, cost_usd: Option<f64>) -> String {
    let cached = (usage.cache_read > 0).then(|| format!(" ({} cached)", HumanCount(usage.cache_read)));
    let input = HumanCount(usage.total_input());
    let output = HumanCount(usage.output);
    let estimate = if usage.estimated { " (partly estimated)" } else { "" };
    format!(
        "{input} tokens in{}, {output} out · cost {}{estimate}",
        cached.unwrap_or_default(),
        dollars(cost_usd)
    )
}
