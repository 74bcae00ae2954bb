//! `bowline run`: runs one task in the current folder, and reports its progress and its outcome.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use bowline_runtime::internal::{BuilderExt, RuntimeExt, SessionExt};
use bowline_runtime::{EventKind, Runtime, SessionOptions, Task, TurnReport};

use crate::approve::TerminalApprover;
use crate::flags::RuntimeFlags;
use crate::output::{json_to_stdout, paint, printable, text_to_stdout, to_stderr};
use crate::progress::Progress;
use crate::prompt_input::{self, read_piped_prompt, with_piped_input};
use crate::report::ReportFlags;
use crate::sessions::sessions_in;
use crate::task_flags::TaskFlags;
use crate::{Error, signals, summary};

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 completed, 1 failed, 2 bad usage, 3 deliverables failed, 4 blocked, \
                        5 limit reached, 6 gave up, 130 aborted.")]
pub struct Args {
    /// What to do. Piped input is added to it, and `-` reads all of it from there. Leave it out to go on with a
    /// turn that was cut short
    prompt: Option<OsString>,
    #[command(flatten)]
    session: SessionFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    task: TaskFlags,
    /// Drop the contracts and checks that the session's earlier turns did not meet
    #[arg(long, help_heading = "Deliverables")]
    drop_contracts: bool,
    /// Work on a private copy, which reaches this folder only if the task completes
    #[arg(long, help_heading = "Deliverables")]
    isolate: bool,
    #[command(flatten)]
    runtime: RuntimeFlags,
    #[command(flatten)]
    reports: ReportFlags,
}

#[derive(clap::Args)]
pub struct SessionFlags {
    /// Create or resume the session with this name
    #[arg(long, short, value_name = "NAME")]
    session: Option<String>,
    /// Resume this folder's latest session
    #[arg(long = "continue", short = 'c', conflicts_with = "session")]
    latest: bool,
}

impl SessionFlags {
    /// The name or id of the session to open, or `None` for a new session without a name.
    pub async fn name(self, runtime: &Runtime, workspace: &Path) -> Result<Option<String>, Error> {
        if !self.latest {
            return Ok(self.session);
        }
        let latest = sessions_in(&**runtime.store(), workspace, 1)
            .await?
            .first()
            .map(|session| session.label().to_owned());
        let not_found = || Error::Usage(format!("--continue found no session in {}", workspace.display()));
        latest.ok_or_else(not_found).map(Some)
    }
}

#[derive(Clone, Copy, clap::Args)]
pub struct OutputFlags {
    /// Print one JSON event per line, in place of the answer
    #[arg(long)]
    pub json: bool,
    /// Show no progress, and a summary only if something is wrong
    #[arg(long, short)]
    pub quiet: bool,
}

pub async fn run(args: Args) -> Result<u8, Error> {
    let reports = args.reports.clone();
    reports.around(run_and_report(args)).await
}

async fn run_and_report(args: Args) -> Result<u8, Error> {
    let workspace = crate::workspace()?;
    let has_model_flag = args.runtime.names_model();
    let builder = args.runtime.builder();
    let mut settings = builder.settings()?;
    let mut file = args.task.load(&mut settings, has_model_flag, &workspace)?;
    let argument = args.prompt.as_deref().map(prompt_input::argument_text);
    let reads_all_input = argument.as_deref() == Some("-");
    file.prompt = argument.or(file.prompt).filter(|_| !reads_all_input);
    if args.task.has_placeholders() {
        file = file.filled(&args.task.values())?;
    }
    let resumes = args.session.latest || args.session.session.is_some();
    file.prompt = match file.prompt {
        Some(prompt) => Some(with_piped_input(&prompt)?),
        None if reads_all_input => Some(read_piped_prompt()?),
        None if resumes => None,
        None if io::stdin().is_terminal() => {
            return Err(Error::usage(
                "say what to do, as in: bowline run \"Summarise notes.txt\" --expect summary.md",
            ));
        }
        None => Some(read_piped_prompt()?),
    };
    let mut task = args.task.task_of(file);
    task.requirements.drops_earlier = args.drop_contracts;
    args.reports.ensure_apart_from(&task, &workspace)?;
    let runtime = builder.build_with(settings).await?;

    let name = args.session.name(&runtime, &workspace).await?;
    let options = SessionOptions::new(&workspace);
    let options =
        if args.isolate || task.requirements.attempts.limit() > 1 { options.isolate() } else { options };
    let run = TaskRun { runtime: &runtime, worker: runtime.model().id(), output: args.output };
    let report = run.run(options, name, task.abort_on(&signals::abort_on_interrupt()?)).await?;
    args.reports.write_for_turn(&runtime, &report).await?;
    Ok(report.outcome.exit_code())
}

