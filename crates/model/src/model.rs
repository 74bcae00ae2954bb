//! A model that can be called, with its limits and prices.

use std::fmt;
use std::sync::Arc;

use bowline_wire::{Dialect, Quirk, Request, Target, Usage, encode_request};
use serde::{Deserialize, Serialize};

use crate::Endpoint;

/// A model at an endpoint, with the key to call it. Cheap to clone.
#[derive(Clone)]
pub struct Model(pub(crate) Arc<Resolved>);

#[derive(Clone)]
pub(crate) struct Resolved {
    pub id: String,
    pub provider: String,
    pub info: ModelInfo,
    pub target: Target,
    pub endpoint: Endpoint,
}

/// What is known about a model.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ModelInfo {
    /// In tokens.
    pub context_window: u32,
    pub max_output_tokens: u32,
    /// Whether its thinking is valid only after the exact prefix that it was made under.
    pub binds_thinking: bool,
    /// Whether it is shown images.
    pub vision: bool,
    /// `None` when unknown.
    pub prices: Option<Prices>,
}

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prices {
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    pub cache_write: f64,
    pub long_context: Option<LongContext>,
}

/// A surcharge on the whole of a request whose input is long.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LongContext {
    /// The input tokens above which it applies.
    pub above: u64,
    /// Multiplies the three input prices.
    pub input_factor: f64,
    /// Multiplies the output price.
    pub output_factor: f64,
}

impl Prices {
    /// The cost of one request, in US dollars.
    pub fn cost(&self, usage: &Usage) -> f64 {
        let long = self.long_context.filter(|long| usage.total_input() > long.above);
        let (input_factor, output_factor) =
            long.map_or((1.0, 1.0), |long| (long.input_factor, long.output_factor));
        let input = usage.input as f64 * self.input
            + usage.cache_read as f64 * self.cache_read
            + usage.cache_write as f64 * self.cache_write;
        (input * input_factor + usage.output as f64 * self.output * output_factor) / 1e6
    }
}

impl Model {
    /// `provider/name`.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    pub fn provider(&self) -> &str {
        &self.0.provider
    }

    /// The name that the provider knows it by.
    pub fn name(&self) -> &str {
        &self.0.target.model
    }

    pub fn dialect(&self) -> Dialect {
        self.0.target.dialect
    }

    /// Without credentials or a query.
    pub fn base_url(&self) -> &str {
        self.0.endpoint.base_url()
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.0.endpoint
    }

    pub fn info(&self) -> &ModelInfo {
        &self.0.info
    }

    /// The cost of one request in US dollars, or `None` when the price is unknown. Long requests cost
    /// more per token on some models, so add up costs, not usages.
    pub fn cost(&self, usage: &Usage) -> Option<f64> {
        self.0.info.prices.map(|prices| prices.cost(usage))
    }

    pub fn has(&self, quirk: Quirk) -> bool {
        self.0.target.quirks.has(quirk)
    }

    /// The body that is sent for `request`.
    pub fn encode(&self, request: &Request<'_>) -> Vec<u8> {
        encode_request(request, &self.0.target)
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model")
            .field("id", &self.id())
            .field("dialect", &self.dialect())
            .field("base_url", &self.base_url())
            .finish_non_exhaustive()
    }
}
