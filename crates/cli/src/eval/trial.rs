//! Runs one task under one setting, in a real session that has two tools and none of the person's plugins.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bowline_agent::{
    Gate, Models, ProjectionConfig, Session, SessionConfig, SessionMode, ToolSet, VerificationConfig,
};
use bowline_contracts::Validators;
use bowline_core::Limits;
use bowline_core::log::{Entry, Record, RequestStats};
use bowline_core::store::{SessionInfo, Store, read_log};
use bowline_model::Model;
use bowline_runtime::internal::Settings;
use bowline_runtime::{CancellationToken, ContextMode, ContextPolicy, Outcome, Task, Tool, Usage};
use bowline_tools::{Policy, PolicyOptions};
use bowline_workspace::{Snapshots, Tracker};
use serde::Serialize;

use super::page_tool::PageTool;
use super::tasks::{Case, DELIVERABLE, PAGES, TaskKind};
use crate::Error;

pub const MAX_STEPS: u32 = 2 * PAGES as u32;
const MAX_TIME: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Setting {
    Off,
    On,
    Lean,
}

impl std::fmt::Display for Setting {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(out)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Passed,
    Failed,
    /// The provider or the runtime failed.
    Error,
    /// The cost ceiling or the person cut the trial short.
    Stopped,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Trial {
    pub task: TaskKind,
    pub seed: u64,
    pub setting: Setting,
    pub session: String,
    pub verdict: Verdict,
    pub reason: Option<String>,
    #[serde(flatten)]
    pub metrics: Metrics,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Metrics {
    pub steps: u32,
    pub usage: Usage,
    pub cost_usd: Option<f64>,
    pub folds: usize,
    pub recall_rounds: usize,
    pub restarts: usize,
}

impl<'a> std::iter::Sum<&'a Trial> for Metrics {
    fn sum<I: Iterator<Item = &'a Trial>>(trials: I) -> Self {
        let usage = Usage::default();
        let mut sum = Self { steps: 0, usage, cost_usd: Some(0.0), folds: 0, recall_rounds: 0, restarts: 0 };
        for Trial { metrics, .. } in trials {
            sum.steps += metrics.steps;
            sum.usage += metrics.usage;
            sum.cost_usd = sum.cost_usd.zip(metrics.cost_usd).map(|(before, more)| before + more);
            sum.folds += metrics.folds;
            sum.recall_rounds += metrics.recall_rounds;
            sum.restarts += metrics.restarts;
        }
        sum
    }
}

/// What all trials share.
pub struct TrialRunner {
    pub settings: Settings,
    pub model: Model,
    /// The folder that holds the store and each trial's workspace.
    pub folder: PathBuf,
    pub store: Arc<dyn Store>,
    pub abort: CancellationToken,
}

impl TrialRunner {
    /// Runs one trial, which may cost `budget` US dollars.
    pub async fn run(
        &self,
        task: TaskKind,
        seed: u64,
        setting: Setting,
        budget: Option<f64>,
    ) -> Result<Trial, Error> {
        let name = format!("{task}-{seed}-{setting}");
        let workspace = self.folder.join("work").join(&name);
        std::fs::create_dir_all(&workspace).map_err(|error| Error::file(&workspace, error))?;
        let info = SessionInfo::new(Some(name.clone()), &workspace)?;
        self.store.create(&info, &[]).await?;

        let pages = Arc::new(PageTool::new(Case::new(task, seed)));
        let limits =
            Limits { steps: Some(MAX_STEPS), cost_usd: budget, time: Some(MAX_TIME), ..Limits::default() };
        let config = self.session_config(&info, pages.clone(), setting, limits)?;
        let session = Session::open(&*self.store, info, config).await?;
        let finished =
            session.run(Task::new(pages.prompt()).expect_file(DELIVERABLE).abort_on(&self.abort)).await;
        session.close(Duration::ZERO).await;
        let report = finished?;

        let is_spent = budget.is_some_and(|usd| report.cost_usd.is_none_or(|cost| cost >= usd));
        let (verdict, reason) = match report.outcome {
            Outcome::Completed => match pages.judge(&std::fs::read(workspace.join(DELIVERABLE))?) {
                Ok(()) => (Verdict::Passed, None),
                Err(fault) => (Verdict::Failed, Some(fault)),
            },
            Outcome::Aborted => (Verdict::Stopped, report.reason),
            Outcome::LimitReached if is_spent => (Verdict::Stopped, report.reason),
            Outcome::LimitReached | Outcome::ArtifactsFailed | Outcome::GaveUp => {
                (Verdict::Failed, report.reason)
            }
            _ => (Verdict::Error, report.reason),
        };
        let log = read_log(&*self.store, &report.session).await?;
        let metrics = Metrics {
            steps: report.steps,
            usage: report.usage,
            cost_usd: report.cost_usd,
            folds: requests(&log).filter(|request| request.folded).count(),
            recall_rounds: log.iter().filter(|entry| matches!(entry.record, Record::Hidden(_))).count(),
            restarts: requests(&log).filter(|request| request.restart.is_some()).count(),
        };
        Ok(Trial { task, seed, setting, session: name, verdict, reason, metrics })
    }

    /// The session gets no tool that reads files or runs commands, so the pages and the seed are out of the
    /// model's reach.
    fn session_config(
        &self,
        info: &SessionInfo,
        pages: Arc<PageTool>,
        setting: Setting,
        limits: Limits,
    ) -> Result<SessionConfig, Error> {
        let settings = &self.settings;
        let options = PolicyOptions::new(&info.workspace, self.folder.join("cache"));
        let toolbox = bowline_tools::builtin(Arc::new(Policy::new(options).map_err(Error::usage)?), None);
        let write = toolbox.tools.into_iter().filter(|tool| tool.spec().name == "Write");
        let workspace = info.workspace.canonicalize()?;
        let tracker =
            Tracker::new(Snapshots::new(self.folder.join("snapshots")), &workspace, &info.id, false);
        let mut validators = Validators::default();
        validators.register(bowline_formats::validators())?;
        let (mode, policy) = match setting {
            Setting::Off => (ContextMode::Off, ContextPolicy::default()),
            Setting::On => (ContextMode::On, ContextPolicy::default()),
            Setting::Lean => (ContextMode::On, ContextPolicy::Lean),
        };
        Ok(SessionConfig {
            // The id keeps one trial from reading what another has put in the provider's cache.
            system_prompt: format!(
                "Session {}. Do the task on your own, with the tools that you have.",
                info.id
            ),
            models: Models {
                client: settings.client.clone(),
                primary: self.model.clone(),
                fallbacks: Vec::new(),
                catalog: settings.catalog.clone(),
                projection: ProjectionConfig {
                    mode,
                    policy,
                    keep_tools: Vec::new(),
                    ..settings.config.context.clone()
                },
            },
            tools: ToolSet::new(write.chain([pages as Arc<dyn Tool>]), None),
            hooks: Vec::new(),
            verification: VerificationConfig {
                validators,
                shell: toolbox.shell,
                tracker,
                reviewer: None,
                outside_effects: None,
            },
            observers: Default::default(),
            limits,
            mode: SessionMode::Foreground,
            gate: Gate::new(self.store.clone(), &info.id, settings.secrets()),
            pending_spend: Default::default(),
        })
    }
}

fn requests(log: &[Entry]) -> impl Iterator<Item = &RequestStats> {
    log.iter().filter_map(|entry| match &entry.record {
        Record::Reply(reply) => reply.request.as_ref(),
        _ => None,
    })
}
