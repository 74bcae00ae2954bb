//! Serves sessions to other programs.
//!
//! The [`Hub`] is the centre, and knows no transport. It opens sessions when they are needed, sends each command to
//! the node that is the session's writer, and feeds subscribers from the log. Two front ends sit on top of it:
//! the [`http`] API, and the Agent Client Protocol for editors ([`acp`]). The web console, in `console/` beside
//! `src/`, is plain JavaScript that calls the HTTP API.
//!
//! ```no_run
//! # async fn example(runtime: bowline_runtime::Runtime, access: bowline_gateway::http::Access)
//! # -> Result<(), Box<dyn std::error::Error>> {
//! use bowline_gateway::{Hub, HubOptions, http};
//!
//! let hub = Hub::join_cluster(runtime, HubOptions::new("/srv/work")).await?;
//! let listener = http::listen("127.0.0.1:7420".parse()?)?;
//! let stop = tokio_util::sync::CancellationToken::new();
//! http::serve(listener, hub, access, stop, std::time::Duration::from_secs(25)).await;
//! # Ok(()) }
//! ```
//!
//! Internal to Bowline: only the `bowline` crate has a stable API.

pub mod acp;
mod backend;
mod error;
pub mod http;
mod hub;
mod json_size;
mod metrics;

pub use hub::{Hub, HubOptions};

pub mod console {
    pub use crate::http::Invitation;
}

/// A hash of all that a task's work is judged by.
pub fn digest(task: &bowline_core::Task) -> String {
    let mut requirements = serde_json::json!(task.requirements);
    requirements.sort_all_objects();
    blake3::hash(requirements.to_string().as_bytes()).to_string()
}
