//! Guesses from a failed command's output whether the sandbox stopped it, and which flag would help. The
//! guess is only advice for the model: it is the kernel that enforces the sandbox.

use std::path::{Path, PathBuf};

use bowline_core::ShellExit;
use bowline_sandbox::Finished;
use bowline_sandbox::paths::path_words;

use crate::policy::PathUse;
use crate::{Access, Effect, Mode, Policy};

/// How many of the output's last lines are read, and how many paths in each.
const MAX_LINES: usize = 200;
const MAX_PATHS: usize = 16;

const NO_NETWORK: &[&str] = &[
    "network is unreachable",
    "could not resolve host",
    "could not resolve proxy",
    "couldn't resolve host",
    "temporary failure in name resolution",
    "temporary failure resolving",
    "name or service not known",
    "failed to lookup address",
    "unable to resolve host",
    "eai_again",
    "enetunreach",
    "enotfound",
    "failed to establish a new connection",
];
const NO_SERVER: &[&str] =
    &["connection refused", "econnrefused", "couldn't connect to server", "could not connect to server"];
const READ_ONLY: &[&str] = &["read-only file system", "erofs"];
const BUSY: &[&str] = &["resource busy", "could not write config file"];
const UNREADABLE: &[&str] = &["permission denied", "no such file"];
/// What git says of a tracked file that the sandbox has hidden.
const NOT_A_FILE: &[&str] = &["unsupported file type", "can only add regular files"];
const HOST_SOCKET: &[&str] = &["docker daemon", "docker.sock", "connecting to agent", "authentication agent"];

const PROTECTED: &str = "it can make programs run outside the sandbox; --permissions full allows it";

/// Says what the sandbox denied a command, or returns `None` if it seems to have denied nothing.
pub(super) fn explain(policy: &Policy, command: &str, finished: &Finished) -> Option<String> {
    let refusals = policy.shell_setup.take_refusals();
    let mut notes = finished.quarantined.clone();
    if finished.was_stopped {
        notes.push("one appeared while this command ran, so it was stopped".into());
    }
    if !notes.is_empty() {
        return Some(format!(
            "A command may not create or change a protected file: {PROTECTED}. {}.",
            notes.join("; ")
        ));
    }
    if let Some(reason) = unfinished_checkout(policy, finished) {
        return Some(reason);
    }
    if !matches!(finished.output.exit, ShellExit::Code(1..) | ShellExit::TimedOut) {
        return None;
    }
    if !refusals.is_empty() {
        return Some(Vec::from_iter(refusals).join(" "));
    }
    let is_settled =
        |line: &&str| finished.checked_out.iter().any(|path| line.contains(&*path.to_string_lossy()));
    let lines = finished.output.text.lines().rev().take(MAX_LINES);
    lines.filter(|line| !is_settled(line)).find_map(|line| explain_line(policy, command, line))
}

/// Git can report success although it left a file as it was, so its complaints count whatever its exit status.
fn unfinished_checkout(policy: &Policy, finished: &Finished) -> Option<String> {
    let complaints = finished.output.text.lines().rev().take(MAX_LINES).filter(|line| {
        let is_gits =
            line.starts_with("error: unable to unlink") || line.starts_with("warning: unable to unlink");
        is_gits && READ_ONLY.iter().chain(BUSY).any(|cause| line.to_lowercase().contains(cause))
    });
    let mut paths = complaints.filter_map(|line| line.split('\'').nth(1)).map(Path::new);
    let left = paths.find(|path| !finished.checked_out.iter().any(|done| done == path))?;
    let top = policy.workspace().ancestors().find(|folder| folder.join(".git").exists())?;
    let path = top.join(left);
    let reason = if policy.roots().any(|root| path.starts_with(root)) {
        policy.rule_against(Effect::Deny, PathUse::Edit, &path).unwrap_or_else(|| protected(&path))
    } else {
        format!("--allow-write {} allows changes in the whole repository.", top.display())
    };
    Some(format!("Git left {} as it was. {reason}", left.display()))
}

/// A remark on the secret variable that a failed command or its output names, if there is one.
pub(super) fn withheld_variable(policy: &Policy, command: &str, output: &str) -> Option<String> {
    let name = policy.withheld_variables().find(|name| command.contains(name) || output.contains(name))?;
    Some(format!("\n{name} is kept from commands, as it holds a secret; --allow-env {name} passes it on."))
}

