//! Reads hook files. A bad handler is reported and left out, and the others are kept. A bad
//! handler that is meant to block on failure is a broken guard, with which no session starts.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::error::HandlerError;
use super::matcher::Matcher;
use super::rule::Rule;
use crate::json::JsonNode;
use crate::{JsonSource, Plugin, Problem};

const EVENTS: &[&str] = &[
    "SessionStart",
    "SessionEnd",
    "UserPromptSubmit",
    "PreModelRequest",
    "PreToolUse",
    "PermissionRequest",
    "PostToolUse",
    "PostToolUseFailure",
    "PreCompact",
    "Stop",
    "SubagentStart",
    "SubagentStop",
];
/// Events that the Claude Code format has, and that never happen in Bowline.
const UNSUPPORTED_EVENTS: &[&str] = &[
    "ConfigChange",
    "CwdChanged",
    "DirectoryAdded",
    "Elicitation",
    "ElicitationResult",
    "FileChanged",
    "InstructionsLoaded",
    "MessageDisplay",
    "Notification",
    "PermissionDenied",
    "PostCompact",
    "PostToolBatch",
    "Setup",
    "StopFailure",
    "TaskCompleted",
    "TaskCreated",
    "TeammateIdle",
    "UserPromptExpansion",
    "WorktreeCreate",
    "WorktreeRemove",
];
const MAX_HANDLERS: usize = 128;
const MAX_TIMEOUT_SECONDS: f64 = 3600.0;

/// One plugin's hooks.
#[derive(Debug, Default)]
pub struct HookSet {
    pub handlers: Vec<Handler>,
    /// Handlers that are well formed, but will never run.
    pub unsupported: Vec<Problem>,
    /// Events that Bowline has never heard of. They may be new in the format, or misspelt. They are in
    /// `unsupported` too.
    pub unknown_events: Vec<Problem>,
    pub problems: Vec<Problem>,
    /// Those of the problems that leave out a handler which says what to do when it fails.
    pub broken_guards: Vec<Problem>,
    /// The matchers of tool events, each with the warning to give if it matches no tool.
    tool_matchers: Vec<(Matcher, Problem)>,
}

/// Something to run at an event.
#[derive(Debug)]
pub struct Handler {
    pub event: &'static str,
    pub(super) matcher: Matcher,
    pub(super) rule: Option<Rule>,
    pub(super) action: Action,
    pub(super) timeout: Duration,
    pub(super) blocks_on_error: bool,
    pub(super) timing: Timing,
}

#[derive(Debug, PartialEq)]
pub(super) enum Action {
    Line { line: String, shell: Option<String> },
    Program { program: String, args: Vec<String> },
    Http { url: reqwest::Url, headers: BTreeMap<String, String>, variables: Vec<String> },
}

#[derive(Debug, PartialEq)]
pub(super) enum Timing {
    Awaited,
    Background,
    /// It runs in the background, and exit status 2 wakes the session. This text goes before the hook's own.
    Rewake(Option<String>),
}

/// A handler as it is written.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct HandlerJson {
    #[serde(rename = "type")]
    kind: Option<String>,
    command: Option<String>,
    args: Option<Vec<String>>,
    shell: Option<String>,
    url: Option<String>,
    headers: Option<BTreeMap<String, String>>,
    allowed_env_vars: Option<Vec<String>>,
    timeout: Option<f64>,
    #[serde(rename = "if")]
    rule: Option<String>,
    on_failure: Option<String>,
    /// The earlier name of `onFailure`. It is read only to be refused.
    on_error: Option<IgnoredAny>,
    #[serde(rename = "async")]
    is_async: Option<bool>,
    async_rewake: Option<bool>,
    rewake_message: Option<String>,
}

impl HookSet {
    /// Reads the plugin's hook files. It runs nothing.
    pub fn read(plugin: &Plugin) -> Self {
        let mut set = Self::default();
        for source in &plugin.hooks {
            if let Err(problem) = set.add_source(source, plugin.name.is_none()) {
                // A file that cannot be parsed has no handlers to ask, so its text is searched.
                let names_guard = |text: &str| text.contains("onFailure") || text.contains("onError");
                set.add_problem(problem, source.text().is_ok_and(|text| names_guard(&text)));
            }
        }
        set
    }