/// A line of `--json`. The line that starts the turn names the session, so that a script can resume it even if this
/// process is killed.
#[derive(serde::Serialize)]
struct JsonEvent<'a> {
    #[serde(flatten)]
    event: &'a bowline_core::Event,
    #[serde(skip_serializing_if = "Option::is_none")]
    session: Option<&'a String>,
}

/// One task, run with its progress and its outcome shown.
pub struct TaskRun<'a> {
    pub runtime: &'a Runtime,
    /// The name of the model or the program that does the work.
    pub worker: &'a str,
    pub output: OutputFlags,
}

impl TaskRun<'_> {
    /// Opens a session, runs the task in it, and closes it.
    pub async fn run(
        &self,
        options: SessionOptions,
        name: Option<String>,
        task: Task,
    ) -> Result<TurnReport, Error> {
        let Self { runtime, worker, output } = *self;
        let wants_json_answer = task.requirements.output_schema.is_some();
        let progress = Arc::new(Progress::new());
        let observed_progress = progress.clone();
        let session_id = Arc::new(OnceLock::new());
        let observed_id = session_id.clone();
        let has_finished = AtomicBool::new(false);
        let mut options =
            options.without_wake_ups().approver(TerminalApprover(progress.clone())).on_event(move |event| {
                // `turn_finished` must be the last line, so events from closing the session are not printed.
                if output.json
                    && !has_finished
                        .fetch_or(matches!(event.kind, EventKind::TurnFinished(_)), Ordering::Relaxed)
                {
                    let is_start =
                        matches!(event.kind, EventKind::TurnStarted { .. } | EventKind::TurnResumed { .. });
                    let event = &JsonEvent { event, session: observed_id.get().filter(|_| is_start) };
                    // A closed or full standard output must not stop the turn. The session's log has the event.
                    if let Err(error) = json_to_stdout(event) {
                        tracing::warn!(%error, "could not print an event");
                    }
                }
                if !output.quiet {
                    observed_progress.show(event);
                }
            });
        if let Some(name) = &name {
            options = options.name(name);
        }
        let session = runtime.session(options).await?;
        let id = session_id.get_or_init(|| session.id().to_owned()).clone();
        let is_new = session.is_new();
        if !output.quiet {
            let heading = format!("{} · session {}", worker, name.as_deref().unwrap_or(&id));
            progress.print_line(&paint(printable(&heading)).dim().to_string());
        }
        for warning in session.warnings() {
            progress.warn(warning);
        }

        let finished = session.run(task).await;
        progress.clear_status();
        session.close().await;
        if finished.is_err() && is_new {
            // A refused task leaves no empty session behind. Its own error is the one to report.
            if let Err(error) = runtime.delete_session(&id).await {
                tracing::warn!(session = id, %error, "could not delete the session of a refused task");
            }
        }
        let report = finished?;
        match &report.output {
            _ if output.json => {}
            Some(value) => json_to_stdout(value)?,
            None if wants_json_answer || report.answer.trim().is_empty() => {}
            None => text_to_stdout(report.answer.trim_end())?,
        }
        output.print_summary(&report);
        Ok(report)
    }
}

impl OutputFlags {
    pub fn print_summary(self, report: &TurnReport) {
        if !self.quiet || summary::needs_attention(report) {
            summary::closing(report).iter().for_each(|line| to_stderr(line));
        }
    }
}
