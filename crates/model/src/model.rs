//! A model that can be called, with its limits and prices.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bowline_projection::{Prices, TokenPrices};
use bowline_wire::{Dialect, Effort, Quirk, Request, Target, Usage, encode_request};

use crate::Endpoint;

/// A model at an endpoint, with the key to call it. Cloning it is cheap.
#[derive(Clone)]
pub struct Model(pub(crate) Arc<ModelData>);

#[derive(Clone)]
pub(crate) struct ModelData {
    pub id: String,
    pub provider: String,
    pub info: ModelInfo,
    /// Tells the encoder which fields the model's requests take.
    pub target: Target,
    pub endpoint: Endpoint,
}

/// A model's limits, abilities and prices, after the configuration has been applied.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ModelInfo {
    /// The most input tokens that a request may have.
    pub context_window: u32,
    pub max_output_tokens: u32,
    /// Whether the provider accepts earlier thinking only after the exact history that it was made under.
    pub binds_thinking: bool,
    /// Whether the model is sent images.
    pub vision: bool,
    /// `None` if the model is not in the table and has no configured price.
    pub prices: Option<TokenPrices>,
    /// How long after a request the provider's prompt cache is sure to have expired, if that is known.
    pub cache_lifetime: Option<Duration>,
}

impl Model {
    /// The model's full name, `provider/name`.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    pub fn provider(&self) -> &str {
        &self.0.provider
    }

    /// The name by which the provider knows the model.
    pub fn name(&self) -> &str {
        &self.0.target.model
    }

    pub fn dialect(&self) -> Dialect {
        self.0.target.dialect
    }

    /// The base URL without credentials or a query, so that it is safe to show.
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
    /// more per token on some models, so add up costs, not usages. What the provider says that it charged outranks the
    /// prices.
    pub fn cost(&self, usage: &Usage) -> Option<f64> {
        let charged = usage.charged_nano_usd.map(|nano_usd| nano_usd as f64 / 1e9);
        charged.or_else(|| self.0.info.prices.map(|prices| prices.cost(usage)))
    }

    /// The reasoning effort that requests ask for. `None` leaves it to the provider.
    pub fn effort(&self) -> Option<&str> {
        self.0.target.effort.as_deref()
    }

    #[must_use]
    pub fn with_effort(&self, effort: Effort) -> Self {
        self.changed(|data| data.target.effort = Some(effort.name().to_owned()))
    }

    /// The model within a smaller window than the catalog gave it. A reply may take a quarter of that window.
    #[must_use]
    pub fn within_window(&self, tokens: u32) -> Self {
        if tokens >= self.info().context_window {
            return self.clone();
        }
        self.with_output_limit(tokens.div_ceil(4)).changed(|data| data.info.context_window = tokens)
    }

    /// The model with replies of at most `tokens`.
    #[must_use]
    pub fn with_output_limit(&self, tokens: u32) -> Self {
        self.changed(|data| {
            data.info.max_output_tokens = data.info.max_output_tokens.min(tokens);
            data.target.max_output_tokens = data.info.max_output_tokens;
        })
    }

    /// The model in OpenAI's slower tier, which costs half. A custom endpoint that speaks OpenAI's API is asked for it
    /// too, but its prices stay, since it may ignore that. Returns `None` for any other provider.
    pub fn in_flex_tier(&self) -> Option<Self> {
        let is_openai = self.provider() == "openai";
        let may_be_openai = self.provider() == crate::catalog::CUSTOM && self.dialect() != Dialect::Messages;
        (is_openai || may_be_openai).then(|| {
            self.changed(|data| {
                data.target.extra_body.insert("service_tier".to_owned(), "flex".into());
                if let Some(prices) = data.info.prices.as_mut().filter(|_| is_openai) {
                    for price in [
                        &mut prices.input,
                        &mut prices.output,
                        &mut prices.cache_read,
                        &mut prices.cache_write,
                    ] {
                        *price /= 2.0;
                    }
                }
            })
        })
    }

    pub(crate) fn changed(&self, change: impl FnOnce(&mut ModelData)) -> Self {
        let mut data = ModelData::clone(&self.0);
        change(&mut data);
        Self(Arc::new(data))
    }

    /// The model's cache prices as multiples of its input price, or `None` when they are unknown.
    pub fn cache_prices(&self) -> Option<Prices> {
        self.0.info.prices?.cache_prices()
    }

    pub fn has(&self, quirk: Quirk) -> bool {
        self.0.target.quirks.has(quirk)
    }

    /// Encodes `request` as this model's JSON, without projecting it.
    pub fn encode(&self, request: &Request<'_>) -> Vec<u8> {
        encode_request(request, &self.0.target)
    }
}

// The endpoint's URL and headers may hold credentials, so they are left out.
impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model")
            .field("id", &self.id())
            .field("dialect", &self.dialect())
            .field("base_url", &self.base_url())
            .finish_non_exhaustive()
    }
}
