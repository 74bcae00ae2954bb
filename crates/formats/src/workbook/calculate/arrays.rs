//! Finds where a formula gives a range to an operator, or to a function that takes one value.
//!
//! Excel then works on each cell of the range, if that is in an array formula or in a function such as SUMPRODUCT.
//! Anywhere else it takes the one cell in the formula's own row or column, which is called implicit intersection.

use ironcalc_base::expressions::parser::Node;

use super::functions::{self, is_in, parse_alone};
use crate::workbook::formula::{Kind, function_name, rewrite};

/// A function such as COUNTIF reads its whole list for each value, so a longer array would take too long.
const MAX_MAPPED_ROWS: u32 = 5000;

/// How a formula must be written to a file to mean what it means when it is typed into Excel.
pub(crate) enum ArrayUse {
    None,
    /// It gives one value, but only as an array formula.
    Inside,
    /// It gives several values.
    InResult,
}

pub(crate) fn array_use(formula: &str) -> ArrayUse {
    // The parser has no tables here, so a range or a cell stands for each reference to one.
    let plain = rewrite(formula, |token| {
        let Kind::Table(_) = token.kind else { return None };
        let text = formula[token.span.clone()].to_lowercase();
        let is_one_row = ["@", "#this row", "#totals", "#headers"].iter().any(|mark| text.contains(mark));
        Some(if is_one_row { "A1" } else { "A1:A2" }.into())
    });
    let mut tree = parse_alone(&plain);
    if is_array(&mut tree) {
        ArrayUse::InResult
    } else if needs_array_formula(&mut tree) {
        ArrayUse::Inside
    } else {
        ArrayUse::None
    }
}

fn needs_array_formula(node: &mut Node) -> bool {
    let name = name(node);
    let is_function = name.is_some();
    let name = name.unwrap_or_default();
    operands(node).into_iter().enumerate().any(|(index, operand)| {
        let works_on_each = (!is_function || takes_one_value(&name, index)) && is_array(operand);
        // IF takes one cell of a range even inside SUMPRODUCT.
        works_on_each
            || if takes_array(&name, index) {
                has_if_over_array(operand)
            } else {
                needs_array_formula(operand)
            }
    })
}

fn has_if_over_array(node: &mut Node) -> bool {
    name(node).as_deref() == Some("IF") && is_array(node) || operands(node).into_iter().any(has_if_over_array)
}

/// Removes the implicit intersections that the engine has put where Excel works on each cell. Returns whether
/// the engine can do without them.
pub(super) fn restore_arrays(node: &mut Node) -> bool {
    restore(node, false, false)
}

/// `is_for_each` says that the nearest function around the node works on each value of an array there.
fn restore(node: &mut Node, is_in_array: bool, is_for_each: bool) -> bool {
    let mut is_sound = true;
    if is_in_array && let Node::ImplicitIntersection { automatic: true, child } = node {
        is_sound = is_for_each || !is_array(child);
        *node = std::mem::replace(child.as_mut(), Node::EmptyArgKind);
    }
    let name = name(node);
    for (index, operand) in operands(node).into_iter().enumerate() {
        let own = name.as_deref().unwrap_or_default();
        let is_in_array = takes_array(own, index) || is_in_array && own != "IF";
        let is_for_each = if name.is_some() { takes_one_value(own, index) } else { is_for_each };
        is_sound &= restore(operand, is_in_array, is_for_each);
    }
    is_sound
}

/// Where a function gets an array and the engine can take only one value, writes `F(array)` as
/// `MAP(array, LAMBDA(each, F(each)))`. Returns whether that could be done everywhere.
pub(super) fn apply_to_each(node: &mut Node, is_in_array: bool) -> bool {
    let name = name(node).unwrap_or_default();
    let is_scalar = !is_in(functions::ENGINE_APPLIES_TO_EACH, &name);
    let mut is_sound = true;
    let mut arrays = Vec::new();
    for (index, operand) in operands(node).into_iter().enumerate() {
        is_sound &= apply_to_each(operand, is_in_array || takes_array(&name, index));
        if is_scalar && takes_one_value(&name, index) && is_array(operand) {
            arrays.push(operand);
        }
    }
    let array = match &mut arrays[..] {
        [] => return is_sound,
        [array] => array,
        _ => return false,
    };
    let is_wanted = is_in_array || matches!(array, Node::ArrayKind(_));
    if !is_wanted || is_in(functions::TAKES_REFERENCE, &name) || has_long_range(array) {
        return false;
    }
    let mut map = parse_alone("MAP(0,LAMBDA(each,each))");
    let [source, Node::LambdaDefKind { body, .. }] = &mut operands(&mut map)[..] else { return false };
    **source = std::mem::replace(array, body.as_ref().clone());
    std::mem::swap(body.as_mut(), node);
    *node = map;
    is_sound
}

