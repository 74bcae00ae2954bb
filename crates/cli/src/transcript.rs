//! Formats a session's events as a transcript for a person.

use bowline_runtime::{CallStatus, Event, EventKind, Issue, Status, TurnReport};

use crate::output::{counted, dollars, one_line, printable};

/// How much of a call and its result is shown without `--full`.
const RESULT_LINES: usize = 6;
const LINE_WIDTH: usize = 160;

pub fn lines(event: &Event, full: bool) -> Vec<String> {
    let shown = |text: &str| if full { printable(text) } else { one_line(text, LINE_WIDTH) };
    match &event.kind {
        EventKind::TurnStarted { source: Some(source), prompt: text, .. }
        | EventKind::Woken { source, text, .. } => {
            message_lines(&format!("Wake-up from {}, not a person", one_line(source, 60)), text)
        }
        EventKind::TurnStarted { prompt, .. } | EventKind::Interjected { prompt, .. } => {
            message_lines("User", prompt)
        }
        EventKind::TurnResumed { prompt, .. } => {
            let resumed = "(interrupted here, and resumed)".to_owned();
            std::iter::once(resumed)
                .chain(prompt.iter().flat_map(|prompt| message_lines("User", prompt)))
                .collect()
        }
        EventKind::Reply { text, calls, .. } => {
            let calls =
                calls.iter().map(|call| format!("  → {} {}", printable(&call.tool), shown(&call.arguments)));
            message_lines("Assistant", text).into_iter().chain(calls).collect()
        }
        EventKind::ToolFinished { tool, status, text, .. } => {
            let verdict = match status {
                CallStatus::Succeeded => "",
                CallStatus::Denied => " (denied)",
                CallStatus::NotRun => " (not run)",
                CallStatus::Interrupted => " (interrupted)",
                _ => " (failed)",
            };
            let limit = if full { usize::MAX } else { RESULT_LINES };
            let mut lines = vec![format!("  ← {}{verdict}", printable(tool))];
            lines.extend(text.lines().take(limit).map(|line| format!("    {}", shown(line))));
            if let rest @ 1.. = text.lines().count().saturating_sub(limit) {
                lines.push(format!("    … {} (--full shows all)", counted(rest as u64, "more line")));
            }
            lines
        }
        EventKind::Correction { .. } => {
            vec!["(the deliverables did not pass, and the model was sent back)".to_owned()]
        }
        EventKind::AttemptFailed(attempt) => {
            vec![format!("({}; the next started afresh)", crate::summary::attempt_line(attempt))]
        }
        EventKind::Notice { text, .. } => vec![format!("({})", one_line(text, 1000))],
        EventKind::TurnFinished(report) => outcome(report),
        _ => Vec::new(),
    }
}

/// A speaker's heading and text. The text is indented, so that none of it can pass for another heading.
fn message_lines(speaker: &str, text: &str) -> Vec<String> {
    let words = printable(text.trim());
    let words = words.lines().map(|line| format!("  {line}"));
    [String::new(), format!("{speaker}:")].into_iter().chain(words).collect()
}

fn outcome(report: &TurnReport) -> Vec<String> {
    let reason =
        report.reason.as_deref().map(|reason| format!(": {}", one_line(reason, 1000))).unwrap_or_default();
    let steps = counted(report.steps, "step");
    let cost = dollars(report.cost_usd);
    let mut lines = vec![String::new(), format!("[{}{reason} · {steps} · cost {cost}]", report.outcome)];
    let verdict = |name: &str, status: Status, issue: Option<&Issue>| {
        let issue =
            issue.map(|issue| format!(" ({})", one_line(&issue.message, LINE_WIDTH))).unwrap_or_default();
        format!("  {}: {}{issue}", one_line(name, LINE_WIDTH), format!("{status:?}").to_lowercase())
    };
    lines.extend(report.artifacts.iter().map(|file| verdict(&file.path, file.status, file.issues().next())));
    lines.extend(report.checks.iter().map(|check| verdict(&check.name, check.status, check.issues.first())));
    lines
}
