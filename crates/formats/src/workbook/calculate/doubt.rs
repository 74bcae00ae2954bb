//! Finds the results that are more likely the engine's fault than the workbook's.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::mem::discriminant;
use std::sync::LazyLock;

use regex::Regex;

use super::engine::Engine;
use super::plan::{Plan, Planned, Shape};
use super::risks::{self, Condition};
use super::{CIRCULAR, CellSet, Dependencies, MALFORMED, agree};
use crate::fixed_regex;
use crate::workbook::address::{Position, Range};
use crate::workbook::display::number_text;
use crate::workbook::formula::calls;
use crate::workbook::{Cell, Value, Workbook};

const DISAGREES: &str = "uses something that the engine may compute differently from Excel";
const LACKS_SYNTAX: &str = "has syntax that the engine lacks";
const ITERATED: &str = "may be solved by iteration";
/// With rare and iterative functions, a smaller relative difference can come from another numerical method.
const METHOD_DIFFERENCE: f64 = 1e-3;
/// The first day that Excel and the engine give the same number: 1 March 1900.
const FIRST_AGREED_DAY: f64 = 61.0;
const MIN_PROOFS_OF_DAY: usize = 3;
const SPREADS: [&str; 9] =
    ["DEVSQ", "STDEV", "STDEV.P", "STDEV.S", "STDEVP", "VAR", "VAR.P", "VAR.S", "VARP"];
/// Such as `>3/1/2018`.
static DATE_CRITERION: LazyLock<Regex> =
    LazyLock::new(|| fixed_regex(r"^[<>=]+ *0?(\d\d?)[/.-]0?(\d\d?)[/.-]\d{2,4}$"));
/// Such as `7,270` or `3/1/2018`.
static REGIONAL_TEXT: LazyLock<Regex> =
    LazyLock::new(|| fixed_regex(r"^\s*-?([\d.]+,[\d.,]+|\d{1,2}[/.-]\d{1,2}[/.-]\d{2,4})\s*$"));
static BOUND: LazyLock<Regex> = LazyLock::new(|| fixed_regex(r#""[<>]=?" *&"#));
static MANY_DIGITS: LazyLock<Regex> = LazyLock::new(|| fixed_regex(r"[0-9.]{16}"));

/// Marks as not computed the volatile formulas that have no stored result, and their dependants. Their values are
/// only examples, but their errors count.
pub(super) fn skip_volatile(
    workbook: &Workbook,
    plan: &mut Plan,
    engine: &Engine,
    dependencies: &Dependencies,
) {
    let is_example = |index: &usize| {
        let formula = &plan.formulas[*index];
        plan.shape(formula).volatile.is_some()
            && !formula.is_skipped
            && formula.cell(workbook).value == Value::Empty
    };
    let examples: Vec<_> = (0..plan.formulas.len()).filter(is_example).collect();
    let Some(reason) =
        examples.first().and_then(|first| plan.shape(&plan.formulas[*first]).volatile_reason())
    else {
        return;
    };
    let dependants = plan.dependants(workbook, dependencies, &examples);
    for index in examples.into_iter().chain(dependants) {
        let formula = plan.formulas[index];
        if !matches!(engine.value(formula.sheet, formula.cell(workbook).at), Value::Error(_)) {
            let reason = plan
                .shape(&formula)
                .volatile_reason()
                .unwrap_or_else(|| format!("depends on a cell that {reason}"));
            plan.skip(workbook, index, &reason);
        }
    }
}

/// The formulas whose results are not the stored ones, or are errors if none is stored. Each comes with the first
/// such cell.
pub(super) fn differing<'a>(
    workbook: &'a Workbook,
    plan: &Plan,
    engine: &Engine,
) -> BTreeMap<usize, &'a Cell> {
    let first_difference = |(index, formula): (usize, &Planned)| {
        let anchor = formula.cell(workbook);
        let range = anchor.result_range();
        let shape = plan.shape(formula);
        let differs = |cell: &&Cell| match (&cell.value, engine.value(formula.sheet, cell.at)) {
            (Value::Empty, computed) => matches!(computed, Value::Error(_)),
            (stored, computed) => !agree(stored, &computed, shape.has_uncommon_function),
        };
        let first = if shape.is_array {
            let has_other_size =
                anchor.value != Value::Empty && engine.result_range(formula.sheet, anchor.at) != range;
            workbook.sheets[formula.sheet].cells_in(range).find(differs).or(has_other_size.then_some(anchor))
        } else {
            Some(anchor).filter(differs)
        };
        Some((index, first?))
    };
    plan.formulas
        .iter()
        .enumerate()
        .filter(|(_, it)| it.is_evaluated())
        .filter_map(first_difference)
        .collect()
}

