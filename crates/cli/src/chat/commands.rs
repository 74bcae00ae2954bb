//! The chat's built-in slash commands. Any other command goes to the session, which knows those of the plugins.

use std::path::Path;

use bowline_core::log::{OpenTurn, Record};
use bowline_core::store::read_log;
use bowline_runtime::internal::{RuntimeExt, SessionExt};
use bowline_runtime::{Permissions, SlashCommand, Task, Usage};

use super::Chat;
use super::markdown::wrap_line;
use super::requirements::{NextTurnRequirements, RequirementKind};
use crate::changes::{self, Direction};
use crate::output::{counted, one_line, paint, printable};
use crate::{Error, summary};

#[derive(Clone, Copy)]
enum Action {
    Help,
    Require(RequirementKind),
    Drop,
    Continue,
    Compact,
    Permissions,
    Diff,
    Restore(Direction),
    New,
    Resume,
    Model,
    Cost,
    Jobs,
    Exit,
}

pub struct Command {
    action: Action,
    /// The command's name, which is what `/help` shows, and then its aliases.
    pub names: &'static [&'static str],
    /// The name of its argument, in brackets if it is optional. It is empty if the command takes none.
    argument: &'static str,
    pub description: &'static str,
}

const fn command(
    action: Action,
    names: &'static [&'static str],
    argument: &'static str,
    description: &'static str,
) -> Command {
    Command { action, names, argument, description }
}

pub const BUILT_IN: &[Command] = &[
    command(
        Action::Require(RequirementKind::Expect),
        &["expect"],
        "PATH",
        "The next turn must write this file",
    ),
    command(
        Action::Require(RequirementKind::Check),
        &["check"],
        "COMMAND",
        "The next turn must make this command pass",
    ),
    command(
        Action::Require(RequirementKind::Protect),
        &["protect"],
        "GLOB",
        "The next turn must not change these files",
    ),
    command(Action::Drop, &["drop"], "", "Forget what the next turn must do, unmet contracts included"),
    command(Action::Continue, &["continue"], "", "Go on with a turn that was cut short"),
    command(Action::Diff, &["diff"], "", "Show what the last turn changed"),
    command(Action::Restore(Direction::Undo), &["undo"], "", "Put back what the last turn changed"),
    command(Action::Restore(Direction::Redo), &["redo"], "", "Take an undo back"),
    command(Action::Compact, &["compact"], "", "Replace the conversation so far by a summary"),
    command(
        Action::Permissions,
        &["permissions"],
        "[MODE]",
        "Show what the tools may do, or go on in another mode",
    ),
    command(Action::New, &["new", "clear"], "[NAME]", "Start a new session"),
    command(
        Action::Resume,
        &["resume", "sessions"],
        "[SESSION]",
        "List this folder's sessions, or switch to one",
    ),
    command(Action::Model, &["model"], "[MODEL]", "Show the model, or go on with another"),
    command(Action::Cost, &["cost", "usage"], "", "Show what this session has used"),
    command(Action::Jobs, &["jobs"], "", "Show the work in the background"),
    command(Action::Help, &["help", "?"], "", "Show the commands and keys"),
    command(Action::Exit, &["exit", "quit"], "", "Close the session and leave"),
];

const KEYS: &[(&str, &str)] = &[
    ("Enter", "Send; during a turn, the model reads it before its next call"),
    ("@PATH", "Attach a file to the prompt"),
    ("!COMMAND", "Run a command of your own, outside the sandbox"),
    ("Alt-Enter", "Start a new line, as does \\ before Enter"),
    ("Tab", "Complete a command or a path"),
    ("Up, Ctrl-R", "Recall or search earlier prompts"),
    ("Ctrl-C", "Abort the turn, or else clear the line"),
    ("Ctrl-D", "Close the session and leave"),
];
const NAME_COLUMNS: usize = 20;

