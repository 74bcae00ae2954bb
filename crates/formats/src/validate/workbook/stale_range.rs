//! Finds the references that an edit has left behind: they no longer cover what they did, or stop just short of
//! new rows.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap, HashSet};

use bowline_core::Issue;

use super::additions::{added_columns, added_rows, is_after_gap, missed_term, summed_cells};
use super::alignment::{Alignment, SheetMove};
use crate::workbook::address::{Position, Range};
use crate::workbook::formula::{Area, Kind, Token, tokens};
use crate::workbook::{Cell, Sheet, Workbook};

/// How many ranges of new formulas are searched for one that sums the added rows.
const MAX_NEW_RANGES: usize = 2000;

pub(super) fn find(alignment: &Alignment) -> Vec<Issue> {
    let mut finder = Finder {
        alignment,
        issues: Vec::new(),
        is_covered: HashMap::new(),
        with_added_rows: HashMap::new(),
        new_ranges: OnceCell::new(),
    };
    for (index, moved) in alignment.sheets.iter().enumerate() {
        let Some(moved) = moved else { continue };
        let sheets = Some([index, moved.index]);
        for cell in &moved.old.cells {
            if let Some(old) = cell.formula_text()
                && let Some(now) = moved.position(cell.at).and_then(|at| moved.new.cell(at))
                && let Some(new) = now.formula_text()
            {
                let name = || format!("{} (={new})", alignment.new.cell_name(moved.index, now.at));
                let found = finder.issues.len();
                finder.compare([old, new], sheets, Some(cell.at), name);
                if finder.issues.len() == found {
                    finder.compare_terms([old, new], [index, moved.index], cell.at, name);
                }
            }
        }
        if moved.old.charts.len() <= moved.new.charts.len() {
            for (old, new) in moved.old.charts.iter().zip(&moved.new.charts) {
                let name = || format!("the {} on sheet {:?}", new.name, moved.new.name);
                finder.compare([&old.references.join(","), &new.references.join(",")], None, None, name);
            }
        }
        if moved.old.list_sources.len() == moved.new.list_sources.len() {
            for (old, new) in moved.old.list_sources.iter().zip(&moved.new.list_sources) {
                let name = || format!("a drop-down list on sheet {:?}", moved.new.name);
                finder.compare([old, new], sheets, None, name);
            }
        }
        finder.issues.extend(hiding_merge(moved));
        for old in &moved.old.tables {
            if let Some(new) = moved.new.tables.iter().find(|it| it.name == old.name) {
                let ranges = [old.range.to_string(), new.range.to_string()];
                finder.compare([&ranges[0], &ranges[1]], sheets, None, || format!("the table {}", new.name));
            }
        }
    }
    for old in alignment.old.names.iter().filter(|name| !name.is_internal) {
        let scope = old.sheet.and_then(|sheet| Some(alignment.sheets.get(sheet)?.as_ref()?.index));
        if let Some(new) = alignment.new.defined_name(&old.name, scope) {
            finder.compare([&old.formula, &new.formula], None, None, || format!("the name {}", new.name));
        }
    }
    finder.issues
}

struct Finder<'a> {
    alignment: &'a Alignment<'a>,
    issues: Vec<Issue>,
    /// The answers of [`covers_the_same`], because many formulas name one long range.
    is_covered: HashMap<(usize, Position, Position), bool>,
    /// The same for [`added_rows`].
    with_added_rows: HashMap<(usize, [Position; 4]), Option<Range>>,
    /// The ranges that the edit's new formulas name, with their sheets.
    new_ranges: OnceCell<Vec<(usize, Range)>>,
}

/// What names a range.
#[derive(Clone, Copy)]
struct RangeUser {
    /// It is a cell's formula, and not a chart, a table or a name.
    is_formula: bool,
    /// The formula's old place, if that is on the range's sheet.
    own_cell: Option<Position>,
    /// The range ends at the formula's own row, as a running total's does.
    is_running: bool,
}

/// The references of a formula, each with its sheet.
fn areas(workbook: &Workbook, formula: &str, own: Option<usize>) -> Vec<(usize, Area)> {
    let area = |token: &Token| match token.kind {
        Kind::Area(area) => Some((workbook.sheet_of(token, own)?, area)),
        _ => None,
    };
    tokens(formula).iter().filter_map(area).collect()
}

