//! A turn's use of the `contracts` crate: registering its requirements, and judging them.

use std::path::PathBuf;

use bowline_contracts::{Registrar, Source, TrackedTurn, Verifier, WriteWatch, ensure_program_exists, git};
use bowline_core::log::{OpenTurn, Record};
use bowline_core::panics::blocking;
use bowline_core::{
    ContractError, EventKind, RegisteredCheck, RegisteredRequirements, Requirements, Status, TaskError,
    Verification,
};
use bowline_workspace::{Author, Error};
use tokio_util::sync::CancellationToken;

use super::unmet::Unmet;
use super::{changes, notes};
use crate::config::SessionContext;

/// What a turn knows about its deliverables besides what is in the log.
pub struct Deliverables<'a> {
    session: &'a SessionContext,
    /// The folder that the turn works in, which may be a private copy of the workspace.
    tree: PathBuf,
    writes: WriteWatch,
    /// Notes that tell the model about contracts from hooks. They wait for the next request, because no message may
    /// come between a tool call and its result.
    announcements: Vec<Record>,
    /// The changes that the reviewer last found fault with, and its verdicts.
    pub failed_review: Option<(Vec<bowline_workspace::FileChange>, Vec<bowline_core::CheckReport>)>,
}

/// What a task asks to be made sure of before any work.
pub struct Preconditions {
    pub branch: Option<String>,
    pub must_fail_first: bool,
    /// False while `SessionStart` hooks have yet to run, since they may install programs or extend the `PATH`.
    pub has_final_environment: bool,
}

impl<'a> Deliverables<'a> {
    pub fn new(session: &'a SessionContext) -> Self {
        Self {
            session,
            tree: session.tracker().tree(),
            writes: WriteWatch::default(),
            announcements: Vec::new(),
            failed_review: None,
        }
    }

    /// The requirements that this turn inherits from earlier ones.
    pub async fn inherit(
        &self,
        Unmet { requirements, report, later_turns }: Unmet<'_>,
    ) -> RegisteredRequirements {
        let tree = self.tree.clone();
        let report = report.clone();
        let mut inherited = blocking(move || {
            bowline_contracts::carry_over(&tree, &report.turn, requirements, &report.artifacts)
        })
        .await;
        inherited.earlier_turns.extend(later_turns);
        inherited
    }

    /// Checks the requirements, and takes the baselines of their files. Returns what is new to the turn, for the caller
    /// to log.
    pub async fn register(
        &mut self,
        turn: &OpenTurn,
        source: Source,
        requirements: Requirements,
    ) -> Result<RegisteredRequirements, ContractError> {
        self.session.secrets().ensure_none_in_checks(&requirements)?;
        let tree = self.tree.clone();
        let validators = self.session.config.verification.validators.clone();
        let existing = turn.requirements.clone();
        let started_at = turn.started_at;
        let added = blocking(move || {
            Registrar { workspace: &tree, validators: &validators, existing: &existing, started_at }
                .register(&source, requirements)
        })
        .await?;
        let mut all = turn.requirements.clone();
        all.extend(added.clone());
        for registered in all.contracts.iter().filter(|registered| registered.baseline.is_some()) {
            self.writes.watch(&self.tree, &registered.contract.path);
        }
        changes::set_turn(self.session, turn, &all);
        Ok(added)
    }

    /// Refuses a task whose new requirements could not judge it, and completes them with what git says.
    pub async fn ensure_usable(
        &mut self,
        turn: &OpenTurn,
        added: &mut RegisteredRequirements,
        preconditions: Preconditions,
        cancel: &CancellationToken,
    ) -> Result<(), TaskError> {
        let shell = self.session.shell();
        let mut all = turn.requirements.clone();
        all.extend(added.clone());
        if preconditions.has_final_environment {
            self.ensure_programs_exist(&added.checks, &all, cancel).await?;
        }
        if self.session.outside_agent().is_some() {
            // Nothing can be hidden from such an agent. Its hidden checks only give it no correction.
            added.hidden.clear();
            all.hidden.clear();
            changes::set_turn(self.session, turn, &all);
        }
        if !all.hidden.is_empty() && !shell.is_confined() {
            let cause = "files can be hidden from the model only in Bowline's own sandbox, which this session does not use";
            return Err(ContractError::Unsupported(cause.to_owned()).into());
        }
        let inside: Vec<String> =
            added.hidden.iter().filter(|path| !path.starts_with('/')).cloned().collect();
        if !inside.is_empty() && git::has_in_history(&inside, shell, cancel).await {
            // Git would show the model what is hidden.
            added.hidden.push(".git/objects".to_owned());
            all.hidden.push(".git/objects".to_owned());
            changes::set_turn(self.session, turn, &all);
        }
        if let Some(name) =
            preconditions.branch.filter(|name| all.branch.as_ref().is_none_or(|branch| branch.name != *name))
        {
            added.branch = Some(git::prepare_branch(&name, shell, cancel).await?);
        }
        if preconditions.must_fail_first && all.earlier_turns.is_empty() {
            if all.checks.is_empty() {
                return Err(ContractError::Unsupported("--must-fail-first needs a check".to_owned()).into());
            }
            let tried = self
                .run_privately(turn, &all, |_| true, cancel)
                .await
                .map_err(|error| TaskError::Internal(error.to_string()))?;
            if tried.checks.iter().all(|report| report.status == Status::Passed) {
                return Err(ContractError::PassesAlready.into());
            }
        }
        Ok(())
    }