/// A last digit can tip a comparison or a rounding. So if some results differ, this confirms the stored numbers that
/// only nearly agree and do not follow from a difference. Returns whether a differing formula reads one of them.
pub(super) fn confirm_near_results(
    workbook: &Workbook,
    plan: &mut Plan,
    engine: &Engine,
    dependencies: &Dependencies,
    differing: &BTreeMap<usize, &Cell>,
) -> bool {
    if differing.is_empty() {
        return false;
    }
    let mut affected: Vec<_> = differing.keys().copied().collect();
    affected.extend(plan.dependants(workbook, dependencies, &affected));
    let affected: HashSet<_> = affected.into_iter().collect();
    let is_near = |index: &usize| {
        let formula = &plan.formulas[*index];
        let cell = formula.cell(workbook);
        let shape = plan.shape(formula);
        formula.is_evaluated()
            && !(affected.contains(index) || cell.result_range().cell_count() > 1 || shape.is_subtotal)
            && matches!(cell.value, Value::Number(_))
            && cell.value != engine.value(formula.sheet, cell.at)
    };
    let near: Vec<_> = (0..plan.formulas.len()).filter(is_near).collect();
    let matters = plan.dependants(workbook, dependencies, &near).iter().any(|it| differing.contains_key(it));
    for index in near.into_iter().filter(|_| matters) {
        plan.formulas[index].is_confirmed = true;
    }
    matters
}

/// Marks the formulas whose results are doubted as not computed, and returns them.
pub(super) fn skip_doubtful(
    workbook: &Workbook,
    plan: &mut Plan,
    engine: &Engine,
    dependencies: &Dependencies,
    differing: &BTreeMap<usize, &Cell>,
) -> Vec<usize> {
    let mut differing_cells = CellSet::new(workbook);
    for formula in differing.keys().map(|index| &plan.formulas[*index]) {
        differing_cells.insert_results(formula.sheet, formula.cell(workbook));
    }
    let mut inputs = Inputs { workbook, engine, known: HashMap::new() };
    let is_day_known = is_day_confirmed(workbook, plan, differing);
    let mut doubted = Vec::new();
    for index in 0..plan.formulas.len() {
        let formula = plan.formulas[index];
        let anchor = formula.cell(workbook);
        let difference = differing.get(&index);
        if !formula.is_evaluated() || difference.is_none() && anchor.value != Value::Empty {
            continue;
        }
        let shape = plan.shape(&formula);
        let risks = &engine.risks[formula.shape];
        let is_met = |(condition, range): &(_, _)| inputs.meet(*condition, risks::cells(range, anchor.at));
        // Such a result is believed only if the stored one confirms it.
        let is_unsure = shape.fault.is_none()
            && (risks.is_unsure || shape.is_inexact || !risks.conditions.iter().all(is_met));
        let judge = |cell: &&Cell| {
            let computed = engine.value(formula.sheet, cell.at);
            // A difference that is inherited is judged at the cell where it begins. A circle has no beginning.
            if computed != Value::Error(CIRCULAR.into()) && dependencies.reads_any(index, &differing_cells) {
                // IFERROR can hide a circle from the engine.
                return workbook.iterates.then_some(ITERATED);
            }
            // The engine does not repeat a result to fill an array formula's range.
            let is_unfilled = cell.at != anchor.at && computed == Value::Error("#VALUE!".into());
            let is_error = matches!(computed, Value::Error(_));
            let is_day_in_doubt = shape.volatile.is_some_and(|it| it != "TODAY" || !is_day_known);
            // Programs differ most in what they make of the odd arguments of rare functions.
            let is_odd = shape.has_rare_function
                && (!is_error || computed == Value::Error("#NUM!".into()))
                && inputs.have_other_than_numbers(dependencies.ranges(index));
            let is_suspect = is_unfilled
                || is_odd
                || shape.has_rare_function && shape.is_array && !is_error
                || cell.value != Value::Empty && inputs.have_regional_text(shape, dependencies.ranges(index))
                || inputs.have_long_bound(shape, dependencies.ranges(index))
                || inputs.have_little_spread(shape, dependencies.ranges(index))
                || is_day_in_doubt && !is_error
                || risks.intersects && cell.value != Value::Empty
                || shape.reads_date && inputs.have_early_day(dependencies.ranges(index));
            reason(workbook, plan, &formula, [&cell.value, &computed], is_suspect)
        };
        if let Some(reason) = if is_unsure { Some(DISAGREES) } else { difference.and_then(judge) } {
            let reason = shape.volatile_reason().unwrap_or_else(|| reason.into());
            plan.skip(workbook, index, &reason);
            doubted.push(index);
        }
    }
    doubted
}

