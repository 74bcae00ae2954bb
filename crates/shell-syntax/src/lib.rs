//! Reads shell scripts without running them.
//!
//! [`Script::parse`] finds every [`SimpleCommand`] of a script, also inside pipelines, lists, subshells,
//! substitutions and here-documents. [`Script::quoting_at`] gives the [`Quoting`] at a position. It does
//! not look into the arguments of a program such as `sh -c` or `env`, but [`is_shell`] and [`is_wrapper`] name those.
//!
//! ```
//! use bowline_shell_syntax::{Quoting, Script};
//!
//! let script = Script::parse(r#"2>/dev/null sh 'my check.sh' && echo "$(date)""#);
//! assert!(script.is_exact);
//! assert_eq!(script.commands[0].words, ["sh", "my check.sh"]);
//! assert_eq!(script.commands[1].words, ["date"]);
//! assert_eq!(script.quoting_at(16), Some(Quoting::Single));
//! ```
//!
//! Parsing never fails. If a script has a syntax error, uses syntax that the grammar lacks or exceeds a
//! limit, [`Script::is_exact`] is false and commands may be missing. A caller that guards something must then
//! assume the worst, for example by also parsing each of the script's [`fragments`].
//!
//! Internal to Bowline: only the `bowline` crate has a stable API.

mod command;
mod grammar;
mod programs;
mod reader;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use command::{Redirection, SimpleCommand};
pub use programs::{is_shell, is_wrapper, program_name};

/// The longest script that is parsed. Linux passes no more than this to `sh -c`.
pub const MAX_BYTES: usize = 128 << 10;
/// How deeply subshells, substitutions, expansions and quotes may nest.
pub const MAX_DEPTH: usize = 64;
/// The most `|` characters in a script. After a syntax error, the grammar's time and memory grow with the
/// square of a pipeline's length.
pub const MAX_PIPES: usize = 1024;

/// The characters that can end a command.
pub const OPERATORS: [char; 7] = [';', '&', '|', '(', ')', '`', '\n'];

/// A parsed script.
#[derive(Debug)]
pub struct Script<'a> {
    /// The commands in the order in which they start, so a substitution comes before the command that holds it.
    pub commands: Vec<SimpleCommand<'a>>,
    /// Whether the whole script was understood.
    pub is_exact: bool,
    source: &'a str,
    /// The offset after each operator or line break that ends a command.
    boundaries: Vec<usize>,
    /// The quoting of parts of the script, or `None` for a comment. A part comes after those that contain it.
    regions: Vec<(Range<usize>, Option<Quoting>)>,
}

/// How a shell reads one position in a script.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quoting {
    /// Outside quotes, where the value of a variable is split into words and matched against file names.
    Bare,
    /// Inside double quotes, or in the body of a here-document that expands variables.
    Double,
    /// Inside single quotes.
    Single,
    /// Inside `$(( ))` or `(( ))`, where the value of a variable is evaluated as an expression.
    Arithmetic,
    /// In the body of a here-document with a quoted delimiter, which reaches the command unchanged.
    Verbatim,
}

impl<'a> Script<'a> {
    /// Parses `source` as Bash, whose syntax includes that of `sh`.
    pub fn parse(source: &'a str) -> Self {
        reader::read(source)
    }

    /// The quoting at a byte offset, or `None` in a comment and after a backslash that escapes the character.
    pub fn quoting_at(&self, offset: usize) -> Option<Quoting> {
        let innermost = self.regions.iter().rfind(|(range, _)| range.contains(&offset));
        let quoting = innermost.map_or(Some(Quoting::Bare), |(_, quoting)| *quoting)?;
        let before = self.source.as_bytes().get(..offset)?;
        let backslashes = before.iter().rev().take_while(|byte| **byte == b'\\').count();
        let is_escaped = backslashes % 2 == 1 && quoting != Quoting::Single;
        (!is_escaped).then_some(quoting)
    }

    /// The script as it is written, cut after each operator that ends a command. Unlike
    /// [`Self::commands`], the segments include keywords and the operators themselves.
    pub fn segments(&self) -> impl Iterator<Item = &'a str> {
        let starts = [0].into_iter().chain(self.boundaries.iter().copied());
        let ends = self.boundaries.iter().copied().chain([self.source.len()]);
        starts.zip(ends).map(|(start, end)| &self.source[start..end])
    }
}

/// Cuts `source` at each of the [`OPERATORS`], whether it is quoted or not. Every command starts one of the
/// fragments, however the rest of the script is meant to be read. Some fragments are not commands at all.
pub fn fragments(source: &str) -> impl Iterator<Item = &str> {
    source.split(OPERATORS).filter(|fragment| !fragment.trim().is_empty())
}
