//! Gives a workbook to IronCalc, and reads the results.

use std::collections::HashMap;
use std::sync::Arc;

use ironcalc_base::Model;
use ironcalc_base::expressions::parser::static_analysis::add_implicit_intersection;
use ironcalc_base::expressions::parser::stringify::to_rc_format;
use ironcalc_base::expressions::parser::{Node, Parser, new_parser_english};
use ironcalc_base::expressions::token::{Error, get_error_by_english_name};
use ironcalc_base::expressions::types::CellReferenceRC;
use ironcalc_base::types::{self as iron, ArrayKind, FormulaValue, SpillValue};

use super::plan::{Plan, Planned, Shape};
use super::risks::{self, Risks};
use super::{arrays, rewrites};
use crate::workbook::address::{Position, Range};
use crate::workbook::{FormulaKind, Sheet, Value, Workbook};

pub(super) struct Engine {
    model: Model<'static>,
    /// The cells whose formula is in error whatever its inputs are.
    faults: HashMap<(usize, Position), &'static str>,
    /// For each shape, what may make the engine's result wrong.
    pub risks: Vec<Risks>,
}

impl Engine {
    /// Evaluates the formulas that the plan does not skip. Returns `None` if the engine refuses the workbook.
    pub fn run(workbook: &Workbook, plan: &Plan) -> Option<Self> {
        let mut book = Model::new_empty("workbook", "en", "UTC", "en").ok()?.workbook;
        let blank = book.worksheets.pop()?;
        let sheet_id = |index: usize| index as u32 + 1;
        for name in workbook.names.iter().filter(|name| !name.name.starts_with("_xl")) {
            book.defined_names.push(iron::DefinedName {
                name: name.name.clone(),
                formula: name.formula.clone(),
                sheet_id: name.sheet.filter(|sheet| *sheet < workbook.sheets.len()).map(sheet_id),
            });
        }
        for (index, sheet) in workbook.sheets.iter().enumerate() {
            book.worksheets.push(iron::Worksheet {
                name: sheet.name.clone(),
                sheet_id: sheet_id(index),
                rows: sheet.hidden_rows.iter().map(|row| hidden_row(*row)).collect(),
                ..blank.clone()
            });
        }
        let sheet_names = workbook.sheets.iter().map(|sheet| sheet.name.clone()).collect();
        let mut loader = Loader {
            parser: new_parser_english(sheet_names, book.get_defined_names_with_scope(), HashMap::new()),
            book,
            formula_indexes: vec![None; plan.shapes.len()],
            string_indexes: HashMap::new(),
            trees: vec![Vec::new(); workbook.sheets.len()],
            risks: vec![Risks::default(); plan.shapes.len()],
        };
        for (index, sheet) in workbook.sheets.iter().enumerate() {
            loader.add_constants(index, sheet);
        }
        let mut faults = HashMap::new();
        for formula in plan.formulas.iter().filter(|formula| formula.is_evaluated()) {
            let sheet = &workbook.sheets[formula.sheet];
            let shape = plan.shape(formula);
            faults.extend(shape.fault.map(|fault| ((formula.sheet, sheet.cells[formula.cell].at), fault)));
            loader.add_formula(sheet, formula, shape);
        }
        let mut model = Model::from_workbook(loader.book, "en").ok()?;
        // The engine prints some formulas without parentheses that they need, so it gets their trees as well.
        for (parsed, tree) in
            model.parsed_formulas.iter_mut().flatten().zip(loader.trees.into_iter().flatten())
        {
            parsed.0 = Arc::new(tree);
        }
        model.evaluate();
        Some(Self { model, faults, risks: loader.risks })
    }

    fn cell(&self, sheet: usize, at: Position) -> Option<std::borrow::Cow<'_, iron::Cell>> {
        self.model.workbook.worksheets[sheet].sheet_data.cell(at.row as i32, at.column as i32)
    }

    /// The result of the formula that fills a cell.
    pub fn value(&self, sheet: usize, at: Position) -> Value {
        let error = |error: &Error| Value::Error(error.to_string().into());
        if let Some(fault) = self.faults.get(&(sheet, at)) {
            return Value::Error((*fault).into());
        }
        match self.cell(sheet, at).as_deref() {
            Some(iron::Cell::CellFormula { v, .. } | iron::Cell::ArrayFormula { v, .. }) => match v {
                FormulaValue::Unevaluated => error(&Error::ERROR),
                FormulaValue::Boolean(value) => Value::Boolean(*value),
                FormulaValue::Number(number) => Value::Number(*number),
                FormulaValue::Text(text) => Value::Text(text.as_str().into()),
                FormulaValue::Error { ei: Error::ERROR, d } if d.m == "Wrong number of arguments" => {
                    Value::Error(super::MALFORMED.into())
                }
                FormulaValue::Error { ei, .. } => error(ei),
            },
            Some(iron::Cell::SpillCell { v, .. }) => match v {
                SpillValue::Boolean(value) => Value::Boolean(*value),
                SpillValue::Number(number) => Value::Number(*number),
                SpillValue::Text(text) => Value::Text(text.as_str().into()),
                SpillValue::Error(kind) => error(kind),
            },
            _ => Value::Empty,
        }
    }

    /// Whether the formula's own search has found nothing, as opposed to its calling `NA()` or passing an error on.
    pub fn has_failed_lookup(&self, sheet: usize, at: Position) -> bool {
        let cell = self.cell(sheet, at);
        let Some(iron::Cell::CellFormula { v, .. } | iron::Cell::ArrayFormula { v, .. }) = cell.as_deref()
        else {
            return false;
        };
        let own = || format!("{}!{at}", self.model.workbook.worksheets[sheet].name);
        // `NA()` alone gives its error no message.
        matches!(v, FormulaValue::Error { ei: Error::NA, d } if !d.m.is_empty() && d.o == own())
    }

    /// The cells that the formula at `first` has filled.
    pub fn result_range(&self, sheet: usize, first: Position) -> Range {
        let Some(&iron::Cell::ArrayFormula { r: (width, height), .. }) = self.cell(sheet, first).as_deref()
        else {
            return Range::cell(first);
        };
        let row = first.row + height.max(1) as u32 - 1;
        Range { first, last: Position { row, column: first.column + width.max(1) as u32 - 1 } }
    }
}

