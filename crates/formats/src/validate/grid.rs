//! Previews of tables for a person: the first rows and columns of a CSV file or of each sheet.

use serde::{Deserialize, Serialize};

use super::delimited::Records;
use super::table::{Row, Table};
use super::{Options, text_with_lf};
use crate::workbook::{Cell, Workbook};
use crate::worker::{self, Job};
use crate::{DocumentError, Format};

const MAX_SHEETS: usize = 20;
const MAX_ROWS: usize = 500;
const MAX_COLUMNS: usize = 50;
/// The limit on the text in one grid. The row that exceeds it is the last one included.
const MAX_BYTES: usize = 256 << 10;
const MAX_CELL_CHARACTERS: usize = 1000;

/// Previews the tables of a CSV file, a TSV file or a workbook, parsed as the validators parse them. Returns
/// `None` for any other extension, and for a file that cannot be parsed.
pub fn grids(extension: &str, bytes: &[u8]) -> Option<Vec<Grid>> {
    match extension.to_ascii_lowercase().as_str() {
        "csv" => delimited(bytes, ','),
        "tsv" => delimited(bytes, '\t'),
        other => {
            let format = Format::from_extension(other).filter(|format| format.is_workbook())?;
            worker::run(Job::Grids(format), &[bytes], &|| false).ok()
        }
    }
}

/// The first rows of a table that are not blank.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grid {
    /// The sheet's name, in a workbook.
    pub name: Option<String>,
    /// Each row's cells from the first column on.
    pub rows: Vec<Vec<String>>,
    /// The number of each row on its sheet, or of its first line in a text file.
    pub numbers: Vec<usize>,
    /// Whether rows, columns or, on the last grid, sheets were left out.
    pub is_cut: bool,
    bytes: usize,
}

impl Grid {
    /// The position of the header among the rows. Those before it are a title.
    pub fn header(&self) -> usize {
        let mut table = Table::default();
        for (cells, number) in self.rows.iter().zip(&self.numbers) {
            let cells = cells.iter().cloned().enumerate().filter(|(_, text)| !text.trim().is_empty());
            table.push(Row { number: *number, cells: cells.collect() });
        }
        table.header(&Options::default())
    }

    fn push(&mut self, number: usize, cells: impl IntoIterator<Item = (usize, String)>) {
        if self.rows.len() == MAX_ROWS || self.bytes > MAX_BYTES {
            self.is_cut = true;
            return;
        }
        let mut row = Vec::new();
        for (column, text) in cells {
            if column < MAX_COLUMNS {
                row.resize(row.len().max(column + 1), String::new());
                row[column] = crate::excerpt(&text, MAX_CELL_CHARACTERS);
                self.bytes += row[column].len();
            } else {
                self.is_cut = true;
            }
        }
        self.rows.push(row);
        self.numbers.push(number);
    }
}

fn delimited(bytes: &[u8], usual: char) -> Option<Vec<Grid>> {
    let text = text_with_lf(bytes).ok()?;
    let mut grid = Grid::default();
    for record in Records::new(&text, usual) {
        let record = record.ok()?;
        if !record.is_blank() {
            grid.push(record.line, record.fields.into_iter().enumerate());
        }
    }
    Some(vec![grid])
}

pub(crate) fn sheet_grids(
    format: Format,
    bytes: &[u8],
    calculates: bool,
) -> Result<Vec<Grid>, DocumentError> {
    let mut workbook = Workbook::read(format, bytes)?;
    workbook.calculate_if(calculates);
    let mut grids = Vec::new();
    for sheet in workbook.sheets.iter().take(MAX_SHEETS) {
        let is_cut = grids.len() + 1 == MAX_SHEETS && workbook.sheets.len() > MAX_SHEETS;
        let mut grid = Grid { name: Some(sheet.name.clone()), is_cut, ..Grid::default() };
        for row in sheet.rows().filter(|row| !row.iter().all(Cell::is_blank)) {
            let cells = row.iter().filter(|cell| !cell.is_blank());
            grid.push(
                row[0].at.row as usize,
                cells.map(|cell| (cell.at.column as usize - 1, workbook.shown_text(cell))),
            );
        }
        grids.push(grid);
    }
    Ok(grids)
}
