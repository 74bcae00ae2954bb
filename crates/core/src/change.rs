//! What a turn did to its workspace.
#![warn(missing_docs)]

use serde::{Deserialize, Serialize};

/// A file that a turn changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Change {
    /// Relative to the workspace. A path that ends in a slash is a folder of installed packages.
    pub path: String,
    /// What happened to it.
    pub kind: ChangeKind,
}

/// What happened to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum ChangeKind {
    /// It is new.
    Added,
    /// Its content, its mode or a link's target is different.
    Modified,
    /// It is gone.
    Deleted,
}

/// A file's change, with how its content differs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct FileDiff {
    /// Relative to the workspace.
    pub path: String,
    /// What happened to it.
    pub kind: ChangeKind,
    /// The difference in the form of a unified diff, with secrets masked. A workbook's lines are cells, and a
    /// document's are paragraphs.
    pub diff: String,
}

/// What one call changed in a text file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Edit {
    /// The hunks of a unified diff, with secrets masked. It ends after 16 KiB.
    pub diff: String,
    /// How many lines it added.
    pub added: usize,
    /// How many lines it removed.
    pub removed: usize,
}

impl Edit {
    /// Counts the lines of whole hunks, and keeps their start.
    #[doc(hidden)]
    pub fn of(mut diff: String) -> Self {
        const MAX_BYTES: usize = 16 << 10;
        let [added, removed] =
            ['+', '-'].map(|sign| diff.lines().filter(|line| line.starts_with(sign)).count());
        if diff.len() > MAX_BYTES {
            diff.truncate(diff.floor_char_boundary(MAX_BYTES));
            diff += "\n@@ the rest is left out @@\n";
        }
        Self { diff, added, removed }
    }
}

/// What an undo, a redo or an apply did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Restored {
    /// What it changed in the workspace.
    pub changes: Vec<Change>,
    /// The paths that it left alone, because they were changed after the turn.
    pub conflicts: Vec<String>,
    /// The paths that it could not bring back, because their content was never recorded.
    pub unrecorded: Vec<String>,
    /// The files that an apply replaced although they were changed after the turn. An undo brings them back.
    pub replaced: Vec<String>,
}

impl Change {
    #[doc(hidden)]
    pub fn new(path: String, kind: ChangeKind) -> Self {
        Self { path, kind }
    }
}

impl ChangeKind {
    /// The word that JSON and summaries use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Modified => "modified",
            Self::Deleted => "deleted",
        }
    }
}

impl FileDiff {
    #[doc(hidden)]
    pub fn new(path: String, kind: ChangeKind, diff: String) -> Self {
        Self { path, kind, diff }
    }
}

impl Restored {
    #[doc(hidden)]
    pub fn new(changes: Vec<Change>, conflicts: Vec<String>, unrecorded: Vec<String>) -> Self {
        Self { changes, conflicts, unrecorded, replaced: Vec::new() }
    }

    /// Whether every path is now as it should be.
    pub fn is_whole(&self) -> bool {
        self.conflicts.is_empty() && self.unrecorded.is_empty()
    }
}
