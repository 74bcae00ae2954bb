//! Sends a correction back to a client, through that client's own way of going on with its last conversation.
//!
//! The client is started again with the person's options and without their prompt, and reads the correction from
//! standard input. An interactive client is not started again, since its person has just ended it.

use std::ffi::OsString;

use tokio::process::Command;

use super::Client;
use super::launch::Launch;
use crate::verify::Program;

/// The options that take no value. Any other is taken to have one, so a word after it is never mistaken for the prompt.
const CLAUDE_SWITCHES: &[&str] = &[
    "-p",
    "--print",
    "-cp",
    "-pc",
    "-c",
    "--continue",
    "--verbose",
    "--bare",
    "--restricted",
    "--dangerously-skip-permissions",
    "--allow-dangerously-skip-permissions",
    "--strict-mcp-config",
    "--include-partial-messages",
    "--include-hook-events",
    "--disable-slash-commands",
    "--fork-session",
    "--ide",
    "--chrome",
    "--no-chrome",
    "--brief",
    "--safe-mode",
    "--forward-subagent-text",
    "--exclude-dynamic-system-prompt-sections",
    "--replay-user-messages",
];
const CODEX_SWITCHES: &[&str] = &[
    "--json",
    "--last",
    "--all",
    "--full-auto",
    "--skip-git-repo-check",
    "--dangerously-bypass-approvals-and-sandbox",
    "--yolo",
    "--ignore-user-config",
    "--ignore-rules",
    "--search",
    "--strict-config",
    "--approve-for-me",
    "--trust",
    "--dangerously-bypass-hook-trust",
];
const OPENCODE_SWITCHES: &[&str] = &[
    "-c",
    "--continue",
    "--fork",
    "--share",
    "--thinking",
    "--print-logs",
    "--auto",
    "--dangerously-skip-permissions",
];
const PI_SWITCHES: &[&str] = &[
    "-p",
    "--print",
    "-c",
    "--continue",
    "--verbose",
    "--offline",
    "--no-tools",
    "-nt",
    "--no-builtin-tools",
    "-nbt",
    "--no-extensions",
    "-ne",
    "--no-skills",
    "-ns",
    "--no-prompt-templates",
    "-np",
    "--no-themes",
    "--no-context-files",
    "-nc",
    "--approve",
    "-a",
    "--no-approve",
    "-na",
    "--no-mcp",
];
/// The options that take every word up to the next option.
const CLAUDE_LISTS: &[&str] = &[
    "--allowedTools",
    "--allowed-tools",
    "--disallowedTools",
    "--disallowed-tools",
    "--tools",
    "--add-dir",
    "--mcp-config",
    "--betas",
    "--file",
];

pub struct Corrected {
    launch: Launch,
    /// The arguments with which the client goes on, if it can.
    continuing: Option<Vec<OsString>>,
}

impl Corrected {
    pub fn new(client: Client, mut launch: Launch) -> Self {
        let continuing = match client {
            Client::Claude => claude(&mut launch),
            Client::Codex => codex(&launch),
            Client::Opencode => opencode(&launch),
            Client::Pi => pi(&launch),
        };
        Self { launch, continuing }
    }
}

impl Program for Corrected {
    fn command<'a>(&self, correction: Option<&'a str>) -> (Command, Option<&'a str>) {
        let args = correction.and(self.continuing.as_ref()).unwrap_or(&self.launch.args);
        (self.launch.command(args), correction)
    }

    fn takes_corrections(&self) -> bool {
        self.continuing.is_some()
    }
}

/// A command line, sorted into options with their values and the other words.
struct Words {
    options: Vec<Vec<OsString>>,
    operands: Vec<OsString>,
    /// How many options come before the first operand.
    leading: usize,
}

impl Words {
    fn of(args: &[OsString], switches: &[&str], lists: &[&str]) -> Self {
        let mut words = Self { options: Vec::new(), operands: Vec::new(), leading: 0 };
        let is_option = |word: &&OsString| {
            let bytes = word.as_encoded_bytes();
            bytes.len() > 1
                && bytes[0] == b'-'
                && !bytes.split(|byte| *byte == b'=').next().unwrap_or(bytes).contains(&b' ')
        };
        let mut rest = args.iter().peekable();
        while let Some(word) = rest.next() {
            if word == "--" {
                words.operands.extend(rest.by_ref().cloned());
            } else if is_option(&word) {
                let is_in = |names: &[&str]| names.iter().any(|name| word == name);
                let is_whole = is_in(switches) || word.as_encoded_bytes().contains(&b'=');
                let most = if is_in(lists) { usize::MAX } else { usize::from(!is_whole) };
                let values = std::iter::from_fn(|| rest.next_if(|next| !is_option(next))).take(most);
                words.options.push([word].into_iter().chain(values).cloned().collect());
                words.leading += usize::from(words.operands.is_empty());
            } else {
                words.operands.push(word.clone());
            }
        }
        words
    }

    fn has(&self, names: &[&str]) -> bool {
        self.options.iter().any(|option| is_named(option, names))
    }

