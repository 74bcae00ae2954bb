//! Asks the person at the terminal to approve a call, and refuses an agent the commands that only a person may give.

use std::io::{self, IsTerminal};
use std::sync::Arc;

use bowline_runtime::internal::is_own_child;
use bowline_runtime::{Approval, ApprovalRequest, Approver};

use crate::Error;
use crate::output::{paint, paint_diff_line, printable, to_stderr, write_stderr};
use crate::progress::Progress;

pub struct TerminalApprover(pub Arc<Progress>);

#[async_trait::async_trait]
impl Approver for TerminalApprover {
    async fn approve(&self, request: &ApprovalRequest) -> Approval {
        // Piped input is data, and must never be taken for a person's consent.
        if !(io::stdin().is_terminal() && io::stderr().is_terminal()) {
            return Approval::Unavailable;
        }
        self.0.clear_status();
        for line in &describe_request(request) {
            to_stderr(line);
        }
        write_stderr(&question(request));

        let Ok(Some(Ok(line))) = tokio::task::spawn_blocking(|| io::stdin().lines().next()).await else {
            return Approval::Unavailable;
        };
        let answer = parse_answer(&line, request).unwrap_or(Approval::Refused);
        if answer == Approval::Granted {
            self.0.set_status(printable(&request.action));
        }
        answer
    }
}

/// Describes a request: the action, then its command or diff, and on the last line why it needs approval.
pub fn describe_request(request: &ApprovalRequest) -> Vec<String> {
    let mut lines =
        vec![format!("{} {}", paint("?").cyan().bold(), paint(printable(&request.action)).bold())];
    for line in printable(request.detail.as_deref().unwrap_or_default()).lines() {
        lines.push(format!("    {}", paint_diff_line(line)));
    }
    lines.push(format!("  {}", paint(printable(&request.reason)).dim()));
    lines
}

pub fn question(request: &ApprovalRequest) -> String {
    let always = request.standing.as_deref().map(|scope| format!("(a: always, {}) ", printable(scope)));
    format!("  Allow it? {}[y/N] ", always.unwrap_or_default())
}

/// Returns `None` if the line does not answer the question.
pub fn parse_answer(line: &str, request: &ApprovalRequest) -> Option<Approval> {
    match line.trim().to_lowercase().as_str() {
        "y" | "yes" => Some(Approval::Granted),
        "a" | "always" if request.standing.is_some() => Some(Approval::GrantedForSession),
        "" | "n" | "no" => Some(Approval::Refused),
        _ => None,
    }
}

/// Refuses a command that only a person may give, if an agent is running it.
pub fn ensure_person(command: &str) -> Result<(), Error> {
    if is_own_child() {
        return Err(Error::Usage(format!(
            "`{command}` speaks for a person, so a command that Bowline started cannot use it; \
             run it in your own terminal"
        )));
    }
    Ok(())
}

/// Reads one line from standard input, and returns whether it says yes.
pub fn read_yes_or_no() -> io::Result<bool> {
    let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}
