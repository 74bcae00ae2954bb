//! Talks to model providers: transport, retry, limits and prices.
//!
//! Internal to Bowline: only the `bowline` crate has a stable API.

mod catalog;
mod client;
mod endpoint;
mod error;
mod model;
pub mod recovery;
mod retry;
mod transport;

pub use catalog::{Catalog, CatalogConfig, CatalogError, ModelConfig, ProviderConfig};
pub use client::{Client, Progress};
pub use endpoint::Endpoint;
pub use error::{ErrorKind, ModelError};
pub use model::{LongContext, Model, ModelInfo, Prices};
pub use retry::{InvalidRetryPolicy, RetryPolicy};
pub use transport::{Response, Transport, TransportError, client_builder, detach, is_loopback};
