//! The Read tool.

use std::io::{self, BufRead};
use std::ops::Range;
use std::path::Path;

use bowline_core::{Secrets, ToolError, ToolOutput};
use bowline_formats::Format;
use serde_json::json;

use super::call::{Action, Call, Definition};
use super::listing::{Listing, MAX_OUTPUT_BYTES};
use super::pdf_pages;
use super::seen::{self, Place};
use super::source::{self, Source};
use crate::{Access, images};

const DEFAULT_LINES: usize = 2000;
const MAX_LINE_BYTES: usize = 2000;
/// The limit for a line that is read on its own, with `limit` 1.
const MAX_SINGLE_LINE_BYTES: usize = MAX_OUTPUT_BYTES - 1024;
const MAX_FOLDER_ENTRIES: usize = 100_000;

pub(super) const TOOL: Definition = Definition {
    name: "Read",
    description: "Read a file as numbered lines. Also shows Office files and PDF as text, images, and \
                  folders. Paths may be relative to the workspace.",
    properties: || {
        json!({
            "file_path": {"type": "string"},
            "offset": {"type": "integer", "description": "First line, from 1"},
            "limit": {"type": "integer", "description": "Lines, default 2000"},
            "column": {"type": "integer", "description": "To go on in a cut line"},
            "pages": {"type": "string", "description": "PDF pages to look at, as 1-3"},
        })
    },
    required: &["file_path"],
    target: Call::file_path,
    action: Action::Read(read),
};

/// The part of a file that was asked for. `offset` and `column` count from 1.
struct Window {
    offset: usize,
    limit: usize,
    column: usize,
}

fn read(call: &Call, path: &Path) -> Result<ToolOutput, ToolError> {
    let window = Window {
        offset: call.input.positive("offset")?.unwrap_or(1),
        limit: call.input.positive("limit")?.unwrap_or(DEFAULT_LINES),
        column: call.input.positive("column")?.unwrap_or(1),
    };
    let pages = pdf_pages::chosen(call)?;
    // The version is taken first, so that a change during the read makes it stale.
    let version = seen::version(path).ok();
    let show = |text: &mut dyn BufRead, remark| {
        let (output, lines) = number_lines(text, &window, remark, call.policy.secrets())?;
        if let Some(version) = version {
            call.seen.record_read(path, version, lines);
        }
        io::Result::Ok(output)
    };
    let source =
        if path.is_dir() { list_folder(call, path) } else { source::open(call, path, pages.as_deref()) };
    let output = source.and_then(|source| match source {
        Source::Text(mut text, remark) => show(&mut text, remark),
        Source::Document(format, document) => {
            let remark = document.text.is_empty().then(|| "The document has no text.".into());
            let output = show(&mut document.text.as_bytes(), remark)?;
            let is_start = window.offset == 1 && window.column == 1;
            match &pages {
                Some(pages) if format == Format::Pdf => pdf_pages::add_pictures(call, path, pages, output),
                _ if is_start => pdf_pages::add_pictures(call, path, &document.unreadable_pages, output),
                _ => Ok(output),
            }
        }
        Source::Image(bytes, format) => images::show(bytes, format).map_err(io::Error::other),
        Source::Binary(kind) => {
            Ok(ToolOutput::text(format!("[A binary file: {kind}. Use Bash to look into it.]")))
        }
    });
    output.map_err(|error| call.cannot("read", path, error))
}

fn list_folder(call: &Call, path: &Path) -> io::Result<Source<'static>> {
    let mut names = Vec::new();
    let mut entries = path.read_dir()?;
    for entry in entries.by_ref().take(MAX_FOLDER_ENTRIES) {
        call.check_cancelled().map_err(io::Error::other)?;
        let entry = entry?;
        if call.policy.may_read(&entry.path()) == Access::Allow {
            let mark = if entry.path().is_dir() { "/" } else { "" };
            names.push(format!("{}{mark}\n", entry.file_name().display()));
        }
    }
    names.sort();
    let bound = if entries.next().is_some() { "at least " } else { "" };
    let remark = format!("A folder with {bound}{} entries.", names.len());
    Ok(Source::Text(Box::new(io::Cursor::new(names.concat())), Some(remark)))
}

/// Also returns the parts of the text that were shown.
fn number_lines(
    mut text: impl BufRead,
    window: &Window,
    remark: Option<String>,
    secrets: &Secrets,
) -> io::Result<(ToolOutput, Vec<Range<Place>>)> {
    let mut shown = Vec::new();
    let mut listing = Listing::new(window.limit);
    let mut lines = 0;
    while lines + 1 < window.offset && text.skip_until(b'\n')? > 0 {
        lines += 1;
    }
    let room = if window.limit == 1 { MAX_SINGLE_LINE_BYTES } else { MAX_LINE_BYTES };
    while !listing.is_cut() && !text.fill_buf()?.is_empty() {
        lines += 1;
        let (part, characters_if_cut) = line_part(&mut text, window.column - 1, room, secrets)?;
        let mut line = format!("{lines}\t{part}");
        let mut end = Place::line(lines + 1);
        if let Some(characters) = characters_if_cut {
            end = Place { line: lines, column: window.column + characters };
            line += &format!("… [line cut; go on with {end}]");
        }
        listing.push(&line);
        if !listing.is_cut() {
            shown.push(Place { line: lines, column: window.column }..end);
        }
    }
    if listing.is_cut() {
        listing.remark(&format!("More follows; go on with offset={lines}."));
    } else if lines == 0 && remark.is_none() {
        listing.remark("The file is empty.");
    } else if lines > 0 && listing.is_empty() {
        listing.remark(&format!("offset={} is past the end; the last line is {lines}.", window.offset));
    }
    if let Some(remark) = remark {
        listing.remark(&remark);
    }
    if !listing.is_cut() {
        shown.push(Place::line(lines + 1)..Place::END);
    }
    Ok((listing.finish(), shown))
}

/// Consumes a line of any length, and returns up to `room` bytes of it after `skip` characters. If more followed, it
/// also returns how many characters those were.
fn line_part(
    text: &mut impl BufRead,
    skip: usize,
    room: usize,
    secrets: &Secrets,
) -> io::Result<(String, Option<usize>)> {
    // Some text on each side of the part is kept too, to recognise a secret that the part begins or ends in.
    let dropped = skip.saturating_sub(Secrets::CONTEXT_BYTES);
    let enough = (skip - dropped) * char::MAX_LEN_UTF8 + room + Secrets::CONTEXT_BYTES;
    let mut kept = Vec::new();
    let mut characters = 0;
    loop {
        let chunk = text.fill_buf()?;
        let end = memchr::memchr(b'\n', chunk);
        for &byte in &chunk[..end.unwrap_or(chunk.len())] {
            if kept.len() == enough {
                break;
            }
            characters += usize::from(byte & 0xC0 != 0x80);
            if characters > dropped {
                kept.push(byte);
            }
        }
        let length = end.map_or(chunk.len(), |end| end + 1);
        let is_over = end.is_some() || chunk.is_empty();
        text.consume(length);
        if is_over {
            break;
        }
    }
    let line = String::from_utf8_lossy(kept.strip_suffix(b"\r").unwrap_or(&kept));
    let start = line.char_indices().nth(skip - dropped).map_or(line.len(), |(at, _)| at);
    let part = start..line.floor_char_boundary(start + room);
    if part.len() == line.len() {
        return Ok((line.into_owned(), None));
    }
    let characters_if_cut = (part.end < line.len()).then(|| line[part.clone()].chars().count());
    Ok((secrets.redacted_part(&line, part), characters_if_cut))
}
