//! Works out where the sheets, rows and columns of a workbook went in an edit.
//!
//! A value that occurs once before the edit and once after it is a clue. A row goes where its clues or its
//! neighbours suggest, if more of its cells are found there than in its old place.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use crate::workbook::address::Position;
use crate::workbook::{Cell, Sheet, Value, Workbook, formula};

pub(super) struct Alignment<'a> {
    pub old: &'a Workbook,
    pub new: &'a Workbook,
    /// For each old sheet, what has become of it.
    pub sheets: Vec<Option<SheetMove<'a>>>,
}

pub(super) struct SheetMove<'a> {
    pub old: &'a Sheet,
    pub new: &'a Sheet,
    /// The new sheet's index.
    pub index: usize,
    /// The new number of each old row that is not empty and is still there.
    pub rows: BTreeMap<u32, u32>,
    /// The new number of each old column that has clues.
    pub columns: BTreeMap<u32, u32>,
    /// The new numbers of the rows in `rows`.
    pub kept_rows: HashSet<u32>,
    /// Whether any row or column has another number now.
    pub has_moved: bool,
}

impl<'a> Alignment<'a> {
    pub fn new(old: &'a Workbook, new: &'a Workbook) -> Self {
        let mut unclaimed: Vec<_> = (0..new.sheets.len())
            .filter(|index| old.sheet_index(&new.sheets[*index].name).is_none())
            .collect();
        let align = |sheet: &'a Sheet| {
            let index = new.sheet_index(&sheet.name).or_else(|| {
                let position = unclaimed.iter().position(|index| is_renamed(sheet, &new.sheets[*index]))?;
                Some(unclaimed.remove(position))
            })?;
            Some(SheetMove::new(sheet, &new.sheets[index], index))
        };
        Self { old, new, sheets: old.sheets.iter().map(align).collect() }
    }

    /// The old sheet and position of each formula, by its new ones.
    pub fn old_places_of_formulas(&self) -> HashMap<(usize, Position), (usize, Position)> {
        let place = |(sheet, cell): (usize, &Cell)| {
            let moved = self.sheets[sheet].as_ref().filter(|_| cell.formula.is_some())?;
            Some(((moved.index, moved.position(cell.at)?), (sheet, cell.at)))
        };
        self.old.cells().filter_map(place).collect()
    }
}

/// Whether the new sheet has at least half of the old one's values.
fn is_renamed(old: &Sheet, new: &Sheet) -> bool {
    let [old, new] = [old, new].map(|sheet| sheet.cells.iter().filter_map(constant).collect::<HashSet<_>>());
    old.intersection(&new).count() * 2 >= old.len()
}

#[derive(PartialEq, Eq, Hash)]
enum Constant<'a> {
    Number(u64),
    Text(&'a str),
}

fn constant(cell: &Cell) -> Option<Constant<'_>> {
    match &cell.value {
        // Saving a number again can change its last digit.
        Value::Number(number) if cell.is_constant() => {
            Some(Constant::Number(number.to_bits().wrapping_add(128) >> 8))
        }
        Value::Text(text) if cell.is_constant() => Some(Constant::Text(text)),
        _ => None,
    }
}

/// The old and the new position of each value that occurs once in both sheets.
fn clues(old: &Sheet, new: &Sheet) -> Vec<(Position, Position)> {
    fn unique(sheet: &Sheet) -> HashMap<Constant<'_>, Option<Position>> {
        let mut places = HashMap::new();
        for (value, at) in sheet.cells.iter().filter_map(|cell| Some((constant(cell)?, cell.at))) {
            places.entry(value).and_modify(|place| *place = None).or_insert(Some(at));
        }
        places
    }
    let new = unique(new);
    unique(old).into_iter().filter_map(|(value, at)| at.zip(*new.get(&value)?)).collect()
}

impl<'a> SheetMove<'a> {
    fn new(old: &'a Sheet, new: &'a Sheet, index: usize) -> Self {
        let clues = clues(old, new);
        let columns = align_columns(old, &clues);
        let mut moved = Self {
            old,
            new,
            index,
            rows: BTreeMap::new(),
            columns,
            kept_rows: HashSet::new(),
            has_moved: false,
        };
        moved.align_rows(&clues);
        moved.has_moved = moved.rows.iter().chain(&moved.columns).any(|(from, to)| from != to);
        moved
    }

