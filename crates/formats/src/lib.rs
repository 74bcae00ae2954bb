//! Reads people's files: decodes text, extracts the text of documents, and validates file formats.
//!
//! - [`decode_text`] and [`TextReader`] turn bytes into text, and find the file's [`Encoding`].
//! - [`Format`] extracts the text of a workbook, a document, a presentation or a PDF.
//! - [`edit_workbook`] changes an xlsx file, and keeps all that it does not touch.
//! - [`validators`] returns the built-in validators for contracts.
//!
//! The `Read` tool and the validators use the same parsers, so a model sees a file as its validator does.
//! They run in child processes: on Linux always, and elsewhere after [`isolate_parsers`]. All calls block.
//!
//! ```text
//! let text = match Format::from_extension(extension) {
//!     Some(format) => format.text(&bytes)?,
//!     None => text_of(&bytes).ok_or_else(|| format!("the file is {}", describe(&bytes)))?,
//! };
//! ```
//!
//! Internal to Bowline: only the `bowline` crate has a stable API.

mod describe;
mod document;
mod names;
mod small_file;
mod text;
mod validate;
mod workbook;
mod worker;

pub use describe::{describe, excerpt};
pub use document::{DocumentError, DocumentText, Format};
pub use names::{appearance, spelled_as_on_disk};
pub use small_file::read_small_text;
pub use text::{Encoding, Text, TextReader, decode_text, text_of};
pub use validate::{Grid, NamedRows, TableError, grids, table_rows, validators};
pub use workbook::edit::{CellChange, EditError, EditedWorkbook, RowInsertion, WorkbookEdit};
pub use worker::{Cancelled, isolate_parsers, parse_in_this_process};

use worker::{Binary, Job};

/// Each cell of a workbook that is not empty, in order: its name, such as `Sheet!B7`, and its formula or value.
pub fn workbook_cells(bytes: &[u8]) -> Result<Vec<(String, String)>, DocumentError> {
    worker::run(Job::Cells, &[bytes], &|| false)
}

/// Makes the changes to an xlsx file, and stores the results of its formulas.
pub fn edit_workbook(
    bytes: &[u8],
    edit: WorkbookEdit,
    is_cancelled: Cancelled,
) -> Result<EditedWorkbook, EditError> {
    let edited: Result<(Binary, String), EditError> = worker::run(Job::Edit(edit), &[bytes], is_cancelled)?;
    edited.map(|(bytes, report)| EditedWorkbook { bytes: bytes.0, report })
}

/// Draws pages of a PDF, which count from 1, as PNG images.
pub fn pdf_pictures(
    bytes: &[u8],
    pages: &[usize],
    is_cancelled: Cancelled,
) -> Result<Vec<Vec<u8>>, DocumentError> {
    let pictures: Vec<Binary> = worker::run(Job::Pictures(pages.to_vec()), &[bytes], is_cancelled)?;
    Ok(pictures.into_iter().map(|picture| picture.0).collect())
}

/// Compiles a regular expression that is written in this crate.
#[allow(clippy::expect_used, reason = "the tests compile each of these patterns")]
fn fixed_regex(pattern: &str) -> regex::Regex {
    regex::Regex::new(pattern).expect("the pattern is valid")
}
