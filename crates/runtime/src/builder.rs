//! Builds a runtime from `config.toml` and the choices that a program lays over it.

use std::path::PathBuf;
use std::sync::Arc;

use bowline_agent::schedule::Scheduler;
use bowline_contracts::Validators;
use bowline_core::DomainHook;
use bowline_core::store::Store;
use bowline_model::Client;
use bowline_plugins::mcp::ServerConfig;

use crate::config::{Config, Sandbox};
use crate::home::Home;
use crate::mcp::EditorServers;
use crate::models::ModelChoice;
use crate::runtime::Services;
use crate::settings::{Served, Settings};
use crate::traces::Traces;
use crate::{
    ContextMode, ContextPolicy, DomainPlugin, Effort, Endpoint, Error, Hook, Permissions, Runtime, Tool,
    Validator,
};

/// Sets up a [`Runtime`]. Whatever is not set here comes from `config.toml`, as it does for the command.
#[derive(Default)]
#[must_use]
pub struct RuntimeBuilder {
    home: Option<PathBuf>,
    store: Option<String>,
    pub(crate) served: Option<Served>,
    model_choice: Option<ModelChoice>,
    effort: Option<Effort>,
    fallbacks: Vec<String>,
    permissions: Option<Permissions>,
    allow_net: bool,
    allow_write: Vec<PathBuf>,
    allow_mcp: Vec<String>,
    pub(crate) mcp_servers: Vec<(String, ServerConfig)>,
    allow_domains: Vec<String>,
    allow_env: Vec<String>,
    allow_rules: Vec<String>,
    deny_rules: Vec<String>,
    pub(crate) sandbox: Option<Sandbox>,
    context_mode: Option<ContextMode>,
    context_policy: Option<ContextPolicy>,
    plugins: Vec<PathBuf>,
    trust: bool,
    required_domains: Vec<String>,
    tools: Vec<Arc<dyn Tool>>,
    validators: Vec<Arc<dyn Validator>>,
    hooks: Vec<Arc<dyn Hook>>,
}

impl Runtime {
    /// Starts from the person's configuration.
    pub fn builder() -> RuntimeBuilder {
        RuntimeBuilder::default()
    }
}

impl RuntimeBuilder {
    /// Keeps `config.toml` and the sessions in this folder, as `BOWLINE_HOME` does.
    pub fn home(mut self, folder: impl Into<PathBuf>) -> Self {
        self.home = Some(folder.into());
        self
    }

    /// Chooses where sessions are kept: a folder, for SQLite, or a `postgres://` URL. PostgreSQL needs the
    /// `postgres` Cargo feature.
    pub fn store(mut self, address: impl Into<String>) -> Self {
        self.store = Some(address.into());
        self
    }

    /// Uses a configured provider's model, as `provider/name`.
    pub fn model(mut self, name: impl Into<String>) -> Self {
        self.model_choice = Some(ModelChoice::Named(name.into()));
        self
    }

    /// Uses a model at any address.
    pub fn endpoint(mut self, endpoint: Endpoint) -> Self {
        self.model_choice = Some(ModelChoice::Endpoint(endpoint));
        self
    }

    /// Sets how much the model reasons. It outranks an `:EFFORT` in the model's name, and does not apply to
    /// fallback models.
    pub fn effort(mut self, effort: Effort) -> Self {
        self.effort = Some(effort);
        self
    }

    /// Adds a model that takes over when those before it fail. Any that are added here replace the
    /// configured ones.
    pub fn fallback_model(mut self, name: impl Into<String>) -> Self {
        self.fallbacks.push(name.into());
        self
    }

    /// Sets what the built-in tools may do.
    pub fn permissions(mut self, permissions: Permissions) -> Self {
        self.permissions = Some(permissions);
        self
    }

    /// Lets the shell and `WebFetch` use the network.
    pub fn allow_net(mut self) -> Self {
        self.allow_net = true;
        self
    }

    /// Lets tools write in one more folder.
    pub fn allow_write(mut self, folder: impl Into<PathBuf>) -> Self {
        self.allow_write.push(folder.into());
        self
    }

    /// Lets an MCP server's tools (`mcp__server`) or one of them (`mcp__server__tool`) run without
    /// approval.
    pub fn allow_mcp(mut self, tools: impl Into<String>) -> Self {
        self.allow_mcp.push(tools.into());
        self
    }

    /// Lets sandboxed commands reach one host, such as `example.org`, `*.example.org` or `localhost:3000`.
    pub fn allow_domain(mut self, host: impl Into<String>) -> Self {
        self.allow_domains.push(host.into());
        self
    }

    /// Passes a variable to commands even though it holds a secret. Its value is still masked.
    pub fn allow_env(mut self, name: impl Into<String>) -> Self {
        self.allow_env.push(name.into());
        self
    }

    /// Adds a rule, such as `Bash(npm test *)`, whose calls run without approval.
    pub fn allow(mut self, rule: impl Into<String>) -> Self {
        self.allow_rules.push(rule.into());
        self
    }