/// Whether the stored results prove which day TODAY was: most agree with it, and several with neither day next to it.
fn is_day_confirmed(workbook: &Workbook, plan: &Plan, differing: &BTreeMap<usize, &Cell>) -> bool {
    let uses_today = |index: &usize| {
        let formula = &plan.formulas[*index];
        plan.shape(formula).volatile == Some("TODAY")
            && formula.is_evaluated()
            && formula.cell(workbook).value != Value::Empty
    };
    let (others, mut proofs): (Vec<_>, Vec<_>) =
        (0..plan.formulas.len()).filter(uses_today).partition(|it| differing.contains_key(it));
    if others.is_empty() || others.len() >= proofs.len() {
        return false;
    }
    for days in [-1.0, 1.0] {
        let shifted = Plan { formulas: plan.formulas.clone(), ..Plan::days_later(workbook, days) };
        let Some(engine) = Engine::run(workbook, &shifted) else { return false };
        let differing = self::differing(workbook, &shifted, &engine);
        proofs.retain(|index| differing.contains_key(index));
    }
    proofs.len() > others.len().max(MIN_PROOFS_OF_DAY - 1)
}

/// The values that formulas read.
struct Inputs<'a> {
    workbook: &'a Workbook,
    engine: &'a Engine,
    known: HashMap<(Condition, usize, Position, Position), bool>,
}

impl Inputs<'_> {
    fn values(&self, sheet: usize, range: Range) -> Vec<Value> {
        let value = |cell: &Cell| match self.engine.value(sheet, cell.at) {
            Value::Empty => cell.value.clone(),
            computed => computed,
        };
        self.workbook.sheets[sheet].cells_in(range).map(value).collect()
    }

    /// What is not a plain reference is taken to meet the condition.
    fn meet(&mut self, condition: Condition, cells: Option<(usize, Range)>) -> bool {
        let Some((sheet, mut range)) = cells else { return true };
        match condition {
            Condition::OneTypeInFirstColumn => range.last.column = range.first.column,
            Condition::OneTypeInFirstRow => range.last.row = range.first.row,
            Condition::NoWords | Condition::OnlyText | Condition::NoEmptyText => {}
        }
        let key = (condition, sheet, range.first, range.last);
        if let Some(is_met) = self.known.get(&key) {
            return *is_met;
        }
        let values = self.values(sheet, range);
        let is_full = values.len() as u64 == range.cell_count();
        let is_met = match condition {
            Condition::NoWords => {
                !values.iter().any(|it| matches!(it, Value::Text(text) if risks::is_word(text)))
            }
            Condition::NoEmptyText => {
                !values.iter().any(|it| matches!(it, Value::Text(text) if text.is_empty()))
            }
            Condition::OnlyText => is_full && values.iter().all(|it| matches!(it, Value::Text(_))),
            _ => {
                let orders = || values.windows(2).map(|pair| order(&pair[0], &pair[1]));
                is_full
                    && values.iter().all(|it| discriminant(it) == discriminant(&values[0]))
                    && (orders().all(Ordering::is_le) || orders().all(Ordering::is_ge))
            }
        };
        self.known.insert(key, is_met);
        is_met
    }

    /// Whether a single cell among these ranges is blank or holds something other than a number.
    fn have_other_than_numbers(&self, ranges: &[(usize, Range)]) -> bool {
        let mut cells = ranges.iter().filter(|(_, range)| range.cell_count() == 1);
        cells.any(|(sheet, range)| !matches!(self.values(*sheet, *range)[..], [Value::Number(_)]))
    }

    /// Whether the formula, or a single cell that it names, has a text that regions read as different numbers or dates.
    fn have_regional_text(&self, shape: &Shape, ranges: &[(usize, Range)]) -> bool {
        let cells = ranges.iter().filter(|(_, range)| range.cell_count() == 1);
        let mut values = cells.flat_map(|(sheet, range)| self.values(*sheet, *range));
        let is_regional_date = |text| DATE_CRITERION.captures(text).is_some_and(|date| date[1] != date[2]);
        shape.text.split('"').skip(1).step_by(2).any(is_regional_date)
            || values.any(|value| matches!(value, Value::Text(text) if REGIONAL_TEXT.is_match(&text)))
    }

    /// Whether a criterion such as `"<="&A1` may get a number of over 15 digits, which only Excel rounds.
    fn have_long_bound(&self, shape: &Shape, ranges: &[(usize, Range)]) -> bool {
        let cells = ranges.iter().filter(|(_, range)| range.cell_count() == 1);
        let mut values = cells.flat_map(|(sheet, range)| self.values(*sheet, *range));
        let is_long = |number: f64| number_text(number).parse() != Ok(number);
        // Most such numbers are far from any that they are compared with.
        let is_nearly_round = |number: f64| number_text(number).len() < 12;
        BOUND.is_match(&shape.text)
            && values.any(|value| matches!(value, Value::Number(it) if is_long(it) && is_nearly_round(it)))
    }

    /// Whether the formula measures the spread of numbers that are nearly equal. The engine subtracts their squares,
    /// and so loses most digits.
    fn have_little_spread(&self, shape: &Shape, ranges: &[(usize, Range)]) -> bool {
        let are_close = |(sheet, range): &(usize, Range)| {
            let values = self.values(*sheet, *range);
            let numbers =
                || values.iter().filter_map(|it| if let Value::Number(it) = it { Some(*it) } else { None });
            let (least, most) = (numbers().fold(f64::MAX, f64::min), numbers().fold(f64::MIN, f64::max));
            numbers().nth(1).is_some() && most - least < 1e-4 * most.abs()
        };
        calls(&shape.text, &SPREADS) && ranges.iter().any(are_close)
    }

    /// Whether a formula that names these ranges may read a date before March 1900.
    fn have_early_day(&self, ranges: &[(usize, Range)]) -> bool {
        let is_early = |(sheet, range): &(usize, Range)| match self.values(*sheet, *range).first() {
            None | Some(Value::Boolean(_)) => true,
            Some(Value::Number(day)) => *day < FIRST_AGREED_DAY,
            Some(_) => false,
        };
        ranges.is_empty() || ranges.iter().filter(|(_, range)| range.cell_count() == 1).any(is_early)
    }
}

