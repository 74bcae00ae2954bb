//! Decides which formulas the engine is given, and in what form.

use std::collections::HashMap;

use super::arrays::{ArrayUse, array_use};
use super::functions::{self, is_in};
use super::{CellSet, Dependencies, MALFORMED, tables};
use crate::workbook::address::{LAST_ROW, Position};
use crate::workbook::display::parse_date;
use crate::workbook::formula::{self, Area, Kind, Line, Token, function_name, tokens};
use crate::workbook::{Cell, FormulaKind, Sheet, Value, Workbook};

const MAX_ARRAY_CELLS: u64 = 2_000_000;
/// A result that spills is taken to grow by no more than this and the rows that are in use.
const SPILL_ROWS: u32 = 1000;
const MAX_NAME_DEPTH: usize = 8;
/// The limit on a formula once its names have been replaced by their definitions.
const MAX_EXPANDED_BYTES: usize = 64 << 10;

pub(super) struct Plan {
    /// Every formula, in the order of [`Workbook::cells`].
    pub formulas: Vec<Planned>,
    pub shapes: Vec<Shape>,
    pub first_reason: Option<String>,
}

#[derive(Clone, Copy)]
pub(super) struct Planned {
    pub sheet: usize,
    /// The index in the sheet's cells.
    pub cell: usize,
    pub shape: usize,
    /// It is not computed.
    pub is_skipped: bool,
    /// The engine has given its stored result but for the last digits, and now gets the stored one.
    pub is_confirmed: bool,
}

impl Planned {
    pub fn is_evaluated(&self) -> bool {
        !self.is_skipped && !self.is_confirmed
    }

    pub fn cell<'a>(&self, workbook: &'a Workbook) -> &'a Cell {
        &workbook.sheets[self.sheet].cells[self.cell]
    }
}

/// What all copies of a formula on one sheet have in common. Most formulas are copies, so this saves parsing.
#[derive(Default)]
pub(super) struct Shape {
    /// The text for the engine, as it reads at `origin`.
    pub text: String,
    pub origin: Position,
    pub is_array: bool,
    /// The error that it gives whatever its inputs are.
    pub fault: Option<&'static str>,
    /// A mistake that need not show in its result, as when IFERROR hides it. It follows the cell's name in a sentence.
    pub mistake: Option<String>,
    skip_reason: Option<String>,
    /// Its volatile function, such as TODAY. The text has one of that function's possible results in its place.
    pub volatile: Option<&'static str>,
    pub has_broken_reference: bool,
    pub has_uncommon_function: bool,
    pub has_rare_function: bool,
    pub has_unknown_function: bool,
    pub is_regional: bool,
    pub is_inexact: bool,
    pub reads_date: bool,
    pub is_subtotal: bool,
    /// The engine would wrongly take one cell of the range of holidays.
    pub takes_holidays: bool,
    /// It works with calendar dates in a workbook whose days count from 1904, which the engine cannot do.
    pub has_other_calendar: bool,
}

impl Shape {
    fn is_random(&self) -> bool {
        self.fault.is_none() && self.volatile.is_some_and(|name| name.starts_with("RAND"))
    }

    pub fn volatile_reason(&self) -> Option<String> {
        self.volatile.map(|name| format!("uses {name}, which is volatile"))
    }
}

/// The day that TODAY and NOW stand for. Stored results are from the day on which the workbook was saved.
fn day(workbook: &Workbook) -> f64 {
    let has_results =
        || workbook.cells().any(|(_, cell)| cell.formula.is_some() && cell.value != Value::Empty);
    let today = || parse_date(&jiff::Timestamp::now().strftime("%F").to_string(), workbook.counts_from_1904);
    workbook.saved_on.filter(|_| has_results()).or_else(today).unwrap_or_default()
}

impl Plan {
    pub fn new(workbook: &Workbook) -> Self {
        Self::days_later(workbook, 0.0)
    }

