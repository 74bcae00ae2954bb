//! The text that has been extracted from a document so far.

use std::collections::BTreeMap;

use super::DocumentError;
use super::chart::Chart;
use super::runs::raised_mark;

/// The limit on the text that is extracted from one document.
const MAX_TEXT_BYTES: usize = 128 << 20;

/// Whether extracted text includes labels that are not in the document.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Layout {
    /// The text includes headings, numbering and notes, which help a reader.
    Labelled,
    /// The text has only the document's own words, so that a required pattern cannot match a label.
    Unlabelled,
}

pub(crate) struct Content {
    pub text: String,
    /// Whether the document has pictures or drawings. If so it is not empty, even without text.
    pub has_graphics: bool,
    pub headings: Vec<Heading>,
    /// How many it has of each kind of thing that an edit could lose, such as "pictures".
    pub counts: BTreeMap<&'static str, usize>,
    pub slides: usize,
    pub unreadable_pages: Vec<usize>,
    /// Where the last raised text ended.
    raised_end: Option<usize>,
    layout: Layout,
}

/// The start of a section or a slide.
pub(crate) struct Heading {
    /// The outermost sections have level 1.
    pub level: u32,
    pub title: String,
    /// Where the section begins in the text.
    pub offset: usize,
}

impl Content {
    pub fn new(layout: Layout) -> Self {
        Self {
            text: String::new(),
            has_graphics: false,
            headings: Vec::new(),
            counts: BTreeMap::new(),
            slides: 0,
            unreadable_pages: Vec::new(),
            raised_end: None,
            layout,
        }
    }

    pub fn is_labelled(&self) -> bool {
        self.layout == Layout::Labelled
    }

    pub fn push(&mut self, text: &str) -> Result<(), DocumentError> {
        if self.text.len() + text.len() > MAX_TEXT_BYTES {
            return Err(DocumentError::TooLarge(format!("it has over {} MiB of text", MAX_TEXT_BYTES >> 20)));
        }
        self.text.push_str(text);
        Ok(())
    }

    /// Appends raised text, with a mark unless it continues other raised text.
    pub fn push_raised(&mut self, text: &str) -> Result<(), DocumentError> {
        if self.raised_end != Some(self.text.len()) {
            self.push(raised_mark(text))?;
        }
        self.push(text)?;
        self.raised_end = Some(self.text.len());
        Ok(())
    }

    pub fn push_label(&mut self, label: &str) -> Result<(), DocumentError> {
        if self.is_labelled() { self.push(label) } else { Ok(()) }
    }

    pub fn push_heading(&mut self, title: &str) -> Result<(), DocumentError> {
        self.end_line();
        self.push_label(&format!("## {title}\n"))
    }

    /// Appends a line in square brackets about something that is not running text.
    pub fn push_note(&mut self, note: &str) -> Result<(), DocumentError> {
        self.end_line();
        self.push_label(&format!("[{}]\n", note.trim().replace(['\r', '\n'], " ")))
    }

    /// Appends a note that holds words of the document, which count even where labels do not.
    pub fn push_labelled_words(&mut self, label: &str, words: &str) -> Result<(), DocumentError> {
        if self.is_labelled() {
            return self.push_note(&format!("{label}: {words}"));
        }
        self.end_line();
        self.push(words)?;
        self.end_line();
        Ok(())
    }

    pub fn push_chart(&mut self, chart: &Chart) -> Result<(), DocumentError> {
        self.count("charts");
        self.has_graphics = true;
        self.push_labelled_words(&chart.name, &chart.series.join("; "))
    }

    pub fn push_picture(&mut self, description: Option<&str>) -> Result<(), DocumentError> {
        self.count("pictures");
        self.has_graphics = true;
        match description.map(str::trim).filter(|text| !text.is_empty()) {
            Some(text) => self.push_label(&format!("[picture: {}]", text.replace(['\r', '\n'], " "))),
            None => self.push_label("[picture]"),
        }
    }

    /// Turns the text from `start` on into one cell of a table's row, which spans `columns`.
    pub fn push_cell(&mut self, start: usize, columns: u32) -> Result<(), DocumentError> {
        /// Word's tables have at most 63 columns, and no program shows more than this.
        const MAX_SPAN: u32 = 1024;
        let cell = self.text.split_off(self.text.floor_char_boundary(start));
        self.push(&cell.split(['\n', '\t']).filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" "))?;
        self.push(&"\t".repeat(columns.clamp(1, MAX_SPAN) as usize))
    }

    pub fn end_row(&mut self) {
        self.text.truncate(self.text.trim_end_matches('\t').len());
        self.end_line();
    }

    pub fn end_line(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with('\n') {
            self.text.push('\n');
        }
    }

    pub fn count(&mut self, kind: &'static str) {
        *self.counts.entry(kind).or_default() += 1;
    }
}
