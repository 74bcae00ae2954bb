//! Validates workbooks: their tables, their formulas, and what an edit has done to them.

mod additions;
mod alignment;
mod expected;
mod formulas;
mod lost;
mod mistakes;
mod outside_edit;
mod stale_range;

use std::collections::HashMap;

use alignment::Alignment;
use bowline_core::Issue;

use super::issues::Fault;
use super::rows::{self, count_known_names, sheet_rows};
use super::table::{HEAD_ROWS, Row, Table, same_name};
use super::{Delivery, Issues, Options, no_content, placeholders, read_issue};
use crate::document::package::Package;
use crate::workbook::address::Position;
use crate::workbook::calculate::Calculation;
use crate::workbook::{Cell, Sheet, Value, Workbook};
use crate::{DocumentError, Format};

pub(super) fn check(
    format: Format,
    file: &Delivery,
    options: &Options,
    issues: &mut Issues,
) -> Result<(), Issue> {
    let read_original = || Workbook::read(format, file.original?).ok();
    let mut workbook = match read(format, file.bytes) {
        Ok(workbook) => workbook,
        // If the workbook could be read before the turn, the turn has probably damaged it.
        Err(error @ DocumentError::Unsupported(_)) if !options.needs_cells() && read_original().is_none() => {
            issues.push(Issue::warning(
                "not_checked",
                format!("the file {error}, so only its structure is checked"),
            ));
            return Ok(());
        }
        Err(error) => return Err(read_issue(format.extension(), &error)),
    };
    let mut original = read_original();
    let has_graphics =
        workbook.sheets.iter().any(|sheet| sheet.pictures + sheet.charts.len() + sheet.text_boxes.len() > 0);
    let written: Vec<_> = workbook.cells().filter(|(_, cell)| !cell.is_blank()).take(2).collect();
    match written[..] {
        [] if !has_graphics => issues.push(no_content("text, values or pictures")),
        [(_, only)] => issues.extend(placeholders::refuse_stub(&only.value.text()).err()),
        _ => {}
    }
    let mut old_places = HashMap::new();
    if let Some(original) = &original {
        let alignment = Alignment::new(original, &workbook);
        old_places = alignment.old_places_of_formulas();
        issues.extend(lost::find(&alignment, options));
        issues.extend(stale_range::find(&alignment));
        issues.extend(outside_edit::find(original, &workbook, options));
        if format != Format::Xlsx && file.original != Some(file.bytes) {
            let message =
                "in this format, only sheets, cells and names are compared with the earlier version";
            issues.push(Issue::warning("not_checked", message));
        }
    }

    let calculation = workbook.calculate_if(file.calculates);
    let has_errors = workbook.cells().any(|(_, cell)| matches!(cell.value, Value::Error(_)));
    let earlier = original.as_mut().filter(|_| has_errors).map(|it| it.calculate_if(file.calculates));
    let had_result = |sheet: usize, at: Position| {
        let old = old_places.get(&(sheet, at)).zip(original.as_ref());
        let cell = old.and_then(|((sheet, at), original)| original.sheets[*sheet].cell(*at));
        cell.is_some_and(|cell| !matches!(cell.value, Value::Error(_) | Value::Empty))
    };
    let found = faults(&workbook, &calculation, file, options, &had_result);
    let fields_left = placeholders::count_fields(&found);
    issues.add_new(found, || {
        let original = original.as_mut()?;
        let calculation = earlier.unwrap_or_else(|| original.calculate_if(file.calculates));
        Some(placeholders::excusable(
            faults(original, &calculation, file, options, &|_, _| false),
            fields_left,
            options,
        ))
    });
    check_sheets(&workbook, options, issues);
    issues.extend(expected::check_cells(&workbook, options));
    issues.extend(expected::check_equal(&mut workbook, options, file.calculates));
    issues.extend(formulas::warnings(&calculation));
    Ok(())
}

fn read(format: Format, bytes: &[u8]) -> Result<Workbook, DocumentError> {
    if format != Format::Xlsx {
        return Workbook::read(format, bytes);
    }
    let mut package = Package::open(bytes, format)?;
    let workbook = Workbook::from_package(&mut package)?;
    package.check_parts()?;
    Ok(workbook)
}