    /// A column without clues is taken to move with the nearest one to its left that has some.
    pub fn column(&self, column: u32) -> u32 {
        self.columns.range(..=column).next_back().map_or(column, |(from, to)| column - from + to)
    }

    /// What an old cell has become, if its row is still there.
    pub fn position(&self, at: Position) -> Option<Position> {
        Some(Position { row: *self.rows.get(&at.row)?, column: self.column(at.column) })
    }

    fn align_rows(&mut self, clues: &[(Position, Position)]) {
        let suggested: BTreeSet<_> = clues.iter().map(|(from, to)| (from.row, to.row)).collect();
        let mut candidates = Vec::new();
        let mut offset = 0;
        for row in self.old.rows() {
            let number = row[0].at.row;
            let own = suggested
                .range((number, 0)..(number + 1, 0))
                .map(|(_, to)| i64::from(*to) - i64::from(number));
            let next =
                suggested.range((number + 1, 0)..).next().map(|(from, to)| i64::from(*to) - i64::from(*from));
            // In a tie, the row moves as the one above it did.
            let mut offsets: Vec<_> = [offset, 0]
                .into_iter()
                .chain(own.take(4))
                .chain(next)
                .chain([offset + 1, offset - 1])
                .collect();
            let mut seen = HashSet::new();
            offsets.retain(|offset| seen.insert(*offset));
            let targets =
                offsets.into_iter().filter_map(|offset| u32::try_from(i64::from(number) + offset).ok());
            let scored: Vec<_> =
                targets.map(|to| (self.likeness(row, to), to)).filter(|(score, _)| *score > 0).collect();
            if let Some((_, best)) = scored.iter().min_by_key(|(score, _)| Reverse(*score)) {
                offset = i64::from(*best) - i64::from(number);
            }
            candidates.extend(
                scored.into_iter().enumerate().map(|(rank, (score, to))| (Reverse(score), rank, number, to)),
            );
        }
        candidates.sort_unstable();
        for (_, _, from, to) in candidates {
            if !self.rows.contains_key(&from) && self.kept_rows.insert(to) {
                self.rows.insert(from, to);
            }
        }
    }

    /// How much of an old row is found in a new one. A label counts more than a number, and a formula least.
    fn likeness(&self, row: &[Cell], to: u32) -> usize {
        let score = |cell: &Cell| {
            let other = self.new.cell(Position { row: to, column: self.column(cell.at.column) })?;
            match (cell.formula_text().zip(other.formula_text()), constant(cell)) {
                (Some((one, other)), _) => (one == other
                    || formula::without_areas(one) == formula::without_areas(other))
                .then_some(1),
                (None, Some(value)) if constant(other).as_ref() == Some(&value) => {
                    Some(if matches!(value, Constant::Text(_)) { 5 } else { 3 })
                }
                // A formula may have been replaced by its result.
                _ => (cell.formula.is_some() && cell.value == other.value).then_some(1),
            }
        };
        row.iter().filter_map(score).sum()
    }
}

/// A column goes where its heading went, or else where most of its clues did.
fn align_columns(old: &Sheet, clues: &[(Position, Position)]) -> BTreeMap<u32, u32> {
    let mut votes: BTreeMap<u32, BTreeMap<u32, usize>> = BTreeMap::new();
    for (from, to) in clues {
        *votes.entry(from.column).or_default().entry(to.column).or_default() += 1;
    }
    let mut tops = HashMap::new();
    for cell in old.cells.iter().filter(|cell| matches!(cell.value, Value::Text(_))) {
        tops.entry(cell.at.column).or_insert(cell.at);
    }
    let headings: HashSet<_> =
        clues.iter().filter(|(from, _)| tops.get(&from.column) == Some(from)).collect();
    let headings: HashMap<_, _> = headings.into_iter().map(|(from, to)| (from.column, to.column)).collect();
    let winner = |(column, votes): (u32, BTreeMap<u32, usize>)| {
        let (to, count) = votes.into_iter().max_by_key(|(to, count)| (*count, *to == column))?;
        // One number that turns up in another column is more likely chance than a move.
        let heading = headings.get(&column);
        let is_sure = heading.map_or(count >= 2 || to == column, |heading| *heading == to);
        Some((column, if is_sure { to } else { *heading? }))
    };
    votes.into_iter().filter_map(winner).collect()
}
