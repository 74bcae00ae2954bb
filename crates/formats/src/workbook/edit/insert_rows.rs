//! Inserts rows, and moves whatever refers to the rows below: formulas, names, charts, tables, rules and comments.

use std::sync::LazyLock;

use encoding_rs::WINDOWS_1252;
use regex::{Captures, Regex};

use super::parts::Parts;
use super::sheet_xml::{Row, Rows};
use super::{EditError, RowInsertion, find_sheet, refused};
use crate::document::xml::Element;
use crate::workbook::address::{LAST_ROW, Position, Range};
use crate::workbook::formula::{Area, Kind, rewrite};
use crate::workbook::{Cell, FormulaKind, Sheet, Value, Workbook};
use crate::{DocumentError, fixed_regex};

const MAX_ROWS: u32 = 100_000;

/// The elements whose text is a formula.
const FORMULAS: [&str; 7] =
    ["f", "formula", "formula1", "formula2", "definedName", "calculatedColumnFormula", "totalsRowFormula"];

pub(super) fn insert(
    bytes: &[u8],
    insertion: &RowInsertion,
    report: &mut String,
) -> Result<Vec<u8>, EditError> {
    let (mut parts, workbook) = Parts::open(bytes)?;
    let shift = Shift {
        workbook: &workbook,
        sheet: find_sheet(&workbook, &insertion.sheet)?,
        before: insertion.before,
        count: insertion.count.unwrap_or(1),
        extends_ranges: insertion.extend_ranges.unwrap_or(true),
    };
    shift.check()?;
    for (index, sheet) in workbook.sheets.iter().enumerate().filter(|(_, sheet)| !sheet.part.is_empty()) {
        parts.change(&sheet.part, |root| shift.adjust_sheet(root, index))?;
        shift.adjust_attachments(&mut parts, index)?;
    }
    let main = parts.package.main_part.clone();
    parts.change(&main, |root| shift.adjust_formulas(root, None))?;
    for cache in parts.package.linked(&main, "pivotCacheDefinition")? {
        parts.change(&cache, |root| {
            root.change_all(&mut |element| {
                if element.name() == "worksheetSource" && element.get("sheet") == Some(&shift.target().name) {
                    shift.adjust_ranges(element, "ref", true);
                }
            });
        })?;
    }
    let last = shift.before + shift.count - 1;
    *report += &format!(
        "Inserted rows {}:{last} in {}, and adjusted references.\n",
        shift.before,
        shift.target().name
    );
    Ok(parts.finish()?)
}

struct Shift<'a> {
    /// The workbook before the insertion.
    workbook: &'a Workbook,
    sheet: usize,
    before: u32,
    count: u32,
    extends_ranges: bool,
}

