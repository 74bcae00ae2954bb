//! Turning a handler's command into a program to start.

use std::path::Path;

use bowline_tools::{Program, interpreter};

use crate::quoting::rewrite;
use crate::{Plugin, read_text};

/// Linux passes at most 128 KiB in one argument.
const MAX_INLINE_SCRIPT_BYTES: usize = 127 << 10;

pub(super) fn of_line(plugin: &Plugin, line: &str, shell: Option<&str>) -> Program {
    let line = for_shell(plugin, line);
    let mended = plain_words(plugin, &line).and_then(|words| from_windows(plugin, &words));
    plugin.program(
        mended.unwrap_or_else(|| [shell.unwrap_or(interpreter()), "-c", "--", &line].map(Into::into).into()),
    )
}

pub(super) fn of_words(plugin: &Plugin, path: &str, args: &[String]) -> Program {
    let words: Vec<_> = [path]
        .into_iter()
        .chain(args.iter().map(String::as_str))
        .map(|word| plugin.substitute(word))
        .collect();
    // The shell reads none of the words. It is there to run a script that has no `#!` line.
    let direct = || [&[interpreter(), "-c", r#"exec -- "$0" "$@""#].map(String::from), &words[..]].concat();
    plugin.program(from_windows(plugin, &words).unwrap_or_else(direct))
}

/// Makes each `${CLAUDE_…}` stand for its value as one word, however it is quoted. A value that a
/// shell could misread is never written into the line.
fn for_shell(plugin: &Plugin, line: &str) -> String {
    let known = plugin.environment();
    rewrite(line, |rest, quoting| {
        let (name, after) = rest.strip_prefix('{')?.split_once('}')?;
        let (_, value) = known.iter().find(|(known, _)| known == name)?;
        let is_plain = value.chars().all(|letter| letter.is_alphanumeric() || "/._-@".contains(letter));
        Some((if is_plain && !value.is_empty() { value.clone() } else { quoting.reference(name) }, after))
    })
}

/// The line's words, if it is one command that needs nothing else of a shell.
fn plain_words(plugin: &Plugin, line: &str) -> Option<Vec<String>> {
    let line = line.replace("$CLAUDE_PROJECT_DIR", "${CLAUDE_PROJECT_DIR}");
    let line = line.replace("$CLAUDE_PLUGIN_ROOT", "${CLAUDE_PLUGIN_ROOT}");
    let rest = plugin
        .environment()
        .iter()
        .fold(line.clone(), |rest, (name, _)| rest.replace(&format!("${{{name}}}"), ""));
    let words =
        shlex::split(&line).filter(|_| !rest.contains(|letter| "$`;&|<>()*?~{\n".contains(letter)))?;
    Some(words.iter().map(|word| plugin.substitute(word)).collect())
}

/// Another way to run a script whose line ends or byte order mark the kernel or a shell would trip over.
fn from_windows(plugin: &Plugin, words: &[String]) -> Option<Vec<String>> {
    let is_shell = |word: &str| ["sh", "bash"].iter().any(|shell| Path::new(word).ends_with(shell));
    let words = match words {
        [shell, rest @ ..] if is_shell(shell) => rest,
        [script, ..] if script.contains('/') => words,
        _ => return None,
    };
    let script = plugin.workspace.join(words.first()?);
    let text = read_text(&script).ok().filter(|text| text.len() <= MAX_INLINE_SCRIPT_BYTES)?;
    let raw = std::fs::read(&script).ok()?;
    let first_line = text.lines().next()?;
    if raw.starts_with(format!("{first_line}\n").as_bytes()) || raw == first_line.as_bytes() {
        return None;
    }
    let named: Vec<_> =
        first_line.strip_prefix("#!").unwrap_or("sh").split_whitespace().map(String::from).collect();
    let start = if named.iter().any(|word| is_shell(word)) {
        let flags = named.into_iter().skip_while(|word| !is_shell(word)).skip(1);
        [interpreter().to_owned()].into_iter().chain(flags).chain(["-c".to_owned(), text]).collect()
    } else {
        named
    };
    Some([&start[..], words].concat())
}
