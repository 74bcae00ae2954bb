//! Writes the calls that the engine computes differently from Excel in a form that it computes alike.

use ironcalc_base::expressions::parser::Node;

use super::arrays::{is_array, is_computed_array, name, operands, takes_criterion};
use super::functions::{self, is_in, parse_alone};
use crate::workbook::display;

/// Each criterion that is rewritten doubles the call.
pub(super) const MAX_UNEQUAL_CRITERIA: usize = 4;
/// The rewritten TEXTJOIN is slow, so a larger or a growing range is left to the engine's own.
const MAX_JOINED_CELLS: u64 = 100;

/// Excel makes a text of a number's first 15 digits, and the engine of all. Its ROUND drops the others first, and
/// adding 0 drops the sign of a zero.
const FIFTEEN_DIGITS: &str = "ROUND(first,999)+0";

pub(super) fn rewrite(node: &mut Node) {
    operands(node).into_iter().for_each(rewrite);
    // A criterion such as ">="&A1 is turned back into a number, and is left in the form that its risks are known by.
    if let Node::OpConcatenateKind { left, right } = node
        && !matches!(&**left, Node::StringKind(text) if matches!(text.as_str(), "<" | "<=" | ">" | ">="))
    {
        change_number(left, FIFTEEN_DIGITS);
        change_number(right, FIFTEEN_DIGITS);
    }
    let Some(function) = name(node) else { return };
    let Node::FunctionKind { args, .. } = node else { return };
    let is_exact_lookup =
        matches!(function.as_str(), "VLOOKUP" | "HLOOKUP") && asks_for_exact_match(args.get(3));
    for (index, argument) in args.iter_mut().enumerate() {
        // Excel leaves out the truth values of an array, such as those that IF gives for the other rows.
        if is_in(functions::COUNTS_TRUTH_VALUES, &function) && is_computed_array(argument) {
            *argument = fill(r#"MAP(first,LAMBDA(each,IF(ISLOGICAL(each),"",each)))"#, &[argument]);
        }
        match (function.as_str(), index, &*argument) {
            // The engine reads an argument that is left out as 0.
            ("SORT", 1 | 2, Node::EmptyArgKind) | ("SEQUENCE", _, Node::EmptyArgKind) => {
                *argument = Node::NumberKind(1.0);
            }
            // Excel rounds a time to the nearest second.
            ("HOUR" | "MINUTE" | "SECOND", 0, _) => *argument = fill("first+0.499/86400", &[argument]),
            // Excel sees 15 digits of a number, so to it 4.35*100 is not below 435.
            ("INT", 0, Node::OpSumKind { .. } | Node::OpProductKind { .. }) => {
                *argument = fill("first+ABS(first)*5E-16", &[argument]);
            }
            ("LEN" | "LEFT" | "RIGHT" | "MID" | "SUBSTITUTE", 0, _) | ("CONCATENATE", ..) => {
                change_number(argument, FIFTEEN_DIGITS);
            }
            // A blank matches nothing, not even another blank.
            (_, 0, Node::ReferenceKind { .. }) if is_exact_lookup => {
                *argument = fill("IF(ISBLANK(first),NA(),first)", &[argument]);
            }
            (_, _, &Node::ReferenceKind { sheet_index, absolute_row, absolute_column, row, column, .. })
                if takes_range(&function, index) =>
            {
                *argument = Node::RangeKind {
                    sheet_name: None,
                    sheet_index,
                    absolute_row1: absolute_row,
                    absolute_column1: absolute_column,
                    row1: row,
                    column1: column,
                    absolute_row2: absolute_row,
                    absolute_column2: absolute_column,
                    row2: row,
                    column2: column,
                };
            }
            // The engine takes the criterion `> 5` for one about a text.
            (_, _, Node::StringKind(text))
                if takes_criterion(&function, index) && is_spaced_comparison(text) =>
            {
                *argument = Node::StringKind(text.replace(' ', ""));
            }
            // Both ask for blanks, but the engine takes the first to ask for zeros.
            (_, _, Node::StringKind(text)) if text == "=" && takes_criterion(&function, index) => {
                *argument = Node::StringKind(String::new());
            }
            _ => {}
        }
    }
    if let ("TEXT", [value, Node::StringKind(format)]) = (function.as_str(), &mut args[..])
        && let Some(decimals) = display::decimals(format)
    {
        change_number(value, &format!("ROUND(first,{decimals})"));
    }
    let has_computed_array = args.iter_mut().any(is_computed_array);
    let size_tests = size_tests(&function, args);
    match (function.as_str(), &args[..]) {
        ("COUNT", [array]) if has_computed_array => *node = fill("SUMPRODUCT(ISNUMBER(first)*1)", &[array]),
        ("TEXTJOIN", [separator @ Node::StringKind(_), Node::BooleanKind(true), array])
            if has_computed_array || is_short_range(array) =>
        {
            let joined = r#"REDUCE("",second,LAMBDA(done,each,IF(each="",done,done&first&each)))"#;
            *node = fill(&format!("MID({joined},LEN(first)+1,32767)"), &[separator, array]);
        }
        ("XLOOKUP", [value, list, results, fallback @ ..])
            if has_computed_array && is_one_column(results) =>
        {
            let found =
                fill("INDEX(first,second)", &[results, &fill("XMATCH(first,second)", &[value, list])]);
            match fallback {
                [] => *node = found,
                [fallback] if *fallback != Node::EmptyArgKind => {
                    *node = fill("IFNA(first,second)", &[&found, fallback])
                }
                _ => {}
            }
        }
        ("COUNTIF" | "COUNTIFS" | "SUMIF" | "SUMIFS", _) => {
            let criteria = unequal_criteria(&function, args);
            if criteria.len() <= MAX_UNEQUAL_CRITERIA {
                *node = with_other_cells(node, &criteria);
            }
        }
        _ => {}
    }
    // The call stays outside the IF, in which SUMPRODUCT would no longer give it arrays.
    for test in size_tests {
        *node = fill("second+IF(first,0,#VALUE!)", &[&test, node]);
    }
}

/// Applies a formula to a value that is a number, or to a cell if it holds one.
fn change_number(value: &mut Node, formula: &str) {
    let is_number =
        matches!(value, Node::OpSumKind { .. } | Node::OpProductKind { .. } | Node::OpPowerKind { .. })
            || name(value).is_some_and(|function| is_in(functions::GIVES_NUMBER, &function));
    if matches!(value, Node::ReferenceKind { .. }) {
        *value = fill(&format!("IF(ISNUMBER(first),{formula},first)"), &[value]);
    } else if is_number && !is_array(value) {
        *value = fill(formula, &[value]);
    }
}

/// Whether a lookup's last argument says that its list need not be sorted.
pub(super) fn asks_for_exact_match(argument: Option<&Node>) -> bool {
    matches!(argument, Some(Node::BooleanKind(false) | Node::EmptyArgKind | Node::NumberKind(0.0)))
}

/// Whether the engine refuses a single cell as this argument, unless it is written as a range.
fn takes_range(function: &str, index: usize) -> bool {
    match function {
        "COUNTIF" | "COUNTIFS" | "SUMIF" | "SUMIFS" | "AVERAGEIF" | "AVERAGEIFS" | "MAXIFS" | "MINIFS" => {
            !takes_criterion(function, index)
        }
        "INDEX" => index == 0,
        "MATCH" | "XMATCH" | "VLOOKUP" | "HLOOKUP" | "RANK" | "RANK.EQ" => index == 1,
        "XLOOKUP" => index == 1 || index == 2,
        _ => false,
    }
}

/// Excel refuses ranges that differ in size, and the engine does not. This gives a test for each range that may
/// differ from the first. One such as `B$1:B10` grows as it is copied, so each cell must make the test itself.
fn size_tests(function: &str, arguments: &[Node]) -> Vec<Node> {
    const SAME_SIZE: &str = "(ROWS(first)=ROWS(second))*(COLUMNS(first)=COLUMNS(second))";
    if !matches!(function, "SUMIFS" | "COUNTIFS" | "AVERAGEIFS" | "MAXIFS" | "MINIFS") {
        return Vec::new();
    }
    let extent = |from: i32, to: i32, is_fixed: [bool; 2]| {
        ((is_fixed[0] != is_fixed[1]).then_some(is_fixed), to - from)
    };
    let size = |node: &Node| match *node {
        Node::RangeKind {
            absolute_row1,
            absolute_row2,
            absolute_column1,
            absolute_column2,
            row1,
            row2,
            column1,
            column2,
            ..
        } => Some([
            extent(row1, row2, [absolute_row1, absolute_row2]),
            extent(column1, column2, [absolute_column1, absolute_column2]),
        ]),
        _ => None,
    };
    let ranges = arguments.iter().enumerate().filter(|(index, _)| !takes_criterion(function, *index));
    let mut ranges = ranges.map(|(_, range)| range).filter(|range| size(range).is_some());
    let Some(first) = ranges.next() else { return Vec::new() };
    ranges.filter(|other| size(other) != size(first)).map(|other| fill(SAME_SIZE, &[first, other])).collect()
}

fn is_spaced_comparison(criterion: &str) -> bool {
    let operand = criterion.trim_start_matches(['<', '>', '=']);
    operand.len() < criterion.len()
        && operand.starts_with(' ')
        && operand.trim().parse().is_ok_and(f64::is_finite)
}

fn is_short_range(node: &Node) -> bool {
    matches!(node, Node::RangeKind { row1, row2, column1, column2, absolute_row1, absolute_row2, .. }
        if absolute_row1 == absolute_row2
            && u64::from(row1.abs_diff(*row2) + 1) * u64::from(column1.abs_diff(*column2) + 1) <= MAX_JOINED_CELLS)
}

fn is_one_column(node: &Node) -> bool {
    matches!(node, Node::RangeKind { column1, column2, .. } if column1 == column2)
}

/// The indexes of the criteria that start with `<>` and have more.
pub(super) fn unequal_criteria(function: &str, arguments: &[Node]) -> Vec<usize> {
    let is_unequal = |index: &usize| match &arguments[*index] {
        Node::StringKind(text) if text == "<>" => false,
        criterion => leading_text(criterion).is_some_and(|text| text.starts_with("<>")),
    };
    (0..arguments.len()).filter(|index| takes_criterion(function, *index)).filter(is_unequal).collect()
}

fn leading_text(node: &Node) -> Option<&str> {
    match node {
        Node::StringKind(text) => Some(text),
        Node::OpConcatenateKind { left, .. } => leading_text(left),
        _ => None,
    }
}

/// In the engine, only texts meet a criterion such as `<>done`. In Excel, blanks and numbers do too, so this adds
/// a call for those. If a blank cell meets the criterion after all, the added call asks for `<`, which nothing meets.
fn with_other_cells(call: &Node, criteria: &[usize]) -> Node {
    const OTHER_CELLS: &str = r#"IF((first<>"<>")*(COUNTIF($XFD$1048576:$XFD$1048576,first)=0),"<>*","<")"#;
    let Some((index, others)) = criteria.split_first() else { return call.clone() };
    let mut added = call.clone();
    if let Some(criterion) = operands(&mut added).into_iter().nth(*index) {
        *criterion = fill(OTHER_CELLS, &[criterion]);
    }
    fill("first+second", &[&with_other_cells(call, others), &with_other_cells(&added, others)])
}

/// Parses a formula, and puts `values` in the places of the names `first` and `second`.
fn fill(formula: &str, values: &[&Node]) -> Node {
    fn visit(node: &mut Node, values: &[&Node]) {
        match node {
            Node::NamedVariableKind { name, .. } if name == "first" => *node = values[0].clone(),
            Node::NamedVariableKind { name, .. } if name == "second" => *node = values[1].clone(),
            Node::LambdaDefKind { body, .. } => visit(body, values),
            _ => operands(node).into_iter().for_each(|operand| visit(operand, values)),
        }
    }
    let mut tree = parse_alone(formula);
    visit(&mut tree, values);
    tree
}