/// The faults of a calculated workbook that it may have had before the turn.
fn faults(
    workbook: &Workbook,
    calculation: &Calculation,
    file: &Delivery,
    options: &Options,
    had_result: formulas::HadResult,
) -> Vec<Fault> {
    let mut faults = formulas::faults(workbook, calculation, had_result);
    faults.extend(mistakes::find(workbook, calculation, file.original.is_some()));
    if placeholders::is_template(file.path) {
        return faults;
    }
    for (sheet, cell) in workbook.cells().filter(|(_, cell)| cell.is_constant()) {
        if let Value::Text(text) = &cell.value {
            let fault =
                |found| placeholders::fault(found, &format!("in {}", workbook.cell_name(sheet, cell.at)));
            faults.extend(placeholders::in_line(text).map(fault));
        }
    }
    for sheet in workbook.sheets.iter().filter(|_| options.min_rows != Some(0)) {
        if has_only_headings(workbook, sheet, options) {
            faults.push(Fault::no_rows(&format!("sheet {:?}", sheet.name)));
        }
    }
    faults
}

fn has_only_headings(workbook: &Workbook, sheet: &Sheet, options: &Options) -> bool {
    let is_text = |cell: &Cell| cell.is_constant() && matches!(cell.value, Value::Text(_));
    let has_other_content = sheet.pictures + sheet.charts.len() + sheet.pivot_tables > 0;
    // A label is set off from its value, while headings look alike.
    let is_bold = |cell: &Cell| workbook.style(cell).is_bold;
    let last_row = sheet.rows().last().unwrap_or_default();
    let has_label = matches!(last_row, [label, value, ..] if is_bold(label) && !is_bold(value));
    // A hidden sheet with one row holds the choices of a list.
    !(sheet.is_hidden || has_other_content || has_label)
        && sheet.cells.iter().all(is_text)
        && table(workbook, sheet).has_only_headings(options, true)
}

fn table(workbook: &Workbook, sheet: &Sheet) -> Table {
    let mut table = Table::default();
    for row in sheet.rows().filter(|row| !row.iter().all(Cell::is_blank)) {
        let cells = row.iter().filter(|cell| !cell.is_blank() && table.rows < HEAD_ROWS);
        let cells = cells.map(|cell| (cell.at.column as usize - 1, workbook.plain_text(cell))).collect();
        table.push(Row { number: row[0].at.row as usize, cells });
    }
    table
}

fn check_sheets(workbook: &Workbook, options: &Options, issues: &mut Issues) {
    let names: Vec<_> = workbook.sheets.iter().map(|sheet| &sheet.name).collect();
    let chosen = options.sheet.iter().filter(|sheet| !options.sheets.iter().any(|it| same_name(it, sheet)));
    for wanted in options.sheets.iter().chain(chosen) {
        if !names.iter().any(|name| same_name(name, wanted)) {
            issues.push(Issue::error(
                "missing_sheet",
                format!("there is no sheet {wanted:?}; the sheets are {names:?}"),
            ));
        }
    }
    // Without the `sheet` option, any one sheet may hold the table. If none does, the issues of the closest
    // sheet are reported.
    let is_candidate = |sheet: &&Sheet| options.sheet.as_ref().is_none_or(|it| same_name(it, &sheet.name));
    let unmet = |sheet: &Sheet| {
        let table = table(workbook, sheet);
        (table.unmet_requirements(&format!("sheet {:?}", sheet.name), options), table.rows)
    };
    let fit = |sheet: &&Sheet| (count_known_names(sheet_rows(workbook, sheet), options), sheet.cells.len());
    let checks_rows = options.schema.is_some() || !options.unique_by.is_empty();
    if let Some(sheet) =
        workbook.sheets.iter().filter(|sheet| checks_rows && is_candidate(sheet)).max_by_key(fit)
    {
        rows::check(
            sheet_rows(workbook, sheet),
            &format!("sheet {:?}, row", sheet.name),
            false,
            options,
            issues,
        );
    }
    let candidates = workbook.sheets.iter().filter(is_candidate).map(unmet);
    if let Some((unmet, _)) = candidates.min_by_key(|(unmet, rows)| (unmet.len(), std::cmp::Reverse(*rows))) {
        issues.extend(unmet);
    }
}