fn explain_line(policy: &Policy, command: &str, line: &str) -> Option<String> {
    let lower = line.to_lowercase();
    // A phrase must begin a word, because `enotfound` is also part of `FileNotFoundError`.
    let starts_word = |at: usize| !lower[..at].ends_with(char::is_alphabetic);
    let says = |phrases: &[&str]| {
        phrases.iter().any(|phrase| lower.match_indices(phrase).any(|(at, _)| starts_word(at)))
    };
    let paths = || path_words(line).take(MAX_PATHS).map(|word| policy.resolve(word));
    let offline = !policy.options.allow_net;
    if says(NOT_A_FILE)
        && let Some(reason) = closed_to_git(policy, line)
    {
        return Some(reason);
    }
    // Git lists in this way the files that keep it from a checkout or a merge.
    if let Some(name) = line.strip_prefix('\t').filter(|_| command.contains("git"))
        && let Some(reason) = rule_against_tracked(policy, name)
    {
        return Some(format!("Git cannot change a tracked file. {reason}"));
    }
    if says(READ_ONLY) || says(BUSY) || says(UNREADABLE) {
        let usage = if says(UNREADABLE) { PathUse::Read } else { PathUse::Edit };
        let by_rule = |path: PathBuf| {
            [Effect::Deny, Effect::Ask].into_iter().find_map(|it| policy.rule_against(it, usage, &path))
        };
        if let Some(reason) = paths().find_map(by_rule) {
            return Some(reason);
        }
    }
    if (says(READ_ONLY) || says(BUSY))
        && let Some(reason) = line
            .split([' ', '\'', '"', ':', '‘', '’'])
            .take(4 * MAX_PATHS)
            .find_map(|word| policy.unrecorded_reason(&policy.resolve(word)))
    {
        return Some(reason);
    }
    if says(READ_ONLY) {
        // The first path is often the program that complains.
        return Some(write_denial(policy, paths().filter(|path| !is_program(path, line)).last()));
    }
    // A forced checkout stops in this way at a person's change in a protected file.
    if says(BUSY) || says(&["not uptodate"]) {
        return paths().find(|path| policy.is_protected(path)).map(|path| protected(&path));
    }
    if says(&["failed to sign the data"]) {
        return Some("Signing keys are closed to the sandbox; --permissions full opens them.".into());
    }
    if says(HOST_SOCKET) {
        return Some("The sandbox closes this machine's Unix sockets; --permissions full opens them.".into());
    }
    if offline && says(NO_NETWORK) {
        return Some(
            "The sandbox has no network; --allow-domain HOST opens one host, and --allow-net all.".into(),
        );
    }
    if offline && says(NO_SERVER) {
        let reason = "In the sandbox only the servers of running commands and jobs can be reached; \
                      --allow-domain localhost:PORT adds a port of this machine, and --allow-net all.";
        return Some(reason.into());
    }
    if says(UNREADABLE) {
        let named =
            |path: &PathBuf| path.file_name().is_some_and(|name| command.contains(&*name.to_string_lossy()));
        let hidden = paths().filter(|path| !path.starts_with("/proc") && path.exists() && named(path));
        return hidden.map(|path| policy.may_read(&path)).find_map(|access| match access {
            Access::Deny(reason) => Some(reason),
            _ => None,
        });
    }
    None
}

/// How to go on when git has stopped at a tracked file that a rule closes, as in `error: NAME: unsupported file type`.
fn closed_to_git(policy: &Policy, line: &str) -> Option<String> {
    let name = line.strip_prefix("error: ")?.rsplit_once(": ")?.0;
    let reason = rule_against_tracked(policy, name)?;
    Some(format!(
        "Git cannot read a tracked file. {}. The file is unharmed, though git lists it as modified. You may go on \
         without it: name the other files, as in `git add FILE…` or `git diff -- FILE…`, and commit without -a.",
        reason.trim_end_matches('.')
    ))
}

/// What a rule has against reading the file that git calls by this name.
fn rule_against_tracked(policy: &Policy, name: &str) -> Option<String> {
    let top = policy.workspace().ancestors().find(|folder| folder.join(".git").exists())?;
    policy.rule_against_reading(&top.join(name))
}

/// Whether `path` is the program that printed the line, as in `/bin/rm: cannot remove`.
fn is_program(path: &Path, line: &str) -> bool {
    path.is_file()
        && line.split_once(':').is_some_and(|(first, _)| path.file_name() == Path::new(first).file_name())
}

fn write_denial(policy: &Policy, path: Option<PathBuf>) -> String {
    if policy.mode() == Mode::ReadOnly {
        return "This session is read-only; --permissions workspace allows changes.".into();
    }
    let inside = |path: &Path| policy.roots().any(|root| path.starts_with(root));
    match path {
        Some(path) if inside(&path) && policy.is_protected(&path) => protected(&path),
        Some(path) if policy.protected_paths().any(|top| path.starts_with(top)) => protected(&path),
        Some(path) if !inside(&path) => match policy.may_write(&path) {
            Access::Deny(reason) => reason,
            _ => crate::policy::outside_reason(&path),
        },
        _ => {
            "The sandbox allows writing only in the workspace and /tmp; --allow-write DIR adds a folder, and \
              --permissions full lifts all limits."
                .into()
        }
    }
}

fn protected(path: &Path) -> String {
    let hint = if path.ends_with(".git/config") {
        " `git -c NAME=VALUE …` sets a value for one command."
    } else {
        ""
    };
    format!("{} is protected from change: {PROTECTED}.{hint}", path.display())
}
