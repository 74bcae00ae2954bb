//! Turns a name such as `anthropic/claude-sonnet-5-5` into a model that can be called.

mod config;
mod defaults;
mod error;
mod presets;
mod provider;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bowline_projection::KnownModel;
use bowline_wire::{Dialect, Effort, Quirk};

pub use self::config::{CatalogConfig, ModelConfig, ProviderConfig};
pub use self::error::{CatalogError, ConfigProblem};
use self::provider::Provider;
use crate::endpoint::is_redactable;
use crate::model::ModelData;
use crate::{Endpoint, Model};

/// The provider name of a model that is given by its URL.
pub(crate) const CUSTOM: &str = "custom";
/// The environment variable that holds the key for a model that is given by its URL.
const CUSTOM_KEY_VARIABLE: &str = "BOWLINE_API_KEY";

/// The preset providers and the known models, with the person's configuration and keys applied.
#[derive(Clone)]
pub struct Catalog {
    /// The presets come first, in the order in which their keys are looked for.
    providers: Vec<Provider>,
    models: BTreeMap<String, ModelConfig>,
    /// Every environment variable that may hold a key, with its value if it is set.
    keys: BTreeMap<String, Option<String>>,
}

impl Catalog {
    /// Checks `config`, and reads the keys from the environment through `env`.
    pub fn new(config: CatalogConfig, env: &dyn Fn(&str) -> Option<String>) -> Result<Self, CatalogError> {
        let env = |name: &str| env(name).and_then(trimmed);
        let mut catalog = Self { providers: Vec::new(), models: config.models, keys: BTreeMap::new() };
        catalog.keys.insert(CUSTOM_KEY_VARIABLE.to_owned(), env(CUSTOM_KEY_VARIABLE));
        for (name, config) in presets::presets(env("OLLAMA_HOST").as_deref()) {
            catalog.add_provider(name, config, &env);
        }
        for (name, config) in &config.providers {
            let provider = catalog.add_provider(name, config.clone(), &env);
            provider.check().map_err(|problem| provider.error(problem))?;
        }
        for (name, variable) in presets::BASE_URL_VARIABLES {
            let is_configured = config.providers.get(name).is_some_and(|table| table.base_url.is_some());
            if !is_configured
                && let Some(base_url) = env(variable)
                && let Some(provider) = catalog.providers.iter_mut().find(|provider| provider.name == name)
            {
                provider.config.base_url = Some(presets::sdk_endpoint(&base_url, provider.dialect()));
                provider.base_url_variable = Some(variable);
            }
        }
        for (id, config) in &catalog.models {
            catalog
                .check_model(id, config)
                .map_err(|problem| CatalogError::InvalidModel { id: id.clone(), problem })?;
        }
        Ok(catalog)
    }

    /// Finds the model `provider/name`. A provider's name alone means its default model. Either may end in
    /// `:EFFORT`.
    pub fn resolve(&self, id: &str) -> Result<Model, CatalogError> {
        let (provider, name, effort) = match (id.split_once('/'), Effort::split_from(id)) {
            (Some((provider, name)), _) => (provider, Some(name), None),
            (None, (provider, effort)) => (provider, None, effort),
        };
        let provider = self.provider(provider)?;
        if let Some(variable) = &provider.config.api_key_env
            && provider.key.is_none()
        {
            return Err(CatalogError::MissingKey {
                provider: provider.name.clone(),
                variable: variable.clone(),
            });
        }
        let name = name.or(provider.config.default_model.as_deref()).unwrap_or_default();
        let model = self.build_model(provider, name, None)?;
        Ok(effort.map(|effort| model.with_effort(effort)).unwrap_or(model))
    }

    /// The model `name` at a URL that belongs to no configured provider. Its id is `custom/name`.
    pub fn endpoint(
        &self,
        base_url: &str,
        dialect: Dialect,
        name: &str,
        key: Option<String>,
    ) -> Result<Model, CatalogError> {
        let mut provider = Provider::new(CUSTOM);
        provider.config.base_url = Some(base_url.to_owned());
        provider.config.api = Some(dialect);
        provider.key = key.and_then(trimmed);
        self.build_model(&provider, name, None)
    }

    /// The model `base` with another provider, another name, or both. Another provider with no name means
    /// that provider's default model or, if it has none, its model with the name of `base`.
    pub fn variant(
        &self,
        base: &Model,
        provider: Option<&str>,
        name: Option<&str>,
    ) -> Result<Model, CatalogError> {
        match (provider.unwrap_or(base.provider()), name) {
            // The catalog does not have a custom model's URL and key, so they are taken from `base`.
            (CUSTOM, name) if base.provider() == CUSTOM => {
                let mut custom = Provider::new(CUSTOM);
                custom.config.api = Some(base.dialect());
                self.build_model(&custom, name.unwrap_or(base.name()), Some(base.endpoint()))
            }
            (provider, Some(name)) => self.resolve(&format!("{provider}/{name}")),
            (provider, None) if provider == base.provider() => Ok(base.clone()),
            (provider, None) => match self.resolve(provider) {
                Err(CatalogError::MissingName { .. }) => self.resolve(&format!("{provider}/{}", base.name())),
                resolved => resolved,
            },
        }
    }

