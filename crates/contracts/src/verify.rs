//! Judges the delivered files, and combines the verdicts on each.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use bowline_core::panics::blocking;
use bowline_core::{
    Artifact, ArtifactReport, Baseline, CANNOT_RUN, Check, CheckReport, Issue, RegisteredContract,
    RegisteredRequirements, Shell, Status, UNKNOWN_VALIDATOR, ValidatorReport, Verdict, Verification, text,
};
use bowline_workspace::{Authorship, Error as SnapshotError, Tracker};
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use crate::checks::FirstRun;
use crate::file::{self, OpenError};
use crate::reference::Analysis;
use crate::second_run::SecondRun;
use crate::validation::{run_validator, waive_accepted};
use crate::{
    ALLOW_EXISTING, BUILT_BY_CHECK, Validators, WriteWatch, build_outputs, freshness, inputs, pattern,
};

/// The largest file that validators are given. A larger one is still hashed.
const MAX_VALIDATED_BYTES: u64 = 256 << 20;
/// The largest file that counts as empty for holding only white space.
const MAX_BLANK_BYTES: u64 = 4096;
/// The most issues that are kept of one verdict.
const MAX_ISSUES: usize = 32;
const MAX_ISSUE_BYTES: usize = 4096;
const NOT_CHECKED: &str = "not_checked";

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

/// A deliverable. It is read once, so that every verdict and the reported hash are about the same bytes.
struct DeliveredFile {
    state: Baseline,
    size: u64,
    /// `None` if the file is too large to validate, or if no validator needs it.
    bytes: Option<Vec<u8>>,
}

/// What the snapshot knows about a deliverable.
struct FileHistory {
    author: Authorship,
    baseline: Option<Arc<bowline_workspace::Baseline>>,
    /// Its content before the turn.
    original: Option<Vec<u8>>,
}

impl FileHistory {
    fn read(baseline: Arc<bowline_workspace::Baseline>, path: &Path) -> Result<Self, SnapshotError> {
        let original =
            baseline.content(baseline.change_of(path).and_then(|change| change.before.as_ref()))?;
        Ok(Self { author: baseline.authorship(path)?, original, baseline: Some(baseline) })
    }
}

fn snapshot_failure(error: &SnapshotError) -> CheckReport {
    CheckReport::new("snapshot", Verdict::error(CANNOT_RUN, error.to_string()))
}