    /// A plan in which TODAY is this many days later.
    pub fn days_later(workbook: &Workbook, days: f64) -> Self {
        let mut plan = Self { formulas: Vec::new(), shapes: Vec::new(), first_reason: None };
        let last_used = workbook.cells().map(|(_, cell)| cell.result_range().last.row).max().unwrap_or(0);
        let spills = |(_, cell): (_, &Cell)| {
            cell.formula.as_ref().is_some_and(|it| matches!(it.kind, FormulaKind::Spill(_)))
        };
        let last_row = if workbook.cells().any(spills) { last_used * 2 + SPILL_ROWS } else { last_used + 1 };
        let last_row = (last_row <= LAST_ROW).then_some(last_row);
        let mut analyser =
            Analyser { workbook, engine_has: HashMap::new(), last_row, day: day(workbook) + days };
        for (sheet, cells) in workbook.sheets.iter().map(|sheet| &sheet.cells).enumerate() {
            let mut known = HashMap::new();
            let tables = &workbook.sheets[sheet].tables;
            for (index, cell) in cells.iter().enumerate() {
                let Some(own) = &cell.formula else { continue };
                let is_array = own.kind != FormulaKind::Single;
                // What a reference to a table means can depend on the table that it is in.
                let place = tables.iter().position(|table| table.range.contains(cell.at));
                let shape = *known
                    .entry((formula::copy_key(&own.text, cell.at), is_array, place))
                    .or_insert_with(|| {
                        let mut shape = Shape { origin: cell.at, is_array, ..Shape::default() };
                        shape.text = analyser.analyse(&own.text, sheet, 0, &mut shape);
                        plan.shapes.push(shape);
                        plan.shapes.len() - 1
                    });
                plan.formulas.push(Planned {
                    sheet,
                    cell: index,
                    shape,
                    is_skipped: false,
                    is_confirmed: false,
                });
                let reason = match own.kind {
                    _ if plan.shapes[shape].has_other_calendar && cell.value == Value::Empty => {
                        Some("uses dates that count from 1904".into())
                    }
                    // No stored random number can be confirmed.
                    _ if cell.value != Value::Empty && plan.shapes[shape].is_random() => {
                        plan.shapes[shape].volatile_reason()
                    }
                    FormulaKind::DataTable(_) => Some("is a what-if table".into()),
                    _ if cell.result_range().cell_count() > MAX_ARRAY_CELLS => {
                        Some("fills too many cells".into())
                    }
                    _ => {
                        plan.shapes[shape].skip_reason.clone().filter(|_| plan.shapes[shape].fault.is_none())
                    }
                };
                if let Some(reason) = reason {
                    plan.skip(workbook, plan.formulas.len() - 1, &reason);
                }
            }
        }
        plan
    }

    pub fn shape(&self, formula: &Planned) -> &Shape {
        &self.shapes[formula.shape]
    }

    /// Marks a formula as not computed. `reason` completes a sentence that starts with the cell's name.
    pub fn skip(&mut self, workbook: &Workbook, index: usize, reason: &str) {
        let formula = &mut self.formulas[index];
        formula.is_skipped = true;
        let at = workbook.sheets[formula.sheet].cells[formula.cell].at;
        self.first_reason
            .get_or_insert_with(|| format!("{} {reason}", workbook.cell_name(formula.sheet, at)));
    }

    /// The formulas that are still to be computed, and that may depend on one of `sources`.
    pub fn dependants(
        &self,
        workbook: &Workbook,
        dependencies: &Dependencies,
        sources: &[usize],
    ) -> Vec<usize> {
        let mut cells = CellSet::new(workbook);
        for formula in sources.iter().map(|index| &self.formulas[*index]) {
            cells.insert_results(formula.sheet, formula.cell(workbook));
        }
        let mut dependants = dependencies.add_dependants(&mut cells);
        dependants.retain(|index| {
            let formula = &self.formulas[*index];
            !formula.is_skipped && self.shape(formula).fault.is_none()
        });
        dependants
    }

