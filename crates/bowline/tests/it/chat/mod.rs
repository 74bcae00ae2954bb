mod commands;
mod plain;
mod terminal;
mod turns;

use std::process::Command;

use bowline_testkit::Provider;

use self::terminal::Terminal;
use crate::support::*;

fn command(world: &World, provider: &Provider, args: &[&str]) -> Command {
    let mut command = world.command(&["--base-url", &provider.url(), "--model", "scripted"]);
    command.args(args).env("BOWLINE_API_KEY", KEY).env("TERM", "xterm-256color");
    command
}

/// A chat that is ready for its first prompt.
#[track_caller]
fn chat(world: &World, provider: &Provider, args: &[&str]) -> Terminal {
    let terminal = Terminal::start(&command(world, provider, args), 100, "");
    terminal.shows("›");
    terminal
}

fn prompts(provider: &Provider) -> Vec<String> {
    provider.requests().iter().map(|request| request.last_user_text().unwrap().to_owned()).collect()
}
