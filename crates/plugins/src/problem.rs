//! What is wrong with a plugin's file.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

/// A fault in one file. Everything else still loads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
pub struct Problem {
    pub file: PathBuf,
    /// Counted from 1.
    pub line: Option<usize>,
    pub message: String,
}

impl Problem {
    pub fn new(file: impl Into<PathBuf>, message: impl ToString) -> Self {
        Self { file: file.into(), line: None, message: message.to_string() }
    }

    #[must_use]
    pub fn at_line(self, line: usize) -> Self {
        Self { line: Some(line), ..self }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!("line {line}: ")).unwrap_or_default();
        write!(formatter, "{}: {line}{}", self.file.display(), self.message)
    }
}

/// A regular file's text, however it was saved, with LF line ends.
pub fn read_text(file: &Path) -> Result<String, Problem> {
    // Opening a pipe would wait for ever.
    if file.exists() && !file.is_file() {
        return Err(Problem::new(file, "is not a regular file"));
    }
    bowline_formats::read_small_text(file).map_err(|error| Problem::new(file, error))
}
