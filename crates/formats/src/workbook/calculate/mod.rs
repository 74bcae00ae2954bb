//! Calculates a workbook's formulas with IronCalc, and compares the results with the stored ones.
//!
//! A false alarm is worse than a miss. So a formula that the engine cannot be trusted with is *not computed*,
//! and keeps its stored value. Those that depend on it are computed from that value, or not at all if there is none.

pub(crate) mod arrays;
mod dependencies;
mod doubt;
mod engine;
pub(crate) mod functions;
mod plan;
mod rewrites;
mod risks;
mod tables;

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};

pub(crate) use dependencies::{CellSet, Dependencies};
use engine::Engine;
use plan::Plan;

use super::address::Position;
use super::{Cell, FormulaKind, Value, Workbook};

/// The value of a cell that is part of a circular reference, or depends on one.
pub(crate) const CIRCULAR: &str = "#CIRC!";
/// The value of a formula that no spreadsheet program could parse.
pub(crate) const MALFORMED: &str = "#SYNTAX!";

const MAX_ENGINE_RUNS: usize = 5;

#[derive(Default)]
pub(crate) struct Calculation {
    pub formulas: usize,
    pub not_computed: usize,
    /// The first cell that was not computed, and why.
    first_reason: Option<String>,
    /// The stored value of each cell that now has another, by sheet and position.
    pub stale: BTreeMap<(usize, Position), Value>,
    /// The formulas whose `#N/A` comes from a search of their own.
    pub failed_lookups: BTreeSet<(usize, Position)>,
    /// The formulas with a mistake that need not show in their result, each with the end of a sentence about it.
    pub mistakes: Vec<(usize, Position, String)>,
    /// How many formulas had no stored result.
    pub unstored: usize,
}

impl Calculation {
    pub fn not_computed_remark(&self) -> Option<String> {
        let reason = self.first_reason.as_ref().filter(|_| self.not_computed > 0)?;
        Some(format!("{} of {} formulas were not computed: {reason}", self.not_computed, self.formulas))
    }

    fn skipped(formulas: usize, reason: &str) -> Self {
        Self { formulas, not_computed: formulas, first_reason: Some(reason.into()), ..Self::default() }
    }
}

impl Workbook {
    /// Replaces the stored result of each formula by the computed one. If `calculates` is not set, it only counts
    /// the formulas as not computed.
    pub fn calculate_if(&mut self, calculates: bool) -> Calculation {
        let unstored = self.forget_placeholder_results();
        let formulas = self.cells().filter(|(_, cell)| cell.formula.is_some()).count();
        let skipped = |reason| Calculation::skipped(formulas, reason);
        let calculation = if formulas == 0 {
            Calculation::default()
        } else if !self.is_calculable {
            skipped("only xlsx and xlsm workbooks are calculated")
        } else if !calculates {
            self.mark_faults();
            skipped("calculating them needs too much time or memory")
        } else if self.rounds_as_shown {
            self.mark_faults();
            skipped("the workbook rounds results to the digits shown")
        } else {
            match catch_unwind(AssertUnwindSafe(|| self.compute())) {
                Ok(Some(calculation)) => calculation,
                Ok(None) | Err(_) => skipped("the engine failed on this workbook"),
            }
        };
        // A result of "" needs no storing, and a stored 0 may have been right.
        let is_same = |value: &Value, stored: &Value| {
            value == stored || matches!(value, Value::Text(text) if text.is_empty())
        };
        let is_missing = |(sheet, at, stored): &&(usize, Position, Value)| {
            self.sheets[*sheet]
                .cell(*at)
                .is_some_and(|cell| cell.value == Value::Empty || !is_same(&cell.value, stored))
        };
        Calculation { unstored: unstored.iter().filter(is_missing).count(), ..calculation }
    }

    /// Forgets the 0 or "" that XlsxWriter stores in place of every result. Returns the formulas that now have no
    /// result, each with what it had stored.
    fn forget_placeholder_results(&mut self) -> Vec<(usize, Position, Value)> {
        let mut forgotten = Vec::new();
        for (index, sheet) in self.sheets.iter_mut().enumerate() {
            for cell in sheet.cells.iter_mut().filter(|cell| !cell.is_constant()) {
                let is_placeholder = match &cell.value {
                    Value::Empty => true,
                    Value::Number(number) => self.asks_for_calculation && *number == 0.0,
                    Value::Text(text) => self.asks_for_calculation && text.is_empty(),
                    _ => false,
                };
                if is_placeholder {
                    let stored = std::mem::take(&mut cell.value);
                    forgotten.extend(cell.formula.is_some().then_some((index, cell.at, stored)));
                }
            }
        }
        forgotten
    }

    /// Gives their errors to the formulas that are wrong whatever their inputs are. This needs no engine.
    fn mark_faults(&mut self) {
        let plan = Plan::new(self);
        for formula in &plan.formulas {
            if let Some(fault) = plan.shape(formula).fault {
                self.sheets[formula.sheet].cells[formula.cell].value = Value::Error(fault.into());
            }
        }
    }

