//! One shell command, from its start to the review that follows it.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use bowline_core::{CancellationToken, ShellCommand, ShellExit, ShellOutput, WorkspaceView};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;

use crate::output::{Collector, UnreadOutput};
use crate::platform::{Review, Watchdog};
use crate::process::{KILL_WAIT, Supervised};
use crate::{Environment, Sandbox};

/// Linux passes at most 128 KiB in one argument.
const MAX_COMMAND_BYTES: usize = 127 << 10;

/// A shell command that has started. Dropping it kills the command and all that it started.
pub struct Running {
    /// Declared before `review`, so that on drop the command is killed before its work is reviewed.
    child: Supervised,
    review: Option<Review>,
    watchdog: Watchdog,
    collector: Collector,
    input: Option<pipe::Sender>,
}

/// A command whose processes are all dead.
pub struct Finished {
    pub output: ShellOutput,
    /// For each protected path that the command created or tried to change, a note that says what became of it.
    pub quarantined: Vec<String>,
    /// The protected files that git could not change, and that have since been checked out for it.
    pub checked_out: Vec<PathBuf>,
    /// Whether [`stop_violating_commands`](crate::stop_violating_commands) ended the command.
    pub was_stopped: bool,
    /// Which limit or change ended it, if one did. The output ends with this sentence too.
    pub stop_cause: Option<String>,
    /// Whether it left processes running, as `&` does. They were killed when it ended.
    pub left_processes: bool,
}

impl Running {
    /// Starts `request` in `sandbox`, or unconfined if that is `None`.
    ///
    /// Variables are set in this order, and later ones win: `environment`, `exports`, the sandbox's own (`TMPDIR`
    /// and the package caches), and the request's.
    pub fn start(
        request: &ShellCommand,
        environment: &Environment,
        exports: &[(String, String)],
        sandbox: Option<&Sandbox>,
    ) -> io::Result<Self> {
        if request.command.len() > MAX_COMMAND_BYTES {
            let limit = MAX_COMMAND_BYTES >> 10;
            return Err(io::Error::other(format!(
                "the command is over {limit} KiB; write it to a file and run that"
            )));
        }
        if !environment.workspace.is_dir() {
            return Err(io::Error::other(format!(
                "the workspace {} is gone",
                environment.workspace.display()
            )));
        }
        let mut command = environment.command(interpreter());
        command.envs(crate::environment::UNATTENDED.iter().copied());
        command.envs(exports.iter().cloned());
        let mut script = request.command.clone();
        if let (None, Some(view)) = (sandbox, request.check.as_ref().and_then(|check| check.view.as_ref())) {
            // Only the sandbox can show a view at the workspace's path.
            let WorkspaceView::Copy(copy) = view else { return Err(io::ErrorKind::Unsupported.into()) };
            command.current_dir(copy).env("PWD", copy);
            script = script.replace(&*environment.workspace.to_string_lossy(), &copy.to_string_lossy());
        }
        let (reader, writer) = io::pipe()?;
        let collector = Collector::new(reader, environment.decode)?;
        command
            .arg("-c")
            .arg("--")
            .arg(script)
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer);
        let mut input = None;
        if !request.stdin.is_empty() {
            let (reader, writer) = io::pipe()?;
            command.stdin(reader);
            input = Some(pipe::Sender::from_owned_fd(writer.into())?);
        }
        let (confinement, review) =
            sandbox.map(|sandbox| sandbox.confine(request, &mut command)).transpose()?.unzip();
        command.envs(request.env.iter().cloned());
        let child = Supervised::spawn_with(command, confinement)?;
        let watchdog = Watchdog::new(child.supervisor_id(), environment.limits, review.as_ref());
        Ok(Self { child, watchdog, review, collector, input })
    }

    /// A handle for reading the output while the command runs.
    pub fn output(&self) -> UnreadOutput {
        self.collector.unread()
    }

    /// Waits until the command ends, times out or is cancelled. Then kills what is left of it, and reviews
    /// it.
    pub async fn finish(
        mut self,
        request: &ShellCommand,
        cancel: &CancellationToken,
    ) -> io::Result<Finished> {
        let stop = self.review.as_ref().map(Review::stop_token).unwrap_or_default();
        let feed = async {
            if let Some(mut input) = self.input.take() {
                // The write fails if the command does not read its input, which it is free not to do.
                _ = input.write_all(&request.stdin).await;
            }
        };
        let exchange = async {
            tokio::join!(feed, self.collector.read_to_end());
            std::future::pending().await
        };
        let mut excess = None;
        let mut left_processes = false;
        let mut exit = tokio::select! {
            ended = self.child.wait_for_all() => {
                let status;
                (status, left_processes) = ended?;
                status.code().map_or_else(|| ShellExit::Signal(status.signal().unwrap_or(0)), ShellExit::Code)
            }
            () = tokio::time::sleep(request.timeout) => ShellExit::TimedOut,
            () = cancel.cancelled() => ShellExit::Cancelled,
            () = stop.cancelled() => ShellExit::Cancelled,
            cause = self.watchdog.clone().wait_for_excess() => {
                excess = Some(cause);
                ShellExit::Signal(libc::SIGKILL)
            }
            never = exchange => never,
        };
        if let Some(step) = self.child.failed_step.take() {
            excess = Some(format!(
                "Stopped, because a protected path was removed or replaced, and {step} failed. Run it again."
            ));
        }
        self.child.kill();
        if tokio::time::timeout(KILL_WAIT, self.child.wait()).await.is_err() {
            tracing::warn!(waited = ?KILL_WAIT, "a killed command has not ended");
        }
        drop(self.child);
        let mut text = self.collector.finish();
        let stop_cause = self.watchdog.trim_tmp().or(excess);
        if let Some(cause) = &stop_cause {
            text += &format!("\n{cause}");
            if exit == ShellExit::Code(0) {
                exit = ShellExit::Code(1);
            }
        }
        for complaint in self.review.iter().map(Review::git_complaints).collect::<String>().lines() {
            if !text.contains(complaint) {
                text += &format!("\n{complaint}");
            }
        }
        let (quarantined, checked_out) = self.review.map(|review| review.finish(&text)).unwrap_or_default();
        if !checked_out.is_empty() {
            text += &format!(
                "\nThe sandbox kept git from changing {checked_out:?}. They have now been checked out."
            );
        }
        let was_stopped = stop.is_cancelled();
        Ok(Finished {
            output: ShellOutput { exit, text },
            quarantined,
            checked_out,
            was_stopped,
            stop_cause,
            left_processes,
        })
    }
}

