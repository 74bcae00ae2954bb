//! A workbook in memory: its cells, and whatever else an edit could lose.
//!
//! Nothing is allocated in proportion to a sheet's dimensions, so a cell in a far corner costs no more than any
//! other.

pub(crate) mod address;
mod binary_records;
pub(crate) mod blocks;
pub(crate) mod calculate;
pub(crate) mod display;
pub(crate) mod edit;
pub(crate) mod formula;
mod other_formats;
pub(crate) mod text;
mod xlsx;
mod xlsx_sheet;
mod xlsx_strings;

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use address::{Position, Range};

use crate::document::chart::Chart;
use crate::document::package::Package;
use crate::{DocumentError, Format};

/// The limit on the cells that hold something, and separately on the shared strings.
const MAX_CELLS: usize = 10_000_000;

#[derive(Default)]
pub(crate) struct Workbook {
    pub sheets: Vec<Sheet>,
    pub names: Vec<DefinedName>,
    /// What each of the cells' style numbers stands for.
    pub styles: Vec<Style>,
    pub has_macros: bool,
    /// Dates count from 1904 and not from 1900.
    pub counts_from_1904: bool,
    /// The day on which it was last saved, as its cells count days.
    pub saved_on: Option<f64>,
    /// Circular references are meant, and are solved by iteration.
    pub iterates: bool,
    /// Results are rounded to the digits that their cells show.
    pub rounds_as_shown: bool,
    /// The program that wrote it asks for a recalculation on opening, as libraries that do not calculate do.
    pub asks_for_calculation: bool,
    /// The formulas are in the xlsx syntax, which the engine reads.
    pub is_calculable: bool,
}

#[derive(Default)]
pub(crate) struct Sheet {
    pub name: String,
    /// The name of its part in an xlsx file.
    pub part: String,
    pub is_hidden: bool,
    /// The cells that have a value or a formula, in the order of their positions.
    pub cells: Vec<Cell>,
    pub hidden_rows: BTreeSet<u32>,
    /// It has a filter outside its tables, which may be what hides rows.
    pub has_filter: bool,
    /// The first and last column of each hidden group.
    pub hidden_columns: Vec<(u32, u32)>,
    pub merged: Vec<Range>,
    /// Each comment's cell and text.
    pub comments: Vec<(String, String)>,
    /// The row of each hyperlink.
    pub linked_rows: Vec<u32>,
    /// The formulas from which its drop-down lists take their choices.
    pub list_sources: Vec<String>,
    /// The texts that have raised or struck parts, with marks for those.
    pub marked_texts: HashMap<Position, Rc<str>>,
    pub text_boxes: Vec<String>,
    pub charts: Vec<Chart>,
    pub tables: Vec<Table>,
    pub pictures: usize,
    pub pivot_tables: usize,
    pub validation_rules: usize,
    pub conditional_formats: usize,
    pub sparklines: usize,
    pub slicers: usize,
}

