//! The contents of `config.toml`. A table that one module uses is defined in that module.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use bowline_agent::ProjectionConfig;
use bowline_model::{Catalog, CatalogConfig, ModelConfig, ProviderConfig, RetryPolicy};
use serde::Deserialize;

use crate::home::Home;
use crate::mcp::McpConfig;
use crate::rules::RuleLists;
use crate::snapshots::SnapshotsConfig;
use crate::store_location::StoreConfig;
use crate::traces::TracesConfig;
use crate::{Error, Permissions, user_file};

/// The whole file. Every key is optional, and an unknown key is an error.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The model, as `provider/name`. The default is that of the first provider whose key is set.
    pub model: Option<String>,
    /// Models to turn to when those before them fail.
    pub fallback_models: Vec<String>,
    /// What tools may do: `read-only`, `workspace` (the default), `ask` or `full`.
    pub permissions: Permissions,
    /// Lets the shell and `WebFetch` use the network.
    pub allow_net: bool,
    /// Existing folders that tools may write besides the workspace.
    pub allow_write: Vec<PathBuf>,
    /// Hosts that commands may reach.
    pub allow_domains: Vec<String>,
    pub commands: bowline_tools::CommandLimits,
    /// Secret variables that commands get, such as `NPM_TOKEN`.
    pub allow_env: Vec<String>,
    pub rules: RuleLists,
    /// Who confines the shell: `kernel` (the default), or `external` if a container does.
    pub sandbox: Sandbox,
    pub limits: Limits,
    pub consult: ConsultConfig,
    pub mcp: McpConfig,
    pub web_fetch: bowline_tools::WebSettings,
    pub retry: RetryPolicy,
    pub store: StoreConfig,
    pub snapshots: SnapshotsConfig,
    pub context: ProjectionConfig,
    pub traces: TracesConfig,
    pub on_failure: crate::failure_alerts::FailureAlerts,
    providers: BTreeMap<String, ProviderConfig>,
    models: BTreeMap<String, ModelConfig>,
}

/// Who confines the shell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sandbox {
    /// Bowline confines it, through the kernel.
    #[default]
    Kernel,
    /// The container or machine that Bowline runs in is the sandbox.
    External,
}

/// The `[consult]` table. It decides what may be spent, so no project file is read for it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConsultConfig {
    /// The helper's model. The default is the main one.
    pub model: Option<String>,
    /// How many questions each session may ask without approval. The default is 0.
    pub budget: u32,
    /// How long the helper has for an answer, up to 20 seconds.
    #[serde(deserialize_with = "user_file::deserialize_duration")]
    pub deadline: Option<Duration>,
}

/// The `[limits]` table, which applies to every turn that does not set its own.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The most replies from the model in a turn. The default is 200.
    pub max_steps: Option<u32>,
    /// No request is sent once a turn has cost this many US dollars.
    pub max_cost: Option<f64>,
    /// The most time for a turn.
    #[serde(deserialize_with = "user_file::deserialize_duration")]
    pub timeout: Option<Duration>,
    /// How long a turn waits for its jobs at a time. The default is 5 minutes.
    #[serde(deserialize_with = "user_file::deserialize_duration")]
    pub background_wait: Option<Duration>,
}

impl From<Limits> for bowline_core::Limits {
    fn from(Limits { max_steps, max_cost, timeout, background_wait }: Limits) -> Self {
        Self { steps: max_steps, cost_usd: max_cost, time: timeout, background_wait, corrections: None }
    }
}

impl Config {
    /// Reads the file, or returns the defaults if there is none.
    pub fn load(home: &Home) -> Result<Self, Error> {
        let path = home.config_file();
        if path.symlink_metadata().is_err() {
            return Ok(Self::default());
        }
        let config: Self = user_file::parse_toml(&path, &user_file::read_text(&path)?)?;
        config.retry.validate().map_err(|error| Error::file(&path, error))?;
        Ok(config)
    }

    /// The built-in providers and models together with the configured ones, with keys from the environment.
    pub fn catalog(&self, home: &Home) -> Result<Catalog, Error> {
        let config = CatalogConfig { providers: self.providers.clone(), models: self.models.clone() };
        Catalog::new(config, &|name| std::env::var(name).ok())
            .map_err(|error| Error::file(home.config_file(), error))
    }
}