    fn without(mut self, names: &[&str]) -> Self {
        self.leading -= self.options[..self.leading].iter().filter(|option| is_named(option, names)).count();
        self.options.retain(|option| !is_named(option, names));
        self
    }

    /// The options, with a subcommand in its old place among them, and more words at the end.
    fn join(&self, subcommand: Option<&str>, more: &[&str]) -> Vec<OsString> {
        let (before, after) = self.options.split_at(self.leading);
        [
            before.concat(),
            Vec::from_iter(subcommand.map(OsString::from)),
            after.concat(),
            more.iter().map(OsString::from).collect(),
        ]
        .concat()
    }
}

fn is_named(option: &[OsString], names: &[&str]) -> bool {
    option
        .first()
        .is_some_and(|word| names.iter().any(|name| word.to_string_lossy().split('=').next() == Some(name)))
}

/// A new conversation is given an id, so that the correction cannot reach another one in this folder.
fn claude(launch: &mut Launch) -> Option<Vec<OsString>> {
    const CHOOSING: [&str; 6] = ["-c", "--continue", "-r", "--resume", "--session-id", "--fork-session"];
    const BOTH: [&str; 2] = ["-cp", "-pc"];
    let words = Words::of(&launch.args, CLAUDE_SWITCHES, CLAUDE_LISTS);
    if !(words.has(&["-p", "--print"]) || words.has(&BOTH)) || words.has(&["--no-session-persistence"]) {
        return None;
    }
    let named =
        launch.option_uses(&["--session-id"]).pop().map(|given| given.value.to_string_lossy().into_owned());
    let goes_on_in_place = (words.has(&CHOOSING[..4]) || words.has(&BOTH)) && !words.has(&["--fork-session"]);
    let words = words.without(&["--input-format", "--replay-user-messages"]);
    if goes_on_in_place {
        return Some(words.join(None, &[]));
    }
    let id = named.unwrap_or_else(|| {
        let id = uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid().to_string();
        launch.insert(0, "--session-id", &id);
        id
    });
    Some(words.without(&CHOOSING).join(None, &["--resume", &id]))
}

fn codex(launch: &Launch) -> Option<Vec<OsString>> {
    let words = Words::of(&launch.args, CODEX_SWITCHES, &[]);
    let operands: Vec<_> = words.operands.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let session = match &operands.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        _ if words.has(&["--ephemeral"]) => return None,
        ["exec" | "e", "resume", id, ..] if !words.has(&["--last"]) => id,
        ["exec" | "e", "review", ..] => return None,
        ["exec" | "e", ..] => "--last",
        _ => return None,
    };
    Some(words.without(&["--last", "--all", "-i", "--image"]).join(Some("exec"), &["resume", session, "-"]))
}

fn opencode(launch: &Launch) -> Option<Vec<OsString>> {
    let mut words = Words::of(&launch.args, OPENCODE_SWITCHES, &["-f", "--file"]);
    words.operands.first().filter(|first| *first == "run")?;
    if words.has(&["--fork"]) {
        words = words.without(&["--fork", "-s", "--session"]);
    }
    let more: &[&str] = if words.has(&["-s", "--session"]) { &[] } else { &["--continue"] };
    Some(words.without(&["-c", "--continue", "--command", "--title", "-f", "--file"]).join(Some("run"), more))
}

fn pi(launch: &Launch) -> Option<Vec<OsString>> {
    let words = Words::of(&launch.args, PI_SWITCHES, &[]);
    let prints_json = launch.option_uses(&["--mode"]).iter().any(|given| given.value == "json");
    if !(words.has(&["-p", "--print"]) || prints_json) || words.has(&["--no-session"]) {
        return None;
    }
    let more: &[&str] = if words.has(&["--session", "--session-id"]) { &[] } else { &["--continue"] };
    Some(words.without(&["-c", "--continue", "--fork"]).join(None, more))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_goes_on_with_its_options_and_without_its_prompt() {
        for (client, given, continuing) in [
            (
                Client::Claude,
                "-p TASK --session-id 7 --add-dir a b --model=m",
                Some("-p --add-dir a b --model=m --resume 7"),
            ),
            (Client::Claude, "--resume 7 --print -- TASK", Some("--resume 7 --print")),
            (Client::Claude, "-cp TASK", Some("-cp")),
            (Client::Claude, "TASK", None),
            (Client::Codex, "-c a=b exec --json TASK -m m", Some("-c a=b exec --json -m m resume --last -")),
            (Client::Codex, "e resume 7 TASK", Some("exec resume 7 -")),
            (Client::Codex, "exec --ephemeral TASK", None),
            (Client::Opencode, "run TASK IN WORDS -m m", Some("run -m m --continue")),
            (Client::Opencode, "run -s 7 TASK", Some("run -s 7")),
            (Client::Pi, "--model m -p TASK", Some("--model m -p --continue")),
            (Client::Pi, "-p TASK --no-session", None),
        ] {
            let split = |line: &str| line.split(' ').map(OsString::from).collect::<Vec<_>>();
            let corrected = Corrected::new(client, Launch::new("client".into(), split(given)));
            assert_eq!(corrected.continuing, continuing.map(split), "{given}");
        }
    }
}
