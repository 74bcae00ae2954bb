//! Lays a page out as Markdown, in which no text can become a link, an image or markup.

use super::{Block, Page};
use crate::output::printable;

/// Tells a report from a file of the person's.
pub const MARKER: &str = "<!-- Written by Bowline -->";

pub fn render(page: &Page) -> String {
    let title = format!("{MARKER}\n# {} {}", if page.has_passed { "✅" } else { "❌" }, escape(&page.title));
    [title].into_iter().chain(page.blocks.iter().map(block_text)).collect::<Vec<_>>().join("\n\n") + "\n"
}

/// One line. Only the signs that could mean something where they stand are escaped, so that the file stays easy to read.
fn escape(text: &str) -> String {
    let line = printable(text).split_whitespace().collect::<Vec<_>>().join(" ");
    let mut escaped = String::new();
    for (at, letter) in line.char_indices() {
        let (before, after) = (&line[..at], &line[at + letter.len_utf8()..]);
        let is_inside_word =
            before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric);
        let is_markup = match letter {
            '\\' | '`' | '*' | '[' | ']' | '<' | '>' | '|' | '~' | '&' | '$' | '@' | '#' => true,
            '_' => !is_inside_word,
            '-' | '+' | '=' => before.is_empty(),
            '.' | ')' => before.bytes().all(|byte| byte.is_ascii_digit()) || before.ends_with("www"),
            ':' => after.starts_with("//"),
            _ => false,
        };
        escaped.extend(is_markup.then_some('\\').into_iter().chain([letter]));
    }
    escaped
}

fn fenced(language: &str, text: &str) -> String {
    let longest_run = text.split(|letter| letter != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", printable(text).trim_end())
}

fn block_text(block: &Block) -> String {
    match block {
        Block::Heading(text) => format!("## {}", escape(text)),
        Block::Paragraph(text) => escape(text),
        Block::Verbatim(text) => fenced("text", text),
        Block::List(items) => {
            items.iter().map(|item| format!("- {}", escape(item))).collect::<Vec<_>>().join("\n")
        }
        Block::Table(rows) => {
            let row = |cells: &Vec<String>| {
                format!("| {} |", cells.iter().map(|cell| escape(cell)).collect::<Vec<_>>().join(" | "))
            };
            let mut lines: Vec<String> = rows.iter().map(row).collect();
            lines.insert(lines.len().min(1), format!("|{}", "---|".repeat(rows.first().map_or(1, Vec::len))));
            lines.join("\n")
        }
        Block::Diff { title, text } => format!("### {}\n\n{}", escape(title), fenced("diff", text)),
    }
}