impl DeliveredFile {
    fn is_blank(&self) -> bool {
        let Some(bytes) = &self.bytes else { return false };
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        self.size <= MAX_BLANK_BYTES && text.trim_ascii().is_empty()
    }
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
        baseline: Option<Arc<bowline_workspace::Baseline>>,
    ) -> Result<RegisteredRequirements, SnapshotError> {
        let requirements = requirements.clone();
        if !requirements.contracts.iter().any(|registered| registered.contract.is_pattern()) {
            return Ok(requirements);
        }
        let workspace = self.workspace.to_owned();
        blocking(move || pattern::expand(requirements, &workspace, baseline.as_deref())).await
    }

    async fn baseline(&self) -> Result<Option<Arc<bowline_workspace::Baseline>>, SnapshotError> {
        match self.turn {
            Some(turn) => turn.tracker.baseline().await.map(Some),
            None => Ok(None),
        }
    }

    async fn judge(&mut self, registered: &RegisteredContract, history: FileHistory) -> ArtifactReport {
        let contract = &registered.contract;
        let validators: Vec<_> = self.validators.for_contract(contract).cloned().collect();
        let workspace = self.workspace.to_owned();
        let path = contract.path.clone();
        let max_kept_bytes = if validators.is_empty() { MAX_BLANK_BYTES } else { MAX_VALIDATED_BYTES };
        let delivered = blocking(move || read(&workspace, &path, max_kept_bytes)).await;

        let mut verdicts = vec![report("file", self.file_verdict(registered, &delivered, history.author))];
        let size_and_hash = delivered.as_ref().ok().map(|file| (file.size, file.state.sha256.clone()));
        if let Ok(file) = delivered
            && !file.is_blank()
        {
            let artifact = file.bytes.map(|bytes| Artifact::new(contract.clone(), self.workspace, bytes));
            let artifact = artifact.map(|artifact| match history.baseline {
                Some(baseline) => artifact.with_start(baseline, history.original),
                None => artifact,
            });
            if let Some(extension) = contract.extension().filter(|_| validators.is_empty()) {
                let message =
                    format!("no validator knows the format .{extension}, so the content was not checked");
                verdicts[0].issues.push(Issue::warning(NOT_CHECKED, message));
            }
            for validator in validators {
                let verdict = match &artifact {
                    Some(artifact) => run_validator(validator.clone(), artifact.clone(), self.cancel).await,
                    None if validator.passes_large_files(contract) => {
                        let message = format!("files over {MAX_VALIDATED_BYTES} bytes are not checked");
                        Verdict::from_issues(vec![Issue::warning(NOT_CHECKED, message)])
                    }
                    None => Verdict::error(
                        "too_large",
                        format!("files over {MAX_VALIDATED_BYTES} bytes cannot be validated"),
                    ),
                };
                verdicts.push(report(validator.id(), waive_accepted(verdict, contract)));
            }
        }
        if contract.required || size_and_hash.is_some() {
            for id in self.validators.unknown_ids(contract) {
                let verdict = Verdict::error(UNKNOWN_VALIDATOR, format!("there is no validator {id:?}"));
                verdicts.push(report(id, verdict));
            }
        }
        let mut report =
            ArtifactReport::new(contract, self.combined_status(&verdicts), size_and_hash, verdicts);
        report.unchanged = registered
            .baseline
            .as_ref()
            .is_some_and(|baseline| Some(&baseline.sha256) == report.sha256.as_ref());
        report
    }

    /// A failure outranks an error. A validator's skip counts only if a cancellation may have caused it.
    fn combined_status(&self, verdicts: &[ValidatorReport]) -> Status {
        let has = |status| verdicts.iter().any(|verdict| verdict.status == status);
        if has(Status::Failed) {
            Status::Failed
        } else if has(Status::Error) {
            Status::Error
        } else if has(Status::Skipped) && self.cancel.is_cancelled() {
            Status::Skipped
        } else {
            verdicts[0].status
        }
    }

    /// The verdict that every contract gets: its file must be there, not be empty, and be the turn's own work.
    fn file_verdict(
        &mut self,
        registered: &RegisteredContract,
        delivered: &Result<DeliveredFile, OpenError>,
        author: Authorship,
    ) -> Verdict {
        let contract = &registered.contract;
        let path = &contract.path;
        let allows = |option: &str| contract.options.get(option).is_some_and(|value| value == true);
        match delivered {
            Err(OpenError::Missing) if !contract.required => {
                Verdict::skipped(format!("{path} was not delivered"))
            }
            _ if contract.is_pattern() => Verdict::failed(
                "missing",
                format!("the turn must write from 1 to {} files that match {path}", pattern::MAX_MATCHES),
            ),
            Err(error) => Verdict::from_issues(vec![error.issue(path)]),
            Ok(file) if file.is_blank() => Verdict::failed("empty", format!("{path} is empty")),
            Ok(file) if registered.passed_as.as_ref() == Some(&file.state.sha256) => Verdict::passed(),
            Ok(_)
                if author == Authorship::Check
                    && !allows(BUILT_BY_CHECK)
                    && !(allows(ALLOW_EXISTING) && registered.baseline.is_some()) =>
            {
                let message = format!(
                    "only a check wrote {path}; write it yourself (the contract option {BUILT_BY_CHECK} would accept it)"
                );
                Verdict::failed("built_by_check", message)
            }
            Ok(_) if allows(ALLOW_EXISTING) => Verdict::passed(),
            Ok(file)
                if registered.baseline.as_ref() == Some(&file.state) && !self.writes.was_written(path) =>
            {
                Verdict::failed(
                    "stale",
                    format!("{path} is left over from before this turn; remove it and write it anew"),
                )
            }
            Ok(_) if matches!(author, Authorship::Other | Authorship::Overwritten) => Verdict::failed(
                "stale",
                format!("a person or another session wrote {path}, and not this turn; write it yourself"),
            ),
            Ok(_) => Verdict::passed(),
        }
    }
}

/// Hashes the file, and keeps its content if it is no larger than `max_kept_bytes`.
fn read(workspace: &Path, path: &str, max_kept_bytes: u64) -> Result<DeliveredFile, OpenError> {
    let file = file::open(workspace, path)?;
    let metadata = file.metadata()?;
    // Read no more than the size just seen, in case something is still writing.
    let mut content = (&file).take(metadata.len());
    if metadata.len() > max_kept_bytes {
        let state = freshness::baseline(&metadata, file::sha256(content)?);
        return Ok(DeliveredFile { state, size: metadata.len(), bytes: None });
    }
    let mut bytes = Vec::new();
    let size = content.read_to_end(&mut bytes)? as u64;
    let state = freshness::baseline(&metadata, file::sha256(&bytes[..])?);
    Ok(DeliveredFile { state, size, bytes: Some(bytes) })
}

fn report(validator: &str, mut verdict: Verdict) -> ValidatorReport {
    verdict.issues.truncate(MAX_ISSUES);
    for issue in &mut verdict.issues {
        issue.message = text::head(&issue.message, MAX_ISSUE_BYTES).into_owned();
    }
    ValidatorReport::new(validator, verdict)
}