    /// Skips the formulas that depend on a skipped one whose stored result cannot stand in for it.
    pub fn skip_dependants(&mut self, workbook: &Workbook, dependencies: &Dependencies) {
        // A subtotal leaves other subtotals out, and would not know one that had become a constant.
        let is_unknown = |index: &usize| {
            let formula = &self.formulas[*index];
            formula.is_skipped
                && (formula.cell(workbook).value == Value::Empty || self.shape(formula).is_subtotal)
        };
        let unknown: Vec<_> = (0..self.formulas.len()).filter(is_unknown).collect();
        for index in self.dependants(workbook, dependencies, &unknown) {
            self.formulas[index].is_skipped = true;
        }
    }
}

struct Analyser<'a> {
    workbook: &'a Workbook,
    engine_has: HashMap<String, bool>,
    /// A row below all that are used, or that a formula may spill into.
    last_row: Option<u32>,
    day: f64,
}

impl Analyser<'_> {
    /// Notes in `shape` what the formula uses. Returns it with its names replaced by their definitions, because
    /// the engine knows only names that stand for a range or a LAMBDA.
    fn analyse(&mut self, formula: &str, sheet: usize, depth: usize, shape: &mut Shape) -> String {
        let mut expanded = String::new();
        let mut copied = 0;
        let mut replace = |span: std::ops::Range<usize>, text: &str| {
            expanded.extend([&formula[copied..span.start], text]);
            copied = span.end;
        };
        let mut added_bytes = 0;
        let last_row = self.last_row.filter(|_| ignores_unused_rows(formula));
        let has_variables = formula::calls(formula, &["LET", "LAMBDA"]);
        for token in tokens(formula) {
            if token.is_external() {
                shape.skip_reason = Some("links to another workbook".into());
            } else if token.spans_sheets() {
                match self.each_sheet(&token, formula) {
                    Some(list) => replace(token.full_span(), &list),
                    None => shape.skip_reason = Some("refers to a span of sheets that is not there".into()),
                }
            } else if self.workbook.sheet_of(&token, Some(sheet)).is_none() && depth == 0 {
                shape.fault = Some("#REF!");
            } else if let (Kind::Area(_), Some(written)) = (token.kind, token.sheet())
                && let Some(index) = self.workbook.sheet_index(&written)
                && self.workbook.sheets[index].name != written
            {
                // The engine finds a sheet only by its exact letter case.
                replace(token.full_span().start..token.span.start, &qualifier(&self.workbook.sheets[index]));
            }
            match token.kind {
                _ if token.spans_sheets() => {}
                Kind::Malformed => shape.fault = Some(MALFORMED),
                Kind::Error("#REF!") => {
                    shape.has_broken_reference = true;
                    // The engine cannot parse it after a sheet's name.
                    if !token.is_external()
                        && self.workbook.sheet_index(&token.sheet().unwrap_or_default()).is_some()
                    {
                        replace(token.full_span(), "#REF!");
                    }
                }
                Kind::Function(name) => match self.stand_in(name) {
                    Some((function, text)) => {
                        shape.volatile = shape
                            .volatile
                            .filter(|it| *it != "TODAY" && !function.starts_with("RAND"))
                            .or(Some(function));
                        replace(token.span.start..token.span.end + 1, &text);
                    }
                    None => self.analyse_call(name, sheet, depth, has_variables, shape),
                },
                Kind::Name(name) if name.starts_with("_xleta.") => {
                    shape.skip_reason = Some("passes a function by its name, which the engine cannot".into());
                }
                Kind::Name(name) => {
                    if let Some(definition) = self.definition(&token, name, sheet, depth, shape) {
                        added_bytes += definition.len();
                        replace(token.full_span(), &definition);
                    } else if let Some(cells) = self.table_cells(name, "", sheet, shape) {
                        replace(token.full_span(), &cells);
                    } else if depth == 0 && !has_variables && self.is_undefined(&token, name, sheet) {
                        shape.mistake =
                            Some(format!("uses {name}, which is neither a cell nor a defined name"));
                    }
                }
                // The ranges of a SUMIFS must stay of one size, however their rows are written.
                Kind::Area(area)
                    if area.rows.is_none()
                        || (area.range().height() == LAST_ROW
                            && formula::calls(formula, &["SUMIFS", "AVERAGEIFS", "MAXIFS", "MINIFS"])) =>
                {
                    if let Some(number) = last_row {
                        let rows = Some([1, number].map(|number| Line { number, is_absolute: true }));
                        replace(token.span.clone(), &Area { rows, ..area }.to_string());
                    }
                }
                Kind::Table(name) => {
                    let cells =
                        self.table_cells(name, &formula[token.span.clone()][name.len()..], sheet, shape);
                    shape.has_unknown_function |= cells.is_none();
                    replace(token.full_span(), cells.as_deref().unwrap_or("#REF!"));
                }
                _ => {}
            }
            if added_bytes > MAX_EXPANDED_BYTES {
                shape.skip_reason = Some("is too long".into());
                return String::new();
            }
        }
        expanded + &formula[copied..]
    }

    fn is_undefined(&self, token: &Token, name: &str, sheet: usize) -> bool {
        !(token.is_external()
            || name.starts_with("_xl")
            || ["TRUE", "FALSE"].iter().any(|it| name.eq_ignore_ascii_case(it))
            || self.workbook.defined_name(name, self.workbook.sheet_of(token, Some(sheet))).is_some())
    }

    /// For a volatile function, its name and what replaces it up to its first argument. With one possible result in
    /// its place, the formula's errors show, and are the same on every run.
    fn stand_in(&self, written: &str) -> Option<(&'static str, String)> {
        Some(match function_name(written).as_str() {
            "TODAY" => ("TODAY", format!("({}", self.day)),
            "NOW" => ("NOW", format!("({}", self.day + 0.5)),
            "RAND" => ("RAND", "(0.618".into()),
            "RANDBETWEEN" => ("RANDBETWEEN", "MAX(".into()),
            _ => return None,
        })
    }

    /// A reference to a table as an ordinary one. The engine reads only some forms, and parses them for each row.
    fn table_cells(&self, name: &str, brackets: &str, sheet: usize, shape: &Shape) -> Option<String> {
        let (index, area) = tables::resolve(self.workbook, (sheet, shape.origin), name, brackets)?;
        Some(format!("{}{area}", qualifier(&self.workbook.sheets[index])))
    }

    /// Whether INDIRECT could be given a name or a table, which the engine cannot follow.
    fn has_names(&self) -> bool {
        self.workbook.names.iter().any(|name| !name.is_internal)
            || self.workbook.sheets.iter().any(|sheet| !sheet.tables.is_empty())
    }

    /// `Jan:Mar!B2` as `Jan!B2,Feb!B2,Mar!B2`. Only functions that take a list accept a span of sheets.
    fn each_sheet(&self, token: &Token, formula: &str) -> Option<String> {
        let names = token.sheet()?;
        let (first, last) = names.split_once(':')?;
        let sheets =
            self.workbook.sheets.get(self.workbook.sheet_index(first)?..=self.workbook.sheet_index(last)?)?;
        let reference = |sheet: &Sheet| qualifier(sheet) + &formula[token.span.clone()];
        Some(sheets.iter().map(reference).collect::<Vec<_>>().join(",")).filter(|list| !list.is_empty())
    }

    /// The text that takes the place of a defined name.
    fn definition(
        &mut self,
        token: &Token,
        name: &str,
        sheet: usize,
        depth: usize,
        shape: &mut Shape,
    ) -> Option<String> {
        let defined = self.workbook.defined_name(name, self.workbook.sheet_of(token, Some(sheet)))?;
        if depth == MAX_NAME_DEPTH || shape.skip_reason.is_some() {
            shape.skip_reason.get_or_insert_with(|| "uses names that nest too deeply".into());
            return None;
        }
        let text = self.analyse(&defined.formula_at(shape.origin), sheet, depth + 1, shape);
        let parts = tokens(&text);
        match parts.first().map(|first| (first.kind, first.full_span().len())) {
            Some((Kind::Function(first), _)) if function_name(first) == "LAMBDA" => None,
            Some((Kind::Area(_), length)) if length == text.len() => Some(text),
            _ => {
                // A name's formula works on whole arrays, even where the formula around it does not.
                shape.is_inexact |= !shape.is_array && !matches!(array_use(&text), ArrayUse::None);
                Some(format!("({text})"))
            }
        }
    }

    fn analyse_call(
        &mut self,
        written: &str,
        sheet: usize,
        depth: usize,
        has_variables: bool,
        shape: &mut Shape,
    ) {
        let name = function_name(written);
        shape.has_uncommon_function |= !is_in(functions::EVERYDAY, &name);
        shape.is_regional |= is_in(functions::REGIONAL, &name);
        shape.has_rare_function |= functions::is_rare(&name);
        shape.is_inexact |= is_in(functions::INEXACT, &name) || name == "INDIRECT" && self.has_names();
        shape.reads_date |= is_in(functions::READS_DATE, &name);
        shape.takes_holidays |= name.starts_with("WORKDAY") || name.starts_with("NETWORKDAYS");
        shape.has_other_calendar |= self.workbook.counts_from_1904 && is_in(functions::CALENDAR, &name);
        shape.is_subtotal |= matches!(name.as_str(), "SUBTOTAL" | "AGGREGATE");
        // The engine cannot tell a row that a filter hides from one that a person has hidden.
        let is_filtered =
            |sheet: &Sheet| !sheet.hidden_rows.is_empty() && (sheet.has_filter || !sheet.tables.is_empty());
        shape.is_inexact |= name == "SUBTOTAL" && self.workbook.sheets.iter().any(is_filtered);
        let is_own = has_variables && name != "LET" || self.workbook.has_macros;
        if !written.starts_with('_') && !is_own && is_in(functions::PREFIXED, &name) {
            let spelling = functions::name_in_file(&name).unwrap_or_default();
            shape.mistake =
                Some(format!("gives #NAME? in Excel, unless the file spells {name} as {spelling}"));
        }
        let engine_has = self.engine_has.entry(name.clone());
        if is_in(functions::VOLATILE, &name) {
            shape.skip_reason = Some(format!("uses {name}, which is volatile"));
        } else if *engine_has.or_insert_with(|| functions::engine_has(&name)) {
        } else if let Some(defined) = self.workbook.defined_name(written, Some(sheet))
            && formula::calls(&defined.formula, &["LAMBDA"])
        {
            // A LAMBDA may call itself, so only the ones that a cell calls are looked into.
            if depth == 0 {
                self.analyse(&defined.formula, sheet, depth + 1, shape);
            }
        } else if has_variables && !written.starts_with("_xlfn.") {
        } else if written.starts_with('_')
            || self.workbook.has_macros
            || is_in(functions::KNOWN_TO_EXCEL, &name)
        {
            shape.skip_reason = Some(format!("uses {name}, which the engine lacks"));
        } else {
            shape.has_unknown_function = true;
            shape.mistake = Some(format!("calls {name}, which is no function of Excel"));
        }
    }
}

fn qualifier(sheet: &Sheet) -> String {
    format!("'{}'!", sheet.name.replace('\'', "''"))
}

/// Whether whole columns in the formula can be cut to the used rows.
fn ignores_unused_rows(formula: &str) -> bool {
    let is_safe = |token: &Token| match token.kind {
        Kind::Function(name) => is_in(functions::IGNORES_UNUSED_ROWS, &function_name(name)),
        _ => true,
    };
    // Only a row that MATCH has found is sure to be among the used ones.
    tokens(formula).iter().all(is_safe)
        && (formula::calls(formula, &["MATCH"]) || !formula::calls(formula, &["INDEX"]))
}
