//! Runs a command confined and supervised.
//!
//! A [`Profile`] describes what commands may read, write and reach. A [`Sandbox`] enforces one profile, and
//! keeps what lasts from one command to the next, such as a private `/tmp`. [`Running::start`] starts a shell
//! command in a sandbox, or in none, with an [`Environment`] from which secrets have been removed.
//!
//! ```ignore
//! let sandbox = Sandbox::new(profile);
//! let request = ShellCommand::new("make test", Duration::from_secs(60));
//! let running = Running::start(&request, &environment, &[], Some(&sandbox))?;
//! let finished = running.finish(&request, &cancel).await?;
//! ```
//!
//! Confined or not, every child is [`Supervised`]: it and all that it started die when Bowline does. Only Linux
//! can confine a command, and [`probe`] says whether this machine can.
//!
//! Internal to Bowline: only the `bowline` crate has a stable API.

mod environment;
mod git_history;
mod git_identity;
mod host_git;
mod limits;
#[cfg(target_os = "linux")]
mod linux;
mod output;
pub mod paths;
mod process;
mod profile;
mod running;
mod status;
#[cfg(not(target_os = "linux"))]
mod unsupported;

pub use environment::Environment;
pub use git_history::Version;
pub use git_identity::fallback_identity;
pub use host_git::HostGit;
pub use limits::CommandLimits;
#[cfg(target_os = "linux")]
use linux as platform;
pub use output::{Decode, UnreadOutput};
pub use platform::{Sandbox, is_watched, note_own_write, probe, stop_violating_commands, take_persons_paths};
pub use process::Supervised;
pub use profile::{ClosedPaths, Profile, ReadDenial, Restrictions};
pub use running::{Finished, Running, interpreter};
pub use status::SandboxStatus;
#[cfg(not(target_os = "linux"))]
use unsupported as platform;
