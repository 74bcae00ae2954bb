//! Registers contracts, checks and protected files, and takes their baselines.

use std::io::Read;
use std::path::Path;

use bowline_core::{
    ArtifactReport, Baseline, Check, Contract, ContractError, MAX_BATCH, MAX_CONTRACTS, RegisteredCheck,
    RegisteredContract, RegisteredRequirements, Requirements, Review, Status,
};
use bowline_workspace::PathPatterns;
use jiff::Timestamp;

use crate::file::{self, OpenError};
use crate::validators::invalid;
use crate::{Validators, answer, freshness, hash_matching_files, hidden, named_scripts};

/// The source of the contracts that come with a person's task.
const TASK_SOURCE: &str = "user";
const MAX_CRITERION_BYTES: usize = 8192;

/// Who asks for requirements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// The turn's task.
    Task,
    /// The hook with this name.
    Hook(String),
}

/// Turns [`Requirements`] into [`RegisteredRequirements`]. It reads files, so it blocks.
pub struct Registrar<'a> {
    pub workspace: &'a Path,
    pub validators: &'a Validators,
    /// What was registered earlier in the turn.
    pub existing: &'a RegisteredRequirements,
    /// The start of the turn. A file that was written after it gets no baseline, and so counts as fresh.
    pub started_at: Timestamp,
}

