//! Reports the cells that hold an error, and the stored results that their formulas no longer give.

use bowline_core::Issue;

use crate::excerpt;
use crate::validate::issues::Fault;
use crate::workbook::address::Position;
use crate::workbook::calculate::{CIRCULAR, Calculation, CellSet, Dependencies, MALFORMED};
use crate::workbook::{Cell, Value, Workbook, formula};

/// Says whether the formula at a sheet and position gave a result before the turn.
pub(super) type HadResult<'a> = &'a dyn Fn(usize, Position) -> bool;

pub(super) fn faults(workbook: &Workbook, calculation: &Calculation, had_result: HadResult) -> Vec<Fault> {
    let mut faults = errors(workbook, calculation, had_result);
    for (&(sheet, at), stored) in &calculation.stale {
        let Some(cell) = workbook.sheets[sheet].cell(at) else { continue };
        if !matches!(cell.value, Value::Error(_)) {
            let [stored, computed] = [stored, &cell.value].map(|value| excerpt(&value.text(), 60));
            let message = format!(
                "{} stores {stored:?}, but its formula{} gives {computed:?}; store the right result, or none",
                workbook.cell_name(sheet, at),
                quoted_formula(cell),
            );
            faults.push(Fault::new("stale_value", key(workbook, sheet, cell) + &stored + &computed, message));
        }
    }
    faults
}

/// The cells where an error begins come before those that only pass it on.
fn errors(workbook: &Workbook, calculation: &Calculation, had_result: HadResult) -> Vec<Fault> {
    let mut in_error = CellSet::new(workbook);
    // NA() is how a formula leaves a gap in a chart on purpose.
    let mut gaps = CellSet::new(workbook);
    let is_missing = |cell: &Cell| matches!(&cell.value, Value::Error(error) if &**error == "#N/A");
    for (sheet, cell) in workbook.cells().filter(|(_, cell)| matches!(cell.value, Value::Error(_))) {
        in_error.insert(sheet, cell.at);
        if is_missing(cell)
            && !calculation.failed_lookups.contains(&(sheet, cell.at))
            && cell.formula_text().is_some_and(|text| formula::calls(text, &["NA"]))
        {
            gaps.insert_results(sheet, cell);
        }
    }
    let dependencies = Dependencies::new(workbook);
    let mut faults = Vec::new();
    let mut formulas = 0;
    for (sheet, cell) in workbook.cells() {
        formulas += usize::from(cell.formula.is_some());
        let Value::Error(error) = &cell.value else { continue };
        if gaps.contains(sheet, cell.at) {
            continue;
        }
        let problem = match &**error {
            CIRCULAR => "is part of a circular reference, or depends on one".to_owned(),
            MALFORMED => format!("has {}", formula::SYNTAX_ERRORS),
            error if cell.is_constant() => format!("holds {error}"),
            error => format!("gives {error}"),
        };
        let message = format!("{}{} {problem}", workbook.cell_name(sheet, cell.at), quoted_formula(cell));
        let is_inherited = cell.formula.is_some() && dependencies.reads_any(formulas - 1, &in_error);
        // Copies of a formula share a key, but an old error in one does not excuse a new one in another.
        let key = key(workbook, sheet, cell) + if had_result(sheet, cell.at) { "new" } else { "" };
        faults.push((is_inherited, Fault::new("formula_error", key, message)));
    }
    faults.sort_by_key(|(is_inherited, _)| *is_inherited);
    faults.into_iter().map(|(_, fault)| fault).collect()
}

pub(super) fn quoted_formula(cell: &Cell) -> String {
    cell.formula_text().map_or(String::new(), |text| format!(" ({})", excerpt(&formula::display(text), 120)))
}

/// Identifies a cell's fault even after rows have been inserted above it.
fn key(workbook: &Workbook, sheet: usize, cell: &Cell) -> String {
    let formula = formula::without_areas(cell.formula_text().unwrap_or_default());
    format!("{}\n{formula}\n", workbook.sheets[sheet].name)
}

pub(super) fn warnings(calculation: &Calculation) -> Vec<Issue> {
    let unstored = (calculation.unstored > 0).then(|| {
        let count = calculation.unstored;
        let message =
            format!("{count} formulas have no stored result, so a viewer that does not calculate shows none");
        Issue::warning("no_stored_results", message)
    });
    let not_computed = calculation.not_computed_remark().map(|remark| Issue::warning("not_computed", remark));
    not_computed.into_iter().chain(unstored).collect()
}
