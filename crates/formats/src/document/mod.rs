//! Extracts the text of Office documents and PDFs. Each format's reader appends to a [`Content`].

pub(crate) mod chart;
mod content;
mod docx;
mod math;
mod open_document;
pub(crate) mod package;
pub(crate) mod pdf;
mod pptx;
pub(crate) mod runs;
pub(crate) mod xml;

pub(crate) use content::{Content, Heading, Layout};
use package::Package;
use serde::{Deserialize, Serialize};

use crate::workbook::Workbook;
use crate::worker::{self, Cancelled, Job};

/// How xls, doc and ppt files begin, and also Office files that have a password.
pub(crate) const COMPOUND_FILE_SIGNATURE: &[u8] = b"\xD0\xCF\x11\xE0";

/// A kind of document.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    /// An Excel workbook.
    Xlsx,
    /// An Excel 97 workbook.
    Xls,
    /// An Excel binary workbook.
    Xlsb,
    /// An OpenDocument spreadsheet.
    Ods,
    /// A Word document.
    Docx,
    /// An OpenDocument text.
    Odt,
    /// A PowerPoint presentation.
    Pptx,
    /// An OpenDocument presentation.
    Odp,
    /// A PDF.
    Pdf,
}

/// A document as text.
#[derive(Debug, Serialize, Deserialize)]
pub struct DocumentText {
    pub text: String,
    /// The pages of a PDF that have to be seen as pictures, such as scans. They count from 1.
    pub unreadable_pages: Vec<usize>,
}

impl Format {
    pub(crate) const ALL: [Self; 9] = [
        Self::Xlsx,
        Self::Xls,
        Self::Xlsb,
        Self::Ods,
        Self::Docx,
        Self::Odt,
        Self::Pptx,
        Self::Odp,
        Self::Pdf,
    ];

    /// The format that an extension names, in any letter case.
    pub fn from_extension(extension: &str) -> Option<Self> {
        match extension.to_ascii_lowercase().as_str() {
            "xlsm" | "xltx" | "xltm" => Some(Self::Xlsx),
            "docm" | "dotx" => Some(Self::Docx),
            "pptm" | "potx" | "ppsx" => Some(Self::Pptx),
            other => Self::ALL.into_iter().find(|format| format.extension() == other),
        }
    }

    /// The format's usual extension.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Xlsx => "xlsx",
            Self::Xls => "xls",
            Self::Xlsb => "xlsb",
            Self::Ods => "ods",
            Self::Docx => "docx",
            Self::Odt => "odt",
            Self::Pptx => "pptx",
            Self::Odp => "odp",
            Self::Pdf => "pdf",
        }
    }

    pub fn is_workbook(self) -> bool {
        matches!(self, Self::Xlsx | Self::Xls | Self::Xlsb | Self::Ods)
    }

    /// Whether a file that begins with `head` is in the container that this format uses.
    pub fn has_signature(self, head: &[u8]) -> bool {
        head.starts_with(match self {
            Self::Pdf => b"%PDF-",
            Self::Xls => COMPOUND_FILE_SIGNATURE,
            _ => b"PK\x03\x04",
        })
    }

    /// The document as text, with a heading for each sheet, slide or page, and notes in square brackets.
    pub fn text(self, bytes: &[u8]) -> Result<String, DocumentError> {
        Ok(self.read(bytes, None, &|| false)?.text)
    }

    /// Like [`Self::text`]. `pages` chooses pages of a PDF, and the work stops once `is_cancelled` says so.
    pub fn read(
        self,
        bytes: &[u8],
        pages: Option<&[usize]>,
        is_cancelled: Cancelled,
    ) -> Result<DocumentText, DocumentError> {
        worker::run(Job::Text { format: self, pages: pages.map(<[usize]>::to_vec) }, &[bytes], is_cancelled)
    }

    /// Parses the document in this process.
    pub(crate) fn parse(
        self,
        bytes: &[u8],
        layout: Layout,
        calculates: bool,
    ) -> Result<Content, DocumentError> {
        let mut content = Content::new(layout);
        match self {
            Self::Xlsx | Self::Xls | Self::Xlsb | Self::Ods => {
                Workbook::read(self, bytes)?.show(calculates, &mut content)?;
            }
            Self::Docx => docx::read(&mut Package::open(bytes, self)?, &mut content)?,
            Self::Pptx => pptx::read(&mut Package::open(bytes, self)?, &mut content)?,
            Self::Odt | Self::Odp => open_document::read(&mut Package::open(bytes, self)?, &mut content)?,
            Self::Pdf => pdf::read(bytes, None, &mut content)?,
        }
        Ok(content)
    }
}

/// Why a document cannot be read. Each message completes "the file …".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum DocumentError {
    /// The file is in another format.
    #[error("is {0}")]
    WrongFormat(String),
    /// The file is in the right format, but is damaged.
    #[error("is damaged: {0}")]
    Damaged(String),
    /// The file's structure is sound, but the parser lacks its version or a feature that it uses.
    #[error("is in a variant of its format that cannot be read: {0}")]
    Unsupported(String),
    /// The file exceeds a limit on size, memory or time.
    #[error("is too large to read: {0}")]
    TooLarge(String),
    /// The file needs a password.
    #[error("is protected by a password")]
    Encrypted,
    /// A page was asked for that the document does not have.
    #[error("has no page {page}; its last page is {last}")]
    NoSuchPage { page: usize, last: usize },
    /// The file is not at fault: the work was cancelled, or the parser could not be started.
    #[error("was not read: {0}")]
    NotRead(String),
}

impl DocumentError {
    pub(crate) fn damaged(place: impl std::fmt::Display, cause: impl std::fmt::Display) -> Self {
        Self::Damaged(format!("{place}: {cause}"))
    }
}
