//! What a user allows MCP tools. They run outside the sandbox, so what a server says of them counts for nothing.

use super::names::fits;
use crate::policy::ROUTINE_CHANGE;
use crate::{Access, Mode, Policy};

/// Lists of `mcp__server`, `mcp__server__tool` or the start of such a name and `*`. `mcp__` may be left out.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub allow: Vec<String>,
    pub read_only: Vec<String>,
    pub deny: Vec<String>,
    /// Of all servers together.
    pub max_tools: usize,
}

/// What the user has said of one tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grant {
    Nothing,
    /// It is treated like a change in the workspace.
    Allowed,
    /// It changes nothing.
    ReadOnly,
}

impl Rules {
    /// `None` if the tool, known by these names, is not to be offered.
    pub(super) fn grant(&self, names: &[&str]) -> Option<Grant> {
        let is_in = |list: &[String]| names.iter().any(|name| covers(list, name));
        match (names.iter().any(|name| self.denies(name)), is_in(&self.read_only), is_in(&self.allow)) {
            (true, ..) => None,
            (_, true, _) => Some(Grant::ReadOnly),
            (.., true) => Some(Grant::Allowed),
            _ => Some(Grant::Nothing),
        }
    }

    pub(super) fn denies_all_of(&self, server_prefix: &str) -> bool {
        self.denies(&format!("{server_prefix}__"))
    }

    /// In any letter case, since a rule that misses here lets a tool run.
    fn denies(&self, name: &str) -> bool {
        let patterns: Vec<_> = self.deny.iter().map(|pattern| pattern.to_ascii_lowercase()).collect();
        covers(&self.deny, name) || covers(&patterns, &name.to_ascii_lowercase())
    }
}

fn covers(patterns: &[String], name: &str) -> bool {
    let name = name.strip_prefix("mcp__").unwrap_or(name);
    let server = name.split_once("__").map_or(name, |(server, _)| server);
    let mut patterns = patterns.iter().map(|pattern| pattern.trim());
    patterns.any(|pattern| {
        let pattern = pattern.strip_prefix("mcp__").unwrap_or(pattern);
        // A server may be named as its configuration spells it.
        let plain = |server| super::server_prefix(server).split_off("mcp__".len());
        fits(pattern, name)
            || match pattern.split_once("__") {
                Some((written, tool)) => fits(&format!("{}__{tool}", plain(written)), name),
                None => plain(pattern) == server,
            }
    })
}

impl Grant {
    pub fn access(self, tool: &str, policy: &Policy) -> Access {
        match (self, policy.mode()) {
            (Self::ReadOnly, _) | (_, Mode::Full) | (Self::Allowed, Mode::Workspace) => Access::Allow,
            (_, Mode::ReadOnly) => Access::Deny(format!(
                "{tool} may change things, and this session is read-only; if it does not, list it in read_only under [mcp] in config.toml"
            )),
            (Self::Allowed, Mode::Ask) => Access::Ask(ROUTINE_CHANGE.into()),
            (Self::Nothing, _) => {
                policy.beyond_mode(format!("{tool} runs outside the sandbox; --allow-mcp {tool} allows it"))
            }
        }
    }
}
