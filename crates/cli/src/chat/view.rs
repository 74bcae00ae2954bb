//! Shows a session's events in the chat: replies as they stream, and the rest as `bowline run` shows them.

use std::sync::Arc;

use bowline_runtime::{Event, EventKind, Outcome, TurnReport, Usage};

use super::markdown::{MarkdownWrapper, wrap_line};
use super::screen::Screen;
use crate::output::{Surface, one_line, paint, paint_diff_line, printable};
use crate::progress::Progress;
use crate::summary;

/// Each row of a reply is indented, so that none can pass for a line of Bowline's own.
const INDENT: &str = "  ";
/// How much of a wake-up's text is shown.
const WAKE_UP_COLUMNS: usize = 300;
/// How much of an edit is shown.
const MAX_DIFF_LINES: usize = 40;

pub struct TurnView {
    screen: Arc<Screen>,
    progress: Progress,
    wrapper: MarkdownWrapper,
    /// The reply so far, exactly as it arrived.
    streamed: String,
    /// How many bytes of `streamed` have been shown.
    shown: usize,
    step: u32,
    is_in_turn: bool,
}

impl TurnView {
    pub fn new(screen: Arc<Screen>) -> Self {
        let progress = Progress::on(screen.clone());
        let wrapper = MarkdownWrapper::default();
        Self { screen, progress, wrapper, streamed: String::new(), shown: 0, step: 0, is_in_turn: false }
    }

    pub fn is_in_turn(&self) -> bool {
        self.is_in_turn
    }

    pub fn show(&mut self, event: &Event) {
        match &event.kind {
            EventKind::TurnStarted { source, prompt, .. } => {
                self.begin_turn();
                if let Some(source) = source {
                    self.show_wake_up(source, prompt);
                }
                return;
            }
            EventKind::TurnResumed { .. } => self.begin_turn(),
            EventKind::TextDelta { text, .. } => return self.write(text),
            EventKind::Reply { text, .. } => return self.complete_reply(text),
            EventKind::RequestStarted { step, .. } => {
                self.step = *step;
                self.withdraw_reply();
            }
            EventKind::Retrying { .. } => self.withdraw_reply(),
            EventKind::TurnFinished(report) => return self.end_turn(report),
            EventKind::Interjected { prompt, .. } => {
                self.screen.hint(&format!("The model has your message: {}", one_line(prompt, 40)));
            }
            _ => {}
        }
        self.progress.show(event);
        if let EventKind::ToolFinished { edit: Some(edit), .. } = &event.kind {
            self.show_diff(&printable(&edit.diff));
        }
    }

    fn show_diff(&self, diff: &str) {
        for line in diff.lines().take(MAX_DIFF_LINES) {
            self.screen.print_exactly(&format!("    {}", paint_diff_line(line)));
        }
        if diff.lines().count() > MAX_DIFF_LINES {
            self.screen.hint("    … /diff shows all, once the turn has ended");
        }
    }

    pub fn show_waiting_for_answer(&self) {
        self.show_action("a question for you");
    }

    pub fn show_action(&self, action: &str) {
        // A subagent may ask for approval between turns, when there is no status line to set.
        if self.is_in_turn {
            self.screen.set_status(one_line(action, 100));
        }
    }

    /// Discards the unfinished row, which the editor leaves on the screen when it closes.
    pub fn forget_open_row(&mut self) {
        self.wrapper.finish();
    }

    fn begin_turn(&mut self) {
        self.is_in_turn = true;
        self.screen.set_status("starting".to_owned());
    }

    fn show_wake_up(&self, source: &str, text: &str) {
        let heading = format!("◆ Wake-up from {}, not from you", one_line(source, 40));
        self.screen.print(&paint(heading).magenta().bold().to_string());
        self.screen.set_margin(paint("┃ ").magenta().to_string());
        for row in wrap_line(&one_line(text, WAKE_UP_COLUMNS), self.screen.width()) {
            self.screen.print(&paint(row).dim().to_string());
        }
    }

    fn end_turn(&mut self, report: &TurnReport) {
        self.end_reply();
        let has_verdicts = !(report.artifacts.is_empty() && report.checks.is_empty());
        let is_plain = report.outcome == Outcome::Completed && !has_verdicts;
        let mut lines = if is_plain { summary::effects(report) } else { summary::outcome(report) };
        if report.steps > 0 || report.usage != Usage::default() {
            lines.extend(summary::usage_lines(report));
        }
        for line in &lines {
            self.screen.print(line);
        }
        self.screen.set_margin(String::new());
        self.screen.print("");
        self.screen.clear_status();
        self.is_in_turn = false;
    }

    /// Shows more of a reply. White space at the end is held back: it may be the reply's end, or half of a
    /// CRLF.
    fn write(&mut self, text: &str) {
        self.streamed.push_str(text);
        let fresh = self.streamed[self.shown..].trim_end();
        let safe = printable(if self.shown == 0 { fresh.trim_start_matches(['\r', '\n']) } else { fresh });
        self.shown += fresh.len();
        self.screen.set_status(format!("step {} · writing", self.step));
        if !self.screen.has_editor() {
            return self.screen.stream(&safe);
        }
        let rows = self.wrapper.push(&safe, self.screen.width().saturating_sub(INDENT.len() + 1));
        for row in &rows {
            self.screen.print_exactly(&format!("{INDENT}{row}"));
        }
        self.screen.set_open_row(format!("{INDENT}{}", self.wrapper.open_row()));
    }

    /// Shows the rest of a reply, which may have been streamed in part or not at all.
    fn complete_reply(&mut self, text: &str) {
        if !text.starts_with(&self.streamed) {
            self.withdraw_reply();
        }
        self.write(&text[self.streamed.len()..]);
        self.end_reply();
    }

    fn withdraw_reply(&mut self) {
        if self.end_reply() {
            self.screen.hint("(the reply above was withdrawn)");
        }
    }

    /// Ends the reply, and returns whether any of it had been shown.
    fn end_reply(&mut self) -> bool {
        self.streamed.clear();
        self.screen.set_open_row(String::new());
        if let Some(row) = self.wrapper.finish() {
            self.screen.print_exactly(&format!("{INDENT}{row}"));
        }
        let was_shown = std::mem::take(&mut self.shown) > 0;
        if was_shown && !self.screen.has_editor() {
            self.screen.stream("\n");
        }
        was_shown
    }
}
