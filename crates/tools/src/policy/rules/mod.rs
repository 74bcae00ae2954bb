//! A person's allow, ask and deny rules, in the syntax of Claude Code: `Tool` or `Tool(pattern)`.
//!
//! A deny wins over an ask, and that over an allow. An allow only spares a question: it never lifts the sandbox,
//! a protected path or the read-only mode.

mod command;
mod path;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::ffi::OsString;
use std::path::Path;

use bowline_core::{CallRules, Restriction};
use bowline_sandbox::ClosedPaths;
pub use command::may_run;
use path::PathPattern;
use reqwest::Url;
use serde_json::Value;

use super::Policy;
use super::web::HostPattern;
use crate::mcp::covers as covers_mcp_tool;

const READING_TOOLS: [&str; 3] = ["Read", "Glob", "Grep"];
const EDITING_TOOLS: [&str; 5] = ["Edit", "Write", "EditWorkbook", "MultiEdit", "NotebookEdit"];

/// What a rule does to the calls that it matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Allow,
    Ask,
    Deny,
}

/// What is done to a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PathUse {
    Read,
    Edit,
}

#[derive(Clone, Debug)]
pub struct Rule {
    effect: Effect,
    tool: String,
    scope: Scope,
    /// The rule as it is written and where, for messages.
    label: String,
}

/// Which of a tool's calls a rule covers.
#[derive(Clone, Debug)]
enum Scope {
    All,
    Paths(PathUse, Vec<PathPattern>),
    Command(String),
    Host(HostPattern),
    /// A kind of subagent, or a skill.
    Name(String),
}

/// Where a rule is written, and the folders that its paths start from.
#[derive(Clone, Copy)]
pub struct RuleSource<'a> {
    /// Completes "the rule X …", as in `from --deny`.
    pub description: &'a str,
    /// Where a relative path starts.
    pub current: &'a Path,
    /// Where a path with one leading slash starts.
    pub project: &'a Path,
    pub home: Option<&'a Path>,
}

#[derive(Debug, thiserror::Error)]
#[error("the rule {label} cannot be used: {cause}")]
pub struct RuleError {
    label: String,
    cause: String,
}

impl Rule {
    /// The rule's effect, the rule as it is written, and where.
    pub fn describe(&self) -> String {
        format!("{:?}: {}", self.effect, self.label)
    }

