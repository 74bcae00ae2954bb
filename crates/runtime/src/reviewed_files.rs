//! What a session's reviewer may see of the workspace: the same files as its model, and no way to change them.

use std::sync::Arc;

use bowline_agent::review::ReviewedFiles;
use bowline_core::{FileDiff, Tool};
use bowline_formats::{Format, text_of, workbook_cells};
use bowline_tools::{Access, Policy};
use bowline_workspace::{Baseline, Error, FileChange, is_git_path};

use crate::changes::diff;

/// The largest file in which a quotation is looked for.
const MAX_QUOTED_FILE_BYTES: u64 = 64 << 20;

pub struct FilesUnder(pub Arc<Policy>);

impl ReviewedFiles for FilesUnder {
    fn tools(&self) -> Vec<Arc<dyn Tool>> {
        bowline_tools::files::tools(self.0.clone()).into_iter().filter(|tool| tool.is_read_only()).collect()
    }

    fn diff(&self, baseline: &Baseline) -> Result<Vec<FileDiff>, Error> {
        let is_shown = |change: &&FileChange| {
            !change.is_installed
                && !is_git_path(&change.path)
                && self.0.may_read(&change.path) == Access::Allow
        };
        let changes = baseline.changes().iter().filter(is_shown).cloned().collect();
        diff::of(changes, &|state| baseline.content(state), self.0.secrets())
    }

    fn text(&self, path: &str) -> Option<String> {
        let path = self.0.resolve(path);
        let is_readable = self.0.may_read(&path) == Access::Allow
            && path
                .metadata()
                .is_ok_and(|metadata| metadata.is_file() && metadata.len() <= MAX_QUOTED_FILE_BYTES);
        let bytes = is_readable
            .then(|| std::fs::read(&path))?
            .inspect_err(|error| tracing::debug!(%error, "could not read a quoted file"))
            .ok()?;
        let format = path.extension().and_then(|extension| Format::from_extension(extension.to_str()?));
        let mut text = format.and_then(|format| format.text(&bytes).ok()).or_else(|| text_of(&bytes))?;
        // The diff shows a workbook's cells in another form than Read does, and either may be quoted.
        let cells = (format == Some(Format::Xlsx)).then(|| workbook_cells(&bytes).ok()).flatten();
        text.extend(cells.iter().flatten().map(|(name, content)| format!("\n{name}\t{content}")));
        self.0.secrets().redact(&mut text);
        Some(text)
    }
}
