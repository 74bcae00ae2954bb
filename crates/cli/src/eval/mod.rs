//! `bowline eval`: measures whether the person's own model works as well with projection, and what it then costs.
//!
//! A [`Plan`] runs each generated task (`tasks`) under each setting as one `trial`, and `report` compares them. The other
//! suite, which measures what checks and corrections bring, is in `verdicts`.

mod page_tool;
mod report;
mod statistics;
mod tasks;
mod trial;
mod verdicts;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use bowline_model::Model;
use bowline_runtime::internal::{BuilderExt, Home, StoreLocation};
use bowline_runtime::{Outcome, Usage};
use clap::ValueEnum;

use self::report::Report;
use self::tasks::{MIN_NOTE_BYTES, PAGE_BYTES, PAGES, TaskKind};
use self::trial::{MAX_STEPS, Metrics, Setting, Trial, TrialRunner, Verdict};
use crate::flags::ModelFlags;
use crate::output::{counted, dollars, json_to_stdout, printable, to_stderr};
use crate::{Error, signals};

const DEFAULT_CEILING_USD: f64 = 10.0;
const MAX_REPEATS: i64 = 100;
/// This is lower than the usual four, because lists of codes make more tokens than prose does.
const BYTES_PER_TOKEN: usize = 3;
/// The rough size of the instructions, the tools and the prompt together.
const PREAMBLE_BYTES: usize = 2400;
/// The rough size of one reply.
const REPLY_BYTES: usize = 150;

#[derive(clap::Args)]
#[command(
    mut_arg("fallback_model", |flag| flag.hide(true).value_parser(|_: &str| Err::<String, _>("eval measures one model"))),
    after_help = "Exit status: 0 every run was judged, whatever the verdicts; 1 a run ended in an error, or you \
                  declined; 2 bad usage; 5 the ceiling was reached; 130 interrupted."
)]
pub struct Args {
    /// What to measure [default: projection, or verdicts with --tasks or --escalate]
    #[arg(long, value_enum, ignore_case = true)]
    suite: Option<Suite>,
    /// A folder of your own tasks with hidden checks, in place of the built-in ones
    #[arg(long, value_name = "DIR")]
    tasks: Option<PathBuf>,
    /// Also measure later attempts on this model or effort; repeatable
    #[arg(long, value_name = "MODEL")]
    escalate: Vec<String>,
    /// Run only this task; repeatable [default: all]
    #[arg(long, value_enum, ignore_case = true, value_name = "NAME")]
    task: Vec<TaskKind>,
    /// Measure the lean policy too
    #[arg(long)]
    lean: bool,
    /// How many times to run each task, with new contents each time
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=MAX_REPEATS))]
    repeats: u32,
    /// The seed for the tasks' random contents. Each repeat uses the next number
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u32,
    /// Send no further request once all runs together have cost this many US dollars [default: 10]
    #[arg(long, value_name = "USD")]
    max_cost: Option<f64>,
    /// Say what it would spend, and stop
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
    /// Start without asking
    #[arg(long, short)]
    yes: bool,
    /// Keep the sessions and deliverables in this new folder, which works as a BOWLINE_HOME
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// Print one JSON object in place of the table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelFlags,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Suite {
    /// Long tasks with projection off and on
    Projection,
    /// Tasks with hidden checks, with and without checks, corrections and escalation
    Verdicts,
}

/// The runs to make: each case under each setting.
struct Plan {
    cases: Vec<(TaskKind, u64)>,
    settings: Vec<Setting>,
    ceiling: Option<f64>,
}

