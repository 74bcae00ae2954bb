//! The built-in validators. Each one sends a [`Validation`] to a parser process, which parses the contract's
//! [`Options`], reads the file, and collects [`Issues`].
//!
//! A format's `check` function returns `Err` for an issue that prevents further checking, and pushes all
//! other issues.

mod claims;
mod csv;
mod delimited;
mod documents;
mod edits;
mod file_type;
mod grid;
mod html;
mod issues;
mod json;
mod lost_rows;
mod options;
mod patterns;
mod placeholders;
mod prose;
mod rows;
mod table;
mod workbook;

use std::sync::Arc;

use async_trait::async_trait;
use bowline_core::{Artifact, CANNOT_RUN, Contract, Issue, Validator, Verdict};
pub(crate) use claims::words;
pub(crate) use grid::sheet_grids;
pub use grid::{Grid, grids};
use issues::Issues;
use options::{
    CELLS, EDITABLE, EQUAL, MIN_ROWS, Options, REQUIRED_COLUMNS, REQUIRED_PATTERNS, REQUIRED_SHEETS, SCHEMA,
    SHEET, SOURCES, UNIQUE_BY,
};
pub(crate) use rows::first_sheet_rows;
pub use rows::{NamedRows, TableError, table_rows};
use serde::{Deserialize, Serialize};

use crate::worker::{self, Job};
use crate::{DocumentError, Format, decode_text, describe};

/// The built-in validators: one for each format, and `patterns` and `claims`, which work on any file's text.
pub fn validators() -> Vec<Arc<dyn Validator>> {
    use Builtin::{Claims, Csv, FileType, Json, Jsonl, Patterns, Prose};
    let documents = Format::ALL.map(Builtin::Document);
    let all = [Json, Jsonl, Csv].into_iter().chain(documents).chain([FileType, Prose, Patterns, Claims]);
    all.map(|validator| Arc::new(validator) as _).collect()
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Builtin {
    Json,
    Jsonl,
    Csv,
    Document(Format),
    FileType,
    Prose,
    Patterns,
    Claims,
}

impl Builtin {
    fn options(&self, contract: &Contract) -> Result<Options, Issue> {
        Options::parse(contract, self.option_names().unwrap_or_default())
    }
}

#[async_trait]
impl Validator for Builtin {
    fn id(&self) -> &str {
        match self {
            Self::Json => "json",
            Self::Jsonl => "jsonl",
            Self::Csv => "csv",
            Self::Document(format) => format.extension(),
            Self::FileType => "file-type",
            Self::Prose => "prose",
            Self::Patterns => "patterns",
            Self::Claims => "claims",
        }
    }

    fn applies_to(&self, contract: &Contract) -> bool {
        let extension = contract.extension().unwrap_or_default();
        match self {
            Self::Json => matches!(extension.as_str(), "json" | "geojson"),
            Self::Jsonl => matches!(extension.as_str(), "jsonl" | "ndjson"),
            Self::Csv => matches!(extension.as_str(), "csv" | "tsv"),
            Self::Document(format) => Format::from_extension(&extension) == Some(*format),
            Self::FileType => file_type::is_known(&extension),
            Self::Prose => prose::EXTENSIONS.contains(&extension.as_str()),
            Self::Patterns => contract.options.contains_key(REQUIRED_PATTERNS),
            Self::Claims => contract.options.contains_key(SOURCES),
        }
    }

    fn option_names(&self) -> Option<&[&str]> {
        Some(match self {
            Self::Json | Self::Jsonl => &[SCHEMA, MIN_ROWS, UNIQUE_BY],
            Self::Csv => &[REQUIRED_COLUMNS, MIN_ROWS, SCHEMA, UNIQUE_BY],
            Self::Document(format) if format.is_workbook() => &[
                REQUIRED_SHEETS,
                SHEET,
                REQUIRED_COLUMNS,
                MIN_ROWS,
                CELLS,
                EQUAL,
                EDITABLE,
                SCHEMA,
                UNIQUE_BY,
            ],
            Self::Document(Format::Pdf) | Self::FileType => &[],
            Self::Document(_) | Self::Prose => &[EDITABLE],
            Self::Patterns => &[REQUIRED_PATTERNS],
            Self::Claims => &[SOURCES],
        })
    }

    fn check_options(&self, contract: &Contract) -> Result<(), Issue> {
        self.options(contract)?;
        Ok(())
    }

    /// Archives, databases, films and logs are often that large for good reason.
    fn passes_large_files(&self, contract: &Contract) -> bool {
        matches!(self, Self::FileType | Self::Prose) && !contract.options.contains_key(EDITABLE)
    }

    async fn validate(&self, artifact: &Artifact) -> Verdict {
        let options = match self.options(artifact.contract()) {
            Ok(options) => options,
            Err(issue) => return Verdict::error(issue.code, issue.message),
        };
        let sources = match self {
            Self::Claims => claims::Sources::read(artifact, &options),
            _ => Ok(claims::Sources::default()),
        };
        let sources = match sources {
            Ok(sources) => sources,
            Err(issue) => return Verdict::error(issue.code, issue.message),
        };
        let validation = Validation {
            validator: *self,
            contract: artifact.contract().clone(),
            has_original: artifact.original().is_some(),
            unread_sources: sources.unread,
        };
        let mut files = vec![artifact.bytes(), artifact.original().unwrap_or_default(), &sources.arithmetic];
        files.extend(sources.texts.iter().map(String::as_bytes));
        match worker::run(Job::Validate(Box::new(validation)), &files, &|| false) {
            Ok(issues) => Verdict::from_issues(issues),
            Err(error @ DocumentError::NotRead(_)) => Verdict::error(CANNOT_RUN, format!("the file {error}")),
            Err(error) => Verdict::from_issues(vec![read_issue(
                &artifact.contract().extension().unwrap_or_default(),
                &error,
            )]),
        }
    }
}

/// One validator's work on one file. The job's further files are the file as it was before the turn, the
/// arithmetic that came with it, and the text of each source.
#[derive(Serialize, Deserialize)]
pub(crate) struct Validation {
    validator: Builtin,
    contract: Contract,
    has_original: bool,
    /// The sources that have no text to search, or not all of it.
    unread_sources: Vec<String>,
}

/// A delivered file.
#[derive(Clone, Copy)]
struct Delivery<'a> {
    path: &'a str,
    /// In lower case. It is the format's usual one if the contract names a document's validator.
    extension: &'a str,
    bytes: &'a [u8],
    /// The content before the turn, if the file was there.
    original: Option<&'a [u8]>,
    /// Whether a workbook's formulas are calculated.
    calculates: bool,
}

