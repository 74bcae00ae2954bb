//! Verifies a turn's requirements: runs the checks, and then has each deliverable judged.

use std::path::Path;
use std::sync::Arc;

use bowline_core::panics::blocking;
use bowline_core::{
    CANNOT_RUN, Check, CheckReport, RegisteredRequirements, Shell, Status, Verdict, Verification,
};
use bowline_workspace::{Authorship, Baseline, Error as SnapshotError, Tracker};
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use crate::checks::FirstRun;
use crate::deliverable::FileHistory;
use crate::reference::Analysis;
use crate::second_run::SecondRun;
use crate::{Validators, WriteWatch, build_outputs, inputs, pattern};

/// Verifies registered requirements against the workspace as it is now.
pub struct Verifier<'a> {
    pub workspace: &'a Path,
    pub validators: &'a Validators,
    pub shell: &'a dyn Shell,
    pub writes: &'a mut WriteWatch,
    /// After a cancellation, the checks and validators that have not finished are skipped.
    pub cancel: &'a CancellationToken,
    /// `None` if files are judged as they are, with nothing known about who changed them.
    pub turn: Option<TrackedTurn<'a>>,
}

/// A turn whose changes are recorded. One of its activities must be running.
#[derive(Clone, Copy)]
pub struct TrackedTurn<'a> {
    pub tracker: &'a Tracker,
    /// The workspace's own path, even if the turn works in a private copy.
    pub workspace: &'a Path,
    pub started_at: Timestamp,
    /// False for a subagent, whose parent answers for what their shared turn has deleted.
    pub guards_inputs: bool,
    /// Whether whoever did the work could download packages.
    pub has_network: bool,
}

fn snapshot_failure(error: &SnapshotError) -> CheckReport {
    CheckReport::new("snapshot", Verdict::error(CANNOT_RUN, error.to_string()))
}

impl Verifier<'_> {
    /// Judges everything but the hidden checks.
    pub async fn verify(&mut self, requirements: &RegisteredRequirements) -> Verification {
        self.try_verify(requirements).await.unwrap_or_else(|error| Verification {
            artifacts: Vec::new(),
            checks: vec![snapshot_failure(&error)],
        })
    }

    /// Runs each check that `selects` matches in a private view, with its reference files as they were at the start.
    pub async fn run_privately(
        &self,
        requirements: &RegisteredRequirements,
        selects: fn(&Check) -> bool,
    ) -> Vec<CheckReport> {
        let Some(turn) = self.turn else { return Vec::new() };
        let second_run = SecondRun {
            requirements,
            workspace: turn.workspace,
            has_network: turn.has_network,
            shell: self.shell,
            cancel: self.cancel,
        };
        let mut reports = Vec::new();
        for check in
            requirements.checks.iter().map(|registered| &registered.check).filter(|check| selects(check))
        {
            let verdict = async { second_run.run_privately(check, &turn.tracker.baseline().await?).await };
            reports.push(verdict.await.map_or_else(
                |error| snapshot_failure(&error),
                |verdict| CheckReport::new(&check.command, verdict),
            ));
        }
        reports
    }

    async fn try_verify(
        &mut self,
        requirements: &RegisteredRequirements,
    ) -> Result<Verification, SnapshotError> {
        let Self { workspace, shell, cancel, .. } = *self;
        let visible: Vec<&Check> = requirements
            .checks
            .iter()
            .map(|registered| &registered.check)
            .filter(|check| !check.is_hidden)
            .collect();
        let before = self.baseline().await?;
        if let Some((turn, baseline)) = self
            .turn
            .zip(before.clone())
            .filter(|_| !requirements.checks.is_empty() && !cancel.is_cancelled())
        {
            let commands: Vec<String> =
                requirements.checks.iter().map(|registered| registered.check.command.clone()).collect();
            let started_at = turn.started_at;
            blocking(move || {
                let runs_cargo = commands
                    .iter()
                    .any(|command| Analysis::of(command, &*baseline, &[baseline.tree()]).mentions("cargo"));
                let discarded = build_outputs::discard(&baseline, started_at, runs_cargo);
                discarded.map_err(|cause| SnapshotError::File { path: baseline.tree().to_owned(), cause })
            })
            .await?;
        }
        let paths = requirements.contracts.iter().map(|registered| &registered.contract.path);
        let absent_before_checks: Vec<&String> =
            paths.filter(|path| !workspace.join(path).exists()).collect();

        // Run the checks first: they can change files, which would make the reported hashes untrue.
        let (protected, mut checks) =
            FirstRun { requirements, workspace, baseline: before.as_ref(), shell, cancel }.run_all().await;
        let after = if visible.is_empty() { before.clone() } else { self.baseline().await? };
        let requirements = &self.with_patterns_expanded(requirements, after.clone()).await?;
        if let (Some(turn), Some(before), Some(after)) = (self.turn, &before, &after) {
            let second_run = SecondRun {
                requirements,
                workspace: turn.workspace,
                has_network: turn.has_network,
                shell,
                cancel,
            };
            for (check, report) in visible.iter().zip(&mut checks) {
                if report.status != Status::Passed {
                    second_run.plan(check, after).await?;
                    continue;
                }
                let verdict = second_run.judge(check, before, after).await?;
                report.status = verdict.status;
                report.issues.extend(verdict.issues);
            }
            if turn.guards_inputs && !requirements.contracts.is_empty() {
                checks.extend(inputs::judge(requirements, after, shell, cancel).await?);
            }
        }
        let mut artifacts = Vec::new();
        for registered in &requirements.contracts {
            let was_absent = absent_before_checks.contains(&&registered.contract.path);
            let path =
                bowline_formats::spelled_as_on_disk(self.workspace, Path::new(&registered.contract.path));
            let history = match after.clone() {
                Some(baseline) => blocking(move || FileHistory::read(baseline, &path)).await?,
                None => FileHistory { author: Authorship::Unknown, baseline: None, original: None },
            };
            let author = if was_absent && history.author == Authorship::Unknown {
                Authorship::Check
            } else {
                history.author
            };
            artifacts.push(self.judge(registered, FileHistory { author, ..history }).await);
        }
        Ok(Verification { artifacts, checks: protected.into_iter().chain(checks).collect() })
    }

    async fn with_patterns_expanded(
        &self,
        requirements: &RegisteredRequirements,
        baseline: Option<Arc<Baseline>>,
    ) -> Result<RegisteredRequirements, SnapshotError> {
        let requirements = requirements.clone();
        if !requirements.contracts.iter().any(|registered| registered.contract.is_pattern()) {
            return Ok(requirements);
        }
        let workspace = self.workspace.to_owned();
        blocking(move || pattern::expand(requirements, &workspace, baseline.as_deref())).await
    }

    async fn baseline(&self) -> Result<Option<Arc<Baseline>>, SnapshotError> {
        match self.turn {
            Some(turn) => turn.tracker.baseline().await.map(Some),
            None => Ok(None),
        }
    }
}
