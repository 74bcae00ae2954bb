//! The suite that measures false successes, the pass rate and the cost of a pass, on tasks that have hidden checks.
//!
//! The hidden checks play no part in a run. They only say afterwards whether its claim was true.

mod score;
mod tasks;
mod truth;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use bowline_core::Limits;
use bowline_runtime::internal::{BuilderExt, Home, Settings, StoreLocation, TaskFile};
use bowline_runtime::{CancellationToken, EventKind, Outcome, Permissions, Runtime, SessionOptions};
use serde::Serialize;

use self::score::Scores;
use self::tasks::EvalTask;
use super::trial::MAX_STEPS;
use super::{Args, DEFAULT_CEILING_USD, confirm, ensure_unused};
use crate::output::{counted, dollars, json_to_stdout, printable, to_stderr};
use crate::{Error, signals};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Setting {
    /// The model's word is taken.
    Unchecked,
    /// The visible contracts and checks are judged once.
    Checked,
    /// Their failures go back to the model.
    Corrected,
    /// A failure after that starts afresh on the next model.
    Escalated,
}

impl std::fmt::Display for Setting {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(out)
    }
}

/// One task under one setting.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Run {
    task: String,
    setting: Setting,
    session: String,
    outcome: Outcome,
    reason: Option<String>,
    /// Whether the hidden checks pass.
    is_right: bool,
    /// False if the provider, the ceiling or the person ended the run, so that it says nothing about the model.
    is_judged: bool,
    steps: u32,
    cost_usd: Option<f64>,
}

struct Runner {
    runtime: Runtime,
    escalate: Vec<String>,
    abort: CancellationToken,
}

pub async fn run(args: Args) -> Result<u8, Error> {
    let builder = args.model.builder();
    let mut settings = builder.settings()?;
    let tasks = match &args.tasks {
        Some(folder) => tasks::in_folder(folder, &settings)?,
        None => tasks::built_in()?,
    };
    let mut models = vec![settings.choose_model().await?];
    for name in &args.escalate {
        models.push(settings.catalog.beside(&models[models.len() - 1], name).map_err(Error::usage)?);
    }
    bowline_agent::check_limits(Limits { cost_usd: args.max_cost, ..Limits::default() }, models.iter())?;
    let has_prices = models.iter().all(|model| model.info().prices.is_some());
    let ceiling = has_prices.then(|| args.max_cost.unwrap_or(DEFAULT_CEILING_USD));
    let mut compared = vec![Setting::Unchecked, Setting::Checked, Setting::Corrected];
    compared.extend((!args.escalate.is_empty()).then_some(Setting::Escalated));
    let cases = (1..=args.repeats).flat_map(|repeat| tasks.iter().map(move |task| (task, repeat)));
    let plan: Vec<_> = cases
        .flat_map(|(task, repeat)| compared.iter().map(move |setting| (task, repeat, *setting)))
        .collect();
    args.keep.as_deref().map(ensure_unused).transpose()?;
    to_stderr(&format!(
        "This makes {} on {}: {}, each {}. A run takes at most {MAX_STEPS} steps. {}",
        counted(plan.len() as u64, "run"),
        printable(models[0].id()),
        counted((plan.len() / compared.len()) as u64, "task"),
        compared.iter().map(Setting::to_string).collect::<Vec<_>>().join(", "),
        ceiling.map_or("A price is not known, so there is no cost ceiling.".to_owned(), |usd| format!(
            "No request is sent once {} is spent (--max-cost).",
            dollars(Some(usd))
        )),
    ));
    if args.dry_run {
        return Ok(0);
    }
    if !args.yes && !confirm()? {
        return Ok(1);
    }

    let temporary = tempfile::Builder::new().prefix("bowline-eval-").tempdir()?;
    set_apart(&mut settings, args.keep.as_deref().unwrap_or(temporary.path()), args.tasks.as_deref())?;
    let runner = Runner {
        runtime: builder.build_with(settings).await?,
        escalate: args.escalate,
        abort: signals::abort_on_interrupt()?,
    };
    let mut runs = Vec::new();
    let stop = runner.run_all(&plan, ceiling, &mut runs).await;
    let scores = Scores::new(models[0].id(), &compared, &runs, stop.as_ref().map(|(_, why)| why.as_str()));
    if args.json { json_to_stdout(&scores) } else { scores.print() }?;
    let Some((outcome, why)) = stop else { return Ok(runs.iter().any(|run| !run.is_judged).into()) };
    to_stderr(&printable(&format!("Stopped early: {why}.")));
    Ok(outcome.exit_code())
}

