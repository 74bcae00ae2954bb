//! `bowline verify`: judges the files in this folder, or the work of any command. `wrap` judges through it too.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bowline_agent::OutsideAgent;
use bowline_contracts::{ALLOW_EXISTING, name_some};
use bowline_core::{Event, Secrets};
use bowline_runtime::internal::{
    BuilderExt, ModelChoice, Sandbox, SessionOptionsExt, Settings, TaskFile, is_own_child, parse_duration,
};
use bowline_runtime::{
    CancellationToken, EventKind, Outcome, Permissions, RuntimeBuilder, SessionOptions, Task,
};
use parking_lot::Mutex;
use tokio::process::Command;

use crate::flags::{CheckFlags, ModelFlags};
use crate::leftovers::Leftovers;
use crate::output::{json_to_stdout, warn};
use crate::report::ReportFlags;
use crate::run::{OutputFlags, TaskRun};
use crate::task_flags::Deliverables;
use crate::{Error, child, signals};

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 passed, 1 the command failed, 2 bad usage, 3 deliverables failed, 5 out of time, 130 \
                        interrupted. Only --review needs a model."
)]
pub struct Args {
    #[command(flatten)]
    judging: Judging,
    #[command(flatten)]
    model: ModelFlags,
    /// A command whose work is judged, and can be undone. Without one, the files are judged as they are
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

/// The flags with which another program's work is judged.
#[derive(clap::Args)]
pub struct Judging {
    #[command(flatten)]
    deliverables: Deliverables,
    #[command(flatten)]
    output: OutputFlags,
    /// The most time for the command and the checks together: seconds, or such as 90s, 10m, 1h
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    pub reports: ReportFlags,
    #[command(flatten)]
    checks: CheckFlags,
}

/// Makes the command line with which a program starts its work, or goes on with it after a correction.
pub trait Program: Send + Sync {
    /// The command, and the text for its standard input if it is not to have Bowline's.
    fn command<'a>(&self, correction: Option<&'a str>) -> (Command, Option<&'a str>);

    fn takes_corrections(&self) -> bool;
}

/// A command line that is run once, as it is.
struct Plain(Vec<OsString>);

impl Program for Plain {
    fn command<'a>(&self, _correction: Option<&'a str>) -> (Command, Option<&'a str>) {
        let mut words = self.0.iter();
        let mut command = Command::new(words.next().cloned().unwrap_or_default());
        command.args(words);
        (command, None)
    }

    fn takes_corrections(&self) -> bool {
        false
    }
}

struct ChildAgent {
    /// `None` if only a review of the files is wanted.
    program: Option<Box<dyn Program>>,
    /// With `--json`, standard output is kept for the events.
    prints_to_stderr: bool,
    remarks: Mutex<Vec<String>>,
    is_running: AtomicBool,
}

#[async_trait::async_trait]
impl OutsideAgent for ChildAgent {
    async fn run(&self, correction: Option<&str>, stop: &CancellationToken) -> io::Result<u8> {
        let Some(program) = &self.program else { return Ok(0) };
        let (mut command, input) = program.command(correction);
        // A `bowline` that the agent starts must not wait for this folder, nor speak for a person.
        command.env("BOWLINE_CHILD", "1");
        if self.prints_to_stderr {
            command.stdout(io::stderr());
        }
        let leftovers = Leftovers::watch()?;
        self.is_running.store(true, Ordering::Relaxed);
        let status = child::run(command, input, stop).await;
        self.is_running.store(false, Ordering::Relaxed);
        let stopped = Vec::from_iter(leftovers.stop().await?);
        self.remarks.lock().extend(
            (!stopped.is_empty())
                .then(|| format!("stopped what the command left running: {}", name_some(&stopped))),
        );
        status
    }

    fn remarks(&self) -> Vec<String> {
        self.remarks.lock().clone()
    }
}

pub async fn run(Args { judging, model, command }: Args) -> Result<u8, Error> {
    let reports = judging.reports.clone();
    let verifying = async {
        let Some(name) = command.first() else { return judging.judge(model.builder(), None).await };
        which::which(name)
            .map_err(|_| Error::usage(format!("{} is not a program, or not on the PATH", name.display())))?;
        let work = Work { line: command_line(&command), program: Box::new(Plain(command)) };
        judging.judge(model.builder(), Some(work)).await
    };
    reports.around(verifying).await
}

pub struct Work {
    /// The command as the person wrote it. It stands for the task in reports, and for the reviewer.
    pub line: String,
    pub program: Box<dyn Program>,
}