    fn compute(&mut self) -> Option<Calculation> {
        let mut plan = Plan::new(self);
        let dependencies = Dependencies::new(self);
        let engine = run_engine(self, &mut plan, &dependencies)?;
        doubt::skip_volatile(self, &mut plan, &engine, &dependencies);
        drop(dependencies);

        let mut calculation = Calculation {
            formulas: plan.formulas.len(),
            not_computed: plan.formulas.iter().filter(|formula| formula.is_skipped).count(),
            first_reason: plan.first_reason.take(),
            ..Calculation::default()
        };
        let is_what_if = |cell: &Cell| {
            cell.formula.as_ref().is_some_and(|it| matches!(it.kind, FormulaKind::DataTable(_)))
        };
        for formula in plan.formulas.iter().filter(|formula| !is_what_if(formula.cell(self))) {
            let mistake = plan.shape(formula).mistake.clone();
            calculation.mistakes.extend(mistake.map(|it| (formula.sheet, formula.cell(self).at, it)));
        }
        let mut added = Vec::new();
        for formula in plan.formulas.iter().filter(|formula| formula.is_evaluated()) {
            let is_approximate = plan.shape(formula).has_uncommon_function;
            let sheet = &mut self.sheets[formula.sheet];
            let anchor = sheet.cells[formula.cell].at;
            let old_range = sheet.cells[formula.cell].result_range();
            let range = engine.result_range(formula.sheet, anchor);
            if engine.has_failed_lookup(formula.sheet, anchor) {
                calculation.failed_lookups.insert((formula.sheet, anchor));
            }
            if let Some(own) = &mut sheet.cells[formula.cell].formula
                && let FormulaKind::Spill(filled) = &mut own.kind
            {
                *filled = range;
            }
            for at in range.positions().chain(old_range.positions().filter(|at| !range.contains(*at))) {
                let value = if range.contains(at) { engine.value(formula.sheet, at) } else { Value::Empty };
                let Some(index) = (if at == anchor { Some(formula.cell) } else { sheet.index_of(at) }) else {
                    added.push((formula.sheet, Cell { at, value, is_array_result: true, ..Cell::default() }));
                    continue;
                };
                let stored = &mut sheet.cells[index].value;
                if *stored == Value::Empty {
                    *stored = value;
                } else if !agree(stored, &value, is_approximate) {
                    calculation.stale.insert((formula.sheet, at), std::mem::replace(stored, value));
                }
            }
        }
        for (sheet, cell) in added {
            self.sheets[sheet].cells.push(cell);
        }
        self.sheets.iter_mut().for_each(super::Sheet::sort_cells);
        Some(calculation)
    }
}

/// Runs the engine. If a result is doubted, or its last digits may cause a difference elsewhere, it runs again with
/// the stored one in its place.
fn run_engine(workbook: &Workbook, plan: &mut Plan, dependencies: &Dependencies) -> Option<Engine> {
    plan.skip_dependants(workbook, dependencies);
    let mut runs = 0;
    loop {
        let engine = Engine::run(workbook, plan)?;
        runs += 1;
        let differing = doubt::differing(workbook, plan, &engine);
        if runs == 1 && doubt::confirm_near_results(workbook, plan, &engine, dependencies, &differing) {
            continue;
        }
        let doubted = doubt::skip_doubtful(workbook, plan, &engine, dependencies, &differing);
        plan.skip_dependants(workbook, dependencies);
        let affected = plan.dependants(workbook, dependencies, &doubted);
        if affected.is_empty() || runs == MAX_ENGINE_RUNS {
            affected.into_iter().for_each(|index| plan.formulas[index].is_skipped = true);
            return Some(engine);
        }
    }
}

/// Whether two values are the same, apart from the noise of floating-point arithmetic. With `is_approximate`, fewer
/// digits count, because programs find the results of many functions by different methods.
pub(crate) fn agree(stored: &Value, computed: &Value, is_approximate: bool) -> bool {
    match (stored, computed) {
        (Value::Number(one), Value::Number(other)) => {
            let size = one.abs().max(other.abs());
            let tolerance = if is_approximate { 1e-6 * size.max(1.0) } else { 1e-9 * size.max(1.0) };
            // Excel turns the tiny remainder of a subtraction into 0.
            (one - other).abs() <= if *one == 0.0 { 1e-6 } else { tolerance }
        }
        // LibreOffice and some libraries store a truth value as a number.
        (Value::Number(number), Value::Boolean(value)) | (Value::Boolean(value), Value::Number(number)) => {
            *number == f64::from(u8::from(*value))
        }
        // Some libraries store every result as text.
        (Value::Text(text), Value::Number(_)) => {
            text.parse().is_ok_and(|number| agree(&Value::Number(number), computed, is_approximate))
        }
        (Value::Text(one), Value::Text(other)) => {
            one.replace('\r', "").trim() == other.replace('\r', "").trim()
        }
        // Excel stores its newer errors as #VALUE!, so the kinds are not compared.
        (Value::Error(_), Value::Error(_)) => true,
        _ => stored.text() == computed.text(),
    }
}