#[cfg(test)]
mod tests {
    use bowline_core::Contract;
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::test_support::{ScriptedShell, Workspace, codes, expecting, validators, verify};
    use crate::{ContractSet, Source};

    /// Registers the contract as a hook's, does the work in an empty workspace, and verifies.
    async fn judge(contract: Contract, work: impl FnOnce(&Workspace)) -> Verification {
        let workspace = Workspace::with(&[]);
        let hook = Source::Hook("hook".into());
        let mut contracts =
            ContractSet::register(workspace.root(), validators(), &hook, expecting([contract])).unwrap();
        work(&workspace);
        verify(&mut contracts).await
    }

    async fn judge_with(validators: &[&str]) -> ArtifactReport {
        let contract = validators.iter().copied().fold(Contract::new("out"), Contract::with_validator);
        judge(contract, |workspace| workspace.write("out", "abc")).await.artifacts.remove(0)
    }

    #[tokio::test]
    async fn a_delivered_file_is_reported_with_its_size_and_hash() {
        let report = judge_with(&[]).await;
        assert_eq!((report.status, report.size), (Status::Passed, Some(3)));
        assert_eq!(
            report.sha256.unwrap(),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
        );
    }

    #[tokio::test]
    async fn what_is_not_a_file_with_content_fails_before_any_validator() {
        let outside = Workspace::with(&["out"]);
        type Work<'a> = &'a dyn Fn(&Workspace);
        let cases: [(&str, Work<'_>); 7] = [
            ("missing", &|_| {}),
            ("missing", &|workspace| workspace.write("d", "a file in place of the folder")),
            ("empty", &|workspace| workspace.write("d/out", "")),
            ("empty", &|workspace| workspace.write("d/out", "\u{feff} \r\n")),
            ("not_regular_file", &|workspace| workspace.write("d/out/inner", "x")),
            ("not_regular_file", &|workspace| {
                workspace.write("d/real", "x");
                symlink("real", workspace.path("d/out")).unwrap();
            }),
            ("outside_workspace", &|workspace| symlink(outside.root(), workspace.path("d")).unwrap()),
        ];
        for (code, work) in cases {
            let verification = judge(Contract::new("d/out").with_validator("fails"), work).await;
            assert_eq!(codes(verification.artifacts[0].issues()), [code]);
            assert!(!verification.passed());
        }
    }

    #[tokio::test]
    async fn an_optional_file_is_judged_if_it_is_there_and_never_fails_the_turn() {
        let mut contract = Contract::new("out").with_validator("fails").with_validator("unheard-of");
        contract.required = false;
        let absent = judge(contract.clone(), |_| {}).await;
        assert_eq!(absent.artifacts[0].status, Status::Skipped);
        let present = judge(contract, |workspace| workspace.write("out", "x")).await;
        assert_eq!(present.artifacts[0].status, Status::Failed);
        assert!(absent.passed() && present.passed());
    }

    #[tokio::test]
    async fn the_worst_verdict_decides() {
        for (validators, status) in [
            (&["passes", "warns", "skips"][..], Status::Passed),
            (&["passes", "fails"], Status::Failed),
            (&["passes", "breaks"], Status::Error),
            (&["breaks", "fails"], Status::Failed),
            (&["passes", "unheard-of"], Status::Error),
        ] {
            let report = judge_with(validators).await;
            assert_eq!(
                (report.status, report.verdicts.len()),
                (status, validators.len() + 1),
                "{validators:?}"
            );
        }
    }

    #[tokio::test]
    async fn a_panic_is_an_error_of_that_validator_alone() {
        let report = judge_with(&["panics", "passes"]).await;
        let statuses: Vec<_> =
            report.verdicts.iter().map(|verdict| (&*verdict.validator, verdict.status)).collect();
        assert_eq!(
            statuses,
            [("file", Status::Passed), ("passes", Status::Passed), ("panics", Status::Error)]
        );
        assert_eq!(report.issues().next().unwrap().message, "the validator broke: out of range");
    }

    #[tokio::test]
    async fn a_verdict_is_cut_to_size() {
        let report = judge_with(&["floods"]).await;
        assert_eq!(report.issues().count(), MAX_ISSUES);
        assert!(report.issues().all(|issue| issue.message.len() <= MAX_ISSUE_BYTES + "…".len()));
    }

    #[tokio::test]
    async fn a_file_whose_validator_was_cancelled_does_not_pass() {
        let workspace = Workspace::with(&[]);
        let mut contracts = workspace.register(expecting([Contract::new("out").with_validator("hangs")]));
        workspace.write("out", "x");
        let cancel = CancellationToken::new();
        cancel.cancel();
        let verification = contracts.verify(&ScriptedShell::new(|| None), &cancel).await;
        assert_eq!(verification.artifacts[0].status, Status::Skipped);
        assert!(!verification.passed());
    }
}
