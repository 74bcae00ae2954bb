//! A file's new content, worked out but not yet written.

use std::path::Path;
use std::time::Duration;

use bowline_core::{Edit, Secrets};
use bowline_formats::{Format, text_of, workbook_cells};
use similar::TextDiff;

use super::disk;

/// After this time the rest of the diff is computed coarsely. A diff is never cut, because a person approves
/// all of it.
const DIFF_TIME: Duration = Duration::from_secs(1);

pub(super) struct Change {
    pub bytes: Vec<u8>,
    /// What the model is told once the change is made.
    pub report: String,
}

/// A larger file's edits get no diff for people to look at.
const MAX_SHOWN_FILE_BYTES: u64 = 1 << 20;

impl Change {
    /// What people are shown once the change is made, if the file is text of an ordinary size.
    pub fn edit(&self, path: &Path, secrets: &Secrets) -> Option<Edit> {
        let size = path.metadata().map_or(0, |file| file.len()).max(self.bytes.len() as u64);
        if size > MAX_SHOWN_FILE_BYTES || Format::Xlsx.has_signature(&self.bytes) {
            return None;
        }
        let mut hunks = self.diff(path, "").splitn(3, '\n').nth(2)?.to_owned();
        secrets.redact(&mut hunks);
        Some(Edit::of(hunks))
    }

    /// A unified diff from the present content of `path`, which it calls `name`.
    pub fn diff(&self, path: &Path, name: &str) -> String {
        let (old_name, old) = match disk::open(path).and_then(disk::load).map(|bytes| comparable_text(&bytes))
        {
            Ok(Some(text)) => (name.to_owned(), text),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => ("/dev/null".into(), String::new()),
            _ => (format!("{name} (replaced whole; its content cannot be shown)"), String::new()),
        };
        let new =
            comparable_text(&self.bytes).unwrap_or_else(|| String::from_utf8_lossy(&self.bytes).into_owned());
        let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(old.as_str(), new.as_str());
        format!("--- {old_name}\n+++ {name}\n{}", diff.unified_diff())
    }
}

/// A text file's text, or a line for each cell of a workbook.
fn comparable_text(bytes: &[u8]) -> Option<String> {
    if !Format::Xlsx.has_signature(bytes) {
        return text_of(bytes);
    }
    Some(workbook_cells(bytes).ok()?.iter().map(|(name, content)| format!("{name}\t{content}\n")).collect())
}