impl Finder<'_> {
    /// Compares a formula before and after the edit. `sheets` has its own sheet in both, and `at` its old cell.
    fn compare(
        &mut self,
        [old, new]: [&str; 2],
        sheets: Option<[usize; 2]>,
        at: Option<Position>,
        name: impl Fn() -> String,
    ) {
        let old_areas = areas(self.alignment.old, old, sheets.map(|[old, _]| old));
        let new_areas = areas(self.alignment.new, new, sheets.map(|[_, new]| new));
        for (index, (sheet, area)) in old_areas.iter().enumerate() {
            let Some(moved) = &self.alignment.sheets[*sheet] else { continue };
            // If references were added or removed, only one that has stayed as it was can be paired with itself.
            let is_paired = old_areas.len() == new_areas.len();
            let mut candidates = new_areas.iter().enumerate().filter(|(_, (sheet, _))| *sheet == moved.index);
            let partner =
                candidates.find(
                    |(other, (_, it))| if is_paired { *other == index } else { area.is_range && it == area },
                );
            let Some((_, (_, now))) = partner else { continue };
            let (before, after) = (area.range(), now.range());
            let own_cell = at.filter(|_| sheets.is_some_and(|[own, _]| own == *sheet));
            let own_row = own_cell.map(|at| at.row);
            let is_running =
                area.rows.iter().flatten().any(|end| !end.is_absolute && Some(end.number) == own_row);

            let mut is_covered = || {
                *self
                    .is_covered
                    .entry((*sheet, before.first, before.last))
                    .or_insert_with(|| covers_the_same(moved, before))
            };
            // A reference that was changed was changed on purpose, so it is not asked what it covers now.
            let is_left_behind = before == after && moved.has_moved && !is_covered();
            let problem = if is_left_behind {
                Some(match moved_range(moved, before).filter(|range| *range != after) {
                    Some(range) => (format!("but those cells are now {range}"), true),
                    None => ("but the cells that were there have moved or gone".to_owned(), true),
                })
            } else if area.rows.is_none() || !area.is_range {
                None
            } else {
                let user = RangeUser { is_formula: at.is_some(), own_cell, is_running };
                self.shortfall(moved, user, [before, after])
            };
            if let Some((problem, is_sure)) = problem {
                self.report(format!("{} refers to {}!{after}, {problem}", name(), moved.new.name), is_sure);
                return;
            }
        }
    }

    fn report(&mut self, message: String, is_sure: bool) {
        let issue = if is_sure { Issue::error } else { Issue::warning };
        self.issues.push(issue("stale_range", message));
    }

    /// What a range leaves out of its list, and whether that is surely a fault.
    fn shortfall(
        &mut self,
        moved: &SheetMove,
        user: RangeUser,
        [before, after]: [Range; 2],
    ) -> Option<(String, bool)> {
        let RangeUser { is_formula, own_cell, is_running } = user;
        let key = (moved.index, [before.first, before.last, after.first, after.last]);
        let mut with_added_rows =
            || *self.with_added_rows.entry(key).or_insert_with(|| added_rows(moved, before, after));
        let mut is_sure = true;
        let (what, list) = if let Some(list) = (!is_running).then(&mut with_added_rows).flatten() {
            ("stops short of the added rows", list)
        } else if let Some(list) = added_columns(moved, own_cell, before, after) {
            // A formula elsewhere may be meant for one period, and a computed column may be a forecast from it.
            let is_typed = moved.new.cell(list.last).is_some_and(Cell::is_constant);
            is_sure =
                !is_formula || is_typed && own_cell.is_some_and(|at| before.rows() == (at.row..=at.row));
            ("stops short of the added columns", list)
        } else {
            let is_total = own_cell.is_some_and(|at| at.row == before.last.row + 1);
            let was = moved_range(moved, before).filter(|_| is_total && moved.old.is_whole_list(before))?;
            let has_slid = after.height() == before.height()
                && after.columns() == was.columns()
                && (was.first.row + 1..=was.last.row).contains(&after.first.row)
                && after.last.row > was.last.row
                && moved.new.has_total_label(moved.position(own_cell?)?.row);
            has_slid.then_some(("no longer covers the first rows", Range { first: was.first, ..after }))?
        };
        is_sure &= !is_after_gap(moved, after, list) && !self.has_own_total(moved.index, after, list);
        Some((format!("which {what}; the list is now {list}"), is_sure))
    }

    /// Whether a new formula sums what was added to the list apart from the rest, as one for the next quarter does.
    fn has_own_total(&self, sheet: usize, covered: Range, list: Range) -> bool {
        let new_ranges = self.new_ranges.get_or_init(|| {
            let Alignment { new, .. } = self.alignment;
            let old_places = self.alignment.old_places_of_formulas();
            let added = new.cells().filter(|(sheet, cell)| !old_places.contains_key(&(*sheet, cell.at)));
            let named = added
                .flat_map(|(sheet, cell)| areas(new, cell.formula_text().unwrap_or_default(), Some(sheet)));
            let ranges = named.filter(|(_, area)| area.is_range).map(|(sheet, area)| (sheet, area.range()));
            ranges.take(MAX_NEW_RANGES).collect()
        });
        let follows = |range: &Range| {
            range.columns() == covered.columns() && range.first.row == covered.last.row + 1
                || range.rows() == covered.rows() && range.first.column == covered.last.column + 1
        };
        new_ranges.iter().any(|(own, range)| *own == sheet && follows(range) && range.contains(list.last))
    }

    /// Like [`Self::compare`], for a formula that adds the cells of a list one by one.
    fn compare_terms(
        &mut self,
        [old, new]: [&str; 2],
        sheets: [usize; 2],
        at: Position,
        name: impl Fn() -> String,
    ) {
        let Some((sheet, before)) = summed_cells(self.alignment.old, old, sheets[0]) else { return };
        let Some(moved) = &self.alignment.sheets[sheet] else { return };
        let named = areas(self.alignment.new, new, Some(sheets[1]));
        let is_named =
            |at: Position| named.iter().any(|(own, area)| *own == moved.index && area.range().contains(at));
        let own_cell = Some(at).filter(|_| sheet == sheets[0]);
        let is_running = before.height() > 1 && own_cell.is_some_and(|at| before.rows().contains(&at.row));
        if let Some(after) = moved_range(moved, before).filter(|_| !is_running)
            && let Some((missed, is_sure)) = missed_term(moved, own_cell, [before, after], is_named)
        {
            let cell = self.alignment.new.cell_name(moved.index, missed);
            // Only a total that stands after its list is plainly meant to cover all of it.
            let is_before_total =
                own_cell.and_then(|at| moved.position(at)).is_some_and(|total| missed < total);
            let is_sure =
                is_sure && is_before_total && !self.has_own_total(moved.index, after, Range::cell(missed));
            self.report(
                format!("{} leaves out {cell}, which was added to the list that it sums", name()),
                is_sure,
            );
        }
    }
}

