//! Finds the rows and columns that an edit has added to a list. `before` is a range over the list in the old sheet,
//! and `after` is that range in the new one.

use super::alignment::SheetMove;
use crate::workbook::address::{Position, Range};
use crate::workbook::blocks::{MIN_TERMS, is_series};
use crate::workbook::formula::{Kind, Token, calls, tokens};
use crate::workbook::{Cell, Sheet, Value, Workbook};

/// How many rows after a range are followed, to say how far it should reach.
const MAX_ADDED_ROWS: usize = 100_000;
/// How far down a sheet a column's heading is looked for.
const MAX_HEADING_ROW: u32 = 30;
/// How far from a sum's term the cells may be that it is made up of.
const MAX_PART_ROWS: u32 = 50;

/// If the range covered a whole list, and entries have been added just outside it, the range with those entries.
pub(super) fn added_rows(moved: &SheetMove, before: Range, after: Range) -> Option<Range> {
    let is_added = |row: u32, entry: u32| {
        let cells = Range { first: Position { row, ..after.first }, last: Position { row, ..after.last } };
        !moved.kept_rows.contains(&row)
            && moved.new.cells_in(cells).next().is_some()
            && moved.new.continues_list(row, entry)
    };
    if before.height() == 1 && before.width() > 1 {
        return None;
    }
    let (first, last) = (after.first.row, after.last.row);
    let start = moved.new.after_spacer(last + 1);
    let below = (start..).take(MAX_ADDED_ROWS).take_while(|row| is_added(*row, last)).last();
    // After a gap they are another list, unless the total follows them.
    let is_above_total = |end: &u32| {
        let next = moved.new.after_spacer(end + 1);
        moved.kept_rows.contains(&next)
            && (moved.new.sums_rows_above(next) || moved.new.has_total_label(next))
    };
    let below = below.filter(|end| start == last + 1 || is_above_total(end));
    // Above the first entry there is the heading, so a new row there that has nothing above it is a heading too.
    let above = (2..first).rev().take(MAX_ADDED_ROWS).take_while(|row| is_added(*row, first)).last();
    let range = Range {
        first: Position { row: above.unwrap_or(first), ..after.first },
        last: Position { row: below.unwrap_or(last), ..after.last },
    };
    (range != after && (moved.old.is_whole_list(before) || moved.old.is_only_entry(before))).then_some(range)
}

/// Whether an empty row sets off what was added below the range, which may then be something else, such as a target.
pub(super) fn is_after_gap(moved: &SheetMove, after: Range, list: Range) -> bool {
    let next = moved.new.after_spacer(after.last.row + 1);
    next > after.last.row + 1
        && list.first == after.first
        && list.last.row >= next
        && !moved.new.continues_series(next, after)
}

/// If the range covered a whole row of columns, and more have been added after it, the range with those. Under headings
/// such as months, they must continue the series. Otherwise they must stand between the range and its `total`.
pub(super) fn added_columns(
    moved: &SheetMove,
    total: Option<Position>,
    before: Range,
    after: Range,
) -> Option<Range> {
    if before.width() < 2 || total.is_some_and(|at| before.columns().contains(&at.column)) {
        return None;
    }
    let has_figure = |column| {
        let cell = moved.new.cell(Position { column, ..after.last });
        cell.is_some_and(|cell| !cell.is_blank())
    };
    let last = match series_row(moved.old, before) {
        Some(row) => {
            let is_member = |sheet: &Sheet, at: Position, column| {
                let other = sheet.cell(Position { column, ..at });
                sheet.cell(at).zip(other).is_some_and(|(one, other)| is_series(&one.value, &other.value))
            };
            let old_end = Position { row, ..before.last };
            let end = Position { row: *moved.rows.get(&row)?, ..after.last };
            let was_whole = [before.first.column - 1, before.last.column + 1]
                .iter()
                .all(|column| !is_member(moved.old, old_end, *column));
            let is_added =
                |column: &u32| was_whole && is_member(moved.new, end, *column) && has_figure(*column);
            (after.last.column + 1..).take_while(is_added).last()?
        }
        None => {
            let was_next =
                before.height() == 1 && total? == Position { column: before.last.column + 1, ..before.last };
            let now = moved.position(total?).filter(|now| was_next && now.row == after.last.row)?;
            let is_number = |column: &u32| {
                let cell = moved.new.cell(Position { column: *column, ..now });
                cell.is_some_and(|cell| cell.is_constant() && matches!(cell.value, Value::Number(_)))
            };
            (after.last.column + 1..now.column).take_while(is_number).last()?
        }
    };
    Some(Range { last: Position { column: last, ..after.last }, ..after })
}