#[derive(Clone, Default)]
pub(crate) struct Cell {
    pub at: Position,
    /// The stored value, or after [`Workbook::calculate_if`] the computed one.
    pub value: Value,
    pub style: u32,
    pub formula: Option<Box<Formula>>,
    /// The value is one of the results of an array formula in another cell.
    pub is_array_result: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Value {
    #[default]
    Empty,
    Number(f64),
    Text(Rc<str>),
    Boolean(bool),
    Error(Rc<str>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Formula {
    /// The text as the file has it, without the `=`.
    pub text: String,
    pub kind: FormulaKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FormulaKind {
    Single,
    /// An array formula, which fills a fixed range.
    Array(Range),
    /// A dynamic array formula, with the range that its results filled last.
    Spill(Range),
    /// A what-if table.
    DataTable(Range),
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Style {
    /// The number format's code. It is empty for the General format.
    pub format: String,
    pub is_struck: bool,
    pub is_bold: bool,
}

pub(crate) struct DefinedName {
    pub name: String,
    pub formula: String,
    /// The sheet that it belongs to, unless it holds in the whole workbook.
    pub sheet: Option<usize>,
    /// A program made it for its own use.
    pub is_internal: bool,
}

pub(crate) struct Table {
    pub name: String,
    pub range: Range,
    pub columns: Vec<String>,
    pub header_rows: u32,
    pub totals_rows: u32,
}

impl Workbook {
    /// Reads a workbook with the values that it has stored.
    pub fn read(format: Format, bytes: &[u8]) -> Result<Self, DocumentError> {
        match format {
            Format::Xlsx => Self::from_package(&mut Package::open(bytes, format)?),
            _ => other_formats::read(format, bytes),
        }
    }

    pub fn from_package(package: &mut Package) -> Result<Self, DocumentError> {
        xlsx::read(package)
    }

    /// Finds a sheet as a formula does, whatever the letter case.
    pub fn sheet_index(&self, name: &str) -> Option<usize> {
        let exact = self.sheets.iter().position(|sheet| sheet.name == name);
        exact
            .or_else(|| self.sheets.iter().position(|sheet| sheet.name.to_lowercase() == name.to_lowercase()))
    }

    /// The sheet that a token of a formula on sheet `own` points at, if it is one sheet of this workbook.
    pub fn sheet_of(&self, token: &formula::Token, own: Option<usize>) -> Option<usize> {
        token.sheet().map_or(own, |name| self.sheet_index(&name))
    }

    /// The definition that `name` has on a sheet.
    pub fn defined_name(&self, name: &str, sheet: Option<usize>) -> Option<&DefinedName> {
        let name = name.to_lowercase();
        let named = |scope| self.names.iter().find(|it| it.sheet == scope && it.name.to_lowercase() == name);
        named(sheet).or_else(|| named(None))
    }

    pub fn style(&self, cell: &Cell) -> &Style {
        static GENERAL: Style = Style { format: String::new(), is_struck: false, is_bold: false };
        self.styles.get(cell.style as usize).unwrap_or(&GENERAL)
    }

    /// Every cell, with the index of its sheet.
    pub fn cells(&self) -> impl Iterator<Item = (usize, &Cell)> {
        self.sheets
            .iter()
            .enumerate()
            .flat_map(|(index, sheet)| sheet.cells.iter().map(move |it| (index, it)))
    }

    pub fn cell_name(&self, sheet: usize, at: Position) -> String {
        format!("{}!{at}", self.sheets[sheet].name)
    }
}

impl DefinedName {
    /// Its formula as it reads in a cell. A file has relative references as they read in A1.
    pub fn formula_at(&self, at: Position) -> String {
        formula::copy(&self.formula, Position { row: 1, column: 1 }, at)
    }
}

impl Sheet {
    pub fn index_of(&self, at: Position) -> Option<usize> {
        self.cells.binary_search_by_key(&at, |cell| cell.at).ok()
    }

    pub fn cell(&self, at: Position) -> Option<&Cell> {
        self.index_of(at).map(|index| &self.cells[index])
    }

    /// The indexes of the cells in these rows.
    pub fn indexes_in_rows(&self, rows: std::ops::RangeInclusive<u32>) -> std::ops::Range<usize> {
        let start = self.cells.partition_point(|cell| cell.at.row < *rows.start());
        start..start + self.cells[start..].partition_point(|cell| cell.at.row <= *rows.end())
    }

    pub fn row(&self, row: u32) -> &[Cell] {
        &self.cells[self.indexes_in_rows(row..=row)]
    }

    pub fn rows(&self) -> impl Iterator<Item = &[Cell]> {
        self.cells.chunk_by(|one, other| one.at.row == other.at.row)
    }

    pub fn cells_in(&self, range: Range) -> impl Iterator<Item = &Cell> {
        self.cells[self.indexes_in_rows(range.rows())].iter().filter(move |cell| range.contains(cell.at))
    }

    /// Puts the cells in order. Of two at one position, the earlier is kept.
    fn sort_cells(&mut self) {
        self.cells.sort_by_key(|cell| cell.at);
        self.cells.dedup_by_key(|cell| cell.at);
    }
}

impl Cell {
    pub fn formula_text(&self) -> Option<&str> {
        self.formula.as_ref().map(|formula| formula.text.as_str())
    }

    /// Whether its value was typed in, and not computed.
    pub fn is_constant(&self) -> bool {
        self.formula.is_none() && !self.is_array_result
    }

    /// Whether it has no formula, and no value except white space.
    pub fn is_blank(&self) -> bool {
        self.formula.is_none()
            && match &self.value {
                Value::Empty => true,
                Value::Text(text) => text.trim().is_empty(),
                _ => false,
            }
    }

    /// The cells that its formula fills.
    pub fn result_range(&self) -> Range {
        match self.formula.as_ref().map(|formula| formula.kind) {
            Some(FormulaKind::Array(range) | FormulaKind::Spill(range) | FormulaKind::DataTable(range)) => {
                range
            }
            _ => Range::cell(self.at),
        }
    }
}

fn too_many(what: &str) -> DocumentError {
    DocumentError::TooLarge(format!("it has over {MAX_CELLS} {what}"))
}
