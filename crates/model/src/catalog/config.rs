//! The `[providers]` and `[models]` tables of the configuration file.

use std::collections::BTreeMap;
use std::fmt;

use bowline_projection::{LongContext, TokenPrices};
use bowline_wire::{Dialect, Quirk, RESERVED_FIELDS};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::error::ConfigProblem;

/// What a person adds to, or changes in, the presets and the table of known models.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CatalogConfig {
    pub providers: BTreeMap<String, ProviderConfig>,
    /// The keys are full model names, `provider/name`.
    pub models: BTreeMap<String, ModelConfig>,
}

/// A `[providers.NAME]` table. What it leaves out comes from the preset of that name.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderConfig {
    /// The API's address.
    pub base_url: Option<String>,
    /// `chat`, `responses` or `messages`. The default is the preset's, or else `chat`.
    pub api: Option<Dialect>,
    /// The environment variable that holds the key. An empty name means that no key is needed.
    pub api_key_env: Option<String>,
    /// The header that carries the key, if it is not the API's usual one.
    pub api_key_header: Option<String>,
    /// The model meant by the provider's name alone.
    pub default_model: Option<String>,
    /// Headers for each request.
    pub headers: BTreeMap<String, String>,
    /// Fields that are merged into every request's body.
    pub extra_body: Map<String, Value>,
    /// Turns optional parts of the API on or off.
    pub quirks: BTreeMap<Quirk, bool>,
}

// The URL and headers may hold credentials, so they are left out.
impl fmt::Debug for ProviderConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProviderConfig")
            .field("api", &self.api)
            .field("api_key_env", &self.api_key_env)
            .finish_non_exhaustive()
    }
}

/// A `[models."provider/name"]` table. What it leaves out comes from the table of known models.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelConfig {
    /// In tokens.
    pub context_window: Option<u32>,
    /// The longest reply. The default is the known limit, at most half the window.
    pub max_output_tokens: Option<u32>,
    /// Whether the model ties its thinking to the exact history.
    pub binds_thinking: Option<bool>,
    /// How long after a request the provider's prompt cache is sure to have expired.
    pub cache_lifetime_seconds: Option<u64>,
    /// US dollars per million input tokens.
    pub input_price: Option<f64>,
    /// The same for output.
    pub output_price: Option<f64>,
    /// The same for cache reads.
    pub cache_read_price: Option<f64>,
    /// The same for cache writes.
    pub cache_write_price: Option<f64>,
    /// A surcharge on large requests: `above`, `input_factor` and `output_factor`.
    pub long_context: Option<LongContext>,
    /// How much the model reasons. The default is the provider's.
    pub reasoning_effort: Option<String>,
    /// The lowest effort that the model accepts.
    pub least_reasoning_effort: Option<String>,
    /// Fields that are merged into every request's body. One that is set here replaces the provider's.
    pub extra_body: Map<String, Value>,
    /// Overrides the provider's `quirks`.
    pub quirks: BTreeMap<Quirk, bool>,
}

impl ModelConfig {
    /// Lays the configured prices over the `known` ones. A cache price that neither gives is the input price.
    /// Returns `None` if that leaves no input price or no output price.
    pub(super) fn prices(&self, known: Option<TokenPrices>) -> Option<TokenPrices> {
        let input = self.input_price.or(known.map(|known| known.input))?;
        Some(TokenPrices {
            input,
            output: self.output_price.or(known.map(|known| known.output))?,
            cache_read: self.cache_read_price.or(known.map(|known| known.cache_read)).unwrap_or(input),
            cache_write: self.cache_write_price.or(known.map(|known| known.cache_write)).unwrap_or(input),
            long_context: self.long_context.or(known.and_then(|known| known.long_context)),
        })
    }

    pub(super) fn check(&self, known: Option<TokenPrices>) -> Result<(), ConfigProblem> {
        for (name, tokens) in
            [("context_window", self.context_window), ("max_output_tokens", self.max_output_tokens)]
        {
            if tokens == Some(0) {
                return Err(ConfigProblem::ZeroLimit(name));
            }
        }
        for (name, number) in [
            ("input_price", self.input_price),
            ("output_price", self.output_price),
            ("cache_read_price", self.cache_read_price),
            ("cache_write_price", self.cache_write_price),
            ("long_context.input_factor", self.long_context.map(|long| long.input_factor)),
            ("long_context.output_factor", self.long_context.map(|long| long.output_factor)),
        ] {
            let Some(number) = number else { continue };
            if !number.is_finite() || number < 0.0 {
                return Err(ConfigProblem::InvalidPrice(name, number));
            }
            if self.prices(known).is_none() {
                return Err(ConfigProblem::IncompletePrices);
            }
        }
        check_extra_body(&self.extra_body)
    }
}

/// Refuses the fields that the encoder must control, such as the history and the tools.
pub(super) fn check_extra_body(extra: &Map<String, Value>) -> Result<(), ConfigProblem> {
    match RESERVED_FIELDS.iter().find(|field| extra.contains_key(**field)) {
        Some(field) => Err(ConfigProblem::ReservedField(field)),
        None => Ok(()),
    }
}