/// The order of two values of one type. Programs search a list that is not sorted in different ways.
fn order(one: &Value, other: &Value) -> Ordering {
    match (one, other) {
        (Value::Number(one), Value::Number(other)) => one.total_cmp(other),
        _ => one.text().to_lowercase().cmp(&other.text().to_lowercase()),
    }
}

/// Why a computed result that differs from the stored one should not be believed, if it should not.
fn reason(
    workbook: &Workbook,
    plan: &Plan,
    formula: &Planned,
    [stored, computed]: [&Value; 2],
    is_suspect: bool,
) -> Option<&'static str> {
    let shape = plan.shape(formula);
    let is_doubted = match (stored, computed) {
        _ if shape.fault.is_some() => false,
        (_, Value::Error(error)) => match &**error {
            "#ERROR!" | "#N/IMPL!" | "#N/IMPL" => return Some(LACKS_SYNTAX),
            MALFORMED if shape.has_uncommon_function || *stored != Value::Empty => return Some(LACKS_SYNTAX),
            CIRCULAR if workbook.iterates => return Some(ITERATED),
            "#SPILL!" if *stored != Value::Empty => true,
            "#REF!" if shape.has_broken_reference => false,
            "#REF!" | "#VALUE!" if shape.has_rare_function => true,
            // The day of saving is not known for sure, and these errors come and go with the day.
            "#N/A" | "#NUM!" if shape.volatile.is_some() && *stored != Value::Empty => true,
            // Whether text counts as a number depends on the region.
            "#VALUE!" if shape.is_regional || *stored != Value::Empty => true,
            _ => {
                is_suspect
                    || *stored != Value::Empty && (shape.has_uncommon_function || shape.has_unknown_function)
            }
        },
        // The engine gives a single result if it cannot apply a rare function to each value of a range.
        (_, Value::Text(_) | Value::Empty) if shape.has_rare_function => true,
        _ if is_suspect || shape.is_regional || shape.has_unknown_function || shape.has_other_calendar => {
            true
        }
        // A stored error is reported in any case. If the values agree, the results fill another range.
        (Value::Error(_), _) => true,
        _ if agree(stored, computed, shape.has_uncommon_function) => true,
        (Value::Number(one), Value::Number(other)) => {
            let has_method = shape.has_rare_function || calls(&shape.text, &["IRR", "MIRR", "RATE", "XIRR"]);
            has_method && (one - other).abs() < METHOD_DIFFERENCE * one.abs()
        }
        // A number that is joined to a text gets the region's decimal mark, and fewer digits than the engine gives it.
        (Value::Text(one), Value::Text(other)) => {
            one.replace(',', ".") == other.replace(',', ".") || MANY_DIGITS.is_match(other)
                // The engine does not take "" for an empty cell there.
                || calls(&shape.text, &["TEXTJOIN"])
        }
        _ => false,
    };
    is_doubted.then_some(DISAGREES)
}
