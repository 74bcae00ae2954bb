//! The Bash tool.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bowline_core::{
    ApprovalRequest, MASK, Permission, ShellCommand, Tool, ToolContext, ToolError, ToolInput, ToolOutput,
    ToolSpec,
};
use serde_json::{Value, json};

use super::jobs::{Jobs, MAX_JOB_TIMEOUT_MS};
use super::messages::{cannot_start, describe_failure, first_line, with_last_line};
use super::{Confinement, PolicyShell, denial};
use crate::Mode;

const DEFAULT_TIMEOUT_MS: u64 = 120_000;
const MAX_TIMEOUT_MS: u64 = 600_000;
const DEFAULT_JOB_TIMEOUT_MS: u64 = 3_600_000;

pub(crate) struct Bash {
    pub shell: PolicyShell,
    /// `None` if there is no session that a background job could wake.
    pub jobs: Option<Arc<Jobs>>,
}

impl Bash {
    /// Why a person must approve the command first, or `None` if nobody need.
    fn approval_reason(&self, confinement: &Confinement, script: &str) -> Option<String> {
        let policy = &self.shell.0;
        let lacks_sandbox = matches!(confinement, Confinement::Unavailable(_));
        match (confinement, policy.mode()) {
            (_, Mode::Ask | Mode::Workspace)
                if !(lacks_sandbox && policy.is_served()) && policy.allows_script(script) =>
            {
                None
            }
            (Confinement::Unavailable(reason), _) => Some(reason.clone()),
            (_, Mode::Ask) => Some(
                "every command needs approval in this session; --permissions workspace runs them unasked"
                    .into(),
            ),
            (Confinement::Unconfined, Mode::ReadOnly) => Some(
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
        let mut spec = ToolSpec {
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
        };
        if self.jobs.is_some() {
            spec.parameters["properties"]["run_in_background"] =
                json!({"type": "boolean", "description": "Returns at once; you are woken when it ends"});
        }
        spec
    }

    fn may_write_files(&self) -> bool {
        self.shell.0.mode() != Mode::ReadOnly || !matches!(self.shell.confinement(), Confinement::Sandboxed)
    }

    fn summary(&self, input: &Value) -> String {
        first_line(input["command"].as_str().unwrap_or(""))
    }

    async fn permission(&self, input: &Value, _context: &ToolContext) -> Permission {
        // A call with bad input runs no command, so nobody is asked about it. `call` reports the error.
        let Ok((request, in_background)) = parse(input) else { return Permission::Allow };
        let confinement = self.shell.confinement();
        if !matches!(confinement, Confinement::Sandboxed)
            && let Some(reason) = self.shell.0.denied_path_in(&request.command)
        {
            return Permission::Deny(reason);
        }
        if let Some(reason) = self.shell.0.closed_revision_in(&request.command) {
            return Permission::Deny(reason);
        }
        let Some(reason) = self.approval_reason(&confinement, &request.command) else {
            return Permission::Allow;
        };
        if self.shell.0.is_served()
            && (matches!(confinement, Confinement::Unavailable(_)) || self.shell.0.mode() != Mode::Ask)
        {
            return Permission::Deny(reason);
        }
        let verb =
            if matches!(confinement, Confinement::Sandboxed) { "Run" } else { "Run without a sandbox" };
        let place = if in_background { ", in the background" } else { "" };
        let question = ApprovalRequest::new(format!("{verb}{place}: {}", self.summary(input)), reason)
            .with_detail(request.command);
        Permission::Ask(if matches!(confinement, Confinement::Sandboxed) {
            question.routine()
        } else {
            question
        })
    }

    async fn call(&self, input: Value, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let (request, in_background) = parse(&input).map_err(ToolError::Failed)?;
        let confinement = self.shell.confinement();
        if let Some(reason) = self.approval_reason(&confinement, &request.command)
            && !context.is_approved()
        {
            return Err(ToolError::Denied { output: String::new(), reason });
        }
        let sandboxed = matches!(confinement, Confinement::Sandboxed);
        if in_background {
            let jobs =
                self.jobs.as_ref().ok_or_else(|| cannot_start("`run_in_background` is not offered here"))?;
            let id = jobs.start(request, sandboxed, context.activity.clone()).await?;
            return Ok(ToolOutput::text(format!("Started {id}. To wait for it, end your reply.")));
        }
        let finished =
            self.shell.execute(&request, sandboxed, context.cancel()).await.map_err(cannot_start)?;
        let denial =
            if sandboxed { denial::explain(&self.shell.0, &request.command, &finished) } else { None };
        let text = match finished.output.text {
            text if finished.left_processes => with_last_line(text, KILLED_PROCESSES),
            text => text,
        };
        match (describe_failure(finished.output.exit, request.timeout, MAX_TIMEOUT_MS), denial) {
            (None, None) if text.is_empty() => Ok(ToolOutput::text("(no output)")),
            (None, None) => Ok(ToolOutput::text(text)),
            (None, Some(reason)) if text.is_empty() => {
                Err(ToolError::Denied { output: "(no output)".into(), reason })
            }
            (None, Some(reason)) => Err(ToolError::Denied { output: text, reason }),
            (Some(status), None) => {
                let hint = denial::withheld_variable(&self.shell.0, &request.command, &text);
                Err(ToolError::Failed(with_last_line(text, &(status + &hint.unwrap_or_default()))))
            }
            (Some(status), Some(reason)) => {
                Err(ToolError::Denied { output: with_last_line(text, &status), reason })
            }
        }
    }
}

const KILLED_PROCESSES: &str = "The command left processes running, and they were killed when it ended. \
    For work that must go on, use run_in_background.";

/// The command, and whether it is to run in the background.
fn parse(input: &Value) -> Result<(ShellCommand, bool), String> {
    let command = input["command"].as_str().filter(|command| !command.trim().is_empty());
    let command = command.ok_or("`command` must be a string that holds the command to run.")?;
    if command.contains('\0') {
        return Err("`command` holds a NUL character, which no shell accepts.".into());
    }
    if command.contains(MASK) {
        return Err(format!(
            "`command` holds {MASK}, which only stands for a secret. Let the command read the secret from its file, \
             and change such a file with Edit."
        ));
    }
    let in_background =
        ToolInput::new(input.clone()).and_then(|input| input.flag("run_in_background", false));
    let in_background = in_background.map_err(|error| error.to_string())?;
    let default = if in_background { DEFAULT_JOB_TIMEOUT_MS } else { DEFAULT_TIMEOUT_MS };
    let most = if in_background { MAX_JOB_TIMEOUT_MS } else { MAX_TIMEOUT_MS };
    let milliseconds = match &input["timeout"] {
        Value::Null => Some(0.0),
        Value::String(text) if text.trim().is_empty() => Some(0.0),
        Value::String(text) => text.trim().parse().ok(),
        other => other.as_f64(),
    };
    let milliseconds =
        milliseconds.filter(|number| *number >= 0.0).ok_or("`timeout` must be a number of milliseconds.")?;
    let milliseconds = match milliseconds.ceil() as u64 {
        0 => default,
        given => given.min(most),
    };
    Ok((ShellCommand::new(command, Duration::from_millis(milliseconds)), in_background))
}
