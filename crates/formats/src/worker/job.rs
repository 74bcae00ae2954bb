//! The jobs that a parser process does.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use crate::document::{Content, Layout, pdf};
use crate::validate::{self, Validation};
use crate::workbook::edit::{self, WorkbookEdit};
use crate::workbook::{Workbook, formula};
use crate::{DocumentError, DocumentText, Format};

#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    pub job: Job,
    /// Whether a workbook's formulas are calculated.
    pub calculates: bool,
    /// The lengths of the files that follow the request.
    pub file_sizes: Vec<usize>,
}

/// Each job is about its first file. Its comment names the type of its answer.
#[derive(Serialize, Deserialize)]
pub(crate) enum Job {
    /// [`DocumentText`].
    Text { format: Format, pages: Option<Vec<usize>> },
    /// The [`DocumentText`] of a source of any format, without labels.
    Words { extension: String },
    /// A [`Binary`] PNG image of each of these pages of a PDF.
    Pictures(Vec<usize>),
    /// The name and the content of each cell of a workbook.
    Cells,
    /// The [`crate::Grid`] of each sheet.
    Grids(Format),
    /// The [`crate::NamedRows`] of a workbook, or why it has none.
    Rows(Format),
    /// The [`Binary`] workbook and a report, or why the edit was refused.
    Edit(WorkbookEdit),
    /// The issues that were found. [`Validation`] says what the further files are.
    Validate(Box<Validation>),
}

impl Job {
    pub(super) fn may_calculate(&self) -> bool {
        match self {
            Self::Text { format, .. } | Self::Rows(format) | Self::Grids(format) => *format == Format::Xlsx,
            Self::Words { extension } => Format::from_extension(extension) == Some(Format::Xlsx),
            Self::Edit(_) => true,
            Self::Validate(validation) => validation.format() == Some(Format::Xlsx),
            Self::Pictures(_) | Self::Cells => false,
        }
    }
}

impl Request {
    pub fn answer(&self, files: &[&[u8]]) -> serde_json::Result<Vec<u8>> {
        fn json<T: Serialize>(answer: Result<T, DocumentError>) -> serde_json::Result<Vec<u8>> {
            serde_json::to_vec(&answer)
        }
        let (bytes, others) = files.split_first().map_or((&[][..], files), |(first, others)| (first, others));
        match &self.job {
            Job::Text { format, pages } => json(text(*format, bytes, pages.as_deref(), self.calculates)),
            Job::Pictures(pages) => {
                json(pdf::draw(bytes, pages).map(|all| Vec::from_iter(all.into_iter().map(Binary))))
            }
            Job::Words { extension } => json(validate::words(extension, bytes, self.calculates)),
            Job::Cells => json(cells(bytes)),
            Job::Grids(format) => json(validate::sheet_grids(*format, bytes, self.calculates)),
            Job::Rows(format) => json(validate::first_sheet_rows(*format, bytes, self.calculates)),
            Job::Edit(changes) => {
                let edited = edit::apply(bytes, changes, self.calculates);
                json(Ok(edited.map(|edited| (Binary(edited.bytes), edited.report))))
            }
            Job::Validate(validation) => json(Ok(validation.run(bytes, others, self.calculates))),
        }
    }
}

fn text(
    format: Format,
    bytes: &[u8],
    pages: Option<&[usize]>,
    calculates: bool,
) -> Result<DocumentText, DocumentError> {
    let mut content = Content::new(Layout::Labelled);
    match format {
        Format::Pdf => pdf::read(bytes, pages, &mut content)?,
        _ => content = format.parse(bytes, Layout::Labelled, calculates)?,
    }
    Ok(DocumentText { text: content.text, unreadable_pages: content.unreadable_pages })
}

fn cells(bytes: &[u8]) -> Result<Vec<(String, String)>, DocumentError> {
    let read = |format| Workbook::read(format, bytes);
    let workbook = read(Format::Xlsx).or_else(|error| {
        [Format::Xls, Format::Xlsb, Format::Ods].into_iter().find_map(|it| read(it).ok()).ok_or(error)
    })?;
    let written = workbook.cells().filter(|(_, cell)| !cell.is_blank() && !cell.is_array_result);
    let cells = written.map(|(sheet, cell)| {
        let content = cell.formula_text().map_or_else(|| workbook.plain_text(cell), formula::display);
        (workbook.cell_name(sheet, cell.at), content)
    });
    Ok(cells.collect())
}

/// Bytes in an answer, which JSON carries as Base64.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct Binary(pub Vec<u8>);

impl From<Binary> for String {
    fn from(binary: Binary) -> Self {
        BASE64_STANDARD.encode(binary.0)
    }
}

impl TryFrom<String> for Binary {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        BASE64_STANDARD.decode(text).map(Self)
    }
}
