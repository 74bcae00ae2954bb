//! Matches the pattern of a `Bash(…)` rule against a script.

use bowline_shell_syntax::{Script, SimpleCommand, fragments, is_shell, is_wrapper};

/// Programs besides shells that run an argument as a script.
const RUN_SCRIPTS: [&str; 4] = ["env", "eval", "flock", "watch"];
/// Options of git that take a value and come before its subcommand.
const GIT_OPTIONS: [&str; 5] = ["-C", "-c", "--git-dir", "--namespace", "--work-tree"];
/// How deeply scripts within scripts are read. Deeper ones count as a match.
const MAX_NESTING: usize = 4;
/// How far into a wrapper's arguments the command may start.
const MAX_WRAPPER_WORDS: usize = 32;

/// Whether any command that the script plainly runs matches. This is for deny and ask rules and the `if` of
/// hooks, so it errs towards yes.
pub fn may_run(script: &str, pattern: &str) -> bool {
    matches(pattern, script.trim()) || nested_may_run(script, pattern, MAX_NESTING)
}

fn nested_may_run(source: &str, pattern: &str, nesting_left: usize) -> bool {
    let any_matches =
        |script: &Script<'_>| script.commands.iter().any(|it| command_may_run(it, pattern, nesting_left));
    let script = Script::parse(source);
    any_matches(&script)
        || (!script.is_exact && fragments(source).any(|part| any_matches(&Script::parse(part))))
}

fn command_may_run(command: &SimpleCommand<'_>, pattern: &str, nesting_left: usize) -> bool {
    let words = &command.words;
    let is_wrapped = words.first().is_some_and(|first| is_wrapper(program(first)));
    let starts = 0..words.len().min(if is_wrapped { MAX_WRAPPER_WORDS } else { 1 });
    starts.map(|start| &words[start..]).any(|words| {
        let name = program(&words[0]);
        let arguments = &words[1..];
        let line = |arguments: &[String]| [&[name.to_owned()], arguments].concat().join(" ");
        let inputs = command
            .redirections
            .iter()
            .filter(|it| it.operator.starts_with("<<"))
            .map(|it| it.target.clone());
        let mut scripts =
            arguments.iter().cloned().chain(inputs).chain((name == "eval").then(|| arguments.join(" ")));
        matches(pattern, &words.join(" "))
            || matches(pattern, &line(arguments))
            || (name == "git" && matches(pattern, &line(from_git_subcommand(arguments))))
            || ((is_shell(name) || RUN_SCRIPTS.contains(&name))
                && scripts
                    .any(|script| nesting_left == 0 || nested_may_run(&script, pattern, nesting_left - 1)))
    })
}

fn program(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

fn from_git_subcommand(mut arguments: &[String]) -> &[String] {
    while let Some(option) = arguments.first().filter(|word| word.starts_with('-')) {
        let length = if GIT_OPTIONS.contains(&option.as_str()) { 2 } else { 1 };
        arguments = arguments.get(length..).unwrap_or_default();
    }
    arguments
}

/// Whether every command of the script matches one of the patterns, and it does nothing else. This is for
/// allow rules, so it errs towards no.
pub(super) fn runs_only(source: &str, patterns: &[&str]) -> bool {
    let script = Script::parse(source);
    let is_allowed = |command: &SimpleCommand<'_>| {
        let writes_no_file = command.redirections.iter().all(|redirection| {
            let joins_streams = redirection.operator == ">&" && redirection.target.parse::<u8>().is_ok();
            joins_streams || redirection.target == "/dev/null" || !redirection.operator.contains('>')
        });
        let line = command.words.join(" ");
        command.assignments.is_empty()
            && writes_no_file
            && patterns.iter().any(|pattern| matches(pattern, &line))
    };
    patterns.iter().any(|pattern| *pattern == source.trim())
        || (script.is_exact && !script.commands.is_empty() && script.commands.iter().all(is_allowed))
}

/// A pattern that ends in ` *` or `:*` matches its start alone too, but not as part of a longer word.
pub(super) fn matches(pattern: &str, line: &str) -> bool {
    match pattern.strip_suffix(":*").or_else(|| pattern.strip_suffix(" *")) {
        Some(start) => matches_wildcards(start, line) || matches_wildcards(&format!("{start} *"), line),
        None => matches_wildcards(pattern, line),
    }
}

/// Matches the whole text, with `*` standing for any run of characters.
pub(super) fn matches_wildcards(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inside = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    inside
        .and_then(|inside| middle.split('*').try_fold(inside, |left, part| Some(left.split_once(part)?.1)))
        .is_some()
}
