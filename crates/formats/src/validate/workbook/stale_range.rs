//! Finds the references that an edit has left behind: they no longer cover what they did, or stop just short of
//! new rows.

use std::collections::{BTreeMap, HashMap, HashSet};

use bowline_core::Issue;

use super::alignment::{Alignment, SheetMove};
use crate::workbook::address::{Position, Range};
use crate::workbook::formula::{Area, Kind, Token, tokens, without_areas};
use crate::workbook::{Cell, Sheet, Value, Workbook};

/// How many rows after a range are followed, to say how far it should reach.
const MAX_ADDED_ROWS: usize = 100_000;
/// A sum of fewer cells, such as net and tax, is no list.
const MIN_TERMS: usize = 3;

pub(super) fn find(alignment: &Alignment) -> Vec<Issue> {
    let mut finder = Finder { alignment, issues: Vec::new(), is_covered: HashMap::new() };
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
                if finder.issues.len() == found
                    && let Some(missed) = missed_term(moved, cell.at, [old, new])
                {
                    let message =
                        format!("{} leaves out {missed}, which was added to the list that it sums", name());
                    finder.issues.push(Issue::error("stale_range", message));
                }
            }
        }
        if moved.old.charts.len() <= moved.new.charts.len() {
            for (old, new) in moved.old.charts.iter().zip(&moved.new.charts) {
                let name = || format!("the {} on sheet {:?}", new.name, moved.new.name);
                finder.compare([&old.references.join(","), &new.references.join(",")], None, None, name);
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
            let reach =
                if is_running || area.rows.is_none() { None } else { added_rows(moved, before, after) };
            let problem = match (is_left_behind, reach) {
                (true, _) => match moved_range(moved, before).filter(|range| *range != after) {
                    Some(range) => format!("but those cells are now {range}"),
                    None => "but the cells that were there have moved or gone".to_owned(),
                },
                (false, Some(range)) => {
                    format!("which stops short of the added rows; the list is now {range}")
                }
                (false, None) => match own_cell.and_then(|at| added_columns(moved, at, before, after)) {
                    Some(range) => format!("which stops short of the added columns; the list is now {range}"),
                    None => continue,
                },
            };
            let message = format!("{} refers to {}!{after}, {problem}", name(), moved.new.name);
            // Rows between a gap and the total may be new entries, or something else, such as a target.
            let next = moved.new.after_spacer(after.last.row + 1);
            let is_unsure = !is_left_behind
                && next > after.last.row + 1
                && reach.is_some_and(|range| range.first == after.first)
                && !moved.new.continues_series(next, after.last.row);
            let issue = if is_unsure { Issue::warning } else { Issue::error };
            self.issues.push(issue("stale_range", message));
            return;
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

/// If a range covered a whole list, and entries have been added just outside it, the range with those entries.
fn added_rows(moved: &SheetMove, before: Range, after: Range) -> Option<Range> {
    let is_added = |sheet: &Sheet, row: u32, entry: u32| {
        let cells = Range { first: Position { row, ..after.first }, last: Position { row, ..after.last } };
        !moved.kept_rows.contains(&row)
            && sheet.cells_in(cells).next().is_some()
            && sheet.continues_list(row, entry)
    };
    if before.height() < 2 {
        return None;
    }
    let (first, last) = (after.first.row, after.last.row);
    let start = moved.new.after_spacer(last + 1);
    let below = (start..).take(MAX_ADDED_ROWS).take_while(|row| is_added(moved.new, *row, last)).last();
    // After a gap they are another list, unless the total follows them.
    let is_above_total = |end: &u32| {
        let next = moved.new.after_spacer(end + 1);
        moved.kept_rows.contains(&next) && moved.new.sums_rows_above(next)
    };
    let below = below.filter(|end| start == last + 1 || is_above_total(end));
    // Above the first entry there is the heading, so a new row there that has nothing above it is a heading too.
    let above =
        (2..first).rev().take(MAX_ADDED_ROWS).take_while(|row| is_added(moved.new, *row, first)).last();
    let range = Range {
        first: Position { row: above.unwrap_or(first), ..after.first },
        last: Position { row: below.unwrap_or(last), ..after.last },
    };
    (range != after && moved.old.is_whole_list(before)).then_some(range)
}

/// If the formula at `total` stood right after the part of its row that it covers, and numbers have been put between the
/// two, the range with those numbers.
fn added_columns(moved: &SheetMove, total: Position, before: Range, after: Range) -> Option<Range> {
    let was_next = before.height() == 1
        && before.width() > 1
        && total == Position { column: before.last.column + 1, ..before.last };
    let now = moved.position(total).filter(|now| was_next && now.row == after.last.row)?;
    let is_number = |column| {
        let cell = moved.new.cell(Position { column, ..now });
        cell.is_some_and(|cell| cell.is_constant() && matches!(cell.value, Value::Number(_)))
    };
    let last = (after.last.column + 1..now.column).take_while(|column| is_number(*column)).last()?;
    Some(Range { last: Position { column: last, ..after.last }, ..after })
}

/// The cells, in order, of a formula that only adds them one by one, as `B2+B3+B4` and `SUM(B2,B3,B4)` do.
fn terms(formula: &str) -> Option<Vec<Position>> {
    if formula.matches(['+', ',']).count() + 1 < MIN_TERMS {
        return None;
    }
    let rest = without_areas(formula).to_ascii_uppercase().replace("SUM(", "");
    if !rest.chars().all(|it| "+,() ".contains(it)) {
        return None;
    }
    let cell = |token: &Token| match token.kind {
        Kind::Area(area) => Some((!area.is_range).then(|| area.range().first)),
        _ => None,
    };
    let mut terms: Vec<_> = tokens(formula).iter().filter_map(cell).collect::<Option<_>>()?;
    terms.sort();
    (terms.len() >= MIN_TERMS).then_some(terms)
}

/// If the formula at `total` added all cells of a list one by one, the first new entry that it leaves out.
fn missed_term(moved: &SheetMove, total: Position, formulas: [&str; 2]) -> Option<Position> {
    let (old, new) = (terms(formulas[0])?, terms(formulas[1])?);
    let span = |terms: &[Position]| Range { first: terms[0], last: terms[terms.len() - 1] };
    let (before, after) = (span(&old), span(&new));
    let is_line =
        |range: Range| range.first.column <= range.last.column && (range.width() == 1 || range.height() == 1);
    if !is_line(before) || !is_line(after) || !before.positions().take(old.len() + 1).eq(old.iter().copied())
    {
        return None;
    }
    let is_missed = |at: &Position| {
        let is_number = |cell: &Cell| cell.formula.is_some() || matches!(cell.value, Value::Number(_));
        new.binary_search(at).is_err() && moved.new.cell(*at).is_some_and(is_number)
    };
    if before.height() == 1 {
        let list = added_columns(moved, total, before, after)?;
        return list.positions().skip(after.width() as usize).find(is_missed);
    }
    let list = added_rows(moved, before, after).or(moved.old.is_whole_list(before).then_some(after))?;
    let is_entry = |at: &Position| {
        let is_after_gap = at.row > after.last.row && moved.new.row(after.last.row + 1).is_empty();
        !moved.kept_rows.contains(&at.row)
            && moved.new.continues_list(at.row, after.last.row)
            && (!is_after_gap || moved.new.continues_series(at.row, after.last.row))
    };
    moved.new.cells_in(list).map(|cell| cell.at).filter(is_missed).find(is_entry)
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
