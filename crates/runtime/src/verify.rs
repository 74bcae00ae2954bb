//! Judging without a model: the files as they are, or the work of an outside agent.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use bowline_agent::{Observers, OutsideAgent, SessionConfig, SessionMode, ToolSet};
use bowline_contracts::{ContractSet, Source, Validators};
use bowline_core::store::SessionInfo;
use bowline_core::{CancellationToken, Outcome, Requirements, Shell, TurnReport, unstarted_report};
use bowline_tools::Policy;
use bowline_tools::mcp::Servers;
use bowline_workspace::Tracker;

use crate::plugins::{PluginAdditions, PluginSet};
use crate::session_setup::SessionSetup;
use crate::settings::Settings;
use crate::{Error, Runtime, SessionOptions};

impl Settings {
    /// Fails if a turn in this folder would refuse the requirements as they are written.
    pub fn check_requirements(&self, workspace: &Path, requirements: Requirements) -> Result<(), Error> {
        self.secrets().ensure_none_in_checks(&requirements)?;
        let plugins = PluginSet::find(&self.places(workspace))?;
        let policy = Arc::new(self.policy(workspace, &plugins)?);
        let shell = bowline_tools::builtin(policy.clone(), None).shell;
        let mut built_in = Validators::default();
        built_in.register(bowline_formats::validators())?;
        ContractSet::register(
            workspace,
            with_plugins(built_in, &plugins, &policy, &shell)?,
            &Source::Task,
            requirements,
        )?;
        Ok(())
    }

    /// Judges the files that are in a folder now. It opens no store and records nothing, so the report has no session.
    pub async fn verify(
        &self,
        workspace: &Path,
        requirements: Requirements,
        cancel: &CancellationToken,
    ) -> Result<TurnReport, Error> {
        self.verify_copy(workspace, workspace, requirements, cancel).await
    }

    /// The same for the files in `tree`, which is the workspace or a private copy of it.
    pub async fn verify_copy(
        &self,
        workspace: &Path,
        tree: &Path,
        requirements: Requirements,
        cancel: &CancellationToken,
    ) -> Result<TurnReport, Error> {
        let started = Instant::now();
        let plugins = PluginSet::find(&self.places(workspace))?;
        let policy = Arc::new(if tree == workspace {
            self.policy(workspace, &plugins)?
        } else {
            self.isolated_policy(workspace, tree, &plugins)?
        });
        policy.secrets().ensure_none_in_checks(&requirements)?;
        let shell = bowline_tools::builtin(policy.clone(), None).shell;
        let mut built_in = Validators::default();
        built_in.register(bowline_formats::validators())?;
        let validators = with_plugins(built_in, &plugins, &policy, &shell)?;
        let mut contracts = ContractSet::register(tree, validators, &Source::Task, requirements)?;
        contracts.ensure_programs_exist(&*shell, cancel).await?;
        let mut verification = contracts.verify(&*shell, cancel).await;
        if !verification.passed() {
            // A finding can quote a value from the project's files of secrets.
            policy.survey_workspace();
        }
        policy.secrets().redact_verification(&mut verification);

        let failed: Vec<&str> = verification.failures().map(|(name, _)| name).collect();
        let mut report = unstarted_report("", "");
        (report.outcome, report.reason) = match failed[..] {
            _ if cancel.is_cancelled() => (Outcome::Aborted, Some("it was interrupted".to_owned())),
            [] => (Outcome::Completed, None),
            _ => (Outcome::ArtifactsFailed, Some(format!("did not pass: {}", failed.join(", ")))),
        };
        report.artifacts = verification.artifacts;
        // With no start, no file is "as it was".
        report.artifacts.iter_mut().for_each(|artifact| artifact.unchanged = false);
        report.checks = verification.checks;
        report.duration_ms = started.elapsed().as_millis().try_into().unwrap_or(u64::MAX);
        Ok(report)
    }
}

impl Runtime {
    /// The session has the plugins' validators, and none of their hooks, tools or servers.
    pub(crate) fn set_up_outside_session(
        &self,
        info: &SessionInfo,
        options: &SessionOptions,
        agent: Arc<dyn OutsideAgent>,
    ) -> Result<SessionSetup, Error> {
        let Self { settings, services } = self;
        let workspace = &info.workspace;
        let plugins = PluginSet::find(&settings.places(workspace))?;
        let policy = Arc::new(settings.policy(workspace, &plugins)?);
        policy.survey_workspace();
        let shell = bowline_tools::builtin(policy.clone(), None).shell;
        let validators = with_plugins(services.validators.clone(), &plugins, &policy, &shell)?;
        let tracker = Tracker::new(settings.snapshots(workspace), workspace, &info.id, false);
        let config = SessionConfig {
            system_prompt: String::new(),
            models: self.models(options),
            tools: ToolSet::new([], None).with_rules(policy.clone()),
            hooks: Vec::new(),
            verification: crate::session_setup::verification(validators, shell, tracker, &policy),
            observers: Observers::new(options.observer.clone(), None),
            // The configured limits are meant for Bowline's own model.
            limits: Default::default(),
            mode: SessionMode::Outside(agent),
            gate: bowline_agent::Gate::new(services.store.clone(), &info.id, policy.secrets().clone()),
            pending_spend: Default::default(),
        };
        Ok(SessionSetup { config, servers: Servers::default(), commands: Vec::new(), warnings: Vec::new() })
    }
}

fn with_plugins(
    mut validators: Validators,
    plugins: &PluginSet,
    policy: &Arc<Policy>,
    shell: &Arc<dyn Shell>,
) -> Result<Validators, Error> {
    let mut added = PluginAdditions::default();
    added.add_skills_and_domains(&plugins.found.plugins, &validators, policy, shell, &[]);
    if !added.errors.is_empty() {
        return Err(Error::Settings(added.errors.join("\n")));
    }
    for validator in added.validators {
        validators.register(vec![validator])?;
    }
    Ok(validators)
}
