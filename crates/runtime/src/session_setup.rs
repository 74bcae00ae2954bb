//! Assembles the configuration of one session from the runtime, the workspace and its plugins. Nothing here
//! writes to the store.

use std::path::Path;
use std::sync::Arc;

use bowline_agent::review::ModelReviewer;
use bowline_agent::schedule::ScheduleTool;
use bowline_agent::subagent::one_at_a_time;
use bowline_agent::{
    Models, Observers, PendingSpend, SessionConfig, SessionMode, ToolSet, VerificationConfig,
};
use bowline_contracts::Validators;
use bowline_core::store::SessionInfo;
use bowline_core::{Shell, Tool, Waker};
use bowline_sandbox::Environment;
use bowline_tools::mcp::Servers;
use bowline_tools::{Mode, Policy, Toolbox};
use bowline_workspace::Tracker;

use crate::config::Sandbox;
use crate::instructions::Instructions;
use crate::mcp::McpServerList;
use crate::plugins::PluginSet;
use crate::reviewed_files::FilesUnder;
use crate::subagents::SubagentFactory;
use crate::{Error, Runtime, SessionOptions, SlashCommand};

/// Everything that is needed to open a session.
pub struct SessionSetup {
    pub config: SessionConfig,
    pub servers: Servers,
    pub commands: Vec<SlashCommand>,
    pub warnings: Vec<String>,
}

impl Runtime {
    /// Reads the workspace's files and starts its MCP servers. It fails if two tools or validators share a name.
    pub(crate) async fn set_up_session(
        &self,
        info: &SessionInfo,
        workspace: &Path,
        options: &SessionOptions,
    ) -> Result<SessionSetup, Error> {
        if let Some(agent) = &options.outside_agent {
            return self.set_up_outside_session(info, options, agent.clone());
        }
        let Self { settings, services } = self;
        bowline_tools::stop_violating_commands(workspace).await;
        let plugins = PluginSet::find(&settings.places(workspace))?;
        let tracker = match &options.batch_item {
            Some((scratch, _)) => Tracker::new(scratch.snapshots.clone(), &scratch.files, &info.id, false),
            None => Tracker::new(settings.snapshots(workspace), workspace, &info.id, options.is_isolated),
        };
        let policy = Arc::new(if tracker.can_start_over() {
            let copy = tracker.create_copy_folder().map_err(Error::snapshot)?;
            settings.isolated_policy(workspace, &copy, &plugins)?
        } else {
            settings.policy(workspace, &plugins)?
        });
        policy.survey_workspace();
        let instructions = Instructions::load(&settings.home, workspace, &policy);
        let editor_servers = services.editor_servers.get(&info.id);
        let mcp = McpServerList::find(settings, editor_servers, &plugins.found.plugins, &policy);
        let secrets = policy.secrets().clone();
        secrets.learn_values(mcp.secrets());

        let gate = bowline_agent::Gate::new(services.store.clone(), &info.id, secrets);
        let waker = gate.waker();
        let toolbox = self.toolbox(&policy, &waker, options.is_autonomous);
        let mut added = plugins.load();
        added.warnings.extend(services.traces.problem());
        let own_tools: Vec<_> =
            services.tools.iter().chain(&options.tools).map(|tool| tool.spec().name.clone()).collect();
        let own_tools: Vec<_> = own_tools.iter().map(String::as_str).collect();
        let file_hooks = plugins.read_hooks(&own_tools, &mut added.warnings)?;
        added.add_skills_and_domains(
            &plugins.found.plugins,
            &services.validators,
            &policy,
            &toolbox.shell,
            &settings.required_domains,
        );
        if !added.errors.is_empty() {
            return Err(Error::Settings(added.errors.join("\n")));
        }
        let mut validators = services.validators.clone();
        for validator in added.validators {
            validators.register(vec![validator])?;
        }

        let approver = options.approver.clone().map(one_at_a_time);
        let pending_spend = PendingSpend::default();
        let consulting = self.consulting_tools(&info.id, &info.id, approver.clone(), &pending_spend)?;
        if options.is_isolated && services.store.is_locked(&info.id).await? {
            return Err(crate::StoreError::Busy(info.id.clone()).into());
        }
        tracker.prepare_copy(false).await.map_err(Error::snapshot)?;
        let servers = mcp.start(&settings.config.mcp, &policy).await;
        let tools =
            [&toolbox.tools, &services.tools, &options.tools, &added.tools, &consulting[..], servers.tools()]
                .concat();
        let mut observer = options.observer.clone();
        if options.is_autonomous {
            let environment =
                Environment { workspace: settings.home.state.clone(), ..Environment::default() };
            observer = settings.config.on_failure.observing(info, environment, observer);
        }
        let config = SessionConfig {
            system_prompt: instructions.system_prompt(policy.visible_workspace(), &policy)
                + &servers.instructions,
            models: self.models(options),
            tools: ToolSet::new(tools, approver).with_rules(policy.clone()),
            hooks: services.hooks.iter().cloned().chain(added.hooks).collect(),
            verification: VerificationConfig {
                outside_effects: self.outside_effects(servers.tools()),
                ..verification(validators, toolbox.shell, tracker, &policy)
            },
            observers: Observers::new(observer, services.traces.sink(&info.id)),
            limits: settings.config.limits.into(),
            mode: if options.is_autonomous { SessionMode::Autonomous } else { SessionMode::Foreground },
            gate,
            pending_spend,
        };
        let subagents =
            SubagentFactory { runtime: self.clone(), root: info.clone(), policy, hooks: file_hooks };
        let config = subagents.complete_root(config, added.subagent_kinds);
        if let Some(name) = config.tools.duplicate_name() {
            return Err(Error::Settings(format!("two tools have the name {name:?}")));
        }

        let warnings = [instructions.warnings, added.warnings, mcp.problems, servers.warnings().collect()];
        Ok(SessionSetup { config, servers, commands: added.commands, warnings: warnings.concat() })
    }

