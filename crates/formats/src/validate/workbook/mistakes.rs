//! Finds the mistakes that leave no error in a cell: those that IFERROR hides, and those in charts and names.
//!
//! Workbooks that people have used for years are full of them. So they count only if the turn made them, which shows
//! from the earlier version, or from the file's having been written by a library.

use std::collections::HashSet;

use super::formulas::quoted_formula;
use crate::validate::issues::Fault;
use crate::workbook::calculate::Calculation;
use crate::workbook::formula::{Kind, Token, tokens, without_areas};
use crate::workbook::{Value, Workbook};

/// With `is_edit`, the caller takes away the faults that the earlier version had.
pub(super) fn find(workbook: &Workbook, calculation: &Calculation, is_edit: bool) -> Vec<Fault> {
    let mut faults = Vec::new();
    if !workbook.is_calculable || !(is_edit || workbook.asks_for_calculation || calculation.unstored > 0) {
        return faults;
    }
    let mut in_cell = |sheet: usize, at, problem: &str| {
        if let Some(cell) = workbook.sheets[sheet].cell(at).filter(|it| !matches!(it.value, Value::Error(_)))
        {
            let message = format!("{}{} {problem}", workbook.cell_name(sheet, at), quoted_formula(cell));
            faults.push(Fault::new(
                "formula_error",
                without_areas(cell.formula_text().unwrap_or_default()),
                message,
            ));
        }
    };
    for (sheet, at, problem) in &calculation.mistakes {
        in_cell(*sheet, *at, problem);
    }
    // In a new file, a #REF! has more likely been copied from a template than been written.
    for (sheet, cell) in workbook.cells().filter(|_| is_edit) {
        if cell.formula_text().is_some_and(|text| text.contains("#REF!") && is_broken(workbook, text)) {
            in_cell(sheet, cell.at, "has a reference that is #REF!");
        }
    }
    for name in
        workbook.names.iter().filter(|it| is_edit && !it.is_internal && is_broken(workbook, &it.formula))
    {
        let message = format!("the name {} refers to {}, which is not there", name.name, name.formula);
        faults.push(Fault::new("formula_error", name.name.clone(), message));
    }
    for (sheet, chart) in workbook.sheets.iter().flat_map(|it| it.charts.iter().map(move |chart| (it, chart)))
    {
        if let Some(broken) =
            chart.references.iter().find(|it| is_broken(workbook, it) && (is_edit || !it.contains("#REF!")))
        {
            let message =
                format!("the {} on sheet {:?} shows {broken}, which is not there", chart.name, sheet.name);
            faults.push(Fault::new("formula_error", without_areas(broken), message));
        }
    }
    // Each counts once, so that copying an old one, or its whole sheet, makes no new one.
    let mut seen = HashSet::new();
    faults.retain(|fault| seen.insert(fault.key.clone()));
    faults
}

fn is_broken(workbook: &Workbook, formula: &str) -> bool {
    let is_broken = |token: &Token| match token.kind {
        _ if token.is_external() || token.spans_sheets() => false,
        Kind::Area(_) => workbook.sheet_of(token, Some(0)).is_none(),
        kind => kind == Kind::Error("#REF!"),
    };
    tokens(formula).iter().any(is_broken)
}
