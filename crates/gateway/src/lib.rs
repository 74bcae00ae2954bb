//! Serves sessions to other programs. The [`Hub`] knows no transport; [`http`] and [`acp`] give it theirs.
//!
//! Internal to Bowline: only the `bowline` crate has a stable API.

pub mod acp;
pub mod console;
mod host;
pub mod http;
mod hub;
mod metrics;

pub use host::{Attendance, FileUse, Host, HubError, Introduction, SlashCommand};
pub use hub::{
    ApprovalEnd, Hub, HubOptions, Lease, NewSession, PendingApproval, Subscription, Tidings, Update,
};