    pub(crate) fn models(&self, options: &SessionOptions) -> Models {
        let Self { settings, services } = self;
        Models {
            client: options.batch_item.as_ref().map_or(&settings.client, |(_, client)| client).clone(),
            primary: options.model.clone().unwrap_or_else(|| services.model.clone()),
            fallbacks: services.fallbacks.clone(),
            catalog: settings.catalog.clone(),
            projection: settings.config.context.clone(),
        }
    }

    /// Names the setting or the tool with which a session can have effects that no snapshot takes back.
    fn outside_effects(&self, mcp_tools: &[Arc<dyn Tool>]) -> Option<String> {
        let config = &self.settings.config;
        let settings = [
            (config.permissions == Mode::Full, "--permissions full"),
            (config.sandbox == Sandbox::External, "--sandbox external"),
            (config.allow_net, "--allow-net"),
            (!config.allow_domains.is_empty(), "--allow-domain"),
            (!config.allow_write.is_empty(), "--allow-write"),
        ];
        let setting = settings.into_iter().find_map(|(is_set, flag)| is_set.then(|| flag.to_owned()));
        let mut tools = mcp_tools.iter().chain(&self.services.tools);
        setting.or_else(|| {
            tools.find(|tool| !tool.is_read_only()).map(|tool| format!("the tool {}", tool.spec().name))
        })
    }

    /// The built-in tools. Only a session that can be woken gets `Schedule`.
    fn toolbox(&self, policy: &Arc<Policy>, waker: &Waker, is_autonomous: bool) -> Toolbox {
        let mut toolbox = bowline_tools::builtin(policy.clone(), Some(waker));
        if is_autonomous && policy.mode() != Mode::ReadOnly {
            let tool = ScheduleTool::new(self.new_schedules(), waker.session(), policy.mode() == Mode::Ask);
            toolbox.tools.push(Arc::new(tool));
        }
        toolbox
    }
}

pub(crate) fn verification(
    validators: Validators,
    shell: Arc<dyn Shell>,
    tracker: Tracker,
    policy: &Arc<Policy>,
) -> VerificationConfig {
    let reviewer = ModelReviewer(Arc::new(FilesUnder(policy.clone())));
    VerificationConfig {
        validators,
        shell,
        tracker,
        reviewer: Some(Arc::new(reviewer)),
        outside_effects: None,
    }
}
