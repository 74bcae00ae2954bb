//! The `bowline` command: flags in, text out. Its commands, flags and output are stable, and this crate is not.
//!
//! [`main`] parses the arguments, installs the diagnostic log (`logging`) and calls `run` or `main` in the
//! command's module, which has the command's name. That function returns an exit status, or an `Error` that
//! knows its own. Commands build their runtime from the shared `flags`, and print only through `output`.

mod acp;
mod approve;
mod batch;
mod browser;
mod changes;
mod chat;
mod child;
mod completions;
mod consult;
mod demo;
mod doctor;
mod error;
mod eval;
mod flags;
mod last_turn;
mod leftovers;
mod logging;
#[cfg(test)]
mod manual;
mod mcp;
mod open_files;
mod output;
mod plugins;
mod progress;
mod prompt_input;
mod proxy;
mod report;
mod run;
mod savings;
mod schedules;
mod serve;
mod sessions;
mod signals;
mod store;
mod summary;
mod task_flags;
mod tokens;
mod transcript;
mod trust;
mod verify;
mod wrap;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::error::Error;
use self::flags::StoreCommand;
use self::logging::{Audience, LogFlags};

/// Runs LLM agents on work that has to end in checked files. Without a command, opens a chat in this folder.
#[derive(Parser)]
#[command(name = "bowline", version, after_help = "New here? `bowline demo` needs no key.")]
#[command(args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    chat: chat::Args,
    #[command(flatten)]
    log: LogFlags,
    /// Stop, as on SIGTERM, when this process ends
    #[arg(long, global = true, value_name = "PID", value_parser = clap::value_parser!(i32).range(1..), hide_short_help = true)]
    parent_pid: Option<i32>,
}

#[derive(Subcommand)]
enum Command {
    /// Run a task in this folder until its deliverables pass
    Run(Box<run::Args>),
    /// Judge the files here, or the work of any command, by the same contracts and checks
    Verify(Box<verify::Args>),
    /// Run one task over many files or rows, and skip those that have passed
    Batch(Box<batch::Args>),
    /// Show what the latest turn in this folder changed
    Diff(changes::DiffArgs),
    /// Put back what the latest turn in this folder changed
    Undo(changes::TurnArgs),
    /// Take an undo back
    Redo(changes::TurnArgs),
    /// Bring the changes of a turn that ran with --isolate into its folder
    Apply(changes::TurnArgs),
    /// Keep what failed turns left in this folder, and judge later turns from there
    Accept(flags::StoreFlag),
    /// Serve sessions over HTTP
    Serve(Box<serve::Args>),
    /// List, show, export, fork or delete sessions
    Sessions(StoreCommand<sessions::Command>),
    /// Cut another agent's bill: shorten its old tool output, and let its model recall it
    Proxy(proxy::Args),
    /// Run Claude Code, Codex, opencode or pi through the proxy, and hold it to contracts
    Wrap(Box<wrap::Args>),
    /// Estimate from your own logs what the proxy would have saved
    Savings(savings::Args),
    /// Measure on your own model what projection, checks, corrections and escalation bring
    Eval(eval::Args),
    /// Add, list or remove prompts that wake a session at set times
    Schedules(StoreCommand<schedules::Command>),
    /// Make, list or revoke a server's named tokens
    Tokens(StoreCommand<tokens::Command>),
    /// Move, back up or prune the store
    Store(StoreCommand<store::Command>),
    /// Show what every session is doing
    Ps(consult::PsArgs),
    /// Show what a session has published, or ask a model about it
    Consult(consult::Args),
    /// Be an editor's agent: speak the Agent Client Protocol on standard input and output
    Acp(flags::RuntimeFlags),
    /// List, install, remove, check or start plugins
    #[command(subcommand)]
    Plugins(plugins::Command),
    /// Start the MCP servers, and show their state and tools
    Mcp(mcp::Args),
    /// Let this project's plugins, hooks and skills take effect, as they are now
    Trust(trust::Args),
    /// Say which model, sandbox and state folder are in use, and what to fix
    Doctor(doctor::Args),
    /// Watch a weakened test and a broken formula being caught, with a scripted model and no key
    Demo(run::OutputFlags),
    /// Print a script that lets your shell complete commands and flags
    Completions(completions::Args),
}