impl Registrar<'_> {
    /// Returns what the requirements add to those registered earlier. A file that is registered again, as in
    /// a resumed turn, keeps its first baseline.
    pub fn register(
        &self,
        source: &Source,
        requirements: Requirements,
    ) -> Result<RegisteredRequirements, ContractError> {
        // Refuse a misspelt validator in a person's task now, before anything is paid for. In a hook's
        // contract it becomes an error verdict instead.
        if *source == Source::Task {
            for contract in &requirements.contracts {
                self.validators.check_validator_ids(contract)?;
            }
        }
        let source = match source {
            Source::Task => TASK_SOURCE,
            Source::Hook(name) => name,
        };
        let mut added = RegisteredRequirements {
            contracts: self.register_contracts(source, requirements.contracts)?,
            ..Default::default()
        };
        let contracts = added.contracts.iter().chain(&self.existing.contracts);
        let deliverables: Vec<String> = contracts.map(|other| other.contract.path.clone()).collect();

        if requirements.checks.len() > MAX_BATCH {
            return Err(ContractError::BatchTooLarge(requirements.checks.len()));
        }
        for check in requirements.checks {
            if !added
                .checks
                .iter()
                .chain(&self.existing.checks)
                .any(|other| other.check.command == check.command)
            {
                added.checks.push(self.register_check(check, &deliverables)?);
            }
        }
        if let Some(schema) = &requirements.output_schema {
            self.validators.check_contract(&answer::contract(schema))?;
        }
        added.output_schema = requirements.output_schema;
        added.review = self.new_criteria(requirements.review)?;
        added.attempts = requirements.attempts;
        for glob in &requirements.protect {
            added.protected.extend(hash_matching_files(self.workspace, glob)?);
        }
        PathPatterns::new(&requirements.allow_edit)?;
        let is_new = |known: &[String], globs: Vec<String>| {
            globs.into_iter().filter(|glob| !known.contains(glob)).collect()
        };
        let checks: Vec<_> =
            added.checks.iter().chain(&self.existing.checks).map(|registered| &registered.check).collect();
        if !requirements.hide.is_empty() || added.checks.iter().any(|registered| registered.check.is_hidden) {
            added.hidden = is_new(
                &self.existing.hidden,
                hidden::paths(self.workspace, &requirements.hide, &checks, &deliverables)?,
            );
        }
        added.protect = is_new(&self.existing.protect, requirements.protect);
        added.allow_edit = is_new(&self.existing.allow_edit, requirements.allow_edit);
        added
            .protected
            .retain(|path, _| !deliverables.contains(path) && !self.existing.protected.contains_key(path));
        Ok(added)
    }

    fn new_criteria(&self, mut review: Review) -> Result<Review, ContractError> {
        let refuse = |cause: String| Err(ContractError::Unsupported(cause));
        if review.criteria.len() > MAX_BATCH {
            return Err(ContractError::BatchTooLarge(review.criteria.len()));
        }
        if review
            .criteria
            .iter()
            .any(|criterion| criterion.trim().is_empty() || criterion.len() > MAX_CRITERION_BYTES)
        {
            return refuse(format!(
                "a criterion for --review needs from 1 to {MAX_CRITERION_BYTES} bytes of text"
            ));
        }
        if review.model.is_some() && review.criteria.is_empty() && self.existing.review.criteria.is_empty() {
            return refuse("--review-model needs a criterion; give one with --review".to_owned());
        }
        review.criteria.retain(|criterion| !self.existing.review.criteria.contains(criterion));
        Ok(review)
    }

    fn register_contracts(
        &self,
        source: &str,
        batch: Vec<Contract>,
    ) -> Result<Vec<RegisteredContract>, ContractError> {
        if batch.len() > MAX_BATCH {
            return Err(ContractError::BatchTooLarge(batch.len()));
        }
        let mut registered = Vec::new();
        let mut ids = Vec::new();
        let mut count = self.existing.contracts.len();
        for mut contract in batch {
            if contract.id.trim().is_empty() {
                // Include the source, so that two sources can name the same file without giving an id.
                contract.id = if source == TASK_SOURCE {
                    contract.path.clone()
                } else {
                    format!("{source}:{}", contract.path)
                };
            }
            let on_disk = bowline_formats::spelled_as_on_disk(self.workspace, Path::new(&contract.path));
            if on_disk != Path::new(&contract.path) {
                contract.path = on_disk.to_string_lossy().into_owned();
            }
            if contract.extension().is_none()
                && !contract.path.trim_matches(['.', '/']).is_empty()
                && self.workspace.join(&contract.path).is_dir()
            {
                contract.path = format!("{}/", contract.path.trim_end_matches('/'));
            }
            self.validators.normalise(&mut contract)?;
            let earlier = self.existing.contracts.iter().find(|other| other.contract.id == contract.id);
            if ids.contains(&contract.id) || earlier.is_some_and(|other| other.source != source) {
                return Err(ContractError::DuplicateContract(contract.id));
            }
            ids.push(contract.id.clone());
            match earlier {
                None => count += 1,
                Some(unchanged) if unchanged.contract == contract => continue,
                Some(_) => {}
            }
            let baseline =
                match self.existing.contracts.iter().find(|other| other.contract.path == contract.path) {
                    Some(other) => other.baseline.clone(),
                    None => self.take_baseline(&contract)?,
                };
            registered.push(RegisteredContract {
                contract,
                source: source.to_owned(),
                baseline,
                passed_as: None,
            });
        }
        if count > MAX_CONTRACTS { Err(ContractError::TooMany) } else { Ok(registered) }
    }

    fn take_baseline(&self, contract: &Contract) -> Result<Option<Baseline>, ContractError> {
        let read = file::open(self.workspace, &contract.path).and_then(|file| {
            let metadata = file.metadata()?;
            if freshness::was_written_since(&metadata, self.started_at) {
                return Ok(None);
            }
            Ok(Some(freshness::baseline(&metadata, file::sha256(&file)?)))
        });
        match read {
            Ok(baseline) => Ok(baseline),
            Err(OpenError::Missing | OpenError::NotRegular(_)) => Ok(None),
            Err(error) => Err(invalid(contract, error.issue(&contract.path).message)),
        }
    }

    fn register_check(
        &self,
        check: Check,
        deliverables: &[String],
    ) -> Result<RegisteredCheck, ContractError> {
        if check.command.trim().is_empty() {
            return Err(ContractError::EmptyCheck);
        }
        let scripts = named_scripts(&check.command).into_iter().filter_map(|script| {
            let path = self.workspace.join(&script);
            let name = path.strip_prefix(self.workspace).unwrap_or(&path).to_string_lossy().into_owned();
            // Do not guard a deliverable or a compiled program: both are meant to change.
            (!deliverables.contains(&name) && !is_compiled(&path)).then(|| (name, file::sha256_at(&path)))
        });
        Ok(RegisteredCheck { scripts: scripts.collect(), check })
    }
}

