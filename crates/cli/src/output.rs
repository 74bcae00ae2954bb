//! Writes to standard output and standard error, and makes text from models, tools and files safe for a terminal.

use std::io::{self, IsTerminal, Write};

use console::StyledObject;
use tracing::Level;

use crate::logging::message_as_json;

/// A place on the terminal that shows lines which stay, and below them one status line that changes.
pub trait Surface: Send + Sync {
    /// Adds a line that stays.
    fn print_line(&self, line: &str);
    /// Sets the status line.
    fn set_status(&self, status: String);
    /// Takes the status line off the screen, until it is next set.
    fn clear_status(&self);
}

/// Styles text for standard error, if that is a terminal that wants colour.
pub fn paint<T>(text: T) -> StyledObject<T> {
    console::style(text).for_stderr()
}

/// Escapes every character that could steer a terminal or reorder what it shows. Newlines and tabs stay.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        if (character.is_control() && !matches!(character, '\n' | '\t')) || is_bidi_control(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Whether the character changes the order in which a terminal shows the text after it.
pub fn is_bidi_control(character: char) -> bool {
    matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Returns the start of the text as one printable line, at most `width` columns wide.
pub fn one_line(text: &str, width: usize) -> String {
    let start = &text[..text.floor_char_boundary(width * 16)];
    let words: Vec<&str> = start.split_whitespace().collect();
    console::truncate_str(&printable(&words.join(" ")), width, "…").into_owned()
}

/// Prints one of the command's own messages on standard error.
pub fn to_stderr(line: &str) {
    print_message(Level::INFO, "", line);
}

pub fn warn(text: &str) {
    print_message(Level::WARN, &format!("{} ", paint("warning:").yellow().bold()), &printable(text));
}

pub fn print_error(text: &str) {
    print_message(Level::ERROR, &format!("{} ", paint("error:").red().bold()), &printable(text));
}

fn print_message(level: Level, label: &str, text: &str) {
    let line = message_as_json(level, text).unwrap_or_else(|| format!("{label}{text}"));
    write_stderr(&(line + "\n"));
}

/// Writes exactly this text to standard error.
pub fn write_stderr(text: &str) {
    // A closed or full standard error must not end a task, and there is nowhere else to report it.
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Prints a line on standard output. It is not an error if the reader has left, as `head` does.
pub fn to_stdout(line: &str) -> io::Result<()> {
    match writeln!(io::stdout(), "{line}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.map_err(|error| io::Error::new(error.kind(), format!("standard output: {error}"))),
    }
}

/// Prints untrusted text: escaped for a terminal, and unchanged for a pipe or a file.
pub fn text_to_stdout(text: &str) -> io::Result<()> {
    if io::stdout().is_terminal() { to_stdout(&printable(text)) } else { to_stdout(text) }
}

pub fn json_to_stdout(value: &impl serde::Serialize) -> io::Result<()> {
    to_stdout(&serde_json::to_string(value)?)
}

/// A number with its noun, as in `1 step` or `2 steps`.
pub fn counted(count: impl Into<u64>, noun: &str) -> String {
    let count = count.into();
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn elapsed(milliseconds: u64) -> String {
    match milliseconds {
        0..1000 => format!("{milliseconds} ms"),
        1000..60_000 => format!("{:.1} s", milliseconds as f64 / 1000.0),
        _ => format!("{} min {} s", milliseconds / 60_000, milliseconds / 1000 % 60),
    }
}

pub fn dollars(usd: Option<f64>) -> String {
    match usd {
        Some(usd) if usd >= 1.0 || usd == 0.0 => format!("${usd:.2}"),
        Some(usd) => format!("${usd:.4}"),
        None => "unknown".to_owned(),
    }
}

/// Prints rows in aligned columns.
pub fn print_table<const N: usize>(rows: &[[String; N]]) -> io::Result<()> {
    let width = |column: usize| rows.iter().map(|row| console::measure_text_width(&row[column])).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    rows.iter().try_for_each(|row| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| console::pad_str(cell, width, console::Alignment::Left, None));
        to_stdout(cells.collect::<Vec<_>>().join("  ").trim_end())
    })
}

/// Colours a line of a unified diff by its first character.
pub fn paint_diff_line(line: &str) -> String {
    match line.as_bytes().first() {
        Some(b'+') => paint(line).green(),
        Some(b'-') => paint(line).red(),
        _ => paint(line),
    }
    .to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_are_escaped_and_layout_is_kept() {
        assert_eq!(printable("a\r\n\tb\x1b[2J\r\u{202e}"), "a\n\tb\\u{1b}[2J\\r\\u{202e}");
    }

    #[test]
    fn one_line_joins_words_and_counts_columns() {
        assert_eq!(one_line(" a\n\n b ", 10), "a b");
        assert_eq!(one_line("日本語日本語", 5), "日本…");
    }
}
