//! Shows a turn's progress on standard error: a line for each thing done and, on a terminal, a status line for
//! what is happening now.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bowline_core::text;
use bowline_runtime::{CallStatus, Event, EventKind};
use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;

use crate::output::{Surface, elapsed, one_line, paint, printable, to_stderr};
use crate::summary;

const LINE_WIDTH: usize = 110;
/// How much of the reply that is streaming the status line shows.
const STATUS_TAIL_BYTES: usize = 70;
/// A call's duration is shown only if it took at least this long.
const MIN_SHOWN_DURATION_MS: u64 = 1000;

pub struct Progress {
    surface: Arc<dyn Surface>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    step: u32,
    streamed: String,
    /// The last reply without calls. It is held back, because it belongs on standard output if the turn ends
    /// with it.
    held_reply: String,
    /// The summary of each running call, by its id.
    summaries: HashMap<String, String>,
}

impl Surface for ProgressBar {
    fn print_line(&self, line: &str) {
        self.suspend(|| to_stderr(line));
    }

    fn set_status(&self, status: String) {
        if self.is_hidden() {
            return;
        }
        if self.is_finished() || self.message().is_empty() {
            let elapsed = self.elapsed();
            self.reset();
            self.set_elapsed(elapsed);
            self.enable_steady_tick(Duration::from_millis(100));
        }
        self.set_message(status);
    }

    fn clear_status(&self) {
        self.disable_steady_tick();
        self.finish_and_clear();
    }
}

impl Progress {
    pub fn new() -> Self {
        let spinner = ProgressBar::new_spinner();
        let style = ProgressStyle::with_template("{spinner:.cyan} {elapsed:.dim} {wide_msg:.dim}");
        Self::on(Arc::new(spinner.with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))))
    }

    pub fn on(surface: Arc<dyn Surface>) -> Self {
        crate::logging::print_through(&surface);
        Self { surface, state: Mutex::default() }
    }

    pub fn clear_status(&self) {
        self.surface.clear_status();
    }

    pub fn print_line(&self, line: &str) {
        self.surface.print_line(line);
    }

    pub fn set_status(&self, status: String) {
        self.surface.set_status(status);
    }

    pub fn show(&self, event: &Event) {
        let mut state = self.state.lock();
        match &event.kind {
            EventKind::TurnResumed { .. } => {
                self.print_line(&paint("↻ Resuming the interrupted turn").cyan().to_string())
            }
            EventKind::ContractsAdded { contracts, checks, .. } if contracts.len() + checks.len() > 0 => {
                let checks = checks.iter().map(|command| format!("`{command}`"));
                let all: Vec<_> =
                    contracts.iter().map(|contract| contract.path.clone()).chain(checks).collect();
                self.print_line(&format!(
                    "{} {}",
                    paint("Must pass:").bold(),
                    one_line(&all.join(", "), 2 * LINE_WIDTH)
                ));
            }
            EventKind::RequestStarted { step, .. } => {
                self.print_reply(&std::mem::take(&mut state.held_reply));
                state.step = *step;
                state.streamed = String::new();
                self.set_status(format!("step {step} · waiting for the model"));
            }
            EventKind::TextDelta { text, .. } | EventKind::ReasoningDelta { text, .. } => {
                state.streamed =
                    text::tail(&format!("{}{text}", state.streamed), STATUS_TAIL_BYTES).into_owned();
                self.set_status(format!("step {} · {}", state.step, one_line(&state.streamed, LINE_WIDTH)));
            }
            EventKind::Retrying { error, wait_ms, .. } => {
                self.warn(&format!(
                    "{}; trying again in {}",
                    one_line(error, 2 * LINE_WIDTH),
                    elapsed(*wait_ms)
                ));
            }
            EventKind::Reply { text, calls, .. } if calls.is_empty() => state.held_reply.clone_from(text),
            EventKind::Reply { text, .. } => self.print_reply(text),
            EventKind::ToolStarted { call_id, tool, summary, .. } => {
                let summary = one_line(summary, LINE_WIDTH - 20);
                self.set_status(format!("step {} · {tool} {summary}", state.step));
                state.summaries.insert(call_id.clone(), summary);
            }
            EventKind::ToolFinished { call_id, tool, status, text, duration_ms, .. } => {
                let summary = state.summaries.remove(call_id).unwrap_or_default();
                self.print_call(tool, &summary, *status, text, *duration_ms);
            }
            EventKind::Waiting { work, .. } => {
                let waiting =
                    format!("waiting for background work: {}", one_line(&work.join("; "), LINE_WIDTH));
                self.print_line(&paint(&waiting).dim().to_string());
                self.set_status(waiting);
            }
            EventKind::TurnStarted { source: Some(source), prompt: text, .. }
            | EventKind::Woken { source, text, .. } => {
                self.print_reply(&std::mem::take(&mut state.held_reply));
                self.print_line(&format!(
                    "{} {}",
                    paint(format!("◆ {}:", one_line(source, 40))).magenta(),
                    one_line(text, LINE_WIDTH)
                ));
            }
            // This must not set the status line, which would be drawn over another subagent's open approval.
            EventKind::SubagentProgress { agent_type, description, text, .. } => {
                let name = one_line(if description.is_empty() { agent_type } else { description }, 40);
                self.print_line(
                    &paint(format!("  ↳ {name}: {}", one_line(text, 4 * LINE_WIDTH))).dim().to_string(),
                );
            }
            EventKind::Verifying { .. } => self.set_status("checking the deliverables".to_owned()),
            EventKind::Correction { artifacts, checks, .. } => {
                self.print_reply(&std::mem::take(&mut state.held_reply));
                self.print_line(&paint("↺ Not done yet; sending the model back").yellow().bold().to_string());
                for line in &summary::verdicts(artifacts, checks) {
                    self.print_line(line);
                }
            }
            EventKind::AttemptFailed(attempt) => {
                self.print_reply(&std::mem::take(&mut state.held_reply));
                let line = format!("↻ {}; starting afresh", summary::attempt_line(attempt));
                self.print_line(&paint(line).yellow().bold().to_string());
                summary::verdicts(&attempt.artifacts, &attempt.checks)
                    .iter()
                    .for_each(|line| self.print_line(line));
            }
            EventKind::Notice { text, .. } => self.warn(text),
            EventKind::TurnFinished(_) => self.clear_status(),
            _ => {}
        }
    }

    pub fn warn(&self, text: &str) {
        self.print_line(&format!("{} {}", paint("!").yellow().bold(), printable(text)));
    }

    fn print_reply(&self, text: &str) {
        for line in printable(text.trim()).lines() {
            self.print_line(&format!("{} {line}", paint("│").dim()));
        }
    }

    fn print_call(&self, tool: &str, summary: &str, status: CallStatus, text: &str, duration_ms: u64) {
        let mark = match status {
            CallStatus::Succeeded => paint("●").green(),
            CallStatus::Failed => paint("●").red(),
            _ => paint("○").yellow(),
        };
        let time = if duration_ms >= MIN_SHOWN_DURATION_MS {
            format!("  {}", paint(elapsed(duration_ms)).dim())
        } else {
            String::new()
        };
        self.print_line(&format!("{mark} {} {summary}{time}", paint(one_line(tool, 60)).bold()));
        let last = text.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
        match status {
            CallStatus::Succeeded => {}
            // A denial is shown whole, since it names the flag that would allow the call.
            CallStatus::Denied => self.print_line(&format!("  {}", paint(printable(last)).yellow())),
            _ => self.print_line(&format!("  {}", paint(one_line(last, LINE_WIDTH)).dim())),
        }
    }
}