/// The path of the shell. It is never looked up in `PATH`, which may lead into the workspace.
pub fn interpreter() -> &'static str {
    let places = ["/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash", "/run/current-system/sw/bin/bash"];
    places.into_iter().find(|place| Path::new(place).exists()).unwrap_or("/bin/sh")
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::Profile;

    /// The tests of `bowline-tools` cover confinement in depth, with the profiles that real sessions have.
    #[tokio::test]
    async fn a_profile_is_enough_to_confine_a_command() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let workspace = root.join("work");
        std::fs::create_dir(&workspace).unwrap();
        let sandbox = Sandbox::new(Profile {
            workspace: workspace.clone(),
            roots: vec![workspace.clone()],
            allow_write: true,
            protected: vec![workspace.join("protected")],
            cache_dir: root.join("cache"),
            ..Profile::default()
        });
        let environment = Environment { workspace: workspace.clone(), ..Environment::default() };
        let request = ShellCommand::new("touch inside protected ../outside", Duration::from_secs(60));
        let running = Running::start(&request, &environment, &[], Some(&sandbox)).unwrap();
        let finished = running.finish(&request, &CancellationToken::new()).await.unwrap();
        assert_eq!(finished.output.exit, ShellExit::Code(1), "{}", finished.output.text);
        assert_eq!(finished.quarantined.len(), 1);
        assert!(workspace.join("inside").exists());
        assert!(!workspace.join("protected").exists());
        assert!(!root.join("outside").exists());
    }
}
