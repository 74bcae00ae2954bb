//! Masks the lines that only denied files hold, so that no copy shows them: a clone, an archive or a second work tree.

use std::collections::BTreeSet;

use aho_corasick::AhoCorasick;
use bowline_formats::text_of;
use bowline_sandbox::{HostGit, Version};

use crate::policy::{Policy, holds_secrets};

/// The most lines that a session masks. It leaves room for the secrets that are found later.
const MAX_LINES: usize = 10_000;
/// A shorter line would be found in any text, unless it looks like a password.
const MIN_LINE_BYTES: usize = 8;
/// A longer line is masked in pieces, since a tool may show only a part of it.
const PIECE_CHARS: usize = 100;
/// How much of the other tracked files is searched for the same lines, and how large each may be.
const MAX_OPEN_BYTES: u64 = 32 << 20;
const MAX_OPEN_FILE_BYTES: u64 = 1 << 20;

impl Policy {
    /// Returns how many lines it has added to the `masked` ones.
    pub(super) fn mask_lines(&self, git: &HostGit, versions: &[Version], masked: usize) -> usize {
        if versions.is_empty() {
            return 0;
        }
        let (of_secrets, others): (Vec<_>, Vec<_>) = versions.iter().partition(|it| holds_secrets(&it.path));
        let read = |versions: Vec<&Version>| {
            let ids: Vec<_> = versions.iter().map(|version| version.id.as_str()).collect();
            git.blobs(&ids).iter().filter_map(|bytes| text_of(bytes)).collect::<Vec<_>>()
        };
        let mut texts = read(of_secrets);
        texts.iter().for_each(|text| self.secrets.learn_file(text));
        texts.extend(read(others));
        // One large table of data must not use up the limit before a small file of passwords is reached.
        texts.sort_by_key(String::len);
        let mut seen = BTreeSet::new();
        let pieces = texts.iter().flat_map(|text| text.lines()).flat_map(pieces);
        let lines: Vec<_> =
            pieces.filter(|piece| seen.insert(piece.clone())).take(MAX_LINES - masked).collect();
        let open = self.found_in_open_files(git, &lines);
        let closed = lines.into_iter().enumerate().filter(|(index, _)| !open.contains(index));
        let closed: Vec<_> = closed.map(|(_, line)| line).collect();
        let count = closed.len();
        let (long, short): (Vec<_>, Vec<_>) =
            closed.into_iter().partition(|line| line.len() >= MIN_LINE_BYTES);
        self.secrets.learn_values(long);
        self.secrets.learn_variables(short.into_iter().map(|line| ("PASSWORD".to_owned(), line)));
        count
    }

    /// The indexes of the lines that a readable tracked file holds too, such as `import os`.
    fn found_in_open_files(&self, git: &HostGit, lines: &[String]) -> BTreeSet<usize> {
        let mut found = BTreeSet::new();
        let Some(matcher) = AhoCorasick::new(lines).ok().filter(|_| !lines.is_empty()) else { return found };
        let mut bytes_left = MAX_OPEN_BYTES;
        for Version { path, .. } in git.staged_versions(&[]) {
            let file =
                path.symlink_metadata().ok().filter(|it| it.is_file() && it.len() <= MAX_OPEN_FILE_BYTES);
            let Some(file) = file.filter(|_| self.rule_against_reading(&path).is_none()) else { continue };
            let Some(rest) = bytes_left.checked_sub(file.len()) else { break };
            bytes_left = rest;
            // The lines of a file that cannot be read stay masked.
            let content = std::fs::read(&path).unwrap_or_default();
            found.extend(matcher.find_overlapping_iter(&content).map(|it| it.pattern().as_usize()));
        }
        found
    }
}

fn pieces(line: &str) -> Vec<String> {
    let letters: Vec<_> = line.trim().chars().collect();
    let count = (letters.len() / PIECE_CHARS).max(1);
    let pieces = letters.chunks(letters.len().div_ceil(count).max(1)).map(String::from_iter);
    let could_be_password =
        |piece: &str| piece.contains(char::is_numeric) && piece.chars().all(char::is_alphanumeric);
    let is_telling = |piece: &String| {
        (piece.len() >= MIN_LINE_BYTES && piece.contains(char::is_alphanumeric)) || could_be_password(piece)
    };
    pieces.filter(is_telling).collect()
}