    /// The model that a person names for a further role beside `base`. A bare effort means `base` at that effort, and a
    /// name without a provider is one of `base`'s provider. At a custom endpoint every name is that endpoint's.
    pub fn beside(&self, base: &Model, name: &str) -> Result<Model, CatalogError> {
        if let Ok(effort) = name.parse() {
            return Ok(base.with_effort(effort));
        }
        let names_provider = name.contains('/') || self.provider(Effort::split_from(name).0).is_ok();
        if names_provider && base.provider() != CUSTOM {
            self.resolve(name)
        } else {
            self.variant(base, None, Some(name))
        }
    }

    /// The default model of the first provider that has a key and a default model. If that provider cannot be
    /// used, the result is its error, so that the work never goes to another vendor by surprise.
    pub fn first_with_key(&self) -> Option<Result<Model, CatalogError>> {
        let is_ready =
            |provider: &&Provider| provider.key.is_some() && provider.config.default_model.is_some();
        self.providers.iter().find(is_ready).map(|provider| self.resolve(&provider.name))
    }

    /// Every environment variable that may hold a provider's key, whether or not it is set.
    pub fn key_variables(&self) -> Vec<String> {
        self.keys.keys().cloned().collect()
    }

    /// The texts to redact: every key that is set, and the credentials in configured URLs and headers.
    pub fn secrets(&self) -> Vec<String> {
        let mut secrets: BTreeSet<_> =
            self.keys.values().flatten().filter(|key| is_redactable(key)).cloned().collect();
        // A provider whose endpoint is invalid is never called, and `resolve` reports why.
        for endpoint in self.providers.iter().filter_map(|provider| provider.endpoint().ok()) {
            secrets.extend(endpoint.secrets().iter().cloned());
        }
        secrets.into_iter().collect()
    }

    /// Adds a provider, or changes the one of that name, and reads its key.
    fn add_provider(
        &mut self,
        name: &str,
        config: ProviderConfig,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> &Provider {
        let provider = match self.providers.iter().position(|provider| provider.name == name) {
            Some(at) => &mut self.providers[at],
            None => self.providers.push_mut(Provider::new(name)),
        };
        provider.configure(config);
        provider.key = provider.config.api_key_env.as_deref().and_then(env);
        if let Some(variable) = &provider.config.api_key_env {
            self.keys.insert(variable.clone(), provider.key.clone());
        }
        provider
    }

    fn check_model(&self, id: &str, config: &ModelConfig) -> Result<(), ConfigProblem> {
        let (provider, name) = id.split_once('/').ok_or(ConfigProblem::ModelId)?;
        if provider != CUSTOM {
            self.provider(provider).map_err(|error| ConfigProblem::UnknownProvider(Box::new(error)))?;
        }
        config.check(KnownModel::find(name).map(|known| known.prices))
    }

    fn provider(&self, name: &str) -> Result<&Provider, CatalogError> {
        self.providers.iter().find(|provider| provider.name == name).ok_or_else(|| {
            let known = self.providers.iter().map(|provider| provider.name.clone()).collect();
            CatalogError::UnknownProvider { name: name.to_owned(), known }
        })
    }

    /// Lays the provider's configuration, and then the model's, over the model's defaults. If `endpoint` is
    /// given, it takes the place of the provider's.
    fn build_model(
        &self,
        provider: &Provider,
        name: &str,
        endpoint: Option<&Endpoint>,
    ) -> Result<Model, CatalogError> {
        // A name that has a table of its own is taken whole, which is the way to use a tag such as `:medium`.
        let has_table = self.models.contains_key(&format!("{}/{name}", provider.name));
        let (name, effort) = if has_table { (name, None) } else { Effort::split_from(name) };
        if name.trim().is_empty() {
            return Err(CatalogError::MissingName { provider: provider.name.clone() });
        }
        let id = format!("{}/{name}", provider.name);
        let config = self.models.get(&id).cloned().unwrap_or_default();
        let (mut info, mut target) = defaults::for_model(name, provider.dialect());
        for (&quirk, &on) in provider.config.quirks.iter().chain(&config.quirks) {
            target.quirks.set(quirk, on);
        }
        info.context_window = config.context_window.unwrap_or(info.context_window);
        // The default output limit alone must not fill a small configured window.
        let default_output = info.max_output_tokens.min(info.context_window.div_ceil(2));
        info.max_output_tokens = config.max_output_tokens.unwrap_or(default_output);
        info.binds_thinking = config.binds_thinking.unwrap_or(info.binds_thinking);
        info.cache_lifetime = config.cache_lifetime_seconds.map(Duration::from_secs).or(info.cache_lifetime);
        info.vision = target.quirks.has(Quirk::Vision);
        info.prices = config.prices(info.prices);
        target.max_output_tokens = info.max_output_tokens;
        target.effort = effort.map(|effort| effort.name().to_owned()).or(config.reasoning_effort);
        target.least_effort = config.least_reasoning_effort.or(target.least_effort);
        target.extra_body = provider.config.extra_body.clone().into_iter().chain(config.extra_body).collect();
        let mut endpoint = match endpoint {
            Some(endpoint) => endpoint.clone(),
            None => provider.endpoint().map_err(|problem| provider.error(problem))?,
        };
        if target.quirks.has(Quirk::Vertex) {
            endpoint.use_vertex_route(name);
        }
        Ok(Model(Arc::new(ModelData { id, provider: provider.name.clone(), info, target, endpoint })))
    }
}

// The catalog holds keys, so only the providers' names are shown.
impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.providers.iter().map(|provider| &provider.name)).finish()
    }
}

/// Trims a value, and takes an empty one as unset. Keys that are pasted or read from a file often end in a
/// line break.
fn trimmed(value: String) -> Option<String> {
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}