/// Whether a reference that was not changed still has the same rows and columns in it. They may have been sorted.
fn covers_the_same(moved: &SheetMove, range: Range) -> bool {
    let stays = |lines: &BTreeMap<u32, u32>, inside: std::ops::RangeInclusive<u32>| {
        if inside.start() == inside.end() {
            return lines.get(inside.start()).is_none_or(|to| to == inside.start());
        }
        // Rows are nearly always moved in order, so those at the edges are tried first.
        let mut all = lines
            .range(inside.clone())
            .rev()
            .chain(lines.range(inside.end() + 1..))
            .chain(lines.range(..inside.start()));
        all.all(|(from, to)| inside.contains(from) == inside.contains(to))
    };
    let is_replaced = range.height() == 1
        && !moved.rows.contains_key(&range.first.row)
        && !moved.old.row(range.first.row).is_empty()
        && moved.kept_rows.contains(&range.first.row);
    !is_replaced && stays(&moved.rows, range.rows()) && stays(&moved.columns, range.columns())
}

/// The smallest range that holds the cells that were in `range`.
fn moved_range(moved: &SheetMove, range: Range) -> Option<Range> {
    let mut rows = moved.rows.range(range.rows()).map(|(_, to)| *to);
    let (top, bottom) = rows.next().map(|top| (top, rows.next_back().unwrap_or(top)))?;
    let [left, right] = [range.first.column, range.last.column].map(|column| moved.column(column));
    Some(Range {
        first: Position { row: top.min(bottom), column: left.min(right) },
        last: Position { row: top.max(bottom), column: left.max(right) },
    })
}

/// Merged cells show only their first value. Left behind when rows move, they hide what has moved into them.
fn hiding_merge(moved: &SheetMove) -> Option<Issue> {
    let hides = |sheet: &Sheet, range: Range| {
        sheet.cells_in(range).any(|cell| cell.at != range.first && !cell.is_blank())
    };
    let stayed: HashSet<_> = moved.new.merged.iter().map(|range| (range.first, range.last)).collect();
    let merges = moved
        .old
        .merged
        .iter()
        .filter(|range| moved.has_moved && stayed.contains(&(range.first, range.last)));
    let range = merges.copied().find(|range| hides(moved.new, *range) && !hides(moved.old, *range))?;
    let message =
        format!("{}!{range} is still merged, and hides a value that has moved there", moved.new.name);
    Some(Issue::error("stale_range", message))
}