pub async fn run(args: Args) -> Result<u8, Error> {
    let is_for_verdicts =
        args.suite == Some(Suite::Verdicts) || args.tasks.is_some() || !args.escalate.is_empty();
    let is_for_projection = args.suite == Some(Suite::Projection) || args.lean || !args.task.is_empty();
    if is_for_verdicts && is_for_projection {
        return Err(Error::usage(
            "--task and --lean are for the projection suite, and --tasks and --escalate for verdicts",
        ));
    }
    if is_for_verdicts {
        return verdicts::run(args).await;
    }
    let settings = args.model.builder().settings()?;
    let model = settings.choose_model().await?;
    let asked = bowline_core::Limits { cost_usd: args.max_cost, ..Default::default() };
    bowline_agent::check_limits(asked, [&model].into_iter())?;
    let kinds =
        TaskKind::value_variants().iter().filter(|kind| args.task.is_empty() || args.task.contains(kind));
    let seeds = (0..args.repeats).map(|repeat| u64::from(args.seed) + u64::from(repeat));
    let plan = Plan {
        cases: seeds.flat_map(|seed| kinds.clone().map(move |&kind| (kind, seed))).collect(),
        settings: if args.lean {
            vec![Setting::Off, Setting::On, Setting::Lean]
        } else {
            vec![Setting::Off, Setting::On]
        },
        ceiling: model.info().prices.map(|_| args.max_cost.unwrap_or(DEFAULT_CEILING_USD)),
    };
    if let Some(folder) = &args.keep {
        ensure_unused(folder)?;
    }
    to_stderr(&plan.describe_cost(&model));
    if args.dry_run {
        return Ok(0);
    }
    if !args.yes && !confirm()? {
        return Ok(1);
    }

    let temporary = tempfile::Builder::new().prefix("bowline-eval-").tempdir()?;
    let home = Home::at(args.keep.as_deref().unwrap_or(temporary.path()))?;
    let store = StoreLocation::Folder(home.state.clone()).open().await?;
    let abort = signals::abort_on_interrupt()?;
    let runner = TrialRunner { settings, model, folder: home.state, store, abort };
    let mut trials = Vec::new();
    let stop = plan.run(&runner, &mut trials).await;

    // The trials that were paid for are reported even if the plan stopped early.
    let report =
        Report::new(runner.model.id(), &plan.settings, &trials, stop.as_ref().map(|(_, why)| why.as_str()));
    if args.json { json_to_stdout(&report) } else { report.print() }?;
    let has_errors = trials.iter().any(|trial| trial.verdict == Verdict::Error);
    let Some((outcome, why)) = stop else { return Ok(has_errors.into()) };
    to_stderr(&printable(&format!("Stopped early: {why}.")));
    Ok(outcome.exit_code())
}

impl Plan {
    fn runs(&self) -> usize {
        self.cases.len() * self.settings.len()
    }

    /// Says what the plan will run, and estimates its tokens and cost.
    fn describe_cost(&self, model: &Model) -> String {
        let mut usage = Usage::default();
        let mut estimate = Some(0.0);
        for (kind, _) in self.cases.iter().flat_map(|case| self.settings.iter().map(move |_| case)) {
            let reply = REPLY_BYTES + if *kind == TaskKind::Notes { MIN_NOTE_BYTES } else { 0 };
            // A run makes one request for each page, one to write the answer, and one to end.
            for step in 0..PAGES + 2 {
                let [input, output] = [PREAMBLE_BYTES + step * (PAGE_BYTES + reply), reply]
                    .map(|bytes| (bytes / BYTES_PER_TOKEN) as u64);
                let request = Usage::new(input, 0, 0, output);
                estimate = estimate.zip(model.cost(&request)).map(|(before, more)| before + more);
                usage += request;
            }
        }
        let settings: Vec<_> = self.settings.iter().map(Setting::to_string).collect();
        let cost = match (estimate, self.ceiling) {
            (Some(_), Some(ceiling)) => format!(
                "That is about {} if nothing is cached, and usually much less. No request is sent once {} is spent (--max-cost).",
                dollars(estimate),
                dollars(Some(ceiling))
            ),
            _ => "The model's price is not known, so there is no cost ceiling: set input_price and output_price in config.toml to have one.".to_owned(),
        };
        format!(
            "This makes {} on {}: {}, each with projection {}.\nA run takes about {} steps, and at most {MAX_STEPS}. \
             Expect about {:.1} million input and {} output tokens, plus reasoning and recalls.\n{cost}",
            counted(self.runs() as u64, "run"),
            printable(model.id()),
            counted(self.cases.len() as u64, "task"),
            settings.join(", "),
            PAGES + 2,
            usage.input as f64 / 1e6,
            usage.output,
        )
    }

