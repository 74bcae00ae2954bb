//! Finds the cells that a structured reference, such as `Sales[[#This Row],[Net]]`, stands for.

use crate::workbook::address::Position;
use crate::workbook::formula::{Area, Line};
use crate::workbook::{Table, Workbook};

/// The sheet and the cells of a reference in the cell `at` of sheet `own`. `name` is the table's, and is empty for
/// the one that the cell is in. `brackets` is the rest of the reference.
pub(super) fn resolve(
    workbook: &Workbook,
    (own, at): (usize, Position),
    name: &str,
    brackets: &str,
) -> Option<(usize, Area)> {
    let sheets = workbook.sheets.iter().enumerate();
    let mut tables = sheets.flat_map(|(index, sheet)| sheet.tables.iter().map(move |table| (index, table)));
    let (sheet, table) = tables.find(|(index, table)| match name {
        "" => *index == own && table.range.contains(at),
        _ => is_same(&table.name, name),
    })?;
    let mut rows: Option<[Line; 2]> = None;
    let mut columns: Option<[Line; 2]> = None;
    for item in items(brackets) {
        let (known, found) = match &item {
            Item::Rows(keyword) => (&mut rows, named_rows(table, keyword, at)?),
            Item::Column(name) => {
                let index = table.columns.iter().position(|column| is_same(column, name))?;
                (&mut columns, [absolute(table.range.first.column + index as u32); 2])
            }
        };
        let [first, last] = known.unwrap_or(found);
        let first = std::cmp::min_by_key(first, found[0], |line| line.number);
        *known = Some([first, std::cmp::max_by_key(last, found[1], |line| line.number)]);
    }
    let rows = rows.or_else(|| named_rows(table, "#data", at))?;
    let columns = columns.unwrap_or([table.range.first.column, table.range.last.column].map(absolute));
    let is_range = rows[0] != rows[1] || columns[0] != columns[1];
    Some((sheet, Area { rows: Some(rows), columns: Some(columns), is_range }))
}

enum Item {
    /// A keyword in lower case, such as `#totals`.
    Rows(String),
    Column(String),
}

/// The innermost texts in square brackets. A `'` escapes the next character, and `@` is short for `#This Row`.
fn items(brackets: &str) -> Vec<Item> {
    let mut items = Vec::new();
    let mut open: Option<(String, bool)> = None;
    let mut characters = brackets.chars();
    while let Some(character) = characters.next() {
        match (character, &mut open) {
            ('[', _) => open = Some((String::new(), false)),
            (']', _) => {
                items.extend(open.take().filter(|(text, _)| !text.is_empty()).map(|(text, is_keyword)| {
                    if is_keyword { Item::Rows(text.to_lowercase()) } else { Item::Column(text) }
                }))
            }
            ('@', Some((text, _))) if text.is_empty() => items.push(Item::Rows("#this row".into())),
            ('\'', Some((text, _))) => text.extend(characters.next()),
            (_, Some((text, is_keyword))) => {
                *is_keyword |= character == '#' && text.is_empty();
                text.push(character);
            }
            (_, None) => {}
        }
    }
    items
}

fn named_rows(table: &Table, keyword: &str, at: Position) -> Option<[Line; 2]> {
    let top = table.range.first.row;
    let bottom = table.range.last.row;
    let rows = match keyword {
        "#this row" => return Some([Line { number: at.row, is_absolute: false }; 2]),
        "#all" => [top, bottom],
        "#data" => [top.checked_add(table.header_rows)?, bottom.checked_sub(table.totals_rows)?],
        "#headers" if table.header_rows > 0 => [top; 2],
        "#totals" if table.totals_rows > 0 => [bottom; 2],
        _ => return None,
    };
    (rows[0] <= rows[1]).then(|| rows.map(absolute))
}

fn absolute(number: u32) -> Line {
    Line { number, is_absolute: true }
}

fn is_same(one: &str, other: &str) -> bool {
    let letter = |it: &char| !it.is_whitespace();
    let [one, other] = [one, other].map(|text| text.chars().filter(letter).flat_map(char::to_lowercase));
    one.eq(other)
}
