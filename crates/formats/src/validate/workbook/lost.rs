//! Finds what an edit has dropped from a workbook. Libraries do this silently.

use bowline_core::Issue;

use super::alignment::{Alignment, SheetMove};
use crate::validate::Options;
use crate::validate::edits::lost;
use crate::validate::lost_rows::{self, Rows};
use crate::validate::table::width;
use crate::workbook::{Cell, Sheet, Workbook, formula};

const MAX_NAMED_CELLS: usize = 5;

type Count = fn(&Sheet) -> usize;

const COUNTED: [(&str, Count); 10] = [
    ("charts", |sheet| sheet.charts.len()),
    ("pictures", |sheet| sheet.pictures),
    ("text boxes", |sheet| sheet.text_boxes.len()),
    ("pivot tables", |sheet| sheet.pivot_tables),
    ("tables", |sheet| sheet.tables.len()),
    ("comments", |sheet| sheet.comments.len()),
    ("validation rules", |sheet| sheet.validation_rules),
    ("conditional formats", |sheet| sheet.conditional_formats),
    ("sparklines", |sheet| sheet.sparklines),
    ("slicers", |sheet| sheet.slicers),
];

pub(super) fn find(alignment: &Alignment, options: &Options) -> Vec<Issue> {
    let Alignment { old, new, sheets } = alignment;
    let issue = |what: String| {
        Issue::error("lost_content", format!("{what}; edit the original so that it keeps them"))
    };
    let mut issues = Vec::new();

    let is_used =
        |sheet: &Sheet| !sheet.cells.is_empty() || COUNTED.iter().any(|(_, count)| count(sheet) > 0);
    let gone = old.sheets.iter().zip(sheets).filter(|(sheet, moved)| moved.is_none() && is_used(sheet));
    let gone: Vec<_> = gone.map(|(sheet, _)| &sheet.name).collect();
    if !gone.is_empty() {
        issues.push(issue(format!("the file has lost the sheets {gone:?}")));
    }
    for (kind, count) in COUNTED {
        let total = |workbook: &Workbook| workbook.sheets.iter().map(count).sum();
        issues.extend(lost(kind, total(old), total(new)));
    }
    issues.extend(lost("macros", old.has_macros.into(), new.has_macros.into()));
    // A link goes with its row, so only those of rows that have stayed count.
    let links =
        |moved: &SheetMove| moved.old.linked_rows.iter().filter(|row| moved.rows.contains_key(row)).count();
    let is_link =
        |(_, cell): (_, &Cell)| cell.formula_text().is_some_and(|it| formula::calls(it, &["HYPERLINK"]));
    let has_links = |workbook: &Workbook| workbook.sheets.iter().any(|sheet| !sheet.linked_rows.is_empty());
    if has_links(old) && !has_links(new) && !new.cells().any(is_link) {
        issues.extend(lost("hyperlinks", sheets.iter().flatten().map(links).sum(), 0));
    }
    let names =
        old.names.iter().filter(|it| !it.is_internal && !it.formula.contains("#REF!")).map(|it| &it.name);
    let names: Vec<_> =
        names.filter(|name| !new.names.iter().any(|it| it.name.eq_ignore_ascii_case(name))).collect();
    if !names.is_empty() {
        issues.push(issue(format!("the file has lost the defined names {names:?}")));
    }
    for moved in sheets.iter().flatten() {
        let emptied = emptied(moved).map(issue).or_else(|| cut_short(alignment, moved, options));
        issues.extend(emptied.or_else(|| lost_formulas(moved).map(issue)));
    }
    issues
}