    /// A warning for each matcher that matches neither a built-in tool nor one of `others`.
    pub fn unmatched_tools(&self, others: &[&str]) -> Vec<Problem> {
        let unmatched = self.tool_matchers.iter().filter(|(matcher, _)| !matcher.matches_a_tool(others));
        unmatched.map(|(_, problem)| problem.clone()).collect()
    }

    fn add_source(&mut self, source: &JsonSource, is_settings: bool) -> Result<(), Problem> {
        let text = source.text()?;
        let mut events = JsonNode::root(source.file(), &text)?.members("a hook file")?;
        match events.iter().find(|(key, _)| key.eq_ignore_ascii_case("hooks")).map(|(_, inner)| inner) {
            Some(inner) => events = inner.members("hooks")?,
            None if is_settings => return Ok(()),
            None => events.retain(|key, _| key != "description" && key != "$schema"),
        }
        for (name, groups) in events {
            let has_name = |known: &&&str| known.eq_ignore_ascii_case(name.trim());
            if let Some(event) = EVENTS.iter().find(has_name) {
                for group in groups.items() {
                    let has_guard = has_guard(&group);
                    if let Err(problem) = self.add_group(event, group) {
                        self.add_problem(problem, has_guard);
                    }
                }
            } else if let Some(event) = UNSUPPORTED_EVENTS.iter().find(has_name) {
                let problem = groups.problem(format!("the event {event} is not supported"));
                self.add_unsupported(problem, groups.items().iter().any(has_guard));
            } else {
                let problem = groups.problem(format!(
                    "{name:?} is not an event that Bowline knows, so its hooks never run. The events are {}",
                    EVENTS.join(", ")
                ));
                self.add_unsupported(problem.clone(), groups.items().iter().any(has_guard));
                self.unknown_events.push(problem);
            }
        }
        Ok(())
    }

    fn add_problem(&mut self, problem: Problem, breaks_guard: bool) {
        if breaks_guard {
            self.broken_guards.push(problem.clone());
        }
        self.problems.push(problem);
    }

    fn add_unsupported(&mut self, problem: Problem, breaks_guard: bool) {
        self.broken_guards.extend(breaks_guard.then(|| problem.clone()));
        self.unsupported.push(problem);
    }

    fn add_group(&mut self, event: &'static str, group: JsonNode) -> Result<(), Problem> {
        let members = group.members("an event's entry")?;
        let handlers =
            members.get("hooks").ok_or_else(|| group.problem("this entry has no \"hooks\" list"))?;
        let matcher = match members.get("matcher") {
            Some(node) => {
                let written: String = node.parse("matcher")?;
                let matcher = Matcher::new(&written).map_err(|cause| node.problem(cause))?;
                if is_for_tools(event) {
                    let message = format!("the matcher {written:?} matches no tool, so its hooks never run");
                    self.tool_matchers.push((matcher.clone(), node.problem(message)));
                }
                matcher
            }
            None => Matcher::Any,
        };
        for node in handlers.items() {
            if self.handlers.len() == MAX_HANDLERS {
                return Err(node.problem(format!("a plugin has at most {MAX_HANDLERS} handlers")));
            }
            let is_guard = has_guard(&node);
            if let Err(problem) = self.add_handler(event, &matcher, node) {
                self.add_problem(problem, is_guard);
            }
        }
        Ok(())
    }

    fn add_handler(&mut self, event: &'static str, matcher: &Matcher, node: JsonNode) -> Result<(), Problem> {
        let mut written: HandlerJson = node.parse("a handler")?;
        for word in [&mut written.kind, &mut written.shell, &mut written.on_failure].into_iter().flatten() {
            *word = word.trim().to_ascii_lowercase();
        }
        let unsupported = match (written.kind.as_deref(), written.shell.as_deref()) {
            (Some(kind @ ("prompt" | "agent" | "mcp_tool")), _) => {
                Some(format!("the handler type {kind} is not supported"))
            }
            (_, Some("powershell")) => Some("the shell powershell is not supported".to_owned()),
            _ if written.rule.is_some() && !is_for_tools(event) => {
                Some("a handler with `if` runs for tools only".into())
            }
            _ => None,
        };
        if let Some(unsupported) = unsupported {
            self.add_unsupported(node.problem(format!("{event}: {unsupported}")), has_guard(&node));
            return Ok(());
        }
        let handler = written.into_handler(event, matcher.clone()).map_err(|cause| node.problem(cause))?;
        if !self.handlers.iter().any(|earlier| earlier.is_same(&handler)) {
            self.handlers.push(handler);
        }
        Ok(())
    }
}

