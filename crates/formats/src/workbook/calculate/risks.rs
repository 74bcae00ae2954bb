//! Finds what in a formula may make the engine's result wrong.

use ironcalc_base::expressions::parser::Node;

use super::arrays::{is_array, is_computed_array, name, operands, takes_criterion};
use super::rewrites::{MAX_UNEQUAL_CRITERIA, asks_for_exact_match, unequal_criteria};
use crate::workbook::address::{Position, Range};

#[derive(Clone, Default)]
pub(super) struct Risks {
    /// The engine takes one cell of a range, where it expects a single value.
    pub intersects: bool,
    /// The engine is known to get some formulas of this form wrong.
    pub is_unsure: bool,
    /// The ranges that the result is right for only if their cells meet a condition.
    pub conditions: Vec<(Condition, Node)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Condition {
    /// A lookup takes the list to be sorted, so it must be. The engine does not skip blanks and other types, as Excel does.
    OneTypeInFirstColumn,
    OneTypeInFirstRow,
    /// The cell is joined to `<=` or `>=` in a criterion. The engine turns these round for words.
    NoWords,
    /// The criterion is `<>` and a text, which in the engine only other texts meet.
    OnlyText,
    /// TEXTJOIN is to skip what is empty, and the engine skips only blank cells.
    NoEmptyText,
}

impl Risks {
    /// Adds the risks of the formula at `at`.
    pub fn add(&mut self, node: &mut Node, at: Position) {
        self.is_unsure |= matches!(node, Node::OpRangeKind { .. });
        if let Some(function) = name(node)
            && let Node::FunctionKind { args, .. } = node
        {
            self.add_lookup(&function, args);
            self.add_criteria(&function, args);
            if function == "TEXTJOIN" && args.get(1) != Some(&Node::BooleanKind(false)) {
                self.conditions.extend(args.iter().skip(2).map(|it| (Condition::NoEmptyText, it.clone())));
            }
            self.is_unsure |= has_form_that_engine_lacks(&function, args, at);
        }
        operands(node).into_iter().for_each(|operand| self.add(operand, at));
    }

    fn add_lookup(&mut self, function: &str, arguments: &[Node]) {
        let is_exact = |index: usize| asks_for_exact_match(arguments.get(index));
        let conditions: &[_] = match function {
            "VLOOKUP" if !is_exact(3) => &[Condition::OneTypeInFirstColumn],
            "HLOOKUP" if !is_exact(3) => &[Condition::OneTypeInFirstRow],
            "MATCH" if is_exact(2) => &[],
            "MATCH" | "LOOKUP" => &[Condition::OneTypeInFirstColumn, Condition::OneTypeInFirstRow],
            _ => &[],
        };
        for (condition, list) in conditions.iter().filter_map(|it| Some((*it, arguments.get(1)?))) {
            match list {
                Node::ArrayKind(_) => {}
                Node::RangeKind { .. } => self.conditions.push((condition, list.clone())),
                _ => self.is_unsure = true,
            }
        }
    }