/// Gives the runs a home of their own and the default permissions, and closes the tasks' folder to the model.
fn set_apart(settings: &mut Settings, home: &Path, tasks: Option<&Path>) -> Result<(), Error> {
    settings.home = Home::at(home)?;
    settings.store = StoreLocation::Folder(settings.home.state.clone());
    let config = &mut settings.config;
    config.permissions = Permissions::Workspace;
    config.allow_net = false;
    config.allow_domains.clear();
    config.allow_write.clear();
    config.fallback_models.clear();
    config.mcp = Default::default();
    if let Some(folder) = tasks {
        config.rules.deny.push(format!("Read(/{}/**)", folder.canonicalize()?.display()));
    }
    Ok(())
}

impl Runner {
    /// Makes the runs. If it cannot make them all, returns why.
    async fn run_all(
        &self,
        plan: &[(&EvalTask, u32, Setting)],
        ceiling: Option<f64>,
        runs: &mut Vec<Run>,
    ) -> Option<(Outcome, String)> {
        for (task, repeat, setting) in plan {
            let left =
                ceiling.map(|ceiling| score::cost_of(runs.iter()).map_or(0.0, |spent| ceiling - spent));
            if left.is_some_and(|usd| usd <= 0.0) {
                return Some((
                    Outcome::LimitReached,
                    format!("the ceiling of {} was reached, or cannot be kept", dollars(ceiling)),
                ));
            }
            let run = match self.run(task, *repeat, *setting, left).await {
                Ok(run) => run,
                Err(error) => return Some((Outcome::Failed, error.to_string())),
            };
            let truth = if run.is_right { "right" } else { "wrong" };
            to_stderr(&format!(
                "{}/{} {}: {}, and {truth}, cost {}",
                runs.len() + 1,
                plan.len(),
                printable(&run.session),
                run.outcome,
                dollars(run.cost_usd)
            ));
            let stop = match run.outcome {
                _ if self.abort.is_cancelled() => Some((Outcome::Aborted, "it was interrupted".to_owned())),
                Outcome::Failed if run.steps == 0 => {
                    Some((Outcome::Failed, run.reason.clone().unwrap_or_default()))
                }
                Outcome::LimitReached if !run.is_judged => {
                    Some((Outcome::LimitReached, format!("the ceiling of {} was reached", dollars(ceiling))))
                }
                _ => None,
            };
            runs.push(run);
            if stop.is_some() {
                return stop;
            }
        }
        None
    }

    /// Each run has a new folder, which is gone before the next run could read it.
    async fn run(
        &self,
        task: &EvalTask,
        repeat: u32,
        setting: Setting,
        budget: Option<f64>,
    ) -> Result<Run, Error> {
        let folder = tempfile::Builder::new().prefix("bowline-task-").tempdir()?;
        let workspace = folder.path().canonicalize()?;
        tasks::write_files(&task.workspace, &workspace)?;
        let visible = match setting {
            Setting::Unchecked => TaskFile { prompt: task.file.prompt.clone(), ..TaskFile::default() },
            _ => TaskFile {
                hidden_checks: Vec::new(),
                hide: Vec::new(),
                attempts: None,
                escalate: Vec::new(),
                ..task.file.clone()
            },
        };
        let mut work = visible.into_task().abort_on(&self.abort);
        work.limits = Limits {
            steps: Some(MAX_STEPS),
            cost_usd: budget,
            corrections: (setting == Setting::Checked).then_some(0),
            ..work.limits
        };
        let name = format!("{}-{repeat}-{setting}", task.name);
        let last_step = Arc::new(AtomicU32::new(0));
        let asked = last_step.clone();
        let mut options =
            SessionOptions::new(&workspace).name(&name).without_wake_ups().on_event(move |event| {
                if let EventKind::RequestStarted { step, .. } = event.kind {
                    asked.store(step, Ordering::Relaxed);
                }
            });
        if setting == Setting::Escalated {
            work = self.escalate.iter().fold(work.repeat_effects(), |work, model| work.escalate(model));
            options = options.isolate();
        }
        let session = self.runtime.session(options).await?;
        let finished = session.run(work).await;
        session.close().await;
        let report = finished?;

        let is_right = truth::is_right(&self.runtime, task, &workspace, &self.abort).await?;
        let is_spent = budget.is_some_and(|usd| report.cost_usd.is_none_or(|cost| cost >= usd));
        let is_judged = match report.outcome {
            // If the provider answered every request, the model itself declined or said nothing.
            Outcome::Failed => report.steps > 0 && report.steps >= last_step.load(Ordering::Relaxed),
            Outcome::Aborted => false,
            Outcome::LimitReached => !is_spent,
            _ => !self.abort.is_cancelled(),
        };
        Ok(Run {
            task: task.name.clone(),
            setting,
            session: name,
            outcome: report.outcome,
            reason: report.reason,
            is_right,
            is_judged,
            steps: report.steps,
            cost_usd: report.cost_usd,
        })
    }
}
