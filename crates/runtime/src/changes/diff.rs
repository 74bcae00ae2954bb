//! A turn's changes for a person to read: text by line, workbooks by cell, and documents by paragraph.

use std::path::Path;
use std::time::Duration;

use bowline_core::{FileDiff, Secrets, text};
use bowline_formats::{Format, describe, text_of};
use bowline_tools::holds_secrets;
use bowline_workspace::{Error, FileChange, State};
use similar::TextDiff;

/// The largest file whose content is compared.
const MAX_COMPARED_BYTES: u64 = 32 << 20;
/// The longest diff of one file, and of all.
const MAX_FILE_DIFF_BYTES: usize = 1 << 20;
const MAX_DIFF_BYTES: usize = 16 << 20;
/// After this time the rest of a file's diff is computed coarsely.
pub(super) const DIFF_TIME: Duration = Duration::from_secs(2);

/// Reads a recorded file's content.
type Contents<'a> = &'a dyn Fn(Option<&State>) -> Result<Option<Vec<u8>>, Error>;

pub fn of(
    mut changes: Vec<FileChange>,
    contents: Contents<'_>,
    secrets: &Secrets,
) -> Result<Vec<FileDiff>, Error> {
    let mut diffs = Vec::new();
    let mut bytes = 0;
    // Their values are then known, and masked, in the other files too.
    changes.sort_by_key(|change| !holds_secrets(&change.path));
    for change in changes {
        let Some(kind) = change.kind() else { continue };
        let mut diff = if bytes < MAX_DIFF_BYTES {
            compare(contents, &change, secrets)?
        } else {
            "Left out, because the diff is too long.\n".to_owned()
        };
        secrets.redact(&mut diff);
        let diff = text::head(&diff, MAX_FILE_DIFF_BYTES).into_owned();
        bytes += diff.len();
        diffs.push(FileDiff::new(change.path.to_string_lossy().into_owned(), kind, diff));
    }
    diffs.sort_by(|left, right| Path::new(&left.path).cmp(Path::new(&right.path)));
    Ok(diffs)
}

fn compare(
    contents: Contents<'_>,
    FileChange { path, before, after, .. }: &FileChange,
    secrets: &Secrets,
) -> Result<String, Error> {
    let mut diff = String::new();
    if let (Some(State::File { mode: old, hash, .. }), Some(State::File { mode: new, hash: new_hash, .. })) =
        (before, after)
    {
        if old != new {
            diff += &format!("The mode changed from {old:o} to {new:o}.\n");
        }
        if hash == new_hash {
            return Ok(diff);
        }
    }
    let old = lines_of(contents, path, before.as_ref())?;
    let new = lines_of(contents, path, after.as_ref())?;
    if holds_secrets(path) {
        secrets.learn_file(&old);
        secrets.learn_file(&new);
    }
    if old == new && (before.is_none() || after.is_none()) {
        return Ok("The file is empty.\n".to_owned());
    }
    if old == new {
        return Ok(diff + "The text is the same, and the bytes differ.\n");
    }
    // A cell names its own place, so it needs no lines around it.
    let context = if format_of(path) == Some(Format::Xlsx) { 0 } else { 3 };
    let lines = TextDiff::configure().timeout(DIFF_TIME).diff_lines(old.as_str(), new.as_str());
    Ok(diff + &lines.unified_diff().context_radius(context).to_string())
}

fn format_of(path: &Path) -> Option<Format> {
    Format::from_extension(path.extension()?.to_str()?)
}

/// What is at a path, as lines to compare.
fn lines_of(contents: Contents<'_>, path: &Path, state: Option<&State>) -> Result<String, Error> {
    let content = match state {
        Some(State::Link { target }) => {
            return Ok(format!("[a link to {}]\n", String::from_utf8_lossy(target)));
        }
        Some(State::File { size: ..=MAX_COMPARED_BYTES, .. }) => contents(state)?.unwrap_or_default(),
        Some(State::File { size, .. } | State::Unrecorded { size, .. }) => {
            return Ok(format!("[{size} bytes, too large to compare]\n"));
        }
        _ => return Ok(String::new()),
    };
    let document = format_of(path).map(|format| match format {
        Format::Xlsx => bowline_formats::workbook_cells(&content)
            .map(|cells| cells.iter().map(|(name, content)| format!("{name}\t{content}\n")).collect()),
        _ => format.text(&content).map(|text| format!("{}\n", text.trim_end())),
    });
    // A damaged document is shown as whatever else it is.
    Ok(document
        .and_then(Result::ok)
        .or_else(|| text_of(&content))
        .unwrap_or_else(|| format!("[{}, {} bytes]\n", describe(&content), content.len())))
}
