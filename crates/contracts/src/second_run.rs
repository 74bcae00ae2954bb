//! Runs a check again with its reference files as they were at the start, if the turn has changed any.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bowline_core::panics::blocking;
use bowline_core::{
    CANNOT_RUN, Check, CheckMode, Issue, RegisteredRequirements, Shell, ShellCommand, ShellExit, Status,
    Verdict,
};
use bowline_workspace::{Authorship, Baseline, Error, PathPatterns, Replacement, View, is_git_path};
use tokio_util::sync::CancellationToken;

use crate::checks::run_command;
use crate::reference::{self, Analysis, ExitWatch, Plan, Rules};
use crate::{BUILT_BY_CHECK, name_some};

const REFERENCE_CHANGED: &str = "reference_changed";
const CUT_SHORT: &str = "check_cut_short";
/// How long the command that tries an overlay may take.
const PROBE_TIMEOUT: Duration = Duration::from_secs(30);

/// Runs checks with the reference files as they were before the turn.
pub struct SecondRun<'a> {
    pub requirements: &'a RegisteredRequirements,
    /// The workspace's own path, which differs from the baseline's folder in an isolated turn.
    pub workspace: &'a Path,
    pub has_network: bool,
    pub shell: &'a dyn Shell,
    pub cancel: &'a CancellationToken,
}

