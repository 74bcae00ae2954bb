//! The `[providers]` and `[models]` tables of the configuration file.

use std::collections::BTreeMap;
use std::fmt;

use bowline_wire::{Dialect, Quirk, RESERVED_FIELDS};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{LongContext, Prices};

/// What a user adds to, or changes in, the presets and the table of known models.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CatalogConfig {
    pub providers: BTreeMap<String, ProviderConfig>,
    /// By `provider/name`.
    pub models: BTreeMap<String, ModelConfig>,
}

/// A `[providers.NAME]` table. What it leaves out comes from the preset of that name.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderConfig {
    pub base_url: Option<String>,
    /// Chat Completions when neither this nor a preset says.
    pub api: Option<Dialect>,
    /// The environment variable that holds the key. Empty for none.
    pub api_key_env: Option<String>,
    /// The header that carries the key, if not the dialect's usual one.
    pub api_key_header: Option<String>,
    /// The model meant by the provider's name alone.
    pub default_model: Option<String>,
    pub headers: BTreeMap<String, String>,
    /// Merged into every request's body.
    pub extra_body: Map<String, Value>,
    pub quirks: BTreeMap<Quirk, bool>,
}

// The URL and headers may hold credentials.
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
    pub context_window: Option<u32>,
    pub max_output_tokens: Option<u32>,
    pub binds_thinking: Option<bool>,
    /// US dollars per million tokens, like the other prices.
    pub input_price: Option<f64>,
    pub output_price: Option<f64>,
    pub cache_read_price: Option<f64>,
    pub cache_write_price: Option<f64>,
    pub long_context: Option<LongContext>,
    pub reasoning_effort: Option<String>,
    /// The lowest effort that the model accepts.
    pub least_reasoning_effort: Option<String>,
    /// Merged into every request's body; a field here replaces the provider's.
    pub extra_body: Map<String, Value>,
    pub quirks: BTreeMap<Quirk, bool>,
}

impl ModelConfig {
    /// The configured prices over the `known` ones. Cached input costs as much as other input unless stated.
    pub(super) fn prices(&self, known: Option<Prices>) -> Option<Prices> {
        let input = self.input_price.or(known.map(|known| known.input))?;
        Some(Prices {
            input,
            output: self.output_price.or(known.map(|known| known.output))?,
            cache_read: self.cache_read_price.or(known.map(|known| known.cache_read)).unwrap_or(input),
            cache_write: self.cache_write_price.or(known.map(|known| known.cache_write)).unwrap_or(input),
            long_context: self.long_context.or(known.and_then(|known| known.long_context)),
        })
    }

    pub(super) fn check(&self, known: Option<Prices>) -> Result<(), String> {
        for (name, tokens) in
            [("context_window", self.context_window), ("max_output_tokens", self.max_output_tokens)]
        {
            if tokens == Some(0) {
                return Err(format!("{name} must be at least 1"));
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
                return Err(format!("{name} must be a number from 0 up, not {number}"));
            }
            if self.prices(known).is_none() {
                return Err(
                    "this model has no built-in price, so set both input_price and output_price".to_owned()
                );
            }
        }
        check_extra_body(&self.extra_body)
    }
}

pub(super) fn check_extra_body(extra: &Map<String, Value>) -> Result<(), String> {
    match RESERVED_FIELDS.iter().find(|field| extra.contains_key(**field)) {
        Some(field) => Err(format!("extra_body cannot set `{field}`")),
        None => Ok(()),
    }
}