impl Validation {
    /// The kind of document that the file should be.
    pub fn format(&self) -> Option<Format> {
        let mut names =
            self.contract.extension().into_iter().chain(self.contract.validator_ids.iter().cloned());
        names.find_map(|name| Format::from_extension(&name))
    }

    pub fn run(&self, bytes: &[u8], others: &[&[u8]], calculates: bool) -> Vec<Issue> {
        let extension = self.format().map(|format| format.extension().into()).or(self.contract.extension());
        let file = Delivery {
            path: &self.contract.path,
            extension: &extension.unwrap_or_default(),
            bytes,
            original: others.first().copied().filter(|_| self.has_original),
            calculates,
        };
        let mut issues = Issues::default();
        let result = self.validator.options(&self.contract).and_then(|options| match self.validator {
            Builtin::Json => json::check_document(&file, &options, &mut issues),
            Builtin::Jsonl => json::check_lines(&file, &options, &mut issues),
            Builtin::Csv => csv::check(&file, &options, &mut issues),
            Builtin::Document(format) if format.is_workbook() => {
                workbook::check(format, &file, &options, &mut issues)
            }
            Builtin::Document(format) => documents::check(format, &file, &options, &mut issues),
            Builtin::FileType => file_type::check(&file, &mut issues),
            Builtin::Prose => prose::check(&file, &options, &mut issues),
            Builtin::Patterns => patterns::check(&file, &options, &mut issues),
            Builtin::Claims => {
                let arithmetic = others.get(1).copied().unwrap_or_default();
                claims::check(
                    &file,
                    others.get(2..).unwrap_or_default(),
                    arithmetic,
                    &self.unread_sources,
                    &mut issues,
                )
            }
        });
        issues.extend(result.err());
        issues.finish()
    }
}

/// Turns a read error into an issue that tells the model how to fix the file.
fn read_issue(extension: &str, error: &DocumentError) -> Issue {
    let library = match Format::from_extension(extension) {
        Some(Format::Xlsx) => " such as openpyxl",
        Some(Format::Docx) => " such as python-docx",
        Some(Format::Pptx) => " such as python-pptx",
        Some(Format::Pdf) => " such as reportlab",
        _ => "",
    };
    let rewrite = format!("write a real .{extension} file with a library{library}");
    let (code, advice) = match error {
        DocumentError::WrongFormat(_) => ("wrong_format", rewrite.as_str()),
        DocumentError::TooLarge(_) => ("too_large", "make it smaller"),
        DocumentError::Encrypted => ("encrypted", "save it without one"),
        DocumentError::Unsupported(_) => ("not_checked", "save it in a current format"),
        _ => ("damaged", rewrite.as_str()),
    };
    Issue::error(code, format!("the file {error}; {advice}"))
}

/// Decodes the file and converts every line end to LF.
fn text_with_lf(bytes: &[u8]) -> Result<std::borrow::Cow<'_, str>, Issue> {
    let text = decode_text(bytes)
        .ok_or_else(|| Issue::error("wrong_format", format!("the file is {}, not text", describe(bytes))))?;
    if !text.content.contains(['\r', '\u{1A}']) {
        return Ok(text.content);
    }
    // Old DOS tools end a file with Ctrl-Z.
    Ok(text.content.trim_end_matches('\u{1A}').replace("\r\n", "\n").replace('\r', "\n").into())
}

fn no_content(what: &str) -> Issue {
    Issue::error("no_content", format!("the file has no {what}; write the real content into it"))
}
