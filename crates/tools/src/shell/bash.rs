//! The Bash tool.

use std::time::Duration;

use async_trait::async_trait;
use bowline_agent::{
    ApprovalRequest, Permission, ShellCommand, ShellExit, Tool, ToolContext, ToolError, ToolOutput, ToolSpec,
};
use serde_json::{Value, json};

use super::{Footing, PolicyShell, denial, with_last_line};
use crate::Mode;

const DEFAULT_TIMEOUT_MS: u64 = 120_000;
const MAX_TIMEOUT_MS: u64 = 600_000;
const MAX_SUMMARY_CHARS: usize = 120;

pub(crate) struct Bash(pub(crate) PolicyShell);

impl Bash {
    /// Why a person must agree first, if so.
    fn question(&self, footing: &Footing) -> Option<String> {
        match (footing, self.0.0.mode()) {
            (Footing::NoSandbox(reason), _) => Some(reason.clone()),
            (_, Mode::Ask) => Some(
                "every command needs approval in this session; --permissions workspace runs them unasked"
                    .into(),
            ),
            (Footing::Unconfined, Mode::ReadOnly) => Some(
                "with --sandbox external nothing keeps a command from writing; --permissions workspace runs \
                 commands unasked"
                    .into(),
            ),
            _ => None,
        }
    }
}

#[async_trait]
impl Tool for Bash {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "Bash".into(),
            description:
                "Runs a bash command and returns its output. Each call starts afresh in the workspace, \
                          with no input; background processes end with the call."
                    .into(),
            parameters: json!({
                "type": "object",
                "properties": {
                    "command": {"type": "string"},
                    "description": {"type": "string", "description": "What it does, in a few words"},
                    "timeout": {
                        "type": "integer",
                        "description": format!("Milliseconds; default {DEFAULT_TIMEOUT_MS}, at most {MAX_TIMEOUT_MS}"),
                    },
                },
                "required": ["command"],
            }),
        }
    }

    fn summary(&self, input: &Value) -> String {
        let command = input["command"].as_str().unwrap_or("").trim();
        let start: String =
            command.chars().take_while(|letter| !letter.is_control()).take(MAX_SUMMARY_CHARS).collect();
        if start.len() < command.len() { start + " …" } else { start }
    }

    async fn permission(&self, input: &Value, _context: &ToolContext) -> Permission {
        // Nobody is asked about a call that will only be told that its input is wrong.
        let Ok(request) = parse(input) else { return Permission::Allow };
        let footing = self.0.footing();
        let Some(reason) = self.question(&footing) else { return Permission::Allow };
        let verb = if matches!(footing, Footing::Sandboxed) { "Run" } else { "Run without a sandbox" };
        Permission::Ask(
            ApprovalRequest::new(format!("{verb}: {}", self.summary(input)), reason)
                .with_detail(request.command),
        )
    }

    async fn call(&self, input: Value, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let request = parse(&input).map_err(|problem| ToolError::Failed(problem.into()))?;
        let footing = self.0.footing();
        if let Some(reason) = self.question(&footing).filter(|_| !context.is_approved()) {
            return Err(ToolError::Denied { output: String::new(), reason });
        }
        let sandboxed = matches!(footing, Footing::Sandboxed);
        let finished = self.0.execute(&request, sandboxed, context.cancel()).await;
        let finished =
            finished.map_err(|error| ToolError::Failed(format!("The command could not start: {error}")))?;
        let denial = sandboxed.then(|| denial::explain(&self.0.0, &request.command, &finished)).flatten();
        let text = finished.output.text;
        match (failure(finished.output.exit, request.timeout), denial) {
            (None, None) if text.is_empty() => Ok(ToolOutput::text("(no output)")),
            (None, None) => Ok(ToolOutput::text(text)),
            (None, Some(reason)) => Err(ToolError::Denied { output: text, reason }),
            (Some(status), None) => Err(ToolError::Failed(with_last_line(text, &status))),
            (Some(status), Some(reason)) => {
                Err(ToolError::Denied { output: with_last_line(text, &status), reason })
            }
        }
    }
}

fn parse(input: &Value) -> Result<ShellCommand, &'static str> {
    let command = input["command"].as_str().filter(|command| !command.trim().is_empty());
    let command = command.ok_or("`command` must be a string that holds the command to run.")?;
    if command.contains('\0') {
        return Err("`command` holds a NUL character, which no shell accepts.");
    }
    if input["run_in_background"] == true {
        return Err("`run_in_background` is not supported; run the command in the foreground.");
    }
    let milliseconds = match &input["timeout"] {
        Value::Null => Some(0.0),
        Value::String(text) if text.trim().is_empty() => Some(0.0),
        Value::String(text) => text.trim().parse().ok(),
        other => other.as_f64(),
    };
    let milliseconds =
        milliseconds.filter(|number| *number >= 0.0).ok_or("`timeout` must be a number of milliseconds.")?;
    let milliseconds = match milliseconds.ceil() as u64 {
        0 => DEFAULT_TIMEOUT_MS,
        given => given.min(MAX_TIMEOUT_MS),
    };
    Ok(ShellCommand::new(command, Duration::from_millis(milliseconds)))
}

fn failure(exit: ShellExit, timeout: Duration) -> Option<String> {
    match exit {
        ShellExit::Code(0) => None,
        ShellExit::Code(code) => Some(format!("Exit status {code}")),
        ShellExit::Signal(signal) => Some(format!("Killed by signal {signal}")),
        ShellExit::TimedOut => Some(format!(
            "Timed out after {} ms; `timeout` may be up to {MAX_TIMEOUT_MS}",
            timeout.as_millis()
        )),
        ShellExit::Cancelled => Some("Cancelled before it finished".into()),
    }
}
