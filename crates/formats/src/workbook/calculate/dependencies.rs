//! Which cells each formula reads.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use super::tables;
use crate::workbook::address::{Position, Range};
use crate::workbook::formula::{Kind, function_name, tokens};
use crate::workbook::{Cell, Workbook};

const MAX_NAME_DEPTH: usize = 8;
/// After this many passes over the formulas, all that are left count as dependants.
const MAX_PASSES: usize = 64;
/// How much of one array formula's range is put in a set.
const MAX_MARKED_RESULTS: usize = 100_000;

/// The rows that are in the set, for each sheet and column.
pub(crate) struct CellSet(Vec<BTreeMap<u32, BTreeSet<u32>>>);

impl CellSet {
    pub fn new(workbook: &Workbook) -> Self {
        Self(vec![BTreeMap::new(); workbook.sheets.len()])
    }

    pub fn insert(&mut self, sheet: usize, at: Position) {
        self.0[sheet].entry(at.column).or_default().insert(at.row);
    }

    /// Adds the cells that a formula fills.
    pub fn insert_results(&mut self, sheet: usize, formula: &Cell) {
        for at in formula.result_range().positions().take(MAX_MARKED_RESULTS) {
            self.insert(sheet, at);
        }
    }

    pub fn contains(&self, sheet: usize, at: Position) -> bool {
        self.overlaps(sheet, Range::cell(at))
    }

    pub fn overlaps(&self, sheet: usize, range: Range) -> bool {
        self.0[sheet].range(range.columns()).any(|(_, rows)| rows.range(range.rows()).next().is_some())
    }

    fn is_empty(&self) -> bool {
        self.0.iter().all(BTreeMap::is_empty)
    }
}

/// The formulas are numbered in the order of [`Workbook::cells`]. Their references are found on first use,
/// because a sound workbook needs none.
pub(crate) struct Dependencies<'a> {
    workbook: &'a Workbook,
    formulas: OnceCell<Vec<Reader<'a>>>,
}

struct Reader<'a> {
    sheet: usize,
    cell: &'a Cell,
    ranges: Vec<(usize, Range)>,
    /// It works out its references as it runs, so it may read any cell.
    is_indirect: bool,
}

impl<'a> Dependencies<'a> {
    pub fn new(workbook: &'a Workbook) -> Self {
        Self { workbook, formulas: OnceCell::new() }
    }

    fn readers(&self) -> &[Reader<'a>] {
        let reader = |(sheet, cell): (usize, &'a Cell)| {
            let mut reader = Reader { sheet, cell, ranges: Vec::new(), is_indirect: false };
            reader.add(self.workbook, cell.formula_text()?, 0);
            Some(reader)
        };
        self.formulas.get_or_init(|| self.workbook.cells().filter_map(reader).collect())
    }

    /// The ranges that a formula names, with their sheets.
    pub fn ranges(&self, formula: usize) -> &[(usize, Range)] {
        &self.readers()[formula].ranges
    }

    /// Whether a formula names one of `cells`.
    pub fn reads_any(&self, formula: usize, cells: &CellSet) -> bool {
        self.ranges(formula).iter().any(|(sheet, range)| cells.overlaps(*sheet, *range))
    }

    /// Adds to `cells` every formula that may depend on one of them, and returns those formulas.
    pub fn add_dependants(&self, cells: &mut CellSet) -> Vec<usize> {
        if cells.is_empty() {
            return Vec::new();
        }
        let readers = self.readers();
        let mut dependants = Vec::new();
        let mut others: Vec<_> = (0..readers.len()).collect();
        for pass in 0..=MAX_PASSES {
            let before = dependants.len();
            others.retain(|&index| {
                let reader = &readers[index];
                let depends = pass == MAX_PASSES || reader.is_indirect || self.reads_any(index, cells);
                if depends {
                    cells.insert_results(reader.sheet, reader.cell);
                    dependants.push(index);
                }
                !depends
            });
            if dependants.len() == before {
                break;
            }
            // Chains of formulas run up a sheet as well as down it.
            others.reverse();
        }
        dependants
    }
}

impl Reader<'_> {
    fn add(&mut self, workbook: &Workbook, formula: &str, depth: usize) {
        for token in tokens(formula) {
            let sheet = workbook.sheet_of(&token, Some(self.sheet));
            match token.kind {
                Kind::Area(_) if token.spans_sheets() => self.is_indirect = true,
                Kind::Area(area) => self.ranges.extend(sheet.map(|sheet| (sheet, area.range()))),
                Kind::Function(name) if matches!(&*function_name(name), "INDIRECT" | "OFFSET") => {
                    self.is_indirect = true;
                }
                Kind::Name(name) | Kind::Function(name) => match workbook.defined_name(name, sheet) {
                    Some(defined) if depth < MAX_NAME_DEPTH => {
                        self.add(workbook, &defined.formula_at(self.cell.at), depth + 1)
                    }
                    Some(_) => self.is_indirect = true,
                    None => self.add_table(workbook, name, ""),
                },
                Kind::Table(name) => self.add_table(workbook, name, &formula[token.span][name.len()..]),
                Kind::Error(_) | Kind::Malformed => {}
            }
        }
    }

    fn add_table(&mut self, workbook: &Workbook, name: &str, brackets: &str) {
        let found = tables::resolve(workbook, (self.sheet, self.cell.at), name, brackets);
        self.ranges.extend(found.map(|(sheet, area)| (sheet, area.range())));
    }
}
