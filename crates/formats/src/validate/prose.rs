//! Validates Markdown, plain text and the text of HTML pages.

use bowline_core::Issue;

use super::{Delivery, Issues, Options, edits, html, lost_rows, placeholders, text_with_lf};
use crate::document::{Content, Heading, Layout};

pub(super) const EXTENSIONS: [&str; 7] = ["md", "markdown", "txt", "rst", "adoc", "html", "htm"];

pub(super) fn check(file: &Delivery, options: &Options, issues: &mut Issues) -> Result<(), Issue> {
    let content = read(file.extension, file.bytes)?;
    placeholders::refuse_stub(&content.text)?;
    let original = file.original.and_then(|bytes| read(file.extension, bytes).ok());
    let faults = |content: &Content| placeholders::find(content, file.path);
    let found = faults(&content);
    let fields_left = placeholders::count_fields(&found);
    issues.add_new(found, || {
        let original = original.as_ref()?;
        let old = faults(original);
        let is_filled_in = placeholders::may_be_filled_in(&original.text, &content.text);
        Some(if is_filled_in { placeholders::excusable(old, fields_left, options) } else { old })
    });
    if let Some(original) = &original {
        issues.extend(lost_rows::find_in_text(&original.text, &content.text));
        issues.extend(edits::outside_edits(original, &content, options));
    }
    Ok(())
}

pub(super) fn read(extension: &str, bytes: &[u8]) -> Result<Content, Issue> {
    let text = text_with_lf(bytes)?;
    if extension.starts_with("htm") {
        return Ok(html::read(&text));
    }
    let mut content = Content::new(Layout::Unlabelled);
    content.headings = markdown_headings(&text);
    content.text = text.into_owned();
    Ok(content)
}

/// The lines that are not in a fenced block of code, each with its offset.
pub(super) fn lines_outside_code(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut offset = 0;
    let mut open_fence = None;
    text.split_inclusive('\n').filter_map(move |line| {
        let start = offset;
        offset += line.len();
        let trimmed = line.trim_start();
        let fence = ['`', '~'].map(|mark| &trimmed[..trimmed.len() - trimmed.trim_start_matches(mark).len()]);
        match (open_fence, fence.into_iter().find(|fence| fence.len() >= 3)) {
            (None, None) => return Some((start, line.trim_end())),
            (None, fence) => open_fence = fence,
            (Some(open), Some(fence)) if fence.starts_with(open) => open_fence = None,
            (Some(_), _) => {}
        }
        None
    })
}

fn markdown_headings(text: &str) -> Vec<Heading> {
    let mut headings = Vec::new();
    let mut above = (0, "");
    for (offset, line) in lines_outside_code(text) {
        let title = line.trim_start_matches('#');
        let level = (line.len() - title.len()) as u32;
        let is_underline = |mark| line.len() >= 3 && line.chars().all(|it| it == mark) && !above.1.is_empty();
        if (1..=6).contains(&level) && title.starts_with(' ') {
            headings.push(Heading { level, title: title.trim_matches([' ', '#']).into(), offset });
        } else if is_underline('=') || is_underline('-') {
            let level = if is_underline('=') { 1 } else { 2 };
            headings.push(Heading { level, title: above.1.trim().into(), offset: above.0 });
        }
        above = (offset, if level > 0 { "" } else { line });
    }
    headings
}