/// The built-in command that the line calls, and its argument.
pub fn find(line: &str) -> Option<(&'static Command, &str)> {
    let called = line.trim().strip_prefix('/')?;
    let (name, argument) = called.split_once(char::is_whitespace).unwrap_or((called, ""));
    let name = if called.is_empty() { "help".to_owned() } else { name.to_lowercase() };
    let command = BUILT_IN.iter().find(|command| command.names.contains(&name.as_str()))?;
    Some((command, argument.trim()))
}

/// Whether the line starts with a slash and a word that is neither a plugin's command nor a path.
pub fn is_mistyped(line: &str, known: &[SlashCommand]) -> bool {
    let word = line.split_whitespace().next().unwrap_or_default();
    word.strip_prefix('/').is_some_and(|name| {
        let is_known =
            known.iter().any(|command| command.name.to_lowercase().ends_with(&name.to_lowercase()));
        let is_path = Path::new(word).exists() || Path::new(name).exists();
        name.chars().all(|character| character.is_ascii_alphanumeric() || character == '-')
            && !is_known
            && !is_path
    })
}

impl Command {
    fn usage(&self) -> String {
        format!("/{} {}", self.names[0], self.argument).trim_end().to_owned()
    }
}

impl Chat {
    pub(super) async fn run_command(&mut self, command: &Command, argument: &str) -> Result<(), Error> {
        if argument.is_empty() != command.argument.is_empty() && !command.argument.starts_with('[') {
            return Err(Error::Usage(format!("write it as {}", command.usage())));
        }
        let given = (!argument.is_empty()).then(|| unquoted(argument));
        match (command.action, given) {
            (Action::Help, _) => self.print_help(),
            (Action::Require(kind), _) => {
                self.requirements
                    .add(kind, if kind == RequirementKind::Check { argument } else { unquoted(argument) });
                if !self.screen.has_editor() {
                    self.screen.hint(&self.requirements.to_string());
                }
            }
            (Action::Drop, _) => {
                self.requirements = NextTurnRequirements::dropping_earlier();
                self.screen.hint("The next turn is held to nothing.");
            }
            (Action::Continue, _) => self.start_turn(Task::resume()),
            (Action::Compact, _) => self.compact().await?,
            (Action::Permissions, None) => self.print_permissions()?,
            (Action::Permissions, Some(mode)) => self.change_permissions(mode).await?,
            (Action::Diff, _) => self.print_diff().await?,
            (Action::Restore(direction), _) => {
                let history = self.opener.runtime.history();
                let name = history.find(self.session.id(), None).await?;
                let restored = changes::run_restore(direction, &history, &name).await?;
                changes::restored_lines(direction, &name, &restored)
                    .iter()
                    .for_each(|line| self.screen.print(line));
            }
            (Action::New, name) => self.start_session(name).await?,
            (Action::Resume, None) => self.list_sessions().await?,
            (Action::Resume, Some(session)) => self.resume_session(session).await?,
            (Action::Model, None) => self.screen.print(&printable(self.opener.model_id())),
            (Action::Model, Some(model)) => self.change_model(model).await?,
            (Action::Cost, _) => self.print_cost().await?,
            (Action::Jobs, _) => match self.session.activity().await.background.as_slice() {
                [] => self.screen.hint("Nothing runs in the background."),
                work => {
                    for label in work {
                        self.screen.print(&one_line(label, 200));
                    }
                }
            },
            (Action::Exit, _) => self.is_leaving = true,
        }
        Ok(())
    }

    fn print_help(&self) {
        self.screen.print(&paint("Commands").bold().to_string());
        for command in BUILT_IN {
            self.print_help_row(&command.usage(), command.description);
        }
        if !self.session.commands().is_empty() {
            self.screen.print(&paint("From plugins").bold().to_string());
        }
        for command in self.session.commands() {
            let usage = format!("/{} {}", command.name, command.argument_hint.as_deref().unwrap_or_default());
            self.print_help_row(&one_line(&usage, 80), &one_line(&command.description, 160));
        }
        if self.screen.has_editor() {
            self.screen.print(&paint("Keys").bold().to_string());
            for (key, effect) in KEYS {
                self.print_help_row(key, effect);
            }
        }
    }

