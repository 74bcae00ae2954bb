//! An HTTP proxy that gives any agent projection and recall. It holds no keys, and logs no content.
//!
//! [`Proxy::bind`] starts a proxy from [`Options`]. It takes each request that holds a conversation through
//! the recovery loop of `bowline-model`, and forwards every other request as it is. [`Totals`] count what it
//! has done, and are what `/metrics` serves.
//!
//! ```no_run
//! use bowline_proxy::{Options, Proxy};
//!
//! # async fn example() -> Result<(), bowline_proxy::ProxyError> {
//! let upstream = Some("http://localhost:8080/v1".to_owned());
//! let proxy = Proxy::bind(Options { upstream, ..Options::default() }).await?;
//! println!("Point the agent at http://{}", proxy.local_addr());
//! let totals = proxy.shutdown().await;
//! # Ok(()) }
//! ```
//!
//! To follow a request, read `server` (accepts it), `route` (classifies it), `conversation` (reads it and runs
//! the loop) and `relay_host` (writes the response).
//!
//! Internal to Bowline: only the `bowline` crate has a stable API.

mod body;
mod conversation;
mod forward;
mod last_request;
mod memory;
mod metrics;
mod options;
mod relay_host;
mod response;
mod route;
mod server;
mod socket;
mod state;
mod totals;
mod workers;

pub use bowline_model::recovery::StreamMode;
pub use bowline_projection::{Mode, Policy};
pub use options::{Options, ProxyError};
pub use server::Proxy;
pub use totals::Totals;