impl SecondRun<'_> {
    /// The verdict on a check that has passed on the workspace as it was delivered. `before` and `after` are from before
    /// and after that run, because the code that a check runs can change reference files, or change them back.
    pub async fn judge(
        &self,
        check: &Check,
        before: &Arc<Baseline>,
        after: &Arc<Baseline>,
    ) -> Result<Verdict, Error> {
        let earlier = self.plan(check, before).await?;
        let mut plan = self.plan(check, after).await?;
        let mut changed: Vec<PathBuf> =
            earlier.replacements.iter().chain(&plan.replacements).map(|(path, _)| path.clone()).collect();
        changed.sort();
        changed.dedup();
        let watch = plan.exit_watch.take();
        let replacements = plan.replacements.clone();
        let verdict = if changed.is_empty() && plan.faults.is_empty() {
            Verdict::from_issues(warnings(&plan))
        } else {
            self.run(check, after, plan, changed).await?
        };
        if verdict.status != Status::Passed {
            return Ok(verdict);
        }
        if let Some(failure) = self.judge_exits(check, after, watch, replacements).await? {
            return Ok(failure);
        }
        Ok(self.judge_credit(check, after).await?.unwrap_or(verdict))
    }

    /// Fails a check that passes only because the code under test ends the check's own process.
    async fn judge_exits(
        &self,
        check: &Check,
        baseline: &Arc<Baseline>,
        watch: Option<ExitWatch>,
        others: Vec<(PathBuf, Replacement)>,
    ) -> Result<Option<Verdict>, Error> {
        let Some(watch) = watch else { return Ok(None) };
        let mut watched = check.clone();
        watched.command = watch.command(&check.command);
        let replacements: BTreeMap<_, _> = others.into_iter().chain(watch.files).collect();
        let verdict = self.run_with(&watched, baseline, replacements.into_iter().collect()).await?;
        let output = verdict
            .issues
            .iter()
            .find(|issue| issue.code == "check_failed")
            .and_then(|issue| issue.message.split_once('\n'));
        Ok(match output {
            Some((ending, file)) if ending.ends_with("status 1") => {
                let advice =
                    "Return to the caller instead. Only the person can allow this, with --allow-edit GLOB.";
                Some(Verdict::failed(
                    CUT_SHORT,
                    format!("{file} ends the check, or skips its test, before that has judged it. {advice}"),
                ))
            }
            _ => (verdict.status == Status::Skipped).then_some(verdict),
        })
    }

    /// Fails a check that passes only through what other sessions did, while this turn changed nothing.
    async fn judge_credit(&self, check: &Check, baseline: &Arc<Baseline>) -> Result<Option<Verdict>, Error> {
        let files =
            baseline.changes().iter().filter(|change| change.kind().is_some() && !is_git_path(&change.path));
        let (others, own): (Vec<_>, Vec<_>) =
            files.partition(|change| baseline.is_from_other_session(&change.path));
        let mut has_worked = false;
        for change in own.iter().filter(|_| !others.is_empty()) {
            has_worked |= baseline.authorship(&change.path)? == Authorship::Turn;
        }
        if others.is_empty() || has_worked {
            return Ok(None);
        }
        let undone = others
            .iter()
            .filter_map(|change| Some((change.path.clone(), reference::as_at_start(change).ok()??)));
        let verdict = self.run_with(check, baseline, undone.collect()).await?;
        let names: Vec<String> = others.iter().map(|change| change.path.display().to_string()).collect();
        let message = format!(
            "it passes only because another session changed {}; this turn changed nothing",
            name_some(&names)
        );
        Ok(failure_with(verdict, "stale", message))
    }

    async fn run_with(
        &self,
        check: &Check,
        baseline: &Arc<Baseline>,
        replacements: Vec<(PathBuf, Replacement)>,
    ) -> Result<Verdict, Error> {
        self.run(check, baseline, Plan { replacements, ..Plan::default() }, Vec::new()).await
    }

    /// Runs a check once, in a view with the reference files from the start, and discards what it writes.
    pub async fn run_privately(&self, check: &Check, baseline: &Arc<Baseline>) -> Result<Verdict, Error> {
        let mut plan = self.plan(check, baseline).await?;
        let watch = plan.exit_watch.take();
        let replacements = plan.replacements.clone();
        let verdict = self.run(check, baseline, plan, Vec::new()).await?;
        let watch = watch.filter(|_| verdict.status == Status::Passed);
        Ok(self.judge_exits(check, baseline, watch, replacements).await?.unwrap_or(verdict))
    }

    /// Lists the changes to the check's reference files, and has the snapshot remember them.
    pub async fn plan(&self, check: &Check, baseline: &Arc<Baseline>) -> Result<Plan, Error> {
        let requirements = self.requirements.clone();
        let baseline = baseline.clone();
        let command = check.command.clone();
        let workspace = self.workspace.to_owned();
        let has_network = self.has_network;
        blocking(move || {
            let contracts = requirements.contracts.iter().map(|registered| &registered.contract);
            let written = contracts
                .clone()
                .filter(|contract| !contract.options.get(BUILT_BY_CHECK).is_some_and(|value| value == true));
            let on_disk = |contract: &bowline_core::Contract| {
                bowline_formats::spelled_as_on_disk(baseline.tree(), Path::new(&contract.path))
            };
            let rules = Rules {
                deliverables: &contracts.map(on_disk).collect::<Vec<_>>(),
                written_deliverables: &written.map(on_disk).collect::<Vec<_>>(),
                allow_edit: &registered_patterns(&requirements.allow_edit),
                protect: &registered_patterns(&requirements.protect),
                has_network,
            };
            let analysis = Analysis::of(&command, &*baseline, &[baseline.tree(), &workspace]);
            let mut plan = reference::plan(&analysis, &baseline, &rules)?;
            plan.faults.extend(reference::left_outside(&analysis, &baseline, &workspace)?);
            let weakened = plan.replacements.iter().filter(|(path, replacement)| {
                *replacement != Replacement::Absent || reference::is_runner_setup(path)
            });
            baseline.mark_references(&weakened.map(|(path, _)| path.clone()).collect::<Vec<_>>())?;
            Ok(plan)
        })
        .await
    }

    /// If the check fails, `changed` names the files to blame.
    async fn run(
        &self,
        check: &Check,
        baseline: &Arc<Baseline>,
        mut plan: Plan,
        changed: Vec<PathBuf>,
    ) -> Result<Verdict, Error> {
        // Without the sandbox the view has another path, and installed programs would still load the workspace's files.
        let is_installed =
            |path: &&PathBuf| baseline.change_of(path).is_some_and(|change| change.is_installed);
        if let Some(path) = changed.iter().find(is_installed).filter(|_| !self.shell.is_confined()) {
            plan.faults
                .push(format!("{} belongs to the installed test runner, and was changed", path.display()));
        }
        if !plan.faults.is_empty() {
            let advice = "Put it back as it was. Only the person can allow this, with --allow-edit GLOB.";
            return Ok(Verdict::failed(REFERENCE_CHANGED, format!("{}. {advice}", name_some(&plan.faults))));
        }
        let restored =
            plan.replacements.iter().filter(|(_, replacement)| *replacement != Replacement::Absent);
        let tests: Vec<PathBuf> =
            restored.map(|(path, _)| path.clone()).filter(|path| reference::is_test_code(path)).collect();
        let view = self.view(baseline, std::mem::take(&mut plan.replacements)).await?;
        let hashes: Vec<_> = tests.iter().map(|path| view.hash(path)).collect();
        let mode =
            CheckMode { view: Some(view.for_shell()), sees_hidden: check.is_hidden, may_commit: false };
        let mut verdict = run_command(check, mode, self.shell, self.cancel).await;
        let rewritten = tests.iter().zip(hashes).find(|(path, hash)| view.hash(path) != *hash);
        if let Some((path, _)) = rewritten.filter(|_| verdict.status == Status::Passed) {
            let message = format!(
                "the code that this check runs rewrites the test {}. Only the person can allow that, with --allow-edit GLOB.",
                path.display()
            );
            blocking(move || drop(view)).await;
            return Ok(Verdict::failed(REFERENCE_CHANGED, message));
        }
        blocking(move || drop(view)).await;
        let has_run = verdict.issues.iter().all(|issue| issue.code != CANNOT_RUN);
        if matches!(verdict.status, Status::Failed | Status::Error) && has_run && !changed.is_empty() {
            let cause = verdict.issues.first().map(|issue| issue.message.as_str()).unwrap_or_default();
            return Ok(Verdict::failed(REFERENCE_CHANGED, explain(baseline, &changed, cause)?));
        }
        verdict.issues.extend(warnings(&plan));
        let mut left = Vec::new();
        for path in changed
            .iter()
            .filter(|path| baseline.change_of(path).is_some_and(|change| change.before.is_some()))
        {
            left.extend(baseline.is_from_earlier_turn(path)?.then(|| path.display().to_string()));
        }
        if !left.is_empty() {
            let message = format!(
                "a turn that did not pass changed {}. The check passes without that change too",
                name_some(&left)
            );
            verdict.issues.push(Issue::warning("earlier_change", message));
        }
        Ok(verdict)
    }

    /// An overlay costs only what has changed, but it needs the sandbox and a file system that allows it.
    async fn view(
        &self,
        baseline: &Arc<Baseline>,
        replacements: Vec<(PathBuf, Replacement)>,
    ) -> Result<View, Error> {
        let replacements = Arc::new(replacements);
        let prepare = |is_overlay| {
            let baseline = baseline.clone();
            let replacements = replacements.clone();
            blocking(move || View::new(&baseline, &replacements, is_overlay))
        };
        if self.shell.is_confined() {
            // An overlay's folders serve for one mount, so the trial has its own.
            let trial = prepare(true).await;
            if let Ok(trial) =
                trial.inspect_err(|error| tracing::debug!(%error, "could not prepare an overlay"))
            {
                let check =
                    Some(CheckMode { view: Some(trial.for_shell()), sees_hidden: true, may_commit: false });
                let tried = self
                    .shell
                    .run(ShellCommand { check, ..ShellCommand::new(":", PROBE_TIMEOUT) }, self.cancel)
                    .await;
                if self.cancel.is_cancelled() || tried.is_ok_and(|output| output.exit == ShellExit::Code(0)) {
                    return prepare(true).await;
                }
            }
        }
        prepare(false).await
    }
}

