//! Lists every flag once, under the commands that take it.

use clap::{Arg, Command, CommandFactory};

use crate::Cli;

/// A row of a table, and the commands that have exactly that flag.
type Flag = ([String; 2], Vec<String>);

pub fn tables() -> String {
    let mut flags = Vec::new();
    collect(&Cli::command(), "", &mut flags);
    let mut groups: Vec<(Vec<String>, Vec<[String; 2]>)> = Vec::new();
    for (row, commands) in flags {
        match groups.iter_mut().find(|(others, _)| *others == commands) {
            Some((_, rows)) => rows.push(row),
            None => groups.push((commands, vec![row])),
        }
    }
    let table = |(commands, rows): &(Vec<String>, Vec<_>)| {
        super::table(&format!("## {}", commands.join(", ")), ["Flag", "Meaning"], rows)
    };
    groups.iter().map(table).collect()
}

fn collect(command: &Command, path: &str, flags: &mut Vec<Flag>) {
    for arg in command.get_arguments().filter(|arg| !arg.is_hide_set() && !arg.is_positional()) {
        let name = match path {
            "" if arg.is_global_set() && arg.get_id() != "store" => "Every command".to_owned(),
            "" => "The chat".to_owned(),
            _ => format!("`{}`", path.trim_start()),
        };
        let row = [usage(arg), meaning(arg)];
        match flags.iter_mut().find(|(other, _)| *other == row) {
            Some((_, commands)) => commands.push(name),
            None => flags.push((row, vec![name])),
        }
    }
    for inner in command.get_subcommands().filter(|inner| !inner.is_hide_set()) {
        collect(inner, &format!("{path} {}", inner.get_name()), flags);
    }
}

fn usage(arg: &Arg) -> String {
    let short = arg.get_short().map(|letter| format!("`-{letter}`, ")).unwrap_or_default();
    let choices: Vec<String> =
        arg.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
    let value = match arg.get_value_names() {
        _ if !arg.get_action().takes_values() => String::new(),
        _ if !choices.is_empty() => format!(" {}", choices.join("|")),
        Some([name, ..]) => format!(" {name}"),
        _ => format!(" {}", arg.get_id().as_str().to_uppercase()),
    };
    format!("{short}`--{}{value}`", arg.get_long().unwrap())
}

fn meaning(arg: &Arg) -> String {
    let help = arg.get_help().unwrap_or_else(|| panic!("{} has no help", arg.get_id())).to_string();
    let default = arg.get_default_values().first().map(|value| format!(" [default: {}]", value.display()));
    // Two stars in one line would start emphasis.
    help.replace('*', "\\*") + &default.unwrap_or_default()
}