    /// Makes the runs. If it cannot make them all, returns why.
    async fn run(&self, runner: &TrialRunner, trials: &mut Vec<Trial>) -> Option<(Outcome, String)> {
        for (&(kind, seed), &setting) in
            self.cases.iter().flat_map(|case| self.settings.iter().map(move |setting| (case, setting)))
        {
            if let Some(stop) = self.reason_to_stop(runner, trials) {
                return Some(stop);
            }
            let spent = trials.iter().sum::<Metrics>().cost_usd.unwrap_or_default();
            let trial =
                match runner.run(kind, seed, setting, self.ceiling.map(|ceiling| ceiling - spent)).await {
                    Ok(trial) => trial,
                    Err(error) => return Some((Outcome::Failed, error.to_string())),
                };
            to_stderr(&format!("{}/{} {}", trials.len() + 1, self.runs(), describe(&trial)));
            trials.push(trial);
        }
        let is_cut = trials.last().is_some_and(|last| last.verdict == Verdict::Stopped);
        if is_cut { self.reason_to_stop(runner, trials) } else { None }
    }

    fn reason_to_stop(&self, runner: &TrialRunner, trials: &[Trial]) -> Option<(Outcome, String)> {
        let last = trials.last();
        let is_cut = last.is_some_and(|last| last.verdict == Verdict::Stopped);
        Some(match (self.ceiling, trials.iter().sum::<Metrics>().cost_usd) {
            _ if runner.abort.is_cancelled() => (Outcome::Aborted, "it was interrupted".into()),
            _ if last.is_some_and(|last| last.verdict == Verdict::Error && last.metrics.steps == 0) => {
                (Outcome::Failed, "the model did not answer at all".into())
            }
            (Some(_), None) => (
                Outcome::LimitReached,
                "the provider reported no usage, so the ceiling cannot be kept".into(),
            ),
            (Some(ceiling), Some(spent)) if is_cut || spent >= ceiling => {
                (Outcome::LimitReached, format!("the ceiling of {} was reached", dollars(Some(ceiling))))
            }
            _ => return None,
        })
    }
}

fn describe(Trial { session, verdict, reason, metrics, .. }: &Trial) -> String {
    let verdict = format!("{verdict:?}").to_lowercase();
    let reason = reason.as_ref().map(|reason| format!(" ({})", printable(reason))).unwrap_or_default();
    let rounds = counted(metrics.recall_rounds as u64, "recall round");
    format!(
        "{session}: {verdict}{reason}, {}, {rounds}, cost {}",
        counted(metrics.steps, "step"),
        dollars(metrics.cost_usd)
    )
}

fn ensure_unused(folder: &Path) -> Result<(), Error> {
    match folder.read_dir().map(|mut entries| entries.next().is_some()) {
        Ok(true) => Err(Error::file(folder, "is not empty; --keep needs a new folder")),
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Error::file(folder, error)),
        _ => Ok(()),
    }
}

/// Asks whether to start. Money is spent only if a person says so here, or with `--yes`.
fn confirm() -> Result<bool, Error> {
    if !(io::stdin().is_terminal() && io::stderr().is_terminal()) {
        return Err(Error::usage("there is no terminal to ask at; pass --yes to start"));
    }
    to_stderr("Start? [y/N]");
    Ok(super::approve::read_yes_or_no()?)
}
