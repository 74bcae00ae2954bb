//! Runs command lines under a policy, for the Bash tool and for checks.

mod bash;
mod denial;
mod domain_proxy;
mod installed;
mod job_tools;
mod jobs;
mod local_ports;
mod messages;
mod setup;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
pub(crate) use bash::Bash;
use bowline_core::{CancellationToken, Shell, ShellCommand, ShellError, ShellExit, ShellOutput};
use bowline_sandbox::{Finished, Running, SandboxStatus};
pub use installed::describe_installed;
pub(crate) use job_tools::JobTool;
pub(crate) use jobs::Jobs;
pub use jobs::LostJobs;
use messages::with_last_line;
pub(crate) use setup::ShellSetup;

use crate::Policy;

/// Runs commands in the sandbox, unless the policy turns that off.
#[derive(Clone)]
pub(crate) struct PolicyShell(pub(crate) Arc<Policy>);

/// How a command would run.
enum Confinement {
    Sandboxed,
    Unconfined,
    /// The command should be sandboxed, but this machine cannot do it. The text says why, and what to do.
    Unavailable(String),
}

/// Whether commands can be confined on this machine. If they cannot, the fix also names the flags that let them
/// run anyway.
pub fn sandbox_status() -> SandboxStatus {
    let mut status = bowline_sandbox::probe();
    if !status.available {
        let remedy = status.fix.as_deref().unwrap_or("approve each command");
        status.fix = Some(format!(
            "{remedy}; or pass --sandbox external if a container or virtual machine confines Bowline, \
             or --permissions full to run commands unconfined"
        ));
    }
    status
}

/// Starts a command that the model chose or can influence.
fn start(policy: &Policy, request: &ShellCommand, sandboxed: bool) -> io::Result<Running> {
    policy.learn_project_secrets();
    policy.learn_secrets_named_by(&request.command);
    policy.learn_private_keys_named_by(&request.command);
    if sandboxed {
        let closed = policy.closed_paths().map_err(io::Error::other)?;
        policy.learn_closed_history(&closed.unreadable);
        policy.sandbox.close(closed);
    } else {
        policy.learn_closed_history(&[]);
    }
    let mut exports = policy.exports().clone();
    exports.extend(policy.shell_setup.variables(policy, sandboxed)?);
    Running::start(request, &policy.command_environment(), &exports, sandboxed.then_some(&policy.sandbox))
}

impl PolicyShell {
    fn confinement(&self) -> Confinement {
        if !self.0.wants_sandbox() {
            return Confinement::Unconfined;
        }
        let status = sandbox_status();
        if status.available {
            return Confinement::Sandboxed;
        }
        Confinement::Unavailable(format!(
            "commands cannot be sandboxed: {}. To fix it, {}",
            status.detail,
            status.fix.unwrap_or_default()
        ))
    }

    async fn execute(
        &self,
        request: &ShellCommand,
        sandboxed: bool,
        cancel: &CancellationToken,
    ) -> io::Result<Finished> {
        if cancel.is_cancelled() {
            return Ok(Finished {
                output: ShellOutput { exit: ShellExit::Cancelled, text: String::new() },
                quarantined: Vec::new(),
                checked_out: Vec::new(),
                was_stopped: false,
                stop_cause: None,
                left_processes: false,
            });
        }
        let mut finished = start(&self.0, request, sandboxed)?.finish(request, cancel).await?;
        finished.output.text = self.0.without_closed_history(&request.command, finished.output.text);
        // The command may have made a file of secrets, and printed it.
        self.0.learn_project_secrets();
        self.0.learn_secrets_named_by(&finished.output.text);
        Ok(finished)
    }
}

#[async_trait]
impl Shell for PolicyShell {
    async fn run(
        &self,
        command: ShellCommand,
        cancel: &CancellationToken,
    ) -> Result<ShellOutput, ShellError> {
        let sandboxed = match self.confinement() {
            Confinement::Sandboxed => true,
            Confinement::Unconfined => false,
            Confinement::Unavailable(reason) => return Err(ShellError::Refused(reason)),
        };
        let finished = self.execute(&command, sandboxed, cancel).await?;
        let denial = if sandboxed { denial::explain(&self.0, &command.command, &finished) } else { None };
        let mut output = finished.output;
        if let Some(denial) = denial {
            output.text = with_last_line(output.text, &denial);
        }
        Ok(output)
    }

    async fn stop_violating_commands(&self) {
        crate::stop_violating_commands(self.0.workspace()).await;
    }

    fn is_confined(&self) -> bool {
        matches!(self.confinement(), Confinement::Sandboxed)
    }

    fn has_network(&self) -> bool {
        self.0.options.allow_net || self.0.sandbox.profile().has_proxy || !self.0.wants_sandbox()
    }

    fn set_read_only(&self, paths: Vec<PathBuf>) {
        self.0.sandbox.profile().restrictions.lock().read_only = paths;
    }

    fn set_hidden(&self, paths: Vec<PathBuf>) {
        self.0.sandbox.profile().restrictions.lock().hidden = paths;
    }
}

struct UnconfinedShell(PolicyShell);

#[async_trait]
impl Shell for UnconfinedShell {
    async fn run(
        &self,
        command: ShellCommand,
        cancel: &CancellationToken,
    ) -> Result<ShellOutput, ShellError> {
        self.0.stop_violating_commands().await;
        let policy = &self.0.0;
        let exports = policy.exports().clone();
        let running = Running::start(&command, &policy.environment(), &exports, None)?;
        Ok(running.finish(&command, cancel).await?.output)
    }
}

/// A shell that runs commands outside the sandbox, though without keys. It must never be given text that the
/// model chose.
pub fn unconfined_shell(policy: Arc<Policy>) -> Arc<dyn Shell> {
    Arc::new(UnconfinedShell(PolicyShell(policy)))
}
