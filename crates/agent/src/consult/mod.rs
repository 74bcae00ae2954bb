//! Consulting: learning what another session is doing, without waking it or reading its history.
//!
//! Each session publishes a few documents: [`Notes`] that its model writes, and a status that the runtime keeps up to
//! date. [`FactsReader`] reads them as a session's facts, which costs nothing. To answer a question about those facts,
//! the [`Helper`] makes one small model request, which needs a person's [`Consent`]. Its [`Advice`] has no authority.

mod advice;
mod consent;
mod facts;
mod helper;
mod published;
mod tools;

pub use advice::{Advice, Code};
pub use consent::{Consent, grants, revoke};
pub use facts::{FactsReader, FactsReport, SourceError, State};
pub use helper::{DEADLINE, Helper, HelperCaller, HelperSpend, Question};
pub use published::{ContractFact, Notes, published_notes};
pub(crate) use published::{StatusPublisher, publish_objective};
pub use tools::{ConsultTool, PublishTool};
