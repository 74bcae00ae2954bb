//! Cuts from a command's output the parts of git's patches and searches that show a closed file.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::Policy;

const LEFT_OUT: &str = "[left out: a rule closes this file]";
/// How far into a line of a search its file's name may reach.
const MAX_NAME_BYTES: usize = 400;

impl Policy {
    /// The output of `script`, without what git has printed of closed files.
    pub(crate) fn without_closed_history(&self, script: &str, output: String) -> String {
        let history = self.history.lock();
        if history.names.is_empty() {
            return output;
        }
        let is_by_word = script.contains("--word-diff") || script.contains("--color-words");
        cut(&output, &history.names, is_by_word)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Outside,
    /// Between the first line of a file's patch and its first hunk.
    Header {
        is_closed: bool,
    },
    ClosedHunks,
}

/// In a patch `is_by_word`, a hunk's lines have no sign before them, so only the next file or commit ends it.
fn cut(output: &str, names: &BTreeSet<PathBuf>, is_by_word: bool) -> String {
    let mut kept = String::with_capacity(output.len());
    let mut place = Place::Outside;
    // The width of the lines that `git log --graph` draws.
    let mut margin = 0;
    for line in output.split_inclusive('\n') {
        let plain = without_colours(line);
        let text = plain.trim_start_matches(['|', ' ']);
        // In a hunk, a space before it marks a line of the file.
        if text.starts_with("diff --") && (place != Place::ClosedHunks || plain.len() - text.len() == margin)
        {
            margin = plain.len() - text.len();
            place = Place::Header { is_closed: false };
        }
        let body = plain.get(margin..).unwrap_or_default();
        match place {
            Place::Header { is_closed: true } if body.starts_with("@@") => {
                kept.extend([LEFT_OUT, "\n"]);
                place = Place::ClosedHunks;
                continue;
            }
            Place::Header { .. } if body.starts_with("@@") => place = Place::Outside,
            Place::Header { .. } if names_closed_file(body, names) => {
                place = Place::Header { is_closed: true }
            }
            Place::ClosedHunks if is_by_word && !body.starts_with("commit ") => continue,
            Place::ClosedHunks
                if body.starts_with([' ', '+', '-', '@', '\\']) && !plain[..margin].contains('*') =>
            {
                continue;
            }
            Place::ClosedHunks => place = Place::Outside,
            Place::Header { .. } | Place::Outside => {}
        }
        match end_of_closed_name(&plain, names) {
            Some(end) => kept.extend([&plain[..end], ": ", LEFT_OUT, "\n"]),
            None => kept.push_str(line),
        }
    }
    kept
}

fn without_colours(line: &str) -> Cow<'_, str> {
    static COLOUR: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\x1b\[[0-9;]*m").ok());
    COLOUR.as_ref().map_or(line.into(), |colour| colour.replace_all(line, ""))
}

/// Whether this is a line such as `+++ b/PATH`, with any prefix or none, for a closed file.
fn names_closed_file(line: &str, names: &BTreeSet<PathBuf>) -> bool {
    let Some(name) = line.strip_prefix("--- ").or_else(|| line.strip_prefix("+++ ")) else { return false };
    let name = unquoted(name.trim_end_matches(['\t', '\r', '\n']));
    let without_prefix = name.split_once('/').filter(|(prefix, _)| prefix.len() == 1).map(|(_, rest)| rest);
    without_prefix.into_iter().chain([&*name]).any(|name| names.contains(Path::new(name)))
}

/// Where the file's name ends, in a line of `git grep` such as `HEAD:PATH:text` or `PATH-7-text`.
fn end_of_closed_name(line: &str, names: &BTreeSet<PathBuf>) -> Option<usize> {
    let head = &line[..line.floor_char_boundary(MAX_NAME_BYTES)];
    let after_revision = head.find(':').map(|colon| colon + 1);
    [0].into_iter().chain(after_revision).find_map(|start| {
        let mut ends = head[start..].match_indices([':', '-', '=', '\0']).map(|(at, _)| start + at);
        ends.find(|&end| names.contains(Path::new(&*unquoted(&head[start..end]))))
    })
}

/// Undoes the quoting that git gives a name with unusual characters, as in `"caf\303\251"`.
fn unquoted(name: &str) -> Cow<'_, str> {
    let Some(inside) = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else {
        return name.into();
    };
    let mut bytes = Vec::new();
    let mut rest = inside.as_bytes();
    while let Some((&first, after)) = rest.split_first() {
        let octal =
            after.get(..3).and_then(|digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 8).ok());
        let (byte, length) = match (first, octal, after.first()) {
            (b'\\', Some(byte), _) => (byte, 4),
            (b'\\', None, Some(b't')) => (b'\t', 2),
            (b'\\', None, Some(b'n')) => (b'\n', 2),
            (b'\\', None, Some(&escaped)) => (escaped, 2),
            _ => (first, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
    String::from_utf8_lossy(&bytes).into_owned().into()
}
