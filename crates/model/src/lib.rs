//! Calls model providers over HTTP, with retries and with the recovery loop that answers recalls.
//!
//! A [`Catalog`] turns a name such as `anthropic/claude-sonnet-5-5` into a [`Model`], which holds the
//! endpoint, the key, the limits and the prices. A [`Client`] sends a request to a model and returns the reply
//! or a [`ModelError`], reporting [`Progress`] on the way.
//!
//! ```no_run
//! use bowline_model::{Catalog, CatalogConfig, Client};
//! use bowline_wire::{Item, Request};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let catalog = Catalog::new(CatalogConfig::default(), &|name| std::env::var(name).ok())?;
//! let model = catalog.resolve("anthropic/claude-sonnet-5-5")?;
//! let request = Request { items: vec![Item::User("Hello")], ..Request::default() };
//! let reply = Client::default().generate(&model, &request, &mut |_progress| {}).await?;
//! # Ok(()) }
//! ```
//!
//! Every request goes through the loop in [`recovery`], which the proxy uses too. The table of known models
//! and their prices is in `bowline-projection`, because the planner needs it as well.
//!
//! Internal to Bowline: only the `bowline` crate has a stable API.

mod adapt;
mod catalog;
mod client;
mod endpoint;
mod error;
mod model;
mod ollama;
mod pacer;
mod progress;
pub mod recovery;
mod requested_wait;
mod retry;
mod transport;

pub use bowline_wire::is_placeholder_key;
pub use catalog::{Catalog, CatalogConfig, CatalogError, ConfigProblem, ModelConfig, ProviderConfig};
pub use client::Client;
pub use endpoint::{Endpoint, EndpointError};
pub use error::{ErrorKind, ModelError};
pub use model::{Model, ModelInfo};
pub use pacer::{Admission, Pacer};
pub use progress::Progress;
pub use retry::{InvalidRetryPolicy, RetryPolicy};
pub use transport::{
    Response, Transport, TransportError, client_builder, copy_header_values, install_crypto_provider,
    is_loopback,
};
