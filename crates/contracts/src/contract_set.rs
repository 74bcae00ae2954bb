//! Registering and verifying in one process, for a caller that has no session.

use std::path::{Path, PathBuf};

use bowline_core::{ContractError, RegisteredRequirements, Requirements, Shell, Verification};
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use crate::{Registrar, Source, Validators, Verifier, WriteWatch};

/// The requirements on one workspace, with the baselines that were taken before the work.
pub struct ContractSet {
    workspace: PathBuf,
    validators: Validators,
    registered: RegisteredRequirements,
    writes: WriteWatch,
}

impl ContractSet {
    /// Registers the requirements and takes their baselines. It reads files, so it blocks.
    pub fn register(
        workspace: &Path,
        validators: Validators,
        source: &Source,
        requirements: Requirements,
    ) -> Result<Self, ContractError> {
        let existing = &RegisteredRequirements::default();
        let registrar =
            Registrar { workspace, validators: &validators, existing, started_at: Timestamp::now() };
        let registered = registrar.register(source, requirements)?;
        let mut writes = WriteWatch::default();
        for registered in registered.contracts.iter().filter(|contract| contract.baseline.is_some()) {
            writes.watch(workspace, &registered.contract.path);
        }
        Ok(Self { workspace: workspace.to_owned(), validators, registered, writes })
    }

    /// Fails if a check names a program or a script that does not exist.
    pub async fn ensure_programs_exist(
        &self,
        shell: &dyn Shell,
        cancel: &CancellationToken,
    ) -> Result<(), ContractError> {
        for registered in &self.registered.checks {
            crate::ensure_program_exists(&registered.check, &self.registered, &self.workspace, shell, cancel)
                .await?;
        }
        Ok(())
    }

    /// Runs the checks in `shell` and judges the files. It may be called again after a correction.
    pub async fn verify(&mut self, shell: &dyn Shell, cancel: &CancellationToken) -> Verification {
        let Self { workspace, validators, registered, writes } = self;
        Verifier { workspace, validators, shell, writes, cancel, turn: None }.verify(registered).await
    }
}
