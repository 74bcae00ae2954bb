//! Running a turn's check commands, unless the model has tampered with them.

use std::path::Path;

use tokio_util::sync::CancellationToken;

use super::obligations::RegisteredCheck;
use super::verify::UNFINISHED;
use super::{CANNOT_RUN, CheckReport, Issue, Obligations, Status, Verdict, file};
use crate::isolation::blocking;
use crate::{Shell, ShellCommand, ShellExit, text};

/// How much of a failed check's output the model is shown.
const TAIL_BYTES: usize = 4000;
/// Changed files named in one verdict.
const MAX_NAMED_FILES: usize = 20;

pub async fn run_all(
    obligations: &Obligations,
    workspace: &Path,
    shell: &dyn Shell,
    cancel: &CancellationToken,
) -> Vec<CheckReport> {
    let mut reports = Vec::new();
    let mut intact = true;
    if !obligations.protected.is_empty() {
        let verdict = Verdict::from_issues(
            changed(workspace, obligations.protected.clone(), "protected_file_changed").await,
        );
        intact = verdict.status == Status::Passed;
        reports.push(report("protected files", verdict));
    }
    for registered in &obligations.checks {
        let verdict = if intact {
            run(registered, workspace, shell, cancel).await
        } else {
            Verdict::failed("protected_file_changed", "not run, because a protected file was changed")
        };
        reports.push(report(&registered.check.command, verdict));
    }
    reports
}

fn report(name: &str, Verdict { status, issues }: Verdict) -> CheckReport {
    CheckReport { name: name.to_owned(), status, issues }
}

async fn changed(
    workspace: &Path,
    hashes: impl IntoIterator<Item = (String, String)> + Send + 'static,
    code: &'static str,
) -> Vec<Issue> {
    let workspace = workspace.to_owned();
    blocking(move || {
        let issues = hashes.into_iter().filter_map(|(path, before)| {
            let what = match file::sha256_at(&workspace.join(&path)) {
                Some(now) if now == before => return None,
                Some(_) => "changed",
                None => "removed",
            };
            Some(Issue::error(code, format!("{path} was {what} during this turn; restore it exactly")))
        });
        issues.take(MAX_NAMED_FILES).collect()
    })
    .await
}

async fn run(
    registered: &RegisteredCheck,
    workspace: &Path,
    shell: &dyn Shell,
    cancel: &CancellationToken,
) -> Verdict {
    let RegisteredCheck { check, scripts } = registered;
    let hashed: Vec<_> =
        scripts.iter().filter_map(|(path, sha256)| Some((path.clone(), sha256.clone()?))).collect();
    let tampered = changed(workspace, hashed, "check_script_changed").await;
    if !tampered.is_empty() {
        return Verdict::from_issues(tampered);
    }
    if cancel.is_cancelled() {
        return Verdict::skipped(UNFINISHED);
    }
    let new_scripts =
        scripts.iter().filter(|(path, sha256)| sha256.is_none() && workspace.join(path).is_file());
    let warnings = new_scripts.map(|(path, _)| {
        Issue::warning(
            "check_script_created",
            format!("{path}, which this check runs, was written during the turn"),
        )
    });
    let warnings: Vec<Issue> = warnings.collect();

    let output = match shell.run(ShellCommand::new(&check.command, check.timeout), cancel).await {
        Ok(output) => output,
        Err(error) => return Verdict::error(CANNOT_RUN, error.to_string()),
    };
    let told = |what: String| {
        format!("{what}\n{}", text::tail(output.text.trim_end(), TAIL_BYTES)).trim_end().to_owned()
    };
    let mut verdict = match output.exit {
        ShellExit::Code(0) => Verdict::passed(),
        ShellExit::Code(code) => Verdict::failed("check_failed", told(format!("exited with status {code}"))),
        ShellExit::Signal(signal) => {
            Verdict::error("check_crashed", told(format!("was killed by signal {signal}")))
        }
        ShellExit::TimedOut => {
            Verdict::error("check_timed_out", told(format!("did not end within {:?}", check.timeout)))
        }
        ShellExit::Cancelled => Verdict::skipped(UNFINISHED),
    };
    verdict.issues.extend(warnings);
    verdict
}
