//! Turns a name such as `anthropic/claude-sonnet-5-5` into a model that can be called.

mod config;
mod known;
mod presets;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use bowline_wire::{Dialect, Quirk};

pub use self::config::{CatalogConfig, ModelConfig, ProviderConfig};
use crate::endpoint::is_secret;
use crate::model::Resolved;
use crate::{Endpoint, Model};

/// The provider of a model that is given by its URL.
const CUSTOM: &str = "custom";
/// Where the key for such a model is by convention.
const CUSTOM_KEY_VARIABLE: &str = "BOWLINE_API_KEY";

/// Why a model cannot be called. It holds no key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CatalogError {
    #[error("unknown provider {name:?}: write the model as provider/name, with one of {}", known.join(", "))]
    UnknownProvider { name: String, known: Vec<String> },
    #[error("no model is named for the provider {provider}: write {provider}/NAME")]
    MissingName { provider: String },
    #[error("the provider {provider} needs a key: set {variable}")]
    MissingKey { provider: String, variable: String },
    #[error("provider {provider}: {problem}")]
    InvalidProvider { provider: String, problem: String },
    #[error("[models.{id:?}]: {problem}")]
    InvalidModel { id: String, problem: String },
}

#[derive(Clone)]
struct Provider {
    name: String,
    config: ProviderConfig,
    key: Option<String>,
}

/// The presets and the known models, with the user's changes and keys.
#[derive(Clone)]
pub struct Catalog {
    /// Presets first.
    providers: Vec<Provider>,
    models: BTreeMap<String, ModelConfig>,
    /// Every key variable, with its value if it is set.
    keys: BTreeMap<String, Option<String>>,
}

impl Catalog {
    /// Checks `config` and reads the keys through `env`.
    pub fn new(config: CatalogConfig, env: &dyn Fn(&str) -> Option<String>) -> Result<Self, CatalogError> {
        let env = |name: &str| env(name).and_then(trimmed);
        let mut catalog = Self { providers: Vec::new(), models: config.models, keys: BTreeMap::new() };
        catalog.keys.insert(CUSTOM_KEY_VARIABLE.to_owned(), env(CUSTOM_KEY_VARIABLE));
        for (name, config) in presets::presets(env("OLLAMA_HOST").as_deref()) {
            catalog.add(name, config, &env);
        }
        for (name, config) in config.providers {
            catalog.add(&name, config, &env).check()?;
        }
        for (id, config) in &catalog.models {
            catalog
                .check_model(id, config)
                .map_err(|problem| CatalogError::InvalidModel { id: id.clone(), problem })?;
        }
        Ok(catalog)
    }

    /// Adds a provider, or changes the one of that name.
    fn add(&mut self, name: &str, config: ProviderConfig, env: &dyn Fn(&str) -> Option<String>) -> &Provider {
        let at = self.providers.iter().position(|provider| provider.name == name).unwrap_or_else(|| {
            self.providers.push(Provider::named(name));
            self.providers.len() - 1
        });
        let provider = &mut self.providers[at];
        let base = std::mem::take(&mut provider.config);
        provider.config = ProviderConfig {
            base_url: config.base_url.or(base.base_url),
            api: config.api.or(base.api),
            api_key_env: config.api_key_env.or(base.api_key_env).filter(|variable| !variable.is_empty()),
            default_model: config.default_model.or(base.default_model),
            quirks: base.quirks.into_iter().chain(config.quirks).collect(),
            ..config
        };
        let variable = provider.config.api_key_env.as_deref();
        provider.key = variable.and_then(env);
        self.keys.extend(variable.map(|variable| (variable.to_owned(), provider.key.clone())));
        provider
    }

    fn check_model(&self, id: &str, config: &ModelConfig) -> Result<(), String> {
        let (provider, name) = id.split_once('/').ok_or("write the table's name as \"provider/name\"")?;
        if provider != CUSTOM {
            self.provider(provider).map_err(|error| error.to_string())?;
        }
        config.check(known::describe(name, Dialect::Chat).0.prices)
    }

    fn provider(&self, name: &str) -> Result<&Provider, CatalogError> {
        self.providers.iter().find(|provider| provider.name == name).ok_or_else(|| {
            let known = self.providers.iter().map(|provider| provider.name.clone()).collect();
            CatalogError::UnknownProvider { name: name.to_owned(), known }
        })
    }

    /// The model `provider/name`. A provider's name alone means its default model.
    pub fn resolve(&self, id: &str) -> Result<Model, CatalogError> {
        let (provider, name) =
            id.split_once('/').map_or((id, None), |(provider, name)| (provider, Some(name)));
        let provider = self.provider(provider)?;
        if let (Some(variable), None) = (&provider.config.api_key_env, &provider.key) {
            return Err(CatalogError::MissingKey {
                provider: provider.name.clone(),
                variable: variable.clone(),
            });
        }
        self.model(provider, name.or(provider.config.default_model.as_deref()).unwrap_or_default())
    }

    /// The model `name` at any endpoint, as `custom/name`.
    pub fn endpoint(
        &self,
        base_url: &str,
        dialect: Dialect,
        name: &str,
        key: Option<String>,
    ) -> Result<Model, CatalogError> {
        let mut provider = Provider::named(CUSTOM);
        provider.config.base_url = Some(base_url.to_owned());
        provider.config.api = Some(dialect);
        provider.key = key.and_then(trimmed);
        self.model(&provider, name)
    }

