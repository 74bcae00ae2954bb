//! Skills and slash commands: Markdown that the model loads on demand, or that a person invokes by name.
//!
//! [`Skills`] holds the names and descriptions. An [`Expander`] turns one into text for the model, on behalf of
//! the [`SkillTool`] or of the [`SlashCommands`] hook.

mod catalog;
mod expand;
mod inline;
mod skill;
mod slash;
mod substitute;
mod tool;

pub use catalog::{LookupError, Skills};
pub use expand::{Expander, Shells};
pub use skill::{Invoker, Skill, SkillKind};
pub use slash::SlashCommands;
pub(crate) use substitute::with_variables;
pub use tool::SkillTool;
