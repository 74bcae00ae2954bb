//! Learning what another session is doing, without waking it or reading its history.

mod advice;
mod facts;
mod helper;
mod permission;
mod snapshot;
mod tools;

pub use advice::{Advice, Code};
pub(crate) use facts::Herald;
pub use facts::{ContractFact, Notes};
pub use helper::{Caller, DEADLINE, Helper, Question};
pub use permission::{Consent, grants, revoke};
pub use snapshot::{Directory, Snapshot, SourceError, State};
pub use tools::{ConsultTool, PublishTool};
