//! Serves sessions to other programs. The [`Hub`] knows no transport; [`http`] puts it on a socket.
//!
//! Internal to Bowline: only the `bowline` crate has a stable API.

mod host;
pub mod http;
mod hub;
mod metrics;

pub use host::{Attendance, FileUse, Host, HubError};
pub use hub::{
    ApprovalEnd, Hub, HubOptions, Lease, NewSession, PendingApproval, Subscription, Tidings, Update,
};