    /// Adds a rule, such as `Read(./secrets/**)`, whose calls never run.
    pub fn deny(mut self, rule: impl Into<String>) -> Self {
        self.deny_rules.push(rule.into());
        self
    }

    /// States that this process is confined already, so that the shell needs no sandbox of its own.
    pub fn external_sandbox(mut self) -> Self {
        self.sandbox = Some(Sandbox::External);
        self
    }

    /// Sets how far old and large tool output is shortened for the model.
    pub fn context_mode(mut self, mode: ContextMode) -> Self {
        self.context_mode = Some(mode);
        self
    }

    /// Pins the projection policy of new sessions. A session keeps the one that it began with.
    pub fn context_policy(mut self, policy: ContextPolicy) -> Self {
        self.context_policy = Some(policy);
        self
    }

    /// Offers the model one more tool. It runs in this process, outside the sandbox.
    pub fn tool(mut self, tool: impl Tool + 'static) -> Self {
        self.tools.push(Arc::new(tool));
        self
    }

    /// Adds a validator that contracts can name.
    pub fn validator(mut self, validator: impl Validator + 'static) -> Self {
        self.validators.push(Arc::new(validator));
        self
    }

    /// Loads the plugin in this folder, besides the person's and the project's.
    pub fn plugin(mut self, folder: impl Into<PathBuf>) -> Self {
        self.plugins.push(folder.into());
        self
    }

    /// Trusts each workspace's plugins and settings as they are when its session opens. The trust is not
    /// stored.
    pub fn trust(mut self) -> Self {
        self.trust = true;
        self
    }

    /// Adds a hook.
    pub fn hook(mut self, hook: impl Hook + 'static) -> Self {
        self.hooks.push(Arc::new(hook));
        self
    }

    /// Adds a domain plugin, with its validators.
    pub fn domain(mut self, domain: impl DomainPlugin + 'static) -> Self {
        self.validators.extend(domain.validators());
        self.hook(DomainHook(Arc::new(domain)))
    }

    /// Applies the `domain.toml` with this id to every prompt, whether or not its patterns match.
    pub fn require_domain(mut self, id: impl Into<String>) -> Self {
        self.required_domains.push(id.into());
        self
    }

    /// Reads the configuration, chooses the model and opens the store. It calls no model.
    pub async fn build(self) -> Result<Runtime, Error> {
        let settings = self.load_settings()?;
        self.start(settings).await
    }

    pub(crate) async fn start(self, settings: Settings) -> Result<Runtime, Error> {
        let model = settings.choose_model().await?;
        let fallbacks = settings.fallbacks()?;
        let mut validators = Validators::default();
        validators.register(bowline_formats::validators())?;
        validators.register(self.validators)?;
        let store: Arc<dyn Store> = settings.store.open().await?;
        let services = Services {
            traces: Traces::start(&settings.config.traces, settings.secrets()),
            scheduler: Scheduler::new(store.clone()),
            store,
            model,
            fallbacks,
            tools: self.tools,
            validators,
            hooks: self.hooks,
            editor_servers: EditorServers::default(),
        };
        Ok(Runtime { settings: Arc::new(settings), services: Arc::new(services) })
    }

    pub(crate) fn load_settings(&self) -> Result<Settings, Error> {
        let home = self.home.as_deref().map_or_else(Home::find, Home::at)?;
        let mut config = Config::load(&home)?;
        config.permissions = self.permissions.unwrap_or(config.permissions);
        config.sandbox = self.sandbox.unwrap_or(config.sandbox);
        config.context.mode = self.context_mode.unwrap_or(config.context.mode);
        config.context.policy = self.context_policy.unwrap_or(config.context.policy);
        config.allow_net |= self.allow_net;
        config.allow_write.extend_from_slice(&self.allow_write);
        config.allow_domains.extend_from_slice(&self.allow_domains);
        config.allow_env.extend_from_slice(&self.allow_env);
        config.rules.allow.extend_from_slice(&self.allow_rules);
        config.rules.deny.extend_from_slice(&self.deny_rules);
        config.mcp.allow.extend_from_slice(&self.allow_mcp);
        config.mcp.servers.extend(self.mcp_servers.iter().cloned());
        if !self.fallbacks.is_empty() {
            config.fallback_models.clone_from(&self.fallbacks);
        }
        let model_choice = self.model_choice.clone().or_else(|| config.model.clone().map(ModelChoice::Named));
        Ok(Settings {
            catalog: config.catalog(&home)?.into(),
            client: Client::new(config.retry),
            store: config.store.locate(self.store.as_deref(), &home)?,
            home,
            config,
            model_choice,
            effort: self.effort,
            plugins: self.plugins.clone(),
            trust: self.trust,
            required_domains: self.required_domains.clone(),
            served: self.served.clone(),
        })
    }
}