    pub fn parse(effect: Effect, written: &str, source: RuleSource<'_>) -> Result<Self, RuleError> {
        let written = written.trim();
        let label = format!("{written} {}", source.description);
        let invalid = |cause: &str| RuleError { label: label.clone(), cause: cause.to_owned() };
        let (tool, pattern) = match written.split_once('(') {
            Some((tool, rest)) => (
                tool.trim(),
                rest.strip_suffix(')').ok_or_else(|| invalid("it lacks its closing bracket"))?.trim(),
            ),
            None => (written, ""),
        };
        if tool.is_empty() || !tool.chars().all(|letter| letter.is_alphanumeric() || "_-*.:".contains(letter))
        {
            return Err(invalid(
                "write a tool's name, as in WebFetch, Read(./secrets/**) or Bash(git push *)",
            ));
        }
        let is = |names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(tool));
        let paths = |usage| {
            let patterns = PathPattern::parse(pattern, source, effect != Effect::Allow);
            patterns.map(|patterns| Scope::Paths(usage, patterns)).map_err(|cause| invalid(&cause))
        };
        let scope = match pattern {
            "" | "*" => Scope::All,
            _ if is(&READING_TOOLS) => paths(PathUse::Read)?,
            _ if is(&EDITING_TOOLS) => paths(PathUse::Edit)?,
            _ if is(&["Bash"]) => Scope::Command(pattern.to_owned()),
            "domain:*" if is(&["WebFetch"]) => Scope::All,
            _ if is(&["WebFetch"]) => {
                let host =
                    pattern.strip_prefix("domain:").ok_or_else(|| invalid("write WebFetch(domain:HOST)"))?;
                Scope::Host(host.to_owned().try_into().map_err(|cause: String| invalid(&cause))?)
            }
            _ => Scope::Name(pattern.to_owned()),
        };
        // `Task` is the earlier name of the `Agent` tool.
        let tool = if is(&["Task"]) { "Agent" } else { tool };
        Ok(Self { effect, tool: tool.to_owned(), scope, label })
    }

    fn names(&self, tool: &str) -> bool {
        let is = |name: &str| self.tool.eq_ignore_ascii_case(name);
        let is_mcp = tool.starts_with("mcp__") && self.tool.starts_with("mcp__");
        command::matches_wildcards(&self.tool.to_ascii_lowercase(), &tool.to_ascii_lowercase())
            || (is("Read") && READING_TOOLS.contains(&tool))
            || (is("Edit") && EDITING_TOOLS.contains(&tool))
            || (is_mcp && covers_mcp_tool(std::slice::from_ref(&self.tool), tool))
    }

    /// Whether a deny or ask rule covers the call. Paths are judged by the file tools, which resolve them.
    fn restricts(&self, tool: &str, input: &Value) -> bool {
        let field = |name: &str| input[name].as_str().map(str::trim);
        self.names(tool)
            && match &self.scope {
                Scope::All => true,
                Scope::Paths(..) => false,
                Scope::Command(pattern) => {
                    field("command").is_some_and(|script| command::may_run(script, pattern))
                }
                Scope::Host(host) => {
                    field("url").and_then(|url| Url::parse(url).ok()).is_some_and(|url| host.names(&url))
                }
                Scope::Name(pattern) => {
                    let name = if tool == bowline_core::AGENT_TOOL {
                        field("subagent_type").filter(|kind| !kind.is_empty()).unwrap_or("general-purpose")
                    } else {
                        field("skill").unwrap_or_default()
                    };
                    matches_name(&pattern.to_lowercase(), &name.trim_start_matches('/').to_lowercase())
                }
            }
    }

    fn path_patterns(&self, usage: PathUse) -> &[PathPattern] {
        match &self.scope {
            Scope::Paths(own, patterns) if *own == usage => patterns,
            _ => &[],
        }
    }

    pub(crate) fn reason(&self) -> String {
        match self.effect {
            Effect::Deny => format!("the rule {} denies it, and no flag lifts a deny", self.label),
            _ => format!("the rule {} wants a person's approval", self.label),
        }
    }
}

/// A skill or subagent of a plugin answers to both `plugin:name` and `name`, so a rule for one covers the other.
fn matches_name(pattern: &str, name: &str) -> bool {
    command::matches(pattern, name)
        || match (pattern.rsplit_once(':'), name.rsplit_once(':')) {
            (None, Some((_, short))) => command::matches(pattern, short),
            (Some((_, short)), None) => short == name,
            _ => false,
        }
}

impl Policy {
    fn rules(&self, effect: Effect) -> impl Iterator<Item = &Rule> {
        self.options.rules.iter().filter(move |rule| rule.effect == effect)
    }

    /// The rule with this effect that covers a resolved path.
    pub(crate) fn path_rule(&self, effect: Effect, usage: PathUse, path: &Path) -> Option<&Rule> {
        let path = &*self.as_rules_name_it(path);
        self.rules(effect).find(|rule| rule.path_patterns(usage).iter().any(|pattern| pattern.covers(path)))
    }

    /// The rule with this effect that covers a URL that WebFetch is led to.
    pub(crate) fn host_rule(&self, effect: Effect, url: &Url) -> Option<&Rule> {
        self.rules(effect).find(|rule| matches!(&rule.scope, Scope::Host(host) if host.names(url)))
    }