/// The requirements that a turn did not meet, for the next turn to inherit. Deliverables keep their first baselines.
/// Protected files are hashed again, because a person may have changed them between the turns, and the
/// snapshot still knows what the model changed.
pub fn carry_over(
    workspace: &Path,
    turn: &str,
    mut unmet: RegisteredRequirements,
    artifacts: &[ArtifactReport],
) -> RegisteredRequirements {
    for registered in &mut unmet.contracts {
        let passed = artifacts
            .iter()
            .find(|report| report.id == registered.contract.id && report.status == Status::Passed);
        registered.passed_as =
            passed.and_then(|report| report.sha256.clone()).or(registered.passed_as.take());
    }
    if !unmet.protect.is_empty() {
        unmet
            .protected
            .retain(|path, sha256| file::sha256_at(&workspace.join(path)).map(|now| *sha256 = now).is_some());
    }
    unmet.attempts = Default::default();
    unmet.earlier_turns.push(turn.to_owned());
    unmet
}

/// Whether the file starts like a native executable. One that cannot be read does not.
fn is_compiled(path: &Path) -> bool {
    let mut magic = [0; 8];
    path.is_file()
        && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && crate::reference::is_compiled(&magic)
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;
    use crate::test_support::{Workspace, expecting, validators};

    /// Registers in a turn that starts after every file of the test was written.
    fn register(
        workspace: &Workspace,
        existing: &RegisteredRequirements,
        requirements: Requirements,
    ) -> Result<RegisteredRequirements, ContractError> {
        register_as(&Source::Task, workspace, existing, requirements)
    }

    fn register_as(
        source: &Source,
        workspace: &Workspace,
        existing: &RegisteredRequirements,
        requirements: Requirements,
    ) -> Result<RegisteredRequirements, ContractError> {
        let started_at = Timestamp::now() + SignedDuration::from_hours(1);
        Registrar { workspace: workspace.root(), validators: &validators(), existing, started_at }
            .register(source, requirements)
    }

    fn register_first(
        workspace: &Workspace,
        requirements: Requirements,
    ) -> Result<RegisteredRequirements, ContractError> {
        register(workspace, &RegisteredRequirements::default(), requirements)
    }

    fn hook() -> Source {
        Source::Hook("hook".into())
    }

    #[test]
    fn a_missing_id_is_made_from_the_source_and_the_path() {
        let workspace = Workspace::with(&[]);
        let first = register_first(&workspace, expecting([Contract::new("./a")])).unwrap();
        assert_eq!(first.contracts[0].contract.id, "./a");
        assert_eq!(first.contracts[0].contract.path, "a");
        let second = register_as(&hook(), &workspace, &first, expecting([Contract::new("./a")])).unwrap();
        assert_eq!(second.contracts[0].contract.id, "hook:./a");
    }

    #[test]
    fn an_id_is_refused_twice_in_a_batch_and_from_another_source() {
        let workspace = Workspace::with(&[]);
        let twice = register_first(&workspace, expecting([Contract::new("a"), Contract::new("a")]));
        assert!(matches!(twice, Err(ContractError::DuplicateContract(_))));
        let first = register_first(&workspace, expecting([Contract::new("a")])).unwrap();
        let mut weaker = first.contracts[0].contract.clone();
        weaker.required = false;
        assert!(matches!(
            register_as(&hook(), &workspace, &first, expecting([weaker])),
            Err(ContractError::DuplicateContract(_))
        ));
    }

    #[test]
    fn registering_again_keeps_the_first_baselines() {
        let workspace = Workspace::with(&["a", "verify.sh", "data"]);
        let requirements = Requirements {
            checks: vec![Check::new("sh verify.sh")],
            protect: vec!["data".into()],
            ..expecting([Contract::new("a")])
        };
        let first = register_first(&workspace, requirements.clone()).unwrap();
        for file in ["a", "verify.sh", "data"] {
            workspace.write(file, "new");
        }
        assert!(register(&workspace, &first, requirements).unwrap().is_empty());
        let replaced =
            register(&workspace, &first, expecting([Contract::new("a").with_validator("passes")])).unwrap();
        assert!(first.contracts[0].baseline.is_some());
        assert_eq!(replaced.contracts[0].baseline, first.contracts[0].baseline);
    }

    #[test]
    fn a_file_written_since_the_start_gets_no_baseline() {
        let workspace = Workspace::with(&["a"]);
        let modified = std::time::SystemTime::now() + std::time::Duration::from_secs(1);
        std::fs::File::open(workspace.path("a")).unwrap().set_modified(modified).unwrap();
        let registrar = Registrar {
            workspace: workspace.root(),
            validators: &validators(),
            existing: &RegisteredRequirements::default(),
            started_at: Timestamp::UNIX_EPOCH,
        };
        assert_eq!(
            registrar.register(&hook(), expecting([Contract::new("a")])).unwrap().contracts[0].baseline,
            None
        );
    }

    #[test]
    fn batches_and_turns_have_limits() {
        let workspace = Workspace::with(&[]);
        let batch = |start: usize, count: usize| {
            expecting((start..start + count).map(|n| Contract::new(n.to_string())))
        };
        assert!(matches!(
            register_first(&workspace, batch(0, MAX_BATCH + 1)),
            Err(ContractError::BatchTooLarge(_))
        ));
        let checks =
            Requirements { checks: vec![Check::new("true"); MAX_BATCH + 1], ..Requirements::default() };
        assert!(matches!(register_first(&workspace, checks), Err(ContractError::BatchTooLarge(_))));
        let mut registered = RegisteredRequirements::default();
        for start in (0..MAX_CONTRACTS).step_by(MAX_BATCH) {
            registered.extend(register(&workspace, &registered, batch(start, MAX_BATCH)).unwrap());
        }
        assert!(register(&workspace, &registered, batch(0, 1)).is_ok());
        assert!(matches!(
            register(&workspace, &registered, batch(MAX_CONTRACTS, 1)),
            Err(ContractError::TooMany)
        ));
    }

    #[test]
    fn only_a_task_is_refused_for_an_unknown_validator() {
        let workspace = Workspace::with(&[]);
        let contract = Contract::new("a").with_validator("unheard-of").with_option("anything", 1);
        assert!(register_first(&workspace, expecting([contract.clone()])).is_err());
        assert!(register_as(&hook(), &workspace, &Default::default(), expecting([contract])).is_ok());
    }

    #[test]
    fn a_blank_check_is_refused() {
        let requirements = Requirements { checks: vec![Check::new(" \n")], ..Requirements::default() };
        assert!(matches!(
            register_first(&Workspace::with(&[]), requirements),
            Err(ContractError::EmptyCheck)
        ));
    }

    #[test]
    fn deliverables_and_compiled_programs_may_change() {
        let workspace = Workspace::with(&["main.py", "verify.py"]);
        workspace.write("app", "\x7fELF\x02\x01\x01\0");
        let requirements = Requirements {
            checks: vec![Check::new("python3 main.py && ./app && python3 verify.py && sh new.sh")],
            protect: vec!["*.py".into()],
            ..expecting([Contract::new("main.py")])
        };
        let registered = register_first(&workspace, requirements).unwrap();
        let scripts =
            registered.checks[0].scripts.iter().map(|(path, sha256)| (path.as_str(), sha256.is_some()));
        assert_eq!(Vec::from_iter(scripts), [("new.sh", false), ("verify.py", true)]);
        assert_eq!(Vec::from_iter(registered.protected.keys()), ["verify.py"]);
    }
}
