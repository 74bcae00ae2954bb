//! Runs command lines under a policy, for the Bash tool and for checks.

mod bash;
mod denial;
mod output;

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use async_trait::async_trait;
pub(crate) use bash::Bash;
use bowline_agent::{CancellationToken, Shell, ShellCommand, ShellError, ShellExit, ShellOutput};
use output::Collector;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;

use crate::process::{KILL_WAIT, Supervised, scrubbed_command};
use crate::{Policy, sandbox_status};

/// Linux passes at most 128 KiB in one argument.
const MAX_COMMAND_BYTES: usize = 127 << 10;

#[derive(Clone)]
pub(crate) struct PolicyShell(pub(crate) Arc<Policy>);

/// How a command would run.
enum Footing {
    Sandboxed,
    Unconfined,
    /// It should be sandboxed and cannot be. The text says why, and what to do.
    NoSandbox(String),
}

struct Finished {
    output: ShellOutput,
    /// Says which protected paths the command made and lost.
    reverted: Option<String>,
}

impl PolicyShell {
    fn footing(&self) -> Footing {
        if !self.0.wants_sandbox() {
            return Footing::Unconfined;
        }
        let status = sandbox_status();
        if status.available {
            return Footing::Sandboxed;
        }
        Footing::NoSandbox(format!(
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
                reverted: None,
            });
        }
        if request.command.len() > MAX_COMMAND_BYTES {
            let limit = MAX_COMMAND_BYTES >> 10;
            return Err(io::Error::other(format!(
                "the command is over {limit} KiB; write it to a file and run that"
            )));
        }
        let policy = &self.0;
        if !policy.workspace().is_dir() {
            return Err(io::Error::other(format!("the workspace {} is gone", policy.workspace().display())));
        }
        let mut command = scrubbed_command(interpreter(), &policy.options);
        let (reader, writer) = io::pipe()?;
        let mut collector = Collector::new(reader)?;
        command
            .arg("-c")
            .arg("--")
            .arg(&request.command)
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer);
        let mut input = None;
        if !request.stdin.is_empty() {
            let (reader, writer) = io::pipe()?;
            command.stdin(reader);
            input = Some(pipe::Sender::from_owned_fd(writer.into())?);
        }
        // Declared before the child, so that a dropped call kills first and reviews second.
        let (confinement, review) = sandboxed
            .then(|| policy.sandbox.confine(policy, &request.command, &mut command))
            .transpose()?
            .unzip();
        command.envs(request.env.iter().cloned());
        let mut child = Supervised::spawn(command, confinement)?;

        let feed = async {
            if let Some(mut input) = input {
                // The command need not read it.
                _ = input.write_all(&request.stdin).await;
            }
        };
        let exchange = async {
            tokio::join!(feed, collector.read_to_end());
            std::future::pending().await
        };
        let exit = tokio::select! {
            status = child.wait() => {
                let status = status?;
                status.code().map_or_else(|| ShellExit::Signal(status.signal().unwrap_or(0)), ShellExit::Code)
            }
            () = tokio::time::sleep(request.timeout) => ShellExit::TimedOut,
            () = cancel.cancelled() => ShellExit::Cancelled,
            never = exchange => never,
        };
        child.kill();
        _ = tokio::time::timeout(KILL_WAIT, child.wait()).await;
        drop(child);
        let notes = review.map(|review| review.finish()).unwrap_or_default();
        Ok(Finished {
            output: ShellOutput { exit, text: collector.finish() },
            reverted: denial::reverted(&notes),
        })
    }
}

#[async_trait]
impl Shell for PolicyShell {
    async fn run(
        &self,
        command: ShellCommand,
        cancel: &CancellationToken,
    ) -> Result<ShellOutput, ShellError> {
        let sandboxed = match self.footing() {
            Footing::Sandboxed => true,
            Footing::Unconfined => false,
            Footing::NoSandbox(reason) => return Err(ShellError::Refused(reason)),
        };
        let finished = self.execute(&command, sandboxed, cancel).await?;
        let denial = sandboxed.then(|| denial::explain(&self.0, &command.command, &finished)).flatten();
        let mut output = finished.output;
        if let Some(denial) = denial {
            output.text = with_last_line(output.text, &denial);
        }
        Ok(output)
    }
}

/// Never looked up in `PATH`, which may lead into the workspace.
fn interpreter() -> &'static str {
    let places = ["/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash", "/run/current-system/sw/bin/bash"];
    places.into_iter().find(|place| Path::new(place).exists()).unwrap_or("/bin/sh")
}

fn with_last_line(mut text: String, line: &str) -> String {
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    text + line
}

/// The words of a command or message that look like paths.
pub(crate) fn path_words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|letter: char| letter.is_whitespace() || "'\"`‘’:;,=<>|&()[]".contains(letter));
    words.filter(|word| word.contains('/') || word.starts_with('.'))
}