    /// Whether an allow rule covers every call of the tool.
    pub(crate) fn allows_tool(&self, tool: &str) -> bool {
        self.rules(Effect::Allow).any(|rule| matches!(rule.scope, Scope::All) && rule.names(tool))
    }

    /// Whether allow rules cover each command of the script.
    pub(crate) fn allows_script(&self, script: &str) -> bool {
        let patterns = self.rules(Effect::Allow).filter_map(|rule| match &rule.scope {
            Scope::Command(pattern) => Some(pattern.as_str()),
            _ => None,
        });
        self.allows_tool("Bash") || command::runs_only(script, &patterns.collect::<Vec<_>>())
    }

    /// What a deny rule has against a path that the script names. Without a sandbox, that is all that can be done.
    pub(crate) fn denied_path_in(&self, script: &str) -> Option<String> {
        self.rules(Effect::Deny).find(|rule| matches!(rule.scope, Scope::Paths(..)))?;
        let commands = bowline_shell_syntax::Script::parse(script).commands;
        let denial = |usage, word: &str| self.rule_against(Effect::Deny, usage, &self.resolve(word));
        let mut redirections = commands.iter().flat_map(|command| &command.redirections);
        let arguments = commands.iter().flat_map(|command| command.words.iter().skip(1).map(String::as_str));
        let mut words = arguments.chain(bowline_sandbox::paths::path_words(script));
        words.find_map(|word| denial(PathUse::Read, word)).or_else(|| {
            redirections.find_map(|it| {
                denial(if it.operator.contains('>') { PathUse::Edit } else { PathUse::Read }, &it.target)
            })
        })
    }

    /// Pathspecs for the repository at `top` that match at least what may not be read.
    pub(super) fn closed_pathspecs(&self, top: &Path) -> Vec<OsString> {
        let top = self.as_rules_name_it(top);
        let rules = self.rules(Effect::Deny).chain(self.rules(Effect::Ask));
        rules.flat_map(|rule| rule.path_patterns(PathUse::Read)).flat_map(|it| it.pathspecs(&top)).collect()
    }

    /// Rules name the person's folder, for which a private copy stands.
    fn as_rules_name_it<'a>(&self, path: &'a Path) -> Cow<'a, Path> {
        let inner = path.strip_prefix(self.workspace()).ok();
        self.options
            .copy_of
            .as_ref()
            .zip(inner)
            .map_or(path.into(), |(folder, inner)| folder.join(inner).into())
    }

    /// Finds what the deny and ask rules cover at this moment. It fails if there is too much to look through.
    pub(crate) fn closed_paths(&self) -> Result<ClosedPaths, String> {
        let mut closed = ClosedPaths::default();
        for rule in self.rules(Effect::Deny).chain(self.rules(Effect::Ask)) {
            for (usage, found) in
                [(PathUse::Read, &mut closed.unreadable), (PathUse::Edit, &mut closed.unwritable)]
            {
                for pattern in rule.path_patterns(usage) {
                    let paths = pattern.find(self.roots().chain(&self.options.copy_of));
                    found.extend(paths.map_err(|cause| format!("the rule {} {cause}", rule.label))?);
                }
            }
        }
        if let Some(original) = &self.options.copy_of {
            for found in [&mut closed.unreadable, &mut closed.unwritable] {
                let inner = found.iter().filter_map(|path| path.strip_prefix(original).ok());
                let in_copy: Vec<_> = inner.map(|inner| self.workspace().join(inner)).collect();
                found.extend(in_copy);
            }
        }
        Ok(closed)
    }
}

impl CallRules for Policy {
    fn restriction(&self, tool: &str, input: &Value) -> Option<Restriction> {
        let reason = |effect| self.rules(effect).find(|rule| rule.restricts(tool, input)).map(Rule::reason);
        let denial = reason(Effect::Deny).map(|reason| Restriction::Deny(format!("Not run: {reason}")));
        denial.or_else(|| reason(Effect::Ask).map(Restriction::Ask))
    }
}
