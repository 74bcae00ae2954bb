//! The built-in tools, their permissions, and the MCP client.
//!
//! A [`Policy`] holds one session's permissions. It answers whether a path may be read or written, and it
//! builds the profile by which `bowline-sandbox` confines commands. [`builtin`] makes a [`Toolbox`] under a
//! policy: Bash, the file tools and WebFetch. [`mcp::Servers`] adds the tools of MCP servers.
//!
//! ```ignore
//! let policy = Arc::new(Policy::new(PolicyOptions::new(workspace, cache_dir))?);
//! assert_eq!(policy.may_write(Path::new("report.md")), Access::Allow);
//! let toolbox = builtin(policy, None);
//! ```
//!
//! Internal to Bowline: only the `bowline` crate has a stable API.

pub mod files;
mod images;
pub mod mcp;
mod policy;
mod program;
mod shell;
mod toolbox;
mod web;

pub use bowline_sandbox::{CommandLimits, interpreter, stop_violating_commands};
pub use policy::{
    Access, Effect, Mode, Policy, PolicyError, PolicyOptions, Rule, RuleError, RuleSource, UnknownMode,
    WebSettings, holds_secrets, may_run, secrets_with_variables,
};
pub use program::{Captured, Program};
pub use shell::{LostJobs, describe_installed, sandbox_status, unconfined_shell};
pub use toolbox::{Toolbox, builtin};
