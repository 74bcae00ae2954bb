//! The trait through which checks and validators run commands, in the same sandbox as the model's shell.

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

/// Runs commands in the workspace.
#[async_trait]
pub trait Shell: Send + Sync {
    /// Runs the command to its end. Its processes are gone when this returns or is dropped.
    async fn run(&self, command: ShellCommand, cancel: &CancellationToken)
    -> Result<ShellOutput, ShellError>;

    /// Kills any running command that has created a protected file, and moves that file away. Call this
    /// before running anything outside the sandbox, such as a hook, which might otherwise execute the file.
    async fn stop_violating_commands(&self) {}

    /// Whether commands run in Bowline's own sandbox. Only then can files be hidden from them.
    fn is_confined(&self) -> bool {
        false
    }

    /// Whether commands can download packages.
    fn has_network(&self) -> bool {
        true
    }

    /// Sets the absolute paths that the session's tools must not change, in place of any that were set before.
    fn set_read_only(&self, _paths: Vec<PathBuf>) {}

    /// Sets the absolute paths that the session's tools must not see, in place of any that were set before.
    fn set_hidden(&self, _paths: Vec<PathBuf>) {}
}

/// A command line, with its input and time limit.
#[derive(Clone, Debug)]
pub struct ShellCommand {
    pub command: String,
    /// Variables to add to the shell's usual environment.
    pub env: Vec<(String, String)>,
    pub stdin: Vec<u8>,
    pub timeout: Duration,
    /// Set for a command that judges the model's work. It gets a temporary folder that the model has not touched.
    pub check: Option<CheckMode>,
}

/// What a command that judges sees.
#[derive(Clone, Debug, Default)]
pub struct CheckMode {
    /// What it finds at the workspace's path, in place of the workspace.
    pub view: Option<WorkspaceView>,
    pub sees_hidden: bool,
    /// Whether it may write to a repository outside the workspace. Only Bowline's own git commands do.
    pub may_commit: bool,
}

/// A private stand-in for the workspace.
#[derive(Clone, Debug)]
pub enum WorkspaceView {
    /// The folders of a Linux overlay on the workspace. It needs the sandbox.
    Overlay { upper: PathBuf, work: PathBuf },
    /// A copy of the workspace. Without the sandbox, a command runs at the copy's own path.
    Copy(PathBuf),
}

impl ShellCommand {
    pub fn new(command: impl Into<String>, timeout: Duration) -> Self {
        Self { command: command.into(), env: Vec::new(), stdin: Vec::new(), timeout, check: None }
    }
}

/// How a command ended, and what it printed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShellOutput {
    pub exit: ShellExit,
    /// Standard output and standard error, in the order in which they were written. If there is too much, the
    /// middle is left out.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShellExit {
    Code(i32),
    Signal(i32),
    TimedOut,
    Cancelled,
}

/// The command never started.
#[derive(Debug, thiserror::Error)]
pub enum ShellError {
    /// There is no sandbox, and running without one was not allowed. The text says how to allow it.
    #[error("{0}")]
    Refused(String),
    #[error("the shell could not start: {0}")]
    Spawn(#[from] std::io::Error),
}
