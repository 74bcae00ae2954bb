//! Judges one delivered file, and combines the verdicts on it.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use bowline_core::panics::blocking;
use bowline_core::{
    Artifact, ArtifactReport, Baseline, Issue, RegisteredContract, Status, UNKNOWN_VALIDATOR,
    ValidatorReport, Verdict, text,
};
use bowline_workspace::{Authorship, Error as SnapshotError};

use crate::file::{self, OpenError};
use crate::validation::{run_validator, waive_accepted};
use crate::{ALLOW_EXISTING, BUILT_BY_CHECK, Verifier, freshness, pattern};

/// The largest file that validators are given. A larger one is still hashed.
const MAX_VALIDATED_BYTES: u64 = 256 << 20;
/// The largest file that counts as empty for holding only white space.
const MAX_BLANK_BYTES: u64 = 4096;
/// The most issues that are kept of one verdict.
const MAX_ISSUES: usize = 32;
const MAX_ISSUE_BYTES: usize = 4096;
const NOT_CHECKED: &str = "not_checked";

/// A deliverable. It is read once, so that every verdict and the reported hash are about the same bytes.
struct DeliveredFile {
    state: Baseline,
    size: u64,
    /// `None` if the file is too large to validate, or if no validator needs it.
    bytes: Option<Vec<u8>>,
}

/// What the snapshot knows about a deliverable.
pub(crate) struct FileHistory {
    pub author: Authorship,
    pub baseline: Option<Arc<bowline_workspace::Baseline>>,
    /// Its content before the turn.
    pub original: Option<Vec<u8>>,
}

impl FileHistory {
    pub fn read(baseline: Arc<bowline_workspace::Baseline>, path: &Path) -> Result<Self, SnapshotError> {
        let path = &baseline.recorded_path(path)?;
        let original =
            baseline.content(baseline.change_of(path).and_then(|change| change.before.as_ref()))?;
        Ok(Self { author: baseline.authorship(path)?, original, baseline: Some(baseline) })
    }
}

impl DeliveredFile {
    fn is_blank(&self) -> bool {
        let Some(bytes) = &self.bytes else { return false };
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        self.size <= MAX_BLANK_BYTES && text.trim_ascii().is_empty()
    }
}

impl Verifier<'_> {
    pub(crate) async fn judge(
        &mut self,
        registered: &RegisteredContract,
        history: FileHistory,
    ) -> ArtifactReport {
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
    use bowline_core::{CancellationToken, Contract, Verification};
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