/// The row of the headings over the range's last two columns, if those form a series.
fn series_row(sheet: &Sheet, range: Range) -> Option<u32> {
    let heading = |row| sheet.cell(Position { row, ..range.last }).filter(|cell| !cell.is_blank());
    let last = (1..=range.first.row.min(MAX_HEADING_ROW)).find_map(heading)?;
    let previous = sheet.cell(Position { column: last.at.column - 1, ..last.at })?;
    let is_heading =
        last.is_constant() && (last.at.row < range.first.row || matches!(last.value, Value::Text(_)));
    (is_heading && is_series(&last.value, &previous.value)).then_some(last.at.row)
}

/// The sheet and the run of neighbouring cells that a formula adds one by one, as in `B2+B3+B4` or `SUM(B2,B3,B4)`.
pub(super) fn summed_cells(workbook: &Workbook, formula: &str, own: usize) -> Option<(usize, Range)> {
    if formula.matches(['+', ',']).count() + 1 < MIN_TERMS {
        return None;
    }
    let is_list = calls(formula, &["SUM", "AVERAGE"]) && formula.matches('(').count() == 1;
    let are_added = |one: &Token, next: &Token| {
        let between = formula.get(one.span.end..next.full_span().start).unwrap_or_default().trim();
        (between == "+" || is_list && between == ",") && one.sheet() == next.sheet()
    };
    let tokens = tokens(formula);
    let terms = tokens.chunk_by(are_added).find(|terms| terms.len() >= MIN_TERMS)?;
    let cell = |token: &Token| match token.kind {
        Kind::Area(area) if !area.is_range => Some(area.range().first),
        _ => None,
    };
    let mut cells: Vec<_> = terms.iter().map(cell).collect::<Option<_>>()?;
    cells.sort();
    let range = Range { first: *cells.first()?, last: *cells.last()? };
    let is_line = range.first.row == range.last.row || range.first.column == range.last.column;
    let is_run = is_line && range.positions().take(cells.len() + 1).eq(cells);
    Some((workbook.sheet_of(&terms[0], Some(own))?, range)).filter(|_| is_run)
}

/// The first new entry of the list that is not named, and whether it is surely one.
pub(super) fn missed_term(
    moved: &SheetMove,
    total: Option<Position>,
    [before, after]: [Range; 2],
    is_named: impl Fn(Position) -> bool,
) -> Option<(Position, bool)> {
    if !before.positions().filter_map(|at| moved.position(at)).all(&is_named) {
        return None;
    }
    if before.height() == 1 {
        let list = added_columns(moved, total, before, after).unwrap_or(after);
        let headings = series_row(moved.old, before).and_then(|row| moved.rows.get(&row));
        let heading = |column| moved.new.cell(Position { row: *headings?, column }).map(|cell| &cell.value);
        let is_entry = |at: &Position| {
            !after.contains(*at)
                || heading(at.column).zip(heading(after.last.column)).is_some_and(|(a, b)| is_series(a, b))
        };
        return list.positions().filter(is_entry).find(|at| !is_named(*at)).map(|at| (at, true));
    }
    let list = added_rows(moved, before, after).or(moved.old.is_whole_list(before).then_some(after))?;
    let reads = |cell: &Cell, cells: Range| {
        tokens(cell.formula_text().unwrap_or_default()).iter().any(|token| {
            let Kind::Area(area) = token.kind else { return false };
            let range = area.range();
            token.sheet().is_none()
                && range.columns().contains(&cells.first.column)
                && range.first.row <= cells.last.row
                && range.last.row >= cells.first.row
        })
    };
    // People add cells one by one in order to skip subtotals, ratios, and the parts that an entry is made up of.
    let is_part = |at: Position| {
        let first = Position { row: at.row.saturating_sub(MAX_PART_ROWS).max(list.first.row), ..at };
        let last = Position { row: (at.row + MAX_PART_ROWS).min(list.last.row), ..at };
        moved
            .new
            .cells_in(Range { first, last })
            .any(|term| is_named(term.at) && reads(term, Range::cell(at)))
    };
    let is_missed = |cell: &&Cell| {
        !moved.kept_rows.contains(&cell.at.row)
            && !is_named(cell.at)
            && (cell.formula.is_some() || matches!(cell.value, Value::Number(_)))
            && moved.new.continues_list(cell.at.row, after.last.row)
            && !reads(cell, list)
            && !is_part(cell.at)
    };
    let at = moved.new.cells_in(list).find(is_missed)?.at;
    let is_sure = match after.contains(at) {
        true => moved.new.continues_series(at.row, after),
        false => !is_after_gap(moved, after, list),
    };
    Some((at, is_sure))
}
