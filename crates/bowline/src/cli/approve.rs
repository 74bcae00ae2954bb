//! Asking the person at the terminal.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use super::output::{paint, printable, to_stderr};
use super::progress::Progress;
use crate::{Approval, ApprovalRequest, Approver};

pub struct TerminalApprover(pub Arc<Progress>);

#[async_trait::async_trait]
impl Approver for TerminalApprover {
    async fn approve(&self, request: &ApprovalRequest) -> Approval {
        // Piped input is data, and must never be taken for a person's consent.
        if !(io::stdin().is_terminal() && io::stderr().is_terminal()) {
            return Approval::Unavailable;
        }
        self.0.pause();
        to_stderr(&format!("{} {}", paint("?").cyan().bold(), paint(printable(&request.action)).bold()));
        for line in printable(request.detail.as_deref().unwrap_or_default()).lines() {
            let styled = match line.as_bytes().first() {
                Some(b'+') => paint(line).green(),
                Some(b'-') => paint(line).red(),
                _ => paint(line),
            };
            to_stderr(&format!("    {styled}"));
        }
        to_stderr(&format!("  {}", paint(printable(&request.reason)).dim()));
        let always = request.standing.as_deref().map(|scope| format!("(a: always, {}) ", printable(scope)));
        let _ = write!(io::stderr(), "  Allow it? {}[y/N] ", always.as_deref().unwrap_or_default());

        let answer = tokio::task::spawn_blocking(|| io::stdin().lines().next()).await;
        match answer {
            Ok(Some(Ok(line))) if ["y", "yes"].contains(&line.trim().to_lowercase().as_str()) => {
                self.0.now(printable(&request.action));
                Approval::Granted
            }
            Ok(Some(Ok(line)))
                if always.is_some() && ["a", "always"].contains(&line.trim().to_lowercase().as_str()) =>
            {
                Approval::GrantedForSession
            }
            Ok(Some(_)) => Approval::Refused,
            _ => Approval::Unavailable,
        }
    }
}
