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
    pub model: Option<String>,
    pub fallback_models: Vec<String>,
    pub permissions: Permissions,
    pub allow_net: bool,
    pub allow_write: Vec<PathBuf>,
    pub allow_domains: Vec<String>,
    pub commands: bowline_tools::CommandLimits,
    pub allow_env: Vec<String>,
    pub rules: RuleLists,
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
    /// The helper's model. The default is the runtime's.
    pub model: Option<String>,
    /// How many questions each session may ask without a person's approval.
    pub budget: u32,
    #[serde(deserialize_with = "user_file::deserialize_duration")]
    pub deadline: Option<Duration>,
}

/// The `[limits]` table, which applies to every turn that does not set its own.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub max_steps: Option<u32>,
    pub max_cost: Option<f64>,
    #[serde(deserialize_with = "user_file::deserialize_duration")]
    pub timeout: Option<Duration>,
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