    fn add_criteria(&mut self, function: &str, arguments: &[Node]) {
        let is_bound = |text: &str| text.starts_with("<=") || text.starts_with(">=");
        for (_, criterion) in
            arguments.iter().enumerate().filter(|(index, _)| takes_criterion(function, *index))
        {
            match criterion {
                Node::StringKind(text) if is_time_or_regional(text) => self.is_unsure = true,
                Node::StringKind(text) if is_bound(text) => self.is_unsure |= is_word(&text[2..]),
                Node::OpConcatenateKind { left, right } if matches!(&**left, Node::StringKind(it) if is_bound(it)) =>
                {
                    self.conditions.push((Condition::NoWords, right.as_ref().clone()));
                }
                _ => {}
            }
        }
        let unequal = unequal_criteria(function, arguments);
        if unequal.len() > MAX_UNEQUAL_CRITERIA
            || !function.starts_with("COUNT") && !function.starts_with("SUM")
        {
            let ranges = unequal.into_iter().map(|index| arguments[index - 1].clone());
            self.conditions.extend(ranges.map(|range| (Condition::OnlyText, range)));
        }
    }
}

fn has_form_that_engine_lacks(function: &str, arguments: &mut [Node], at: Position) -> bool {
    let size = |node: &Node| cells(node, at).map(|(_, range)| (range.height(), range.width()));
    match (function, arguments) {
        // It finds one value, and not a whole row or column.
        ("XLOOKUP", [_, _, results, ..])
            if size(results).is_some_and(|(rows, columns)| rows.min(columns) > 1) =>
        {
            true
        }
        // It reads only the ranges of these.
        ("COUNT" | "NPV" | "XLOOKUP", arguments) => arguments.iter_mut().any(is_computed_array),
        // It takes the first choice, where Excel puts the columns side by side.
        ("CHOOSE", [choice, ..]) => is_array(choice),
        // Excel counts the days that are left over in a way of its own.
        ("DATEDIF", [_, _, Node::StringKind(unit)]) => {
            ["MD", "YD"].iter().any(|it| unit.eq_ignore_ascii_case(it))
        }
        // Excel takes the size from the first argument.
        ("OFFSET", [_, _, _, sizes @ ..]) => sizes.contains(&Node::EmptyArgKind),
        ("SUMIF" | "AVERAGEIF", [tested, _, added]) => {
            size(tested).zip(size(added)).is_some_and(|(a, b)| a != b)
        }
        // It takes one cell of the range that is chosen.
        ("IF", [condition, choices @ ..]) => {
            !is_array(condition) && choices.iter().any(|it| matches!(it, Node::RangeKind { .. }))
        }
        _ => false,
    }
}

/// Whether a criterion is like `>=5:00` or `<=0,6`, which the engine takes for one about a text.
fn is_time_or_regional(criterion: &str) -> bool {
    let operand = criterion.trim_start_matches(['<', '>', '=', ' ', '-']);
    criterion.starts_with(['<', '>'])
        && operand.starts_with(|first: char| first.is_ascii_digit())
        && operand.contains([':', ','])
}

pub(super) fn is_word(text: &str) -> bool {
    text.starts_with(char::is_alphabetic)
}

/// Whether the formula takes one cell of a range or an array.
pub(super) fn intersects(node: &mut Node) -> bool {
    matches!(node, Node::ImplicitIntersection { .. }) && operands(node).into_iter().any(is_array)
        || operands(node).into_iter().any(intersects)
}

/// The sheet and the cells of a reference in the formula at `at`.
pub(super) fn cells(reference: &Node, at: Position) -> Option<(usize, Range)> {
    let line = |is_absolute: bool, number: i32, own: u32| {
        if is_absolute { 0 } else { own }.checked_add_signed(number)
    };
    match *reference {
        Node::ReferenceKind { sheet_index, absolute_row, absolute_column, row, column, .. } => {
            let row = line(absolute_row, row, at.row)?;
            let column = line(absolute_column, column, at.column)?;
            Some((sheet_index as usize, Range::cell(Position { row, column })))
        }
        Node::RangeKind {
            sheet_index,
            absolute_row1,
            absolute_column1,
            row1,
            column1,
            absolute_row2,
            absolute_column2,
            row2,
            column2,
            ..
        } => {
            let mut rows = [line(absolute_row1, row1, at.row)?, line(absolute_row2, row2, at.row)?];
            let mut columns =
                [line(absolute_column1, column1, at.column)?, line(absolute_column2, column2, at.column)?];
            rows.sort_unstable();
            columns.sort_unstable();
            let [first, last] = [0, 1].map(|end| Position { row: rows[end], column: columns[end] });
            Some((sheet_index as usize, Range { first, last }))
        }
        _ => None,
    }
}