fn cut_short(alignment: &Alignment, moved: &SheetMove, options: &Options) -> Option<Issue> {
    let count = |sheet: &Sheet| sheet.rows().filter(|row| !row.iter().all(Cell::is_blank)).count();
    let [before, after] = [moved.old, moved.new].map(count);
    if after * 3 > before * 2 {
        return None;
    }
    let old = rows(alignment.old, moved.old, options);
    // Rows of its own that other sheets have gained were moved there.
    let [all_before, all_after] = [alignment.old, alignment.new].map(|workbook| {
        let others = workbook
            .sheets
            .iter()
            .filter(|sheet| ![moved.old, moved.new].iter().any(|it| std::ptr::eq(*it, *sheet)));
        others.map(|sheet| rows(workbook, sheet, options).count_rows_of(&old)).sum::<usize>()
    });
    if all_after.saturating_sub(all_before) * 2 > before - after {
        return None;
    }
    let new = rows(alignment.new, moved.new, options);
    lost_rows::find(&format!("sheet {:?}", moved.old.name), &old, &new)
}

/// The constants under the sheet's header. A row of nothing but formulas is left out, as a result of other rows.
fn rows(workbook: &Workbook, sheet: &Sheet, options: &Options) -> Rows {
    let table = super::table(workbook, sheet);
    let Some(header) = table.head.get(table.header(options)) else { return Rows::default() };
    let heading = |column| header.cells.iter().find(|(it, _)| *it == column).map_or("", |(_, text)| text);
    let mut rows = Rows::new((0..width(header)).map(heading));
    for row in sheet.rows().filter(|row| row[0].at.row as usize > header.number) {
        let constants = row.iter().filter(|cell| cell.is_constant());
        rows.push(constants.map(|cell| (cell.at.column as usize - 1, workbook.plain_text(cell))));
    }
    rows
}

/// A sheet that keeps a single cell, or less than a tenth of its cells and none of its first row, was written over.
fn emptied(moved: &SheetMove) -> Option<String> {
    let [before, after] =
        [moved.old, moved.new].map(|sheet| sheet.cells.iter().filter(|it| !it.is_blank()).count());
    let keeps_first_row = moved.old.cells.first().is_some_and(|cell| moved.rows.contains_key(&cell.at.row));
    let is_emptied = after <= 1 && before >= 4 || after * 10 < before && !keeps_first_row;
    is_emptied.then(|| {
        format!("sheet {:?} has lost its cells: it had {before} and now has {after}", moved.old.name)
    })
}

/// The formulas that have become constants, or blanks in rows that are still there, as when a library saves only
/// the results.
fn lost_formulas(moved: &SheetMove) -> Option<String> {
    let formulas = |sheet: &Sheet| sheet.cells.iter().filter(|cell| cell.formula.is_some()).count();
    let has_none_left = formulas(moved.new) == 0;
    // Without this, a formula that has only been moved would count as lost.
    let in_kept_rows =
        moved.old.cells.iter().filter(|it| it.formula.is_some() && moved.rows.contains_key(&it.at.row));
    let has_fewer = formulas(moved.new) < in_kept_rows.count();
    let is_literal = |cell: &Cell| cell.formula_text().is_some_and(|text| text.parse::<f64>().is_ok());
    let is_lost = |cell: &&Cell| match moved.position(cell.at).and_then(|at| moved.new.cell(at)) {
        Some(now) => now.is_constant() || is_literal(now) && !is_literal(cell),
        None => {
            has_none_left
                || (has_fewer
                    && moved.position(cell.at).is_some()
                    && moved.columns.contains_key(&cell.at.column))
        }
    };
    let lost: Vec<_> = moved.old.cells.iter().filter(|cell| cell.formula.is_some()).filter(is_lost).collect();
    let describe =
        |cell: &&Cell| format!("{} ({})", cell.at, formula::display(cell.formula_text().unwrap_or_default()));
    let named: Vec<_> = lost.iter().take(MAX_NAMED_CELLS).map(describe).collect();
    let name = &moved.old.name;
    (!lost.is_empty()).then(|| {
        format!(
            "{} formulas of sheet {name:?} have become constants or blanks: {}",
            lost.len(),
            named.join(", ")
        )
    })
}