    /// `base` with another provider, another name, or both. A provider alone means its default model.
    pub fn variant(
        &self,
        base: &Model,
        provider: Option<&str>,
        name: Option<&str>,
    ) -> Result<Model, CatalogError> {
        match (provider.unwrap_or(base.provider()), name) {
            (CUSTOM, name) if base.provider() == CUSTOM => {
                let mut custom = Provider::named(CUSTOM);
                (custom.config.base_url, custom.config.api) =
                    (Some(base.base_url().to_owned()), Some(base.dialect()));
                let model = self.model(&custom, name.unwrap_or(base.name()))?;
                let Resolved { id, provider, info, target, .. } = Arc::unwrap_or_clone(model.0);
                Ok(Model(Arc::new(Resolved {
                    id,
                    provider,
                    info,
                    target,
                    endpoint: base.endpoint().clone(),
                })))
            }
            (provider, Some(name)) => self.resolve(&format!("{provider}/{name}")),
            (provider, None) if provider == base.provider() => Ok(base.clone()),
            (provider, None) => self.resolve(provider).or_else(|error| match error {
                CatalogError::MissingName { .. } => self.resolve(&format!("{provider}/{}", base.name())),
                error => Err(error),
            }),
        }
    }

    /// The default model of the first provider whose key is set.
    pub fn first_with_key(&self) -> Option<Model> {
        let mut with_key = self.providers.iter().filter(|provider| provider.key.is_some());
        with_key.find_map(|provider| self.resolve(&provider.name).ok())
    }

    /// Every environment variable that holds a provider's key, set or not.
    pub fn key_variables(&self) -> Vec<String> {
        self.keys.keys().cloned().collect()
    }

    /// Every key that is set, and the credentials in configured URLs and headers.
    pub fn secrets(&self) -> Vec<String> {
        let mut secrets: BTreeSet<_> =
            self.keys.values().flatten().filter(|key| is_secret(key)).cloned().collect();
        for endpoint in self.providers.iter().filter_map(|provider| provider.endpoint().ok()) {
            secrets.extend(endpoint.secrets().iter().cloned());
        }
        secrets.into_iter().collect()
    }

    fn model(&self, provider: &Provider, name: &str) -> Result<Model, CatalogError> {
        if name.trim().is_empty() {
            return Err(CatalogError::MissingName { provider: provider.name.clone() });
        }
        let id = format!("{}/{name}", provider.name);
        let config = self.models.get(&id).cloned().unwrap_or_default();
        let (mut info, mut target) = known::describe(name, provider.dialect());
        for (&quirk, &on) in provider.config.quirks.iter().chain(&config.quirks) {
            target.quirks.set(quirk, on);
        }
        info.context_window = config.context_window.unwrap_or(info.context_window);
        // A small configured window must not be filled by the assumed output limit alone.
        let assumed = info.max_output_tokens.min(info.context_window.div_ceil(2));
        info.max_output_tokens = config.max_output_tokens.unwrap_or(assumed);
        info.binds_thinking = config.binds_thinking.unwrap_or(info.binds_thinking);
        info.vision = target.quirks.has(Quirk::Vision);
        info.prices = config.prices(info.prices);
        target.max_output_tokens = info.max_output_tokens;
        target.effort = config.reasoning_effort;
        target.least_effort = config.least_reasoning_effort.or(target.least_effort);
        target.extra_body = provider.config.extra_body.clone().into_iter().chain(config.extra_body).collect();
        let endpoint = provider.endpoint()?;
        Ok(Model(Arc::new(Resolved { id, provider: provider.name.clone(), info, target, endpoint })))
    }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.providers.iter().map(|provider| &provider.name)).finish()
    }
}

impl Provider {
    fn named(name: &str) -> Self {
        Self { name: name.to_owned(), config: ProviderConfig::default(), key: None }
    }

    fn dialect(&self) -> Dialect {
        self.config.api.unwrap_or(Dialect::Chat)
    }

    fn invalid(&self, problem: impl Into<String>) -> CatalogError {
        CatalogError::InvalidProvider { provider: self.name.clone(), problem: problem.into() }
    }

    fn check(&self) -> Result<(), CatalogError> {
        if self.name.is_empty() || self.name.contains('/') {
            return Err(self.invalid("a provider's name cannot be empty or hold a slash"));
        }
        let is_variable =
            |name: &String| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if !self.config.api_key_env.iter().all(is_variable) {
            return Err(self.invalid("api_key_env takes the name of an environment variable, not the key"));
        }
        config::check_extra_body(&self.config.extra_body).map_err(|problem| self.invalid(problem))?;
        self.endpoint().map(drop)
    }

    fn endpoint(&self) -> Result<Endpoint, CatalogError> {
        let build = || -> Result<Endpoint, String> {
            let base_url = self.config.base_url.as_deref().ok_or("base_url is missing")?;
            let mut endpoint = Endpoint::new(base_url, self.dialect())?;
            if let Some(key) = &self.key {
                endpoint.set_key(key, self.config.api_key_header.as_deref(), self.dialect())?;
            }
            self.config.headers.iter().try_for_each(|(name, value)| endpoint.set_header(name, value))?;
            Ok(endpoint)
        };
        build().map_err(|problem| self.invalid(problem))
    }
}

/// Keys that are pasted or read from a file often end in a line break.
fn trimmed(value: String) -> Option<String> {
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}