fn has_long_range(node: &mut Node) -> bool {
    match node {
        Node::RangeKind { row1, row2, .. } => row1.abs_diff(*row2) > MAX_MAPPED_ROWS,
        _ => operands(node).into_iter().any(has_long_range),
    }
}

/// Whether it is an array that is not simply a range.
pub(super) fn is_computed_array(node: &mut Node) -> bool {
    !matches!(node, Node::RangeKind { .. }) && is_array(node)
}

pub(super) fn is_array(node: &mut Node) -> bool {
    match node {
        Node::RangeKind { row1, column1, row2, column2, absolute_row1, absolute_row2, .. }
        | Node::WrongRangeKind { row1, column1, row2, column2, absolute_row1, absolute_row2, .. } => {
            (row1, column1, absolute_row1) != (row2, column2, absolute_row2)
        }
        Node::ArrayKind(_) => true,
        Node::ImplicitIntersection { .. } => false,
        _ => match name(node) {
            Some(name) if is_in(functions::GIVES_ARRAY, &name) => true,
            name => operands(node).into_iter().enumerate().any(|(index, operand)| {
                name.as_deref().is_none_or(|name| takes_one_value(name, index)) && is_array(operand)
            }),
        },
    }
}

/// Whether the function's argument with this index is a single value.
fn takes_one_value(function: &str, index: usize) -> bool {
    match function {
        "VLOOKUP" | "HLOOKUP" | "XLOOKUP" | "LOOKUP" | "MATCH" | "XMATCH" | "RANK" | "RANK.EQ" | "SWITCH" => {
            index == 0
        }
        "LARGE" | "SMALL" | "PERCENTILE" | "PERCENTILE.INC" | "QUARTILE" | "QUARTILE.INC" => index == 1,
        _ => {
            takes_criterion(function, index)
                || is_in(functions::ENGINE_APPLIES_TO_EACH, function)
                || is_in(functions::TAKES_SINGLE_VALUES, function)
        }
    }
}

/// Whether the function's argument with this index is a criterion, such as `">5"`, for the range before it.
pub(super) fn takes_criterion(function: &str, index: usize) -> bool {
    match function {
        "COUNTIF" | "SUMIF" | "AVERAGEIF" => index == 1,
        "COUNTIFS" => index % 2 == 1,
        "SUMIFS" | "AVERAGEIFS" | "MAXIFS" | "MINIFS" => index > 0 && index.is_multiple_of(2),
        _ => false,
    }
}

/// Whether Excel calculates this argument as an array, even in an ordinary formula.
fn takes_array(function: &str, index: usize) -> bool {
    matches!(
        (function, index),
        ("SUMPRODUCT" | "MMULT", _) | ("INDEX", 0) | ("LOOKUP", 1..) | ("XLOOKUP", 1 | 2) | ("XMATCH", 1)
    )
}

pub(super) fn name(node: &Node) -> Option<String> {
    match node {
        Node::FunctionKind { kind, .. } => Some(function_name(&kind.to_xlsx_string())),
        _ => None,
    }
}

/// A function's arguments, or an operator's operands.
pub(super) fn operands(node: &mut Node) -> Vec<&mut Node> {
    match node {
        Node::FunctionKind { args, .. } => args.iter_mut().collect(),
        Node::UnaryKind { right: child, .. } | Node::ImplicitIntersection { child, .. } => {
            vec![child.as_mut()]
        }
        Node::OpConcatenateKind { left, right }
        | Node::OpSumKind { left, right, .. }
        | Node::OpProductKind { left, right, .. }
        | Node::OpPowerKind { left, right }
        | Node::CompareKind { left, right, .. } => vec![left.as_mut(), right.as_mut()],
        _ => Vec::new(),
    }
}