    /// Fails if one of these checks names a program that does not exist, and that the model is not to write.
    pub async fn ensure_programs_exist(
        &self,
        checks: &[RegisteredCheck],
        requirements: &RegisteredRequirements,
        cancel: &CancellationToken,
    ) -> Result<(), ContractError> {
        for registered in checks {
            ensure_program_exists(&registered.check, requirements, &self.tree, self.session.shell(), cancel)
                .await?;
        }
        Ok(())
    }

    /// Tells the model about these requirements with its next request.
    pub fn announce_later(&mut self, requirements: &RegisteredRequirements) {
        self.announcements.extend(notes::requirements(requirements));
    }

    pub fn take_announcements(&mut self) -> Vec<Record> {
        std::mem::take(&mut self.announcements)
    }

    /// Judges the turn's contracts, and its checks that are not hidden. Whatever has not run when `cancel` fires is skipped.
    pub async fn verify(
        &mut self,
        turn: &OpenTurn,
        cancel: &CancellationToken,
    ) -> Result<Verification, Error> {
        if turn.requirements.is_empty() {
            return Ok(Verification::default());
        }
        self.session.config.observers.emit(EventKind::verifying());
        let activity = changes::enter(self.session, Author::Check, cancel).await?;
        let mut verification = self.verifier(turn, cancel).verify(&turn.requirements).await;
        activity.finish().await?;
        if let Some(schema) = &turn.requirements.output_schema {
            let validators = &self.session.config.verification.validators;
            verification
                .checks
                .push(bowline_contracts::judge_answer(&turn.answer, schema, validators, cancel).await);
        }
        self.session.secrets().redact_verification(&mut verification);
        Ok(verification)
    }

    /// Runs the hidden checks, if there are any.
    pub async fn verify_hidden(
        &mut self,
        turn: &OpenTurn,
        cancel: &CancellationToken,
    ) -> Result<Verification, Error> {
        if !turn.requirements.checks.iter().any(|registered| registered.check.is_hidden) {
            return Ok(Verification::default());
        }
        self.run_privately(turn, &turn.requirements, |check| check.is_hidden, cancel).await
    }

    async fn run_privately(
        &mut self,
        turn: &OpenTurn,
        requirements: &RegisteredRequirements,
        selects: fn(&bowline_core::Check) -> bool,
        cancel: &CancellationToken,
    ) -> Result<Verification, Error> {
        let activity = changes::enter(self.session, Author::Check, cancel).await?;
        let checks = self.verifier(turn, cancel).run_privately(requirements, selects).await;
        activity.finish().await?;
        let mut verification = Verification { artifacts: Vec::new(), checks };
        self.session.secrets().redact_verification(&mut verification);
        Ok(verification)
    }

    fn verifier<'b>(&'b mut self, turn: &OpenTurn, cancel: &'b CancellationToken) -> Verifier<'b> {
        let session = self.session;
        Verifier {
            workspace: &self.tree,
            validators: &session.config.verification.validators,
            shell: session.shell(),
            writes: &mut self.writes,
            cancel,
            turn: Some(TrackedTurn {
                tracker: session.tracker(),
                workspace: &session.info.workspace,
                started_at: turn.started_at,
                has_network: session.shell().has_network() || session.outside_agent().is_some(),
                guards_inputs: session.delegation().is_none(),
            }),
        }
    }
}