    /// Prints a name and its description side by side if there is room, and otherwise one below the other.
    fn print_help_row(&self, name: &str, description: &str) {
        let width = self.screen.width();
        let indent = if width >= 3 * NAME_COLUMNS { NAME_COLUMNS + 2 } else { 4 };
        let mut lead = format!("  {}", paint(name).cyan());
        if console::measure_text_width(&lead) >= indent {
            self.screen.print(&std::mem::take(&mut lead));
        }
        for row in wrap_line(description, width.saturating_sub(indent)) {
            let lead = std::mem::take(&mut lead);
            self.screen
                .print(&format!("{}{row}", console::pad_str(&lead, indent, console::Alignment::Left, None)));
        }
    }

    async fn compact(&mut self) -> Result<(), Error> {
        self.ensure_idle()?;
        if OpenTurn::of(&read_log(&**self.opener.runtime.store(), self.session.id()).await?).is_some() {
            return Err(Error::usage("the last turn was interrupted; /continue goes on with it"));
        }
        let session = self.session.agent_session().clone();
        self.turns.spawn(async move {
            session
                .compact()
                .await
                .map_err(|error| (bowline_runtime::Error::from(error).into(), Default::default()))
        });
        Ok(())
    }

    fn print_permissions(&self) -> Result<(), Error> {
        let runtime = &self.opener.runtime;
        let config = &runtime.settings().config;
        let mut lines = vec![format!(
            "Mode: {} (the others: /permissions read-only, ask, workspace or full)",
            config.permissions
        )];
        lines.push(match &config.allow_domains[..] {
            _ if config.allow_net || config.permissions == Permissions::Full => {
                "Network: all of it".to_owned()
            }
            [] => "Network: none".to_owned(),
            hosts => format!("Network: {}", hosts.join(", ")),
        });
        lines.extend(config.allow_write.iter().map(|folder| format!("Also writable: {}", folder.display())));
        lines.extend(config.allow_env.iter().map(|name| format!("Commands also get: {name}")));
        lines.extend(runtime.describe_rules(&self.opener.workspace)?);
        lines.iter().for_each(|line| self.screen.print(&printable(line)));
        Ok(())
    }

    async fn print_diff(&self) -> Result<(), Error> {
        let diffs = self.opener.runtime.diff(self.session.id(), None).await?;
        if diffs.is_empty() {
            self.screen.hint("The last turn changed nothing.");
        }
        for file in &diffs {
            printable(&changes::diff_text(file)).lines().for_each(|line| self.screen.print(line));
        }
        Ok(())
    }

    async fn print_cost(&self) -> Result<(), Error> {
        let mut turns = 0_u32;
        let mut steps = 0;
        let mut usage = Usage::default();
        let mut cost = Some(0.0);
        for entry in read_log(&**self.opener.runtime.store(), self.session.id()).await? {
            if let Record::TurnFinished(report) = entry.record {
                turns += 1;
                steps += report.steps;
                usage += report.usage;
                cost = cost.zip(report.cost_usd).map(|(so_far, more)| so_far + more);
            }
        }
        let turns = counted(turns, "finished turn");
        let steps = counted(steps, "step");
        self.screen.print(&format!("{turns} · {steps} · {}", summary::tokens_and_cost(usage, cost)));
        Ok(())
    }
}

/// Strips the quotes that people put around a name with spaces out of habit.
fn unquoted(text: &str) -> &str {
    ['"', '\''].iter().find_map(|quote| text.strip_prefix(*quote)?.strip_suffix(*quote)).unwrap_or(text)
}