/// Runs the command that the process's arguments name, and returns its exit status.
pub fn main() -> ExitCode {
    bowline_formats::isolate_parsers();
    let mut args: Vec<_> = std::env::args_os().collect();
    logging::move_flags_after_command(&mut args, Command::has_subcommand);
    let is_run = args.get(1).is_some_and(|command| command == "run");
    if is_run {
        prompt_input::protect_prompt(&mut args);
    }
    let judges = is_run || args.get(1).is_some_and(|command| command == "verify" || command == "batch");
    let wants_json = judges && args.iter().take_while(|arg| *arg != "--").any(|arg| arg == "--json");
    let cli = Cli::try_parse_from(args).unwrap_or_else(|error| {
        if wants_json && error.use_stderr() {
            let text = error.to_string();
            let cause = text.split("\n\n").next().unwrap_or_default();
            print_json_error(&Error::usage(cause.trim_start_matches("error: ").trim_end()));
        }
        error.exit()
    });
    let result = bowline_runtime::internal::run_then_flush_traces(|| run(cli), output::warn);
    ExitCode::from(result.unwrap_or_else(|error| {
        if wants_json {
            print_json_error(&error);
        }
        output::print_error(&error.to_string());
        error.exit_code()
    }))
}

/// Ends the output of `run --json` when there is no turn to report.
fn print_json_error(error: &Error) {
    let line =
        serde_json::json!({"type": "error", "message": error.to_string(), "exitCode": error.exit_code()});
    // If standard output is closed, the error still goes to standard error.
    _ = output::json_to_stdout(&line);
}

fn run(Cli { command, chat, log, parent_pid }: Cli) -> Result<u8, Error> {
    let audience = match command {
        Some(Command::Serve(_) | Command::Proxy(_)) => Audience::Operator,
        Some(Command::Acp(_)) => Audience::Editor,
        Some(Command::Wrap(_)) => Audience::WrappedClient,
        _ => Audience::Person,
    };
    logging::install(&log, audience)?;
    parent_pid.map(signals::stop_with_parent).transpose()?;
    match command {
        Some(command) => dispatch(command),
        None => block_on(chat::run(chat)),
    }
}

fn dispatch(command: Command) -> Result<u8, Error> {
    match command {
        Command::Run(args) => block_on(run::run(*args)),
        Command::Verify(args) => block_on(verify::run(*args)),
        Command::Batch(args) => batch::main(*args),
        Command::Diff(args) => block_on(changes::diff(args)),
        Command::Undo(args) => block_on(changes::restore(changes::Direction::Undo, args)),
        Command::Redo(args) => block_on(changes::restore(changes::Direction::Redo, args)),
        Command::Apply(args) => block_on(changes::restore(changes::Direction::Apply, args)),
        Command::Accept(store) => block_on(changes::accept(store)),
        Command::Serve(args) => serve::main(*args),
        Command::Sessions(command) => block_on(command.run(sessions::run)),
        Command::Proxy(args) => proxy::run(args),
        Command::Wrap(args) => block_on(wrap::run(*args)),
        Command::Savings(args) => savings::run(args),
        Command::Eval(args) => block_on(eval::run(args)),
        Command::Schedules(command) => block_on(command.run(schedules::run)),
        Command::Tokens(command) => block_on(command.run(tokens::run)),
        Command::Store(command) => block_on(command.run(store::run)),
        Command::Ps(args) => block_on(consult::ps(args)),
        Command::Consult(args) => block_on(consult::run(args)),
        Command::Acp(flags) => block_on(acp::run(flags)),
        Command::Plugins(command) => block_on(plugins::run(command)),
        Command::Mcp(args) => block_on(mcp::run(args)),
        Command::Trust(args) => trust::run(args),
        Command::Doctor(args) => block_on(doctor::run(args)),
        Command::Demo(output) => block_on(demo::run(output)),
        Command::Completions(args) => completions::run(args),
    }
}

/// Runs a command on one thread, which is enough for one session and starts sooner than a pool.
fn block_on(command: impl Future<Output = Result<u8, Error>>) -> Result<u8, Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(command);
    // An unanswered approval still has a thread blocked on standard input, which must not keep the process
    // alive.
    runtime.shutdown_background();
    result
}

/// The current folder with its links resolved, which is the form in which a session stores its workspace.
fn workspace() -> std::io::Result<std::path::PathBuf> {
    std::env::current_dir()?.canonicalize()
}