impl Shift<'_> {
    fn target(&self) -> &Sheet {
        &self.workbook.sheets[self.sheet]
    }

    fn check(&self) -> Result<(), EditError> {
        if !(1..=LAST_ROW).contains(&self.before) || !(1..=MAX_ROWS).contains(&self.count) {
            return Err(refused(format!(
                "`before` is a row from 1 to {LAST_ROW}, and `count` is from 1 to {MAX_ROWS}"
            )));
        }
        let last_used = self.target().cells.last().map_or(0, |cell| cell.at.row);
        if last_used.max(self.before - 1) + self.count > LAST_ROW {
            return Err(refused(format!("that would push cells past row {LAST_ROW}")));
        }
        let is_split = |range: Range| range.first.row < self.before && self.before <= range.last.row;
        let is_fixed =
            |cell: &&Cell| cell.formula.as_ref().is_some_and(|it| !matches!(it.kind, FormulaKind::Spill(_)));
        match self
            .target()
            .cells
            .iter()
            .filter(is_fixed)
            .map(|cell| cell.result_range())
            .find(|it| is_split(*it))
        {
            Some(range) => Err(refused(format!("that would split the array formula in {range}"))),
            None => Ok(()),
        }
    }

    fn row(&self, row: u32) -> u32 {
        if row < self.before { row } else { row.saturating_add(self.count).min(LAST_ROW) }
    }

    /// Moves an area. If it `may_grow` and covers a whole list, it takes in new rows at either end of the list.
    fn area(&self, area: Area, may_grow: bool) -> Area {
        let range = area.range();
        let mut first = self.row(range.first.row);
        let mut last = self.row(range.last.row);
        let is_at_end = range.last.row + 1 == self.before;
        let is_at_start = range.first.row == self.before;
        let is_list =
            || self.target().is_whole_list(range) || area.is_range && self.target().is_only_entry(range);
        if may_grow && self.extends_ranges && (is_at_start || is_at_end) && is_list() {
            if is_at_end {
                last = (last + self.count).min(LAST_ROW);
            } else if self.before > 1 && self.target().continues_list(range.first.row, range.last.row) {
                first = self.before;
            }
        }
        area.with_rows(first, last)
    }

    /// Adjusts a formula that is on sheet `own`, and perhaps in the cell `at`.
    fn formula(&self, formula: &str, own: Option<usize>, at: Option<Position>) -> String {
        rewrite(formula, |token| {
            let Kind::Area(area) = token.kind else { return None };
            // A running total ends at its own row, and must go on doing so.
            let is_own_row = |row| own == Some(self.sheet) && at.is_some_and(|at| at.row == row);
            let is_running = area.rows.iter().flatten().any(|end| !end.is_absolute && is_own_row(end.number));
            let moved = self.area(area, !is_running);
            (self.workbook.sheet_of(token, own) == Some(self.sheet) && moved != area)
                .then(|| moved.to_string())
        })
    }

    fn adjust_formulas(&self, root: &mut Element, own: Option<usize>) {
        let mut at = None;
        root.change_all(&mut |element| match element.name() {
            "c" => at = element.get("r").and_then(Position::parse),
            name if FORMULAS.contains(&name) && element.children().next().is_none() => {
                let text = element.text();
                let adjusted = self.formula(&text, own, at.take());
                if adjusted != text {
                    element.set_text(adjusted);
                }
            }
            "hyperlink" => {
                if let Some(location) = element.get("location") {
                    element.set("location", self.formula(location, own, None));
                }
            }
            "v" | "is" | "row" => at = None,
            _ => {}
        });
    }

    /// Adjusts a list of ranges with spaces between them.
    fn ranges(&self, list: &str, may_grow: bool) -> String {
        rewrite(list, |token| match token.kind {
            Kind::Area(area) => Some(self.area(area, may_grow).to_string()),
            _ => None,
        })
    }

    fn adjust_ranges(&self, element: &mut Element, attribute: &str, may_grow: bool) {
        if let Some(list) = element.get(attribute) {
            element.set(attribute, self.ranges(list, may_grow));
        }
    }

    /// Adjusts the places on the changed sheet that its own parts name.
    fn adjust_places(&self, root: &mut Element) {
        root.change_all(&mut |element| {
            let name = element.name();
            let is_list = matches!(name, "table" | "autoFilter" | "sortState" | "sortCondition");
            let is_rule = matches!(name, "dataValidation" | "conditionalFormatting");
            match name {
                "sqref" => element.set_text(self.ranges(&element.text(), false)),
                // A drawing's rows count from 0.
                "from" | "to" => {
                    if let Some(row) = element.child_mut("row")
                        && let Ok(index) = row.text().trim().parse::<u32>()
                    {
                        row.set_text((self.row(index.saturating_add(1)) - 1).to_string());
                    }
                }
                "f" => ["r1", "r2"].into_iter().for_each(|input| self.adjust_ranges(element, input, false)),
                "rowBreaks" => {
                    for page_break in element.children_mut() {
                        page_break.set("id", self.row(page_break.number("id").unwrap_or(0)));
                    }
                }
                _ => {}
            }
            self.adjust_ranges(element, "ref", is_list);
            // A rule's formula is written for its first cell, so the rule may grow only at its end.
            let grows_at_end =
                |list: &str| !list.split(' ').filter_map(Range::parse).any(|it| it.first.row == self.before);
            self.adjust_ranges(element, "sqref", is_rule && element.get("sqref").is_some_and(grows_at_end));
        });
    }

    fn adjust_sheet(&self, root: &mut Element, index: usize) {
        let sheet = &self.workbook.sheets[index];
        let changes = |cell: &Cell| {
            cell.formula_text().is_some_and(|text| self.formula(text, Some(index), Some(cell.at)) != text)
        };
        if index == self.sheet || sheet.cells.iter().any(changes) {
            Rows::change(root, |rows| rows.unshare_formulas(sheet));
        }
        self.adjust_formulas(root, Some(index));
        if index == self.sheet {
            self.adjust_places(root);
            Rows::change(root, |rows| self.move_rows(rows));
        }
    }

    /// Moves the rows, and gives the new ones the look of the entry next to them.
    fn move_rows(&self, rows: &mut Rows) {
        let is_heading = |row| self.target().row(row).iter().all(|cell| matches!(cell.value, Value::Text(_)));
        let follows_heading = is_heading(self.before - 1) && !is_heading(self.before);
        let model = rows.rows.get(&if follows_heading { self.before } else { self.before - 1 }).map(emptied);
        let below = rows.rows.split_off(&self.before);
        let moved = below.into_iter().map(|(number, row)| (number.saturating_add(self.count), row));
        rows.rows.extend(moved.filter(|(number, _)| *number <= LAST_ROW));
        if let Some(model) = model {
            rows.rows.extend((self.before..self.before + self.count).map(|number| (number, model.clone())));
        }
    }

    fn adjust_attachments(&self, parts: &mut Parts, index: usize) -> Result<(), DocumentError> {
        let sheet = &self.workbook.sheets[index].part;
        for kind in ["table", "drawing", "comments", "threadedComment", "pivotTable"] {
            for part in parts.package.linked(sheet, kind)? {
                parts.change(&part, |root| {
                    if index == self.sheet {
                        self.adjust_places(root);
                    }
                    if kind == "table" {
                        self.adjust_formulas(root, Some(index));
                        self.extend_table(root, index);
                    }
                })?;
                for chart in
                    [parts.package.linked(&part, "chart")?, parts.package.linked(&part, "chartEx")?].concat()
                {
                    parts.change(&chart, |root| self.adjust_formulas(root, None))?;
                }
            }
        }
        for part in parts.package.linked(sheet, "vmlDrawing")?.iter().filter(|_| index == self.sheet) {
            let adjusted = self.comment_boxes(&parts.package.bytes(part)?);
            parts.put(part, adjusted);
        }
        Ok(())
    }

    /// Makes a table's filter cover the table's entries, as Excel requires.
    fn extend_table(&self, table: &mut Element, sheet: usize) {
        let Some(mut range) = table.get("ref").and_then(Range::parse).filter(|_| sheet == self.sheet) else {
            return;
        };
        let old = self.target().tables.iter().find(|it| Some(it.name.as_str()) == table.get("displayName"));
        if let Some(old) = old {
            // A table knows its own heading and total, so it need not be guessed whether it is a whole list.
            let grows = self.extends_ranges && old.totals_rows == 0 && old.range.last.row + 1 == self.before;
            range.first.row = self.row(old.range.first.row);
            range.last.row =
                if grows { old.range.last.row + self.count } else { self.row(old.range.last.row) };
            table.set("ref", range);
            range.last.row = range.last.row.saturating_sub(old.totals_rows).max(range.first.row);
        }
        if let Some(filter) = table.child_mut("autoFilter") {
            filter.set("ref", range);
        }
    }

    /// Moves the boxes of comments. Their part is often not well-formed XML, so it is changed as text.
    fn comment_boxes(&self, drawing: &[u8]) -> Vec<u8> {
        static PLACE: LazyLock<Regex> = LazyLock::new(|| fixed_regex(r"(<\w+:(Row|Anchor)>)([\d,\s]+)"));
        let adjust = |found: &Captures| {
            let is_row = |position| &found[2] == "Row" || matches!(position, 2 | 6);
            let numbers = found[3].split(',').map(str::trim).enumerate();
            let numbers = numbers.map(|(position, number)| match number.parse::<u32>() {
                Ok(index) if is_row(position) => (self.row(index.saturating_add(1)) - 1).to_string(),
                _ => number.to_owned(),
            });
            format!("{}{}", &found[1], numbers.collect::<Vec<_>>().join(", "))
        };
        // This encoding gives back any bytes unchanged.
        let text = WINDOWS_1252.decode_without_bom_handling(drawing).0;
        WINDOWS_1252.encode(&PLACE.replace_all(&text, adjust)).0.into_owned()
    }
}

/// A row with the height and styles of `row`, and no values.
fn emptied(row: &Row) -> Row {
    let mut element = row.element.clone();
    element.attributes.retain(|(key, _)| key != "hidden" && key != "collapsed");
    let styled =
        |(column, cell): (&u32, &Element)| Some((*column, cell.new_element("c").with("s", cell.get("s")?)));
    Row { element, cells: row.cells.iter().filter_map(styled).collect() }
}
