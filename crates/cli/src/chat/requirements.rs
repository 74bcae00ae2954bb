//! What `/expect`, `/check` and `/protect` have required of the person's next turn.

use std::fmt;

use bowline_runtime::{Check, Task};

use crate::output::one_line;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RequirementKind {
    Expect,
    Check,
    Protect,
}

#[derive(Default)]
pub struct NextTurnRequirements {
    added: Vec<(RequirementKind, String)>,
    /// Whether the contracts that earlier turns did not meet end with this turn's start.
    drops_earlier: bool,
}

impl NextTurnRequirements {
    pub fn dropping_earlier() -> Self {
        Self { added: Vec::new(), drops_earlier: true }
    }

    pub fn is_empty(&self) -> bool {
        self.added.is_empty() && !self.drops_earlier
    }

    pub fn add(&mut self, kind: RequirementKind, text: &str) {
        let added = (kind, text.to_owned());
        if !self.added.contains(&added) {
            self.added.push(added);
        }
    }

    /// Adds back the requirements of a turn that was refused.
    pub fn restore(&mut self, refused: Self) {
        self.drops_earlier |= refused.drops_earlier;
        for (kind, text) in &refused.added {
            self.add(*kind, text);
        }
    }

    pub fn apply_to(&self, task: Task) -> Task {
        let task = if self.drops_earlier { task.drop_contracts() } else { task };
        self.added.iter().fold(task, |task, (kind, text)| match kind {
            RequirementKind::Expect => task.expect_file(text),
            RequirementKind::Check => task.check(Check::new(text)),
            RequirementKind::Protect => task.protect(text),
        })
    }
}

/// One sentence for the status line, or nothing if there are no requirements.
impl fmt::Display for NextTurnRequirements {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, (kind, text)) in self.added.iter().enumerate() {
            let lead = if position == 0 { "The next turn must" } else { "," };
            let text = one_line(text, 60);
            match kind {
                RequirementKind::Expect => write!(formatter, "{lead} write {text}"),
                RequirementKind::Check => write!(formatter, "{lead} pass `{text}`"),
                RequirementKind::Protect => write!(formatter, "{lead} leave {text} alone"),
            }?;
        }
        Ok(())
    }
}