fn is_for_tools(event: &str) -> bool {
    event.contains("ToolUse") || event == "PermissionRequest"
}

/// Whether a handler, or any handler in an event's entry, may be meant to block when it fails.
fn has_guard(node: &JsonNode) -> bool {
    // What is not an object has no such key.
    let Ok(members) = node.members("a handler") else { return false };
    let continues = |value: &JsonNode| {
        value.parse::<String>("onFailure").is_ok_and(|word| word.trim().eq_ignore_ascii_case("continue"))
    };
    members.contains_key("onError")
        || members.get("onFailure").is_some_and(|value| !continues(value))
        || members
            .get("hooks")
            .is_some_and(|handlers| handlers.items().into_iter().any(|node| has_guard(&node)))
}

impl HandlerJson {
    fn into_handler(self, event: &'static str, matcher: Matcher) -> Result<Handler, HandlerError> {
        let action = match self.kind.as_deref().unwrap_or("command") {
            "command" => {
                let line = self.command.filter(|line| !line.trim().is_empty());
                let line = line.ok_or(HandlerError::NoCommand)?;
                match (self.args, self.shell.as_deref()) {
                    (Some(args), _) => Action::Program { program: line, args },
                    (None, None | Some("bash")) => Action::Line { line, shell: None },
                    (None, Some("sh" | "zsh")) => Action::Line { line, shell: self.shell },
                    (None, Some(other)) => {
                        return Err(HandlerError::Shell(other.to_owned()));
                    }
                }
            }
            "http" => {
                let url = self.url.and_then(|url| reqwest::Url::parse(&url).ok());
                let url = url.filter(|url| ["http", "https"].contains(&url.scheme()));
                Action::Http {
                    url: url.ok_or(HandlerError::Url)?,
                    headers: self.headers.unwrap_or_default(),
                    variables: self.allowed_env_vars.unwrap_or_default(),
                }
            }
            other => return Err(HandlerError::Type(other.to_owned())),
        };
        let seconds = match (self.timeout, event) {
            (Some(seconds), _) if seconds > 0.0 => seconds.min(MAX_TIMEOUT_SECONDS),
            (Some(_), _) => return Err(HandlerError::Timeout),
            (None, "UserPromptSubmit" | "PreModelRequest") => 30.0,
            (None, "SessionEnd") => 1.5,
            (None, _) => 600.0,
        };
        let timing = match (self.async_rewake, self.is_async) {
            // A background hook would be stopped with the session, so wait for the hooks that run at its end.
            _ if event == "SessionEnd" => Timing::Awaited,
            (Some(true), _) => Timing::Rewake(self.rewake_message),
            (_, Some(true)) => Timing::Background,
            _ => Timing::Awaited,
        };
        let blocks_on_error = match self.on_failure.as_deref() {
            _ if self.on_error.is_some() => return Err(HandlerError::OnError),
            Some("block") => true,
            Some("continue") | None => false,
            Some(other) => return Err(HandlerError::OnFailure(other.to_owned())),
        };
        if blocks_on_error && timing != Timing::Awaited {
            return Err(HandlerError::AsyncBlock);
        }
        let rule = self.rule.as_deref().map(Rule::new).transpose()?;
        Ok(Handler {
            event,
            matcher,
            rule,
            action,
            timeout: Duration::from_secs_f64(seconds),
            blocks_on_error,
            timing,
        })
    }
}

impl Handler {
    /// What the handler runs, for a person to review.
    pub fn describe(&self) -> String {
        match &self.action {
            Action::Line { line, .. } => line.clone(),
            Action::Program { program, args } => format!("{program} {args:?}"),
            Action::Http { url, .. } => format!("POST {url}"),
        }
    }

    /// Whether the two differ in nothing but their time limits.
    fn is_same(&self, other: &Self) -> bool {
        self.event == other.event
            && self.action == other.action
            && self.timing == other.timing
            && self.blocks_on_error == other.blocks_on_error
            && self.matcher == other.matcher
            && self.rule == other.rule
    }
}