pub fn command_line(words: &[OsString]) -> String {
    let quoted = |word: &OsString| {
        let word = word.to_string_lossy();
        let is_plain = !word.is_empty()
            && word.chars().all(|letter| letter.is_alphanumeric() || "_-./=:,".contains(letter));
        if is_plain { word.into_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
    };
    let secrets = Secrets::default();
    let assignments = words.iter().filter_map(|word| word.to_str()?.split_once('='));
    secrets.learn_variables(assignments.map(|(name, value)| {
        (name.trim_start_matches('-').replace('-', "_").to_uppercase(), value.to_owned())
    }));
    let mut line = words.iter().map(quoted).collect::<Vec<_>>().join(" ");
    secrets.redact(&mut line);
    line
}

impl Judging {
    /// Whether any flag asks for a verdict.
    pub fn is_wanted(&self) -> bool {
        !self.deliverables.is_empty()
            || self.reports.is_wanted()
            || self.output.json
            || self.timeout.is_some()
    }

    /// Runs the work if there is any, judges it, and returns the exit status.
    pub async fn judge(self, builder: RuntimeBuilder, work: Option<Work>) -> Result<u8, Error> {
        let Self { deliverables, output, timeout, reports, checks } = self;
        let workspace = crate::workspace()?;
        let builder = checks.apply_to(builder);
        let mut settings = builder.settings()?;
        let file = deliverables.add_to(TaskFile::default(), &settings, &workspace)?;
        let mut task = task_for(&deliverables, file, work.as_ref())?;
        task.limits.time = timeout;
        reports.ensure_apart_from(&task, &workspace)?;
        let remark = confine_if_possible(&mut settings, &task, work.is_some());
        let review = &task.requirements.review;
        if work.is_none() && review.criteria.is_empty() {
            let cancel = signals::abort_on_interrupt()?;
            let stop = cancel.child_token();
            if let Some(time) = timeout {
                let stop = stop.clone();
                tokio::spawn(async move {
                    tokio::time::sleep(time).await;
                    stop.cancel();
                });
            }
            let mut report = settings.verify(&workspace, task.requirements, &stop).await?;
            if report.outcome == Outcome::Aborted && !cancel.is_cancelled() {
                report.outcome = Outcome::LimitReached;
                report.reason = Some("the time ran out".to_owned());
            }
            report.remarks.extend(remark);
            if output.json {
                json_to_stdout(&Event::progress(EventKind::TurnFinished(Box::new(report.clone()))))?;
            }
            output.print_summary(&report);
            reports.write("Judge the files as they are", &report, &[])?;
            return Ok(report.outcome.exit_code());
        }

        if review.criteria.is_empty() {
            settings.model_choice = Some(ModelChoice::Unused);
        } else if settings.model_choice.is_none() {
            settings.model_choice = review.model.clone().map(ModelChoice::Named);
        }
        if settings.model_choice.is_none()
            && let Err(cause) = settings.choose_model().await
        {
            return Err(Error::usage(format!(
                "--review needs a model, which --review-model can name: {cause}"
            )));
        }
        let runtime = builder.build_with(settings).await?;
        // Ctrl-C is an ordinary key to an interactive client.
        let may_be_interactive = io::stdin().is_terminal() && task.limits.corrections == Some(0);
        let worker =
            work.as_ref().and_then(|work| work.line.split(' ').next()).unwrap_or("review").to_owned();
        let agent = Arc::new(ChildAgent {
            program: work.map(|work| work.program),
            prints_to_stderr: output.json,
            remarks: Mutex::new(Vec::from_iter(remark)),
            is_running: false.into(),
        });
        let watched = agent.clone();
        let abort = signals::abort_on_interrupt_unless(move || {
            may_be_interactive && watched.is_running.load(Ordering::Relaxed)
        })?;
        let options = SessionOptions::new(&workspace).outside_agent(agent);
        let report = TaskRun { runtime: &runtime, worker: &worker, output }
            .run(options, None, task.abort_on(&abort))
            .await?;
        reports.write_for_turn(&runtime, &report).await?;
        Ok(report.outcome.exit_code())
    }
}

fn task_for(deliverables: &Deliverables, mut file: TaskFile, work: Option<&Work>) -> Result<Task, Error> {
    if work.is_none() && file.judges_nothing() {
        return Err(Error::usage(
            "say what to judge, as in: bowline verify --expect report.xlsx --check pytest",
        ));
    }
    if file.output_schema.is_some() {
        return Err(Error::usage(
            "outputSchema judges the answer of Bowline's own model; have the command write a file",
        ));
    }
    if work.is_some() && !file.hide.is_empty() {
        warn("nothing can be hidden from a command that Bowline does not confine");
    }
    file.hide.clear();
    file.prompt = Some(work.map_or("Judge the files as they are".to_owned(), |work| work.line.clone()));
    let mut task = deliverables.task_of(file);
    task.requirements.attempts = Default::default();
    task.limits.corrections = (!work.is_some_and(|work| work.program.takes_corrections())).then_some(0);
    if work.is_none() {
        if task.requirements.must_fail_first || deliverables.has_branch() {
            return Err(Error::usage("--must-fail-first and --branch need a command, after --"));
        }
        // With no command there is no start, so nothing is stale and nobody is there to hide a check from.
        for contract in &mut task.requirements.contracts {
            contract.options.insert(ALLOW_EXISTING.to_owned(), true.into());
        }
        task.requirements.checks.iter_mut().for_each(|check| check.is_hidden = false);
    }
    Ok(task)
}

/// Lets a person's own checks run on a machine that has no sandbox. Returns what the report must say if they run unconfined.
fn confine_if_possible(settings: &mut Settings, task: &Task, has_command: bool) -> Option<String> {
    let config = &mut settings.config;
    // `ask` and `read-only` are rules for Bowline's own model. A check must be able to build.
    if config.permissions != Permissions::Full {
        config.permissions = Permissions::Workspace;
    }
    let requirements = &task.requirements;
    let runs_commands = !requirements.checks.is_empty()
        || requirements.contracts.iter().any(|contract| !contract.validator_ids.is_empty());
    // Around a command, git is asked about commits and deleted files.
    if !(runs_commands || has_command)
        || config.permissions == Permissions::Full
        || config.sandbox == Sandbox::External
        || is_own_child()
    {
        return None;
    }
    let status = bowline_tools::sandbox_status();
    if status.available {
        return None;
    }
    config.sandbox = Sandbox::External;
    runs_commands
        .then(|| format!("the checks ran unconfined, because this machine has no sandbox: {}", status.detail))
}
