//! A group's `matcher`: which tools, models or sources its handlers are for.

use fancy_regex::Regex;

use super::error::HandlerError;

/// The tools that Bowline itself can offer.
const BUILT_IN_TOOLS: [&str; 18] = [
    "Agent",
    "AskUser",
    "Bash",
    "BashOutput",
    "Consult",
    "Edit",
    "EditWorkbook",
    "GiveUp",
    "Glob",
    "Grep",
    "KillShell",
    "Publish",
    "Read",
    "Schedule",
    "Skill",
    "ToolSearch",
    "WebFetch",
    "Write",
];

#[derive(Clone, Debug)]
pub(super) enum Matcher {
    Any,
    Names(Vec<String>),
    Pattern(Regex),
}

impl Matcher {
    pub fn new(written: &str) -> Result<Self, HandlerError> {
        let written = written.trim();
        if written.is_empty() || written == "*" {
            return Ok(Self::Any);
        }
        if written.chars().all(|letter| letter.is_ascii_alphanumeric() || "_- ,|".contains(letter)) {
            return Ok(Self::Names(written.split(['|', ',']).map(|name| name.trim().to_owned()).collect()));
        }
        Regex::new(written).map(Self::Pattern).map_err(|error| HandlerError::Matcher(Box::new(error)))
    }

    /// Whether it matches a built-in tool or one of `others`. A matcher for MCP tools is taken to, because
    /// those are known only while their servers run.
    pub fn matches_a_tool(&self, others: &[&str]) -> bool {
        let is_for_mcp = match self {
            Self::Any => false,
            Self::Names(names) => names.iter().any(|name| name.to_lowercase().starts_with("mcp__")),
            Self::Pattern(pattern) => pattern.as_str().contains("mcp") || pattern.as_str().contains("__"),
        };
        is_for_mcp || BUILT_IN_TOOLS.iter().chain(others).any(|tool| self.matches(tool))
    }

    pub fn matches(&self, subject: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Names(names) => names.iter().any(|name| is_name_of(name, subject)),
            // A pattern that exceeds its backtracking limit counts as a match, so that the call cannot slip
            // past a guard.
            Self::Pattern(pattern) => pattern.is_match(subject).unwrap_or(true),
        }
    }
}

/// Compares names in any letter case. `Task` is another name for the `Agent` tool.
pub(super) fn is_name_of(name: &str, subject: &str) -> bool {
    name.eq_ignore_ascii_case(subject) || name.eq_ignore_ascii_case("Task") && subject == "Agent"
}

impl PartialEq for Matcher {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Any, Self::Any) => true,
            (Self::Names(one), Self::Names(other)) => one == other,
            (Self::Pattern(one), Self::Pattern(other)) => one.as_str() == other.as_str(),
            _ => false,
        }
    }
}