struct Loader<'a> {
    book: iron::Workbook,
    parser: Parser<'a>,
    /// For each shape, its index among its sheet's formulas in the engine.
    formula_indexes: Vec<Option<i32>>,
    /// The engine's index of each text, by its address. Cells that share a string share its address.
    string_indexes: HashMap<*const u8, i32>,
    /// The parsed formulas of each sheet.
    trees: Vec<Vec<Node>>,
    risks: Vec<Risks>,
}

impl Loader<'_> {
    /// Adds every cell with its stored value. The formulas that are computed are put over them later.
    fn add_constants(&mut self, index: usize, sheet: &Sheet) {
        for cell in &sheet.cells {
            let converted = match &cell.value {
                Value::Empty => continue,
                Value::Number(number) => iron::Cell::new_number(*number, 0),
                Value::Boolean(value) => iron::Cell::new_boolean(*value, 0),
                Value::Error(name) => {
                    iron::Cell::new_error(get_error_by_english_name(name).unwrap_or(Error::VALUE), 0)
                }
                Value::Text(text) => {
                    let strings = &mut self.book.shared_strings;
                    let index = self.string_indexes.entry(text.as_ptr()).or_insert_with(|| {
                        strings.push(text.to_string());
                        strings.len() as i32 - 1
                    });
                    iron::Cell::new_string(*index, 0)
                }
            };
            self.book.worksheets[index].sheet_data.set_cell(
                cell.at.row as i32,
                cell.at.column as i32,
                converted,
            );
        }
    }

    fn add_formula(&mut self, sheet: &Sheet, formula: &Planned, shape: &Shape) {
        let worksheet = &mut self.book.worksheets[formula.sheet];
        let f = *self.formula_indexes[formula.shape].get_or_insert_with(|| {
            let mut tree = parse(&mut self.parser, &sheet.name, shape);
            let risks = &mut self.risks[formula.shape];
            rewrites::rewrite(&mut tree);
            risks.add(&mut tree, shape.origin);
            if !shape.is_array && !shape.takes_holidays {
                add_implicit_intersection(&mut tree, true);
                risks.is_unsure |= !arrays::restore_arrays(&mut tree);
                risks.intersects = risks::intersects(&mut tree);
            }
            risks.is_unsure |= !arrays::apply_to_each(&mut tree, shape.is_array);
            if !shape.is_array && arrays::is_array(&mut tree) {
                tree = Node::ImplicitIntersection { automatic: true, child: Box::new(tree) };
            }
            worksheet.shared_formulas.push(to_rc_format(&tree));
            self.trees[formula.sheet].push(tree);
            worksheet.shared_formulas.len() as i32 - 1
        });
        let cell = &sheet.cells[formula.cell];
        let anchor = (cell.at.row as i32, cell.at.column as i32);
        let range = cell.result_range();
        let kind = match cell.formula.as_ref().map(|it| it.kind) {
            Some(FormulaKind::Spill(_)) => ArrayKind::Dynamic,
            Some(FormulaKind::Array(_)) => ArrayKind::Cse,
            _ => {
                worksheet.sheet_data.set_cell(anchor.0, anchor.1, iron::Cell::new_formula(f, 0));
                return;
            }
        };
        for at in range.positions().skip(1) {
            let result = iron::Cell::SpillCell { s: 0, a: anchor, v: SpillValue::Number(0.0) };
            worksheet.sheet_data.set_cell(at.row as i32, at.column as i32, result);
        }
        let r = (range.width() as i32, range.height() as i32);
        let array = iron::Cell::ArrayFormula { f, s: 0, r, kind, v: FormulaValue::Unevaluated };
        worksheet.sheet_data.set_cell(anchor.0, anchor.1, array);
    }
}

fn parse(parser: &mut Parser, sheet: &str, shape: &Shape) -> Node {
    if let Some(fault) = shape.fault {
        return Node::ErrorKind(get_error_by_english_name(fault).unwrap_or(Error::NAME));
    }
    let Position { row, column } = shape.origin;
    let context = CellReferenceRC { sheet: sheet.into(), row: row as i32, column: column as i32 };
    // The parser stops without complaint at an operator that it lacks. In parentheses, that is an error.
    match parser.parse(&format!("({})", shape.text), &context) {
        Node::ParseErrorKind { .. } => Node::ErrorKind(Error::ERROR),
        tree => tree,
    }
}

fn hidden_row(row: u32) -> iron::Row {
    iron::Row { r: row as i32, height: 0.0, custom_format: false, custom_height: false, s: 0, hidden: true }
}