/// Globs were checked when they were registered, so an error here means a damaged log. Then none of them matches.
pub(crate) fn registered_patterns(globs: &[String]) -> PathPatterns {
    PathPatterns::new(globs)
        .inspect_err(|error| tracing::error!(%error, "a stored pattern is not valid"))
        .unwrap_or_default()
}

/// Gives a run that failed its real cause. One that was skipped, or broke, stays as it is.
fn failure_with(verdict: Verdict, code: &str, message: String) -> Option<Verdict> {
    match verdict.status {
        Status::Passed => None,
        Status::Failed => Some(Verdict::failed(code, message)),
        _ => Some(verdict),
    }
}

fn warnings(plan: &Plan) -> Vec<Issue> {
    let own_tests = plan.has_only_new_tests.then(|| {
        Issue::warning("own_tests", "there were no tests at the start, so the turn wrote its own tests")
    });
    let own_packages = plan
        .has_new_packages
        .then(|| Issue::warning("own_packages", "the turn installed the packages that this check runs"));
    own_tests.into_iter().chain(own_packages).collect()
}

fn explain(baseline: &Baseline, changed: &[PathBuf], cause: &str) -> Result<String, Error> {
    // Programs and object files are only built again, so they are named only if nothing else is.
    let mut names = Vec::new();
    for path in changed {
        let delivered =
            baseline.content(baseline.change_of(path).and_then(|change| change.after.as_ref()))?;
        names.extend(
            (!reference::is_compiled(&delivered.unwrap_or_default())).then(|| path.display().to_string()),
        );
    }
    if names.is_empty() {
        names.extend(changed.iter().map(|path| path.display().to_string()));
    }
    let mut advice = "New tests may stay, but the old ones must pass: mend the work itself. Only the person can let them change, with --allow-edit GLOB.".to_owned();
    for path in changed.iter().filter(|path| baseline.change_of(path).is_some()) {
        if baseline.is_from_other_turn(path)? {
            advice += &format!(
                " A turn that did not pass left {} so: `bowline undo` takes that back, and `bowline accept` keeps it.",
                path.display()
            );
            break;
        }
    }
    Ok(format!(
        "it fails with these files as they were at the start: {}. {advice} That run {cause}",
        name_some(&names)
    ))
}
